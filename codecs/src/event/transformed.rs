//! What a transform needs of an event.

#[cfg(feature = "vrl")]
use std::sync::Arc;

use bytes::Bytes;

use super::Event;
#[cfg(feature = "vrl")]
use super::{Claims, Data, Metadata, Value};

impl Event {
    /// The exact frame that the event was made from. It is kept only for a transform that
    /// [reads frames](crate::transform::Transform::reads_frames), and no encoding writes it.
    pub fn frame(&self) -> Option<Bytes> {
        let undecodable_input = || {
            self.decode_error()?;
            let text = || Some(self.as_log()?.get("message")?.to_text().into_bytes());
            self.raw().cloned().or_else(text)
        };
        self.notes.as_ref()?.frame.clone().or_else(undecodable_input)
    }

    pub(crate) fn set_frame(&mut self, frame: Bytes) {
        self.notes_mut().frame = Some(frame);
    }

    /// A copy that has no `raw_base64`.
    #[cfg(feature = "vrl")]
    pub(crate) fn without_raw(&self) -> Self {
        let mut copy = self.clone();
        if self.raw().is_some() {
            let notes = copy.notes_mut();
            (notes.raw, notes.frame) = (None, self.frame());
        }
        copy
    }

    /// What a program made of this event. None of the notes that are written out carry over.
    /// A log that is JSON text comes with its claims.
    #[cfg(feature = "vrl")]
    pub(crate) fn remade(
        &self,
        (data, claims): (Data, Option<Claims>),
        metadata: Arc<Metadata>,
        own_metadata: Option<Value>,
    ) -> Self {
        let has_time = !metadata.layout.hidden().includes(metadata.layout.timestamp_claim());
        let mut event = Self {
            claims,
            otlp_time: self.decoded().otlp_time,
            inferred_timestamp: self.inferred_timestamp.filter(|_| has_time),
            ..Self::new(data, metadata)
        };
        if let Some(frame) = self.frame() {
            event.set_frame(frame);
        }
        if let Some(own_metadata) = own_metadata {
            event.set_vector_metadata(own_metadata);
        }
        event
    }
}
