//! Object container files: a header with the schema, then blocks of datums.

use std::io::{self, Read};

use bytes::Bytes;

use super::{FORMAT, cursor::Cursor, datum, plan::Plan, schema_support::Logs};
use crate::decoder::{DecodeError, Events};

/// The most that the blocks of one container file may inflate to, in all.
pub const MAX_INFLATED_BYTES: usize = 64 << 20;

/// The longest schema that a container file may have.
pub const MAX_SCHEMA_BYTES: usize = 1 << 20;

pub(super) const MAGIC: &[u8] = b"Obj\x01";

/// A container whose header has been read.
pub(super) struct Container<'a> {
    frame: &'a Bytes,
    input: Cursor<'a>,
    plan: Plan,
    compression: Option<Compression>,
    sync_marker: [u8; 16],
    inflated: usize,
}

#[derive(Clone, Copy)]
enum Compression {
    Deflate,
    Snappy,
    Zstandard,
}

impl<'a> Container<'a> {
    /// Reads the header of a frame that starts with [`MAGIC`].
    pub(super) fn open(frame: &'a Bytes) -> Result<Self, DecodeError> {
        let mut input = Cursor::new(frame, MAGIC.len());
        let (mut schema, mut compression) = (None, None);
        while let count @ 1.. = input.block_count()? {
            for _ in 0..count {
                let (key, value) = (input.bytes()?, input.bytes()?);
                match &*key {
                    b"avro.schema" => schema = Some(value),
                    b"avro.codec" => compression = Compression::named(&value)?,
                    _ => {}
                }
            }
        }
        let sync_marker = input.array()?;
        let schema = schema.ok_or_else(|| invalid("the container has no schema".into()))?;
        if schema.len() > MAX_SCHEMA_BYTES {
            return Err(invalid(format!(
                "the container's schema is over {MAX_SCHEMA_BYTES} bytes"
            )));
        }
        let plan = Plan::parse(&schema, |name| name.into())
            .map_err(|error| invalid(format!("the container's schema: {error}")))?;
        Ok(Self { frame, input, plan, compression, sync_marker, inflated: 0 })
    }

    pub(super) fn decode(mut self, events: &mut Events) -> Result<(), DecodeError> {
        let mut logs = Logs::of(self.frame);
        while self.input.remaining() > 0 {
            let start = self.input.offset();
            let (count, stored) = (self.input.size()?, self.input.bytes()?);
            if self.input.array()? != self.sync_marker {
                let cause = "the block does not end in the container's sync marker";
                return Err(DecodeError::syntax(FORMAT, start, cause));
            }
            let block = self.inflate(stored, start, events)?;
            self.decode_block(&block, count, &mut logs, events).map_err(|error| match error {
                DecodeError::Syntax { offset, cause, .. } => {
                    let cause = format!("{cause}, at byte {offset} of this block's data");
                    DecodeError::syntax(FORMAT, start, cause)
                }
                other => other,
            })?;
        }
        Ok(())
    }

    fn decode_block(
        &self,
        block: &Bytes,
        count: usize,
        logs: &mut Logs,
        events: &mut Events,
    ) -> Result<(), DecodeError> {
        let mut input = Cursor::new(block, 0);
        for _ in 0..count {
            let (value, lossy) = datum::read(&self.plan, &mut input, events)?;
            logs.push(value, lossy, events)?;
        }
        input.end()
    }

    fn inflate(
        &mut self,
        stored: Bytes,
        start: usize,
        events: &mut Events,
    ) -> Result<Bytes, DecodeError> {
        let Some(compression) = self.compression else {
            return Ok(stored);
        };
        let mut block = Vec::new();
        let outcome = compression.inflate(&stored, MAX_INFLATED_BYTES - self.inflated, &mut block);
        self.inflated += block.len();
        // This adds up over the frames of a message, those that fail included.
        events.repeat(block.len())?;
        outcome.map_err(|error| {
            DecodeError::syntax(FORMAT, start, format!("the block does not inflate: {error}"))
        })?;
        events.allow_inflated(block.len());
        Ok(block.into_boxed_slice().into())
    }
}

impl Compression {
    fn named(name: &[u8]) -> Result<Option<Self>, DecodeError> {
        match name {
            b"null" => Ok(None),
            b"deflate" => Ok(Some(Self::Deflate)),
            b"snappy" => Ok(Some(Self::Snappy)),
            b"zstandard" => Ok(Some(Self::Zstandard)),
            _ => Err(invalid(format!(
                "the container's codec is `{:.40}`, not null, deflate, snappy or zstandard",
                String::from_utf8_lossy(name)
            ))),
        }
    }

    fn inflate(self, stored: &[u8], room: usize, block: &mut Vec<u8>) -> io::Result<()> {
        let past_room = room as u64 + 1;
        let len = match self {
            Self::Deflate => {
                flate2::bufread::DeflateDecoder::new(stored).take(past_room).read_to_end(block)?
            }
            Self::Zstandard => {
                zstd::Decoder::with_buffer(stored)?.take(past_room).read_to_end(block)?
            }
            Self::Snappy => return inflate_snappy(stored, room, block),
        };
        check_room(len, room)
    }
}

fn inflate_snappy(stored: &[u8], room: usize, block: &mut Vec<u8>) -> io::Result<()> {
    let (data, checksum) = stored.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    let len = snap::raw::decompress_len(data)?;
    check_room(len, room)?;
    *block = vec![0; len];
    snap::raw::Decoder::new().decompress(data, block)?;
    if crc32fast::hash(block) != u32::from_be_bytes(*checksum) {
        return Err(io::Error::other("the checksum is wrong"));
    }
    Ok(())
}

fn check_room(len: usize, room: usize) -> io::Result<()> {
    if len > room {
        return Err(io::Error::other(format!("the container passes {MAX_INFLATED_BYTES} bytes")));
    }
    Ok(())
}

fn invalid(cause: String) -> DecodeError {
    DecodeError::content(FORMAT, cause)
}
