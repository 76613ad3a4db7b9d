//! Chooses the prefetch: how many unsettled deliveries the broker may send. It has no I/O and reads
//! no clock.
//!
//! On a queue with a delivery limit, an automatic prefetch starts small, so that a crashing process
//! redelivers few messages. It grows as messages are settled, until it covers a sink's round trip.
//! The broker counts messages and not bytes, so the prefetch also shrinks for large messages.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    broker::link::{QueueKind, Resizing},
    config::Protocol,
};

/// The initial prefetch on a queue with a delivery limit.
const FIRST: u16 = 32;

/// This prefetch keeps a broker busy. A larger one is used only if the sinks are waiting for
/// events.
const STANDARD: u16 = 1000;

/// The stream protocol is fast enough to need several batches under way at once.
const STANDARD_FOR_STREAM_PROTOCOL: u16 = 4000;

/// The smallest prefetch allows for one message being processed and one on its way.
const MIN: u16 = 2;
const MAX_CLASSIC: u16 = 16_000;

/// Quorum queues cap the prefetch at this, whatever the consumer asks for.
const MAX_OTHER: u16 = 2000;

/// Once a sink has failed everything for this long, the prefetch grows further to reach later
/// messages.
pub(super) const LONG_STUCK: Duration = Duration::from_secs(60);

/// The largest prefetch that is used to get past failing messages.
const MAX_STUCK: u16 = 10_000;

/// Before a change, the longest that acknowledgements are held back to let the prefetch limit be
/// reached.
const MAX_HOLD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Window {
    configured: Option<u16>,
    standard: u16,
    /// The bytes that the messages of an automatic prefetch should add up to.
    budget: usize,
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
    /// Whether the prefetch limit was reached while every sink could have taken more.
    starved_sinks: bool,
}

/// What the session knows about the unsettled deliveries.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    /// Whether the broker has sent all that it may, so that nothing is on its way.
    pub is_full: bool,
    /// Whether every delivery is decided.
    pub is_decided: bool,
    /// Whether every sink is ready for more, and there is nothing to give it.
    pub sinks_are_waiting: bool,
    pub unsettled: usize,
    /// How long a sink has been failing every prefetched message, if it has just failed again. Only
    /// later messages can show whether the sink or the events are at fault.
    pub stuck_for: Option<Duration>,
}

impl Window {
    pub(super) fn new(configured: Option<u16>, budget: usize, now: Instant) -> Self {
        Self {
            configured,
            standard: STANDARD,
            budget,
            sample: (0, 0),
            current: STANDARD,
            max: STANDARD,
            resizing: Resizing::Never,
            round: Round::new(now),
            planned: None,
        }
    }

    pub(super) fn for_protocol(self, protocol: Protocol) -> Self {
        match protocol {
            Protocol::Stream => Self { standard: STANDARD_FOR_STREAM_PROTOCOL, ..self },
            _ => self,
        }
    }

    /// The prefetch to subscribe with.
    pub(super) fn standard(&self) -> u16 {
        self.configured.unwrap_or(self.standard.min(self.fitting()))
    }

    /// The prefetch to subscribe with on a queue with a delivery limit, if the link can raise it
    /// later.
    pub(super) fn first(&self) -> u16 {
        self.configured.unwrap_or(FIRST.min(self.fitting()))
    }

    /// A link has subscribed.
    pub(super) fn start(&mut self, kind: QueueKind, resizing: Resizing, now: Instant) {
        self.current = if kind.starts_small(resizing) { self.first() } else { self.standard() };
        self.max = if kind == QueueKind::Other { MAX_OTHER } else { MAX_CLASSIC };
        (self.resizing, self.round, self.planned) = (resizing, Round::new(now), None);
    }

    pub(super) fn messages(&self) -> u16 {
        self.current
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

    /// Returns the new prefetch, if it is to change now.
    pub(super) fn poll(&mut self, load: Load, now: Instant) -> Option<u16> {
        if self.resizing == Resizing::Never {
            return None;
        }
        self.round.was_full |= load.is_full;
        self.round.starved_sinks |= load.is_full && load.sinks_are_waiting;
        let size = self.shrunk(load).or_else(|| self.widened(load));
        let size = size.or_else(|| self.planned_change(load, now))?;
        (self.current, self.round, self.planned) = (size, Round::new(now), None);
        Some(size)
    }

    /// The time until which acknowledgements are held back, so that the prefetch limit is reached.
    pub(super) fn holds_until(&self) -> Option<Instant> {
        self.planned.map(|(_, until)| until)
    }

    /// A change needs a new consumer, so the prefetch shrinks only once it would hold twice the
    /// budget.
    fn shrunk(&self, load: Load) -> Option<u16> {
        let is_possible = self.resizing != Resizing::OnlyWhenFull || load.is_full;
        let is_known = self.configured.is_none() && self.sample.1 >= self.budget / 2;
        Some(self.fitting())
            .filter(|fitting| is_possible && is_known && *fitting <= self.current / 2)
    }

    fn widened(&self, load: Load) -> Option<u16> {
        let is_long = load.stuck_for.filter(|_| load.is_full)? >= LONG_STUCK;
        let limit = match (self.configured, is_long) {
            (Some(_), false) => FIRST,
            (Some(configured), true) => configured.saturating_mul(4).max(FIRST),
            (None, false) => STANDARD,
            (None, true) => MAX_STUCK,
        };
        let unsettled = u16::try_from(load.unsettled).ok()?;
        let room = limit.min(self.fitting()).checked_sub(unsettled).filter(|room| *room > 0)?;
        let more = room.min(unsettled.saturating_mul(3)).min(STANDARD);
        // A new consumer's prefetch comes on top of what the old one holds.
        Some(if self.resizing == Resizing::Freely { unsettled + more } else { more })
    }

    /// Waits for a safe moment to move to a new consumer. If the old consumer has reached its
    /// prefetch limit, nothing is on its way that the broker would requeue. If every delivery is
    /// also decided, the order is kept even when another process becomes the single active
    /// consumer.
    fn planned_change(&mut self, load: Load, now: Instant) -> Option<u16> {
        if self.planned.is_none() && self.round.settled >= self.current.into() {
            self.planned = self.size_after_round(now).map(|size| (size, now + MAX_HOLD));
            self.round = Round::new(now);
        }
        let (size, until) = self.planned?;
        if self.resizing == Resizing::Freely || load.is_full && (load.is_decided || until <= now) {
            return Some(size);
        }
        self.planned.take_if(|_| until <= now);
        None
    }

    fn size_after_round(&self, now: Instant) -> Option<u16> {
        if let Some(configured) = self.configured {
            return (configured != self.current).then_some(configured);
        }
        if self.current > self.max {
            return Some(self.max);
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
        (self.budget / mean).clamp(MIN.into(), MAX_CLASSIC.into()) as u16
    }
}

impl Round {
    fn new(started_at: Instant) -> Self {
        Self { started_at, settled: 0, was_full: false, starved_sinks: false }
    }
}

#[cfg(test)]
mod tests;
