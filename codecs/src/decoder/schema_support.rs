//! What the binary codecs have in common, most of which follow a schema.

use std::{collections::BTreeSet, fmt::Display, fs, io, path::Path};

use bytes::Bytes;
use jiff::{SignedDuration, civil::DateTime};
use parking_lot::Mutex;

use crate::{
    decoder::{DecodeError, Events, raw_copies::RawCopies},
    event::{Event, Log, Object, Text, Timestamp, Value, fraction_digits},
};

/// The memory of one field of an object.
pub(crate) const ENTRY_BYTES: usize = size_of::<(Text, Value)>();

pub(crate) const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Makes logs of the values of one frame.
pub(crate) struct Logs<'a> {
    copies: RawCopies<'a>,
}

impl<'a> Logs<'a> {
    #[inline]
    pub(crate) fn of(frame: &'a Bytes) -> Self {
        Self { copies: RawCopies::of(frame) }
    }

    /// As in JSON, an object is a log, an array is one for each element, and any other value is a
    /// log's `message`. If the value is `lossy`, the logs carry the exact frame.
    #[inline]
    pub(crate) fn push(
        &mut self,
        value: Value,
        lossy: bool,
        events: &mut Events,
    ) -> Result<(), DecodeError> {
        match value {
            Value::Array(elements)
                if let names @ [_, ..] = events.element_names()
                    && names.len() == elements.len() =>
            {
                let fields = Object::from_iter(names.iter().copied().zip(elements));
                self.push_one(fields.into(), lossy, events)
            }
            Value::Array(elements) => {
                elements.into_iter().try_for_each(|element| self.push_one(element, lossy, events))
            }
            value => self.push_one(value, lossy, events),
        }
    }

    #[inline]
    fn push_one(
        &mut self,
        value: Value,
        lossy: bool,
        events: &mut Events,
    ) -> Result<(), DecodeError> {
        let mut event = Event::new(Log::from_value(value), events.metadata().clone());
        if lossy {
            self.copies.attach(&mut event);
        }
        events.push_event(event)
    }
}

/// Adds a hint to the error if the frame starts with Confluent's prefix: a zero byte and a small
/// four-byte schema ID.
#[cold]
pub(crate) fn mention_confluent_prefix(
    error: DecodeError,
    frame: &[u8],
    remedy: &str,
) -> DecodeError {
    match (error, frame) {
        (DecodeError::Syntax { format, offset, cause }, [0, 0, _, _, _, ..]) => {
            let cause = format!("{cause}; if the frame has Confluent's prefix, {remedy}");
            DecodeError::syntax(format, offset, cause)
        }
        (error, _) => error,
    }
}

/// Keeps one copy of a configured name for the life of the process. Cloning such text touches no
/// reference count, which saves two atomic operations for each field of each event.
pub(crate) fn intern(name: &str) -> Text {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    let name = names.get(name).copied().unwrap_or_else(|| String::from(name).leak());
    names.insert(name);
    Text::from_static(name)
}

/// A schema's source, with no byte-order mark.
pub(crate) fn read_source(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).trim_start_matches('\u{feff}').into())
}

/// The double that prints as `number` does: 0.1, where a cast gives 0.10000000149011612.
pub(crate) fn widen(number: f32) -> Value {
    Value::Float(zmij::Buffer::new().format(number).parse().unwrap_or(number.into()))
}

/// The instant that is this long after 1970, if its year has four digits.
pub(crate) fn instant(elapsed: SignedDuration) -> Option<Value> {
    Timestamp::from_duration(elapsed).ok().map(Value::Timestamp).or_else(|| {
        // `Timestamp` ends a day before 9999-12-31, which databases use for "never".
        let time = EPOCH.checked_add(elapsed).ok()?;
        Some(format!("{}Z", clock_text(time, time.subsec_nanosecond())).into())
    })
}

/// Writes a time whose fraction is `nanos` with as many digits as a timestamp would have.
pub(crate) fn clock_text(time: impl Display, nanos: i32) -> String {
    format!("{time:.*}", fraction_digits(nanos))
}
