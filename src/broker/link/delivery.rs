//! A message as a link hands it over.

use std::sync::Arc;

use amqp_source_codecs::event::{Metadata, Value};
use bytes::Bytes;

use crate::message::Body;

const DELIVERY_COUNT: &str = "x-delivery-count";

#[derive(Clone, Debug)]
pub(crate) struct Delivery {
    /// Rises with each delivery of a link. On a host's channel there may be gaps.
    pub tag: u64,
    pub body: Body,
    pub metadata: Arc<Metadata>,
    pub envelope: Envelope,
    /// The memory that the body and the metadata keep.
    pub size: usize,
}

/// The bytes that a delivery's headers and properties were read from, for an exact copy.
#[derive(Clone, Debug)]
pub(crate) enum Envelope {
    /// The property flags and the property list.
    Amqp091(Bytes),
    /// The whole message.
    #[cfg(feature = "amqp10")]
    Amqp10(Bytes),
}

impl Delivery {
    /// How often the broker says that it has delivered this message before.
    #[inline]
    pub(crate) fn earlier_deliveries(&self) -> u64 {
        let Metadata { redelivered, headers, properties, .. } = &*self.metadata;
        if !redelivered {
            return 0;
        }
        // Over AMQP 1.0, RabbitMQ's own count is an annotation, and the standard one is lower.
        let annotated = match properties.get("message_annotations") {
            Some(Value::Object(annotations)) => annotations.get(DELIVERY_COUNT),
            _ => None,
        };
        let counts = [headers.get(DELIVERY_COUNT), annotated, properties.get("delivery_count")];
        counts.into_iter().flatten().filter_map(Value::as_u64).max().unwrap_or(0)
    }

    /// Copies the message out of its read buffer, so that it does not keep the whole buffer alive.
    pub(crate) fn unshare(&mut self) {
        let (Body::Bytes(body) | Body::Wrapped(body, _) | Body::Structured(body, _)) =
            &mut self.body;
        let envelope = match &mut self.envelope {
            Envelope::Amqp091(bytes) => bytes,
            #[cfg(feature = "amqp10")]
            Envelope::Amqp10(bytes) => bytes,
        };
        (*body, *envelope) = (Bytes::copy_from_slice(body), Bytes::copy_from_slice(envelope));
        self.metadata = Arc::new(self.metadata.unshared());
    }
}
