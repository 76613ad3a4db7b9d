//! A program's result as events.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use vrl::value::Value as VrlValue;

use crate::{
    decoder::{DecodeError, Events, MAX_DEPTH, raw_copies::RawCopies},
    event::{Event, Log, Object, Text, Timestamp, Value},
};

/// An array is one event for each element, and what is not an object is a log's `message`.
pub(super) fn push_events(
    result: VrlValue,
    frame: &Bytes,
    frame_is_text: bool,
    events: &mut Events,
) -> Result<(), DecodeError> {
    let results = match result {
        VrlValue::Array(elements) => elements,
        single => vec![single],
    };
    let mut copies = RawCopies::of(frame);
    for result in results {
        let mut converter = Converter { events, frame_is_text, repaired: false };
        let log = Log::from_value(converter.value(result, 0)?);
        let repaired = converter.repaired;
        let mut event = Event::new(log, events.metadata().clone());
        if repaired {
            copies.attach(&mut event);
        }
        events.push_event(event)?;
    }
    Ok(())
}

struct Converter<'a, 'b> {
    events: &'a mut Events<'b>,
    frame_is_text: bool,
    /// Whether any text has lost bytes to U+FFFD.
    repaired: bool,
}

impl Converter<'_, '_> {
    fn value(&mut self, value: VrlValue, depth: usize) -> Result<Value, DecodeError> {
        Ok(match value {
            VrlValue::Null => Value::Null,
            VrlValue::Boolean(value) => value.into(),
            VrlValue::Integer(value) => value.into(),
            VrlValue::Float(value) => value.into_inner().into(),
            VrlValue::Bytes(bytes) => self.text(bytes)?.into(),
            VrlValue::String(text) => self.text(text.into_bytes())?.into(),
            VrlValue::Regex(regex) => regex.as_str().into(),
            VrlValue::Timestamp(time) => timestamp(time),
            VrlValue::Array(_) | VrlValue::Object(_) if depth == MAX_DEPTH => {
                return Err(DecodeError::TooDeep);
            }
            VrlValue::Array(elements) => {
                self.events.reserve(elements.len() * size_of::<Value>())?;
                let mut values = Vec::with_capacity(elements.len());
                for element in elements {
                    values.push(self.value(element, depth + 1)?);
                }
                values.into()
            }
            VrlValue::Object(members) => {
                self.events.reserve(members.len() * size_of::<(Text, Value)>())?;
                let mut entries = Vec::with_capacity(members.len());
                for (name, value) in members {
                    let name = self.text(String::from(name).into())?;
                    entries.push((name, self.value(value, depth + 1)?));
                }
                Object::from_unique(entries).into()
            }
        })
    }

    fn text(&mut self, bytes: Bytes) -> Result<Text, DecodeError> {
        self.events.reserve(bytes.len())?;
        let (text, raw) = Text::repair(bytes);
        // VRL's own functions repair their input too, and leave only the mark.
        self.repaired |= raw.is_some() || (!self.frame_is_text && text.contains('\u{fffd}'));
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
