//! What `tail` and `top` share: a look at an exchange that takes no message from anyone.

use std::time::Duration;

use amqp_source::{
    Monitor, Pipeline, Source,
    config::{
        Address, Binding, ByteSize, ConfigError, Decoding, ExchangeType, Framing, HeaderMatch,
        OnUndecodable, QueueConfig, SourceConfig,
    },
    sink::Sink,
};
use anyhow::ensure;
use serde_json::Value;
use tokio::{
    select,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use crate::{broker, exit::UsageError, shutdown};

/// Past either limit the broker drops the oldest, so a slow reader cannot fill it.
const MAX_QUEUED_MESSAGES: u64 = 100_000;
const MAX_QUEUED_BYTES: ByteSize = ByteSize::mib(64);

/// How long the queue outlives a process that was killed.
const QUEUE_EXPIRY: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// direct://EXCHANGE/KEY, topic://EXCHANGE/PATTERN, fanout://EXCHANGE or headers://EXCHANGE
    pub address: Address,
    /// Stop after this many events
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// A header that a headers exchange must match: NAME=TEXT, or NAME:=JSON for a typed value
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = broker::header)]
    headers: Vec<(String, Value)>,
    /// How many of the headers must match [default: all]
    #[arg(long = "match", requires = "headers", value_name = "HOW", ignore_case = true)]
    header_match: Option<Match>,
    #[arg(long, help = choices("How frames are decoded", Decoding::NAMES, "decoding"))]
    codec: Option<String>,
    #[arg(long, help = choices("How bodies are cut into frames", Framing::NAMES, "framing"))]
    framing: Option<String>,
    #[command(flatten)]
    broker: broker::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Match {
    All,
    Any,
}

/// How many more events are wanted. It cancels `done` after the last.
pub struct Quota {
    left: u64,
    pub done: CancellationToken,
}

impl Args {
    /// A source on a temporary queue, which declares no exchange.
    pub fn config(&self, default_codec: &str) -> anyhow::Result<SourceConfig> {
        ensure!(
            self.address.queue.is_none(),
            UsageError(
                "the address names a queue, and reading that would take its messages from its \
                 consumers; name only an exchange, as in `topic://logs/#`, or consume the queue \
                 with `amqp-source run`"
                    .into()
            )
        );
        ensure!(
            self.headers.is_empty() || self.address.kind == ExchangeType::Headers,
            UsageError(
                "--header filters only a headers exchange, as in `headers://flights`".into()
            )
        );
        let binding = Binding {
            headers: self.headers.iter().cloned().collect(),
            header_match: self.header_match.map(|how| match how {
                Match::All => HeaderMatch::All,
                Match::Any => HeaderMatch::Any,
            }),
            ..self.address.binding()
        };
        let codec = self.codec.as_deref().unwrap_or(default_codec);
        let framing = self.framing.as_deref().unwrap_or("bytes");
        let mut config = SourceConfig {
            connection_string: self.broker.url()?.into(),
            tls: self.broker.tls(),
            bindings: vec![binding],
            decoding: section("decoding", "codec", codec)?.decoding,
            framing: section("framing", "method", framing)?.framing,
            // With a VRL program, the default would create a quarantine queue at the broker.
            on_undecodable: OnUndecodable::Emit,
            ..SourceConfig::default()
        };
        config.declare.queue = Some(temporary_queue());
        Ok(config)
    }

    pub fn quota(&self) -> Quota {
        Quota { left: self.count.unwrap_or(u64::MAX), done: CancellationToken::new() }
    }
}

impl Quota {
    /// The part of `events` that is wanted.
    pub fn take<'a, T>(&mut self, events: &'a [T]) -> &'a [T] {
        let wanted = if self.done.is_cancelled() { 0 } else { self.left.min(events.len() as u64) };
        self.left -= wanted;
        &events[..wanted as usize]
    }

    /// Call this once the events that were taken are dealt with.
    pub fn settle(&self) {
        if self.left == 0 {
            self.done.cancel();
        }
    }
}

/// Feeds `sink` until `show` ends or a signal comes, and then cancels `done`.
pub fn run(
    source: Source,
    sink: impl Sink,
    done: &CancellationToken,
    show: impl AsyncFnOnce(Monitor) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    shutdown::block_on(1, async {
        source.inspect().await?;
        let (signalled, mut hang_up) = (shutdown::signalled()?, signal(SignalKind::hangup())?);
        let name = source.name().to_owned();
        let pipeline = Pipeline::new().with_source(source.with_disposable_queue()).with_sink(
            &name,
            [&name],
            sink,
        );
        let (monitor, mut shown) = (pipeline.monitor(), Ok(()));
        let stop = async {
            select! {
                result = show(monitor) => shown = result,
                () = done.cancelled() => {}
                () = signalled => {}
                _ = hang_up.recv() => {}
            }
            done.cancel();
        };
        pipeline.run(stop).await?;
        shown
    })
}

pub fn temporary_queue() -> QueueConfig {
    let arguments = [
        ("x-max-length", MAX_QUEUED_MESSAGES),
        ("x-max-length-bytes", MAX_QUEUED_BYTES.0),
        ("x-expires", QUEUE_EXPIRY.as_secs() * 1000),
    ];
    let arguments = arguments.into_iter().map(|(name, value)| (name.into(), value.into()));
    QueueConfig { arguments: arguments.collect(), ..QueueConfig::default() }
}

/// A source configuration with only this section. `text` is either the value for its `selector`
/// key, or the whole section in braces.
fn section(key: &str, selector: &str, text: &str) -> Result<SourceConfig, ConfigError> {
    SourceConfig::from_yaml(&match text.trim() {
        whole if whole.starts_with('{') => format!("{key}: {whole}"),
        name => format!("{key}: {{{selector}: {}}}", Value::from(name.to_lowercase())),
    })
}

fn choices(purpose: &str, names: &[&str], key: &str) -> String {
    format!("{purpose}: {}; or a whole `{key}` section in braces", names.join(", "))
}
