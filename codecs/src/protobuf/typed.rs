//! Decodes frames into a message type that a host generated with prost.

use std::{any, fmt, marker::PhantomData};

use bytes::Bytes;
use prost::Message;

use super::FORMAT;
use crate::{
    decoder::{DecodeError, Decoder, Events},
    event::{Log, Value, object},
};

/// The default of gRPC, which producers of protobuf commonly keep to.
const DEFAULT_MAX_FRAME_BYTES: usize = 4 << 20;

/// A short string of 3 bytes on the wire is a `String` of 24 bytes and an allocation.
const DEFAULT_EXPANSION: usize = 16;

/// Decodes each frame as one `M`, which a sink gets with
/// [`Event::downcast_ref`](crate::event::Event::downcast_ref).
///
/// To any other sink the event is a log whose `message` is the exact frame, as binary data. So
/// fields that `M` does not know are kept too. prost refuses messages nested more than 100 deep.
pub struct ProstDecoder<M> {
    max_frame_bytes: usize,
    expansion: usize,
    message: PhantomData<fn() -> M>,
}

impl<M> ProstDecoder<M> {
    /// A decoder with the default limits.
    pub fn new() -> Self {
        Self {
            max_frame_bytes: DEFAULT_MAX_FRAME_BYTES,
            expansion: DEFAULT_EXPANSION,
            message: PhantomData,
        }
    }

    /// Makes a longer frame undecodable. The default is 4 MiB. prost cannot be stopped partway, so
    /// this is what bounds the memory of one `M`.
    pub fn with_max_frame_bytes(self, max_frame_bytes: usize) -> Self {
        Self { max_frame_bytes, ..self }
    }

    /// Sets how many bytes of memory an `M` is counted as, for each byte of its frame. The default
    /// is 16. Raise it if `M` repeats a large message type whose fields are mostly unset.
    pub fn with_expansion(self, expansion: usize) -> Self {
        Self { expansion, ..self }
    }
}

impl<M: Message + Default + Send + Sync + 'static> Decoder for ProstDecoder<M> {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        if frame.len() > self.max_frame_bytes {
            let cause = format!("the frame is over {} bytes", self.max_frame_bytes);
            return Err(DecodeError::content(FORMAT, cause));
        }
        let heap_bytes = frame.len().saturating_mul(self.expansion).saturating_add(frame.len());
        events.reserve(heap_bytes)?;
        let message = M::decode(frame.clone())
            .map_err(|error| DecodeError::content(FORMAT, error.to_string()))?;
        let fields = move |_: &M| object([("message", Value::Bytes(frame.clone()))]);
        events.push(Log::from_host_value(message, heap_bytes, fields))
    }
}

impl<M> Default for ProstDecoder<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> fmt::Debug for ProstDecoder<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ProstDecoder<{}>", any::type_name::<M>())
    }
}
