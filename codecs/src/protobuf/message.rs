//! Builds the value of a message from the occurrences of its fields.

use std::ops::Range;

use bytes::Bytes;

use super::{
    occurrence::{Content, Occurrences},
    plan::{DescriptorPlan, Field, Kind, Message, Shape},
    scalar::Scalar,
    schema_support::ENTRY_BYTES,
};
use crate::{
    decoder::{DecodeError, Events, MAX_DEPTH},
    event::{Object, Text, Value},
    protobuf_wire::Reader,
};

/// The fields of a message that are set, in the order of their numbers.
pub(super) type Entries = Vec<(Text, Value)>;

/// The state of reading one frame. A `Range` here is a run of occurrences on the stack.
pub(super) struct Reading<'a, 'e> {
    pub plan: &'a DescriptorPlan,
    pub events: &'a mut Events<'e>,
    /// Whether the values leave out or alter any of the frame's bytes.
    pub lossy: bool,
    frame: &'a Bytes,
    found: Occurrences<'a>,
}

impl<'a, 'e> Reading<'a, 'e> {
    /// The value of a frame that is one `message`, and whether it is [`lossy`](Self::lossy).
    #[inline]
    pub(super) fn whole(
        plan: &'a DescriptorPlan,
        message: usize,
        frame: &'a Bytes,
        events: &'a mut Events<'e>,
        depth: usize,
    ) -> Result<(Value, bool), DecodeError> {
        let mut reading = Self { plan, events, lossy: false, frame, found: Occurrences::of(frame) };
        let value = reading.message(message, 0..1, depth)?;
        Ok((value, reading.lossy || reading.found.skipped))
    }

    /// The value of a field that is not on the wire.
    pub(super) fn zero(&mut self, field: &Field, depth: usize) -> Result<Value, DecodeError> {
        Ok(match field.kind {
            Kind::Message(message) | Kind::Group(message) => self.message(message, 0..0, depth)?,
            Kind::String => Text::default().into(),
            Kind::Bytes => Bytes::new().into(),
            kind => self.number(kind, 0),
        })
    }

    fn message(
        &mut self,
        message: usize,
        parts: Range<usize>,
        depth: usize,
    ) -> Result<Value, DecodeError> {
        let message = &self.plan.messages[message];
        let entries = self.entries(message, parts, depth)?;
        match message.well_known {
            None => Ok(Object::from_unique(entries).into()),
            Some(kind) => self.well_known(kind, message, entries, depth),
        }
    }

    fn entries(
        &mut self,
        message: &Message,
        parts: Range<usize>,
        depth: usize,
    ) -> Result<Entries, DecodeError> {
        let depth = deeper(depth)?;
        let start = self.found.stack.len();
        self.found.scan(message, parts, self.events)?;
        let end = self.found.stack.len();

        let capacity = message.fields.len().min(end - start);
        self.events.reserve(capacity * ENTRY_BYTES)?;
        let mut entries = Vec::with_capacity(capacity);
        let mut next = start;
        while next < end {
            let position = self.found.stack[next].field;
            let first = next;
            next += 1;
            while next < end && self.found.stack[next].field == position {
                next += 1;
            }
            let field = &message.fields[position];
            if let Some(value) = self.field(field, first..next, depth)? {
                entries.push((field.name.clone(), value));
            }
        }
        self.found.stack.truncate(start);
        Ok(entries)
    }

    /// The field's value, unless that is the same as not being set.
    #[inline(always)]
    fn field(
        &mut self,
        field: &Field,
        run: Range<usize>,
        depth: usize,
    ) -> Result<Option<Value>, DecodeError> {
        match (field.shape, field.kind) {
            (Shape::Map, Kind::Message(entry)) => self.map(entry, run, depth).map(Some),
            (Shape::List, kind) => self.list(kind, run, depth),
            (_, Kind::Message(message) | Kind::Group(message)) => {
                self.message(message, run, depth).map(Some)
            }
            (shape, kind) => {
                // The last occurrence replaces the others.
                self.lossy |= run.len() > 1;
                Ok(match self.found.stack[run.end - 1].content {
                    Content::Bits(0) if shape == Shape::Implicit => None,
                    Content::Bits(bits) => Some(self.number(kind, bits)),
                    Content::Sized(input) | Content::Group(input) => {
                        let unset = shape == Shape::Implicit && input.bytes().is_empty();
                        (!unset).then(|| self.string(kind, input))
                    }
                })
            }
        }
    }

