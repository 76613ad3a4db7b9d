//! Frames that name their schema by its ID, with the schemas at hand.

#![cfg(all(feature = "avro", feature = "protobuf"))]
#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::{
    decoding::schema_registry::{RegistryCodec, SchemaText, WriterSchema},
    decoding::{DecodeError, Decoder, Decoding, Events},
};
use bytes::Bytes;
use serde_json::{Value, json};
use support::{error, fields};

/// Has one schema, with the ID 258.
struct OneSchema(RegistryCodec, Arc<dyn WriterSchema>);

impl Decoder for OneSchema {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        self.0.decode(frame, events, |id| match id {
            258 => Ok(self.1.clone()),
            _ => Err(DecodeError::other(format!("unknown ID {id}"))),
        })
    }
}

fn build(mut section: Value, text: &str, references: &[(&str, &str)]) -> Result<OneSchema, String> {
    let url = &mut section["schema_registry"]["url"];
    *url = format!("http://localhost{}", url.as_str().unwrap_or_default()).into();
    let Decoding::WithRegistry { codec, registry } = serde_json::from_value(section).unwrap()
    else {
        panic!("the section has a registry");
    };
    let codec =
        RegistryCodec::new(&codec, &registry, Path::new("")).map_err(|it| it.to_string())?;
    let references = references.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    let schema = codec.compile(&SchemaText { text: text.into(), references })?;
    Ok(OneSchema(codec, schema))
}

