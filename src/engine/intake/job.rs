//! Decodes and transforms one batch. It owns all that it needs, so it can run on another thread.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::OwnedSemaphorePermit;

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
    /// The framer's clock, and the latest time to which this job may advance it.
    pub clock: Duration,
    pub wall_clock: Duration,
    /// The most memory that one message may take. There is no limit with the `turn`.
    pub max_message_bytes: Option<usize>,
    pub turn: Option<OwnedSemaphorePermit>,
    pub batch: Unpacked,
    pub transformed: Transformed,
    /// How many deliveries it has decoded, and how much of a batch they make.
    pub taken: usize,
    pub fullness: f32,
    /// Why the next message cannot be decoded yet.
    pub stall: Option<Stall>,
}

impl Job {
    pub(super) fn new(unpacker: Unpacker, downstream: Arc<Downstream>, clock: Duration) -> Self {
        Self {
            batch: Unpacked::default(),
            unpacker,
            downstream,
            emits_undecodable: false,
            clock,
            wall_clock: clock,
            max_message_bytes: None,
            turn: None,
            transformed: Transformed::default(),
            taken: 0,
            fullness: 0.0,
            stall: None,
        }
    }

    /// Decodes the first of `deliveries`, until they make a batch.
    pub(super) fn run<'a>(mut self, deliveries: impl IntoIterator<Item = &'a Delivery>) -> Self {
        self.stall = self.decode(deliveries).err();
        self
    }

    fn decode<'a>(
        &mut self,
        deliveries: impl IntoIterator<Item = &'a Delivery>,
    ) -> Result<(), Stall> {
        let (started, mut bytes) = (self.downstream.may_block().then(Instant::now), 0);
        self.decode_joined()?;
        for Delivery { tag, body, metadata, .. } in deliveries {
            self.clock = self.wall_clock.min(self.clock + AGE_PER_MESSAGE);
            let (before, limit) = (self.batch.messages.len(), self.max_message_bytes);
            self.unpacker.unpack(*tag, body, metadata, limit, self.clock, &mut self.batch)?;
            self.transform(before)?;
            self.taken += 1;
            self.decode_joined()?;
            bytes +=
                self.batch.messages[before..].iter().map(|message| message.bytes).sum::<usize>();
            let time = started.map_or(0.0, |it| it.elapsed().div_duration_f32(MAX_BATCH_TIME));
            let events = self.batch.events.len() as f32 / BATCH_EVENTS as f32;
            self.fullness = time.max(events).max(bytes as f32 / BATCH_BYTES as f32);
            if self.fullness >= 1.0 {
                break;
            }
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
