//! Logical types: what a plain value stands for.

use bytes::Bytes;
use jiff::{SignedDuration, civil::Time};
use num_bigint::{BigInt, Sign};
use serde_json::Value as Json;

use super::{
    cursor::Cursor,
    plan::Node,
    schema_support::{EPOCH, clock_text, instant},
};
use crate::event::{Object, Text, Value};

/// Over 1,200 digits. Writing a number takes time in the square of its length.
const MAX_DECIMAL_BYTES: usize = 512;

/// PostgreSQL's largest declared scale; most databases stop at 38.
const MAX_SCALE: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Logical {
    Decimal { precision: i64, scale: i64 },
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
    /// The logical type that `schema` gives to `plain`. Avro ignores an unknown or invalid one.
    pub(super) fn of(schema: &Json, plain: &Node) -> Option<Self> {
        Some(match (schema["logicalType"].as_str()?, plain) {
            ("decimal", Node::Bytes | Node::Fixed(_)) => {
                let scale = schema.get("scale").map_or(Some(0), Json::as_i64)?;
                let precision = schema["precision"].as_i64()?;
                (0..=precision).contains(&scale).then_some(Self::Decimal { precision, scale })?
            }
            ("big-decimal", Node::Bytes) => Self::BigDecimal,
            ("uuid", Node::String | Node::Bytes | Node::Fixed(16)) => Self::Uuid,
            ("date", Node::Int) => Self::Date,
            ("time-millis", Node::Int) => Self::Time(Unit::Millis),
            ("time-micros", Node::Long) => Self::Time(Unit::Micros),
            ("timestamp-millis", Node::Long) => Self::Timestamp(Unit::Millis),
            ("timestamp-micros", Node::Long) => Self::Timestamp(Unit::Micros),
            ("timestamp-nanos", Node::Long) => Self::Timestamp(Unit::Nanos),
            ("local-timestamp-millis", Node::Long) => Self::LocalTimestamp(Unit::Millis),
            ("local-timestamp-micros", Node::Long) => Self::LocalTimestamp(Unit::Micros),
            ("local-timestamp-nanos", Node::Long) => Self::LocalTimestamp(Unit::Nanos),
            ("duration", Node::Fixed(12)) => Self::Duration,
            _ => return None,
        })
    }

    /// What `plain` stands for, unless it is text already or out of this type's range.
    pub(super) fn apply(self, plain: &Value) -> Option<Value> {
        match (self, plain) {
            (Self::Decimal { scale, .. }, Value::Bytes(unscaled)) => decimal(unscaled, scale),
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
