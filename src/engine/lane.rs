//! Passes one consumer's batches to one sink, and decides when the sink must flush.

use std::time::Duration;

use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{ledger::Ledger, position::Marker, triage::Triage};
use crate::sink::{
    Parcel, Receipt, Reply, ReturnPath, Verdict,
    worker::{Command, SinkHandle},
};

/// How long a sink may keep receipts to fill its buffer, while the prefetch limit is not reached.
pub(super) const FLUSH_DELAY: Duration = Duration::from_millis(250);

/// The sink gets one command at a time, so a batch that it fails is offered again before the next.
#[derive(Debug)]
pub(super) struct Lane {
    pub sink: SinkHandle,
    pub triage: Triage,
    /// Computes each batch's stream position. It is set if the sink may commit positions itself.
    pub marker: Option<Marker>,
    index: usize,
    return_path: ReturnPath,
    is_busy: bool,
    /// The number of events that the sink has been given and has not answered for.
    unanswered: usize,
    flush_at: Option<Instant>,
}

impl Lane {
    pub(super) fn new(
        sink: SinkHandle,
        triage: Triage,
        index: usize,
        replies: UnboundedSender<Reply>,
    ) -> Self {
        let return_path = ReturnPath::new(replies);
        Self {
            sink,
            triage,
            marker: None,
            index,
            return_path,
            is_busy: false,
            unanswered: 0,
            flush_at: None,
        }
    }

    /// Gives the sink its next command, if it is ready for one. `is_urgent` means that the source
    /// can take few more messages until the sink answers.
    pub(super) fn poll(&mut self, ledger: &Ledger, now: Instant, is_urgent: bool) {
        self.triage.advance(now);
        if self.is_busy {
            return;
        }
        let is_flush_due = self.flush_at.is_some_and(|at| at <= now);
        // The sink must confirm a batch of a recreated stream before it may store a later one.
        let is_new_stream = self.marker.as_ref().is_some_and(Marker::is_new_stream);
        let may_send = !(is_flush_due || is_new_stream && self.unanswered > 0);
        let command = if may_send && let Some(parcel) = self.triage.pop(now) {
            self.unanswered += parcel.events.len();
            self.flush_at.get_or_insert(now + FLUSH_DELAY);
            if parcel.history.attempts > 0 || is_new_stream {
                // Nothing else is offered until this is answered.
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
        self.sink.command(command, self.index, &self.return_path.replies);
    }

    pub(super) fn handle_ready(&mut self) {
        self.is_busy = false;
    }

    pub(super) fn handle_answer(&mut self, parcel: &Parcel, verdict: &Verdict) {
        self.triage.answered(parcel);
        self.marker.iter_mut().for_each(|marker| marker.handle_answer(parcel, verdict));
        self.return_path.failures_handled += u64::from(verdict.is_offered_again());
        self.unanswered -= parcel.events.len();
        if self.unanswered == 0 {
            self.flush_at = None;
        }
    }

    /// Whether the sink is ready for a batch, and no batch is queued.
    pub(super) fn is_waiting(&self) -> bool {
        !self.is_busy && self.triage.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.triage.is_empty() && self.unanswered == 0
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.triage.deadline(now).into_iter().chain(self.flush_at.filter(|_| !self.is_busy)).min()
    }
}
