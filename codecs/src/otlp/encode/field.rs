//! A log's field that borrows its name and its text.
//!
//! prost's `KeyValue` owns both, and works out its length again for each message around it. That was
//! half the cost of sending a JSON log, so this one is written directly. Any value but text is still
//! prost's, and the tests read the result with the official types.

use std::borrow::Cow;

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value::Value as Any};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint, encoded_len_varint},
};

use super::common::any_value;
use crate::event::Value;

/// The numbers of `KeyValue.key`, `KeyValue.value` and `AnyValue.string_value`.
const KEY: u32 = 1;
const VALUE: u32 = 2;
const STRING_VALUE: u32 = 1;

pub(super) struct Field<'a> {
    pub name: Cow<'a, str>,
    pub value: FieldValue<'a>,
    /// Whether it has a place of its own in the record, and so is no attribute.
    pub is_claimed: bool,
}

pub(super) enum FieldValue<'a> {
    Text(Cow<'a, str>),
    Other(AnyValue),
}

impl<'a> Field<'a> {
    #[inline]
    pub(super) fn new(name: impl Into<Cow<'a, str>>, value: impl Into<FieldValue<'a>>) -> Self {
        Self { name: name.into(), value: value.into(), is_claimed: false }
    }

    /// What [`write`](Self::write) adds.
    #[inline]
    pub(super) fn encoded_len(&self) -> usize {
        with_header(with_header(self.name.len()) + with_header(self.value.content_len()))
    }

    /// Writes a `KeyValue` as the field `number` of its message.
    #[inline]
    pub(super) fn write(&self, number: u32, out: &mut Vec<u8>) {
        let value_len = self.value.content_len();
        write_header(number, with_header(self.name.len()) + with_header(value_len), out);
        write_header(KEY, self.name.len(), out);
        out.extend_from_slice(self.name.as_bytes());
        write_header(VALUE, value_len, out);
        self.value.write_content(out);
    }
}

impl FieldValue<'_> {
    /// The length of the `AnyValue`.
    #[inline]
    pub(super) fn content_len(&self) -> usize {
        match self {
            Self::Text(text) => with_header(text.len()),
            Self::Other(value) => value.encoded_len(),
        }
    }

    #[inline]
    pub(super) fn write_content(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => {
                write_header(STRING_VALUE, text.len(), out);
                out.extend_from_slice(text.as_bytes());
            }
            Self::Other(value) => value.encode_raw(out),
        }
    }
}

/// The length of a field with this much content, whose number is below 16.
#[inline]
pub(super) fn with_header(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

/// Writes the tag and the length of a string or a message.
#[inline]
pub(super) fn write_header(number: u32, length: usize, out: &mut Vec<u8>) {
    if let (..16, ..0x80) = (number, length) {
        return out.extend_from_slice(&[
            (number as u8) << 3 | WireType::LengthDelimited as u8,
            length as u8,
        ]);
    }
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

impl<'a> From<Cow<'a, str>> for FieldValue<'a> {
    #[inline]
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text(text)
    }
}

impl From<Any> for FieldValue<'_> {
    #[inline]
    fn from(value: Any) -> Self {
        Self::Other(AnyValue { value: Some(value) })
    }
}

impl<'a> From<&'a Value> for FieldValue<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        value.as_str().map_or_else(|| Self::Other(any_value(value)), |text| Self::Text(text.into()))
    }
}

impl<'a> From<&'a KeyValue> for Field<'a> {
    #[inline]
    fn from(pair: &'a KeyValue) -> Self {
        match &pair.value {
            Some(AnyValue { value: Some(Any::StringValue(text)) }) => {
                Self::new(&pair.key, Cow::from(text))
            }
            other => Self::new(&pair.key, FieldValue::Other(other.clone().unwrap_or_default())),
        }
    }
}

impl From<FieldValue<'_>> for AnyValue {
    fn from(value: FieldValue<'_>) -> Self {
        match value {
            FieldValue::Text(text) => Self { value: Some(Any::StringValue(text.into())) },
            FieldValue::Other(value) => value,
        }
    }
}

impl From<Field<'_>> for KeyValue {
    fn from(field: Field<'_>) -> Self {
        Self { key: field.name.into(), value: Some(field.value.into()), ..Self::default() }
    }
}
