//! Holds deliveries until they are decoded, and advances the framer's clock.

mod handover;
mod job;

use std::{collections::VecDeque, future::pending, mem, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use handover::Handover;
use job::Job;
use tokio::{
    sync::OwnedSemaphorePermit,
    task::{spawn_blocking, yield_now},
    time::Instant,
};
use tracing::Span;

use super::{
    Downstream, Wiring, dispatcher::Dispatcher, ledger::Ledger, propagate, quarantine::Blame,
    stats::Pause,
};
use crate::{
    broker::link::Delivery,
    process::{Stall, Unpacker},
};

/// A batch is whatever has arrived, up to about this many events or bytes. Larger ones gain
/// nothing, and fall out of the processor's cache between decoding and writing.
const BATCH_EVENTS: usize = 1024;
const BATCH_BYTES: usize = 512 << 10;

/// While the sinks keep up, deliveries wait in the socket, which costs nothing. Once no batch has
/// been taken for this long, the session reads ahead, since a broker drops a peer that does not read.
const READ_AHEAD_AFTER: Duration = Duration::from_millis(500);

/// Each later message ages an incomplete frame by up to this much of the time spent waiting for a
/// sink. Otherwise the frame would never expire while there is a backlog.
const AGE_PER_MESSAGE: Duration = Duration::from_millis(1);

pub(super) struct Intake {
    wiring: Arc<Wiring>,
    downstream: Arc<Downstream>,
    /// A message that has been delivered this often is not decoded.
    max_deliveries: u64,
    /// This is `None` while a job is using it on another thread.
    unpacker: Option<Unpacker>,
    /// What decoding waits for. The session polls it between its other work.
    awaited: Option<BoxFuture<'static, Progress>>,
    backlog: VecDeque<Delivery>,
    /// The number and size of the undecoded deliveries, including those in a running job.
    backlog_messages: usize,
    backlog_bytes: usize,
    /// Permission to hold a message larger than this consumer's share of the memory. Only one of a
    /// source's consumers has it at a time.
    turn: Option<Turn>,
    /// Time spent waiting for the broker. Time spent waiting for a sink is left out, so that
    /// backpressure does not expire incomplete frames.
    clock: Duration,
    started_at: Instant,
    last_batch_at: Instant,
    held: usize,
    last_batch_events: usize,
}

struct Turn {
    _permit: OwnedSemaphorePermit,
    is_used: bool,
}

/// The result of whatever decoding was waiting for.
pub(super) struct Progress(Awaited);

enum Awaited {
    Job(Box<Job>),
    Turn(OwnedSemaphorePermit),
    /// A decoder now has what it was waiting for, such as a schema.
    Decoder,
}

impl Intake {
    pub(super) fn new(
        wiring: Arc<Wiring>,
        downstream: Arc<Downstream>,
        max_deliveries: u64,
    ) -> Self {
        Self {
            wiring,
            unpacker: Some(Unpacker::new(&downstream.processor)),
            downstream,
            max_deliveries,
            last_batch_at: Instant::now(),
            awaited: None,
            backlog: VecDeque::new(),
            backlog_messages: 0,
            backlog_bytes: 0,
            turn: None,
            clock: Duration::ZERO,
            started_at: Instant::now(),
            held: 0,
            last_batch_events: 0,
        }
    }

    /// Takes in a delivery. One that is close to the delivery limit may be what keeps crashing the
    /// process, so it goes to the quarantine undecoded.
    pub(super) fn admit(&mut self, delivery: Delivery, ledger: &mut Ledger) {
        let earlier = delivery.earlier_deliveries();
        if earlier < self.max_deliveries {
            ledger.open(&delivery);
            return self.push(delivery);
        }
        let cause = format!(
            "it was delivered {earlier} times and never confirmed, so the broker might soon drop it"
        );
        ledger.open_near_limit(delivery, Blame::new(&cause, None), Instant::now());
    }

    /// Decodes with a reload's framers and codecs from now on. They get the messages that wait for
    /// the rest of their frames again.
    pub(super) fn switch_to(&mut self, downstream: Arc<Downstream>, ledger: &mut Ledger) {
        if let Some(old) = self.unpacker.take() {
            let later = mem::take(&mut self.backlog);
            old.held_tags()
                .into_iter()
                .filter_map(|tag| ledger.take_back(tag))
                .for_each(|it| self.push(it));
            self.backlog.extend(later);
            (self.unpacker, self.awaited, self.held) =
                (Some(Unpacker::new(&downstream.processor)), None, 0);
        }
        self.downstream = downstream;
    }

    fn push(&mut self, delivery: Delivery) {
        self.backlog_messages += 1;
        self.backlog_bytes += delivery.size;
        self.backlog.push_back(delivery);
    }

    pub(super) fn wants_deliveries(&self, now: Instant) -> bool {
        self.backlog_bytes < BATCH_BYTES || self.last_batch_at + READ_AHEAD_AFTER <= now
    }

    /// Whether a job is running on another thread.
    pub(super) fn is_decoding(&self) -> bool {
        self.unpacker.is_none() && self.awaited.is_some()
    }

    /// When there is next something to do. Frames expire only while the session `is_starved`.
    pub(super) fn deadline(&self, is_starved: bool, now: Instant) -> Option<Instant> {
        let expiry =
            self.time_to_expiry().filter(|_| is_starved).and_then(|it| now.checked_add(it));
        let read_ahead = self.last_batch_at + READ_AHEAD_AFTER;
        expiry.or((self.backlog_messages > 0 && read_ahead > now).then_some(read_ahead))
    }

    /// Leaves the backlog to the broker. Nothing is decoded after this.
    pub(super) fn discard_backlog(&mut self) {
        self.backlog.clear();
        (self.backlog_messages, self.backlog_bytes) = (0, 0);
        (self.unpacker, self.awaited) = (None, None);
    }

    /// Whether there is something to decode, and nothing to wait for first.
    pub(super) fn is_ready(&self) -> bool {
        let has_work = |unpacker: &Unpacker| !self.backlog.is_empty() || unpacker.has_joined();
        self.awaited.is_none() && self.unpacker.as_ref().is_some_and(has_work)
    }

    /// Decodes one batch from the backlog and dispatches it, or starts that on another thread.
    pub(super) fn take_batch(
        &mut self,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        let Some(unpacker) = self.unpacker.take() else { return };
        self.last_batch_at = now;
        let has_turn =
            self.turn.as_mut().is_some_and(|turn| !mem::replace(&mut turn.is_used, true));
        let mut job = Job {
            backlog: mem::take(&mut self.backlog),
            wall_clock: now - self.started_at,
            max_message_bytes: self.wiring.message_share().filter(|_| !has_turn),
            emits_undecodable: self
                .wiring
                .source
                .policy
                .emits_undecodable(self.downstream.has_program),
            ..Job::new(unpacker, self.downstream.clone(), self.clock)
        };
        job.batch.events.reserve(self.last_batch_events);
        if !job.may_block() {
            return self.finish_job(job.run(), ledger, dispatcher, now);
        }
        let span = Span::current();
        let running = spawn_blocking(move || span.in_scope(|| Awaited::Job(job.run().into())));
        self.awaited = Some(running.map(|done| Progress(done.unwrap_or_else(propagate))).boxed());
    }

    /// Completes when decoding can continue. It is safe to cancel.
    pub(super) async fn progress(&mut self) -> Progress {
        let Some(awaited) = &mut self.awaited else { return pending().await };
        let progress = awaited.await;
        self.awaited = None;
        progress
    }

    pub(super) fn handle_progress(
        &mut self,
        Progress(awaited): Progress,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        match awaited {
            Awaited::Job(job) => self.finish_job(*job, ledger, dispatcher, now),
            Awaited::Turn(permit) => self.turn = Some(Turn { _permit: permit, is_used: false }),
            Awaited::Decoder => {}
        }
    }

    /// This consumer is back within its share of the memory, so another may exceed its own.
    pub(super) fn end_turn(&mut self) {
        let is_decoding = self.is_decoding();
        self.turn.take_if(|turn| turn.is_used && !is_decoding);
    }

    /// Advances the framer's clock. Incomplete frames that expire go into the next batch.
    pub(super) fn age(&mut self, by: Duration) {
        self.clock += by;
        if self.time_to_expiry() == Some(Duration::ZERO)
            && let Some(unpacker) = &mut self.unpacker
        {
            unpacker.expire(self.clock);
        }
    }

    fn time_to_expiry(&self) -> Option<Duration> {
        let unpacker = self.unpacker.as_ref().filter(|_| self.awaited.is_none())?;
        Some(unpacker.deadline()?.saturating_sub(self.clock))
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog_messages
    }

    pub(super) fn backlog_bytes(&self) -> usize {
        self.backlog_bytes
    }

    /// How many messages wait for the rest of their frames.
    pub(super) fn held(&self) -> usize {
        self.held
    }

    fn finish_job(
        &mut self,
        job: Job,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        let Job { unpacker, mut backlog, clock, batch, transformed, taken, stall, .. } = job;
        backlog.append(&mut self.backlog);
        for mut delivery in taken {
            self.backlog_messages -= 1;
            self.backlog_bytes -= delivery.size;
            if unpacker.is_holding(delivery.tag) {
                // It will be kept for long, so it must not pin the read buffer.
                delivery.unshare();
            }
            ledger.hold(delivery);
        }
        (self.backlog, self.clock, self.held) = (backlog, clock, unpacker.held());
        (self.unpacker, self.last_batch_events) =
            (Some(unpacker), batch.events.len().min(2 * BATCH_EVENTS));
        self.awaited = stall.map(|stall| match stall {
            Stall::OverLimit => {
                self.wiring.turn_for_large_message().map(Awaited::Turn).map(Progress).boxed()
            }
            Stall::Wait(wait) => {
                let stats = &self.wiring.stats;
                let pause = wait
                    .outage()
                    .inspect(|it| stats.note_error(it))
                    .map(|_| Pause::new(stats, None));
                // Yielding lets the session run even if the decoder's futures are always ready.
                wait.map(|()| drop(pause))
                    .then(|()| yield_now())
                    .map(|()| Progress(Awaited::Decoder))
                    .boxed()
            }
        });
        let (wiring, downstream) = (&*self.wiring, &*self.downstream);
        Handover { wiring, downstream, ledger, dispatcher }.run(batch, transformed, now);
        self.age(Duration::ZERO);
    }
}
