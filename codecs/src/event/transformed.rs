//! What a VRL transform needs of an event.

use std::sync::Arc;

use super::{Claims, Data, Event, KeptFrame, Metadata, Value};

impl Event {
    /// A copy that has no `raw_base64`, and hides its frame from sinks.
    pub(crate) fn without_raw(&self) -> Self {
        let mut copy = self.clone();
        if self.raw().is_some() {
            copy.notes_mut().raw = None;
        }
        Self { is_behind_program: true, ..copy }
    }

    /// What a program made of this event. None of the notes that are written out carry over.
    /// A log that is JSON text comes with its claims.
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
            frame: self.frame_for_program().cloned().map(KeptFrame),
            is_behind_program: true,
            ..Self::new(data, metadata)
        };
        if let Some(own_metadata) = own_metadata {
            event.set_vector_metadata(own_metadata);
        }
        event
    }
}
