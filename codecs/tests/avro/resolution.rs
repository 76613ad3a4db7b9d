use std::path::Path;

use amqp_source_codecs::decoding::{BuildError, MAX_DEPTH, avro::AvroDecoder};
use serde_json::{Value, json};

use crate::{
    assert_has, build,
    containers::{container, header, records},
    long, plain, record, sized,
    support::{self, error, fields},
};

pub fn resolving(writer: &Value, reader: &Value) -> Result<AvroDecoder, BuildError> {
    build(json!({"schema": writer.to_string(), "reader_schema": reader.to_string()}), Path::new(""))
}

/// A decoder for records whose one field `v` has these types.
fn field(writer: Value, reader: Value) -> Result<AvroDecoder, BuildError> {
    resolving(&record(json!([["v", writer]])), &record(json!([["v", reader]])))
}

fn with_fields(fields: Value) -> Value {
    json!({"type": "record", "name": "R", "fields": fields})
}

fn symbols(name: &str, symbols: &[&str]) -> Value {
    json!({"type": "enum", "name": name, "symbols": symbols})
}

fn logical(plain: &str, name: &str) -> Value {
    json!({"type": plain, "logicalType": name})
}

fn decimal(scale: u8) -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale})
}

#[test]
fn fields_are_reordered_dropped_added_and_found_by_alias() {
    let writer = record(json!([
        ["quantity", "int"],
        ["secret", "string"],
        ["cents", "int"],
        ["old-id", "long"]
    ]));
    let reader = json!({"type": "record", "name": "v2.Order", "aliases": [".R"], "fields": [
        {"name": "cents", "type": "int"},
        {"name": "currency", "type": "string", "default": "EUR"},
        {"name": "new-id", "type": "long", "aliases": ["older", "old-id"]},
        {"name": "quantity", "type": "long", "aliases": ["cents"]},
    ]});
    // The dropped text is not UTF-8, which must not bring the frame back as `raw_base64`.
    let datum = [long(2), sized(b"\xff"), long(1999), long(7)].concat();
    let [event] = support::events(&resolving(&writer, &reader).unwrap(), datum).try_into().unwrap();
    assert!(
        support::line(&event)
            .starts_with(r#"{"cents":1999,"currency":"EUR","new-id":7,"quantity":2,"#)
    );
    assert_eq!(event.raw(), None);
}

#[test]
fn a_default_is_written_like_a_datum_of_its_type() {
    let inner = json!({"type": "record", "name": "I", "fields": [
        {"name": "a-b", "type": "int"}, {"name": "c", "type": "boolean", "default": true},
    ]});
    let cases = [
        (json!("float"), json!(0.1), json!(0.1)),
        (json!("double"), json!("NaN"), json!("NaN")),
        (json!("bytes"), json!("\u{ff}\0"), json!("/wA=")),
        (json!({"type": "fixed", "name": "F", "size": 1}), json!("\u{ff}"), json!("/w==")),
        (json!(["null", "string"]), json!("x"), json!("x")),
        (json!(["string", "null"]), json!(null), json!(null)),
        (symbols("E", &["in-progress"]), json!("in-progress"), json!("in-progress")),
        (
            json!({"type": "array", "items": logical("int", "date")}),
            json!([1]),
            json!(["1970-01-02"]),
        ),
        (
            json!({"type": "map", "values": decimal(2)}),
            json!({"k": "\u{ff}"}),
            json!({"k": "-0.01"}),
        ),
        (inner, json!({"a-b": 1}), json!({"a-b": 1, "c": true})),
    ];
    for (kind, default, expected) in cases {
        let reader = with_fields(json!([{"name": "v", "type": kind, "default": default}]));
        assert_eq!(fields(&resolving(&record(json!([])), &reader).unwrap(), b"")["v"], expected);
    }
}

#[test]
fn a_value_takes_the_readers_type_and_keeps_its_meaning() {
    let (millis, micros) =
        (logical("long", "timestamp-millis"), logical("long", "timestamp-micros"));
    let mut renamed = symbols("New", &["B", "OTHER"]);
    (renamed["aliases"], renamed["default"]) = (json!(["Old"]), json!("OTHER"));
    let same_names = json!([symbols("a.E", &["A"]), symbols("b.E", &["B"])]);
    let cases = [
        (json!("int"), json!(["null", "double", "long"]), long(3), json!(3.0)),
        (json!("long"), json!(["double", "long"]), long(3), json!(3)),
        (json!("bytes"), json!("string"), sized("hi"), json!("hi")),
        (json!("string"), json!("bytes"), sized("hi"), json!("aGk=")),
        (millis.clone(), micros.clone(), long(1000), json!("1970-01-01T00:00:01Z")),
        (millis, json!("long"), long(1000), json!(1000)),
        (json!("int"), micros, long(1000), json!("1970-01-01T00:00:00.001Z")),
        (symbols("Old", &["A", "B"]), renamed.clone(), long(1), json!("B")),
        (symbols("Old", &["A", "B"]), json!(["null", renamed]), long(0), json!("OTHER")),
        (symbols("b.E", &["B"]), same_names, long(0), json!("B")),
    ];
    for (writer, reader, datum, expected) in cases {
        assert_eq!(fields(&field(writer, reader).unwrap(), datum)["v"], expected);
    }
}

#[test]
fn a_branch_or_symbol_that_the_reader_lacks_fails_only_its_datums() {
    let union = field(json!(["null", "int"]), json!("long")).unwrap();
    assert_eq!(fields(&union, b"\x02\x02"), json!({"v": 1}));
    assert_has(error(&union, b"\0"), "`null` cannot be read as `long`");
    let level = field(symbols("E", &["A", "B"]), symbols("E", &["B"])).unwrap();
    assert_eq!(fields(&level, b"\x02"), json!({"v": "B"}));
    assert_has(error(&level, b"\0"), "`E` has no symbol `A` and no default");
}

#[test]
fn schemas_that_can_never_agree_are_refused_at_load() {
    let fixed = |size| json!({"type": "fixed", "name": "F", "size": size});
    let default =
        |kind, default| with_fields(json!([{"name": "v", "type": kind, "default": default}]));
    let both = json!({"reader_schema": "int", "reader_schema_file": "x"});
    let cases = [
        (field(json!("long"), json!("int")), "field `v`: `long` cannot be read as `int`"),
        (field(json!(["null", "long"]), json!("string")), "`long` cannot be read as `string`"),
        (field(json!("long"), json!(["null", "int"])), "no branch for `long`"),
        (field(fixed(1), fixed(2)), "1 fixed bytes cannot be read as 2"),
        (field(decimal(1), decimal(2)), "scales differ"),
        (field(logical("int", "date"), logical("int", "time-millis")), "logical types"),
        (field(symbols("A", &["X"]), symbols("B", &["X"])), "its old name in `aliases`"),
        (field(symbols("A", &["X"]), symbols("A", &["Y"])), "no symbol `X`"),
        (resolving(&plain(), &record(json!([["new", "int"]]))), "no field `new` in `R`"),
        (
            resolving(&plain(), &default("string", json!(null))),
            "default of `R.v`, null, does not fit",
        ),
        (resolving(&plain(), &default("R", json!({}))), "default of `R.v`"),
        (build(both, Path::new("")), "`reader_schema` is set too"),
    ];
    for (built, cause) in cases {
        let error = built.unwrap_err().to_string();
        assert_has(error.clone(), "reader_schema");
        assert_has(error, cause);
    }
}

#[test]
fn recursive_types_resolve_and_dropped_fields_keep_the_limits() {
    let writer = record(json!([["next", ["null", "R"]], ["id", "int"]]));
    let swapped =
        resolving(&writer, &record(json!([["id", "long"], ["next", ["R", "null"]]]))).unwrap();
    assert_eq!(
        fields(&swapped, b"\x02\0\x04\x02"),
        json!({"id": 1, "next": {"id": 2, "next": null}})
    );
    let dropping = resolving(&writer, &record(json!([["id", "long"]]))).unwrap();
    assert_eq!(fields(&dropping, b"\x02\0\x04\x02"), json!({"id": 1}));
    for decoder in [swapped, dropping] {
        assert_has(error(&decoder, [2; MAX_DEPTH + 1]), "nested more than");
    }
    let nulls = record(json!([["v", {"type": "array", "items": "null"}]]));
    assert_has(
        error(&resolving(&nulls, &record(json!([]))).unwrap(), long(i64::MAX)),
        "would grow past",
    );
}

#[test]
fn containers_of_every_version_get_one_shape() {
    let reader = with_fields(json!([
        {"name": "id", "type": "long"}, {"name": "note", "type": ["null", "string"], "default": null},
    ]));
    let decoder = build(json!({"reader_schema": reader}), Path::new("")).unwrap();
    let old = container(record(json!([["id", "int"]])), 1, b"\x02", "null");
    let new = container(
        record(json!([["note", "string"], ["x", "int"], ["id", "long"]])),
        1,
        b"\x02a\0\x04",
        "xz",
    );
    for _ in 0..2 {
        assert_eq!(records(&decoder, &old), [json!({"id": 1, "note": null})]);
        assert_eq!(records(&decoder, &new), [json!({"id": 2, "note": "a"})]);
        assert_has(
            error(&decoder, header(record(json!([["id", "string"]])), "null")),
            "field `id`",
        );
    }
}

#[test]
fn a_producers_schema_cannot_make_resolution_endless() {
    let version = |number: u32, fields| json!({"type": "record", "name": format!("v{number}.R"), "fields": fields});
    // Each version is defined in a field that the reader drops, and refers to the one before.
    let link = |number: u32| {
        let next = if number == 0 { "null".into() } else { format!("v{}.R", number - 1) };
        version(number, json!([{"name": "next", "type": next}]))
    };
    let chain =
        record(json!([["all", (0..3000).map(link).collect::<Value>()], ["next", "v2999.R"]]));
    let list =
        build(json!({"reader_schema": record(json!([["next", ["null", "R"]]]))}), Path::new(""));
    assert_has(error(&list.unwrap(), header(chain, "null")), "nested more than 200");

    let field = |number| json!({"name": format!("f{number}"), "type": "int", "default": 0});
    let wide =
        build(json!({"reader_schema": with_fields((0..1000).map(field).collect())}), Path::new(""));
    let versions: Value = (0..3000).map(|number| version(number, json!([]))).collect();
    assert_has(error(&wide.unwrap(), header(versions, "null")), "would take over");
}
