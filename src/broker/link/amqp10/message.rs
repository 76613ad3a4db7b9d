//! Reads what producers wrote: the sections of a message.
//!
//! A message that could not be read would stall its queue, so nothing here can fail: what cannot
//! be read is kept as bytes.
//!
//! | Metadata | From |
//! | --- | --- |
//! | Routing key | RabbitMQ's annotation `x-routing-key`, else `subject`. |
//! | Exchange | `x-exchange`, else empty. |
//! | Offset | `x-stream-offset` on a stream, else the delivery's number on this link, from 1. |
//! | Timestamp | `creation-time` unless it is 0, else the time of receipt. |
//! | Headers | The application properties. |
//! | Properties | The properties section, with `_` for `-` and `timestamp` for `creation-time`. From the header section: `delivery_mode` (2 if durable), `priority`, `expiration` and `delivery_count`. |
//! | `message_annotations`, `delivery_annotations`, `footer` | Those sections, among the properties. |
//! | `structured_body` | A property that is `true` if the body did not go through the codec. |
//!
//! In metadata, a value that is past a limit stays in its AMQP encoding, as base64, and the message
//! is read as usual.

use std::sync::Arc;

use amqp_source_codecs::{
    Layout,
    decoding::DecodeError,
    event::{Metadata, Object, RawText, Text, Timestamp, Value},
};
use bytes::Bytes;

use crate::{
    broker::wire::amqp10::section::Section,
    broker::{
        link::{
            Delivery, Envelope,
            properties::{Fields, UNREADABLE, instant, use_time_of_receipt},
            values::{
                Values,
                body::{decode_values, plain_bytes},
            },
        },
        wire::amqp10::{
            incoming::integer,
            item::{Item, Items},
        },
    },
    message::Body,
};

/// The lists and maps in a message's metadata may take this much memory for each of its bytes.
const METADATA_GROWTH: usize = 64;
const MAX_METADATA_BYTES: usize = 16 << 20;

/// The fields of the properties section, under AMQP 0-9-1's names where it has the same.
const PROPERTIES: [&str; 13] = [
    "message_id",
    "user_id",
    "to",
    "subject",
    "reply_to",
    "correlation_id",
    "content_type",
    "content_encoding",
    "absolute_expiry_time",
    "timestamp",
    "group_id",
    "group_sequence",
    "reply_to_group_id",
];

/// Makes deliveries of the messages of one link.
pub(crate) struct MessageReader {
    pub layout: Arc<Layout>,
    pub broker_product: Text,
    pub is_rabbitmq: bool,
    pub is_stream: bool,
}

/// A message, part of the way through its sections.
struct Reading<'a, R> {
    link: &'a MessageReader,
    values: Values<'a, R>,
    metadata: Metadata,
    properties: Fields,
    /// RabbitMQ's annotation.
    routing_key: Option<&'a [u8]>,
    subject: Option<&'a [u8]>,
}

impl MessageReader {
    pub(crate) fn read(&self, tag: u64, message: &Bytes, now: Timestamp) -> Delivery {
        self.read_stored(tag, message, now, None)
    }

    /// `stored` is the offset and the stream's name, for a message to which the broker has added neither.
    pub(super) fn read_stored(
        &self,
        tag: u64,
        message: &Bytes,
        now: Timestamp,
        stored: Option<(u64, &RawText)>,
    ) -> Delivery {
        let limit = message.len().saturating_mul(METADATA_GROWTH).min(MAX_METADATA_BYTES);
        let mut left = limit;
        let reserve = |bytes| {
            left = left.checked_sub(bytes).ok_or(DecodeError::TooLarge { limit })?;
            Ok(())
        };
        let mut reading = Reading {
            link: self,
            values: Values { message, reserve },
            metadata: Metadata {
                routing_key: RawText::default(),
                exchange: RawText::default(),
                offset: tag,
                redelivered: false,
                timestamp: now,
                headers: Object::new(),
                properties: Object::new(),
                broker_product: self.broker_product.clone(),
                layout: self.layout.clone(),
            },
            properties: Fields::default(),
            routing_key: None,
            subject: None,
        };
        let body = reading.sections();
        let Reading { mut metadata, properties, routing_key, subject, .. } = reading;
        metadata.properties = properties.finish();
        use_time_of_receipt(&mut metadata);
        metadata.routing_key = match (routing_key, stored) {
            (None, Some((_, stream))) => stream.clone(),
            _ => RawText(message.slice_ref(routing_key.or(subject).unwrap_or_default())),
        };
        metadata.offset = stored.map_or(metadata.offset, |(offset, _)| offset);
        let size = message.len() + metadata.footprint();
        Delivery {
            tag,
            body,
            metadata: Arc::new(metadata),
            envelope: Envelope::Amqp10(message.clone()),
            size,
        }
    }
}

