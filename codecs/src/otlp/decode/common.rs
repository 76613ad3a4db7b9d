//! Attributes, values, ids and times.

use super::ExportReader;
use crate::{
    decoder::{DecodeError, MAX_DEPTH},
    event::{Text, Timestamp, Value},
    protobuf_wire::{
        Reader,
        Wire::{Fixed64, Sized, Varint},
    },
};

/// Room for the ids of some forty records.
const HEX_CHUNK: usize = 2048;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

impl ExportReader<'_, '_> {
    /// Adds a `KeyValue` to `entries`.
    #[inline]
    pub(super) fn attribute(
        &mut self,
        mut message: Reader,
        entries: &mut Vec<(Text, Value)>,
        depth: usize,
    ) -> Result<(), DecodeError> {
        let (mut key, mut value) = (Reader::new(&[]), Reader::new(&[]));
        while let Some(field) = message.field()? {
            match field {
                (1, Sized(text)) => key = text,
                (2, Sized(any)) => value = any,
                _ => self.frame.other(field, 2, message)?,
            }
        }
        let entry = (self.frame.text(key), self.any_value(value, depth)?);
        self.frame.append(entries, entry)
    }

    #[inline]
    pub(super) fn any_value(
        &mut self,
        mut message: Reader,
        depth: usize,
    ) -> Result<Value, DecodeError> {
        let mut value = Value::Null;
        while let Some(field) = message.field()? {
            value = match field {
                (1, Sized(text)) => Value::Text(self.frame.text(text)),
                (2, Varint(flag)) => Value::Bool(flag != 0),
                (3, Varint(number)) => Value::Int(number.cast_signed()),
                (4, Fixed64(bits)) => Value::Float(f64::from_bits(bits)),
                (5 | 6, Sized(_)) if depth == MAX_DEPTH => return Err(DecodeError::TooDeep),
                (5, Sized(list)) => self.array(list, depth + 1)?,
                (6, Sized(list)) => self.key_value_list(list, depth + 1)?,
                (7, Sized(bytes)) => Value::Bytes(self.frame.wire.slice_ref(bytes.bytes())),
                _ => self.frame.other(field, 7, message).map(|()| value)?,
            };
        }
        Ok(value)
    }

    /// A trace or span id, in hex.
    #[inline]
    pub(super) fn id(&mut self, id: Reader) -> Text {
        let length = id.bytes().len() * 2;
        if self.hex.capacity() < length {
            self.hex.reserve(length.max(HEX_CHUNK));
        }
        self.hex.resize(length, 0);
        const_hex::encode_to_slice(id.bytes(), &mut self.hex).expect("two digits for each byte");
        Text::repair(self.hex.split().freeze()).0
    }

    #[inline(never)]
    fn array(&mut self, mut message: Reader, depth: usize) -> Result<Value, DecodeError> {
        let mut elements = Vec::new();
        while let Some(field) = message.field()? {
            match field {
                (1, Sized(any)) => {
                    let element = self.any_value(any, depth)?;
                    self.frame.append(&mut elements, element)?;
                }
                _ => self.frame.other(field, 1, message)?,
            }
        }
        Ok(elements.into())
    }

    #[inline(never)]
    fn key_value_list(&mut self, mut message: Reader, depth: usize) -> Result<Value, DecodeError> {
        let mut entries = Vec::new();
        while let Some(field) = message.field()? {
            match field {
                (1, Sized(pair)) => self.attribute(pair, &mut entries, depth)?,
                _ => self.frame.other(field, 1, message)?,
            }
        }
        Ok(self.frame.object(entries).into())
    }
}

/// Nanoseconds since 1970, where 0 means unknown. Every other number is in range.
#[inline]
pub(super) fn time(nanos: u64) -> Option<Timestamp> {
    let (seconds, fraction) = (nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
    Timestamp::new(seconds.cast_signed(), fraction as i32).ok().filter(|_| nanos != 0)
}
