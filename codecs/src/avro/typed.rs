//! Decodes datums into a serde type of a host's own.

use std::{any, fmt, marker::PhantomData, sync::Arc};

use apache_avro::{Schema, reader::datum::GenericDatumReader};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{
    Datums, FORMAT,
    cursor::Cursor,
    datum,
    plan::DatumPlan,
    schema::{Definitions, ParsedSchema, Role},
    skip,
};
use crate::{
    decoder::{BuildError, DecodeError, Decoder, Events},
    event::{Log, Object, Value, free_name, object},
};

self_cell::self_cell! {
    struct SerdeReader {
        owner: Schema,
        #[covariant]
        dependent: GenericDatumReader,
    }
}

/// Decodes each frame as one `T`, which a sink gets with
/// [`Event::downcast_ref`](crate::event::Event::downcast_ref).
///
/// A frame is a plain datum or a single object, not a container file. To any other sink the event
/// is a log with all the fields of the datum, also those that `T` leaves out.
///
/// apache-avro's rules for serde apply: a struct has the name of its record, and nesting stops at
/// [`max_decode_recursion_depth`](apache_avro::util::max_decode_recursion_depth), which is 32 unless
/// the host sets it. Lengths and counts are checked against the frame and the limits of its message
/// before that crate sees them.
pub struct AvroSerdeDecoder<T> {
    datums: Datums,
    reader: SerdeReader,
    value: PhantomData<fn() -> T>,
}

impl<T> AvroSerdeDecoder<T> {
    /// A decoder for datums that were written with `schema`.
    pub fn new(schema: Schema) -> Result<Self, BuildError> {
        let json = serde_json::to_value(&schema).map_err(bad_schema)?;
        let parsed = ParsedSchema::new(&json, &Definitions::default(), Role::Writer);
        let datums = parsed.and_then(|parsed| Datums::new(&parsed, false)).map_err(bad_schema)?;
        let reader =
            SerdeReader::try_new(schema, |schema| GenericDatumReader::builder(schema).build());
        Ok(Self { datums, reader: reader.map_err(bad_schema)?, value: PhantomData })
    }

    /// Expects Confluent's five-byte prefix before each datum, and skips it.
    pub fn strip_schema_id_prefix(mut self) -> Self {
        self.datums.envelope.prefixed = true;
        self
    }
}

impl<T: DeserializeOwned + Send + Sync + 'static> Decoder for AvroSerdeDecoder<T> {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        self.datums.envelope.open(&frame, |start| {
            // apache-avro trusts lengths and counts, and does not look for bytes that are left over.
            let (plan, mut input) = (&self.datums.plan, Cursor::new(&frame, start));
            let footprint = skip::value(plan, &plan.root, 0, &mut input, events)?;
            input.end()?;
            // The `T` copies the frame's text, and another sink may have the fields built as well.
            let heap_bytes = footprint.saturating_add(frame.len()).saturating_mul(2);
            events.reserve(heap_bytes)?;

            let value: T =
                self.reader.borrow_dependent().read_deser(&mut &frame[start..]).map_err(
                    |error| DecodeError::content(FORMAT, format!("{:.300}", error.to_string())),
                )?;
            let (plan, frame) = (plan.clone(), frame.clone());
            events.push(Log::from_host_value(value, heap_bytes, move |_| {
                fields(&plan, &frame, start)
            }))
        })
    }
}

/// The fields that the `avro` codec gives the datum, or else the exact frame as `message`.
fn fields(plan: &DatumPlan, frame: &Bytes, start: usize) -> Object {
    let mut unused = Vec::new();
    let mut limits = Events::new(&mut unused, Arc::default(), frame.len());
    let (mut fields, lossy) = match datum::read(plan, &mut Cursor::new(frame, start), &mut limits) {
        Ok((Value::Object(fields), lossy)) => (fields, lossy),
        Ok((other, lossy)) => (object([("message", other)]), lossy),
        Err(_) => return object([("message", Value::Bytes(frame.clone()))]),
    };
    if lossy {
        fields.insert(free_name("raw_base64", &fields), Value::Bytes(frame.clone()));
    }
    fields
}

fn bad_schema(cause: impl ToString) -> BuildError {
    BuildError::new("avro.schema", cause.to_string())
}

impl<T> fmt::Debug for AvroSerdeDecoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AvroSerdeDecoder<{}>", any::type_name::<T>())
    }
}
