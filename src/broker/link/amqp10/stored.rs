//! Reads messages as a RabbitMQ stream stores them, which is in AMQP 1.0's encoding.

use std::sync::Arc;

use amqp_source_codecs::{
    Layout,
    decoding::DecodeError,
    event::{Metadata, RawText, Text, Timestamp},
};
use bytes::{Buf, Bytes};

use super::message::MessageReader;
use crate::{
    broker::{
        link::{Delivery, Envelope},
        wire::amqp10::{item::Items, section::Section},
    },
    message::{Body, DecodeValues},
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
        written: Timestamp,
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
                    written,
                    Some((offset, &self.bare.routing_key)),
                );
            }
        };
        message.advance(header_bytes);
        self.bare_delivery(tag, offset, Body::Bytes(message), written)
    }

    /// An undecodable delivery of a sub-entry batch that cannot be read.
    pub(crate) fn read_broken(
        &self,
        tag: u64,
        offset: u64,
        batch: Bytes,
        written: Timestamp,
    ) -> Delivery {
        let refuse: DecodeValues = |_, _, _| {
            let cause = "it is damaged, or inflates past `max_inflated_bytes`";
            Err(DecodeError::syntax("sub-entry batch", 0, cause))
        };
        self.bare_delivery(tag, offset, Body::Structured(batch, refuse), written)
    }

    #[inline]
    fn bare_delivery(&self, tag: u64, offset: u64, body: Body, written: Timestamp) -> Delivery {
        Delivery {
            tag,
            size: body.bytes().len() + size_of::<Metadata>(),
            body,
            metadata: Arc::new(Metadata { offset, timestamp: written, ..self.bare.clone() }),
            envelope: Envelope::Amqp10(Bytes::new()),
        }
    }
}
