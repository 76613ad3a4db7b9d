//! What the engine needs of a quarantine, and what it tells one about a message.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Downstream;
use crate::{
    broker::link::{Delivery, QueueKind},
    process::Message,
    sink::{EventId, Origin},
};

/// A longer cause is cut, so that a copy's headers fit in a frame.
const MAX_CAUSE_BYTES: usize = 1000;

/// Where the messages go that cannot be delivered.
///
/// A quarantine may already have the messages that a link delivers. It can then follow their events,
/// and hold back those that a sink has.
#[async_trait]
pub(crate) trait Quarantine: Send + Sync {
    /// Returns once the copies are safe, so that the messages may be acknowledged. `kind` is that of
    /// the queue that they came from.
    async fn keep(&self, messages: &[Undelivered], kind: QueueKind) -> io::Result<()>;

    /// The events of these messages are about to go to the sinks.
    fn decoded(&self, _messages: &[Message], _downstream: &Downstream) {}

    /// Tells of events that are meant for `sink`, before they are dispatched, and how often each must
    /// be stored. Those that a transform failed on or dropped never will be.
    fn expect(&self, _sink: &str, _events: &mut dyn Iterator<Item = Origin>, _stores: usize) {}

    /// The indices of the events that `sink` is to get, unless it is to get them all.
    fn select(&self, _sink: &str, _events: &[Origin]) -> Option<Vec<usize>> {
        None
    }

    /// `sink` has stored these events, or a sink that takes what it refuses.
    fn stored(&self, _sink: &str, _events: &[Origin]) {}
}

/// A message for the quarantine.
#[derive(Debug)]
pub(crate) struct Undelivered {
    pub delivery: Delivery,
    pub blame: Arc<Blame>,
    /// `None` means that every sink may lack every event.
    pub owed: Option<Owed>,
}

/// Why a message cannot be delivered.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blame {
    pub cause: String,
    /// The sink that refused it, if one did.
    pub sink: Option<String>,
}

/// What the sinks lack of one message. It is a part of the quarantine's stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owed {
    /// How many events the message was decoded to.
    pub events: u32,
    /// Each of the source's sinks, with the events that it lacks.
    pub sinks: BTreeMap<String, BTreeSet<EventId>>,
}

impl Blame {
    pub(crate) fn new(cause: &str, sink: Option<&str>) -> Self {
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].into();
        Self { cause, sink: sink.map(Into::into) }
    }
}
