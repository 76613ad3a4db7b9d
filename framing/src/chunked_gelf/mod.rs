//! The `chunked_gelf` method. Each chunk is a message of its own, held until the last arrives.
//!
//! - If a new message reuses the id of an incomplete one, the incomplete one is undecodable.
//! - An exact repeat of a chunk is ignored. That goes on for `timeout_secs` after its message is
//!   complete, while the message is among the last 1,024 and the last 8 MiB.
//! - Time spent waiting for a sink hardly counts against the timeout, since the missing chunks may
//!   still be in the queue. It adds at most 1 ms for each later message that is read.
//! - A stream's position cannot pass a waiting chunk. So the messages after that chunk are read
//!   again after a stop, even a clean one.

mod chunk;
mod options;
mod recent;

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use chunk::{Chunk, Key, MAGIC, MAX_CHUNKS, total_bytes};
pub use options::{ChunkedGelfOptions, Decompression};
use recent::Recent;

use crate::{BuildError, DEFAULT_MAX_FRAME_BYTES, FrameError, Framer, Frames, Hold, limit::Limit};

/// Quorum queues cap the prefetch at 2,000, and the source needs the rest of it.
const MAX_HELD: u16 = 900;

/// A longer wait is of no use, since brokers take back unacknowledged messages well before.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct ChunkedGelf {
    timeout: Duration,
    max_groups: usize,
    limit: Limit,
    decompression: Decompression,
    /// Oldest first.
    groups: VecDeque<Group>,
    held: usize,
    held_bytes: usize,
    recent: Recent,
}

/// The chunks of an incomplete message.
struct Group {
    key: Key,
    /// Sorted by number.
    chunks: Vec<Chunk>,
    holds: Vec<Hold>,
    deadline: Duration,
}

impl ChunkedGelf {
    pub(crate) fn new(options: &ChunkedGelfOptions) -> Result<Self, BuildError> {
        let timeout = Duration::try_from_secs_f64(options.timeout_secs).unwrap_or_default();
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(BuildError::new(
                "chunked_gelf.timeout_secs",
                "give a number of seconds above 0 and up to 86400, or remove it for 5",
            ));
        }
        if options.pending_messages_limit == Some(0) {
            return Err(BuildError::new(
                "chunked_gelf.pending_messages_limit",
                "a limit of 0 lets no chunks join; give 1 or more, or remove it",
            ));
        }
        Ok(Self {
            timeout,
            max_groups: options.pending_messages_limit.unwrap_or(usize::MAX),
            limit: Limit::new("chunked_gelf.max_length", options.max_length)?,
            decompression: options.decompression,
            groups: VecDeque::new(),
            held: 0,
            held_bytes: 0,
            recent: Recent::default(),
        })
    }

    /// An exact repeat takes no hold and makes no frame: its first copy stands for both.
    fn add(&mut self, chunk: Chunk, frames: &mut Frames) {
        let Some(index) = self.group_for(&chunk, frames) else {
            return;
        };
        self.held += 1;
        self.held_bytes += chunk.bytes.len();
        let group = &mut self.groups[index];
        let place = group.chunks.partition_point(|other| other.number < chunk.number);
        group.chunks.insert(place, chunk);
        group.holds.push(frames.hold());
        if group.chunks.len() == usize::from(group.key.count) {
            self.join(index, frames);
        }
        while self.is_over_budget() {
            self.give_up(0, "too much else is waiting to be joined", frames);
        }
    }

    /// The index of the group that lacks `chunk`, unless it is a repeat.
    fn group_for(&mut self, chunk: &Chunk, frames: &mut Frames) -> Option<usize> {
        if let Some(index) = self.groups.iter().rposition(|group| group.key == chunk.key) {
            match self.groups[index].chunks.iter().find(|other| other.number == chunk.number) {
                None => return Some(index),
                Some(other) if other == chunk => return None,
                Some(_) => self.give_up(index, "another message has taken its id", frames),
            }
        }
        self.recent.expire(frames.now());
        let chunks = self.recent.chunks_before(chunk)?;
        self.held_bytes += total_bytes(&chunks);
        let deadline = frames.now().saturating_add(self.timeout);
        self.groups.push_back(Group { key: chunk.key, chunks, holds: Vec::new(), deadline });
        Some(self.groups.len() - 1)
    }

    fn is_over_budget(&self) -> bool {
        self.groups.len() > self.max_groups
            || self.held > usize::from(self.hold_budget())
            || self.held_bytes > self.limit.bytes().max(DEFAULT_MAX_FRAME_BYTES)
    }

    fn join(&mut self, index: usize, frames: &mut Frames) {
        let Group { chunks, holds, .. } = self.take(index);
        let message = Bytes::from(chunks.iter().map(Chunk::payload).collect::<Vec<_>>().concat());
        match self.open(message.clone(), frames) {
            Ok(frame) => frames.push_joined(frame, None, holds),
            Err(error) => frames.push_joined(message, Some(error), holds),
        }
        self.recent.remember(chunks, frames.now().saturating_add(self.timeout));
    }

    /// Keeps the chunks with their headers, which tell what part of the message each is.
    fn give_up(&mut self, index: usize, cause: &'static str, frames: &mut Frames) {
        let Group { key: Key { id, count }, chunks, holds, .. } = self.take(index);
        let (received, count) = (chunks.len(), count.into());
        let bytes = chunks.iter().map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>().concat();
        let error = FrameError::MissingChunks { id, received, count, cause };
        frames.push_joined(bytes.into(), Some(error), holds);
    }

    fn take(&mut self, index: usize) -> Group {
        let group = self.groups.remove(index).expect("the index of a group");
        self.held -= group.holds.len();
        self.held_bytes -= total_bytes(&group.chunks);
        group
    }

    /// The frame in a whole message.
    fn open(&self, message: Bytes, frames: &Frames) -> Result<Bytes, FrameError> {
        self.limit.check(&message)?;
        Ok(self.decompression.apply(message, frames.max_inflated_bytes())?)
    }
}

impl Framer for ChunkedGelf {
    fn split(&mut self, body: Bytes, frames: &mut Frames) {
        let result = if body.starts_with(MAGIC) {
            Chunk::parse(&body).map(|chunk| self.add(chunk, frames))
        } else {
            self.open(body.clone(), frames).map(|frame| frames.push(frame))
        };
        if let Err(error) = result {
            frames.push_error(body, error);
        }
    }

    fn hold_budget(&self) -> u16 {
        let wanted = self.max_groups.saturating_mul(MAX_CHUNKS.into());
        u16::try_from(wanted).map_or(MAX_HELD, |wanted| wanted.min(MAX_HELD))
    }

    fn deadline(&self) -> Option<Duration> {
        self.groups.front().map(|group| group.deadline)
    }

    fn expire(&mut self, frames: &mut Frames) {
        while self.deadline().is_some_and(|deadline| deadline <= frames.now()) {
            self.give_up(0, "the rest did not come in time", frames);
        }
    }
}
