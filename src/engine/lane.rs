//! The way from one consumer to one sink: what waits, when it is offered, and when to flush.

use std::{collections::VecDeque, time::Duration};

use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::backoff::Backoff;
use crate::sink::{
    Parcel, Receipt, Reply,
    worker::{Command, SinkHandle},
};

/// How long a sink may keep receipts to fill its buffer, while the window has room.
pub(super) const FLUSH_DELAY: Duration = Duration::from_millis(250);

const MAX_BACKOFF: Duration = Duration::from_secs(10);
const MAX_REQUESTED_DELAY: Duration = Duration::from_secs(60 * 60);

/// The sink gets one command at a time, so a batch that it fails is offered again before the next.
#[derive(Debug)]
pub(super) struct Lane {
    pub sink: SinkHandle,
    index: usize,
    replies: UnboundedSender<Reply>,
    waiting: VecDeque<Parcel>,
    is_busy: bool,
    /// The events whose receipts the sink has.
    unanswered: usize,
    flush_at: Option<Instant>,
    paused_until: Option<Instant>,
    backoff: Backoff,
}

impl Lane {
    pub(super) fn new(sink: SinkHandle, index: usize, replies: UnboundedSender<Reply>) -> Self {
        Self {
            sink,
            index,
            replies,
            waiting: VecDeque::new(),
            is_busy: false,
            unanswered: 0,
            flush_at: None,
            paused_until: None,
            backoff: Backoff::new(MAX_BACKOFF),
        }
    }

    pub(super) fn push(&mut self, parcel: Parcel) {
        let position = self.waiting.partition_point(|earlier| earlier.rank < parcel.rank);
        self.waiting.insert(position, parcel);
    }

    /// Gives the sink its next command, if it is ready for one.
    /// With `is_urgent`, the source can take in little more until receipts come.
    pub(super) fn poll(&mut self, now: Instant, is_urgent: bool) {
        self.paused_until.take_if(|until| *until <= now);
        if self.is_busy {
            return;
        }
        let has_parcel = self.paused_until.is_none() && !self.waiting.is_empty();
        let command =
            if self.flush_at.take_if(|at| *at <= now || is_urgent && !has_parcel).is_some() {
                Command::Flush
            } else if let Some(parcel) = self.waiting.pop_front_if(|_| has_parcel) {
                self.unanswered += parcel.events.len();
                self.flush_at.get_or_insert(now + FLUSH_DELAY);
                Command::Send(Receipt::new(parcel, self.replies.clone()))
            } else {
                return;
            };
        self.is_busy = true;
        self.sink.command(command, self.index, &self.replies);
    }

    pub(super) fn handle_ready(&mut self) {
        self.is_busy = false;
    }

    pub(super) fn handle_answer(&mut self, parcel: &Parcel) {
        self.unanswered -= parcel.events.len();
        if self.unanswered == 0 {
            self.flush_at = None;
        }
    }

    pub(super) fn handle_success(&mut self) {
        self.backoff.reset();
    }

    /// Pauses the lane, and returns for how long. Failures during one pause count as one.
    pub(super) fn pause(&mut self, now: Instant, at_least: Duration) -> Duration {
        let until = self.paused_until.unwrap_or_else(|| now + self.backoff.next());
        let until = until.max(now + at_least.min(MAX_REQUESTED_DELAY));
        self.paused_until = Some(until);
        until - now
    }

    /// Leaves the waiting events' messages unsettled, for the broker to deliver again.
    /// Returns whether there were any.
    pub(super) fn abandon_waiting(&mut self) -> bool {
        self.paused_until = None;
        self.waiting.drain(..).len() > 0
    }

    pub(super) fn has_room(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.unanswered == 0
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.paused_until.into_iter().chain(self.flush_at.filter(|_| !self.is_busy)).min()
    }
}
