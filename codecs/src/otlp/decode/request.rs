//! The outer layers of a request, which all signals share: resources, and scopes within them.

use bytes::{Bytes, BytesMut};

use super::{FORMAT, no_records};
use crate::{
    decoder::{DecodeError, Events, MAX_DECODED_BYTES},
    event::{Event, Fields, Object, Origin, Signal, Text, Value},
    protobuf_wire::{
        FrameReader, Reader,
        Wire::{Sized, Varint},
    },
};

/// One reading of a request, as one signal.
pub(super) struct ExportReader<'a, 'e> {
    pub frame: FrameReader<'a, 'e>,
    signal: Signal,
    /// Whether something other than the records says that this is the signal.
    is_declared: bool,
    /// Room for ids in hex, so that they need no allocation each.
    pub hex: BytesMut,
    /// The memory of the shared objects, which no event's footprint counts.
    shared_bytes: usize,
    event_count: usize,
}

/// How a reading went.
pub(super) struct Reading {
    pub signal: Signal,
    pub flaws: usize,
    pub events: usize,
}

impl<'a, 'e> ExportReader<'a, 'e> {
    pub fn new(
        signal: Signal,
        is_declared: bool,
        wire: &'a Bytes,
        original: &'a Bytes,
        events: &'a mut Events<'e>,
    ) -> Self {
        let frame = FrameReader::new(wire, original, events);
        Self { frame, signal, is_declared, hex: BytesMut::new(), shared_bytes: 0, event_count: 0 }
    }

    pub fn read_transcoded(mut self, has_unread: bool) -> Result<Reading, DecodeError> {
        self.frame.has_unread = has_unread;
        self.read()
    }

    pub fn read_binary(mut self) -> Result<Reading, DecodeError> {
        let reading = self.read()?;
        if self.frame.has_unread && reading.events == 0 { Err(no_records()) } else { Ok(reading) }
    }

    /// Handles a record that lacks what marks its signal, and so may well be another signal's.
    pub fn unmarked(&mut self, record: Reader, cause: &'static str) -> Result<(), DecodeError> {
        self.frame.flaws += 1;
        if self.is_declared {
            return Ok(());
        }
        Err(DecodeError::syntax(FORMAT, record.offset(), cause))
    }

    /// Adds an event that writes out these `shared` objects, beside those of its origin.
    #[inline]
    pub fn push(
        &mut self,
        event: Event,
        origin: &Origin,
        shared: &Object,
    ) -> Result<(), DecodeError> {
        let objects = [&origin.resources, &origin.resource_info, &origin.scope, shared];
        let written = objects.iter().filter_map(|object| object.shared_json()).map(<[u8]>::len);
        self.frame.events.repeat(written.sum())?;
        self.event_count += 1;
        self.frame.push_event(event)
    }

    /// Prepares an object that many events hold.
    pub fn share(&mut self, object: Object) -> Result<Object, DecodeError> {
        self.shared_bytes += object.footprint();
        if self.shared_bytes > MAX_DECODED_BYTES / 2 {
            return Err(DecodeError::TooLarge { limit: MAX_DECODED_BYTES / 2 });
        }
        Ok(object.into_shared())
    }

    fn read(&mut self) -> Result<Reading, DecodeError> {
        let mut message = Reader::new(self.frame.wire);
        while let Some(field) = message.field()? {
            match field {
                (1, Sized(_)) => {}
                _ => self.frame.other(field, 1, message)?,
            }
        }
        self.members(Reader::new(self.frame.wire), 1, Self::resource_group)?;
        Ok(Reading { signal: self.signal, flaws: self.frame.flaws, events: self.event_count })
    }

