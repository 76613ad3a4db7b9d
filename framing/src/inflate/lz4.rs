//! LZ4's frame format, or one block after its size, as Python's `lz4.block` writes it.

use std::{
    io::{self, Read},
    mem,
};

use bytes::Bytes;
use lz4_flex::{block, frame::FrameDecoder};

use super::read_streams;

const FRAME_MAGIC: &[u8] = b"\x04\x22\x4d\x18";

/// No block decompresses to more than this many times its length.
const MAX_RATIO: usize = 255;

pub(super) fn read(input: &mut &[u8], limit: usize) -> io::Result<Option<Bytes>> {
    if !input.starts_with(FRAME_MAGIC) {
        return read_block(mem::take(input), limit);
    }
    read_streams(input, limit, FRAME_MAGIC, |input, most, out| {
        FrameDecoder::new(Unfinished(input)).take(most).read_to_end(out)
    })
}

fn read_block(body: &[u8], limit: usize) -> io::Result<Option<Bytes>> {
    let sized = block::uncompressed_size(body).ok();
    let (size, data) =
        sized.filter(|(size, data)| *size <= data.len().saturating_mul(MAX_RATIO)).ok_or_else(
            || io::Error::other("expected a frame, or a block with its size before it"),
        )?;
    if size > limit {
        return Ok(None);
    }
    match block::decompress(data, size).map_err(io::Error::other)? {
        out if out.len() == size => Ok(Some(out.into())),
        _ => Err(io::Error::other("the block is shorter than its size says")),
    }
}

/// Input whose end is an error. The decoder would take a frame that is cut short for a whole one.
struct Unfinished<'a, 'b>(&'a mut &'b [u8]);

impl Read for Unfinished<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() {
            return Err(io::Error::other("the frame is cut short"));
        }
        self.0.read(buffer)
    }
}
