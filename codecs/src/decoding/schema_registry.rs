//! Frames that name their schema by its ID in a registry. This module reads the prefix, and
//! compiles schemas. Its caller fetches and keeps them.

use std::{path::Path, sync::Arc};

use bytes::Bytes;

use super::Decoding;
pub use super::registry_options::{Apicurio, ApicurioId, SchemaRegistryOptions};
pub use crate::decoder::writer_schema::{SchemaText, WriterSchema};
use crate::{
    decoder::{BuildError, DecodeError, Decoder, Events, writer_schema::SchemaFormat},
    event::{Object, Value},
};

const APICURIO_URL: &str =
    "end `schema_registry.url` in `/apis/registry/v2` or `/apis/registry/v3`";

/// The `avro`, `protobuf` or `json` codec, with its schemas in a registry.
#[derive(Debug)]
pub struct RegistryCodec {
    format: Box<dyn SchemaFormat>,
    id_bytes: usize,
    apicurio: Option<Apicurio>,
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
        let apicurio = registry.apicurio();
        let format: Box<dyn SchemaFormat> = match codec {
            #[cfg(feature = "avro")]
            Decoding::Avro(options) => {
                Box::new(crate::avro::Registered::new(options, folder, apicurio.is_some())?)
            }
            #[cfg(feature = "protobuf")]
            Decoding::Protobuf(options) => {
                Box::new(crate::protobuf::Registered::new(options, apicurio.is_some())?)
            }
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
        // That API takes the global ID in these frames for a content ID, and serves another schema.
        if registry.id_bytes == 8 && registry.url.reveal().contains("/apis/ccompat/") {
            let cause = format!(
                "`ccompat` would give the wrong schemas for Apicurio's serializers; {APICURIO_URL}"
            );
            return Err(BuildError::new("schema_registry.id_bytes", cause));
        }
        if registry.id.is_some() && apicurio.is_none() {
            return Err(BuildError::new(
                "schema_registry.id",
                format_args!("this is for Apicurio; {APICURIO_URL}"),
            ));
        }
        Ok(Self { format, id_bytes: registry.id_bytes.into(), apicurio })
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
        if let Some(id) = self.id_in(&events.metadata().headers) {
            return find(id.map_err(DecodeError::other)?)?.decode(&frame, 0, events);
        }
        if frame.first() != Some(&0) {
            let Some(decoder) = self.format.without_prefix(&frame) else {
                return Err(invalid(0, "with `schema_registry`, a frame begins with a zero byte"));
            };
            return decoder.decode(frame, events);
        }
        // Apicurio has no ID 0, so four zero bytes are the first half of a long one.
        let is_long = self.apicurio.is_some() && frame.starts_with(&[0; 5]);
        let start = 1 + if is_long { 8 } else { self.id_bytes };
        let id = match frame.get(1..start) {
            None => return Err(invalid(frame.len(), "the ID is cut short")),
            Some([0x80..=0xff, ..]) => return Err(invalid(1, "the ID is negative")),
            Some(id) => id.iter().fold(0, |id, &byte| id << 8 | u64::from(byte)),
        };
        find(id)?.decode(&frame, start, events)
    }

    /// The ID that Apicurio's serializers put in a header, in place of the prefix.
    #[inline]
    fn id_in(&self, headers: &Object) -> Option<Result<u64, String>> {
        let header = |kind, name| Some((kind, headers.get(name)?));
        let (kind, value) = header(ApicurioId::Content, "apicurio.value.contentId")
            .or(header(ApicurioId::Global, "apicurio.value.globalId"))?;
        let id = match value {
            // A bridge from Kafka may have taken the eight bytes for text.
            Value::Text(text) if let Ok(id) = text.parse() => Some(id),
            Value::Text(_) | Value::Bytes(_) => {
                value.as_bytes().and_then(|it| it.try_into().ok()).map(u64::from_be_bytes)
            }
            number => number.as_u64(),
        };
        let is_json =
            headers.get("apicurio.value.encoding").and_then(Value::as_bytes) == Some(b"JSON");
        let name = kind.name();
        Some(match self.apicurio {
            None => Err(format!("the schema's ID is in Apicurio's header; {APICURIO_URL}")),
            Some(api) if api.id != kind => Err(format!(
                "the header has a `{name}`; set `schema_registry.id: {}`",
                name.trim_end_matches("Id")
            )),
            _ if is_json => {
                Err("the body is in Avro's JSON encoding; read it with the `json` codec".into())
            }
            _ => id.ok_or_else(|| {
                format!("the header `apicurio.value.{name}` is not a number of eight bytes")
            }),
        })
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
