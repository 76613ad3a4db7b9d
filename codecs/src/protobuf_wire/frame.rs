//! What the codecs with a fixed Protocol Buffers schema share while they read a frame.

use bytes::Bytes;

use crate::{
    decoder::{DecodeError, Events, raw_copies::RawCopies},
    event::{Event, Object, Text, Value},
    protobuf_wire::{Reader, Wire},
};

/// Makes values from the parts of a frame, and adds its events. Where the events cannot hold
/// something exactly, they carry the frame.
pub(crate) struct FrameReader<'a, 'e> {
    pub events: &'a mut Events<'e>,
    /// What the readers are slices of.
    pub wire: &'a Bytes,
    /// Whether the event being read has text that was repaired, or a name that repeats.
    pub is_altered: bool,
    /// Whether the frame has something that no event has a place for. One copy keeps that.
    pub has_unread: bool,
    /// How many times the frame was not quite what the schema says.
    pub flaws: usize,
    /// Of what the producer sent, which `wire` may be a translation of.
    copies: RawCopies<'a>,
}

impl<'a, 'e> FrameReader<'a, 'e> {
    pub fn new(wire: &'a Bytes, original: &'a Bytes, events: &'a mut Events<'e>) -> Self {
        let copies = RawCopies::of(original);
        Self { events, wire, is_altered: false, has_unread: false, flaws: 0, copies }
    }

    #[inline]
    pub fn text(&mut self, part: Reader) -> Text {
        let (text, raw) = Text::repair(self.wire.slice_ref(part.bytes()));
        if raw.is_some() {
            self.alter();
        }
        text
    }

    #[inline]
    pub fn object(&mut self, entries: Vec<(Text, Value)>) -> Object {
        let given = entries.len();
        let object = Object::from_entries(entries);
        if object.len() < given {
            self.alter();
        }
        object
    }

    /// Adds to a list, within the message's allowance of memory.
    #[inline(always)]
    pub fn append<T>(&mut self, list: &mut Vec<T>, item: T) -> Result<(), DecodeError> {
        if list.len() == list.capacity() {
            self.events.reserve(list.len().max(4) * size_of::<T>())?;
        }
        list.push(item);
        Ok(())
    }

    /// Adds the numbers of a repeated field of 64 bits, packed or not.
    pub fn append_fixed<T>(
        &mut self,
        list: &mut Vec<T>,
        value: Wire,
        convert: impl Fn(u64) -> T,
    ) -> Result<(), DecodeError> {
        match value {
            Wire::Fixed64(number) => self.append(list, convert(number))?,
            Wire::Sized(mut packed) => {
                while !packed.bytes().is_empty() {
                    self.append(list, convert(u64::from_le_bytes(packed.fixed()?)))?;
                }
            }
            _ => self.skip(),
        }
        Ok(())
    }

    /// Adds the numbers of a repeated field of varints, packed or not.
    pub fn append_varints<T>(
        &mut self,
        list: &mut Vec<T>,
        value: Wire,
        convert: impl Fn(u64) -> T,
    ) -> Result<(), DecodeError> {
        match value {
            Wire::Varint(number) => self.append(list, convert(number))?,
            Wire::Sized(mut packed) => {
                while !packed.bytes().is_empty() {
                    self.append(list, convert(packed.varint()?))?;
                }
            }
            _ => self.skip(),
        }
        Ok(())
    }

    /// The variant with this number, or the first for a number that a later version added.
    pub fn variant<T: Copy>(&mut self, variants: &[T], number: u64) -> T {
        let known = usize::try_from(number).ok().and_then(|index| variants.get(index));
        known.copied().unwrap_or_else(|| {
            self.skip();
            variants[0]
        })
    }

    /// Handles a field that the reader of `message` has no use for. Up to the schema's `last`
    /// number it has the wrong wire type; past that, it may be from a later version.
    #[cold]
    pub fn other(
        &mut self,
        (number, value): (u32, Wire),
        last: u32,
        message: Reader,
    ) -> Result<(), DecodeError> {
        if number <= last || matches!(value, Wire::GroupStart | Wire::GroupEnd) {
            let cause = format!("the field that ends here, number {number}, has the wrong type");
            return Err(DecodeError::syntax("protobuf", message.offset(), cause));
        }
        self.skip();
        Ok(())
    }

    /// Notes that something in the frame is in no event.
    pub fn skip(&mut self) {
        self.has_unread = true;
        self.flaws += 1;
    }

    #[inline]
    pub fn push_event(&mut self, mut event: Event) -> Result<(), DecodeError> {
        if self.is_altered || (self.has_unread && self.copies.is_unused()) {
            self.events.repeat(self.copies.attach(&mut event))?;
        }
        self.events.push_event(event)
    }

    #[cold]
    fn alter(&mut self) {
        self.is_altered = true;
        self.skip();
    }
}

/// The value of a `sint32`.
pub(crate) fn zigzag(number: u64) -> i32 {
    (number as u32 >> 1).cast_signed() ^ -((number & 1) as i32)
}