fn framed(payload: &[u8]) -> Vec<u8> {
    [b"\0\0\0\x01\x02", payload].concat()
}

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "int"}, {"name": "price", "type": "shop.Price"}]}"#;
const ORDER_REFERENCES: [(&str, &str); 2] = [
    (
        "shop.Price",
        r#"{"type": "record", "name": "shop.Price", "fields": [{"name": "unit", "type": "Unit"}]}"#,
    ),
    ("shop.Unit", r#"{"type": "enum", "name": "shop.Unit", "symbols": ["EUR", "USD"]}"#),
];

const MESSAGES: &str = r#"syntax = "proto3"; package shop;
    import "common/price.proto"; import "google/protobuf/timestamp.proto";
    message First { int32 first_id = 1; common.Price price = 2; google.protobuf.Timestamp at = 3; }
    message Second {
        map<string, int32> counts = 2;
        message Inner { int32 inner = 1; message Deep { int32 deep = 1; } }
        int32 second = 1;
    }"#;
const PRICE: (&str, &str) =
    ("common/price.proto", "syntax = 'proto3'; package common; message Price { int64 cents = 1; }");

fn avro() -> OneSchema {
    build(json!({"codec": "avro"}), ORDER, &ORDER_REFERENCES).unwrap()
}

fn protobuf() -> OneSchema {
    build(json!({"codec": "protobuf"}), MESSAGES, &[PRICE]).unwrap()
}

#[test]
fn an_avro_schema_uses_the_types_of_its_references() {
    assert_eq!(fields(&avro(), framed(b"\x0e\x02")), json!({"id": 7, "price": {"unit": "USD"}}));
    let cause = build(json!({"codec": "avro"}), ORDER, &[]).err().unwrap();
    assert!(cause.contains("shop.Price"), "{cause}");
}

#[test]
fn a_readers_schema_shapes_a_registered_one() {
    let reader = |note: Value| {
        let fields = json!([note, {"name": "number", "aliases": ["id"], "type": "long"}]);
        let schema = json!({"type": "record", "name": "Order", "fields": fields});
        build(json!({"codec": "avro", "avro": {"reader_schema": schema}}), ORDER, &ORDER_REFERENCES)
    };
    let decoder = reader(json!({"name": "note", "type": "string", "default": "none"})).unwrap();
    assert_eq!(fields(&decoder, framed(b"\x0e\x02")), json!({"note": "none", "number": 7}));
    assert!(reader(json!({"name": "note", "type": "string"})).err().unwrap().contains("note"));
}

#[test]
fn message_indexes_count_the_declared_messages() {
    let decoder = protobuf();
    let cases: [(&[u8], &str); 5] = [
        (b"\0", "first_id"),
        (b"\x02\0", "first_id"),
        (b"\x02\x02", "second"),
        (b"\x04\x02\0", "inner"),
        (b"\x06\x02\0\0", "deep"),
    ];
    for (indexes, name) in cases {
        assert_eq!(fields(&decoder, framed(&[indexes, b"\x08\x07"].concat())), json!({name: 7}));
    }
    for indexes in [&b""[..], b"\x02", b"\x02\x04", b"\x01", b"\x04\x02\x02", b"\xfe\xff\xff\x7f\0"]
    {
        assert!(error(&decoder, framed(indexes)).contains("at byte 5: the message indexes"));
    }
}

#[test]
fn a_protobuf_schema_imports_references_and_built_in_files() {
    let want = json!({"price": {"cents": 5}, "at": "1970-01-01T00:00:01Z"});
    assert_eq!(fields(&protobuf(), framed(b"\0\x12\x02\x08\x05\x1a\x02\x08\x01")), want);
    let cause = build(json!({"codec": "protobuf"}), MESSAGES, &[]).err().unwrap();
    assert!(cause.contains("common/price.proto"), "{cause}");

    let files = ["date", "decimal", "latlng", "money", "timeofday"];
    let imports = files.map(|name| format!("import 'google/type/{name}.proto';")).concat();
    let text = format!(
        "syntax = 'proto3'; import 'confluent/meta.proto'; import 'confluent/type/decimal.proto';
        {imports} message M {{ google.type.Date due_on = 1 [(confluent.field_meta) = {{
            params: [{{key: 'a', value: 'b'}}], tags: ['PII'] }}]; }}"
    );
    let section = json!({"codec": "protobuf", "protobuf": {"use_json_names": true}});
    let decoder = build(section, &text, &[]).unwrap();
    assert_eq!(fields(&decoder, framed(b"\0\x0a\x02\x10\x03")), json!({"dueOn": {"month": 3}}));
}

#[test]
fn no_nesting_in_a_protobuf_schema_overflows_the_stack() {
    let protobuf = |text: String| build(json!({"codec": "protobuf"}), &text, &[]);
    let head = "import 'google/protobuf/descriptor.proto';
        extend google.protobuf.FieldOptions { optional M m = 5000; }";
    let braces = format!("(m) = {}{}", "{m".repeat(20_000) + "{", "}".repeat(20_001));
    for option in [braces, format!("(m){}.n = 1", ".m".repeat(20_000))] {
        let fields = format!("optional int32 n = 1 [{option}]; optional M m = 2;");
        let decoder = protobuf(format!("{head} message M {{ {fields} }}")).unwrap();
        assert_eq!(support::fields(&decoder, framed(b"\0\x08\x07")), json!({"n": 7}));
    }
    assert!(protobuf("message M {".repeat(20_000)).is_err());
}

#[test]
fn a_chain_of_references_as_long_as_is_allowed_compiles() {
    let file = |n| {
        (
            format!("{n}.proto"),
            if n < 256 { format!("import '{}.proto';", n + 1) } else { String::new() },
        )
    };
    let files: Vec<_> = (1..=256).map(file).collect();
    let references: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
    let text = "import '1.proto'; message M { optional int32 n = 1; }";
    let decoder = build(json!({"codec": "protobuf"}), text, &references).unwrap();
    assert_eq!(fields(&decoder, framed(b"\0\x08\x07")), json!({"n": 7}));
}

/// A registry prints a schema that was registered as a descriptor in this form.
#[test]
fn a_map_may_be_spelled_out_as_its_entry_type() {
    let text = "syntax = 'proto3'; message M { repeated .M.CountsEntry counts = 1;
        message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }
        message After { int32 after = 1; } }";
    let decoder = build(json!({"codec": "protobuf"}), text, &[]).unwrap();
    let map = framed(b"\0\x0a\x05\x0a\x01a\x10\x02");
    assert_eq!(fields(&decoder, map), json!({"counts": {"a": 2}}));
    assert_eq!(fields(&decoder, framed(b"\x04\0\x02\x08\x07")), json!({"after": 7}));
}

