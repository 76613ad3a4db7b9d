//! Reads the time of a log that is still JSON text.

use crate::{
    event::{Timestamp, from_decimal_epoch, from_epoch, is_plausible, split_rfc3339, time_of_text},
    scan::digit_prefix,
};

/// The most digits that always fit in a `u64`.
const MAX_DIGITS: usize = 19;

/// The time in the value that `json` starts with, if it is a plausible one. The value is valid.
#[inline(never)]
pub(super) fn read(json: &[u8]) -> Option<Timestamp> {
    let json = json.trim_ascii_start();
    let (digits, rest) = json.split_at(digit_prefix(json));
    let time = match (digits.len(), rest.first()) {
        (0, Some(b'"')) => read_string(&rest[1..]),
        (1.., Some(b'.' | b'e' | b'E')) => read_decimal(json),
        (1..=MAX_DIGITS, _) => from_epoch(integer(digits).try_into().ok()?),
        _ => None,
    };
    time.filter(is_plausible)
}

/// Takes eight digits at a time, since most logs have a time and it has ten or more.
#[inline]
fn integer(digits: &[u8]) -> u64 {
    let (groups, rest) = digits.as_chunks();
    let high = groups.iter().fold(0, |number, group| number * 100_000_000 + eight_digits(*group));
    rest.iter().fold(high, |number, digit| number * 10 + u64::from(digit & 0xf))
}

/// Joins neighbouring digits, then neighbouring pairs, then the two halves.
#[inline]
fn eight_digits(digits: [u8; 8]) -> u64 {
    let ones = u64::from_le_bytes(digits) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let halves = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (halves & 0xffff) * 10_000 + (halves >> 32)
}

fn read_decimal(json: &[u8]) -> Option<Timestamp> {
    let length = json.iter().position(|byte| b",} \t\r\n".contains(byte))?;
    from_decimal_epoch(str::from_utf8(&json[..length]).ok()?)
}

/// `inside` starts after the opening quote.
fn read_string(inside: &[u8]) -> Option<Timestamp> {
    if let Some((time, [b'"', ..])) = split_rfc3339(inside) {
        return Some(time);
    }
    let text = str::from_utf8(&inside[..memchr::memchr(b'"', inside)?]).ok()?;
    if !text.contains('\\') {
        return time_of_text(text);
    }
    // .NET escapes the `+` of an offset, and PHP the slashes of a date.
    time_of_text(&serde_json::from_str::<String>(&format!("\"{text}\"")).ok()?)
}