/// Every section of a well-formed message but those of its body.
pub(crate) fn without_body(message: &[u8]) -> Bytes {
    let (mut sections, mut kept) = (Items::new(message), Vec::new());
    while let (rest, Some((section, _))) = (sections.rest, Section::next(&mut sections)) {
        if section != Section::Body {
            kept.extend_from_slice(&rest[..rest.len() - sections.rest.len()]);
        }
    }
    kept.into()
}

impl<'a, R: FnMut(usize) -> Result<(), DecodeError>> Reading<'a, R> {
    /// Reads every section, and returns the body.
    fn sections(&mut self) -> Body {
        let message = self.values.message;
        let mut sections = Items::new(message);
        let (mut first_part, mut joined) = (&[][..], Vec::new());
        let (mut from_body, mut is_plain) = (None, true);
        while let rest @ [_, ..] = sections.rest {
            match Section::next(&mut sections) {
                Some((Section::Body, item)) => {
                    from_body.get_or_insert(rest);
                    match plain_bytes(item) {
                        Some(part) if first_part.is_empty() => first_part = part,
                        Some(part) if joined.is_empty() => joined = [first_part, part].concat(),
                        Some(part) => joined.extend_from_slice(part),
                        None => is_plain = false,
                    }
                }
                Some((section, item)) if self.section(section, item).is_some() => {}
                // The decoder for structured bodies says what is wrong, and keeps the bytes.
                _ => {
                    from_body.get_or_insert(rest);
                    is_plain = false;
                    break;
                }
            }
        }
        if !is_plain {
            self.properties.push(Text::from_static("structured_body"), true.into());
            return Body::Structured(
                message.slice_ref(from_body.unwrap_or_default()),
                decode_values,
            );
        }
        Body::Bytes(if joined.is_empty() { message.slice_ref(first_part) } else { joined.into() })
    }

    fn section(&mut self, section: Section, item: Item<'a>) -> Option<()> {
        let name = match section {
            _ if item.is_null() => return Some(()),
            Section::Header => return item.fields().map(|fields| self.header(fields)),
            Section::Properties => return item.fields().map(|fields| self.properties(fields)),
            Section::ApplicationProperties => {
                return self.map(section, item).map(|headers| self.metadata.headers = headers);
            }
            Section::DeliveryAnnotations => "delivery_annotations",
            Section::MessageAnnotations => "message_annotations",
            Section::Footer | Section::Body => "footer",
        };
        let annotations = self.map(section, item)?;
        if !annotations.is_empty() {
            self.properties.push(Text::from_static(name), annotations.into());
        }
        Some(())
    }

