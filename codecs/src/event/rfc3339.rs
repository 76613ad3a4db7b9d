//! Reads the usual form of RFC 3339. Most logs have such a time, and `jiff`'s parser, which reads
//! many more forms, takes several times as many instructions. The test compares the two.

use jiff::{civil::DateTime, tz::Offset};

use super::Timestamp;

/// Reads `2025-03-04T10:11:12.5Z`, or the same with `+01:00`, and returns what follows it.
/// `None` does not mean that the text is no time, only that it is for `jiff` to read.
#[inline]
pub(crate) fn split_rfc3339(text: &[u8]) -> Option<(Timestamp, &[u8])> {
    let (head, mut rest) = text.split_first_chunk::<19>()?;
    if [head[4], head[7], head[10], head[13], head[16]] != *b"--T::" {
        return None;
    }
    let part = |at: usize| two_digits(head[at], head[at + 1]);
    let year = i16::from(part(0)?) * 100 + i16::from(part(2)?);
    let mut nanos = 0;
    if let [b'.', b'0'..=b'9', ..] = rest {
        rest = &rest[1..];
        let mut scale = 1_000_000_000;
        while let ([digit @ b'0'..=b'9', after @ ..], 10..) = (rest, scale) {
            scale /= 10;
            nanos += i32::from(digit - b'0') * scale;
            rest = after;
        }
    }
    let (offset, rest) = match *rest {
        [b'Z', ref rest @ ..] => (Offset::UTC, rest),
        [sign @ (b'+' | b'-'), a, b, b':', c @ b'0'..=b'5', d, ref rest @ ..] => {
            let seconds = (i32::from(two_digits(a, b)?) * 60 + i32::from(two_digits(c, d)?)) * 60;
            (Offset::from_seconds(if sign == b'-' { -seconds } else { seconds }).ok()?, rest)
        }
        _ => return None,
    };
    let time = DateTime::new(year, part(5)?, part(8)?, part(11)?, part(14)?, part(17)?, nanos);
    Some((offset.to_timestamp(time.ok()?).ok()?, rest))
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<i8> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| (tens * 10 + ones).cast_signed())
}

/// The fewest of 0, 3, 6 and 9 digits that give this fraction of a second exactly.
#[inline]
pub(crate) fn fraction_digits(nanos: i32) -> usize {
    match nanos {
        0 => 0,
        _ if nanos % 1_000_000 == 0 => 3,
        _ if nanos % 1_000 == 0 => 6,
        _ => 9,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_read_is_what_jiff_reads() {
        let samples = [
            "2025-03-04T10:11:12Z",
            "1969-12-31T23:59:59.123456789-05:30",
            "2024-02-29T00:00:00.5+14:00",
        ];
        let (mut rng, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut text = rng.choice(samples).unwrap().as_bytes().to_vec();
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(..text.len());
                text[at] = *rng.choice(b"01234567890123456789-+:.TZ /").unwrap();
            }
            if let Some((time, b"")) = split_rfc3339(&text) {
                let text = str::from_utf8(&text).unwrap();
                assert_eq!(Some(time), text.parse().ok(), "{text}");
                read += 1;
            }
        }
        assert!(read > 5000, "{read}");
    }
}
