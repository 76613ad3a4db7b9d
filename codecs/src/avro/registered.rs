//! Avro whose writers' schemas come from a registry.

use std::{path::Path, sync::Arc};

use apache_avro::writer::datum::GenericDatumWriter;
use bytes::Bytes;

use super::{
    AvroDecoder, AvroOptions, container, decode_datum,
    plan::DatumPlan,
    plan_cache::{self, PlanCache},
    schema::{self, Definitions},
};
use crate::decoder::{
    BuildError, DecodeError, Decoder, Events,
    writer_schema::{SchemaFormat, SchemaText, WriterSchema},
};

#[derive(Debug)]
pub(crate) struct Registered {
    /// It also holds the reader's schema.
    containers: AvroDecoder,
    is_apicurio: bool,
}

/// The schema `"bytes"`, for which Confluent's serializers leave out the length.
#[derive(Debug)]
struct BareBytes(DatumPlan);

impl Registered {
    pub(crate) fn new(
        options: &AvroOptions,
        folder: &Path,
        is_apicurio: bool,
    ) -> Result<Self, BuildError> {
        let has_reader = options.reader_schema.is_some() || options.reader_schema_file.is_some();
        let writers = [
            ("avro.schema", options.schema.is_some()),
            ("avro.schema_file", options.schema_file.is_some()),
            ("avro.schema_files", !options.schema_files.is_empty() && !has_reader),
        ];
        if let Some((key, _)) = writers.into_iter().find(|(_, is_set)| *is_set) {
            let cause = "the producer's schema comes from `schema_registry`; remove this, \
                         or use `reader_schema` or `reader_schema_file` to give events one shape";
            return Err(BuildError::new(key, cause));
        }
        let options = AvroOptions { strip_schema_id_prefix: false, ..options.clone() };
        let (_, reader) = options.load(folder)?;
        Ok(Self {
            containers: AvroDecoder { datums: None, container_plans: PlanCache::new(reader) },
            is_apicurio,
        })
    }
}

impl SchemaFormat for Registered {
    fn schema_type(&self) -> &'static str {
        "AVRO"
    }

    fn compile(&self, schema: &SchemaText) -> Result<Arc<dyn WriterSchema>, String> {
        let references = schema.references.iter().map(|(name, text)| {
            let json = schema::json(text.as_bytes());
            json.map(|json| (name, json))
                .map_err(|cause| format!("the reference `{name}`: {cause}"))
        });
        let references = references.collect::<Result<Vec<_>, _>>()?;
        let mut definitions = Definitions::default();
        for (name, json) in &references {
            definitions.add(json, &format!("the reference `{name}`"))?;
        }
        let reader = self.containers.container_plans.reader();
        let plan = plan_cache::compile(schema.text.as_bytes(), &definitions, reader)?;
        let json = schema::json(schema.text.as_bytes()).unwrap_or_default();
        let is_bare = !self.is_apicurio && (json == "bytes" || json["type"] == "bytes");
        Ok(if is_bare { Arc::new(BareBytes(plan)) } else { Arc::new(plan) })
    }

    fn without_prefix(&self, frame: &[u8]) -> Option<&dyn Decoder> {
        frame.starts_with(container::MAGIC).then_some(&self.containers)
    }
}

impl WriterSchema for DatumPlan {
    fn decode(&self, frame: &Bytes, start: usize, events: &mut Events) -> Result<(), DecodeError> {
        decode_datum(self, frame, start, events)
    }

    fn footprint(&self) -> usize {
        self.footprint
    }
}

impl WriterSchema for BareBytes {
    fn decode(&self, frame: &Bytes, start: usize, events: &mut Events) -> Result<(), DecodeError> {
        let datum = apache_avro::types::Value::Bytes(frame[start..].to_vec());
        let writer = GenericDatumWriter::builder(&apache_avro::Schema::Bytes).build();
        let datum = writer
            .and_then(|writer| writer.write_value_to_vec(datum))
            .map_err(DecodeError::other)?;
        decode_datum(&self.0, &datum.into(), 0, events)
    }

    fn footprint(&self) -> usize {
        self.0.footprint
    }
}
