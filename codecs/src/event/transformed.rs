//! What a VRL transform needs of an event.

use std::sync::Arc;

use super::{Claims, Data, Event, KeptFrame, Metadata, Names, Value};

impl Event {
    /// A copy that hides its frame from sinks.
    pub(crate) fn behind_program(&self) -> Self {
        Self { is_behind_program: true, ..self.clone() }
    }

    /// What a program made of this event. None of the notes that are written out carry over.
    /// A log that is JSON text comes with its names.
    pub(crate) fn remade(
        &self,
        (data, names): (Data, Option<Names>),
        metadata: Arc<Metadata>,
        own_metadata: Option<Value>,
    ) -> Self {
        let has_time = metadata.layout.writes_timestamp(Claims::default());
        let mut event = Self {
            names,
            otlp_time: self.decoded().otlp_time,
            earlier_time: has_time.then(|| self.inferred_timestamp()).flatten(),
            frame: self.frame_for_program().cloned().map(KeptFrame),
            is_behind_program: true,
            is_from_gelf: self.is_from_gelf,
            ..Self::new(data, metadata)
        };
        if let Some(own_metadata) = own_metadata {
            event.set_vector_metadata(own_metadata);
        }
        event
    }
}
