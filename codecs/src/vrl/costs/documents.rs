//! The cost of parsing a document, from a quick look at its text.

use memchr::memmem;
use vrl::value::ObjectMap;

use super::{count, input, number, within_copies, within_steps, within_values};
use crate::vrl::budget::{Limit, OBJECT_BYTES, VALUE_BYTES, within_memory};

/// Also for Ruby's hashes, which nest with the same characters.
pub(super) fn json(text: &[u8]) -> Result<(), Limit> {
    within_copies(text.len(), OBJECT_BYTES).or_else(|_| {
        // An array starts with room for four values.
        let values = count(text, b",") + 2 * count(text, b"[");
        within_memory(values * VALUE_BYTES + count(text, b"{") * OBJECT_BYTES)
    })
}

/// Reads the head of each item, and steps over the content of strings.
pub(super) fn cbor(mut data: &[u8]) -> Result<(), Limit> {
    const BYTES: u8 = 2;
    const TEXT: u8 = 3;
    const MAP: u8 = 5;
    let mut bytes = 0;
    while let [head, rest @ ..] = data {
        let (kind, short) = (head >> 5, head & 0x1f);
        let width = if (24..28).contains(&short) { 1 << (short - 24) } else { 0 };
        let (digits, rest) = rest.split_at(rest.len().min(width));
        let start = if short < 24 { usize::from(short) } else { 0 };
        let argument = digits.iter().fold(start, |number, &digit| number << 8 | usize::from(digit));
        data = if matches!(kind, BYTES | TEXT) { &rest[argument.min(rest.len())..] } else { rest };
        bytes += if kind == MAP { OBJECT_BYTES } else { 2 * VALUE_BYTES };
        within_memory(bytes)?;
    }
    Ok(())
}

/// The parser compares each attribute of an element with the others, and an element that declares
/// a namespace compares all those in scope.
pub(super) fn xml(text: &[u8]) -> Result<(), Limit> {
    const STEPS_PER_COMPARISON: usize = 8;
    let (mut bytes, mut comparisons) = (0, 0_usize);
    let (mut declared_by_open, mut in_scope) = (Vec::new(), 0);
    for tag in text.split(|&byte| byte == b'<') {
        if tag.starts_with(b"/") {
            in_scope -= declared_by_open.pop().unwrap_or(0);
            continue;
        }
        let attributes = count(tag, b"=").min(count(tag, b"\"'") / 2);
        let declared = if attributes > 0 { memmem::find_iter(tag, b"xmlns").count() } else { 0 };
        let inherited = if declared > 0 { in_scope + declared } else { 0 };
        let compared =
            [(attributes, attributes), (inherited, inherited), (attributes + 1, in_scope)];
        comparisons = compared
            .iter()
            .fold(comparisons, |sum, (a, b)| sum.saturating_add(a.saturating_mul(*b)));
        bytes += OBJECT_BYTES / 2 + attributes * OBJECT_BYTES / 2;
        within_memory(bytes)?;
        if !tag.trim_ascii_end().ends_with(b"/>") {
            declared_by_open.push(declared);
            in_scope += declared;
        }
    }
    within_steps(comparisons, STEPS_PER_COMPARISON)
}

/// At each space and `|`, the parser reads on through the next word to see if that is a key.
pub(super) fn cef(text: &[u8]) -> Result<(), Limit> {
    /// Each byte of a run of separators costs an error value.
    const STEPS_PER_SEPARATOR: usize = 50;
    let (mut word, mut from_here, mut steps) = (0, 0, 0_usize);
    for &byte in text.iter().rev() {
        word = if matches!(byte, b' ' | b'=' | b'\\') { 0 } else { word + 1 };
        if matches!(byte, b' ' | b'|') {
            from_here += STEPS_PER_SEPARATOR;
            steps = steps.saturating_add(from_here);
        } else {
            from_here = word;
        }
    }
    within_steps(steps, 1)?;
    within_values(2 * count(text, b"="))
}

/// Each field becomes three objects, with a copy of its line's name and tags.
pub(super) fn influxdb(text: &[u8]) -> Result<(), Limit> {
    let line_bytes = |line: &[u8]| {
        let line = line.trim_ascii_start();
        let end = line.windows(2).position(|pair| pair[0] != b'\\' && pair[1] == b' ');
        let (series, fields) = line.split_at(end.unwrap_or(0));
        let copy = 3 * OBJECT_BYTES + series.len() + count(series, b",") * 2 * VALUE_BYTES;
        count(fields, b"=").saturating_mul(copy)
    };
    within_memory(text.split(|&byte| byte == b'\n').map(line_bytes).fold(0, usize::saturating_add))
}

/// A frame states the most that each of its blocks holds. A bare block fills at most `buf_size`.
pub(super) fn lz4(call: &ObjectMap) -> Result<(), Limit> {
    const MOST_GROWTH: usize = 255;
    const UNCOMPRESSED: u32 = 1 << 31;
    if call.contains_key("buf_size") {
        within_memory(number(call, "buf_size"))?;
    }
    let [0x04, 0x22, 0x4d, 0x18, flags, sizes, rest @ ..] = input(call) else {
        return Ok(());
    };
    let has = |flag: u8, width: usize| if flags & flag == 0 { 0 } else { width };
    let (optional_fields, checksum) = (has(0x08, 8) + has(0x01, 4), has(0x10, 4));
    let largest_block = 1 << (8 + 2 * (sizes >> 4 & 7));
    let (mut rest, mut bytes) = (rest.get(optional_fields + 1..).unwrap_or_default(), 0_usize);
    while let Some((length, after)) = rest.split_first_chunk()
        && let length @ 1.. = (u32::from_le_bytes(*length) & !UNCOMPRESSED) as usize
    {
        bytes = bytes.saturating_add(length.saturating_mul(MOST_GROWTH).min(largest_block));
        rest = after.get(length + checksum..).unwrap_or_default();
    }
    // Another frame may follow the end mark.
    within_memory(bytes.saturating_add(rest.len().saturating_mul(MOST_GROWTH)))
}
