//! Passes one consumer's batches to one sink, and decides when the sink must flush.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    ledger::Ledger,
    position::Marker,
    schedule::Schedule,
    stats::{Pause, SinkStats},
};
use crate::sink::{
    Parcel, Receipt, ReturnPath, Verdict,
    worker::{Command, SinkHandle},
};

/// How long a sink may keep receipts to fill its buffer, while the prefetch limit is not reached.
pub(super) const FLUSH_DELAY: Duration = Duration::from_millis(250);

/// The sink gets one command at a time, so a batch that it fails is offered again before the next.
#[derive(Debug)]
pub(super) struct Lane {
    pub sink: SinkHandle,
    pub stats: Arc<SinkStats>,
    pub schedule: Schedule,
    /// Computes each batch's stream position. It is set if the sink may commit positions itself.
    pub marker: Option<Marker>,
    /// It is set while the sink's failures hold up the queue.
    pub pause: Option<Pause>,
    pub accepted_at: Option<Instant>,
    return_path: ReturnPath,
    is_busy: bool,
    /// The number of events that the sink has been given and has not answered for.
    unanswered: usize,
    /// How many of those are not set aside.
    unanswered_in_order: usize,
    /// Since when the sink has had events, and has given no answer.
    silent_since: Option<Instant>,
    flush_at: Option<Instant>,
}

impl Lane {
    pub(super) fn new(sink: SinkHandle, stats: Arc<SinkStats>, return_path: ReturnPath) -> Self {
        Self {
            sink,
            stats,
            schedule: Schedule::default(),
            marker: None,
            pause: None,
            accepted_at: None,
            return_path,
            is_busy: false,
            unanswered: 0,
            unanswered_in_order: 0,
            silent_since: None,
            flush_at: None,
        }
    }

    pub(super) fn push(&mut self, parcel: Parcel, now: Instant) {
        match self.sink.max_batch_events {
            max if parcel.events.len() <= max => self.schedule.push(parcel, now),
            max => parcel.parts_of_at_most(max).for_each(|part| self.schedule.push(part, now)),
        }
    }

    /// Gives the sink its next command, if it is ready for one. Only the events of the deliveries
    /// up to `last_tag` are offered. `is_urgent` means that the source is waiting for the answers.
    pub(super) fn poll(&mut self, ledger: &Ledger, last_tag: u64, is_urgent: bool, now: Instant) {
        if self.is_busy {
            return;
        }
        let is_flush_due = self.flush_at.is_some_and(|at| at <= now);
        // The sink must confirm a batch of a recreated stream before it may store a later one.
        let is_new_stream = self.marker.as_ref().is_some_and(Marker::is_new_stream);
        let may_send = !(is_flush_due || is_new_stream && self.unanswered > 0);
        let command = if may_send && let Some(parcel) = self.schedule.pop(last_tag, now) {
            self.unanswered += parcel.events.len();
            self.unanswered_in_order += if parcel.is_aside() { 0 } else { parcel.events.len() };
            self.silent_since.get_or_insert(now);
            self.flush_at.get_or_insert(now + FLUSH_DELAY);
            // Events that may be at fault must not share a sink's buffer with others.
            if parcel.history.attempts > 0 || self.schedule.has_aside() || is_new_stream {
                self.flush_at = Some(now);
            }
            let unconfirmed = &self.return_path.unconfirmed;
            let place = self.marker.as_mut().and_then(|it| it.offer(&parcel, ledger, unconfirmed));
            Command::Send(Receipt::new(parcel, self.return_path.clone()).placed(place))
        } else if self.flush_at.take_if(|_| is_flush_due || is_urgent).is_some() {
            Command::Flush
        } else {
            return;
        };
        self.is_busy = true;
        self.sink.command(command, &self.return_path);
    }

    /// Makes the sink's receipts stale, so that it gives back those that it has not tried yet.
    pub(super) fn recall(&mut self) {
        self.return_path.recalls.add(0);
        self.return_path.recalls_known += 1;
    }

    pub(super) fn handle_ready(&mut self) {
        self.is_busy = false;
    }

    pub(super) fn handle_answer(&mut self, parcel: &Parcel, verdict: &Verdict, now: Instant) {
        self.schedule.answered(parcel);
        self.marker.iter_mut().for_each(|marker| marker.handle_answer(parcel, verdict));
        self.return_path.recalls_known += u64::from(parcel.holds_up_from(verdict).is_some());
        self.unanswered -= parcel.events.len();
        self.unanswered_in_order -= if parcel.is_aside() { 0 } else { parcel.events.len() };
        self.silent_since = (self.unanswered > 0).then_some(now);
        self.flush_at.take_if(|_| self.unanswered == 0);
    }

    /// Whether the sink is ready for a batch, and none waits in order.
    pub(super) fn is_starved(&self) -> bool {
        !self.is_busy && !self.schedule.has_in_order()
    }

    /// Whether all the events that the sink has or waits for are set aside.
    pub(super) fn has_only_aside(&self) -> bool {
        self.unanswered_in_order == 0 && !self.schedule.has_in_order()
    }

    /// Whether the sink has no call running and no receipt.
    pub(super) fn is_at_rest(&self) -> bool {
        !self.is_busy && self.unanswered == 0
    }

    /// Whether the sink has answered for every event of the deliveries up to `last_tag`.
    pub(super) fn is_done(&self, last_tag: u64) -> bool {
        self.unanswered == 0 && !self.schedule.has_waiting(last_tag)
    }

    pub(super) fn silence(&self, now: Instant) -> Duration {
        self.silent_since.map_or(Duration::ZERO, |since| now - since)
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.schedule.deadline(now).into_iter().chain(self.flush_at.filter(|_| !self.is_busy)).min()
    }
}
