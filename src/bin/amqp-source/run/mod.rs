pub mod progress;
pub mod range;
mod reload;
mod status;

use std::{
    future::pending,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use amqp_source::{Pipeline, Registry};
use reload::Reloader;
use tokio::{
    select,
    signal::unix::{SignalKind, signal},
};

use crate::{log, shutdown};

const EXAMPLES: &str = "\
Examples:
  amqp-source run -c pipeline.yaml
  amqp-source run -c pipeline.yaml --exit-when-idle 2s > events.json
  amqp-source run -c pipeline.yaml --from 2h --to 1h > that-hour.json
  amqp-source run -c pipeline.yaml --log-format json";

/// Runs a pipeline until SIGINT or SIGTERM, and reloads its file on SIGHUP
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The pipeline file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Exit once the queues have been empty for this long, such as 2s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    exit_when_idle: Option<Duration>,
    /// How long a stop waits for the sinks. What they have not confirmed stays with the broker
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "30s")]
    stop_timeout: Duration,
    #[command(flatten)]
    range: range::RangeArgs,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    // The handler outlasts this runtime, so a SIGHUP during the first load does not end the process.
    shutdown::block_on(1, async { Ok(signal(SignalKind::hangup()).map(drop)?) })?;
    let registry = Arc::new(Registry::default());
    let range = args.range.range()?;
    let mut pipeline =
        Pipeline::load(&args.config, &registry)?.with_stop_timeout(args.stop_timeout);
    if let Some(range) = range {
        pipeline = pipeline.with_range(range)?;
    }
    let consumers =
        pipeline.sources().iter().map(|source| usize::from(source.config().consumers)).sum();
    shutdown::block_on(consumers, async {
        let (signalled, monitor) = (shutdown::signalled()?, pipeline.monitor());
        let reloader = Reloader {
            file: range.is_none().then(|| args.config.clone()),
            registry,
            control: pipeline.control(),
            status_address: pipeline.status().map(|status| status.listen),
        };
        // A range is read beside the running pipeline, which has the port.
        if let Some(status) = pipeline.status().filter(|_| range.is_none()) {
            status::start(status.listen, monitor.clone()).await?;
        }
        tokio::spawn(reloader.serve(signal(SignalKind::hangup())?));
        if log::wants_status_line() {
            let is_drain = args.exit_when_idle.is_some() || range.is_some();
            tokio::spawn(progress::show(monitor.clone(), is_drain));
        }
        let idle = async {
            match args.exit_when_idle {
                Some(quiet) => monitor.clone().idle_for(quiet).await,
                None => pending().await,
            }
        };
        let started = Instant::now();
        let result = pipeline
            .run(async {
                select! { () = signalled => {}, () = idle => {} }
            })
            .await;
        let totals = monitor.snapshot();
        if result.is_ok() || totals.messages > 0 {
            progress::summarise(&totals, started.elapsed());
        }
        Ok(result?)
    })
}
