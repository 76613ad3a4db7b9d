//! Frames that name their schema by its ID in a registry. This module reads the prefix, and
//! compiles schemas. Its caller fetches and keeps them.

use std::{path::Path, sync::Arc};

use bytes::Bytes;

use super::Decoding;
pub use super::registry_options::SchemaRegistryOptions;
pub use crate::decoder::writer_schema::{SchemaText, WriterSchema};
use crate::decoder::{BuildError, DecodeError, Decoder, Events, writer_schema::SchemaFormat};

/// The `avro`, `protobuf` or `json` codec, with its schemas in a registry.
#[derive(Debug)]
pub struct RegistryCodec {
    format: Box<dyn SchemaFormat>,
    id_bytes: usize,
}

/// JSON needs no schema to be read, and is not checked against one.
#[derive(Clone, Debug)]
struct Json(Arc<crate::json::JsonDecoder>);

impl RegistryCodec {
    /// Checks the options, and loads any reader's schema. Relative paths start at `folder`.
    pub fn new(
        codec: &Decoding,
        registry: &SchemaRegistryOptions,
        folder: &Path,
    ) -> Result<Self, BuildError> {
        // Only Avro reads files, and it is behind a feature.
        let _ = folder;
        let format: Box<dyn SchemaFormat> = match codec {
            #[cfg(feature = "avro")]
            Decoding::Avro(options) => Box::new(crate::avro::Registered::new(options, folder)?),
            #[cfg(feature = "protobuf")]
            Decoding::Protobuf(options) => Box::new(crate::protobuf::Registered::new(options)?),
            Decoding::Json(options) => {
                Box::new(Json(crate::json::JsonDecoder::new(options.clone()).into()))
            }
            other => {
                let name = other.name();
                let cause = format!(
                    "this does not apply to the codec `{name}`; set `codec` to `avro`, `protobuf` or `json`"
                );
                return Err(BuildError::new("schema_registry", cause));
            }
        };
        if !matches!(registry.id_bytes, 4 | 8) {
            return Err(BuildError::new("schema_registry.id_bytes", "expected 4 or 8"));
        }
        Ok(Self { format, id_bytes: registry.id_bytes.into() })
    }

    /// The registry's name for the format: `AVRO`, `PROTOBUF` or `JSON`.
    pub fn schema_type(&self) -> &'static str {
        self.format.schema_type()
    }

    /// Whether [`compile`](Self::compile) reads a schema's references.
    pub fn needs_references(&self) -> bool {
        self.schema_type() != Json::SCHEMA_TYPE
    }

    /// Compiles a schema, or says why frames that were written with it cannot be read.
    pub fn compile(&self, schema: &SchemaText) -> Result<Arc<dyn WriterSchema>, String> {
        self.format.compile(schema)
    }

    /// Adds the events of `frame`, with the schema that `find` gives for its ID.
    #[inline]
    pub fn decode(
        &self,
        frame: Bytes,
        events: &mut Events,
        find: impl FnOnce(u64) -> Result<Arc<dyn WriterSchema>, DecodeError>,
    ) -> Result<(), DecodeError> {
        let invalid = |offset, cause| DecodeError::syntax("schema ID prefix", offset, cause);
        if frame.first() != Some(&0) {
            let Some(decoder) = self.format.without_prefix(&frame) else {
                return Err(invalid(0, "with `schema_registry`, a frame begins with a zero byte"));
            };
            return decoder.decode(frame, events);
        }
        let start = 1 + self.id_bytes;
        let id = match frame.get(1..start) {
            None => return Err(invalid(frame.len(), "the ID is cut short")),
            Some([0x80..=0xff, ..]) => return Err(invalid(1, "the ID is negative")),
            Some(id) => id.iter().fold(0, |id, &byte| id << 8 | u64::from(byte)),
        };
        find(id)?.decode(&frame, start, events)
    }
}

impl Json {
    const SCHEMA_TYPE: &str = "JSON";
}

impl SchemaFormat for Json {
    fn schema_type(&self) -> &'static str {
        Self::SCHEMA_TYPE
    }

    fn compile(&self, _: &SchemaText) -> Result<Arc<dyn WriterSchema>, String> {
        Ok(Arc::new(self.clone()))
    }

    fn without_prefix(&self, _: &[u8]) -> Option<&dyn Decoder> {
        Some(&*self.0)
    }
}

impl WriterSchema for Json {
    fn decode(&self, frame: &Bytes, start: usize, events: &mut Events) -> Result<(), DecodeError> {
        self.0.decode(frame.slice(start..), events).map_err(|error| error.after_prefix(start))
    }

    fn footprint(&self) -> usize {
        size_of::<Self>()
    }
}
