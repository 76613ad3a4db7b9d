//! Input that would have a function recurse or allocate as far as it says. A stack overflow or a
//! failed allocation ends the process, and cannot be caught as a panic can.

use std::io::{self, Read};

use memchr::memmem;
use vrl::value::{ObjectMap, Value};

use super::{bytes_of, input};
use crate::{
    decoder::{DecodeError, MAX_DEPTH},
    vrl::budget::Limit,
};

const MAX_INFLATED_BYTES: u64 = 64 << 20;

/// `set` fills an array with nulls up to the index that it is given.
const MAX_INDEX: u64 = 1_000_000;

pub(super) fn within_size(size: u64) -> Result<(), Limit> {
    if size > MAX_INFLATED_BYTES {
        return Err(Limit::Input(format!(
            "inflates to more than the limit of {MAX_INFLATED_BYTES} bytes"
        )));
    }
    Ok(())
}

pub(super) fn within_depth(depth: usize) -> Result<(), Limit> {
    if depth > MAX_DEPTH { Err(Limit::Input(DecodeError::TooDeep.to_string())) } else { Ok(()) }
}

/// Damage before the limit is left for the function to report.
pub(super) fn inflates_within(reader: impl Read) -> Result<(), Limit> {
    within_size(io::copy(&mut reader.take(MAX_INFLATED_BYTES + 1), &mut io::sink()).unwrap_or(0))
}

/// Snappy starts with the decompressed size, a varint of up to five bytes.
pub(super) fn snappy_size(data: &[u8]) -> u64 {
    let length = data.iter().take(5).position(|byte| *byte < 0x80).map_or(0, |last| last + 1);
    data[..length].iter().rev().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f))
}

/// Only a stated size needs a limit: LZ4 itself cannot expand more than 255-fold.
pub(super) fn lz4_size(call: &ObjectMap) -> u64 {
    const FRAME_MAGIC: u32 = 0x184d_2204;
    let is_stated = call.get("prepended_size") == Some(&Value::Boolean(true));
    let size = input(call).first_chunk().copied().map(u32::from_le_bytes);
    size.filter(|size| is_stated && *size != FRAME_MAGIC).map_or(0, u64::from)
}

pub(super) fn xml_depth(mut text: &[u8]) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    while let Some(start) = memchr::memchr(b'<', text) {
        text = &text[start + 1..];
        let (opening, closing): (&[u8], &[u8]) = match text {
            [b'!', b'-', b'-', ..] => (b"!--", b"-->"),
            [b'!', b'[', ..] => (b"![", b"]]>"),
            [b'?', ..] => (b"?", b"?>"),
            [b'/', ..] => {
                depth = depth.saturating_sub(1);
                continue;
            }
            _ => {
                let end = unquoted(text, false).find(|(_, byte)| *byte == b'>');
                let (tag, rest) = text.split_at(end.map_or(text.len(), |(end, _)| end));
                deepest = deepest.max(depth + 1);
                depth += usize::from(!tag.ends_with(b"/"));
                text = rest;
                continue;
            }
        };
        text = &text[opening.len()..];
        text = &text[memmem::find(text, closing).unwrap_or(text.len())..];
    }
    deepest
}

pub(super) fn bracket_depth(text: &[u8]) -> usize {
    let depths = unquoted(text, true).scan(0_usize, |depth, (_, byte)| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The bytes that are outside single and double quotes, with their offsets.
fn unquoted(text: &[u8], has_escapes: bool) -> impl Iterator<Item = (usize, u8)> {
    let (mut quote, mut escaped) = (None, false);
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        match (quote, byte) {
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, _) => return true,
            _ if escaped => escaped = false,
            (_, b'\\') => escaped = has_escapes,
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
        false
    })
}

pub(super) fn check_unflatten(call: &ObjectMap) -> Result<(), Limit> {
    let separator = String::from_utf8_lossy(bytes_of(call, "separator").unwrap_or(b"."));
    if separator.is_empty() {
        return Err(Limit::Input("the separator is empty".into()));
    }
    within_depth(call.get("value").map_or(0, |value| unflattened_depth(value, &separator)))
}

fn unflattened_depth(value: &Value, separator: &str) -> usize {
    let members = value.as_object().into_iter().flat_map(ObjectMap::iter);
    members
        .map(|(name, value)| name.split(separator).count() + unflattened_depth(value, separator))
        .max()
        .unwrap_or(0)
}

pub(super) fn check_set(call: &ObjectMap) -> Result<(), Limit> {
    let path = call.get("path").and_then(Value::as_array).unwrap_or_default();
    within_depth(path.len())?;
    let indexes = path.iter().filter_map(Value::as_integer).map(i64::unsigned_abs);
    if indexes.fold(0, u64::saturating_add) > MAX_INDEX {
        return Err(Limit::Input(format!(
            "the indexes in the path add up to more than {MAX_INDEX}"
        )));
    }
    Ok(())
}
