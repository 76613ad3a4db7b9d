//! The `native` codec: an `EventArray` of Vector's `event.proto`.

use bytes::Bytes;

use crate::{
    decoder::{DecodeError, Decoder, Events, MAX_DEPTH},
    event::{Data, Event, Log, Object, Signal, Text, Timestamp, Trace, Value},
    protobuf_wire::{
        FrameReader, Reader,
        Wire::{Fixed64, Sized, Varint},
    },
};

pub(super) const FORMAT: &str = "native event";

/// The `native` codec: Vector's logs, metrics and traces in Protocol Buffers.
#[derive(Clone, Copy, Debug, Default)]
pub struct NativeDecoder;

impl NativeDecoder {
    /// The decoder. It has no options.
    pub fn new() -> Self {
        Self
    }
}

impl Decoder for NativeDecoder {
    fn decode(&self, bytes: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let frame = &mut FrameReader::new(&bytes, &bytes, events);
        let mut message = Reader::new(&bytes);
        while let Some(field) = message.field()? {
            let (signal @ 1..=3, Sized(mut array)) = field else {
                return Err(message.error("expected an array of logs, metrics or traces"));
            };
            while let Some(field) = array.field()? {
                let (1, Sized(event)) = field else {
                    return Err(array.error("expected an event"));
                };
                push(frame, signal, event)?;
            }
        }
        Ok(())
    }

    fn signals(&self) -> &[Signal] {
        &Signal::ALL
    }
}

/// Adds an event of the array with the field number `signal`.
fn push(frame: &mut FrameReader, signal: u32, message: Reader) -> Result<(), DecodeError> {
    frame.is_altered = false;
    let mut metadata = Value::Null;
    let data: Data = match signal {
        1 => log(frame, message, &mut metadata)?.into(),
        2 => super::binary_metric::read(frame, message, &mut metadata)?.into(),
        _ => trace(frame, message, &mut metadata)?.into(),
    };
    let mut event = Event::new(data, frame.events.metadata().clone());
    if metadata != Value::Null && !metadata.as_object().is_some_and(Object::is_empty) {
        event.set_vector_metadata(metadata);
    }
    frame.push_event(event)
}

fn log(
    frame: &mut FrameReader,
    mut message: Reader,
    metadata: &mut Value,
) -> Result<Log, DecodeError> {
    let (mut entries, mut whole) = (Vec::new(), None);
    while let Some(field) = message.field()? {
        match field {
            (1, Sized(entry)) => map_entry(frame, entry, &mut entries, |f, v| value(f, v, 1))?,
            (2, Sized(inner)) => whole = Some(value(frame, inner, 0)?),
            (3, Sized(inner)) => *metadata = value(frame, inner, 0)?,
            (4, Sized(inner)) => full_metadata(frame, inner, metadata)?,
            _ => frame.other(field, 4, message)?,
        }
    }
    // Beside a whole value, Vector writes a placeholder field for its older versions.
    Ok(Log::from_value(whole.unwrap_or_else(|| frame.object(entries).into())))
}

fn trace(
    frame: &mut FrameReader,
    mut message: Reader,
    metadata: &mut Value,
) -> Result<Trace, DecodeError> {
    let mut entries = Vec::new();
    while let Some(field) = message.field()? {
        match field {
            (1, Sized(entry)) => map_entry(frame, entry, &mut entries, |f, v| value(f, v, 1))?,
            (2, Sized(inner)) => *metadata = value(frame, inner, 0)?,
            (3, Sized(inner)) => full_metadata(frame, inner, metadata)?,
            _ => frame.other(field, 3, message)?,
        }
    }
    Ok(Trace::from_fields(frame.object(entries)))
}

/// Reads the value that VRL calls `%`. The rest is secrets, and ids within the sending Vector.
pub(super) fn full_metadata(
    frame: &mut FrameReader,
    mut message: Reader,
    metadata: &mut Value,
) -> Result<(), DecodeError> {
    while let Some(field) = message.field()? {
        if let (1, Sized(inner)) = field {
            *metadata = value(frame, inner, 0)?;
        }
    }
    Ok(())
}

/// Adds an entry of a map whose keys are text, and whose values `read` reads.
pub(super) fn map_entry(
    frame: &mut FrameReader,
    mut message: Reader,
    entries: &mut Vec<(Text, Value)>,
    read: impl FnOnce(&mut FrameReader, Reader) -> Result<Value, DecodeError>,
) -> Result<(), DecodeError> {
    let (mut key, mut inner) = (Text::default(), Reader::new(&[]));
    while let Some(field) = message.field()? {
        match field {
            (1, Sized(text)) => key = frame.text(text),
            (2, Sized(found)) => inner = found,
            _ => frame.other(field, 2, message)?,
        }
    }
    let entry = (key, read(frame, inner)?);
    frame.append(entries, entry)
}

pub(super) fn value(
    frame: &mut FrameReader,
    mut message: Reader,
    depth: usize,
) -> Result<Value, DecodeError> {
    let mut value = Value::Null;
    while let Some(field) = message.field()? {
        value = match field {
            (1, Sized(text)) => frame.text(text).into(),
            (2, Sized(time)) => timestamp(frame, time)?.into(),
            (4, Varint(number)) => number.cast_signed().into(),
            (5, Fixed64(bits)) => f64::from_bits(bits).into(),
            (6, Varint(flag)) => (flag != 0).into(),
            (7 | 8, Sized(_)) if depth == MAX_DEPTH => return Err(DecodeError::TooDeep),
            (7, Sized(inner)) => map(frame, inner, depth + 1)?,
            (8, Sized(inner)) => {
                list(frame, inner, |f, item| self::value(f, item, depth + 1))?.into()
            }
            (9, Varint(_)) => Value::Null,
            _ => frame.other(field, 9, message).map(|()| value)?,
        };
    }
    Ok(value)
}

fn map(frame: &mut FrameReader, mut message: Reader, depth: usize) -> Result<Value, DecodeError> {
    let mut entries = Vec::new();
    while let Some(field) = message.field()? {
        match field {
            (1, Sized(entry)) => map_entry(frame, entry, &mut entries, |f, v| value(f, v, depth))?,
            _ => frame.other(field, 1, message)?,
        }
    }
    Ok(frame.object(entries).into())
}

/// Reads a message whose one field repeats.
pub(super) fn list<T>(
    frame: &mut FrameReader,
    mut message: Reader,
    read: impl Fn(&mut FrameReader, Reader) -> Result<T, DecodeError>,
) -> Result<Vec<T>, DecodeError> {
    let mut items = Vec::new();
    while let Some(field) = message.field()? {
        match field {
            (1, Sized(item)) => {
                let item = read(frame, item)?;
                frame.append(&mut items, item)?;
            }
            _ => frame.other(field, 1, message)?,
        }
    }
    Ok(items)
}

pub(super) fn timestamp(
    frame: &mut FrameReader,
    mut message: Reader,
) -> Result<Timestamp, DecodeError> {
    let (mut seconds, mut nanos) = (0, 0);
    while let Some(field) = message.field()? {
        match field {
            (1, Varint(number)) => seconds = number.cast_signed(),
            (2, Varint(number)) => nanos = number as i32,
            _ => frame.other(field, 2, message)?,
        }
    }
    Timestamp::new(seconds, nanos).map_err(|_| message.error("a timestamp is out of range"))
}