    fn resource_group(&mut self, group: Reader) -> Result<(), DecodeError> {
        let (mut attributes, mut entity_refs, mut dropped) = (Vec::new(), Vec::new(), 0);
        let schema_url = self.head(group, |this, mut message| {
            while let Some(field) = message.field()? {
                match field {
                    (1, Sized(pair)) => this.attribute(pair, &mut attributes, 0)?,
                    (2, Varint(count)) => dropped = count as u32,
                    (3, Sized(entity)) => {
                        let entity = this.entity_ref(entity)?;
                        this.frame.events.reserve(entity.footprint())?;
                        this.frame.append(&mut entity_refs, entity)?;
                    }
                    _ => this.frame.other(field, 3, message)?,
                }
            }
            Ok(())
        })?;
        let mut info = Fields::with_capacity(3);
        info.put_set("schema_url", schema_url);
        info.put_set("dropped_attributes_count", dropped);
        info.put_set("entity_refs", entity_refs);
        let resources = self.frame.object(attributes);
        let mut origin = Origin {
            resources: self.share(resources)?,
            resource_info: self.share(info.finish())?,
            scope: Object::new(),
        };
        self.members(group, 2, |this, scopes| this.scope_group(scopes, &mut origin))
    }

    fn scope_group(&mut self, group: Reader, origin: &mut Origin) -> Result<(), DecodeError> {
        let (mut name, mut version, mut attributes, mut dropped) =
            (Text::default(), Text::default(), Vec::new(), 0);
        let schema_url = self.head(group, |this, mut message| {
            while let Some(field) = message.field()? {
                match field {
                    (1, Sized(text)) => name = this.frame.text(text),
                    (2, Sized(text)) => version = this.frame.text(text),
                    (3, Sized(pair)) => this.attribute(pair, &mut attributes, 0)?,
                    (4, Varint(count)) => dropped = count as u32,
                    _ => this.frame.other(field, 4, message)?,
                }
            }
            Ok(())
        })?;
        let mut scope = Fields::with_capacity(2);
        scope.put_set("name", name);
        scope.put_set("version", version);
        scope.put_set("attributes", self.frame.object(attributes));
        scope.put_set("dropped_attributes_count", dropped);
        scope.put_set("schema_url", schema_url);
        origin.scope = self.share(scope.finish())?;
        self.members(group, 2, |this, record| match this.signal {
            Signal::Logs => this.log_record(record, origin),
            Signal::Metrics => this.metric(record, origin),
            Signal::Traces => this.span(record, origin),
        })
    }

    /// Gives `read` the resource or scope of a group, and returns the group's schema URL. Either
    /// may come after the members, so this is a pass of its own.
    fn head(
        &mut self,
        mut group: Reader,
        mut read: impl FnMut(&mut Self, Reader) -> Result<(), DecodeError>,
    ) -> Result<Text, DecodeError> {
        let mut schema_url = Text::default();
        while let Some(field) = group.field()? {
            match field {
                (1, Sized(head)) => read(self, head)?,
                (2, Sized(_)) => {}
                (3, Sized(text)) => schema_url = self.frame.text(text),
                _ => self.frame.other(field, 3, group)?,
            }
        }
        Ok(schema_url)
    }

    /// Gives `read` each message with this field number. What was altered in the group's head is
    /// altered in each member, but what was altered in one member is not in the next.
    pub fn members(
        &mut self,
        mut group: Reader,
        number: u32,
        mut read: impl FnMut(&mut Self, Reader) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let is_head_altered = self.frame.is_altered;
        while let Some(field) = group.field()? {
            if let (found, Sized(member)) = field
                && found == number
            {
                read(self, member)?;
                self.frame.is_altered = is_head_altered;
            }
        }
        Ok(())
    }

    fn entity_ref(&mut self, mut message: Reader) -> Result<Value, DecodeError> {
        let (mut texts, mut keys) = (<[Text; 2]>::default(), [Vec::new(), Vec::new()]);
        while let Some(field) = message.field()? {
            match field {
                (number @ (1 | 2), Sized(text)) => {
                    texts[number as usize - 1] = self.frame.text(text);
                }
                (number @ (3 | 4), Sized(text)) => {
                    let key = Value::Text(self.frame.text(text));
                    self.frame.append(&mut keys[number as usize - 3], key)?;
                }
                _ => self.frame.other(field, 4, message)?,
            }
        }
        let ([schema_url, kind], [id_keys, description_keys]) = (texts, keys);
        let mut fields = Fields::with_capacity(4);
        fields.put_set("schema_url", schema_url);
        fields.put_set("type", kind);
        fields.put_set("id_keys", id_keys);
        fields.put_set("description_keys", description_keys);
        Ok(fields.finish().into())
    }
}
