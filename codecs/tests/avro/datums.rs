use std::{fs, path::Path, sync::Arc};

use amqp_source_codecs::decoding::{Events, MAX_DEPTH};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    assert_has, build, decoder, long, plain, record, sized,
    support::{self, error, fields},
};

fn read(schema: Value, datum: Vec<u8>) -> Value {
    fields(&decoder(&record(json!([["v", schema]]))), datum)["v"].clone()
}

fn logical(plain: &str, name: &str) -> Value {
    json!({"type": plain, "logicalType": name})
}

fn decimal(scale: u64) -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": scale + 9, "scale": scale})
}

#[test]
fn a_record_is_a_log() {
    assert_eq!(fields(&decoder(&plain()), b"\x09\x02\x04\xc3\xa9"), json!({"id": -5, "note": "é"}));
}

#[test]
fn the_confluent_prefix_is_required_and_skipped() {
    let options = json!({"schema": plain().to_string(), "strip_schema_id_prefix": true});
    let decoder = build(options, Path::new("")).unwrap();
    assert_eq!(fields(&decoder, b"\0\0\0\0\x2a\x02\0"), json!({"id": 1, "note": null}));
    assert_has(error(&decoder, b"\x02\0"), "no schema ID prefix");
    assert_has(error(&decoder, b"\0\0"), "no schema ID prefix");
}

#[test]
fn bytes_left_over_mean_another_schema() {
    let cause = error(&decoder(&record(json!([["id", "long"]]))), b"\x02\xff\xff\xff");
    assert_has(cause, "at byte 1: bytes are left over");
}

#[test]
fn a_single_object_must_have_the_schemas_fingerprint() {
    // From the specification's test vectors. A logical type is not a part of the fingerprint.
    let header = [b"\xc3\x01", &8_247_732_601_305_521_295_i64.to_le_bytes()[..]].concat();
    let body = [header, long(1)].concat();
    assert_eq!(fields(&decoder(&json!("int")), &body), json!({"message": 1}));
    assert_eq!(fields(&decoder(&logical("int", "date")), &body), json!({"message": "1970-01-02"}));
    assert_has(error(&decoder(&json!("long")), &body), "the fingerprint is 7275d51a3f395c8f");
}

#[test]
fn the_fingerprint_that_rust_gives_logical_types_is_known() {
    let fixed =
        json!({"type": "fixed", "name": "F", "size": 1, "logicalType": "decimal", "precision": 2});
    let schema = record(json!([
        ["at", logical("long", "timestamp-millis")],
        ["id", ["null", logical("string", "uuid")]],
        ["price", decimal(2)],
        ["count", fixed],
        ["other", logical("int", "unknown")],
    ]));
    let theirs = apache_avro::Schema::parse(schema.clone()).unwrap();
    let fingerprint = theirs.fingerprint::<apache_avro::rabin::Rabin>().bytes;
    let body = [b"\xc3\x01", &fingerprint[..], b"\0\x02\x02A\x02\x05\x07\x02"].concat();
    assert_eq!(
        fields(&decoder(&schema), body),
        json!({"at": "1970-01-01T00:00:00Z", "id": "A", "price": "0.05", "count": "7", "other": 1})
    );
}

