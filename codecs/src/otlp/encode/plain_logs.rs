//! The records of logs that did not come from OTLP. Each is written as soon as it is made.

use std::{borrow::Cow, collections::HashMap};

use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use prost::Message;

use super::{
    added::{Added, free_name, named_notes},
    field::{Field, with_header, write_header},
    json,
    record::Record,
    room::{LeftOut, Room},
};
use crate::{
    event::{Clue, Event, Log, Meaning, Object, Value},
    otlp::layers::{RECORDS, RESOURCES, SCOPES},
};

/// The numbers of `ResourceLogs.resource`, `Resource.attributes`, `LogRecord.body` and
/// `LogRecord.attributes`.
const RESOURCE: u32 = 1;
const RESOURCE_ATTRIBUTES: u32 = 1;
const BODY: u32 = 5;
const ATTRIBUTES: u32 = 6;

/// At most the tags and lengths of a resource's group, the resource and its one scope.
const GROUP_FRAMING_BYTES: usize = 18;

/// Encoded records, grouped by resource in the order that each was first seen.
#[derive(Debug, Default)]
pub(super) struct PlainLogs {
    /// The place in `records` of each encoded resource.
    positions: HashMap<Box<[u8]>, usize>,
    records: Vec<Vec<u8>>,
    /// The resource of the log at hand.
    resource: Vec<u8>,
}

impl PlainLogs {
    pub(super) fn add(
        &mut self,
        event: &Event,
        log: &Log,
        added: &mut Added,
        room: &mut Room,
    ) -> Result<(), LeftOut> {
        let mut notes = event.note_fields();
        let json = event.as_json().and_then(|(text, _)| simdutf8::basic::from_utf8(text).ok());
        let object = if json.is_some() { Object::new() } else { log.to_fields() };
        let mut meaning = Meaning::without_clues(event);
        let mut whole = None;
        let fields = if let Some(text) = json {
            // A log with too many values is sent whole, as its text.
            json::members(text, &mut meaning).unwrap_or_else(|| {
                (meaning, whole) =
                    (event.meaning().expect("it is a log"), Some(Cow::from(text).into()));
                Vec::new()
            })
        } else if let Some(frame) = event.raw().filter(|frame| is_only_text_of(frame, &object)) {
            notes.retain(|(_, note)| !matches!(note, Value::Bytes(_)));
            vec![Field::new("message", Any::BytesValue(frame.to_vec()))]
        } else {
            object.iter().for_each(|(name, value)| meaning.add(name, Clue::Value(value)));
            object.iter().map(|(name, value)| Field::new(name.as_str(), value)).collect()
        };
        let Record { mut record, body, mut attributes, resource } =
            Record::new(fields, &meaning, event.metadata().timestamp);
        let body = whole.unwrap_or(body);
        self.set_resource(&resource, added.fixed_resource());

        let own = attributes.len();
        let (conventional, requested) = added.for_record(event);
        for pair in conventional {
            if !has(&attributes[..own], &pair.key) {
                attributes.push(pair.into());
            }
        }
        for pair in requested {
            let name = free_name(&pair.key, |name| has(&attributes, name)).into();
            attributes.push(Field { name, ..pair.into() });
        }
        record.attributes = named_notes(notes, |name| has(&attributes, name));

        let attributes_len: usize = attributes.iter().map(Field::encoded_len).sum();
        let length = record.encoded_len() + with_header(body.content_len()) + attributes_len;
        let out = self.group_with_room(length, room)?;
        write_header(RECORDS[0], length, out);
        write_header(BODY, body.content_len(), out);
        body.write_content(out);
        attributes.iter().for_each(|attribute| attribute.write(ATTRIBUTES, out));
        record.encode_raw(out);
        Ok(())
    }

    /// Appends the records to a request.
    pub(super) fn write(self, out: &mut Vec<u8>) {
        let mut resources = Vec::from_iter(self.positions);
        resources.sort_unstable_by_key(|(_, position)| *position);
        let groups = || resources.iter().map(|(resource, _)| resource).zip(&self.records);
        out.reserve(
            groups()
                .map(|(resource, records)| resource.len() + records.len() + GROUP_FRAMING_BYTES)
                .sum(),
        );
        for (resource, records) in groups() {
            write_header(
                RESOURCES[0],
                with_header(resource.len()) + with_header(records.len()),
                out,
            );
            write_header(RESOURCE, resource.len(), out);
            out.extend_from_slice(resource);
            write_header(SCOPES[0], records.len(), out);
            out.extend_from_slice(records);
        }
    }

    fn set_resource(&mut self, own: &[Option<Field>], fixed: &Object) {
        self.resource.clear();
        let own = || own.iter().flatten();
        own().for_each(|field| field.write(RESOURCE_ATTRIBUTES, &mut self.resource));
        for (name, value) in
            fixed.iter().filter(|(name, _)| own().all(|field| **name != *field.name))
        {
            Field::new(name.as_str(), value).write(RESOURCE_ATTRIBUTES, &mut self.resource);
        }
    }

    /// The records of the resource at hand, if the request has room for one more of this length.
    fn group_with_room(&mut self, length: usize, room: &mut Room) -> Result<&mut Vec<u8>, LeftOut> {
        if let Some(&position) = self.positions.get(&self.resource[..]) {
            room.take(length)?;
            return Ok(&mut self.records[position]);
        }
        room.take(self.resource.len() + GROUP_FRAMING_BYTES + length)?;
        self.positions.insert(self.resource[..].into(), self.records.len());
        Ok(self.records.push_mut(Vec::with_capacity(with_header(length))))
    }
}

fn has(attributes: &[Field], name: &str) -> bool {
    attributes.iter().any(|attribute| attribute.name == name)
}

/// Whether a log with these fields is nothing but `frame` made into text.
fn is_only_text_of(frame: &[u8], fields: &Object) -> bool {
    let [(name, Value::Text(text))] = fields.entries() else {
        return false;
    };
    let (repaired, mark) = (String::from_utf8_lossy(frame), '\u{feff}');
    name == "message" && repaired.trim_start_matches(mark) == text.trim_start_matches(mark)
}
