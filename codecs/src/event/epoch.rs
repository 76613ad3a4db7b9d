//! Times that producers write as a number since 1970, with no unit.

use super::Timestamp;

/// The digits before the point of a time from 2001 to 2286, in seconds, milliseconds, microseconds
/// and nanoseconds. A number of any other size is more likely a duration or a count.
const WHOLE_DIGITS: [usize; 4] = [10, 13, 16, 19];
const NANOSECOND_DIGITS: usize = 19;

/// Reads a decimal number such as `1700000000.125` or `1700000000125`, whose size gives its unit.
/// It works on the digits, because most fractions come out a little off by way of a float.
pub(crate) fn from_epoch(number: &str) -> Option<Timestamp> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if !WHOLE_DIGITS.contains(&whole.len())
        || whole.starts_with('0')
        || !digits.clone().all(|digit| digit.is_ascii_digit())
    {
        return None;
    }
    let digits = digits.chain(std::iter::repeat(b'0')).take(NANOSECOND_DIGITS);
    let nanos = digits.fold(0, |nanos: u64, digit| nanos * 10 + u64::from(digit - b'0'));
    Timestamp::new((nanos / 1_000_000_000).cast_signed(), (nanos % 1_000_000_000) as i32).ok()
}
