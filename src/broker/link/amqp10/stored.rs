//! Reads messages as a RabbitMQ stream stores them, which is in AMQP 1.0's encoding.

use std::sync::Arc;

use amqp_source_codecs::{
    Layout,
    decoding::{DecodeError, Decoder, Events},
    event::{Metadata, RawText, Text, Timestamp},
};
use bytes::{Buf, Bytes};

use super::message::MessageReader;
use crate::{
    broker::{
        link::{Delivery, Envelope},
        wire::amqp10::{item::Items, section::Section},
    },
    message::Body,
};

/// Makes the same deliveries of one stream's messages as the broker's AMQP links would.
pub(crate) struct StoredReader {
    sections: MessageReader,
    /// The metadata of a message that is only a body.
    bare: Metadata,
}

impl StoredReader {
    pub(crate) fn new(stream: &str, layout: Arc<Layout>) -> Self {
        let broker_product = Text::from_static("RabbitMQ");
        let sections = MessageReader { layout, broker_product, is_rabbitmq: true, is_stream: true };
        let bare = Metadata {
            routing_key: RawText(Bytes::copy_from_slice(stream.as_bytes())),
            broker_product: sections.broker_product.clone(),
            layout: sections.layout.clone(),
            ..Metadata::default()
        };
        Self { sections, bare }
    }

    #[inline]
    pub(crate) fn read(
        &self,
        tag: u64,
        offset: u64,
        mut message: Bytes,
        now: Timestamp,
    ) -> Delivery {
        // This is the fast path: most high-rate producers send one data section and nothing else.
        let header_bytes = match *message {
            [0x00, 0x53, 0x75, 0xa0, length, ref body @ ..]
                if body.len() == usize::from(length) =>
            {
                5
            }
            [0x00, 0x53, 0x75, 0xb0, a, b, c, d, ref body @ ..]
                if body.len() == u32::from_be_bytes([a, b, c, d]) as usize =>
            {
                8
            }
            // The broker stores any bytes, and some clients send a body with no encoding around it.
            _ if Section::next(&mut Items::new(&message)).is_none() => 0,
            _ => {
                return self.sections.read_stored(
                    tag,
                    &message,
                    now,
                    Some((offset, &self.bare.routing_key)),
                );
            }
        };
        message.advance(header_bytes);
        self.bare_delivery(tag, offset, Body::Bytes(message), now)
    }

    /// An undecodable delivery of a sub-entry batch that cannot be read.
    pub(crate) fn read_broken(
        &self,
        tag: u64,
        offset: u64,
        batch: Bytes,
        now: Timestamp,
    ) -> Delivery {
        self.bare_delivery(tag, offset, Body::Structured(batch, &BrokenBatch), now)
    }

    #[inline]
    fn bare_delivery(&self, tag: u64, offset: u64, body: Body, now: Timestamp) -> Delivery {
        Delivery {
            tag,
            size: body.bytes().len() + size_of::<Metadata>(),
            body,
            metadata: Arc::new(Metadata { offset, timestamp: now, ..self.bare.clone() }),
            envelope: Envelope::Amqp10(Bytes::new()),
        }
    }
}

struct BrokenBatch;

impl Decoder for BrokenBatch {
    fn decode(&self, _: Bytes, _: &mut Events) -> Result<(), DecodeError> {
        let cause = "it is damaged, or inflates past `max_inflated_bytes`";
        Err(DecodeError::syntax("sub-entry batch", 0, cause))
    }
}
