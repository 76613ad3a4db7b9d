//! The reports that a [`Monitor`](super::Monitor) gives.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::Stats;

/// An error's text may quote a receiver's answer, so it is cut to this length.
const MAX_ERROR_BYTES: usize = 1024;

/// The numbers of a pipeline, or of one source, at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Whether every consumer is subscribed. A source that the host has stopped does not count.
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
    /// The messages that were waiting at the first connection, if every broker reported that.
    pub backlog_at_start: Option<u64>,
}

impl Snapshot {
    pub(super) fn of(sources: &[&Stats]) -> Self {
        let sum = |count: fn(&Stats) -> u64| sources.iter().map(|stats| count(stats)).sum();
        Self {
            is_ready: sources.iter().all(|stats| stats.is_ready()),
            messages: sum(|stats| stats.messages.get()),
            bytes: sum(|stats| stats.bytes.get()),
            events: sum(|stats| stats.events.iter().map(|events| events.get()).sum()),
            undecodable: sum(|stats| stats.undecodable.get()),
            dropped: sum(|stats| stats.dropped.get()),
            transform_failures: sum(|stats| stats.transform_failures.get()),
            refused: sum(|stats| stats.refused.get()),
            quarantined: sum(|stats| stats.quarantined.get()),
            redeliveries: sum(|stats| stats.redeliveries.get()),
            retries: sum(|stats| stats.retries.get()),
            reconnects: sum(|stats| stats.reconnects.get()),
            removed: sum(|stats| stats.removed.get()),
            in_flight: sum(Stats::in_flight),
            backlog_at_start: sources.iter().map(|stats| stats.backlog_at_start()).sum(),
        }
    }
}

/// Each source and sink of a pipeline at one moment, in the order of their names.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// As in [`Snapshot::is_ready`].
    pub is_ready: bool,
    /// The sources.
    pub sources: Vec<SourceStatus>,
    /// The sinks.
    pub sinks: Vec<SinkStatus>,
}

/// One source at one moment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceStatus {
    /// The source's name.
    pub name: String,
    /// What it is doing.
    pub state: SourceState,
    /// Its latest failure, which may be over by now.
    pub last_error: Option<LastError>,
    /// The messages that are waiting or in flight, as of a few seconds ago, if the broker says.
    pub lag_messages: Option<u64>,
    /// The messages in its quarantine, as of a few seconds ago, if they could be counted.
    pub quarantine_messages: Option<u64>,
    /// The time since the last message was received, if there has been one.
    pub last_message_age_seconds: Option<f64>,
    /// Its numbers.
    #[serde(flatten)]
    pub totals: Snapshot,
}

/// What a source is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SourceState {
    /// Some consumer is not subscribed, and keeps trying.
    Connecting,
    /// Every consumer is subscribed.
    Consuming,
    /// It waits for a sink or a schema registry that is failing.
    Paused,
    /// It has been told to stop, and is settling what it has.
    Stopping,
    /// It has stopped, or has come to the end of its range.
    Stopped,
    /// It has ended with its last error.
    Failed,
}

/// One sink at one moment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SinkStatus {
    /// The sink's name.
    pub name: String,
    /// Whether it has failed a batch for now, and has accepted nothing from that batch's source
    /// since.
    pub is_paused: bool,
    /// Its reason for the latest retry or refusal.
    pub last_error: Option<LastError>,
    /// The events that it confirmed.
    pub events: u64,
    /// The batches that it failed for now.
    pub retries: u64,
    /// The events that it refused for good.
    pub refused: u64,
}

/// A failure, as the log has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LastError {
    /// When it happened.
    pub time: Timestamp,
    /// The cause, in up to 1,024 bytes.
    pub message: String,
}

impl LastError {
    pub(super) fn now(error: impl fmt::Display) -> Self {
        let message = error.to_string();
        let message = message[..message.floor_char_boundary(MAX_ERROR_BYTES)].into();
        Self { time: Timestamp::now(), message }
    }
}

impl fmt::Display for SourceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
