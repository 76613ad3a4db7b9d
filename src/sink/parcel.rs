//! The bookkeeping that travels with a batch between a source and a sink. The sink does not see it.

use std::{
    fmt::Debug,
    iter, mem,
    ops::Range,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use amqp_source_codecs::event::{Event, Signal};
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{Batch, recalls::Recalls};

/// Events on their way to one sink, with what the source needs to account for them.
#[derive(Clone, Debug)]
pub(crate) struct Parcel {
    pub events: Batch,
    pub origins: Arc<[Origin]>,
    /// For events that go to the output `refused`, the sink that refused them.
    pub refused_by: Option<Arc<str>>,
    /// Sorts parcels back into the order of their first events.
    pub rank: u64,
    pub made_at: Instant,
    pub history: History,
    /// For each signal, whether it has such an event.
    pub has_signal: [bool; Signal::ALL.len()],
}

/// The delivery that an event came from, and which of its events it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub tag: u64,
    pub id: EventId,
}

/// Names one of a message's events. It is a part of the quarantine's stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "[u32; 2]", into = "[u32; 2]")]
pub(crate) struct EventId {
    /// The place of the decoded event in its message.
    pub index: u32,
    /// A hash of the transforms that it has passed, and of its place in what each one made.
    pub lineage: u32,
}

/// How events have fared with their sink so far. The parts of a parcel inherit it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct History {
    /// How often the events were tried without being stored.
    pub attempts: u32,
    /// The signal under which the sink sent them, if it says.
    pub sent_as: Option<Signal>,
    /// Whether a request with no events has passed since this single event was refused.
    pub is_checked: bool,
    pub offered_at: Option<Instant>,
    pub doubt: Option<Doubt>,
    pub turn: Turn,
}

/// How things stood at a parcel's first doubtful failure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Doubt {
    /// The end of the schedule's patience. Only parcels that are offered later show that the sink works.
    pub judged_from: Instant,
    /// For each signal, the schedule's credit that does not count for this parcel.
    pub credits: [i64; Signal::ALL.len()],
}

/// When a parcel is offered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Turn {
    #[default]
    InOrder,
    /// Ahead of a failing parcel, to see whether the sink accepts anything.
    Ahead,
    /// Beside the other parcels. It counts its failures since it was set aside, and how many of
    /// those were as a single event.
    Aside { failures: u32, alone: u32 },
}

/// How a receipt's answer gets back to the consumer that offered the parcel.
#[derive(Clone, Debug)]
pub(crate) struct ReturnPath {
    pub replies: UnboundedSender<Reply>,
    pub source: Arc<str>,
    /// The index of the sink among its source's.
    pub lane: usize,
    pub recalls: Arc<Recalls>,
    /// How many recalls the consumer knew of when it made the receipt.
    pub recalls_known: u64,
    /// How many answers on this lane were not a confirmation.
    pub unconfirmed: Arc<AtomicU64>,
    pub observers: Vec<Arc<dyn Observer>>,
}

/// How the test kit sees a sink's answers.
pub(crate) trait Observer: Debug + Send + Sync {
    fn answered(&self, events: &[Event], verdict: &Verdict);
}

/// From a sink to the lane that offered it a parcel.
#[derive(Debug)]
pub(crate) enum Reply {
    Answer(usize, Box<Parcel>, Verdict),
    /// The call that this lane's last command caused has returned.
    Ready(usize),
}

#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    Stored,
    Failed(FailureKind, String),
    /// The sink gave the events back, because they were stale.
    Untried,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// The destination is at fault, and asked for this wait.
    Unavailable(Duration),
    /// Some of the events are at fault.
    Refused,
    /// All of the events are at fault.
    AllRefused,
    Doubtful,
}

impl EventId {
    /// Stands for whatever becomes of a decoded event.
    pub(crate) fn all_of(index: u32) -> Self {
        Self { index, lineage: 0 }
    }

    /// An event that has passed no transform.
    pub(crate) fn decoded(index: u32) -> Self {
        Self { index, lineage: 1 }
    }

    /// The ids of the `count` events that `transform` has made of this one. The hash is FNV-1a.
    pub(crate) fn through(self, transform: &str, count: u32) -> impl Iterator<Item = Self> + use<> {
        let bytes = transform.bytes().chain(self.lineage.to_le_bytes()).chain(count.to_le_bytes());
        let first = bytes
            .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        (0..count).map(move |nth| Self { lineage: first.wrapping_add(nth), ..self })
    }

