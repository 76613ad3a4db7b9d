//! The `json` encoding: an event's own fields, then its message's metadata.

use std::{ops::Range, sync::Arc};

use super::{
    lookup::find_member,
    write::{
        close, write_borrowed_member, write_member, write_object, write_timestamp, write_utf8,
        write_value,
    },
};
use crate::event::{
    Claims, Data, Event, FieldTarget, Fields, Layout, Log, Members, Metadata, MetadataField, Names,
    Object, Place, PlaceContent, Spot, Text, TimePlace, Value,
};

#[derive(Debug, Default)]
pub(crate) struct EventWriter {
    /// The end of the last object written, which the next event of its message can copy.
    ending: Vec<u8>,
    ending_of: Option<(Arc<Metadata>, Claims)>,
}

impl EventWriter {
    pub(crate) fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        let start = out.len();
        let metadata = event.metadata();
        let mut claims = match (event.as_json(), event.data()) {
            (Some((text, claims)), _) => {
                reopen(text, out);
                claims
            }
            (None, Data::Log(log)) if let Some(members) = log.borrowed() => {
                open_borrowed(members, metadata, out)
            }
            (None, Data::Metric(metric)) => {
                out.push(b'{');
                let mut fields = Fields(OpenObject { out, metadata, claims: Claims::default() });
                metric.add_to(&mut fields);
                fields.0.claims
            }
            (None, _) => open(&event.written_fields(), metadata, out),
        };
        if event.has_notes() {
            for (name, value) in event.note_fields() {
                claims |= metadata.layout.claim(name.as_bytes());
                write_member(&name, &value, out);
            }
        }
        if let Some(time) = event.inferred_timestamp() {
            claims |= metadata.layout.timestamp_claim();
            self.write_metadata(metadata, claims, out);
            out.extend_from_slice(b"\"timestamp\":");
            write_timestamp(time, out);
            out.push(b'}');
        } else {
            self.write_metadata(metadata, claims, out);
            close(b'}', out);
        }
        if metadata.layout.is_contested(claims) {
            add_contested(event, start, out);
        }
    }

    #[inline]
    fn write_metadata(&mut self, metadata: &Arc<Metadata>, claims: Claims, out: &mut Vec<u8>) {
        let same =
            |(last, last_claims): &(_, _)| Arc::ptr_eq(last, metadata) && *last_claims == claims;
        if !self.ending_of.as_ref().is_some_and(same) {
            self.ending.clear();
            for place in metadata.layout.unclaimed(claims) {
                write_place(place, metadata, &mut self.ending);
            }
            self.ending_of = Some((metadata.clone(), claims));
        }
        out.extend_from_slice(&self.ending);
    }
}

/// Writes fields as they are given, with no tree of them.
struct OpenObject<'a> {
    out: &'a mut Vec<u8>,
    metadata: &'a Metadata,
    claims: Claims,
}

impl OpenObject<'_> {
    /// A literal name needs no escapes.
    #[inline(always)]
    fn put_with(&mut self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) {
        self.claims |= self.metadata.layout.claim(name.as_bytes());
        self.out.push(b'"');
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        write(self.out);
        self.out.push(b',');
    }
}

impl FieldTarget for OpenObject<'_> {
    #[inline(always)]
    fn put(&mut self, name: &'static str, value: Value) {
        self.put_with(name, |out| write_value(&value, out));
    }

    #[inline(always)]
    fn put_text(&mut self, name: &'static str, text: &Text) {
        self.put_with(name, |out| write_utf8(text.as_bytes(), out));
    }

    #[inline(always)]
    fn put_object(&mut self, name: &'static str, object: &Object) {
        self.put_with(name, |out| write_object(object, out));
    }
}

impl Log {
    /// This log with more fields. JSON text stays text, and `names` are then brought up to date.
    pub(crate) fn with_appended(
        &self,
        fields: impl Iterator<Item = (Text, Value)>,
        names: Option<Names>,
        layout: &Layout,
    ) -> (Self, Option<Names>) {
        let (Some(own), Some(mut names)) = (self.json(), names) else {
            let mut all = self.to_fields();
            all.extend(fields);
            return (all.into(), None);
        };
        let mut text = Vec::new();
        reopen(own, &mut text);
        for (name, value) in fields {
            names.claims |= layout.claim(name.as_bytes());
            write_member(&name, &value, &mut text);
        }
        close(b'}', &mut text);
        let from_text =
            if self.is_oversized() { Self::from_oversized_json } else { Self::from_json };
        (from_text(text.into()), Some(Names { time: TimePlace::Unsure, ..names }))
    }
}

/// Adds the metadata whose places the producer has taken, to the event's object at `start`. It works
/// on the text, so that the producer's digits and repeated names stay.
#[cold]
fn add_contested(event: &Event, start: usize, out: &mut Vec<u8>) {
    let metadata = event.metadata();
    for (root, spot) in metadata.layout.contested(&event.contested_fields()) {
        let place = match spot {
            Spot::Inside => root,
            Spot::Beside(name) => &Place::new(name, root.content.clone()),
        };
        insert(place, metadata, start..out.len(), out);
    }
}

/// Adds `place` to the `object` in `out`, which has room for it.
fn insert(place: &Place, metadata: &Metadata, object: Range<usize>, out: &mut Vec<u8>) {
    let members = &out[object.clone()];
    if let PlaceContent::Object(inner) = &place.content
        && let Some(own) = find_member(members, &place.name)
    {
        let after = out.len() - (object.start + own.end);
        for place in inner {
            insert(place, metadata, object.start + own.start..out.len() - after, out);
        }
        return;
    }
    let mut whole = Vec::new();
    reopen(members, &mut whole);
    write_place(place, metadata, &mut whole);
    close(b'}', &mut whole);
    out.splice(object, whole);
}

/// Copies the text of an object, left open for more members.
fn reopen(text: &[u8], out: &mut Vec<u8>) {
    let members = text[..text.len() - 1].trim_ascii_end();
    out.extend_from_slice(members);
    if members != b"{" {
        out.push(b',');
    }
}

/// Writes an object, left open for more members.
fn open(fields: &Object, metadata: &Metadata, out: &mut Vec<u8>) -> Claims {
    let mut claims = Claims::default();
    out.push(b'{');
    for (name, value) in fields.entries() {
        claims |= metadata.layout.claim(name.as_bytes());
        write_member(name, value, out);
    }
    claims
}

fn open_borrowed(members: &Members, metadata: &Metadata, out: &mut Vec<u8>) -> Claims {
    let mut claims = Claims::default();
    out.push(b'{');
    for (name, value) in members {
        claims |= metadata.layout.claim(name.as_bytes());
        write_borrowed_member(name, value, out);
    }
    claims
}

fn write_place(place: &Place, metadata: &Metadata, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&place.json_prefix);
    match &place.content {
        PlaceContent::Object(inner) => {
            out.push(b'{');
            inner.iter().for_each(|place| write_place(place, metadata, out));
            close(b'}', out);
        }
        // The two texts that every message has are written without building a value.
        PlaceContent::Field(MetadataField::RoutingKey) if metadata.routing_key.is_utf8() => {
            write_utf8(metadata.routing_key.as_bytes(), out);
        }
        PlaceContent::Field(MetadataField::Exchange) if metadata.exchange.is_utf8() => {
            write_utf8(metadata.exchange.as_bytes(), out);
        }
        PlaceContent::Field(field) => match metadata.value(*field) {
            Some(value) => write_value(&value, out),
            None => return out.truncate(start),
        },
    }
    out.push(b',');
}
