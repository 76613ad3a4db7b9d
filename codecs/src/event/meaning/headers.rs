//! Logs that a producer puts in a message's headers, wholly or in part.

use crate::event::{
    Metadata, Object, Text, Value,
    producers::{Headers, PRODUCERS, Producer},
};

/// What a message's headers add to each of its logs.
#[derive(Debug)]
pub(crate) struct InHeaders {
    /// Only the headers that the producer defines, since others may hold credentials.
    pub fields: Object,
    /// If the body is an array of this many elements, it is one log that has them under these names.
    pub elements: &'static [&'static str],
}

impl InHeaders {
    pub(crate) fn of(message: &Metadata) -> Option<Self> {
        PRODUCERS.iter().find_map(|producer| {
            Some(Self { fields: fields(producer, message)?, elements: producer.elements })
        })
    }
}

fn fields(producer: &Producer, Metadata { headers, properties, .. }: &Metadata) -> Option<Object> {
    match producer.headers {
        Headers::None => None,
        Headers::Named(names) => {
            producer.marks.iter().all(|mark| headers.get(mark).is_some()).then_some(())?;
            let field = |name: &&'static str| {
                let value = headers.get(name).or(properties.get(name))?;
                (*value != Value::Null).then(|| (Text::from_static(name), as_text(value)))
            };
            Some(Object::from_unique(names.iter().filter_map(field).collect()))
        }
        Headers::Prefixed { prefixes, only, mark, object } => {
            // Most messages lack the mark, and are ruled out with no allocation.
            let ends_in_mark = |name: &Text| {
                name.get(name.len().saturating_sub(mark.len())..)
                    .is_some_and(|end| end.eq_ignore_ascii_case(mark))
            };
            headers.iter().any(|(name, _)| ends_in_mark(name)).then_some(())?;
            let member = |(name, value): (&Text, &Value)| {
                let start = |prefix: &&str| {
                    name.get(..prefix.len()).filter(|start| start.eq_ignore_ascii_case(prefix))
                };
                let name = name[prefixes.iter().find_map(start)?.len()..].to_ascii_lowercase();
                (only.is_empty() || only.contains(&&*name)).then(|| (name, as_text(value)))
            };
            let members = Object::from_iter(headers.iter().filter_map(member));
            members.get(mark).is_some().then(|| Object::from_iter([(object, members)]))
        }
    }
}

/// Several clients write text as a byte array.
fn as_text(value: &Value) -> Value {
    match value {
        Value::Bytes(bytes) if let Ok(text) = Text::from_utf8(bytes.clone()) => text.into(),
        other => other.clone(),
    }
}
