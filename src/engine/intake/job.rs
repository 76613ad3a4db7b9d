//! Decodes one batch. It owns all that it needs, so it can run on another thread.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use amqp_source_codecs::event::Metadata;

use super::{AGE_PER_MESSAGE, BATCH_BYTES, BATCH_EVENTS};
use crate::{
    message::Body,
    process::{Stall, Unpacked, Unpacker},
};

/// A slow decoder hands over what it has made after this long.
const MAX_BATCH_TIME: Duration = Duration::from_millis(100);

/// A delivery that is not decoded yet.
pub(super) struct Undecoded {
    pub tag: u64,
    pub body: Body,
    pub metadata: Arc<Metadata>,
    pub size: usize,
}

pub(super) struct Job {
    pub unpacker: Unpacker,
    /// What is left of it afterwards goes back to the front of the intake's.
    pub backlog: VecDeque<Undecoded>,
    /// The framer's clock, and the time that it may not pass.
    pub clock: Duration,
    pub wall_clock: Duration,
    /// The most memory that one message may take, unless it is this consumer's turn for more.
    pub max_message_bytes: Option<usize>,
    pub batch: Unpacked,
    /// The tag and size of each delivery that was taken from the backlog.
    pub taken: Vec<(u64, usize)>,
    /// Why the first message of the backlog cannot be decoded yet.
    pub stall: Option<Stall>,
}

impl Job {
    pub(super) fn run(mut self) -> Self {
        let started = self.unpacker.may_block().then(std::time::Instant::now);
        let mut bytes = 0;
        while self.batch.events.len() < BATCH_EVENTS
            && bytes < BATCH_BYTES
            && started.is_none_or(|started| started.elapsed() < MAX_BATCH_TIME)
            && let Some(Undecoded { tag, body, metadata, size }) = self.backlog.front()
        {
            self.clock = self.wall_clock.min(self.clock + AGE_PER_MESSAGE);
            let (before, limit) = (self.batch.messages.len(), self.max_message_bytes);
            let unpacked =
                self.unpacker.unpack(*tag, body, metadata, limit, self.clock, &mut self.batch);
            if let Err(stall) = unpacked {
                self.stall = Some(stall);
                break;
            }
            bytes +=
                self.batch.messages[before..].iter().map(|message| message.bytes).sum::<usize>();
            self.taken.push((*tag, *size));
            self.backlog.pop_front();
        }
        self
    }
}
