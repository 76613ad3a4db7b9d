//! Values as JSON. What JSON has no type for is a string: binary data in base64, instants in
//! RFC 3339, and `NaN`, `Infinity` and `-Infinity`.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::tz::Offset;

use crate::{
    event::fraction_digits,
    event::{Borrowed, Members, Object, Timestamp, Value},
    scan::{are_plain, plain_prefix},
};

/// Appends `value` to `out`.
pub(crate) fn write_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(true) => out.extend_from_slice(b"true"),
        Value::Bool(false) => out.extend_from_slice(b"false"),
        Value::Int(number) => write_integer(*number, out),
        Value::UInt(number) => write_integer(*number, out),
        Value::Float(number) => write_float(*number, out),
        Value::Text(text) => write_str(text, out),
        Value::Bytes(bytes) => write_str(&STANDARD.encode(bytes), out),
        Value::Timestamp(instant) => write_timestamp(*instant, out),
        Value::Object(object) => write_object(object, out),
        Value::Array(elements) => {
            out.push(b'[');
            for element in elements {
                write_value(element, out);
                out.push(b',');
            }
            close(b']', out);
        }
    }
}

pub(crate) fn write_object(object: &Object, out: &mut Vec<u8>) {
    if let Some(json) = object.shared_json() {
        return out.extend_from_slice(json);
    }
    out.push(b'{');
    for (name, value) in object.entries() {
        write_member(name, value, out);
    }
    close(b'}', out);
}

/// Appends `"name":value,`.
#[inline(always)]
pub(crate) fn write_member(name: &str, value: &Value, out: &mut Vec<u8>) {
    write_str_and(name, b':', out);
    if let Value::Text(text) = value {
        return write_str_and(text, b',', out);
    }
    write_value(value, out);
    out.push(b',');
}

/// Like [`write_member`].
#[inline(always)]
pub(crate) fn write_borrowed_member(name: &str, value: &Borrowed, out: &mut Vec<u8>) {
    write_str_and(name, b':', out);
    match value {
        Borrowed::Text(text) => return write_str_and(text, b',', out),
        Borrowed::Int(number) => write_integer(*number, out),
        Borrowed::Timestamp(instant) => write_timestamp(*instant, out),
        Borrowed::Object(members) => write_borrowed_object(members, out),
        Borrowed::Owned(value) => write_value(value, out),
    }
    out.push(b',');
}

fn write_borrowed_object(members: &Members, out: &mut Vec<u8>) {
    out.push(b'{');
    for (name, value) in members {
        write_borrowed_member(name, value, out);
    }
    close(b'}', out);
}

/// Appends a string and the byte after it.
#[inline(always)]
pub(super) fn write_str_and(text: &str, after: u8, out: &mut Vec<u8>) {
    write_utf8_and(text.as_bytes(), after, out);
}

#[inline(always)]
fn write_utf8_and(text: &[u8], after: u8, out: &mut Vec<u8>) {
    let is_written = match text.len() {
        4..8 => write_short::<4>(text, after, out),
        8..16 => write_short::<8>(text, after, out),
        16..=32 => write_short::<16>(text, after, out),
        2..4 => write_short::<2>(text, after, out),
        _ => false,
    };
    if !is_written {
        write_any(text, out);
        out.push(after);
    }
}

/// Most strings are short, and a call to copy one would cost more than the copy. So one of `N` to
/// `2 * N` bytes is laid over a block of quotes as its two ends, unless it needs an escape.
#[inline(always)]
fn write_short<const N: usize>(text: &[u8], after: u8, out: &mut Vec<u8>) -> bool {
    let ends = text.first_chunk::<N>().zip(text.last_chunk::<N>());
    let Some((head, tail)) = ends.filter(|(head, tail)| are_plain(head, tail)) else {
        return false;
    };
    let (start, end) = (out.len(), 1 + text.len());
    out.extend_from_slice(&[b'"'; 35][..2 * N + 3]);
    let room = &mut out[start..][..2 * N + 3];
    room[1..][..N].copy_from_slice(head);
    room[end - N..end].copy_from_slice(tail);
    room[end + 1] = after;
    out.truncate(start + end + 2);
    true
}

/// Ends an array or object whose members each end in a comma.
#[inline]
pub(crate) fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

#[inline(always)]
pub(crate) fn write_str(text: &str, out: &mut Vec<u8>) {
    write_utf8(text.as_bytes(), out);
}

/// Appends a string, from bytes that the caller knows to be UTF-8.
pub(crate) fn write_utf8(text: &[u8], out: &mut Vec<u8>) {
    // The quick way for short strings always writes a byte after them.
    write_utf8_and(text, b',', out);
    out.pop();
}

fn write_any(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while !text.is_empty() {
        let (plain, rest) = text.split_at(plain_prefix(text));
        out.extend_from_slice(plain);
        text = rest;
        if let Some(special) = text.split_off_first() {
            write_escape(*special, out);
        }
    }
    out.push(b'"');
}

fn write_escape(byte: u8, out: &mut Vec<u8>) {
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        b'\n' => out.extend_from_slice(b"\\n"),
        b'\r' => out.extend_from_slice(b"\\r"),
        b'\t' => out.extend_from_slice(b"\\t"),
        _ => out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
    }
}

#[inline]
pub(crate) fn write_integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub(crate) fn write_float(number: f64, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = match number {
        f64::INFINITY => "\"Infinity\"",
        f64::NEG_INFINITY => "\"-Infinity\"",
        _ if number.is_nan() => "\"NaN\"",
        _ => buffer.format_finite(number),
    };
    out.extend_from_slice(text.as_bytes());
}

/// Appends `instant` in UTC, with 0, 3, 6 or 9 digits of a second.
pub(crate) fn write_timestamp(instant: Timestamp, out: &mut Vec<u8>) {
    let time = Offset::UTC.to_datetime(instant);
    let nanos = time.subsec_nanosecond();
    let digits = fraction_digits(nanos);
    if time.year() < 0 {
        return write_str(&format!("{instant:.digits$}"), out);
    }
    // Filling in a template costs a fraction of what `Display` does, and every event has a time.
    let mut text = *b"\"0000-00-00T00:00:00.000000000Z\"";
    let year = time.year().unsigned_abs();
    let parts = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    text[1..3].copy_from_slice(&two_digits((year / 100).into()));
    text[3..5].copy_from_slice(&two_digits((year % 100).into()));
    for (part, at) in parts.into_iter().zip([6, 9, 12, 15, 18]) {
        text[at..at + 2].copy_from_slice(&two_digits(part.unsigned_abs().into()));
    }
    match digits {
        0 => {}
        3 => fill_digits(&mut text[21..24], nanos / 1_000_000),
        _ => fill_digits(&mut text[21..30], nanos),
    }
    let length = if digits == 0 { 20 } else { 21 + digits };
    text[length..length + 2].copy_from_slice(b"Z\"");
    // Copying a fixed length needs no call, and what is too much is cut off again.
    let end = out.len() + length + 2;
    out.extend_from_slice(&text);
    out.truncate(end);
}

/// `number` must be below 100.
#[inline(always)]
fn two_digits(number: usize) -> [u8; 2] {
    const PAIRS: [[u8; 2]; 128] = {
        let (mut pairs, mut index) = ([[0; 2]; 128], 0);
        while index < 100 {
            pairs[index as usize] = [b'0' + index / 10, b'0' + index % 10];
            index += 1;
        }
        pairs
    };
    PAIRS[number % PAIRS.len()]
}

#[inline]
fn fill_digits(digits: &mut [u8], number: i32) {
    let mut number = number.unsigned_abs();
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}
