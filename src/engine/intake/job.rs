//! Decodes and transforms one batch. It owns all that it needs, so it can run on another thread.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::{AGE_PER_MESSAGE, BATCH_BYTES, BATCH_EVENTS};
use crate::{
    broker::link::Delivery,
    engine::{Downstream, routing::Transformed},
    process::{Stall, Unpacked, Unpacker},
};

/// A slow decoder hands over what it has made after this long.
const MAX_BATCH_TIME: Duration = Duration::from_millis(100);

pub(super) struct Job {
    pub unpacker: Unpacker,
    pub downstream: Arc<Downstream>,
    pub emits_undecodable: bool,
    /// The deliveries to decode. Any that are left return to the front of the intake's backlog.
    pub backlog: VecDeque<Delivery>,
    /// The framer's clock, and the latest time to which this job may advance it.
    pub clock: Duration,
    pub wall_clock: Duration,
    /// The most memory that one message may take. There is no limit while this consumer has the
    /// turn for a large message.
    pub max_message_bytes: Option<usize>,
    pub batch: Unpacked,
    pub transformed: Transformed,
    /// The deliveries that were taken from the backlog.
    pub taken: Vec<Delivery>,
    /// Why the next message cannot be decoded yet.
    pub stall: Option<Stall>,
}

impl Job {
    /// A job with no backlog.
    pub(super) fn new(unpacker: Unpacker, downstream: Arc<Downstream>, clock: Duration) -> Self {
        Self {
            batch: Unpacked::default(),
            unpacker,
            downstream,
            emits_undecodable: false,
            backlog: VecDeque::new(),
            clock,
            wall_clock: clock,
            max_message_bytes: None,
            transformed: Transformed::default(),
            taken: Vec::new(),
            stall: None,
        }
    }

    pub(super) fn may_block(&self) -> bool {
        self.unpacker.may_block() || self.downstream.router.has_transforms()
    }

    pub(super) fn run(mut self) -> Self {
        self.stall = self.decode().err();
        self
    }

    fn decode(&mut self) -> Result<(), Stall> {
        let started = self.may_block().then(std::time::Instant::now);
        let mut bytes = 0;
        self.decode_joined()?;
        while self.batch.events.len() < BATCH_EVENTS
            && bytes < BATCH_BYTES
            && started.is_none_or(|started| started.elapsed() < MAX_BATCH_TIME)
            && let Some(Delivery { tag, body, metadata, .. }) = self.backlog.front()
        {
            self.clock = self.wall_clock.min(self.clock + AGE_PER_MESSAGE);
            let (before, limit) = (self.batch.messages.len(), self.max_message_bytes);
            self.unpacker.unpack(*tag, body, metadata, limit, self.clock, &mut self.batch)?;
            self.transform(before)?;
            self.taken.extend(self.backlog.pop_front());
            self.decode_joined()?;
            bytes +=
                self.batch.messages[before..].iter().map(|message| message.bytes).sum::<usize>();
        }
        Ok(())
    }

    /// If a joined frame has to wait, those before it are still transformed.
    #[inline]
    fn decode_joined(&mut self) -> Result<(), Stall> {
        if !self.unpacker.has_joined() {
            return Ok(());
        }
        let before = self.batch.messages.len();
        let unpacked = self.unpacker.unpack_joined(&mut self.batch);
        self.transform(before).and(unpacked)
    }

    /// Transforms the batch's messages from this index on. A stall takes them out of the batch.
    #[inline]
    fn transform(&mut self, first: usize) -> Result<(), Stall> {
        let router = &self.downstream.router;
        if !router.has_transforms() {
            return Ok(());
        }
        let (Unpacked { events, messages }, limit) = (&mut self.batch, self.max_message_bytes);
        let start = events.len() - messages[first..].iter().map(|it| it.events).sum::<usize>();
        let (mut rest, emits) = (&events[start..], self.emits_undecodable);
        let outcome = messages[first..].iter_mut().try_for_each(|message| {
            let own;
            (own, rest) = rest.split_at(message.events);
            router.transform(message, own, emits, limit, &mut self.transformed)
        });
        // Only a memory limit stalls a transform, and with such a limit each delivery is one
        // message.
        outcome.inspect_err(|_| {
            events.truncate(start);
            messages.truncate(first);
        })
    }
}
