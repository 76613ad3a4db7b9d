//! Attributes, values, ids and times.

use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, KeyValue, KeyValueList, any_value::Value as Any,
};

use super::Inexpressible;
use crate::event::{Object, Timestamp, Value};
pub(super) use crate::event::{SPAN_ID_DIGITS, TRACE_ID_DIGITS};

pub(super) fn attributes(object: &Object) -> Vec<KeyValue> {
    object.iter().map(|(name, value)| attribute(name, value)).collect()
}

pub(super) fn attribute(name: &str, value: &Value) -> KeyValue {
    KeyValue { key: name.into(), value: Some(any_value(value)), ..KeyValue::default() }
}

pub(super) fn pair(name: &str, value: Any) -> KeyValue {
    KeyValue {
        key: name.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

pub(super) fn any_value(value: &Value) -> AnyValue {
    let value = match value {
        Value::Null => return AnyValue::default(),
        Value::Text(text) => Any::StringValue(text.as_str().into()),
        // OTLP has no type that holds these exactly.
        Value::UInt(_) | Value::Timestamp(_) => Any::StringValue(value.to_text().as_str().into()),
        Value::Bool(flag) => Any::BoolValue(*flag),
        Value::Int(number) => Any::IntValue(*number),
        Value::Float(number) => Any::DoubleValue(*number),
        Value::Array(elements) => {
            Any::ArrayValue(ArrayValue { values: elements.iter().map(any_value).collect() })
        }
        Value::Object(object) => Any::KvlistValue(KeyValueList { values: attributes(object) }),
        Value::Bytes(bytes) => Any::BytesValue(bytes.to_vec()),
    };
    AnyValue { value: Some(value) }
}

/// Nanoseconds since 1970, where 0 means unknown.
pub(super) fn time(time: Option<Timestamp>) -> Result<u64, Inexpressible> {
    time.map_or(Ok(0), |time| nanos(time).ok_or(Inexpressible::Time))
}

pub(super) fn nanos(time: Timestamp) -> Option<u64> {
    time.as_nanosecond().try_into().ok()
}

/// The bytes of an id that is given in hex.
pub(super) fn id(field: &'static str, hex: &str) -> Result<Vec<u8>, Inexpressible> {
    let digits = if field == "trace_id" { TRACE_ID_DIGITS } else { SPAN_ID_DIGITS };
    const_hex::decode(hex).or(Err(Inexpressible::Id { field, digits }))
}

pub(super) fn is_id(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
