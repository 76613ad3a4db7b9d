//! Logical types: what a plain value stands for.

use std::mem;

use bytes::Bytes;
use jiff::{SignedDuration, civil::Time};
use num_bigint::{BigInt, Sign};

use super::{
    cursor::Cursor,
    schema_support::{EPOCH, clock_text, instant},
};
use crate::event::{Object, Text, Value};

/// Over 1,200 digits. Writing a number takes time in the square of its length.
const MAX_DECIMAL_BYTES: usize = 512;

/// PostgreSQL's largest declared scale; most databases stop at 38.
const MAX_SCALE: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Logical {
    Decimal { scale: i64 },
    BigDecimal,
    Uuid,
    Date,
    Time(Unit),
    Timestamp(Unit),
    LocalTimestamp(Unit),
    Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Logical {
    /// Whether a reader of this type can take what was `written`. A time may change its unit.
    pub(super) fn accepts(self, written: Self) -> bool {
        match (self, written) {
            (Self::Decimal { scale }, Self::Decimal { scale: other }) => scale == other,
            _ => mem::discriminant(&self) == mem::discriminant(&written),
        }
    }

    /// What `plain` stands for, unless it is text already or out of this type's range.
    pub(super) fn apply(self, plain: &Value) -> Option<Value> {
        match (self, plain) {
            (Self::Decimal { scale }, Value::Bytes(unscaled)) => decimal(unscaled, scale),
            (Self::BigDecimal, Value::Bytes(bytes)) => big_decimal(bytes),
            (Self::Uuid, Value::Bytes(bytes)) => uuid(bytes),
            (Self::Duration, Value::Bytes(bytes)) => Some(duration(bytes)),
            (Self::Date, Value::Int(days)) => {
                let elapsed = SignedDuration::from_secs(days.checked_mul(86_400)?);
                Some(EPOCH.checked_add(elapsed).ok()?.date().to_string().into())
            }
            (Self::Time(unit), Value::Int(count)) => {
                let time = Time::midnight().checked_add(unit.times(*count)).ok()?;
                Some(clock_text(time, time.subsec_nanosecond()).into())
            }
            (Self::Timestamp(unit), Value::Int(count)) => instant(unit.times(*count)),
            (Self::LocalTimestamp(unit), Value::Int(count)) => {
                let time = EPOCH.checked_add(unit.times(*count)).ok()?;
                Some(clock_text(time, time.subsec_nanosecond()).into())
            }
            _ => None,
        }
    }
}

impl Unit {
    fn times(self, count: i64) -> SignedDuration {
        match self {
            Self::Millis => SignedDuration::from_millis(count),
            Self::Micros => SignedDuration::from_micros(count),
            Self::Nanos => SignedDuration::from_nanos(count),
        }
    }
}

fn decimal(unscaled: &[u8], scale: i64) -> Option<Value> {
    if unscaled.len() > MAX_DECIMAL_BYTES || scale.unsigned_abs() > MAX_SCALE {
        return None;
    }
    let number = BigInt::from_signed_bytes_be(unscaled);
    let sign = if number.sign() == Sign::Minus { "-" } else { "" };
    let places = scale.unsigned_abs() as usize;
    let text = if scale > 0 {
        let digits = format!("{:01$}", number.magnitude(), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        format!("{sign}{whole}.{fraction}")
    } else if number.sign() == Sign::NoSign {
        "0".into()
    } else {
        format!("{number}{}", "0".repeat(places))
    };
    Some(text.into())
}

fn big_decimal(bytes: &Bytes) -> Option<Value> {
    let mut input = Cursor::new(bytes, 0);
    let (unscaled, scale) = (input.bytes().ok()?, input.long().ok()?);
    input.end().ok()?;
    decimal(&unscaled, scale)
}

fn uuid(bytes: &[u8]) -> Option<Value> {
    let hex = const_hex::encode(<[u8; 16]>::try_from(bytes).ok()?);
    Some([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into())
}

fn duration(bytes: &[u8]) -> Value {
    let names = ["months", "days", "milliseconds"].map(Text::from_static);
    let counts = bytes.as_chunks().0.iter().map(|count| u32::from_le_bytes(*count).into());
    Object::from_unique(names.into_iter().zip(counts).collect()).into()
}
