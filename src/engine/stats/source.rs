//! The numbers and the state of one source.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use amqp_source_codecs::event::Signal;
use metrics::{Histogram, Label, Unit};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    LastError, Snapshot, SourceState, SourceStatus,
    meters::{Counter, Sum, gauge},
};
use crate::broker::link::Delivery;

/// One source's counters, which are kept across a reload. Their only labels are the source's name
/// and the signal.
#[derive(Debug)]
pub(crate) struct Stats {
    pub name: String,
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
    consuming: Sum,
    in_flight_messages: Sum,
    in_flight_bytes: Sum,
    ready: metrics::Gauge,
    paused: metrics::Gauge,
    lag: metrics::Gauge,
    quarantine_messages: metrics::Gauge,
    last_message_age: metrics::Gauge,
    consumers: AtomicUsize,
    finished: AtomicU64,
    pub(super) pauses: AtomicUsize,
    backlog_at_start: OnceLock<AtomicU64>,
    latest: Mutex<Latest>,
}

/// The stage of its life that a source is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Running,
    Stopping,
    Ended,
    Failed,
    /// The host has stopped it, so the pipeline is ready without it.
    Withdrawn,
}

#[derive(Debug, Default)]
struct Latest {
    phase: Phase,
    message_at: Option<Instant>,
    error: Option<LastError>,
    /// The lag of the queue, or of each partition, where it is known.
    lags: BTreeMap<usize, Option<u64>>,
    quarantine_messages: Option<u64>,
}

