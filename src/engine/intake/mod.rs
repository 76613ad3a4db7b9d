//! Holds deliveries until they are decoded, advances the framer's clock, and applies
//! `on_undecodable`.

mod job;

use std::{collections::VecDeque, future::pending, mem, sync::Arc, time::Duration};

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
    Downstream, Wiring,
    dispatcher::Dispatcher,
    ledger::{Fate, Ledger},
    propagate,
    quarantine::Blame,
    routing::Transformed,
    stats::Pause,
};
use crate::{
    broker::link::Delivery,
    config::OnUndecodable,
    process::{Stall, Unpacked, Unpacker},
    sink::{EventId, Origin},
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
            self.push(&delivery);
            return ledger.open(delivery);
        }
        let cause = format!(
            "it was delivered {earlier} times and never confirmed, so the broker might soon drop it"
        );
        ledger.open_near_limit(delivery, Blame::new(&cause, None), Instant::now());
    }

    /// Decodes with a reload's framers and codecs from now on. They get the messages that wait for
    /// the rest of their frames again.
    pub(super) fn switch_to(&mut self, downstream: Arc<Downstream>, ledger: &Ledger) {
        if let Some(old) = self.unpacker.take() {
            let later = mem::take(&mut self.backlog);
            old.held_tags()
                .into_iter()
                .filter_map(|tag| ledger.delivery(tag))
                .for_each(|it| self.push(it));
            self.backlog.extend(later);
            (self.unpacker, self.awaited, self.held) =
                (Some(Unpacker::new(&downstream.processor)), None, 0);
        }
        self.downstream = downstream;
    }

    fn push(&mut self, Delivery { tag, body, metadata, size, .. }: &Delivery) {
        self.backlog_messages += 1;
        self.backlog_bytes += size;
        let (body, metadata) = (body.clone(), metadata.clone());
        self.backlog.push_back(Undecoded { tag: *tag, body, metadata, size: *size });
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
        self.last_batch_at = now;
        let has_turn =
            self.turn.as_mut().is_some_and(|turn| !mem::replace(&mut turn.is_used, true));
        let mut job = Job {
            backlog: mem::take(&mut self.backlog),
            wall_clock: now - self.started_at,
            max_message_bytes: self.wiring.message_share().filter(|_| !has_turn),
            emits_undecodable: self.emits_undecodable(),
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

    fn emits_undecodable(&self) -> bool {
        self.wiring.source.policy.emits_undecodable(self.downstream.has_program)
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
        let mut origins = Vec::with_capacity(events.len());
        for message in &messages {
            let own = |index| Origin { tag: message.tag, id: EventId { index, part: 0, parts: 1 } };
            origins.extend((0..message.events as u32).map(own));
            ledger.note_decoded(message);
        }
        origins.iter_mut().zip(&transformed.parts).for_each(|(it, parts)| it.id.parts = *parts);
        dispatcher.announce(&messages);
        if events.iter().any(|event| event.decode_error().is_some()) {
            (events, origins) = self.handle_undecodable(events, origins, ledger);
        }
        for (signal, counter) in Signal::ALL.iter().zip(&self.wiring.stats.events) {
            counter.add(events.iter().filter(|event| event.signal() == *signal).count());
        }
        dispatcher.dispatch(None, events, origins, ledger, now);
        self.handle_failures(&transformed, ledger);
        self.wiring.stats.dropped.add(transformed.dropped);
        for (step, (events, origins)) in transformed.outputs.into_iter().enumerate() {
            dispatcher.dispatch(Some(step), events, origins, ledger, now);
        }
        messages.iter().for_each(|message| ledger.release(message.tag, 1, now));
    }

    /// Drops each event that a transform failed on, and marks its message for the quarantine.
    fn handle_failures(&self, transformed: &Transformed, ledger: &mut Ledger) {
        for failure in &transformed.failures {
            let (transform, error) = (&*failure.transform, &failure.error);
            self.wiring.stats.transform_failures.add(failure.indices.len());
            tracing::warn!(
                transform,
                offset = failure.offset,
                events = failure.indices.len(),
                "{error}"
            );
            let blame = Blame::new(&format!("transform `{transform}`: {error}"), None);
            ledger.set_fate(failure.tag, Fate::Quarantine(blame.into()));
            let is_behind = |sink| self.downstream.router.leads_to(failure.step, sink);
            self.owe(failure.tag, &failure.indices, is_behind, ledger);
        }
    }

    /// Notes that these events did not come as far as the sinks for which `lacks` holds.
    fn owe(&self, tag: u64, indices: &[u32], lacks: impl Fn(usize) -> bool, ledger: &mut Ledger) {
        for (_, sink) in self.downstream.sink_names().enumerate().filter(|(sink, _)| lacks(*sink)) {
            for &index in indices {
                ledger.owe(Origin { tag, id: EventId::all_of(index) }, sink, &self.downstream);
            }
        }
    }

    /// Applies `on_undecodable`, and returns the remaining events with their origins.
    fn handle_undecodable(
        &self,
        events: Vec<Event>,
        origins: Vec<Origin>,
        ledger: &mut Ledger,
    ) -> (Vec<Event>, Vec<Origin>) {
        let (policy, has_program) = (&self.wiring.source.policy, self.downstream.has_program);
        let goes_on = |(event, Origin { tag, id }): &(Event, Origin)| {
            let Some(error) = event.decode_error() else {
                return true;
            };
            // The input is good and a replay may decode it, so it is neither passed on nor dropped.
            let fate =
                if error.is_passing() { OnUndecodable::Quarantine } else { policy.on_undecodable };
            let error = if has_program { error.without_input() } else { error.to_string() };
            self.wiring.stats.undecodable.add(1);
            tracing::warn!(offset = event.metadata().offset, "undecodable input: {error}");
            match fate {
                OnUndecodable::Auto if !has_program => return true,
                OnUndecodable::Emit => return true,
                OnUndecodable::Drop => {}
                OnUndecodable::Reject => ledger.set_fate(*tag, self.wiring.rejection()),
                OnUndecodable::Auto | OnUndecodable::Quarantine => {
                    let blame = Blame::new(&format!("undecodable input: {error}"), None);
                    ledger.set_fate(*tag, Fate::Quarantine(blame.into()));
                    self.owe(*tag, &[id.index], |_| true, ledger);
                }
            }
            false
        };
        events.into_iter().zip(origins).filter(goes_on).unzip()
    }
}
