//! Holds deliveries until they are decoded, advances the framer's clock, and applies
//! `on_undecodable`.

mod job;

use std::{collections::VecDeque, future::pending, iter, mem, sync::Arc, time::Duration};

use amqp_source_codecs::event::{Event, Signal};
use futures_util::{FutureExt, future::BoxFuture};
use job::{Job, Undecoded};
use tokio::{
    sync::OwnedSemaphorePermit,
    task::{spawn_blocking, yield_now},
    time::Instant,
};
use tracing::Span;

use super::{
    Wiring,
    dispatcher::Dispatcher,
    ledger::{Fate, Ledger},
    propagate,
    quarantine::Blame,
    routing::Transformed,
};
use crate::{
    broker::link::Delivery,
    config::OnUndecodable,
    process::{Stall, Unpacked, Unpacker},
};

/// A batch is whatever has arrived, up to about this many events or bytes. Larger ones gain
/// nothing, and fall out of the processor's cache between decoding and writing.
const BATCH_EVENTS: usize = 1024;
pub(super) const BATCH_BYTES: usize = 512 << 10;

/// Each later message ages an incomplete frame by up to this much of the time spent waiting for a
/// sink. Otherwise the frame would never expire while there is a backlog.
const AGE_PER_MESSAGE: Duration = Duration::from_millis(1);

pub(super) struct Intake {
    wiring: Arc<Wiring>,
    /// This is `None` while a job is using it on another thread.
    unpacker: Option<Unpacker>,
    /// What decoding waits for. The session polls it between its other work.
    awaited: Option<BoxFuture<'static, Progress>>,
    backlog: VecDeque<Undecoded>,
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
    hold_budget: u16,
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
    pub(super) fn new(wiring: Arc<Wiring>, unpacker: Unpacker) -> Self {
        Self {
            wiring,
            hold_budget: unpacker.hold_budget(),
            unpacker: Some(unpacker),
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

    pub(super) fn push(&mut self, Delivery { tag, body, metadata, size, .. }: &Delivery) {
        self.backlog_messages += 1;
        self.backlog_bytes += size;
        let (body, metadata) = (body.clone(), metadata.clone());
        self.backlog.push_back(Undecoded { tag: *tag, body, metadata, size: *size });
    }

    /// Leaves the backlog to the broker. Nothing is decoded after this.
    pub(super) fn discard_backlog(&mut self, ledger: &mut Ledger) {
        self.backlog.drain(..).for_each(|undecoded| ledger.abandon(undecoded.tag));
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
        let has_turn =
            self.turn.as_mut().is_some_and(|turn| !mem::replace(&mut turn.is_used, true));
        let mut job = Job {
            backlog: mem::take(&mut self.backlog),
            wall_clock: now - self.started_at,
            max_message_bytes: self.wiring.message_share().filter(|_| !has_turn),
            ..Job::new(unpacker, self.wiring.clone(), self.clock)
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
        let is_decoding = self.unpacker.is_none() && self.awaited.is_some();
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

    pub(super) fn time_to_expiry(&self) -> Option<Duration> {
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

    pub(super) fn hold_budget(&self) -> u16 {
        self.hold_budget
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
        for (tag, size) in taken {
            (self.backlog_messages, self.backlog_bytes) =
                (self.backlog_messages - 1, self.backlog_bytes - size);
            if unpacker.is_holding(tag) {
                ledger.unshare(tag);
            }
        }
        (self.backlog, self.clock, self.held) = (backlog, clock, unpacker.held());
        (self.unpacker, self.last_batch_events) =
            (Some(unpacker), batch.events.len().min(2 * BATCH_EVENTS));
        self.awaited = stall.map(|stall| match stall {
            Stall::OverLimit => {
                self.wiring.turn_for_large_message().map(Awaited::Turn).map(Progress).boxed()
            }
            // Yielding lets the session run even if the decoder's futures are always ready.
            Stall::Wait(wait) => {
                wait.then(|()| yield_now()).map(|()| Progress(Awaited::Decoder)).boxed()
            }
        });
        self.dispatch(batch, transformed, ledger, dispatcher, now);
        self.age(Duration::ZERO);
    }

    fn dispatch(
        &self,
        batch: Unpacked,
        transformed: Transformed,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        let Unpacked { mut events, messages } = batch;
        let mut tags = Vec::with_capacity(events.len());
        for message in &messages {
            tags.extend(iter::repeat_n(message.tag, message.events));
            ledger.add_bytes(message.tag, message.bytes);
            message
                .followers
                .iter()
                .for_each(|&follower| ledger.settle_with(follower, message.tag));
        }
        if events.iter().any(|event| event.decode_error().is_some()) {
            (events, tags) = self.handle_undecodable(events, tags, ledger);
        }
        for (signal, counter) in Signal::ALL.iter().zip(&self.wiring.stats.events) {
            counter.add(events.iter().filter(|event| event.signal() == *signal).count());
        }
        dispatcher.dispatch(None, events, tags, ledger, now);
        self.handle_failures(&transformed, ledger);
        self.wiring.stats.dropped.add(transformed.dropped);
        for (step, (events, tags)) in transformed.outputs.into_iter().enumerate() {
            dispatcher.dispatch(Some(step), events, tags, ledger, now);
        }
        messages.iter().for_each(|message| ledger.release(message.tag, 1, now));
    }

    /// Drops each event that a transform failed on, and marks its message for the quarantine.
    fn handle_failures(&self, transformed: &Transformed, ledger: &mut Ledger) {
        for failure in &transformed.failures {
            let (transform, error) = (&*failure.transform, &failure.error);
            self.wiring.stats.transform_failures.add(failure.events);
            tracing::warn!(transform, offset = failure.offset, events = failure.events, "{error}");
            let blame = Blame::new(&format!("transform `{transform}`: {error}"), None);
            ledger.set_fate(failure.tag, Fate::Quarantine(blame.into()));
        }
    }

    /// Applies `on_undecodable`, and returns the remaining events with their delivery tags.
    fn handle_undecodable(
        &self,
        events: Vec<Event>,
        tags: Vec<u64>,
        ledger: &mut Ledger,
    ) -> (Vec<Event>, Vec<u64>) {
        let policy = &self.wiring.source.policy;
        let goes_on = |(event, tag): &(Event, u64)| {
            let Some(error) = event.decode_error() else {
                return true;
            };
            let error = if policy.has_program { error.without_input() } else { error.to_string() };
            self.wiring.stats.undecodable.add(1);
            tracing::warn!(offset = event.metadata().offset, "undecodable input: {error}");
            match policy.on_undecodable {
                OnUndecodable::Auto if !policy.has_program => return true,
                OnUndecodable::Emit => return true,
                OnUndecodable::Drop => {}
                OnUndecodable::Reject => ledger.set_fate(*tag, self.wiring.rejection()),
                OnUndecodable::Auto | OnUndecodable::Quarantine => {
                    let blame = Blame::new(&format!("undecodable input: {error}"), None);
                    ledger.set_fate(*tag, Fate::Quarantine(blame.into()));
                }
            }
            false
        };
        events.into_iter().zip(tags).filter(goes_on).unzip()
    }
}