impl Stats {
    /// Registers the metrics with the recorder that is installed now.
    pub(crate) fn new(name: &str, consumers: u16) -> Self {
        let source = Label::new("source", name.to_owned());
        let counter = |name, help| Counter::new(name, help, vec![source.clone()]);
        let gauge = |name, help| gauge(name, help, &source);
        const CONFIRM: &str = "amqp_source_confirm_seconds";
        metrics::describe_histogram!(
            CONFIRM,
            Unit::Seconds,
            "Time from decoding a batch to a sink's confirmation"
        );
        Self {
            name: name.into(),
            messages: counter("amqp_source_messages_total", "Messages received"),
            bytes: counter("amqp_source_bytes_total", "Bytes of bodies received"),
            events: Signal::ALL.map(|signal| {
                let labels = vec![source.clone(), Label::new("signal", signal.name())];
                Counter::new("amqp_source_events_total", "Events made", labels)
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
            consuming: Sum::new(gauge("amqp_source_consumers", "Consumers that are subscribed")),
            in_flight_messages: Sum::new(gauge(
                "amqp_source_in_flight_messages",
                "Messages received and not yet settled",
            )),
            in_flight_bytes: Sum::new(gauge(
                "amqp_source_in_flight_bytes",
                "Memory that those messages and their events keep",
            )),
            ready: gauge(
                "amqp_source_ready",
                "0 while the source keeps the pipeline from being ready",
            ),
            paused: gauge("amqp_source_paused", "1 while it waits for a failing sink or registry"),
            lag: gauge("amqp_source_lag_messages", "Messages that are waiting or in flight"),
            quarantine_messages: gauge(
                "amqp_source_quarantine_messages",
                "Messages in the quarantine",
            ),
            last_message_age: gauge(
                "amqp_source_last_message_age_seconds",
                "Time since the last message was received",
            ),
            consumers: AtomicUsize::new(consumers.into()),
            finished: AtomicU64::new(0),
            pauses: AtomicUsize::new(0),
            backlog_at_start: OnceLock::new(),
            latest: Mutex::default(),
        }
    }

    pub(crate) fn note_deliveries(&self, deliveries: &[Delivery]) {
        if !deliveries.is_empty() {
            self.messages.add(deliveries.len());
            self.bytes.add(deliveries.iter().map(|it| it.body.bytes().len()).sum());
            self.redeliveries.add(deliveries.iter().filter(|it| it.metadata.redelivered).count());
            self.latest.lock().message_at = Some(Instant::now());
        }
    }

    pub(crate) fn note_error(&self, error: impl fmt::Display) {
        self.latest.lock().error = Some(LastError::now(error));
    }

    /// `part` tells the partitions of a super stream apart.
    pub(crate) fn set_lag(&self, part: usize, messages: Option<u64>) {
        self.latest.lock().lags.insert(part, messages);
    }

    pub(crate) fn set_quarantine_messages(&self, count: Option<u64>) {
        self.latest.lock().quarantine_messages = count;
        self.refresh_gauges();
    }

    pub(crate) fn set_phase(&self, phase: Phase) {
        let mut latest = self.latest.lock();
        latest.phase = phase;
        (latest.lags, latest.quarantine_messages) = Default::default();
    }

    pub(crate) fn note_backlog(&self, messages: u64) {
        self.backlog_at_start.get_or_init(|| messages.into());
    }

    pub(crate) fn set_backlog(&self, messages: u64) {
        self.backlog_at_start.get_or_init(AtomicU64::default).store(messages, Relaxed);
    }

    /// Adds one consumer's backlog to the total, as for a partition of a super stream.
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
        self.messages.get().saturating_sub(self.in_flight())
    }

    pub(crate) fn in_flight(&self) -> u64 {
        self.in_flight_messages.get()
    }

    #[cfg(test)]
    pub(crate) fn in_flight_bytes(&self) -> u64 {
        self.in_flight_bytes.get()
    }

    /// A consumer has read its range, and no longer needs to be subscribed.
    pub(crate) fn note_finished(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    pub(crate) fn has_consumer(&self) -> bool {
        self.consuming.get() > 0
    }

    /// Prepares for a new source of the same name with this many consumers. The totals are kept.
    pub(super) fn restart(&self, consumers: usize) {
        self.set_consumers(consumers);
        self.finished.store(0, Relaxed);
        self.set_phase(Phase::Running);
    }

    /// Sets the gauges that change with time, or that are worked out from others.
    pub(super) fn refresh_gauges(&self) {
        let status = self.status();
        self.ready.set(u8::from(status.totals.is_ready));
        self.paused.set(u8::from(status.state == SourceState::Paused));
        self.lag.set(status.lag_messages.map_or(f64::NAN, |lag| lag as f64));
        self.quarantine_messages.set(status.quarantine_messages.map_or(f64::NAN, |it| it as f64));
        self.last_message_age.set(status.last_message_age_seconds.unwrap_or(f64::NAN));
    }

    pub(super) fn status(&self) -> SourceStatus {
        let (totals, latest) = (Snapshot::of(&[self]), self.latest.lock());
        let state = match latest.phase {
            Phase::Running if self.pauses.load(Relaxed) > 0 => SourceState::Paused,
            Phase::Running if totals.is_ready => SourceState::Consuming,
            Phase::Running => SourceState::Connecting,
            Phase::Stopping => SourceState::Stopping,
            Phase::Ended | Phase::Withdrawn => SourceState::Stopped,
            Phase::Failed => SourceState::Failed,
        };
        let lag: Option<u64> = latest.lags.values().copied().sum();
        SourceStatus {
            name: self.name.clone(),
            state,
            last_error: latest.error.clone(),
            lag_messages: lag.filter(|_| !latest.lags.is_empty()),
            quarantine_messages: latest.quarantine_messages,
            last_message_age_seconds: (latest.message_at)
                .map(|at| at.elapsed().as_millis() as f64 / 1000.0),
            totals,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.consuming.get() + self.finished.load(Relaxed) == self.consumers() as u64
            || self.latest.lock().phase == Phase::Withdrawn
    }

    pub(super) fn backlog_at_start(&self) -> Option<u64> {
        Some(self.backlog_at_start.get()?.load(Relaxed))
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
