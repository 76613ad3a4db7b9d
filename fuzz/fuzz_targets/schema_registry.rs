#![no_main]

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use amqp_source_codecs::{
    decoding::schema_registry::{RegistryCodec, SchemaRegistryOptions, SchemaText, WriterSchema},
    decoding::{DecodeError, Decoder, Decoding, Events},
};
use bytes::Bytes;

const SCHEMAS: [(&str, &str); 3] = [
    ("avro", include_str!("../schemas/everything.avsc")),
    ("protobuf", include_str!("../schemas/everything.proto")),
    ("json", "{}"),
];

/// Gives its one schema for every ID.
struct OneSchema(RegistryCodec, Arc<dyn WriterSchema>);

impl Decoder for OneSchema {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        self.0.decode(frame, events, |_| Ok(self.1.clone()))
    }
}

fn decoder((codec, text): (&str, &str), id_bytes: u8) -> OneSchema {
    let codec: Decoding = serde_json::from_value(serde_json::json!({"codec": codec})).unwrap();
    let registry = SchemaRegistryOptions { id_bytes, ..SchemaRegistryOptions::new("unused") };
    let codec = RegistryCodec::new(&codec, &registry, Path::new("")).unwrap();
    let schema = codec.compile(&SchemaText { text: text.into(), references: Vec::new() }).unwrap();
    OneSchema(codec, schema)
}

static DECODERS: LazyLock<Vec<OneSchema>> = LazyLock::new(|| {
    SCHEMAS.into_iter().flat_map(|schema| [4, 8].map(|bytes| decoder(schema, bytes))).collect()
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    DECODERS.iter().for_each(|decoder| amqp_source_fuzz::check(decoder, body));
});
