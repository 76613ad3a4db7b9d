//! The `avro` codec.
//!
//! apache-avro parses a schema, and a plan is made from the result. With a reader's schema, the
//! writer's plan is then resolved against it. A plan reads bytes straight into values.
//!
//! A single object's fingerprint is CRC-64-AVRO of the schema's Parsing Canonical Form. Rust's
//! `apache-avro` computes another for a schema with logical types, and that is accepted too. So are
//! names that the specification forbids, such as `user-id`, and a union that repeats a type.
//!
//! An unknown logical type, or a value out of its type's range, gives the plain number or bytes.
//! The ranges are years from -9999 to 9999, times within one day, and decimals of up to 512 bytes
//! with a scale of up to 1,000.
//!
//! # Limits
//!
//! | Limit | Value |
//! | --- | --- |
//! | Decompressed size of one container, all blocks together | 64 MiB |
//! | The dictionary of an `xz` block | 64 MiB |
//! | A container's schema | 1 MiB |
//! | That schema's types and symbols, each counted once for every level of JSON around it | 1,000,000 |
//! | A source's cache of containers' schemas | The 64 last used, within 32 MiB |
//! | A schema resolved to the reader's | 64 MiB, and types nested 200 deep |
//! | Nesting of a schema's JSON, with the types from other files in place | 127 (about 40 records defined inside one another) |
//! | A type's full name | 1,024 bytes |
//!
//! # Resolving to a reader's schema
//!
//! | Difference between the schemas | Result |
//! | --- | --- |
//! | Fields are in another order. | They are matched by name, and written in the reader's order. |
//! | Only the reader has a field. | It gets the reader's `default`, which it must have. |
//! | Only the writer has a field. | It is left out of the event. |
//! | A field or a type was renamed. | The reader lists the old name in `aliases`. A type's namespace may differ without an alias. |
//! | A number is wider: `int`, then `long`, `float`, `double`. | It is converted. So are `string` and `bytes`, in both directions. |
//! | The reader's enum lacks a symbol. | It becomes the enum's `default`. With no default, that datum is undecodable. |
//! | The reader has a union. | The value takes the branch of its own type, or else the first that it converts to. |
//! | The reader cannot take a branch of the writer's union. | A datum with that branch is undecodable. |
//! | Only one side has a logical type. | The reader's type decides how the value is written. |
//! | A time or timestamp has another unit. | It keeps its meaning. Other logical types must be the same on both sides, and so must a decimal's scale. |
//!
//! # Differences from Vector
//!
//! | Difference from Vector | Reason |
//! | --- | --- |
//! | Timestamps and `time-micros` are text, not numbers. | A bare number loses its unit. |
//! | Dates, decimals, durations, `fixed`, `time-millis`, nanosecond timestamps, containers, single objects and datums that are not records are read. | Vector does not read them. |
//! | Bytes left over are an error. | Vector ignores them, which gives wrong values under the wrong schema. |
//! | An empty frame is undecodable, unless the schema's datum is empty. | Vector drops it, and the message's headers with it. |
//! | `bytes` are base64; `NaN` is `"NaN"`; a `float` is `0.1`; a UUID string keeps its form. | Vector writes lossy text, `0` and `0.10000000149011612`, and rewrites the UUID. |
//! | Text that is not UTF-8 is repaired, beside the exact frame. | Vector refuses the record. |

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
