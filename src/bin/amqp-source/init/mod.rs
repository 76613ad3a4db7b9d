//! Samples a queue or an exchange, and prints a pipeline file that reads it.
//!
//! [`guess`] finds the formats that read each message, [`kinds`] picks one for the messages that look
//! alike from outside, [`rules`] tells those kinds apart, and [`file`] writes the result.

mod condition;
mod file;
mod guess;
mod kinds;
mod rules;
mod save;

use std::{
    env,
    path::PathBuf,
    time::{Duration, Instant},
};

use amqp_source::{
    BrokerErrorKind, Error, SampledMessage, Source,
    config::{Address, SourceConfig},
};
use anyhow::ensure;
use guess::{Guess, Guesser};
use tokio::{
    select,
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
};

use crate::{broker, exit::UsageError, log, look, print, run::progress, shutdown, text::compact};

const EXAMPLES: &str = "\
Examples:
  amqp-source init --queue logs > pipeline.yaml
  amqp-source init 'topic://logs/#' --for 1m --save samples > pipeline.yaml

The messages of a queue are put back, and each one in the sample spends one delivery.";

/// The name of the file's source.
const SOURCE: &str = "rabbit";

const MAX_SAMPLE_BYTES: usize = 64 << 20;

/// Bodies that inflate a thousandfold would otherwise take minutes.
const MAX_GUESSING_TIME: Duration = Duration::from_secs(20);

/// Samples a queue or an exchange, takes no message away, and prints a pipeline file that reads it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An exchange to sample through a temporary queue, such as topic://logs/# or fanout://audit
    #[arg(required_unless_present = "queue", conflicts_with = "queue")]
    address: Option<String>,
    /// A queue or stream to sample
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Sample at most this many messages, and 64 MiB
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    count: u16,
    /// Sample for at most this long
    #[arg(long = "for", value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Keep one message of each kind in this folder, and write tests of them
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The queue's delivery limit, policies included. Without it, a quorum queue is sampled only once
    #[arg(long, value_name = "N", requires = "queue")]
    delivery_limit: Option<u32>,
    #[command(flatten)]
    broker: broker::Args,
}

pub fn main(args: Args) -> anyhow::Result<()> {
    let source = Source::new(SOURCE, args.config()?)?;
    args.save.as_deref().map(save::prepare).transpose()?;
    shutdown::block_on(1, async {
        let sample = args.sample(&source).await?;
        let remedy =
            "if consumers keep a queue empty, sample its exchange, or else wait longer with --for";
        ensure!(!sample.is_empty(), "no message came; {remedy}");
        // The runtime's own thread stays free to act on a signal.
        spawn_blocking(move || print_pipeline(&args, source.config(), sample)).await?
    })
}

fn print_pipeline(
    args: &Args,
    config: &SourceConfig,
    sample: Vec<SampledMessage>,
) -> anyhow::Result<()> {
    let guesses = guess_all(sample);
    let plan = rules::plan(&kinds::of(&guesses));
    let saved = args.save.as_ref().map(|folder| save::samples(&plan, folder)).transpose()?;
    log::clear_status();
    print(file::render(args, config, &plan, &saved.unwrap_or_default()))?;
    tracing::info!(messages = guesses.len(), rules = plan.rules.len(), "sampled");
    if env::var_os("AMQP_URL").is_none() {
        tracing::warn!("the file takes its broker from AMQP_URL, so set that before you run it");
    }
    Ok(())
}

impl Args {
    fn config(&self) -> anyhow::Result<SourceConfig> {
        let mut config = SourceConfig {
            connection_string: self.broker.url()?.into(),
            tls: self.broker.tls(),
            queue: self.queue.clone(),
            delivery_limit: self.delivery_limit,
            ..SourceConfig::default()
        };
        if let Some(address) = &self.address {
            let remedy = "an address looks like `topic://logs/#`; name a queue with --queue";
            ensure!(address.contains("://"), UsageError(remedy.into()));
            let address =
                address.parse::<Address>().map_err(|error| UsageError(error.to_string()))?;
            (config.bindings, config.declare.queue) =
                (vec![address.binding()], Some(look::temporary_queue()));
        }
        Ok(config)
    }

    /// A signal ends the sample early.
    async fn sample(&self, source: &Source) -> anyhow::Result<Vec<SampledMessage>> {
        let (signalled, mut hang_up) = (shutdown::signalled()?, signal(SignalKind::hangup())?);
        let signalled = tokio::spawn(async move {
            select! { () = signalled => {}, _ = hang_up.recv() => {} }
        });
        source.inspect().await?;
        let (started, mut counted, mut bytes) = (Instant::now(), 0, 0);
        let mut shown_at = started;
        let wants_more = |sample: &[SampledMessage]| {
            bytes += sample[counted..].iter().map(SampledMessage::footprint).sum::<usize>();
            counted = sample.len();
            if log::wants_status_line() && shown_at.elapsed() >= progress::REFRESH / 5 {
                let left = self.duration.saturating_sub(started.elapsed()).as_secs();
                let (bar, size) =
                    (progress::bar(counted as u64, self.count.into()), compact(bytes as f64));
                log::show_status(format!(
                    "sampling  {bar}  {counted} messages  {size} bytes  {left}s left"
                ));
                shown_at = Instant::now();
            }
            counted < self.count.into()
                && bytes < MAX_SAMPLE_BYTES
                && started.elapsed() < self.duration
                && !signalled.is_finished()
        };
        source.sample(wants_more).await.map_err(|error| match &error {
            Error::Broker { error: cause, .. } if cause.kind() == BrokerErrorKind::InUse => {
                anyhow::Error::from(error)
                    .context("the queue is kept for one consumer, so sample its exchange")
            }
            _ => error.into(),
        })
    }
}

fn guess_all(sample: Vec<SampledMessage>) -> Vec<Guess> {
    let (mut guesser, mut guesses, started) = (Guesser::new(), Vec::new(), Instant::now());
    let total = sample.len() as u64;
    for message in sample {
        guesses.push(guesser.guess(message));
        if log::wants_status_line() && guesses.len() % 10 == 0 {
            log::show_status(format!(
                "trying formats  {}",
                progress::bar(guesses.len() as u64, total)
            ));
        }
        if started.elapsed() >= MAX_GUESSING_TIME {
            tracing::warn!(
                "the messages are slow to read, so only the first {} count",
                guesses.len()
            );
            break;
        }
    }
    guesses
}
