//! Avro whose writers' schemas come from a registry.

use std::{path::Path, sync::Arc};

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
}

impl Registered {
    pub(crate) fn new(options: &AvroOptions, folder: &Path) -> Result<Self, BuildError> {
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
        Ok(Arc::new(plan_cache::compile(schema.text.as_bytes(), &definitions, reader)?))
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
