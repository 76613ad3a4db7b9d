//! Takes an object apart, field by field.

use super::{Object, Text, Timestamp, Value};

/// The fields that have found no place yet. One is taken only if it has the right type.
pub(crate) struct Remaining(pub Object);

impl Remaining {
    /// What `read` makes of an object, if it takes every field.
    pub(crate) fn whole<T>(value: &Value, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let mut fields = Self(value.as_object()?.clone());
        Some(read(&mut fields)).filter(|_| fields.0.is_empty())
    }

    pub(crate) fn take<T>(
        &mut self,
        name: &str,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Option<T> {
        let converted = convert(self.0.get(name)?)?;
        self.0.remove(name);
        Some(converted)
    }

    pub(crate) fn text(&mut self, name: &str) -> Text {
        self.take(name, |value| value.as_str().map(|_| value.to_text())).unwrap_or_default()
    }

    pub(crate) fn number(&mut self, name: &str) -> u32 {
        self.take(name, |value| value.as_u64()?.try_into().ok()).unwrap_or_default()
    }

    /// An instant that is typed, or is in RFC 3339.
    pub(crate) fn time(&mut self, name: &str) -> Option<Timestamp> {
        self.take(name, Value::to_timestamp)
    }

    pub(crate) fn object(&mut self, name: &str) -> Object {
        self.take(name, |value| value.as_object().cloned()).unwrap_or_default()
    }

    /// An array, if `convert` takes each of its elements.
    pub(crate) fn list<T>(&mut self, name: &str, convert: impl Fn(&Value) -> Option<T>) -> Vec<T> {
        self.take(name, |list| list.as_array()?.iter().map(convert).collect()).unwrap_or_default()
    }
}

impl Value {
    pub(crate) fn to_timestamp(&self) -> Option<Timestamp> {
        if let Self::Timestamp(time) = self { Some(*time) } else { self.as_str()?.parse().ok() }
    }
}
