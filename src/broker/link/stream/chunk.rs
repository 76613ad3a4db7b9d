//! Reads a chunk: the unit in which the broker stores messages, checks them and sends them.

use std::ops::Range;

use amqp_source_codecs::event::Timestamp;
use amqp_source_framing::inflate;
use bytes::{Buf, Bytes};

use super::protocol_error;
use crate::{
    BrokerError,
    broker::link::{Delivery, amqp10::stored::StoredReader},
};

const HEADER_BYTES: usize = 48;
const MAGIC: u8 = 5;

/// Chunks of other types hold the offsets that readers have stored, and take up offsets too.
const USER_DATA: u8 = 0;

/// The bit in an entry's first byte that marks a sub-entry batch.
const BATCH: u8 = 0x80;
const BATCH_HEADER_BYTES: usize = 11;
const LENGTH_BYTES: usize = size_of::<u32>();

/// By their number in a batch's header. An empty name means none.
const COMPRESSIONS: [&str; 5] = ["", "gzip", "snappy", "lz4", "zstd"];

/// A chunk, and the messages that are still to be taken from it.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    pub offsets: Range<u64>,
    /// When the broker wrote it.
    written: Timestamp,
    entries: Bytes,
    /// The rest of the sub-entry batch that is being read.
    batch: Bytes,
    next_offset: u64,
}

/// One message, still in AMQP 1.0's encoding.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub offset: u64,
    pub written: Timestamp,
    pub bytes: Bytes,
    /// Whether `bytes` is a whole sub-entry batch that cannot be read.
    pub is_broken_batch: bool,
}

impl Record {
    #[inline]
    pub(super) fn into_delivery(self, reader: &StoredReader, tag: u64) -> Delivery {
        match self.is_broken_batch {
            false => reader.read(tag, self.offset, self.bytes, self.written),
            true => reader.read_broken(tag, self.offset, self.bytes, self.written),
        }
    }
}

impl Chunk {
    pub(super) fn read(input: Bytes) -> Result<Self, BrokerError> {
        match Self::parse(input)? {
            (chunk, true) => Ok(chunk),
            (Self { offsets, .. }, false) => Err(BrokerError::unavailable(format_args!(
                "the chunk at offset {} is damaged: its CRC is wrong",
                offsets.start
            ))),
        }
    }

    /// Returns the chunk, and whether its CRC is right.
    pub(super) fn parse(mut input: Bytes) -> Result<(Self, bool), BrokerError> {
        let malformed = || protocol_error("a malformed chunk");
        let mut header = input.get(..HEADER_BYTES).ok_or_else(malformed)?;
        let (magic, kind) = (header.get_u8() >> 4, header.get_u8());
        header.advance(size_of::<u16>()); // The number of entries.
        let records = header.get_u32();
        let written = Timestamp::from_millisecond(header.get_i64()).unwrap_or_default();
        header.advance(size_of::<u64>()); // The epoch.
        let (first_offset, crc) = (header.get_u64(), header.get_u32());
        let [data_bytes, trailer_bytes] = [header.get_u32(), header.get_u32()].map(u64::from);
        let filter_bytes = u64::from(header.get_u8());
        input.advance(HEADER_BYTES);
        // The header gives the size of a filter before the data, even if the broker has left the
        // filter out.
        if input.len() as u64 >= filter_bytes + data_bytes + trailer_bytes {
            input.advance(filter_bytes as usize);
        }
        let end = first_offset.checked_add(records.into()).filter(|end| *end <= i64::MAX as u64);
        let end = end.filter(|_| magic == MAGIC && data_bytes <= input.len() as u64);
        let offsets = first_offset..end.ok_or_else(malformed)?;
        input.truncate(data_bytes as usize);
        let is_intact = crc32fast::hash(&input) == crc;
        let entries = if kind == USER_DATA { input } else { Bytes::new() };
        Ok((
            Self { offsets, written, entries, batch: Bytes::new(), next_offset: first_offset },
            is_intact,
        ))
    }

    /// The next message. A batch may decompress to at most `max_inflated_bytes`.
    #[inline]
    pub(super) fn next(
        &mut self,
        max_inflated_bytes: usize,
    ) -> Result<Option<Record>, BrokerError> {
        while self.batch.is_empty() && self.entries.first().is_some_and(|byte| byte & BATCH != 0) {
            if let Some(broken) = self.open_batch(max_inflated_bytes)? {
                return Ok(Some(broken));
            }
        }
        let source = if self.batch.is_empty() { &mut self.entries } else { &mut self.batch };
        if source.is_empty() {
            return Ok(None);
        }
        let length = entry_length(source).ok_or_else(|| protocol_error("a malformed entry"))?;
        source.advance(LENGTH_BYTES);
        let (offset, bytes) = (self.next_offset, source.split_to(length));
        self.next_offset += 1;
        Ok(Some(Record { offset, written: self.written, bytes, is_broken_batch: false }))
    }

    /// Opens a sub-entry batch. The broker does not check batches, so a producer can store one that
    /// cannot be read. Such a batch is returned whole, under its last offset, so that it is not
    /// lost and does not stall the stream.
    fn open_batch(&mut self, max_inflated_bytes: usize) -> Result<Option<Record>, BrokerError> {
        let malformed = || protocol_error("a malformed sub-entry batch");
        let mut header = self.entries.get(..BATCH_HEADER_BYTES).ok_or_else(malformed)?;
        let (compression, count) = (header.get_u8() >> 4 & 0b111, header.get_u16());
        header.advance(size_of::<u32>()); // The uncompressed size, which not every client sets.
        let length = (header.get_u32() as usize).saturating_add(BATCH_HEADER_BYTES);
        if length > self.entries.len() {
            return Err(malformed());
        }
        let entry = self.entries.split_to(length);
        match unpack(entry.slice(BATCH_HEADER_BYTES..), compression, count, max_inflated_bytes) {
            Ok(batch) => {
                self.batch = batch;
                Ok(None)
            }
            Err(cause) => {
                let first = self.next_offset;
                tracing::warn!(
                    offset = first,
                    "a batch of {count} messages cannot be read: {cause}"
                );
                self.next_offset += u64::from(count);
                let offset = self.next_offset.saturating_sub(1);
                Ok(Some(Record {
                    offset,
                    written: self.written,
                    bytes: entry,
                    is_broken_batch: true,
                }))
            }
        }
    }
}

/// The entries of a batch, once it is known that there are `count` whole ones.
fn unpack(data: Bytes, compression: u8, count: u16, limit: usize) -> Result<Bytes, String> {
    let name = COMPRESSIONS.get(usize::from(compression));
    let name =
        name.ok_or_else(|| format!("its compression is the unknown number {compression}"))?;
    let batch = inflate(data, name.as_bytes(), limit).map_err(|error| error.to_string())?;
    let rest =
        (0..count).try_fold(&batch[..], |rest, _| rest.get(LENGTH_BYTES + entry_length(rest)?..));
    match rest {
        Some([]) => Ok(batch),
        _ => Err("it does not hold that many whole messages".into()),
    }
}

/// The length of the first entry's message, if all of it is there.
#[inline]
fn entry_length(entries: &[u8]) -> Option<usize> {
    let (length, rest) = entries.split_first_chunk()?;
    Some(u32::from_be_bytes(*length) as usize).filter(|length| *length <= rest.len())
}

#[cfg(test)]
mod tests;
