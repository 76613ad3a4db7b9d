//! The `avro` codec. A schema is compiled into a plan, which reads bytes straight into values.

mod container;
mod cursor;
mod datum;
mod fingerprint;
mod logical;
mod plan;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use container::Container;
pub use container::{MAX_INFLATED_BYTES, MAX_SCHEMA_BYTES};
use cursor::Cursor;
use fingerprint::Dialect;
use plan::Plan;
use schema_support::{Logs, mention_confluent_prefix};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::decoder::{BuildError, DecodeError, Decoder, Events, schema_support};

const FORMAT: &str = "Avro";
const SINGLE_OBJECT_MARKER: &[u8] = b"\xc3\x01";

/// Options of the `avro` codec. With no schema, frames are container files, which bring their own.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AvroOptions {
    /// The schema that the producer writes with: a string of JSON, or the same written as YAML.
    pub schema: Option<Json>,
    /// A file that holds the schema, usually named `*.avsc`. Set this or `schema`.
    pub schema_file: Option<PathBuf>,
    /// Each datum follows Confluent's five-byte prefix: a zero and a schema ID. The ID is skipped,
    /// and no registry is asked.
    pub strip_schema_id_prefix: bool,
}

/// The `avro` codec: plain datums, the Confluent prefix, single objects and container files.
#[derive(Debug)]
pub struct AvroDecoder {
    datums: Option<Datums>,
}

/// Reads frames that are one datum of the configured schema.
#[derive(Debug)]
struct Datums {
    plan: Plan,
    /// One for each dialect, the specification's first.
    fingerprints: [[u8; 8]; 2],
    prefixed: bool,
}

impl AvroDecoder {
    /// Compiles the schema. A relative `schema_file` starts at `folder`.
    pub fn new(options: &AvroOptions, folder: &Path) -> Result<Self, BuildError> {
        let prefixed = options.strip_schema_id_prefix;
        let plan = match (&options.schema, &options.schema_file) {
            (Some(schema), None) => inline_plan(schema)?,
            (None, Some(file)) => file_plan(&folder.join(file))?,
            (Some(_), Some(_)) => {
                return Err(BuildError::new("avro.schema_file", "`schema` is set too; remove one"));
            }
            (None, None) if prefixed => {
                let cause =
                    "a datum cannot be read without its schema; set `schema` or `schema_file`";
                return Err(BuildError::new("avro.strip_schema_id_prefix", cause));
            }
            (None, None) => return Ok(Self { datums: None }),
        };
        let fingerprints =
            [Dialect::Specification, Dialect::Rust].map(|dialect| fingerprint::of(&plan, dialect));
        Ok(Self { datums: Some(Datums { plan, fingerprints, prefixed }) })
    }
}

impl Decoder for AvroDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        match (&self.datums, frame.starts_with(container::MAGIC)) {
            (Some(datums), false) => datums.decode(&frame, events),
            (Some(datums), true) => match Container::open(&frame) {
                Ok(container) => container.decode(events),
                // A datum can begin with the same four bytes.
                Err(error) => datums.decode(&frame, events).map_err(|other| prefer(error, other)),
            },
            (None, true) => Container::open(&frame)?.decode(events),
            (None, false) => Err(DecodeError::content(
                FORMAT,
                "not a container file; to read single datums, set `avro.schema` or `avro.schema_file`",
            )),
        }
    }
}

impl Datums {
    #[inline]
    fn decode(&self, frame: &Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let marked = frame.strip_prefix(SINGLE_OBJECT_MARKER).and_then(<[u8]>::first_chunk);
        let start = match marked {
            Some(found) if self.fingerprints.contains(found) => {
                SINGLE_OBJECT_MARKER.len() + found.len()
            }
            Some(found) if self.prefixed => return Err(self.other_schema(found)),
            // The marker is also the number -98, which a plain datum may begin with.
            Some(found) => {
                let plain = self.decode_from(0, frame, events);
                return plain.map_err(|other| prefer(self.other_schema(found), other));
            }
            None if !self.prefixed => 0,
            None if matches!(**frame, [0, _, _, _, _, ..]) => 5,
            None => {
                let cause = "no schema ID prefix, though `strip_schema_id_prefix` is set";
                return Err(DecodeError::syntax(FORMAT, 0, cause));
            }
        };
        self.decode_from(start, frame, events).map_err(|error| match start {
            0 => mention_confluent_prefix(error, frame, "set `strip_schema_id_prefix`"),
            _ => error,
        })
    }

    #[inline]
    fn decode_from(
        &self,
        start: usize,
        frame: &Bytes,
        events: &mut Events,
    ) -> Result<(), DecodeError> {
        let mut input = Cursor::new(frame, start);
        let (value, lossy) = datum::read(&self.plan, &mut input, events)?;
        input.end()?;
        Logs::of(frame).push(value, lossy, events)
    }

    fn other_schema(&self, found: &[u8; 8]) -> DecodeError {
        let [found, own] = [*found, self.fingerprints[0]].map(u64::from_le_bytes);
        let cause = format!("the fingerprint is {found:016x}, and the schema's is {own:016x}");
        DecodeError::syntax(FORMAT, SINGLE_OBJECT_MARKER.len(), cause)
    }
}

/// Of two failed readings, the `likely` one's error, unless the `other` passed a message's limit.
fn prefer(likely: DecodeError, other: DecodeError) -> DecodeError {
    if other.is_message_limit() { other } else { likely }
}

fn inline_plan(schema: &Json) -> Result<Plan, BuildError> {
    match schema {
        Json::String(text) => Plan::parse(text.as_bytes(), schema_support::intern),
        tree => Plan::compile(tree, schema_support::intern),
    }
    .map_err(|error| BuildError::new("avro.schema", error))
}

fn file_plan(path: &Path) -> Result<Plan, BuildError> {
    let error = |cause| BuildError::new("avro.schema_file", format!("{}: {cause}", path.display()));
    let text = schema_support::read_source(path)
        .map_err(|cause| error(format!("{cause}; give the path of a readable schema")))?;
    Plan::parse(text.as_bytes(), schema_support::intern).map_err(|cause| error(cause.to_string()))
}
