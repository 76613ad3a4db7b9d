//! Counts what a source does, for the [`metrics`] facade and for a [`Monitor`].

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use amqp_source_codecs::event::Signal;
use metrics::{Histogram, Label, Unit};
use tokio::time::{Instant, sleep};

/// The numbers of one source. Their only labels are its name and the signal.
#[derive(Debug)]
pub(crate) struct Stats {
    pub messages: Counter,
    pub bytes: Counter,
    /// In the order of [`Signal::ALL`].
    pub events: [Counter; 3],
    pub undecodable: Counter,
    pub dropped: Counter,
    pub transform_failures: Counter,
    pub refused: Counter,
    pub quarantined: Counter,
    pub redeliveries: Counter,
    pub retries: Counter,
    pub reconnects: Counter,
    pub removed: Counter,
    pub time_to_confirm: Histogram,
    consuming: Gauge,
    in_flight_messages: Gauge,
    in_flight_bytes: Gauge,
    consumers: AtomicUsize,
    finished: AtomicU64,
    backlog_at_start: OnceLock<AtomicU64>,
}

#[derive(Debug)]
pub(crate) struct Counter(AtomicU64, metrics::Counter);

#[derive(Debug)]
struct Gauge(AtomicU64, metrics::Gauge);

impl Stats {
    /// Registers the metrics with the recorder that is installed now.
    pub(crate) fn new(source: &str, consumers: u16) -> Self {
        let source = Label::new("source", source.to_owned());
        let labelled = |name: &'static str, help: &'static str, more: Option<Label>| {
            metrics::describe_counter!(name, help);
            let labels: Vec<_> = [source.clone()].into_iter().chain(more).collect();
            Counter(AtomicU64::new(0), metrics::counter!(name, labels))
        };
        let counter = |name, help| labelled(name, help, None);
        let gauge = |name: &'static str, help: &'static str| {
            metrics::describe_gauge!(name, help);
            Gauge(AtomicU64::new(0), metrics::gauge!(name, vec![source.clone()]))
        };
        const CONFIRM: &str = "amqp_source_confirm_seconds";
        metrics::describe_histogram!(
            CONFIRM,
            Unit::Seconds,
            "Time from decoding a batch to a sink's confirmation"
        );
        Self {
            messages: counter("amqp_source_messages_total", "Messages received"),
            bytes: counter("amqp_source_bytes_total", "Bytes of bodies received"),
            events: Signal::ALL.map(|signal| {
                labelled(
                    "amqp_source_events_total",
                    "Events made",
                    Some(Label::new("signal", signal.name())),
                )
            }),
            undecodable: counter(
                "amqp_source_undecodable_total",
                "Frames and bodies that could not be decoded",
            ),
            dropped: counter(
                "amqp_source_dropped_total",
                "Events that a transform dropped on purpose",
            ),
            transform_failures: counter(
                "amqp_source_transform_failures_total",
                "Events that a transform failed on",
            ),
            refused: counter("amqp_source_refused_total", "Events that a sink refused for good"),
            quarantined: counter("amqp_source_quarantined_total", "Messages put in the quarantine"),
            redeliveries: counter(
                "amqp_source_redeliveries_total",
                "Messages that the broker had delivered before",
            ),
            retries: counter("amqp_source_retries_total", "Batches that a sink failed for now"),
            reconnects: counter("amqp_source_reconnects_total", "Connections lost"),
            removed: counter(
                "amqp_source_removed_total",
                "Messages that a stream's retention removed before they were read",
            ),
            time_to_confirm: metrics::histogram!(CONFIRM, vec![source.clone()]),
            consuming: gauge("amqp_source_consumers", "Consumers that are subscribed"),
            in_flight_messages: gauge(
                "amqp_source_in_flight_messages",
                "Messages received and not yet settled",
            ),
            in_flight_bytes: gauge(
                "amqp_source_in_flight_bytes",
                "Memory that those messages and their events keep",
            ),
            consumers: AtomicUsize::new(consumers.into()),
            finished: AtomicU64::new(0),
            backlog_at_start: OnceLock::new(),
        }
    }

    pub(crate) fn note_backlog(&self, messages: u64) {
        self.backlog_at_start.get_or_init(|| messages.into());
    }

    /// Adds one consumer's own part, as each partition of a super stream has.
    pub(crate) fn add_backlog(&self, messages: u64) {
        self.backlog_at_start.get_or_init(AtomicU64::default).fetch_add(messages, Relaxed);
    }

    /// How many consumers the source has when all is well.
    pub(crate) fn consumers(&self) -> usize {
        self.consumers.load(Relaxed)
    }

    pub(crate) fn set_consumers(&self, count: usize) {
        self.consumers.store(count, Relaxed);
    }

    /// The messages that were received and are no longer in flight.
    pub(crate) fn settled(&self) -> u64 {
        self.messages.get().saturating_sub(self.in_flight_messages.0.load(Relaxed))
    }

