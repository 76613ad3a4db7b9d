use std::{fs, path::Path};

use serde_json::json;

use crate::{
    assert_has, build, decoder, plain, record,
    support::{error, fields},
};

#[test]
fn a_schema_may_be_a_map_or_a_file_as_editors_save_it() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("\u{feff}{:#}\n", plain()).replace('\n', "\r\n");
    fs::write(folder.path().join("r.avsc"), text).unwrap();
    let from_yaml = record(json!([["id", "long"], ["note", [null, "string"]]]));
    for options in [json!({"schema_file": "r.avsc"}), json!({"schema": from_yaml})] {
        let decoder = build(options, folder.path()).unwrap();
        assert_eq!(fields(&decoder, b"\x02\0"), json!({"id": 1, "note": null}));
    }
}

#[test]
fn the_example_schema_reads_an_order() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../config-examples");
    let decoder = build(json!({"schema_file": "schemas/order.avsc"}), &folder).unwrap();
    let order =
        json!({"id": 1, "placed_at": "1970-01-01T00:00:00Z", "total": "0.05", "note": null});
    assert_eq!(fields(&decoder, b"\x02\0\x02\x05\0"), order);
}

#[test]
fn names_resolve_in_the_nearest_namespace() {
    let level =
        |name: &str, symbol: &str| json!({"type": "enum", "name": name, "symbols": [symbol]});
    let mut inner = record(json!([["b", level("E", "INNER")], ["c", "E"], ["d", "x.E"]]));
    inner["name"] = "y.Inner".into();
    let mut outer =
        record(json!([["a", level("E", "OUTER")], ["inner", inner], ["e", {"type": "E"}]]));
    outer["namespace"] = "x".into();
    assert_eq!(
        fields(&decoder(&outer), [0; 5]),
        json!({"a": "OUTER", "inner": {"b": "INNER", "c": "INNER", "d": "OUTER"}, "e": "OUTER"})
    );
}

#[test]
fn a_bad_schema_is_refused_with_its_position() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bad.avsc"), "{\n  \"type\": oops\n}").unwrap();
    let inline = |fields| json!({"schema": record(fields)});
    let field = json!({"name": "a", "type": "int"});
    let cases = [
        (json!({"schema_file": "bad.avsc"}), "bad.avsc: expected value at line 2 column 11"),
        (json!({"schema_file": "none.avsc"}), "none.avsc: No such file"),
        (
            inline(json!([["a", "int"], ["b", ["null", "str"]]])),
            "$.fields[1].type[1]: unknown type `str`",
        ),
        (inline(json!([["a", {"type": "array"}]])), "$.fields[0].type: No `items`"),
        (
            inline(json!([["a", [["int"]]]])),
            "$.fields[0].type: Unions may not directly contain a union",
        ),
        (inline(json!([["a", plain()]])), "`R` is defined twice"),
        (
            json!({"schema": {"type": "record", "name": "R", "fields": [field, field]}}),
            "Duplicate field name a",
        ),
        (json!({"schema": "1", "schema_file": "x"}), "remove one"),
        (json!({"strip_schema_id_prefix": true}), "set `schema` or `schema_file`"),
    ];
    for (options, cause) in cases {
        assert_has(build(options, folder.path()).unwrap_err().to_string(), cause);
    }
}

#[test]
fn schemas_that_lenient_libraries_write_with_are_read() {
    let array = |items| json!({"type": "array", "items": items});
    let schema = json!({"type": "error", "name": "my-db.1st.Größe", "doc": 5, "aliases": 7, "precision": "x", "fields": [
        {"name": "user-id", "type": "string", "default": null, "aliases": "old"},
        {"name": "_0_", "type": {"type": "enum", "name": "E", "symbols": ["a b", "a b", "_0_1"], "default": "z"}},
        {"name": "list", "type": [array("int"), array("string")]},
        {"name": "when", "type": ["int", {"type": {"type": "int"}, "logicalType": "date"}]},
        {"name": "odd", "type": {"type": "int", "logicalType": 3}},
        {"name": "inner", "type": {"type": "record", "name": "I", "logicalType": "date", "fields": []}},
    ]});
    assert_eq!(
        fields(&decoder(&schema), b"\x02x\x02\x02\x02\x02y\0\x02\x02\x04"),
        json!({"user-id": "x", "_0_": "a b", "list": ["y"], "when": "1970-01-02", "odd": 2, "inner": {}})
    );
}

#[test]
fn the_fingerprint_of_a_lenient_schema_is_that_of_its_own_text() {
    let canonical = r#"{"name":"a-b.R","type":"record","fields":[{"name":"x y","type":["int","int","a-b.R"]}]}"#;
    let hash = <apache_avro::rabin::Rabin as digest::Digest>::digest(canonical);
    let decoder = decoder(&canonical.parse().unwrap());
    assert_eq!(fields(&decoder, [b"\xc3\x01", &hash[..], b"\x02\x04"].concat()), json!({"x y": 2}));
    assert_has(error(&decoder, b"\xc3\x0112345678\x02\x04"), "the fingerprint is");
}
