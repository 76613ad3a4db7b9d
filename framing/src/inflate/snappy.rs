//! Snappy's three forms: one raw block, the framing format, and the stream of Java's library.

use std::{io, mem};

use bytes::Bytes;
use snap::{raw, read::FrameDecoder};

use super::read_within;

const FRAMING_MAGIC: &[u8] = b"\xff\x06\0\0sNaPpY";

/// Two version numbers of four bytes each follow it.
const JAVA_MAGIC: &[u8] = b"\x82SNAPPY\0";
const JAVA_HEADER_BYTES: usize = 16;

/// No block decompresses to more than this many times its length.
const MAX_RATIO: usize = 22;

pub(super) fn read(input: &mut &[u8], limit: usize) -> io::Result<Option<Bytes>> {
    if input.starts_with(FRAMING_MAGIC) {
        return read_within(FrameDecoder::new(input), limit);
    }
    let is_java_stream = input.starts_with(JAVA_MAGIC);
    let mut out = Vec::new();
    while !input.is_empty() {
        let block = if is_java_stream { next_java_block(input)? } else { mem::take(input) };
        let (start, length) = (out.len(), raw::decompress_len(block)?);
        if length > block.len().saturating_mul(MAX_RATIO) {
            return Err(io::Error::other("a block is too short for the size that it declares"));
        }
        if length > limit - start {
            return Ok(None);
        }
        out.resize(start + length, 0);
        raw::Decoder::new().decompress(block, &mut out[start..])?;
    }
    Ok(Some(out.into_boxed_slice().into()))
}

/// A block follows its length. Streams may be joined, so a header may come before any block.
fn next_java_block<'a>(input: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
    if input.starts_with(JAVA_MAGIC) {
        input.split_off(..JAVA_HEADER_BYTES).ok_or_else(cut_short)?;
    }
    let (length, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    input.split_off(..u32::from_be_bytes(*length) as usize).ok_or_else(cut_short)
}
