//! What SIGHUP does to `run`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use amqp_source::{Control, ControlError, Pipeline, Registry};
use tokio::{signal::unix::Signal, task::spawn_blocking};

pub struct Reloader {
    /// The file to reload. It is `None` for a range, which a reload would read again from its
    /// start.
    pub file: Option<PathBuf>,
    pub registry: Arc<Registry>,
    pub control: Control,
    pub status_address: Option<SocketAddr>,
}

impl Reloader {
    pub async fn serve(self, mut hang_up: Signal) {
        const FAILURES: &str = "amqp_source_reload_failures_total";
        metrics::describe_counter!(FAILURES, "Reloads after which the old pipeline went on");
        let failures = metrics::counter!(FAILURES);
        while hang_up.recv().await.is_some() {
            // A rotation must work even if the file is bad.
            self.registry.reopener().reopen();
            let Some(file) = self.file.clone() else { continue };
            tracing::info!("SIGHUP: reloading {}", file.display());
            let reload = self.load(file).await.map(|pipeline| self.control.reload(pipeline));
            let failures = failures.clone();
            // A new source may wait for its broker for ever, which must not block the next SIGHUP.
            tokio::spawn(async move {
                match async { anyhow::Ok(reload?.await?) }.await {
                    Ok(()) => tracing::info!("the pipeline is reloaded"),
                    Err(error)
                        if matches!(error.downcast_ref(), Some(ControlError::NotRunning)) => {}
                    Err(error) => {
                        failures.increment(1);
                        tracing::error!("the reload failed, and the old pipeline goes on: {error}");
                    }
                }
            });
        }
    }

    /// Compiling schemas and programs can take seconds, in which the old pipeline goes on.
    async fn load(&self, file: PathBuf) -> anyhow::Result<Pipeline> {
        let registry = self.registry.clone();
        let pipeline = spawn_blocking(move || Pipeline::load(file, &registry)).await??;
        if pipeline.status().map(|status| status.listen) != self.status_address {
            tracing::warn!("the change to `status` takes effect only at a restart");
        }
        Ok(pipeline)
    }
}
