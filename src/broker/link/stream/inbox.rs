//! The chunks that have arrived, as messages in the stream's order. It has no I/O.

use std::{collections::VecDeque, mem};

use bytes::Bytes;

use super::{
    chunk::{Chunk, Record},
    credit::Credit,
};
use crate::{BrokerError, config::StreamOffset};

pub(super) struct Inbox {
    pub credit: Credit,
    waiting: VecDeque<Bytes>,
    waiting_bytes: usize,
    current: Chunk,
    /// The broker sends whole chunks, so the messages before this offset are passed over.
    start: u64,
    /// The offset that the next chunk should have, once that is known.
    expected: Option<u64>,
    /// Whether a gap before a chunk can only mean that retention has removed messages.
    pub trusts_gaps: bool,
    removed: u64,
    max_inflated_bytes: usize,
}

impl Inbox {
    pub(super) fn new(read_ahead_bytes: usize, max_inflated_bytes: usize) -> Self {
        Self {
            credit: Credit::new(read_ahead_bytes),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            current: Chunk::default(),
            start: 0,
            expected: None,
            trusts_gaps: true,
            removed: 0,
            max_inflated_bytes,
        }
    }

    /// Drops what has arrived, since the broker is about to send from `start`.
    pub(super) fn start_at(&mut self, start: StreamOffset) {
        self.waiting.drain(..).for_each(|chunk| self.credit.spend(chunk.len()));
        (self.waiting_bytes, self.current) = (0, Chunk::default());
        self.expected = if let StreamOffset::Number(offset) = start { Some(offset) } else { None };
        self.start = self.expected.unwrap_or(0);
    }

    pub(super) fn push(&mut self, chunk: Bytes) {
        self.waiting_bytes += chunk.len();
        self.waiting.push_back(chunk);
    }

    pub(super) fn expected(&self) -> Option<u64> {
        self.expected
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<Record>, BrokerError> {
        loop {
            match self.current.next(self.max_inflated_bytes)? {
                Some(record) if record.offset < self.start => {}
                Some(record) => return Ok(Some(record)),
                None if self.open_chunk()? => {}
                None => return Ok(None),
            }
        }
    }

    /// How many messages retention has removed unread since the last call.
    pub(super) fn take_removed(&mut self) -> u64 {
        mem::take(&mut self.removed)
    }

    /// Returns whether there was another chunk.
    fn open_chunk(&mut self) -> Result<bool, BrokerError> {
        let Some(bytes) = self.waiting.pop_front() else { return Ok(false) };
        self.waiting_bytes -= bytes.len();
        self.credit.spend(bytes.len());
        let chunk = Chunk::read(bytes)?;
        self.start = self.expected.unwrap_or(chunk.offsets.start);
        let gap = chunk.offsets.start.saturating_sub(self.start);
        if gap > 0 && !self.trusts_gaps {
            let start = self.start;
            return Err(BrokerError::unavailable(format_args!(
                "the broker did not go on at offset {start}"
            )));
        }
        self.removed += gap;
        self.expected = Some(self.start.max(chunk.offsets.end));
        self.current = chunk;
        Ok(true)
    }
}
