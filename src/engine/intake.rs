//! Deliveries on their way to becoming events: the backlog, the framer's clock, and `on_undecodable`.

use std::{collections::VecDeque, iter, sync::Arc, time::Duration};

use amqp_source_codecs::event::{Event, Signal};
use tokio::time::Instant;

use super::{Wiring, dispatcher::Dispatcher, ledger::Ledger};
use crate::{
    broker::link::Delivery,
    config::OnUndecodable,
    process::{Unpacked, Unpacker},
};

/// A batch is whatever has arrived, up to about this many events or bytes. Larger ones gain
/// nothing, and fall out of the processor's cache between decoding and writing.
const BATCH_EVENTS: usize = 1024;
pub(super) const BATCH_BYTES: usize = 512 << 10;

/// How much of the time spent waiting for a sink counts against an incomplete frame, for each
/// message that passes it. Otherwise it would be held for as long as there is a backlog.
const AGE_PER_MESSAGE: Duration = Duration::from_millis(1);

pub(super) struct Intake {
    wiring: Arc<Wiring>,
    unpacker: Unpacker,
    backlog: VecDeque<Delivery>,
    backlog_bytes: usize,
    /// The time in which the rest of a frame could have come. Incomplete frames age by it.
    clock: Duration,
    started_at: Instant,
    last_batch_events: usize,
}

impl Intake {
    pub(super) fn new(wiring: Arc<Wiring>, unpacker: Unpacker) -> Self {
        Self {
            wiring,
            unpacker,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            clock: Duration::ZERO,
            started_at: Instant::now(),
            last_batch_events: 0,
        }
    }

    pub(super) fn push(&mut self, delivery: Delivery) {
        self.backlog_bytes += delivery.size;
        self.backlog.push_back(delivery);
    }

    /// Leaves the backlog to the broker.
    pub(super) fn discard_backlog(&mut self) {
        self.backlog.clear();
        self.backlog_bytes = 0;
    }

    /// Decodes one batch from the backlog, and dispatches it.
    pub(super) fn take_batch(
        &mut self,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        let mut batch =
            Unpacked { events: Vec::with_capacity(self.last_batch_events), messages: Vec::new() };
        let (mut bytes, wall_clock) = (0, now - self.started_at);
        while batch.events.len() < BATCH_EVENTS
            && bytes < BATCH_BYTES
            && let Some(Delivery { tag, body, metadata, size }) = self.backlog.pop_front()
        {
            self.backlog_bytes -= size;
            self.clock = wall_clock.min(self.clock + AGE_PER_MESSAGE);
            ledger.open(tag, metadata.offset);
            let before = batch.messages.len();
            self.unpacker.unpack(tag, body, metadata, self.clock, &mut batch);
            bytes += batch.messages[before..].iter().map(|message| message.bytes).sum::<usize>();
        }
        self.last_batch_events = batch.events.len().min(2 * BATCH_EVENTS);
        self.dispatch(batch, ledger, dispatcher, now);
        self.age(Duration::ZERO, ledger, dispatcher, now);
    }

    /// Moves the framer's clock on, and dispatches the frames that have then waited too long.
    pub(super) fn age(
        &mut self,
        by: Duration,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        self.clock += by;
        if self.time_to_expiry() == Some(Duration::ZERO) {
            let mut batch = Unpacked::default();
            self.unpacker.expire(self.clock, &mut batch);
            self.dispatch(batch, ledger, dispatcher, now);
        }
    }

    pub(super) fn time_to_expiry(&self) -> Option<Duration> {
        Some(self.unpacker.deadline()?.saturating_sub(self.clock))
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog.len()
    }

    pub(super) fn backlog_bytes(&self) -> usize {
        self.backlog_bytes
    }

    pub(super) fn held(&self) -> usize {
        self.unpacker.held()
    }

    pub(super) fn hold_budget(&self) -> u16 {
        self.unpacker.hold_budget()
    }

    fn dispatch(
        &self,
        batch: Unpacked,
        ledger: &mut Ledger,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) {
        let Unpacked { mut events, messages } = batch;
        let mut tags = Vec::with_capacity(events.len());
        for message in &messages {
            tags.extend(iter::repeat_n(message.tag, message.events));
            ledger.weigh(message.tag, message.bytes);
            message.followers.iter().for_each(|&follower| ledger.follow(follower, message.tag));
        }
        if events.iter().any(|event| event.decode_error().is_some()) {
            (events, tags) = self.handle_undecodable(events, tags, ledger);
        }
        for (signal, counter) in Signal::ALL.iter().zip(&self.wiring.stats.events) {
            counter.add(events.iter().filter(|event| event.signal() == *signal).count());
        }
        dispatcher.dispatch(events, tags, ledger, now);
        messages.iter().for_each(|message| ledger.release(message.tag, 1, now));
    }

    /// Returns the events that go on, with their tags.
    fn handle_undecodable(
        &self,
        events: Vec<Event>,
        tags: Vec<u64>,
        ledger: &mut Ledger,
    ) -> (Vec<Event>, Vec<u64>) {
        let policy = self.wiring.source.policy.on_undecodable;
        let goes_on = |(event, tag): &(Event, u64)| {
            let Some(error) = event.decode_error() else {
                return true;
            };
            self.wiring.stats.undecodable.add(1);
            tracing::warn!(offset = event.metadata().offset, "undecodable input: {error}");
            if policy == OnUndecodable::Reject {
                ledger.reject(*tag);
            }
            policy == OnUndecodable::Emit
        };
        events.into_iter().zip(tags).filter(goes_on).unzip()
    }
}