    fn header(&mut self, [durable, priority, ttl, first_acquirer, failures]: [Item<'_>; 5]) {
        const PERSISTENT: u64 = 2;
        let failures = failures.unsigned().filter(|count| *count > 0);
        // Other brokers leave `first-acquirer` false on a first delivery too.
        let marks_first = self.link.is_rabbitmq && !self.link.is_stream;
        self.metadata.redelivered = failures.is_some() || marks_first && !first_acquirer.is_true();
        let mut set = |name, value| self.properties.push(Text::from_static(name), value);
        if durable.is_true() {
            set("delivery_mode", PERSISTENT.into());
        }
        if let Some(priority) = priority.unsigned() {
            set("priority", priority.into());
        }
        if let Some(millis) = ttl.unsigned() {
            set("expiration", millis.to_string().into());
        }
        if let Some(count) = failures {
            set("delivery_count", count.into());
        }
    }

    fn properties(&mut self, fields: [Item<'a>; PROPERTIES.len()]) {
        for (name, item) in PROPERTIES.into_iter().zip(fields).filter(|(_, item)| !item.is_null()) {
            let (key, message) = (Text::from_static(name), self.values.message);
            if name == "subject" {
                self.subject = item.text();
            }
            if let ("timestamp", Some(time)) = (name, item.signed().and_then(creation_time)) {
                self.metadata.timestamp = time;
                self.properties.push(key, time.into());
            } else if let ("user_id", Some(user)) = (name, item.binary()) {
                self.properties.push_text(key, message.slice_ref(user));
            } else if self.values.add(&mut self.properties, key.clone(), item, 1).is_err() {
                self.properties.push(key, message.slice_ref(item.content).into());
            }
        }
    }

    /// A value that is too deep, too large or malformed stays in its encoding, as bytes.
    fn map(&mut self, section: Section, map: Item<'a>) -> Option<Object> {
        let mut entries = map.members().filter(|_| map.is_map())?.items;
        let (mut fields, message) = (Fields::default(), self.values.message);
        while let rest @ [_, ..] = entries.rest {
            let entry = entries.next().zip(entries.next_encoded());
            if section == Section::MessageAnnotations
                && entry.is_some_and(|(key, (value, _))| self.take_annotation(key, value))
            {
                continue;
            }
            let has_room = (self.values.reserve)(size_of::<(Text, Value)>()).is_ok();
            let Some((key, (value, encoded))) = entry.filter(|_| has_room) else {
                fields.push(UNREADABLE, message.slice_ref(rest).into());
                break;
            };
            let name = self.values.name(key, &mut fields);
            if self.values.add(&mut fields, name.clone(), value, 1).is_err() {
                fields.push(name, message.slice_ref(encoded).into());
            }
        }
        Some(fields.finish())
    }

    /// Takes one of RabbitMQ's annotations that stand for an AMQP 0-9-1 field, such as the routing
    /// key. Returns whether this was one.
    #[inline]
    fn take_annotation(&mut self, key: Item<'_>, value: Item<'a>) -> bool {
        let message = self.values.message;
        match (key.text(), value.text()) {
            (Some(b"x-routing-key"), Some(key)) => self.routing_key = Some(key),
            (Some(b"x-exchange"), Some(name)) => {
                self.metadata.exchange = RawText(message.slice_ref(name));
            }
            (Some(b"x-basic-type"), Some(kind)) => {
                self.properties.push_text(Text::from_static("type"), message.slice_ref(kind));
            }
            (Some(b"x-stream-offset"), None) if self.link.is_stream => {
                self.metadata.offset = integer(value).unwrap_or(self.metadata.offset);
            }
            // It is an offset on Event Hubs, and stays among the annotations.
            (Some(b"x-opt-sequence-number"), None)
                if self.link.is_stream && !self.link.is_rabbitmq =>
            {
                self.metadata.offset = integer(value).unwrap_or(self.metadata.offset);
                return false;
            }
            _ => return false,
        }
        true
    }
}

/// RabbitMQ multiplies an AMQP 0-9-1 timestamp by 1000, even if it is already in milliseconds.
fn creation_time(millis: i64) -> Option<Timestamp> {
    match u64::try_from(millis) {
        // Some clients write 0 for a time that was never set.
        Ok(0) => None,
        Ok(millis) if millis.is_multiple_of(1000) => instant(millis / 1000),
        _ => Timestamp::from_millisecond(millis).ok(),
    }
}

#[cfg(test)]
mod tests;
