//! An exact copy of a delivery, from which the same delivery can be made again.

use std::sync::Arc;

use amqp_source_codecs::{
    Layout,
    event::{Metadata, RawText, Timestamp},
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Delivery, Envelope, amqp091};
#[cfg(feature = "amqp10")]
use crate::message::Body;

/// A message as its producer sent it, with what the broker said of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Original {
    pub format: EnvelopeFormat,
    /// The headers and properties, in the protocol's own encoding.
    pub envelope: Bytes,
    pub body: Bytes,
    pub exchange: Bytes,
    pub routing_key: Bytes,
    pub offset: u64,
    /// The message's own timestamp, or else the time of receipt.
    pub timestamp: Timestamp,
}

/// How an [`Original`] is encoded. The names are a part of the quarantine's stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EnvelopeFormat {
    /// The property flags and the property list of a content header.
    #[serde(rename = "amqp-0-9-1")]
    Amqp091,
    /// Every section but the body, which is plain bytes.
    #[serde(rename = "amqp-1.0")]
    Amqp10,
    /// The sections before the body. The body is the rest of the sections, still encoded.
    #[serde(rename = "amqp-1.0-sections")]
    Amqp10Sections,
}

impl Original {
    pub(crate) fn of(Delivery { body, metadata, envelope, .. }: &Delivery) -> Self {
        let (format, envelope) = match envelope {
            Envelope::Amqp091(properties) => (EnvelopeFormat::Amqp091, properties.clone()),
            #[cfg(feature = "amqp10")]
            Envelope::Amqp10(message) => match body {
                Body::Bytes(_) | Body::Wrapped(..) => {
                    (EnvelopeFormat::Amqp10, super::amqp10::message::without_body(message))
                }
                Body::Structured(rest, _) => {
                    (EnvelopeFormat::Amqp10Sections, message.slice(..message.len() - rest.len()))
                }
            },
        };
        Self {
            format,
            envelope,
            body: body.bytes().clone(),
            exchange: metadata.exchange.0.clone(),
            routing_key: metadata.routing_key.0.clone(),
            offset: metadata.offset,
            timestamp: metadata.timestamp,
        }
    }

    /// The delivery that this is a copy of, under a new tag. It fails only in a build that cannot
    /// read the format.
    pub(crate) fn to_delivery(
        &self,
        tag: u64,
        layout: Arc<Layout>,
    ) -> Result<Delivery, &'static str> {
        let (body, metadata, envelope) = match self.format {
            EnvelopeFormat::Amqp091 => {
                let mut metadata = Metadata { layout, ..Metadata::default() };
                amqp091::content::read_properties(self.envelope.clone(), &mut metadata);
                let body = amqp091::content::body(self.body.clone(), &metadata);
                (body, metadata, Envelope::Amqp091(self.envelope.clone()))
            }
            #[cfg(feature = "amqp10")]
            format => {
                let is_plain = format == EnvelopeFormat::Amqp10;
                let sections = if is_plain { &[][..] } else { &self.body };
                let reader = super::amqp10::message::MessageReader {
                    layout,
                    broker_product: Default::default(),
                    is_rabbitmq: true,
                    is_stream: true,
                };
                let read =
                    reader.read(tag, &[&self.envelope, sections].concat().into(), self.timestamp);
                let body = if is_plain { Body::Bytes(self.body.clone()) } else { read.body };
                (body, Arc::unwrap_or_clone(read.metadata), read.envelope)
            }
            #[cfg(not(feature = "amqp10"))]
            _ => return Err("it came over AMQP 1.0; build with the cargo feature `amqp10`"),
        };
        let metadata = Metadata {
            exchange: RawText(self.exchange.clone()),
            routing_key: RawText(self.routing_key.clone()),
            offset: self.offset,
            timestamp: self.timestamp,
            redelivered: true,
            ..metadata
        };
        let size = self.body.len() + self.envelope.len() + metadata.footprint();
        Ok(Delivery { tag, body, metadata: Arc::new(metadata), envelope, size })
    }
}
