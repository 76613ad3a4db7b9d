mod progress;
mod range;
mod status;

use std::{
    future::pending,
    path::PathBuf,
    time::{Duration, Instant},
};

use amqp_source::{Pipeline, Registry, sink::Reopener};
use tokio::{
    select,
    signal::unix::{Signal, SignalKind, signal},
};

use crate::{log, shutdown};

const EXAMPLES: &str = "\
Examples:
  amqp-source run -c pipeline.yaml
  amqp-source run -c pipeline.yaml --exit-when-idle 2s > events.json
  amqp-source run -c pipeline.yaml --from 2h --to 1h > that-hour.json
  amqp-source run -c pipeline.yaml --log-format json";

/// Runs a pipeline until SIGINT or SIGTERM
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The pipeline file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Exit once the queues have been empty for this long, such as 2s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    exit_when_idle: Option<Duration>,
    #[command(flatten)]
    range: range::RangeArgs,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let registry = Registry::default();
    let range = args.range.range()?;
    let mut pipeline = Pipeline::load(&args.config, &registry)?;
    if let Some(range) = range {
        pipeline = pipeline.with_range(range)?;
    }
    let consumers =
        pipeline.sources().iter().map(|source| usize::from(source.config().consumers)).sum();
    shutdown::block_on(consumers, async {
        let (signalled, monitor) = (shutdown::signalled()?, pipeline.monitor());
        // With no file to rotate, closing the terminal still ends the run.
        if registry.reopener().has_sinks() {
            tokio::spawn(reopen_on(signal(SignalKind::hangup())?, registry.reopener()));
        }
        if let Some(status) = pipeline.status() {
            status::start(status.listen, monitor.clone()).await?;
        }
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

async fn reopen_on(mut signal: Signal, files: Reopener) {
    while signal.recv().await.is_some() {
        tracing::info!("SIGHUP: the file sinks open their paths again");
        files.reopen();
    }
}
