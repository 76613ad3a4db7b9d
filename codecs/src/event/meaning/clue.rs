//! The value of a field that may say something about its log, in any of a log's forms.

use std::borrow::Cow;

use serde::Deserialize;

use crate::{
    event::{Borrowed, Timestamp, Value},
    scan::digit_prefix,
};

/// The most digits that always fit in a `u64`.
const MAX_DIGITS: usize = 19;

#[derive(Clone, Copy)]
pub(crate) enum Clue<'a> {
    /// Text that starts with a valid JSON value.
    Json(&'a [u8]),
    Value(&'a Value),
    Borrowed(&'a Borrowed<'a>),
}

pub(super) enum Scalar<'a> {
    Text(Cow<'a, str>),
    Int(i64),
    /// Any other number, as it is written.
    Decimal(Cow<'a, str>),
    Timestamp(Timestamp),
}

impl<'a> Clue<'a> {
    #[inline]
    pub(super) fn scalar(self) -> Option<Scalar<'a>> {
        Some(match self {
            Self::Json(json) => return Scalar::of_json(json.trim_ascii_start()),
            Self::Value(Value::Text(text)) => Scalar::Text(text.as_str().into()),
            Self::Borrowed(Borrowed::Text(text)) => Scalar::Text(Cow::Borrowed(text)),
            Self::Value(Value::Int(number)) | Self::Borrowed(Borrowed::Int(number)) => {
                Scalar::Int(*number)
            }
            Self::Value(Value::Timestamp(time)) | Self::Borrowed(Borrowed::Timestamp(time)) => {
                Scalar::Timestamp(*time)
            }
            Self::Value(Value::Float(number)) => {
                Scalar::Decimal(zmij::Buffer::new().format(*number).to_owned().into())
            }
            Self::Borrowed(Borrowed::Owned(value)) => return Self::Value(value).scalar(),
            _ => return None,
        })
    }

    /// The member with this name, if the value is an object or text that holds one as JSON.
    pub(super) fn member(self, name: &str) -> Option<Scalar<'a>> {
        match self {
            Self::Json(json @ [b'{', ..]) => Self::in_json(json, name)?.scalar(),
            Self::Value(Value::Object(object)) => Self::Value(object.get(name)?).scalar(),
            Self::Borrowed(Borrowed::Object(members)) => {
                Self::Borrowed(&members.iter().find(|(own, _)| *own == name)?.1).scalar()
            }
            _ => {
                let text = self.scalar()?.text().filter(|text| text.starts_with('{'))?;
                Clue::in_json(text.as_bytes(), name)?.scalar().map(Scalar::into_owned)
            }
        }
    }
}

impl<'a> Scalar<'a> {
    /// The text, unless it is empty.
    #[inline]
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub(super) fn integer(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    #[inline]
    fn of_json(json: &'a [u8]) -> Option<Self> {
        let (digits, rest) = json.split_at(digit_prefix(json));
        Some(match (digits.len(), rest.first()) {
            (0, Some(b'"')) => {
                let end = 1 + memchr::memchr2(b'"', b'\\', &json[1..])?;
                Self::Text(match json[end] {
                    b'"' => str::from_utf8(&json[1..end]).ok()?.into(),
                    _ => Cow::deserialize(&mut serde_json::Deserializer::from_slice(json)).ok()?,
                })
            }
            (0, Some(b'-')) | (1.., Some(b'.' | b'e' | b'E')) => {
                let number = json.split(|byte| b",} \t\r\n".contains(byte)).next()?;
                Self::Decimal(str::from_utf8(number).ok()?.into())
            }
            (1..=MAX_DIGITS, _) => Self::Int(integer(digits).try_into().ok()?),
            _ => return None,
        })
    }

    fn into_owned(self) -> Scalar<'static> {
        match self {
            Self::Text(text) => Scalar::Text(text.into_owned().into()),
            Self::Int(number) => Scalar::Int(number),
            Self::Decimal(text) => Scalar::Decimal(text.into_owned().into()),
            Self::Timestamp(time) => Scalar::Timestamp(time),
        }
    }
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
