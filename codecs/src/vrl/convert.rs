//! Our values to VRL's, and back.
//!
//! VRL has no unsigned integers, no NaN and no binary type, and it sorts the names of an object. So
//! a program sees such values as the text that the `json` encoding writes, and on the way back,
//! whatever it left alone is taken from the original.

use chrono::{DateTime, Utc};
use vrl::{
    prelude::NotNan,
    value::{ObjectMap, Value as VrlValue},
};

use super::budget::{Limit, OBJECT_BYTES, VALUE_BYTES, within_memory};
use crate::{
    decoder::{DecodeError, Events, MAX_DEPTH},
    event::{Object, Text, Timestamp, Value},
};

const NANOS: i128 = 1_000_000_000;

/// Makes VRL's values, within the limit on a program's memory.
#[derive(Default)]
pub(super) struct ToVrl {
    /// About how much memory those take so far.
    bytes: usize,
}

impl ToVrl {
    pub(super) fn object(&mut self, object: &Object) -> Result<ObjectMap, Limit> {
        self.bytes += if object.is_empty() { 0 } else { OBJECT_BYTES };
        let mut members = ObjectMap::new();
        for (name, value) in object.iter() {
            self.bytes += name.len();
            members.insert(name.as_str().into(), self.value(value)?);
        }
        Ok(members)
    }

    /// Adds a member to `object`. Text is moved, which saves counting its references.
    pub(super) fn add(
        &mut self,
        name: &str,
        value: Value,
        object: &mut ObjectMap,
    ) -> Result<(), Limit> {
        self.bytes += name.len() + VALUE_BYTES;
        let value = match value {
            Value::Text(text) => VrlValue::String(text.0),
            other => scalar(&other),
        };
        object.insert(name.into(), value);
        within_memory(self.bytes)
    }

    pub(super) fn value(&mut self, value: &Value) -> Result<VrlValue, Limit> {
        self.bytes += VALUE_BYTES;
        within_memory(self.bytes)?;
        Ok(match value {
            Value::Object(object) => self.object(object)?.into(),
            Value::Array(elements) => {
                VrlValue::Array(elements.iter().map(|it| self.value(it)).collect::<Result<_, _>>()?)
            }
            other => scalar(other),
        })
    }
}

pub(super) fn scalar(value: &Value) -> VrlValue {
    let as_text = || VrlValue::String(value.to_text().0);
    match *value {
        Value::Null => VrlValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => number.into(),
        Value::Float(number) => NotNan::new(number).map_or_else(|_| as_text(), VrlValue::Float),
        Value::Timestamp(time) => {
            let nanos = time.as_nanosecond();
            let (seconds, nanos) = (nanos.div_euclid(NANOS) as i64, nanos.rem_euclid(NANOS) as u32);
            DateTime::from_timestamp(seconds, nanos).map_or_else(as_text, VrlValue::Timestamp)
        }
        _ => as_text(),
    }
}

/// Whether `result` is what [`ToVrl`] makes of `original`.
pub(super) fn is_unchanged(result: &VrlValue, original: &Value) -> bool {
    match (result, original) {
        (VrlValue::Object(members), Value::Object(object)) => {
            let is_kept = |(name, original): (&Text, _)| {
                members.get(name).is_some_and(|result| is_unchanged(result, original))
            };
            members.len() == object.len() && object.iter().all(is_kept)
        }
        (VrlValue::Array(results), Value::Array(originals)) => {
            let mut pairs = results.iter().zip(originals);
            results.len() == originals.len() && pairs.all(|(a, b)| is_unchanged(a, b))
        }
        (_, Value::Object(_) | Value::Array(_)) => false,
        (_, Value::Text(text)) => result.as_bytes().is_some_and(|bytes| bytes == text.as_bytes()),
        _ => *result == scalar(original),
    }
}

/// Makes our values, within the limits of the message.
pub(super) struct FromVrl<'a, 'b>(pub &'a mut Events<'b>);

impl FromVrl<'_, '_> {
    /// `original` is what stood in the same place before the program ran.
    pub(super) fn value(
        &mut self,
        value: VrlValue,
        original: Option<&Value>,
        depth: usize,
    ) -> Result<Value, DecodeError> {
        if let Some(original) = original.filter(|original| is_unchanged(&value, original)) {
            return Ok(original.clone());
        }
        Ok(match value {
            VrlValue::Null => Value::Null,
            VrlValue::Boolean(value) => value.into(),
            VrlValue::Integer(value) => value.into(),
            VrlValue::Float(value) => value.into_inner().into(),
            VrlValue::Bytes(bytes) => self.text(Text::repair(bytes).0)?.into(),
            VrlValue::String(text) => self.text(Text(text))?.into(),
            VrlValue::Regex(regex) => regex.as_str().into(),
            VrlValue::Timestamp(time) => timestamp(time),
            VrlValue::Array(_) | VrlValue::Object(_) if depth == MAX_DEPTH => {
                return Err(DecodeError::TooDeep);
            }
            VrlValue::Array(elements) => {
                self.0.reserve(elements.len() * size_of::<Value>())?;
                let mut originals = original.and_then(Value::as_array).unwrap_or_default().iter();
                let mut values = Vec::with_capacity(elements.len());
                for element in elements {
                    values.push(self.value(element, originals.next(), depth + 1)?);
                }
                values.into()
            }
            VrlValue::Object(members) => {
                self.object(members, original.and_then(Value::as_object), depth)?.into()
            }
        })
    }

    /// The names that `original` has too keep its order, and the new ones follow.
    pub(super) fn object(
        &mut self,
        mut members: ObjectMap,
        original: Option<&Object>,
        depth: usize,
    ) -> Result<Object, DecodeError> {
        self.0.reserve(members.len() * size_of::<(Text, Value)>())?;
        let mut entries = Vec::with_capacity(members.len());
        for (name, original) in original.into_iter().flat_map(Object::iter) {
            if let Some(value) = members.remove(name) {
                entries.push((name.clone(), self.value(value, Some(original), depth + 1)?));
            }
        }
        for (name, value) in members {
            let name = self.text(String::from(name).into())?;
            entries.push((name, self.value(value, None, depth + 1)?));
        }
        Ok(Object::from_unique(entries))
    }

    fn text(&mut self, text: Text) -> Result<Text, DecodeError> {
        self.0.reserve(text.len())?;
        Ok(text)
    }
}

/// A time beyond the year 9999 stays text.
fn timestamp(time: DateTime<Utc>) -> Value {
    // chrono writes a leap second as a fraction above 1.
    let nanos = time.timestamp_subsec_nanos() % 1_000_000_000;
    Timestamp::new(time.timestamp(), nanos.cast_signed())
        .map_or_else(|_| format!("{time:?}").into(), Value::Timestamp)
}

/// An array is one event for each element.
pub(super) fn events_of(result: VrlValue) -> Vec<VrlValue> {
    match result {
        VrlValue::Array(elements) => elements,
        single => vec![single],
    }
}
