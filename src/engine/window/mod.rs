//! Chooses the prefetch: how many unsettled deliveries the broker may send. It has no I/O and reads
//! no clock.
//!
//! 1. It starts at `prefetch_count`, or else at a standard size. On a queue with a delivery limit
//!    it starts small, so that a crashing process redelivers few messages.
//! 2. An automatic prefetch grows after each round: up to the standard size, and beyond that while
//!    the sinks could take more. It keeps within the memory, since the broker does not count bytes.
//! 3. While it holds only failing messages, any prefetch doubles, to reach the later ones.

use std::time::Duration;

use tokio::time::Instant;

use super::{SourceParts, budget::Budget};
use crate::{
    broker::link::{QueueKind, Resizing},
    config::Protocol,
};

/// The initial prefetch on a queue with a delivery limit.
const FIRST: u16 = 32;

/// This prefetch keeps a broker busy.
const STANDARD: u16 = 1000;

/// The stream protocol is fast enough to need several batches under way at once.
const STANDARD_FOR_STREAM_PROTOCOL: u16 = 4000;

/// The smallest prefetch allows for one message being processed and one on its way.
const MIN: u16 = 2;
const MAX: u16 = 16_000;

/// Each delivery of a quorum queue's message is written to its log, so the prefetch stays lower.
const MAX_FOR_QUORUM: u16 = 2000;

/// Before a change, the longest that acknowledgements are held back to let the window fill.
const MAX_HOLD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Window {
    configured: Option<u16>,
    standard: u16,
    /// The bytes that the messages of an automatic prefetch should add up to.
    budget: usize,
    /// The extra prefetch for messages that wait for the rest of their frames.
    hold_budget: u16,
    /// The number and size of recent messages.
    sample: (usize, usize),
    current: u16,
    max: u16,
    resizing: Resizing,
    round: Round,
    /// The next prefetch, and the deadline for changing to it.
    planned: Option<(u16, Instant)>,
}

/// The time in which as many messages are settled as the prefetch allows.
#[derive(Clone, Copy, Debug)]
struct Round {
    started_at: Instant,
    settled: usize,
    was_full: bool,
    /// Whether the window was full while every sink could have taken more.
    starved_sinks: bool,
}

/// What the session knows about the unsettled deliveries.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub unsettled: usize,
    /// Whether the broker has sent all that it may, so that nothing is on its way.
    pub is_full: bool,
    /// Whether every delivery is decided.
    pub is_decided: bool,
    /// Whether every sink is ready for more, and there is nothing to give it.
    pub starves_sinks: bool,
    /// Whether some events are being tried again because they may be at fault.
    pub is_failing: bool,
    /// Whether those have just failed again, with nothing else to offer and with memory to spare.
    pub is_stuck: bool,
}

impl Window {
    pub(super) fn new(source: &SourceParts, budget: Budget, now: Instant) -> Self {
        let is_stream_protocol = source.connector.endpoints[0].protocol == Protocol::Stream;
        Self {
            configured: source.policy.prefetch_count,
            standard: if is_stream_protocol { STANDARD_FOR_STREAM_PROTOCOL } else { STANDARD },
            budget: budget.for_prefetch(),
            hold_budget: source.processor.hold_budget(),
            sample: (0, 0),
            current: STANDARD,
            max: STANDARD,
            resizing: Resizing::Never,
            round: Round::new(now),
            planned: None,
        }
    }

    /// The prefetch to subscribe with, on a queue that [starts small](QueueKind::starts_small) or
    /// on another.
    pub(super) fn initial(&self, starts_small: bool) -> u16 {
        self.initial_messages(starts_small).saturating_add(self.hold_budget)
    }

    /// A link has subscribed.
    pub(super) fn start(&mut self, kind: QueueKind, resizing: Resizing, now: Instant) {
        self.current = self.initial_messages(kind.starts_small(resizing));
        self.max = if kind.may_be_quorum() { MAX_FOR_QUORUM } else { MAX };
        (self.resizing, self.round, self.planned) = (resizing, Round::new(now), None);
    }

    pub(super) fn messages(&self) -> u16 {
        self.current
    }

    /// The link's prefetch.
    pub(super) fn prefetch(&self) -> u16 {
        self.current.saturating_add(self.hold_budget)
    }

    /// Whether a change leaves the unsettled deliveries with an old consumer, outside the prefetch.
    pub(super) fn changes_consumer(&self) -> bool {
        self.resizing != Resizing::Freely
    }

    /// Whether a later message could still arrive, if need be after the prefetch has grown.
    pub(super) fn has_room(&self, load: Load) -> bool {
        !load.is_full || self.doubled(load).is_some()
    }

