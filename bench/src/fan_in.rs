//! How long a message waits when many quiet sources share one `otlp` sink with a distant receiver.

use std::{
    num::NonZero,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use opentelemetry_proto::tonic::{common::v1::any_value::Value, logs::v1::LogRecord};
use serde_json::json;
use tokio::time::{interval, sleep, timeout};

use crate::{
    consumer::Consumer,
    process::Process,
    queue::Client,
    receiver::Receiver,
    report::{self, percentile},
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// The number of sources, each with a queue of its own.
    #[arg(long, default_value = "50")]
    sources: NonZero<usize>,
    /// Messages a second, over all the queues.
    #[arg(long, default_value = "200")]
    rate: NonZero<u16>,
    /// How long to publish.
    #[arg(long, default_value = "10")]
    seconds: NonZero<u16>,
    /// The seconds that the receiver takes to answer.
    #[arg(long, default_value_t = 0.05)]
    delay: f64,
    /// The amqp-source binary.
    #[arg(long, env = "AMQP_SOURCE")]
    binary: String,
    /// The broker.
    #[arg(long, env = "AMQP_URL", hide_env_values = true)]
    url: String,
}

pub async fn run(options: Options) -> Result<()> {
    let client = Client::connect(&options.url).await?;
    let queues: Vec<_> =
        (0..options.sources.get()).map(|n| format!("amqp-source-bench.fan-in.{n}")).collect();
    for queue in &queues {
        client.recreate(queue, "classic").await?;
    }
    let result = measure(&options, &queues, &client).await;
    for queue in &queues {
        client.delete(queue).await?;
    }
    result
}

async fn measure(options: &Options, queues: &[String], client: &Client) -> Result<()> {
    let receiver = Receiver::start(Duration::try_from_secs_f64(options.delay)?).await?;
    let source = |queue| json!({"connection_string": options.url, "queue": queue});
    let (sources, folder) = (Vec::from_iter(queues.iter().map(source)), tempfile::tempdir()?);
    let command =
        Consumer::ours(&options.binary, receiver.sink()).prepare(&sources, folder.path())?;
    let (mut process, _output) = Process::spawn(&command, Stdio::null())?;
    for queue in queues {
        timeout(PATIENCE, client.await_consumers(queue, 1))
            .await
            .context("did not subscribe")??;
    }

    let (epoch, rate) = (Instant::now(), options.rate.get());
    let count = usize::from(rate) * usize::from(options.seconds.get());
    let mut ticks = interval(Duration::from_secs(1) / u32::from(rate));
    for queue in queues.iter().cycle().take(count) {
        ticks.tick().await;
        client.publish(queue, epoch.elapsed().as_micros().to_string().as_bytes()).await?;
    }
    let (mut waits_ms, deadline) = (Vec::new(), Instant::now() + PATIENCE);
    while waits_ms.len() < count {
        ensure!(Instant::now() < deadline, "only {} of {count} events arrived", waits_ms.len());
        sleep(Duration::from_millis(100)).await;
        for request in receiver.take() {
            for record in request.records()? {
                let sent = epoch + sent_after(record).context("a record has lost its body")?;
                waits_ms.push((request.answered - sent).as_secs_f64() * 1e3);
            }
        }
    }
    let peak_mib = process.peak_mib()?;
    process.end(Signal::SIGTERM).await?;

    report::head(&["Sources", "Median ms", "90% ms", "99% ms", "Most ms", "Peak MiB"], 0);
    let mut cells = vec![queues.len().to_string()];
    cells.extend([50, 90, 99, 100].map(|p| format!("{:.1}", percentile(waits_ms.clone(), p))));
    cells.push(format!("{peak_mib:.1}"));
    report::row(&cells);
    Ok(())
}

fn sent_after(record: LogRecord) -> Option<Duration> {
    let Value::StringValue(micros) = record.body?.value? else { return None };
    micros.parse().ok().map(Duration::from_micros)
}
