//! Holds deliveries until they are decoded, and advances the framer's clock.
//!
//! Programs run in jobs on other threads, one for each core. Each job has a part of the backlog, and
//! their batches are handed over in the backlog's order.

mod handover;
mod job;

use std::{
    collections::VecDeque,
    future::{pending, ready},
    iter,
    ops::Range,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use handover::Handover;
use job::Job;
use tokio::{
    sync::OwnedSemaphorePermit,
    task::{JoinHandle, spawn_blocking, yield_now},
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

/// A job gets deliveries for this much of a batch. Any that it leaves hold up the later jobs.
const PLANNED_FULLNESS: f32 = 0.8;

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
    /// One for each job that may start.
    unpackers: Vec<Unpacker>,
    /// The jobs on other threads, with their places in the backlog, in order.
    running: VecDeque<(Range<usize>, JoinHandle<Job>)>,
    /// What the first delivery waits for. The session polls it between its other work.
    awaited: Option<BoxFuture<'static, Progress>>,
    /// The undecoded deliveries, including those in a running job.
    backlog: VecDeque<Delivery>,
    backlog_bytes: usize,
    /// Permission to hold a message larger than a job's share of the memory. Only one of a source's
    /// jobs has it at a time, and it is kept until the consumer has room again.
    turn: Option<OwnedSemaphorePermit>,
    used_turn: Option<OwnedSemaphorePermit>,
    /// Time spent waiting for the broker. Time spent waiting for a sink is left out, so that
    /// backpressure does not expire incomplete frames.
    clock: Duration,
    started_at: Instant,
    last_batch_at: Instant,
    held: usize,
    last_batch_events: usize,
    deliveries_per_job: usize,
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
            unpackers: unpackers(&downstream),
            running: VecDeque::new(),
            downstream,
            max_deliveries,
            last_batch_at: Instant::now(),
            awaited: None,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            turn: None,
            used_turn: None,
            clock: Duration::ZERO,
            started_at: Instant::now(),
            held: 0,
            last_batch_events: 0,
            deliveries_per_job: 1,
        }
    }

    /// Takes in a delivery. One that is close to the delivery limit may be what keeps crashing the
    /// process, so it goes to the quarantine undecoded.
    pub(super) fn admit(&mut self, delivery: Delivery, ledger: &mut Ledger) {
        let earlier = delivery.earlier_deliveries();
        if earlier < self.max_deliveries {
            ledger.open(&delivery);
            self.backlog_bytes += delivery.size;
            return self.backlog.push_back(delivery);
        }
        let cause = format!(
            "it was delivered {earlier} times and never confirmed, so the broker might soon drop it"
        );
        ledger.open_near_limit(delivery, Blame::new(&cause, None), Instant::now());
    }

    /// Decodes with a reload's framers and codecs from now on. They get the messages that wait for
    /// the rest of their frames again.
    pub(super) fn switch_to(&mut self, downstream: Arc<Downstream>, ledger: &mut Ledger) {
        if let Some(old) = self.unpackers.pop() {
            for delivery in old.held_tags().iter().rev().filter_map(|tag| ledger.take_back(*tag)) {
                self.backlog_bytes += delivery.size;
                self.backlog.push_front(delivery);
            }
            self.running.clear();
            (self.unpackers, self.awaited, self.held) = (unpackers(&downstream), None, 0);
        }
        self.downstream = downstream;
    }

    pub(super) fn wants_deliveries(&self, now: Instant) -> bool {
        self.backlog_bytes < BATCH_BYTES * (1 + self.running.len())
            || self.last_batch_at + READ_AHEAD_AFTER <= now
    }

    /// Whether a job on another thread has the first delivery.
    pub(super) fn is_decoding(&self) -> bool {
        self.running.front().is_some_and(|(places, _)| places.start == 0)
    }

    /// When there is next something to do. Frames expire only while the session `is_starved`.
    pub(super) fn deadline(&self, is_starved: bool, now: Instant) -> Option<Instant> {
        let expiry =
            self.time_to_expiry().filter(|_| is_starved).and_then(|it| now.checked_add(it));
        let read_ahead = self.last_batch_at + READ_AHEAD_AFTER;
        expiry.or((!self.backlog.is_empty() && read_ahead > now).then_some(read_ahead))
    }

    /// Leaves the backlog to the broker. Nothing is decoded after this.
    pub(super) fn discard_backlog(&mut self) {
        self.backlog.clear();
        self.running.clear();
        self.unpackers.clear();
        (self.backlog_bytes, self.awaited) = (0, None);
    }

    /// Whether there is something to decode, and nothing to wait for first.
    pub(super) fn is_ready(&self) -> bool {
        let has_work = |unpacker: &Unpacker| !self.unclaimed().is_empty() || unpacker.has_joined();
        self.awaited.is_none() && self.unpackers.last().is_some_and(has_work)
    }

    /// The places of the deliveries that the next job takes from.
    fn unclaimed(&self) -> Range<usize> {
        match self.running.front().zip(self.running.back()) {
            Some(((first, _), _)) if first.start > 0 => 0..first.start,
            Some((_, (last, _))) => last.end..self.backlog.len(),
            None => 0..self.backlog.len(),
        }
    }

    /// Decodes one batch from the backlog and dispatches it, or starts that on another thread.
    pub(super) fn take_batch(
        &mut self,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        let Some(unpacker) = self.unpackers.pop() else { return };
        let (Downstream { has_program, .. }, jobs) = (&*self.downstream, self.downstream.jobs());
        self.last_batch_at = now;
        let mut job = Job {
            wall_clock: now - self.started_at,
            max_message_bytes: self.wiring.message_share(jobs).filter(|_| self.turn.is_none()),
            turn: self.turn.take(),
            emits_undecodable: self.wiring.source.policy.emits_undecodable(*has_program),
            ..Job::new(unpacker, self.downstream.clone(), self.clock)
        };
        job.batch.events.reserve(self.last_batch_events);
        if !self.downstream.may_block() {
            return self.finish_job(job.run(&self.backlog), ledger, dispatcher, now);
        }
        let Range { start, end } = self.unclaimed();
        let count = self.deliveries_per_job.min(self.backlog.len().div_ceil(jobs));
        let places = start..end.min(start + count);
        let deliveries = Vec::from_iter(self.backlog.range(places.clone()).cloned());
        let span = Span::current();
        let job = spawn_blocking(move || span.in_scope(|| job.run(&deliveries)));
        self.running.insert(if start == 0 { 0 } else { self.running.len() }, (places, job));
    }

    /// Completes when decoding can continue. It is safe to cancel.
    pub(super) async fn progress(&mut self) -> Progress {
        let progress = match (&mut self.awaited, self.running.front_mut()) {
            (Some(awaited), _) => awaited.await,
            (None, Some((Range { start: 0, .. }, job))) => {
                let job = job.await.unwrap_or_else(propagate);
                self.running.pop_front();
                Progress(Awaited::Job(job.into()))
            }
            _ => pending().await,
        };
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
            Awaited::Turn(permit) => self.turn = Some(permit),
            Awaited::Decoder => {}
        }
    }

    /// This consumer is back within its share of the memory, so another may exceed its own.
    pub(super) fn end_turn(&mut self) {
        self.used_turn = None;
    }

    /// Advances the framer's clock. Incomplete frames that expire go into the next batch.
    pub(super) fn age(&mut self, by: Duration) {
        self.clock += by;
        if self.time_to_expiry() == Some(Duration::ZERO)
            && let Some(unpacker) = self.unpackers.last_mut()
        {
            unpacker.expire(self.clock);
        }
    }

    fn time_to_expiry(&self) -> Option<Duration> {
        let unpacker = self.unpackers.last().filter(|_| self.awaited.is_none())?;
        Some(unpacker.deadline()?.saturating_sub(self.clock))
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog.len()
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
        let Job { unpacker, clock, turn, batch, transformed, taken, fullness, stall, .. } = job;
        for (places, _) in &mut self.running {
            *places = places.start - taken..places.end - taken;
        }
        for mut delivery in self.backlog.drain(..taken) {
            self.backlog_bytes -= delivery.size;
            if unpacker.is_holding(delivery.tag) {
                // It will be kept for long, so it must not pin the read buffer.
                delivery.unshare();
            }
            ledger.hold(delivery);
        }
        (self.clock, self.held) = (clock, unpacker.held());
        self.unpackers.push(unpacker);
        self.used_turn = turn.or(self.used_turn.take());
        self.last_batch_events = batch.events.len().min(2 * BATCH_EVENTS);
        self.deliveries_per_job = ((taken as f32 * PLANNED_FULLNESS / fullness) as usize).max(1);
        self.awaited = stall.map(|stall| match stall {
            // A consumer that still has the turn would otherwise wait for itself.
            Stall::OverLimit => match self.used_turn.take() {
                Some(turn) => ready(Progress(Awaited::Turn(turn))).boxed(),
                None => {
                    self.wiring.turn_for_large_message().map(Awaited::Turn).map(Progress).boxed()
                }
            },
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

fn unpackers(downstream: &Downstream) -> Vec<Unpacker> {
    iter::repeat_with(|| Unpacker::new(&downstream.processor)).take(downstream.jobs()).collect()
}
