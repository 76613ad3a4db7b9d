//! What a link receives and a source processes. It is all that those two know of each other.

use std::fmt;

use amqp_source_codecs::decoding::{DecodeError, Decoder, Events};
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
