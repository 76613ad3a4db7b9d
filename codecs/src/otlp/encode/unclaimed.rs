use std::collections::HashSet;

use crate::event::{Object, Text, Timestamp, Value, free_name};

/// Fields that may have any type. One is taken only if it has the type that OTLP needs, so all
/// that found no place is left to become attributes.
pub(super) struct UnclaimedFields(Vec<(Text, Value)>);

impl UnclaimedFields {
    pub(super) fn new(fields: &Object) -> Self {
        Self(fields.entries().to_vec())
    }

    pub(super) fn take<T>(
        &mut self,
        name: &str,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Option<T> {
        let position = self.0.iter().position(|(present, _)| present == name)?;
        let converted = convert(&self.0[position].1)?;
        self.0.remove(position);
        Some(converted)
    }

    pub(super) fn text(&mut self, name: &str) -> Text {
        let text = |value: &Value| match value {
            Value::Text(text) => Some(text.clone()),
            _ => None,
        };
        self.take(name, text).unwrap_or_default()
    }

    pub(super) fn number(&mut self, name: &str) -> u32 {
        self.take(name, |value| value.as_u64()?.try_into().ok()).unwrap_or_default()
    }

    pub(super) fn object(&mut self, name: &str) -> Object {
        self.take(name, |value| value.as_object().cloned()).unwrap_or_default()
    }

    /// An instant within OTLP's range, typed or in RFC 3339.
    pub(super) fn time(&mut self, name: &str) -> Option<Timestamp> {
        self.take(name, |value| {
            let time = match value {
                Value::Timestamp(time) => *time,
                other => other.as_str()?.parse().ok()?,
            };
            super::common::nanos(time).filter(|nanos| *nanos != 0).map(|_| time)
        })
    }

    /// The field `attributes`, followed by what is left.
    pub(super) fn into_attributes(mut self) -> Object {
        let attributes = self.object("attributes");
        self.after(attributes)
    }

    /// `attributes`, followed by what is left. Fields whose names they have go in `fields`.
    pub(super) fn after(self, attributes: Object) -> Object {
        if self.0.is_empty() {
            return attributes;
        }
        if attributes.is_empty() {
            return Object::from_unique(self.0);
        }
        let taken: HashSet<_> = attributes.iter().map(|(name, _)| name).collect();
        let (clashing, free): (Vec<_>, _) =
            self.0.into_iter().partition(|(name, _)| taken.contains(name));
        let mut all = Object::from_unique([attributes.entries(), &free].concat());
        if !clashing.is_empty() {
            all.insert(free_name("fields", &all), Object::from_unique(clashing));
        }
        all
    }
}
