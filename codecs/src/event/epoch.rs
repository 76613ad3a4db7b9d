//! Times that producers write as a number since 1970.

use std::ops::Range;

use super::Timestamp;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The years 2000 to 2099, in seconds. A number outside them is more likely a duration or a count.
const PLAUSIBLE_SECONDS: Range<i64> = 946_684_800..4_102_444_800;

/// The unit of a time that is written as a number since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub enum EpochUnit {
    /// Seconds.
    #[serde(rename = "s")]
    Seconds,
    /// Milliseconds.
    #[serde(rename = "ms")]
    Milliseconds,
    /// Microseconds.
    #[serde(rename = "us")]
    Microseconds,
    /// Nanoseconds.
    #[serde(rename = "ns")]
    Nanoseconds,
}

impl EpochUnit {
    /// The unit that the size of `count` implies. It is right for any time from 1974 to 5137.
    #[inline]
    pub fn of(count: i64) -> Self {
        match count.unsigned_abs() {
            ..100_000_000_000 => Self::Seconds,
            100_000_000_000..100_000_000_000_000 => Self::Milliseconds,
            100_000_000_000_000..100_000_000_000_000_000 => Self::Microseconds,
            _ => Self::Nanoseconds,
        }
    }

    /// The instant that is `count` of this unit after 1970, if its year has four digits.
    #[inline]
    pub fn instant(self, count: i64) -> Option<Timestamp> {
        match self {
            Self::Seconds => Timestamp::from_second(count),
            Self::Milliseconds => Timestamp::from_millisecond(count),
            Self::Microseconds => Timestamp::from_microsecond(count),
            Self::Nanoseconds => {
                Timestamp::new(count / NANOS_PER_SECOND, (count % NANOS_PER_SECOND) as i32)
            }
        }
        .ok()
    }

    /// How many digits after the point are whole nanoseconds.
    fn fraction_digits(self) -> usize {
        match self {
            Self::Seconds => 9,
            Self::Milliseconds => 6,
            Self::Microseconds => 3,
            Self::Nanoseconds => 0,
        }
    }
}

/// The instant that `count` means, in the [unit that its size implies](EpochUnit::of).
#[inline]
pub fn from_epoch(count: i64) -> Option<Timestamp> {
    EpochUnit::of(count).instant(count)
}

/// Like [`from_epoch`], for text such as `1700000000.125` or `1.700000000125E9`. It works on the
/// digits, because most fractions come out a little off by way of a float.
pub(crate) fn from_decimal_epoch(number: &str) -> Option<Timestamp> {
    let (sign, number) = number.strip_prefix('-').map_or((1, number), |number| (-1, number));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let point = whole.len().cast_signed() + isize::from(exponent.parse::<i8>().ok()?);
    // The exponent may move the point past either end of the digits.
    let zeros = std::iter::repeat(b'0');
    let mut digits = zeros.clone().take(point.min(0).unsigned_abs()).chain(digits).chain(zeros);
    let mut next_number = |length| {
        digits.by_ref().take(length).try_fold(0_i64, |number, digit| {
            number.checked_mul(10)?.checked_add(sign * i64::from(digit - b'0'))
        })
    };
    let count = next_number(point.max(0).unsigned_abs())?;
    let unit = EpochUnit::of(count);
    let nanos = jiff::SignedDuration::from_nanos(next_number(unit.fraction_digits())?);
    unit.instant(count)?.checked_add(nanos).ok()
}

/// Whether a field that may or may not be a time is one, given that it reads as `time`.
#[inline]
pub(crate) fn is_plausible(time: &Timestamp) -> bool {
    PLAUSIBLE_SECONDS.contains(&time.as_second())
}

/// The latest time that a log can have, if its message was `sent` then. The clock or time zone of
/// its sender may put it a week ahead. A time before 2000 is a counter or an unset clock.
pub(crate) fn latest_time(sent: Timestamp) -> Timestamp {
    let sent = if sent.as_second() >= PLAUSIBLE_SECONDS.start { sent } else { Timestamp::now() };
    sent.checked_add(jiff::SignedDuration::from_hours(7 * 24)).unwrap_or(sent)
}
