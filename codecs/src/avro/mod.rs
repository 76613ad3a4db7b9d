//! The `avro` codec.
//!
//! apache-avro parses a schema, and a plan is made from the result. With a reader's schema, the
//! writer's plan is then resolved against it. A plan reads bytes straight into values.

mod compression;
mod container;
mod cursor;
mod datum;
mod envelope;
mod logical;
mod options;
mod plan;
mod plan_cache;
mod reader_schema;
mod registered;
mod resolution;
mod schema;
mod skip;
mod typed;

use std::{path::Path, sync::Arc};

pub use apache_avro;
use bytes::Bytes;
use container::Container;
pub use container::MAX_INFLATED_BYTES;
use cursor::Cursor;
use envelope::{Envelope, prefer};
pub use options::AvroOptions;
use plan::DatumPlan;
use plan_cache::PlanCache;
pub(crate) use registered::Registered;
pub use schema::MAX_SCHEMA_BYTES;
use schema::{ParsedSchema, SchemaError};
use schema_support::Logs;
use serde::de::IgnoredAny;
pub use typed::AvroSerdeDecoder;

use crate::decoder::{BuildError, DecodeError, Decoder, Events, schema_support};

const FORMAT: &str = "Avro";

/// The `avro` codec: plain datums, the Confluent prefix, single objects and container files.
/// The default one reads only container files.
#[derive(Debug, Default)]
pub struct AvroDecoder {
    datums: Option<Datums>,
    container_plans: PlanCache,
}

/// Reads frames that are one datum of the configured schema.
#[derive(Debug)]
struct Datums {
    plan: Arc<DatumPlan>,
    envelope: Envelope,
}

impl AvroDecoder {
    /// Compiles the schemas. Relative paths start at `folder`.
    pub fn new(options: &AvroOptions, folder: &Path) -> Result<Self, BuildError> {
        let (datums, reader) = options.load(folder)?;
        Ok(Self { datums, container_plans: PlanCache::new(reader) })
    }

    #[inline]
    fn decode_binary(&self, frame: &Bytes, events: &mut Events) -> Result<(), DecodeError> {
        match (&self.datums, frame.starts_with(container::MAGIC)) {
            (Some(datums), false) => datums.decode(frame, events),
            (Some(datums), true) => match Container::open(frame, &self.container_plans) {
                Ok(container) => container.decode(events),
                // A datum can begin with the same four bytes.
                Err(error) => datums.decode(frame, events).map_err(|other| prefer(error, other)),
            },
            (None, true) => Container::open(frame, &self.container_plans)?.decode(events),
            (None, false) => Err(DecodeError::content(
                FORMAT,
                "not a container file; to read single datums, set `avro.schema` or `avro.schema_file`",
            )),
        }
    }
}

impl Decoder for AvroDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        self.decode_binary(&frame, events).map_err(|error| mention_json_encoding(error, &frame))
    }
}

/// Avro has a JSON encoding too, whose text makes no sense as binary.
#[cold]
fn mention_json_encoding(error: DecodeError, frame: &[u8]) -> DecodeError {
    let text = frame.strip_prefix("\u{feff}".as_bytes()).unwrap_or(frame).trim_ascii_start();
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    if error.is_message_limit()
        || !matches!(text, [b'{' | b'[', ..])
        || !values.all(|value| value.is_ok())
    {
        return error;
    }
    let cause = "this is JSON, and only the binary encoding is read; for Avro's JSON encoding, use `codec: json`";
    DecodeError::content(FORMAT, cause)
}

impl Datums {
    fn new(schema: &ParsedSchema, prefixed: bool) -> Result<Self, SchemaError> {
        let envelope = Envelope::new(schema.fingerprints()?, prefixed);
        Ok(Self { plan: Arc::new(schema.plan()), envelope })
    }

    #[inline]
    fn decode(&self, frame: &Bytes, events: &mut Events) -> Result<(), DecodeError> {
        self.envelope.open(frame, |start| decode_datum(&self.plan, frame, start, events))
    }
}

/// Adds the events of the one datum that fills `frame` from `start`.
#[inline]
fn decode_datum(
    plan: &DatumPlan,
    frame: &Bytes,
    start: usize,
    events: &mut Events,
) -> Result<(), DecodeError> {
    let mut input = Cursor::new(frame, start);
    let (value, lossy) = datum::read(plan, &mut input, events)?;
    input.end()?;
    Logs::of(frame).push(value, lossy, events)
}