#[test]
fn json_is_read_with_or_without_a_prefix() {
    let decoder = build(json!({"codec": "json"}), "{}", &[]).unwrap();
    assert_eq!(fields(&decoder, framed(br#"{"a":1}"#)), json!({"a": 1}));
    assert_eq!(fields(&decoder, r#"{"a":1}"#), json!({"a": 1}));
    assert!(error(&decoder, framed(b"{]")).contains("at byte 6"));
}

#[test]
fn an_id_may_have_eight_bytes() {
    let section = json!({"codec": "avro", "schema_registry": {"id_bytes": 8}});
    let decoder = build(section, r#""int""#, &[]).unwrap();
    assert_eq!(fields(&decoder, b"\0\0\0\0\0\0\0\x01\x02\x0e"), json!({"message": 7}));
    assert_eq!(error(&decoder, b"\0\0\0\0\x01\0\0\0\0\x0e"), "unknown ID 4294967296");
}

#[test]
fn a_bad_prefix_is_undecodable_with_no_lookup() {
    for decoder in [avro(), protobuf()] {
        assert!(error(&decoder, b"\x01\0\0\x01\x02\0").contains("begins with a zero byte"));
        assert!(error(&decoder, b"\0\0\0\x01").contains("cut short"));
        assert!(error(&decoder, b"\0\x80\0\0\x01\0").contains("negative"));
    }
}

#[test]
fn mutated_frames_decode_or_keep_their_bytes() {
    support::check_mutations(&avro(), &[framed(b"\x0e\x02"), framed(b"\xfe\xff\x01\0")]);
    let messages = [&b"\0\x08\x07\x12\x02\x08\x05"[..], b"\x06\x02\0\0\x08\x07"].map(framed);
    support::check_mutations(&protobuf(), &messages);
    let json = build(json!({"codec": "json"}), "{}", &[]).unwrap();
    support::check_mutations(&json, &[framed(br#"{"message":"some text"}"#)]);
}

fn apicurio(codec: &str) -> Value {
    json!({"codec": codec, "schema_registry": {"url": "/apis/registry/v2"}})
}

#[test]
fn only_apicurio_writes_the_length_of_the_schema_bytes() {
    for schema in [r#""bytes""#, r#"{"type": "bytes"}"#] {
        let confluent = build(json!({"codec": "avro"}), schema, &[]).unwrap();
        assert_eq!(fields(&confluent, framed(b"abc")), json!({"message": "YWJj"}));
        let apicurio = build(apicurio("avro"), schema, &[]).unwrap();
        assert_eq!(fields(&apicurio, framed(b"\x06abc")), json!({"message": "YWJj"}));
    }
}

#[test]
fn apicurio_names_the_message_in_a_ref_or_a_header() {
    let decoder = build(apicurio("protobuf"), MESSAGES, &[PRICE]).unwrap();
    let (with_ref, bare) = (&b"\x08\x0a\x06Second\x08\x07"[..], &b"\x08\x07"[..]);
    assert_eq!(fields(&decoder, framed(with_ref))["second"], 7);
    assert!(error(&decoder, framed(bare)).contains("no `Ref`"));

    let decode = |id_header, body| {
        let mut metadata = support::metadata();
        metadata.headers.insert(id_header, Bytes::from(258_u64.to_be_bytes().to_vec()));
        metadata.headers.insert("apicurio.protobuf.type", Bytes::from("Second"));
        support::line(&support::events_with(&decoder, body, metadata)[0])
    };
    for body in [with_ref, bare] {
        assert!(decode("apicurio.value.globalId", body).contains(r#""second":7"#));
    }
    assert!(decode("apicurio.value.contentId", bare).contains("`schema_registry.id: content`"));
}

#[test]
fn ccompat_is_refused_for_apicurios_long_ids() {
    let registry = json!({"url": "/apis/ccompat/v7", "id_bytes": 8});
    let error = build(json!({"codec": "json", "schema_registry": registry}), "", &[]).err();
    assert!(error.unwrap().contains("/apis/registry/v2"));
}

#[test]
fn a_schema_that_only_imports_publicly_stands_for_that_file() {
    let schema = "syntax = 'proto3'; import public 'common/price.proto';";
    let decoder = build(json!({"codec": "protobuf"}), schema, &[PRICE]).unwrap();
    assert_eq!(fields(&decoder, framed(b"\0\x08\x2a")), json!({"cents": 42}));
}

#[test]
fn every_built_in_import_compiles() {
    let google = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng \
                  localized_text money month phone_number postal_address quaternion timeofday";
    let files = google.split(' ').map(|name| format!("google/type/{name}"));
    let files = files
        .chain(["meta", "types/decimal", "type/variant"].map(|name| format!("confluent/{name}")));
    let imports = String::from_iter(files.map(|name| format!("import '{name}.proto';")));
    let message = "message M { google.type.Month month = 1; confluent.type.Decimal sum = 2; }";
    let decoder = build(
        json!({"codec": "protobuf"}),
        &format!("syntax = 'proto3'; {imports} {message}"),
        &[],
    );
    assert_eq!(fields(&decoder.unwrap(), framed(b"\0\x08\x05"))["month"], "MAY");
}