    /// Every id with the same index.
    pub(crate) fn siblings(self) -> Range<Self> {
        Self::all_of(self.index)..Self::all_of(self.index + 1)
    }
}

impl From<[u32; 2]> for EventId {
    fn from([index, lineage]: [u32; 2]) -> Self {
        Self { index, lineage }
    }
}

impl From<EventId> for [u32; 2] {
    fn from(EventId { index, lineage }: EventId) -> Self {
        [index, lineage]
    }
}

impl ReturnPath {
    pub(crate) fn new(replies: UnboundedSender<Reply>, source: &str, lane: usize) -> Self {
        let (recalls, unconfirmed) = Default::default();
        Self {
            replies,
            source: source.into(),
            lane,
            recalls,
            recalls_known: 0,
            unconfirmed,
            observers: Vec::new(),
        }
    }
}

impl Parcel {
    pub(crate) fn new(events: Vec<Event>, origins: Vec<Origin>, rank: u64, now: Instant) -> Self {
        let mut has_signal = [false; Signal::ALL.len()];
        events.iter().for_each(|event| has_signal[event.signal() as usize] = true);
        let (refused_by, history) = Default::default();
        Self {
            events: events.into(),
            origins: origins.into(),
            refused_by,
            rank,
            made_at: now,
            history,
            has_signal,
        }
    }

    pub(crate) fn signals(&self) -> impl Iterator<Item = Signal> {
        Signal::ALL.into_iter().filter(|signal| self.has_signal[*signal as usize])
    }

    pub(crate) fn signal_as_sent(&self) -> Signal {
        self.history.sent_as.unwrap_or_else(|| self.events[0].signal())
    }

    pub(crate) fn signals_as_sent(&self) -> impl Iterator<Item = Signal> {
        let sent_as = self.history.sent_as;
        sent_as.into_iter().chain(self.signals().filter(move |_| sent_as.is_none()))
    }

    pub(crate) fn is_aside(&self) -> bool {
        matches!(self.history.turn, Turn::Aside { .. })
    }

    /// The lowest rank of the parcels that must wait for this one after `verdict`, if any must.
    pub(crate) fn holds_up_from(&self, verdict: &Verdict) -> Option<u64> {
        match verdict {
            Verdict::Stored | Verdict::Failed(FailureKind::AllRefused, _) => None,
            Verdict::Failed(FailureKind::Unavailable(_), _) => Some(0),
            _ if self.is_aside() => None,
            // If it recalled earlier parcels too, two could recall each other for ever.
            Verdict::Untried => Some(self.rank),
            Verdict::Failed(..) => Some(0),
        }
    }

    /// The events at these ascending indices, of which there is at least one.
    pub(crate) fn select(&self, indices: &[usize]) -> Self {
        let events = indices.iter().map(|&index| self.events[index].clone()).collect();
        let origins = indices.iter().map(|&index| self.origins[index]).collect();
        let part = Self::new(events, origins, self.rank + indices[0] as u64, self.made_at);
        Self { refused_by: self.refused_by.clone(), history: self.history, ..part }
    }

    /// The events in `range`, which is not empty.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        self.select(&Vec::from_iter(range))
    }

    /// Splits the parcel into parts of at most `max` events. A message's events stay together where
    /// possible.
    pub(crate) fn parts_of_at_most(&self, max: usize) -> impl Iterator<Item = Self> {
        let (tag, mut start) = (|index: usize| self.origins.get(index).map(|it| it.tag), 0);
        iter::from_fn(move || {
            let limit = start + max.min(self.origins.len() - start);
            let ends_delivery = |end: &usize| tag(*end) != tag(end - 1);
            let end = (start + 1..=limit).rfind(ends_delivery).unwrap_or(limit);
            (start < end).then(|| self.part(mem::replace(&mut start, end)..end))
        })
    }

    /// Each delivery, with how many of its events are here.
    pub(crate) fn deliveries(&self) -> impl Iterator<Item = (u64, usize)> {
        self.origins.chunk_by(|one, next| one.tag == next.tag).map(|run| (run[0].tag, run.len()))
    }
}
