//! The bookkeeping that travels with a batch between a source and a sink. The sink does not see it.

use std::{
    fmt::Debug,
    iter, mem,
    ops::Range,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use amqp_source_codecs::event::Event;
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::Batch;

/// Events on their way to one sink, with what the source needs to account for them.
#[derive(Clone, Debug)]
pub(crate) struct Parcel {
    pub events: Batch,
    /// For each event, the delivery that it came from.
    pub tags: Vec<u64>,
    /// The index of the sink among its source's.
    pub lane: usize,
    /// Sorts parcels back into the order of their first events.
    pub rank: u64,
    pub made_at: Instant,
    pub history: History,
}

/// How a parcel has fared with its sink so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct History {
    /// How often its events were offered without being stored, including as part of a larger
    /// parcel.
    pub attempts: u32,
    /// How many of those attempts failed for now, as opposed to being refused.
    pub failures: u32,
    /// How many events the sink had confirmed when these events came under suspicion.
    pub suspected_at: Option<u64>,
    /// How often this very parcel has failed, and since when.
    pub own_failures: u32,
    pub failing_since: Option<Instant>,
    /// Whether the sink has accepted later events since this parcel last failed.
    pub is_overtaken: bool,
    /// How often it has failed after being overtaken.
    pub strikes: u32,
    /// Whether it is offered out of order, to see if the sink accepts anything.
    pub is_probe: bool,
    /// Whether the event that followed it was tried alone, as a sample.
    pub is_sampled: bool,
}

/// How a receipt's answer gets back to the consumer that offered the parcel.
#[derive(Clone, Debug)]
pub(crate) struct ReturnPath {
    pub replies: UnboundedSender<Reply>,
    /// How many answers on this lane have asked for events to be offered again.
    pub failures: Arc<AtomicU64>,
    /// The value of `failures` that the consumer had handled when it made the receipt.
    pub failures_handled: u64,
    /// How many answers on this lane were not a confirmation.
    pub unconfirmed: Arc<AtomicU64>,
    pub observer: Option<Arc<dyn Observer>>,
}

/// How the test kit sees a sink's answers.
pub(crate) trait Observer: Debug + Send + Sync {
    fn answered(&self, events: &[Event], verdict: &Verdict);
}

/// From a sink to the consumer that offered it a parcel.
#[derive(Debug)]
pub(crate) enum Reply {
    Answer(Box<Parcel>, Verdict),
    /// The call that this lane's last command caused has returned.
    Ready(usize),
}

#[derive(Debug)]
pub(crate) enum Verdict {
    Stored,
    Retry { reason: String, at_least: Duration },
    Refused { reason: String },
    AllRefused { reason: String },
    Untried,
}

impl ReturnPath {
    pub(crate) fn new(replies: UnboundedSender<Reply>) -> Self {
        let (failures, unconfirmed) = Default::default();
        Self { replies, failures, failures_handled: 0, unconfirmed, observer: None }
    }
}

impl Verdict {
    pub(crate) fn is_offered_again(&self) -> bool {
        !matches!(self, Self::Stored | Self::AllRefused { .. })
    }
}

impl Parcel {
    pub(crate) fn new(events: Vec<Event>, tags: Vec<u64>, rank: u64, now: Instant) -> Self {
        Self {
            events: events.into(),
            tags,
            lane: 0,
            rank,
            made_at: now,
            history: History::default(),
        }
    }

    /// The events at these ascending indices, of which there is at least one.
    pub(crate) fn select(&self, indices: &[usize]) -> Self {
        let events: Vec<_> = indices.iter().map(|&index| self.events[index].clone()).collect();
        Self {
            events: events.into(),
            tags: indices.iter().map(|&index| self.tags[index]).collect(),
            rank: self.rank + indices[0] as u64,
            ..*self
        }
    }

    /// The events in `range`, as a parcel that has not itself failed yet.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        let History { attempts, failures, suspected_at, .. } = self.history;
        let history = History { attempts, failures, suspected_at, ..History::default() };
        Self { history, ..self.select(&Vec::from_iter(range)) }
    }

    /// Splits the parcel into parts of at most `max` events. A message's events stay together where
    /// possible.
    pub(crate) fn parts_of_at_most(&self, max: usize) -> impl Iterator<Item = Self> {
        let (tags, mut start) = (&self.tags, 0);
        iter::from_fn(move || {
            let limit = start + max.min(tags.len() - start);
            let ends_delivery = |end: &usize| tags.get(*end) != tags.get(end - 1);
            let end = (start + 1..=limit).rfind(ends_delivery).unwrap_or(limit);
            (start < end).then(|| self.part(mem::replace(&mut start, end)..end))
        })
    }

    /// A probe counts as a later attempt, so that a sink sends it by itself.
    pub(crate) fn into_probe(mut self) -> Self {
        (self.history.is_probe, self.history.attempts) = (true, self.history.attempts.max(1));
        self
    }

    /// Each delivery, with how many of its events are here.
    pub(crate) fn deliveries(&self) -> impl Iterator<Item = (u64, usize)> {
        self.tags.chunk_by(PartialEq::eq).map(|run| (run[0], run.len()))
    }
}