#[test]
fn the_json_encoding_is_named() {
    for body in [r#"{"id": 7, "note": {"string": "a"}}"#, "\u{feff}{\"id\": 7}\r\n{\"id\": 8}\r\n"]
    {
        assert_has(support::error(&decoder(&plain()), body), "for Avro's JSON encoding, use");
    }
}

#[test]
fn a_confluent_prefix_that_is_not_configured_is_named() {
    assert_has(error(&decoder(&plain()), b"\0\0\0\0\x07\x02\0"), "set `strip_schema_id_prefix`");
}

#[test]
#[cfg_attr(not(public_files), ignore = "../shared/public is missing")]
fn the_public_single_object_is_read() {
    let folder = support::public_folder("avro");
    let decoder = build(json!({"schema_file": "test_schema.avsc"}), &folder).unwrap();
    assert_eq!(
        fields(&decoder, fs::read(folder.join("test_message.bin")).unwrap()),
        json!({"id": 42, "name": "Bill", "tags": ["dog_lover", "cat_hater"]})
    );
}

#[test]
fn a_plain_datum_may_begin_like_a_marker() {
    let decoder = decoder(&record(json!([["id", "long"], ["note", "string"]])));
    let note = format!("j\x01{}", "x".repeat(47));
    for (id, start) in [(-98, &b"\xc3\x01"[..]), (-40, b"Obj\x01")] {
        let body = [long(id), sized(&note)].concat();
        assert!(body.starts_with(start));
        assert_eq!(fields(&decoder, body), json!({"id": id, "note": note}));
    }
}

#[test]
fn times_are_text() {
    let cases = [
        ("int", "date", 20_000, "2024-10-04"),
        ("int", "date", -1, "1969-12-31"),
        ("int", "time-millis", 3_723_400, "01:02:03.400"),
        ("long", "time-micros", 1, "00:00:00.000001"),
        ("long", "timestamp-millis", -1, "1969-12-31T23:59:59.999Z"),
        ("long", "timestamp-millis", 253_402_300_799_000, "9999-12-31T23:59:59Z"),
        ("long", "timestamp-micros", 1_700_000_000_000_001, "2023-11-14T22:13:20.000001Z"),
        ("long", "timestamp-nanos", 1, "1970-01-01T00:00:00.000000001Z"),
        ("long", "local-timestamp-millis", 1000, "1970-01-01T00:00:01"),
        ("long", "local-timestamp-micros", -10, "1969-12-31T23:59:59.999990"),
        ("long", "local-timestamp-nanos", 10, "1970-01-01T00:00:00.000000010"),
    ];
    for (plain, name, number, text) in cases {
        assert_eq!(read(logical(plain, name), long(number)), text, "{name}");
    }
}

#[test]
fn decimals_are_exact_text() {
    assert_eq!(read(decimal(2), sized((-1230_i16).to_be_bytes())), "-12.30");
    assert_eq!(read(decimal(4), sized([0xfb])), "-0.0005");
    assert_eq!(read(decimal(0), sized(i128::MAX.to_be_bytes())), i128::MAX.to_string());
    for (scale, text) in [(3, "0.012"), (-2, "1200")] {
        let datum = sized([sized([12]), long(scale)].concat());
        assert_eq!(read(logical("bytes", "big-decimal"), datum), text);
    }
}

#[test]
fn fixed_types_keep_their_meaning_where_they_are_reused() {
    let fixed = |name: &str, size: u8, logical: &str| {
        json!({"type": "fixed", "name": name, "size": size, "logicalType": logical,
               "precision": 2, "scale": 1})
    };
    let schema = record(json!([
        ["mac", fixed("Mac", 2, "unknown")],
        ["id", fixed("Id", 16, "uuid")],
        ["span", fixed("Span", 12, "duration")],
        ["a", fixed("Money", 1, "decimal")],
        ["b", "Money"],
    ]));
    let id: Vec<u8> = (0..16).collect();
    let body = [b"\xff\0", &id[..], b"\x01\0\0\0\x02\0\0\0\xff\xff\xff\xff", b"\x0f\xff"].concat();
    let expected = json!({
        "mac": "/wA=", "id": "00010203-0405-0607-0809-0a0b0c0d0e0f",
        "span": {"months": 1, "days": 2, "milliseconds": u32::MAX}, "a": "1.5", "b": "-0.1",
    });
    assert_eq!(fields(&decoder(&schema), body), expected);
}

#[test]
fn a_value_out_of_its_logical_range_stays_plain() {
    let numbers = [
        ("int", "date", i32::MAX.into()),
        ("int", "date", i64::MIN),
        ("int", "time-millis", 86_400_000),
        ("long", "time-micros", -1),
        ("long", "timestamp-millis", i64::MAX),
        ("long", "timestamp-micros", i64::MIN),
        ("long", "local-timestamp-millis", i64::MIN),
    ];
    for (plain, name, number) in numbers {
        assert_eq!(read(logical(plain, name), long(number)), number, "{name}");
    }
    assert_eq!(read(logical("string", "uuid"), sized("none")), "none");
    assert_eq!(read(logical("bytes", "uuid"), sized([1])), "AQ==");
    assert_eq!(read(decimal(1 << 40), sized([1])), "AQ==");
    assert_eq!(read(decimal(2), sized([0; 600])), "A".repeat(800));
    let huge_scale = sized([sized([1]), long(i64::MIN)].concat());
    assert_eq!(
        read(logical("bytes", "big-decimal"), huge_scale.clone()),
        read(json!("bytes"), huge_scale)
    );
}

#[test]
fn a_float_has_its_shortest_text() {
    assert_eq!(read(json!("float"), 0.1_f32.to_le_bytes().into()), 0.1);
    assert_eq!(read(json!("float"), f32::NEG_INFINITY.to_le_bytes().into()), "-Infinity");
    assert_eq!(read(json!("float"), f32::NAN.to_le_bytes().into()), "NaN");
}

#[test]
fn a_datum_that_is_no_record_follows_the_rules_for_json() {
    assert_eq!(fields(&decoder(&json!("string")), sized("hi")), json!({"message": "hi"}));
    let map = decoder(&json!({"type": "map", "values": "int"}));
    assert_eq!(fields(&map, b"\x02\x02a\x04\0"), json!({"a": 2}));
    let batch = decoder(&json!({"type": "array", "items": plain()}));
    let logs = support::json(&batch, b"\x04\x02\0\x04\0\0");
    assert_eq!(logs.iter().map(|log| &log["id"]).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn an_array_may_come_in_blocks_with_sizes() {
    let body = [long(-2), long(2), long(7), long(8), long(1), long(9), long(0)].concat();
    assert_eq!(read(json!({"type": "array", "items": "int"}), body), json!([7, 8, 9]));
}

#[test]
fn repaired_text_and_replaced_keys_come_with_the_frame() {
    let log = &support::json(&decoder(&plain()), b"\x02\x02\x02\xe9")[0];
    assert_eq!([&log["note"], &log["raw_base64"]], ["\u{fffd}", "AgIC6Q=="]);
    let body = b"\x04\x02a\x02\x02a\x04\0";
    let events = support::events(&decoder(&json!({"type": "map", "values": "int"})), body);
    assert_eq!(events[0].raw().unwrap(), &body[..]);
}

#[test]
fn impossible_values_are_refused_with_their_cause() {
    let ints = json!({"type": "array", "items": "int"});
    let cases = [
        (json!("string"), long(i64::MAX), "runs past the end"),
        (json!("bytes"), long(-1), "negative"),
        (json!("boolean"), vec![2], "neither 0 nor 1"),
        (json!("long"), vec![0xff; 11], "too long"),
        (json!(["null", "int"]), long(2), "no such union branch"),
        (json!({"type": "enum", "name": "E", "symbols": ["A"]}), long(1), "no such enum symbol"),
        (ints, [long(i64::MAX), long(1)].concat(), "runs past the end"),
        (json!({"type": "array", "items": "null"}), long(i64::MAX), "would grow past"),
    ];
    for (schema, body, cause) in cases {
        assert_has(error(&decoder(&schema), body), cause);
    }
}

#[test]
fn frames_that_fail_late_use_up_their_messages_allowance() {
    let decoder = decoder(&json!({"type": "array", "items": "null"}));
    let frame = Bytes::from(long(400_000));
    let mut decoded = Vec::new();
    let mut events = Events::new(&mut decoded, Arc::new(support::metadata()), 3000);
    let stop = (0..20).find_map(|_| events.decode(&decoder, frame.clone()).err());
    assert!(stop.unwrap().is_message_limit());
}

#[test]
fn recursion_stops_at_the_depth_limit() {
    let list = decoder(&record(json!([["next", ["null", "R"]]])));
    let chain = |depth: usize| [vec![2; depth - 1], vec![0]].concat();
    assert_eq!(fields(&list, chain(2)), json!({"next": {"next": null}}));
    assert_eq!(fields(&list, chain(MAX_DEPTH)).to_string().matches("next").count(), MAX_DEPTH);
    assert_has(error(&list, chain(MAX_DEPTH + 1)), "nested more than");
    assert_has(error(&decoder(&record(json!([["next", "R"]]))), b""), "nested more than");
}
