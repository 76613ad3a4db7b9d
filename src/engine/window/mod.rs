//! The prefetch window: how many unsettled deliveries the broker may send. It has no I/O and is
//! told the time.
//!
//! Where the broker counts deliveries, an automatic window starts small, so that a failing process
//! spends few of them. It grows as messages are settled, until it covers a sink's round trip. The
//! broker counts only messages, so it also follows their size.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    broker::link::{QueueKind, Resizing},
    config::Protocol,
};

/// The first window on a queue that counts deliveries.
const FIRST: u16 = 32;

/// Enough to keep a broker busy. Only a sink that is waiting for more gets a larger one.
const STANDARD: u16 = 1000;

/// The stream protocol is fast enough to need several batches under way at once.
const STANDARD_FOR_STREAM_PROTOCOL: u16 = 4000;

/// One message being worked on, and one on its way.
const MIN: u16 = 2;
const MAX_CLASSIC: u16 = 16_000;

/// Quorum queues cap the window at this, whatever is asked.
const MAX_OTHER: u16 = 2000;

/// After this long with a sink that fails everything, the window widens further.
pub(super) const LONG_STUCK: Duration = Duration::from_secs(60);

/// The most messages that are taken to get past failing ones.
const MAX_STUCK: u16 = 10_000;

/// The longest that acknowledgements are held back for the window to fill before a change.
const MAX_HOLD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Window {
    configured: Option<u16>,
    standard: u16,
    /// The bytes that an automatic window should hold.
    budget: usize,
    /// The number and size of recent messages.
    sample: (usize, usize),
    current: u16,
    max: u16,
    resizing: Resizing,
    round: Round,
    /// The size to move to, and when to stop waiting for a good moment.
    planned: Option<(u16, Instant)>,
}

/// The time in which one window's worth of messages is settled.
#[derive(Clone, Copy, Debug)]
struct Round {
    started_at: Instant,
    settled: usize,
    was_full: bool,
    /// Whether the window was full while every sink could have taken more.
    starved_sinks: bool,
}

/// What the session knows about the deliveries in the window.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    /// Whether the broker has sent all that it may, so that nothing is on its way.
    pub is_full: bool,
    /// Whether every delivery is decided.
    pub is_decided: bool,
    /// Whether every sink is ready for more, and there is nothing to give it.
    pub sinks_are_waiting: bool,
    pub unsettled: usize,
    /// For how long a sink has failed all that is in the window, if it has just done so again.
    /// Only later messages can show why.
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

    /// The window to subscribe with.
    pub(super) fn standard(&self) -> u16 {
        self.configured.unwrap_or(self.standard.min(self.fitting()))
    }

    /// The window to subscribe with on a queue that counts deliveries, if the link can grow it.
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

    /// Returns the window's new size, if it is to change now.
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

    /// Until when acknowledgements must wait, so that the window fills.
    pub(super) fn holds_until(&self) -> Option<Instant> {
        self.planned.map(|(_, until)| until)
    }

    /// A change costs a new consumer, so only a window of twice the budget shrinks.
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

    /// A new consumer costs no delivery if the old one's window is full. It also keeps the order
    /// if every delivery is decided, even when a single active consumer's turn then passes on.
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
