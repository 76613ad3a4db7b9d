//! The `json` encoding: an event's own fields, then the metadata whose names they leave free.

use std::sync::Arc;

use super::write::{
    close, write_borrowed_member, write_member, write_object, write_timestamp, write_utf8,
    write_value,
};
use crate::event::{
    Claims, Data, Event, Log, Members, Metadata, MetadataField, Object, Place, PlaceContent,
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
            (None, _) => open(&event.written_fields(), metadata, out),
        };
        if event.has_notes() {
            for (name, value) in event.note_fields() {
                claims |= metadata.layout.claim(name.as_bytes());
                write_member(&name, &value, out);
            }
        }
        // A merge needs the tree, so an oversized log keeps its own object as it is.
        if metadata.layout.needs_merge(claims) && !event.as_log().is_some_and(Log::is_oversized) {
            out.truncate(start);
            return write_object(&event.to_object(), out);
        }
        let timestamp = metadata.layout.timestamp_claim();
        if let Some(time) = event.inferred_timestamp().filter(|_| !claims.includes(timestamp)) {
            claims |= timestamp;
            self.write_metadata(metadata, claims, out);
            out.extend_from_slice(b"\"timestamp\":");
            write_timestamp(time, out);
            return out.push(b'}');
        }
        self.write_metadata(metadata, claims, out);
        close(b'}', out);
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