    fn list(
        &mut self,
        kind: Kind,
        run: Range<usize>,
        depth: usize,
    ) -> Result<Option<Value>, DecodeError> {
        let depth = deeper(depth)?;
        let count = self.found.stack[run.clone()].iter().map(|it| match (kind, it.content) {
            (Kind::Scalar(_) | Kind::Enum(_), Content::Sized(packed)) => {
                encoding(kind).count(packed.bytes())
            }
            _ => 1,
        });
        let count: usize = count.sum();
        self.events.reserve(count.saturating_mul(size_of::<Value>()))?;
        let mut elements = Vec::with_capacity(count);
        for index in run {
            match (kind, self.found.stack[index].content) {
                (Kind::Message(message) | Kind::Group(message), _) => {
                    elements.push(self.message(message, index..index + 1, depth)?);
                }
                (_, Content::Bits(bits)) => elements.push(self.number(kind, bits)),
                (Kind::Scalar(_) | Kind::Enum(_), Content::Sized(packed)) => {
                    self.unpack(kind, packed, &mut elements)?;
                }
                (_, Content::Sized(input) | Content::Group(input)) => {
                    elements.push(self.string(kind, input));
                }
            }
        }
        Ok((count > 0).then_some(Value::Array(elements)))
    }

    fn unpack(
        &mut self,
        kind: Kind,
        mut packed: Reader,
        elements: &mut Vec<Value>,
    ) -> Result<(), DecodeError> {
        while !packed.bytes().is_empty() {
            elements.push(self.number(kind, encoding(kind).unpack(&mut packed)?));
        }
        Ok(())
    }

    fn map(&mut self, entry: usize, run: Range<usize>, depth: usize) -> Result<Value, DecodeError> {
        let entry = &self.plan.messages[entry];
        let written = run.len();
        let mut pairs = Vec::with_capacity(written);
        for index in run {
            let mut set = self.entries(entry, index..index + 1, depth)?.into_iter().peekable();
            let mut pair = [Value::Null, Value::Null];
            for (slot, field) in pair.iter_mut().zip(&entry.fields) {
                *slot = match set.next_if(|(name, _)| *name == field.name) {
                    Some((_, value)) => value,
                    None => self.zero(field, depth + 1)?,
                };
            }
            let [key, value] = pair;
            pairs.push((key.to_text(), value));
        }
        let object = Object::from_entries(pairs);
        self.lossy |= object.len() < written;
        Ok(object.into())
    }

    #[inline(always)]
    fn number(&mut self, kind: Kind, bits: u64) -> Value {
        self.lossy |= !encoding(kind).holds(bits);
        match kind {
            Kind::Enum(position) => self.plan.enum_value(position, bits as i32),
            _ => encoding(kind).value(bits),
        }
    }

    #[inline(always)]
    fn string(&mut self, kind: Kind, input: Reader) -> Value {
        let bytes = self.frame.slice(input.offset()..input.offset() + input.bytes().len());
        if let Kind::Bytes = kind {
            return bytes.into();
        }
        let (text, raw) = Text::repair(bytes);
        self.lossy |= raw.is_some();
        text.into()
    }
}

/// How a number or an enum is written.
#[inline(always)]
fn encoding(kind: Kind) -> Scalar {
    match kind {
        Kind::Scalar(scalar) => scalar,
        _ => Scalar::Int32,
    }
}

#[inline]
fn deeper(depth: usize) -> Result<usize, DecodeError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(DecodeError::TooDeep) }
}
