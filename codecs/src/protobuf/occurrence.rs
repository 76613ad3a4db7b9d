//! Finds the fields of a message on the wire.
//!
//! A field may occur many times, anywhere in its message, and a message may itself come in parts.
//! With the occurrences sorted by field, each field's value can be built once.

use std::ops::Range;

use super::{
    FORMAT,
    plan::{Field, Kind, Message, Shape},
};
use crate::{
    decoder::{DecodeError, Events, MAX_DEPTH},
    protobuf_wire::{Reader, Wire},
};

/// Room for the fields of most messages, in a size that allocators keep at hand.
const USUAL_COUNT: usize = 24;

/// One field on the wire, whose wire type suits its declared type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Occurrence<'a> {
    /// Its position in [`Message::fields`].
    pub field: usize,
    pub content: Content<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Content<'a> {
    /// A number, a boolean or an enum.
    Bits(u64),
    /// A string, bytes, a message or a packed list.
    Sized(Reader<'a>),
    /// The fields of a group, and what follows its end.
    Group(Reader<'a>),
}

/// A stack with the occurrences of each message that is being read, the innermost last.
pub(super) struct Occurrences<'a> {
    pub stack: Vec<Occurrence<'a>>,
    /// Whether any field was passed over: an unknown one, or one that lost its oneof.
    pub skipped: bool,
}

impl<'a> Occurrences<'a> {
    #[inline]
    pub(super) fn of(frame: &'a [u8]) -> Self {
        let mut stack = Vec::with_capacity(USUAL_COUNT);
        stack.push(Occurrence { field: 0, content: Content::Sized(Reader::new(frame)) });
        Self { stack, skipped: false }
    }

    /// Pushes the fields of the `message` whose `parts` are on the stack, sorted by field.
    #[inline]
    pub(super) fn scan(
        &mut self,
        message: &Message,
        parts: Range<usize>,
        events: &mut Events,
    ) -> Result<(), DecodeError> {
        let start = self.stack.len();
        for part in parts {
            match self.stack[part].content {
                Content::Sized(input) => self.scan_part(message, input, false, events)?,
                Content::Group(input) => self.scan_part(message, input, true, events)?,
                Content::Bits(_) => {}
            }
        }
        if message.oneof_count > 0 {
            self.settle_oneofs(message, start);
        }
        let found = &mut self.stack[start..];
        if !found.is_sorted_by_key(|occurrence| occurrence.field) {
            found.sort_by_key(|occurrence| occurrence.field);
        }
        Ok(())
    }

    fn scan_part(
        &mut self,
        message: &Message,
        mut input: Reader<'a>,
        is_group: bool,
        events: &mut Events,
    ) -> Result<(), DecodeError> {
        loop {
            let offset = input.offset();
            let (number, wire) = match input.field()? {
                None => return Ok(()),
                Some((_, Wire::GroupEnd)) if is_group => return Ok(()),
                Some((_, Wire::GroupEnd)) => {
                    return Err(input.error("a group ends but never began"));
                }
                Some(field) => field,
            };
            let after = input;
            if let Wire::GroupStart = wire {
                input = skip_group(input, number, 1)?;
            }
            let Some(position) = message.position(number) else {
                self.skipped = true;
                continue;
            };
            let field = &message.fields[position];
            let content = content(field, wire, after).ok_or_else(|| mismatch(field, offset))?;
            if self.stack.len() == self.stack.capacity() {
                events.reserve(size_of_val(&*self.stack))?;
            }
            self.stack.push(Occurrence { field: position, content });
        }
    }

    /// A member of a oneof clears whatever came before it of the other members.
    fn settle_oneofs(&mut self, message: &Message, start: usize) {
        let member = |it: &Occurrence| message.fields[it.field].oneof;
        if self.stack[start..].iter().filter_map(member).nth(1).is_none() {
            return;
        }
        // Going backwards: each oneof's last member, and whether a rival has been met since.
        let mut oneofs = vec![(None, false); message.oneof_count];
        let mut kept = self.stack.len();
        for index in (start..self.stack.len()).rev() {
            let occurrence = self.stack[index];
            let cleared = member(&occurrence).is_some_and(|oneof| {
                let (last, cleared) = &mut oneofs[oneof];
                *cleared |= *last.get_or_insert(occurrence.field) != occurrence.field;
                *cleared
            });
            if !cleared {
                kept -= 1;
                self.stack[kept] = occurrence;
            }
        }
        self.skipped |= kept > start;
        self.stack.drain(start..kept);
    }
}

#[inline(always)]
fn content<'a>(field: &Field, wire: Wire<'a>, after: Reader<'a>) -> Option<Content<'a>> {
    match (field.kind, wire) {
        (Kind::String | Kind::Bytes | Kind::Message(_), Wire::Sized(inner)) => {
            Some(Content::Sized(inner))
        }
        (Kind::Scalar(_) | Kind::Enum(_), Wire::Sized(packed)) => {
            (field.shape == Shape::List).then_some(Content::Sized(packed))
        }
        (Kind::Scalar(scalar), _) => scalar.bits(&wire).map(Content::Bits),
        (Kind::Enum(_), Wire::Varint(bits)) => Some(Content::Bits(bits)),
        (Kind::Group(_), Wire::GroupStart) => Some(Content::Group(after)),
        _ => None,
    }
}

#[cold]
fn mismatch(field: &Field, offset: usize) -> DecodeError {
    let Field { name, number, .. } = field;
    let cause = format!("field {number} (`{name}`) has another type than the schema gives it");
    DecodeError::syntax(FORMAT, offset, cause)
}

/// What follows the group with this `number`, whose fields `input` starts at.
fn skip_group(mut input: Reader, number: u32, depth: usize) -> Result<Reader, DecodeError> {
    if depth > MAX_DEPTH {
        return Err(DecodeError::TooDeep);
    }
    loop {
        match input.field()? {
            Some((end, Wire::GroupEnd)) if end == number => return Ok(input),
            None | Some((_, Wire::GroupEnd)) => return Err(input.error("a group has no end")),
            Some((inner, Wire::GroupStart)) => input = skip_group(input, inner, depth + 1)?,
            Some(_) => {}
        }
    }
}
