//! What a link receives and a source processes. It is all that those two know of each other.

use std::{fmt, sync::Arc};

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder, Events},
    event::Metadata,
};
use bytes::Bytes;

/// The body of a message.
#[derive(Clone)]
pub(crate) enum Body {
    /// Bytes for the source's framing and codec.
    Bytes(Bytes),
    /// Such bytes inside a protocol's own encoding, with the function that takes them out.
    #[cfg_attr(not(feature = "amqp10"), expect(dead_code, reason = "only AMQP 1.0 has these"))]
    Wrapped(Bytes, fn(&Bytes) -> Bytes),
    /// Values in the protocol's own encoding, with the function that makes events of them.
    #[cfg_attr(not(feature = "amqp10"), expect(dead_code, reason = "only AMQP 1.0 has these"))]
    Structured(Bytes, DecodeValues),
}

/// It is given the source's codec, for the values that are text.
pub(crate) type DecodeValues = fn(&Bytes, &dyn Decoder, &mut Events) -> Result<(), DecodeError>;

/// A message that [`Source::sample`](crate::Source::sample) has looked at.
#[derive(Clone, Debug)]
pub struct SampledMessage {
    pub(crate) body: Body,
    pub(crate) metadata: Arc<Metadata>,
}

impl SampledMessage {
    /// The body as its producer sent it. It is `None` if that is AMQP 1.0's values, and not bytes.
    pub fn body(&self) -> Option<Bytes> {
        match &self.body {
            Body::Bytes(bytes) => Some(bytes.clone()),
            Body::Wrapped(wrapped, unwrap) => Some(unwrap(wrapped)),
            Body::Structured(..) => None,
        }
    }

    /// Its routing key, headers and properties.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// About how many bytes of memory it takes.
    pub fn footprint(&self) -> usize {
        self.body.bytes().len() + self.metadata.footprint()
    }
}

impl Body {
    /// The body exactly as it arrived.
    pub(crate) fn bytes(&self) -> &Bytes {
        let (Self::Bytes(bytes) | Self::Wrapped(bytes, _) | Self::Structured(bytes, _)) = self;
        bytes
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a body of {} bytes", self.bytes().len())
    }
}
