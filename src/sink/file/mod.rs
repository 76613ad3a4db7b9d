//! The `file` sink.

pub(super) mod lines;
mod path;
mod writer;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use path::FilePath;
use tokio::{
    sync::{Mutex, watch},
    task::{JoinError, JoinSet, spawn_blocking},
};
use writer::Writer;

use super::{Batch, FileOptions, Receipt, Sink, SinkError};
use crate::config::ConfigError;

/// Appends events to a file. Batches share one sync, and are confirmed after it.
#[derive(Debug)]
pub struct File {
    writer: SharedWriter,
    reopen_requests: Option<watch::Receiver<()>>,
    /// Waits for requests to reopen the file, so that an idle sink closes its old file too.
    listener: JoinSet<Result<(), JoinError>>,
}

/// Tells `file` sinks to open their paths again, as a log rotation needs.
///
/// The library installs no signal handler. The binary calls [`reopen`](Self::reopen) on SIGHUP.
#[derive(Clone, Debug, Default)]
pub struct Reopener(watch::Sender<()>);

impl Reopener {
    /// Has each running sink sync and close its file, and open its path. It does not wait for them.
    pub fn reopen(&self) {
        self.0.send_replace(());
    }

    /// Whether any `file` sink is listening. A host that has none does not need a signal handler.
    pub fn has_sinks(&self) -> bool {
        !self.0.is_closed()
    }
}

impl File {
    /// A sink whose relative path starts at `folder`. The file is opened when the run starts.
    pub fn new(options: FileOptions, folder: &Path) -> Result<Self, ConfigError> {
        let writer = Writer::new(FilePath::new(&options.path, folder)?, options.encoding.codec);
        let writer = SharedWriter(Arc::new(Mutex::new(writer)));
        Ok(Self { writer, reopen_requests: None, listener: JoinSet::new() })
    }

    /// Opens the path again whenever `reopener` says so.
    #[must_use]
    pub fn with_reopener(self, reopener: &Reopener) -> Self {
        Self { reopen_requests: Some(reopener.0.subscribe()), ..self }
    }
}

#[async_trait]
impl Sink for File {
    async fn start(&mut self) -> Result<(), SinkError> {
        let writer = self.writer.clone();
        writer.call(Writer::open).await??;
        let Some(mut requests) = self.reopen_requests.take() else { return Ok(()) };
        self.listener.spawn(async move {
            while requests.changed().await.is_ok() {
                writer.call(Writer::reopen).await?;
            }
            Ok(())
        });
        Ok(())
    }

    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        Ok(self.writer.call(move |writer| writer.write(&batch, receipt)).await?)
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        Ok(self.writer.call(Writer::sync).await?)
    }

    async fn check(&mut self) -> Result<Option<String>, SinkError> {
        Ok(Some(self.writer.call(Writer::check).await??))
    }
}

#[derive(Clone, Debug)]
struct SharedWriter(Arc<Mutex<Writer>>);

impl SharedWriter {
    /// Runs `work` on a thread that may block, so that heartbeats go on while the disk is slow.
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let mut writer = self.0.clone().lock_owned().await;
        spawn_blocking(move || work(&mut writer)).await
    }
}
