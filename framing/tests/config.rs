#![allow(clippy::unwrap_used, missing_docs)]

use amqp_source_framing::{Decompression, Framing};
use serde_json::{Value, json};

fn read(section: Value) -> Framing {
    serde_json::from_value(section).unwrap()
}

#[test]
fn the_default_is_bytes() {
    assert!(matches!(read(json!({})), Framing::Bytes));
}

#[test]
fn every_method_builds_under_its_name_in_any_case() {
    for name in Framing::NAMES {
        let mut section = json!({"method": name.to_uppercase()});
        if *name == "character_delimited" {
            section[name] = json!({"delimiter": "\0"});
        }
        let framing = read(section);
        assert_eq!(framing.joins_messages(), *name == "chunked_gelf");
        assert_eq!(framing.name(), *name);
    }
}

#[test]
fn the_shapes_of_vector_are_read() {
    let varint = read(json!({"max_frame_length": 9, "method": "varint_length_delimited"}));
    assert!(matches!(varint, Framing::VarintLengthDelimited(it) if it.max_frame_length == Some(9)));
    let options = json!({"decompression": "Gzip", "timeout_secs": 2, "max_length": null});
    let gelf = read(json!({"method": "chunked_gelf", "chunked_gelf": options}));
    assert!(matches!(gelf, Framing::ChunkedGelf(it) if it.decompression == Decompression::Gzip));
}

#[test]
fn another_name_is_left_for_the_host() {
    let framing = read(json!({"method": "mine", "mine": {"size": 3}}));
    assert!(
        matches!(&framing, Framing::Custom { name, options } if name == "mine" && options["size"] == 3)
    );
    assert_eq!(framing.build().err().unwrap().key, "method");
}

#[test]
fn misplaced_and_unknown_keys_are_refused() {
    for (section, expected) in [
        (json!({"newline_delimited": {}}), "set `method: newline_delimited`"),
        (json!({"method": "length_delimited", "max_frame_length": 1}), "under its name"),
        (json!({"methd": "bytes"}), "unknown field `methd`"),
        (json!({"method": "octet_counting", "octet_counting": {"max": 1}}), "unknown field `max`"),
        (
            json!({"method": "character_delimited"}),
            "`delimiter`; add it under `character_delimited`",
        ),
        (json!({"character_delimited": {"delimiter": "\\t"}}), "in double quotes"),
    ] {
        let error = serde_json::from_value::<Framing>(section).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn values_that_cannot_work_are_refused_at_their_key() {
    for (key, value) in [
        ("newline_delimited.max_length", json!(0)),
        ("character_delimited.delimiter", json!("é")),
        ("length_delimited.length_field_length", json!(0)),
        ("length_delimited.length_field_length", json!(9)),
        ("length_delimited.max_frame_length", json!(0)),
        ("octet_counting.max_length", json!(0)),
        ("chunked_gelf.timeout_secs", json!(0)),
        ("chunked_gelf.timeout_secs", json!(-1)),
        ("chunked_gelf.timeout_secs", json!(1e300)),
        ("chunked_gelf.pending_messages_limit", json!(0)),
        ("chunked_gelf.max_length", json!(0)),
    ] {
        let (method, option) = key.split_once('.').unwrap();
        let framing = read(json!({"method": method, method: {option: value}}));
        assert_eq!(framing.build().err().unwrap().key, key);
    }
}

#[test]
fn the_schema_has_the_options_of_every_method() {
    let schema = schemars::schema_for!(Framing).to_value();
    for name in Framing::NAMES.iter().filter(|name| **name != "bytes") {
        assert!(schema["properties"][name]["$ref"].is_string(), "{name}");
    }
}
