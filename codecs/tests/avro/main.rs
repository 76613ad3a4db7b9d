//! The `avro` codec.

#![cfg(feature = "avro")]
#![allow(clippy::unwrap_used, missing_docs)]

mod containers;
mod datums;
mod random;
mod random_resolution;
mod resolution;
mod schema_files;
mod schemas;
#[path = "../support/mod.rs"]
mod support;
mod typed;

use std::path::Path;

use amqp_source_codecs::decoding::{BuildError, avro::AvroDecoder};
use serde_json::{Value, json};

fn build(options: Value, folder: &Path) -> Result<AvroDecoder, BuildError> {
    AvroDecoder::new(&serde_json::from_value(options).unwrap(), folder)
}

fn decoder(schema: &Value) -> AvroDecoder {
    build(json!({"schema": schema.to_string()}), Path::new("")).unwrap()
}

/// A record with a field for each member of `fields`.
/// `fields` is a list of names with their types, since a JSON object would lose their order.
fn record(fields: Value) -> Value {
    let fields = fields.as_array().unwrap().iter();
    let fields: Value = fields.map(|field| json!({"name": field[0], "type": field[1]})).collect();
    json!({"type": "record", "name": "R", "fields": fields})
}

fn plain() -> Value {
    record(json!([["id", "long"], ["note", ["null", "string"]]]))
}

fn long(number: i64) -> Vec<u8> {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    let mut bytes = Vec::new();
    while zigzag > 127 {
        bytes.push(zigzag as u8 | 128);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
    bytes
}

fn sized(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

#[track_caller]
fn assert_has(text: String, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