    /// A consumer has read its range, and no longer needs to be subscribed.
    pub(crate) fn note_finished(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    pub(crate) fn has_consumer(&self) -> bool {
        self.consuming.0.load(Relaxed) > 0
    }
}

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn add(&self, count: usize) {
        if count > 0 {
            self.0.fetch_add(count as u64, Relaxed);
            self.1.increment(count as u64);
        }
    }
}

impl Gauge {
    /// Moves one consumer's `part` of the gauge to `value`.
    fn shift(&self, part: &mut usize, value: usize) {
        if *part != value {
            self.0.fetch_add((value as u64).wrapping_sub(*part as u64), Relaxed);
            self.1.increment(value as f64 - *part as f64);
            *part = value;
        }
    }
}

/// One connection's part of its source's gauges, which it takes back when it is dropped.
#[derive(Debug)]
pub(crate) struct Share {
    stats: Arc<Stats>,
    consuming: usize,
    messages: usize,
    bytes: usize,
}

impl Share {
    pub(crate) fn new(stats: Arc<Stats>) -> Self {
        Self { stats, consuming: 0, messages: 0, bytes: 0 }
    }

    pub(crate) fn set(&mut self, is_consuming: bool, messages: usize, bytes: usize) {
        self.stats.consuming.shift(&mut self.consuming, is_consuming.into());
        self.stats.in_flight_messages.shift(&mut self.messages, messages);
        self.stats.in_flight_bytes.shift(&mut self.bytes, bytes);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(false, 0, 0);
    }
}

/// Watches a pipeline from outside, before, during and after its run.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<OnceLock<Vec<Arc<Stats>>>>);

/// A pipeline's numbers at one moment, summed over its sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Whether every consumer is subscribed.
    pub is_ready: bool,
    /// The messages received.
    pub messages: u64,
    /// The bytes of their bodies.
    pub bytes: u64,
    /// The events made from them.
    pub events: u64,
    /// The frames and bodies that could not be decoded.
    pub undecodable: u64,
    /// The events that a transform dropped on purpose.
    pub dropped: u64,
    /// The events that a transform failed on.
    pub transform_failures: u64,
    /// The events that a sink refused for good.
    pub refused: u64,
    /// The messages put in the quarantine.
    pub quarantined: u64,
    /// The messages that the broker had delivered before.
    pub redeliveries: u64,
    /// The batches that a sink failed for now.
    pub retries: u64,
    /// The connections lost.
    pub reconnects: u64,
    /// The messages that a stream's retention removed before they were read.
    pub removed: u64,
    /// The messages received and not yet settled.
    pub in_flight: u64,
    /// The messages that were waiting at the first connection, if every broker has said.
    pub backlog_at_start: Option<u64>,
}

impl Monitor {
    pub(crate) fn watch(&self, sources: Vec<Arc<Stats>>) {
        self.0.get_or_init(|| sources);
    }

    /// The numbers now.
    pub fn snapshot(&self) -> Snapshot {
        let Some(sources) = self.0.get() else {
            return Snapshot::default();
        };
        let sum = |count: fn(&Stats) -> &AtomicU64| {
            sources.iter().map(|stats| count(stats).load(Relaxed)).sum()
        };
        let events = sources.iter().flat_map(|stats| &stats.events);
        Snapshot {
            is_ready: sources.iter().all(|stats| {
                stats.consuming.0.load(Relaxed) + stats.finished.load(Relaxed)
                    == stats.consumers() as u64
            }),
            messages: sum(|stats| &stats.messages.0),
            bytes: sum(|stats| &stats.bytes.0),
            events: events.map(|counter| counter.0.load(Relaxed)).sum(),
            undecodable: sum(|stats| &stats.undecodable.0),
            dropped: sum(|stats| &stats.dropped.0),
            transform_failures: sum(|stats| &stats.transform_failures.0),
            refused: sum(|stats| &stats.refused.0),
            quarantined: sum(|stats| &stats.quarantined.0),
            redeliveries: sum(|stats| &stats.redeliveries.0),
            retries: sum(|stats| &stats.retries.0),
            reconnects: sum(|stats| &stats.reconnects.0),
            removed: sum(|stats| &stats.removed.0),
            in_flight: sum(|stats| &stats.in_flight_messages.0),
            backlog_at_start: sources
                .iter()
                .map(|stats| Some(stats.backlog_at_start.get()?.load(Relaxed)))
                .sum(),
        }
    }

    /// Completes once every consumer has been subscribed for `quiet`, with nothing arriving and
    /// nothing unsettled. As the `shutdown` of a run, it makes a one-off drain.
    pub async fn idle_for(self, quiet: Duration) {
        let interval = (quiet / 10).clamp(Duration::from_millis(10), Duration::from_secs(1));
        let (mut last, mut since) = (self.snapshot(), Instant::now());
        loop {
            sleep(interval).await;
            let now = self.snapshot();
            if now != last || !now.is_ready || now.in_flight > 0 {
                (last, since) = (now, Instant::now());
            } else if since.elapsed() >= quiet {
                return;
            }
        }
    }
}
