//! The [`Decoder`] trait, and what all decoders share. It imports no format.

mod error;
mod events;
mod options;
pub(crate) mod raw_copies;
#[cfg(any(feature = "avro", feature = "protobuf"))]
pub(crate) mod schema_support;

use bytes::Bytes;
pub use error::DecodeError;
pub use events::{Checkpoint, Events, MAX_DECODED_BYTES, MAX_EVENTS};
pub use options::{BuildError, TextOptions};

use crate::event::Signal;

/// The deepest nesting of arrays, objects and records in any format.
pub const MAX_DEPTH: usize = 100;

/// Turns frames into events. It is built once, and shared by the consumers of a source.
pub trait Decoder: Send + Sync + 'static {
    /// Adds the events of `frame` to `events`.
    ///
    /// On an error, what this call added is taken back, and the whole frame is undecodable input.
    /// To keep the good parts of a frame, give the bad ones to [`Events::push_undecodable`].
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError>;

    /// The signals that this decoder can make. A pipeline needs a sink for each, and a frame that
    /// makes another is undecodable, since there may be no sink for it.
    fn signals(&self) -> &[Signal] {
        &[Signal::Logs]
    }
}
