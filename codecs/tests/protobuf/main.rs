//! The `protobuf` codec.

#![cfg(feature = "protobuf")]
#![allow(clippy::unwrap_used, missing_docs)]

mod descriptors;
mod messages;
mod random;
#[path = "../support/mod.rs"]
mod support;
mod typed;
mod well_known;

use std::path::{Path, PathBuf};

use amqp_source_codecs::decoding::{BuildError, protobuf::ProtobufDecoder};
use prost_reflect::prost::encoding::encode_varint;
use serde_json::{Value, json};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/protobuf")
}

fn build(options: Value, folder: &Path) -> Result<ProtobufDecoder, BuildError> {
    ProtobufDecoder::new(&serde_json::from_value(options).unwrap(), folder)
}

fn decoder(name: &str) -> ProtobufDecoder {
    let files = ["kinds.proto", "legacy.proto"];
    build(json!({"proto_files": files, "message_type": name}), &folder()).unwrap()
}

fn number(field: u64, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(field << 3, &mut bytes);
    encode_varint(value, &mut bytes);
    bytes
}

fn sized(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = number(field, content.as_ref().len() as u64);
    bytes[0] |= 2;
    [&bytes, content.as_ref()].concat()
}

#[track_caller]
fn assert_has(text: String, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