    /// Notes a delivery of this size.
    #[inline]
    pub(super) fn observe(&mut self, bytes: usize) {
        let (messages, total) = &mut self.sample;
        if *total > self.budget && *messages > 1 || *messages > usize::from(STANDARD) {
            (*messages, *total) = (*messages / 2, *total / *messages * (*messages / 2));
        }
        (*messages, *total) = (*messages + 1, *total + bytes);
    }

    /// Notes that this many deliveries were settled after a sink had answered for them.
    pub(super) fn note_settled(&mut self, count: usize) {
        self.round.settled += count;
    }

    /// Returns the link's new prefetch, if it is to change now.
    pub(super) fn poll(&mut self, load: Load, now: Instant) -> Option<u16> {
        self.round.was_full |= load.is_full;
        self.round.starved_sinks |= load.is_full && load.starves_sinks;
        self.current = match self.resizing {
            Resizing::Never => None,
            _ if load.is_stuck && load.is_full => self.doubled(load),
            _ => self.shrunk(load).or_else(|| self.planned_change(load, now)),
        }?;
        (self.round, self.planned) = (Round::new(now), None);
        Some(self.prefetch())
    }

    /// The time until which acknowledgements are held back, so that the window fills.
    pub(super) fn holds_until(&self) -> Option<Instant> {
        self.planned.map(|(_, until)| until)
    }

    fn initial_messages(&self, starts_small: bool) -> u16 {
        let automatic = if starts_small { FIRST } else { self.standard };
        self.configured.unwrap_or(automatic.min(self.fitting()))
    }

    /// A change needs a new consumer, so the prefetch shrinks only once it would hold twice the
    /// budget.
    fn shrunk(&self, load: Load) -> Option<u16> {
        let is_possible =
            !load.is_failing && (self.resizing != Resizing::OnlyWhenFull || load.is_full);
        let is_known = self.configured.is_none() && self.sample.1 >= self.budget / 2;
        Some(self.fitting())
            .filter(|fitting| is_possible && is_known && *fitting <= self.current / 2)
    }

    fn doubled(&self, load: Load) -> Option<u16> {
        let unsettled = u16::try_from(load.unsettled).ok()?;
        let more = MAX.saturating_sub(unsettled).min(unsettled).min(self.max);
        match self.resizing {
            _ if more == 0 => None,
            Resizing::Never => None,
            Resizing::Freely => Some(unsettled + more),
            // A new consumer's prefetch comes on top of what the old one holds.
            Resizing::BestWhenFull | Resizing::OnlyWhenFull => Some(more),
        }
    }

    /// Waits for a safe moment to move to a new consumer. If the old one's window is full, nothing
    /// is on its way that the broker would requeue. If every delivery is also decided, the order is
    /// kept even when another process becomes the single active consumer.
    fn planned_change(&mut self, load: Load, now: Instant) -> Option<u16> {
        if self.planned.is_none() && self.round.settled >= self.current.into() {
            // Failing messages may be what the larger window is for.
            let size =
                self.size_after_round(now).filter(|size| *size > self.current || !load.is_failing);
            (self.planned, self.round) = (size.map(|size| (size, now + MAX_HOLD)), Round::new(now));
        }
        let (size, until) = self.planned?;
        if self.resizing == Resizing::Freely || load.is_full && (load.is_decided || until <= now) {
            return Some(size);
        }
        self.planned.take_if(|_| until <= now);
        None
    }

    fn size_after_round(&self, now: Instant) -> Option<u16> {
        if let Some(size) = self.configured.or((self.current > self.max).then_some(self.max)) {
            return (size != self.current).then_some(size);
        }
        let Round { started_at, was_full, starved_sinks, .. } = self.round;
        let (is_wanted, size) = match self.current {
            ..STANDARD => {
                (was_full || now < started_at + MAX_HOLD, (self.current * 4).min(STANDARD))
            }
            _ => (starved_sinks, (self.current * 2).min(self.max)),
        };
        let size = size.min(self.fitting());
        let is_worthwhile = size >= self.current + self.current.div_ceil(2);
        (is_wanted && is_worthwhile).then_some(size)
    }

    /// How many messages like the recent ones fit in the budget.
    fn fitting(&self) -> u16 {
        let (messages, bytes) = self.sample;
        let mean = bytes.checked_div(messages).unwrap_or(0).max(1);
        (self.budget / mean).clamp(MIN.into(), MAX.into()) as u16
    }
}

impl Round {
    fn new(started_at: Instant) -> Self {
        Self { started_at, settled: 0, was_full: false, starved_sinks: false }
    }
}

#[cfg(test)]
mod tests;
