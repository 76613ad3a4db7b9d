//! The [`Decoder`] trait, and what all decoders share. It imports no format.

mod events;
pub(crate) mod lines;
mod options;
pub(crate) mod raw_copies;
#[cfg_attr(not(any(feature = "avro", feature = "protobuf")), expect(dead_code))]
pub(crate) mod schema_support;
#[cfg(feature = "vrl")]
pub(crate) mod time_budget;
pub(crate) mod transform;
pub(crate) mod tree_reader;
pub(crate) mod writer_schema;

use std::{error::Error, pin::Pin};

use bytes::Bytes;
pub use events::{Checkpoint, Events, MAX_DECODED_BYTES, MAX_LOG_VALUES};
pub use options::{BuildError, TextOptions};

use crate::event::{Metadata, Signal};
pub use crate::event::{
    decode_error::{DecodeError, MAX_DEPTH, MAX_EVENTS, PROGRAM_TIME, PROGRAM_TIME_PER_RUN},
    wait::Wait,
};

/// The work of [`Decoder::check`]. It gives what it found, for the user to read.
pub type Check = Pin<Box<dyn Future<Output = Result<String, Box<dyn Error + Send + Sync>>> + Send>>;

/// Turns frames into events. It is built once, and shared by the consumers of a source.
pub trait Decoder: Send + Sync + 'static {
    /// Adds the events of `frame` to `events`.
    ///
    /// On an error, what this call added is taken back, and the whole frame is undecodable input.
    /// To keep the good parts of a frame, give the bad ones to [`Events::push_undecodable`].
    /// If something must be fetched first, such as a schema, return [`DecodeError::wait`].
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError>;

    /// The signals that this decoder can make. A pipeline needs a sink for each, and a frame that
    /// makes another is undecodable, since there may be no sink for it.
    fn signals(&self) -> &[Signal] {
        &[Signal::Logs]
    }

    /// Whether it may leave out a part of the frame on purpose, as a program may. Its source then
    /// sends undecodable input to the quarantine by default, and not to the sinks.
    fn may_redact(&self) -> bool {
        false
    }

    /// Whether a frame can take long, as a program or a lookup can. Such a decoder is called on a
    /// thread that may block, so that it never delays a heartbeat, an acknowledgement or a stop.
    fn may_block(&self) -> bool {
        false
    }

    /// Whether an empty body is one empty frame, whatever the framing. By default the framer
    /// decides, and most make no frame of it. Return true if the headers may be the content.
    fn keeps_empty_bodies(&self) -> bool {
        false
    }

    /// Whether the frames of the message with this `metadata` are text. If so, and it declares
    /// another charset, they are converted to UTF-8 first. A binary format must leave this false.
    fn reads_text(&self, metadata: &Metadata) -> bool {
        let _ = metadata;
        false
    }

    /// Tries what the decoder depends on, such as a schema registry, for `validate --connect`.
    /// `None` means that there is nothing to try.
    fn check(&self) -> Option<Check> {
        None
    }

    /// Undoes a compression that this format's producers use without setting `content_encoding`.
    /// The result must be at most `limit` bytes. An error makes the whole body undecodable input.
    ///
    /// It is called for each body, after its `content_encoding` is undone and before it is framed.
    /// It is not called if the framer joins messages, since a body is then only a chunk.
    fn decompress(&self, body: Bytes, limit: usize) -> Result<Bytes, DecodeError> {
        let _ = limit;
        Ok(body)
    }
}
