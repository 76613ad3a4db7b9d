//! What a format must offer to have its schemas come from a registry.

use std::{fmt::Debug, sync::Arc};

use bytes::Bytes;

use super::{DecodeError, Decoder, Events};

/// A schema as a registry serves it.
#[derive(Clone, Debug, Default)]
pub struct SchemaText {
    /// The schema's source.
    pub text: String,
    /// The name and source of each schema that it refers to, directly or through another.
    pub references: Vec<(String, String)>,
}

/// A compiled schema from a registry.
pub trait WriterSchema: Debug + Send + Sync {
    /// Adds the events of `frame`, in which the schema ID ends at `start`.
    fn decode(&self, frame: &Bytes, start: usize, events: &mut Events) -> Result<(), DecodeError>;

    /// About how many bytes of memory it takes.
    fn footprint(&self) -> usize;
}

/// A format whose schemas a registry can hold.
pub(crate) trait SchemaFormat: Debug + Send + Sync {
    /// The registry's name for the format.
    fn schema_type(&self) -> &'static str;

    fn compile(&self, schema: &SchemaText) -> Result<Arc<dyn WriterSchema>, String>;

    /// The decoder for a frame with no prefix, if the frame needs no schema.
    fn without_prefix(&self, frame: &[u8]) -> Option<&dyn Decoder>;
}
