use std::{fs, path::Path};

use amqp_source_codecs::decoding::{BuildError, avro::AvroDecoder};
use apache_avro::{Schema, rabin::Rabin};
use serde_json::{Value, json};

use crate::{assert_has, build, record, support::fields};

fn named(name: &str, fields: Value) -> Value {
    let mut schema = record(fields);
    schema["name"] = name.into();
    schema
}

fn country() -> Value {
    json!({"type": "enum", "name": "geo.Country", "symbols": ["DE", "FR"]})
}

/// `order` uses a type that is inside `address`, and `order` and `customer` use each other.
fn build_in_folder(options: Value) -> Result<AvroDecoder, BuildError> {
    let files = [
        ("order", named("shop.Order", json!([["from", "geo.Country"], ["by", "Customer"]]))),
        (
            "customer",
            named("shop.Customer", json!([["home", "geo.Address"], ["last", ["null", "Order"]]])),
        ),
        ("address", named("geo.Address", json!([["country", country()]]))),
        ("country", country()),
        ("other", json!({"type": "enum", "name": "geo.Country", "symbols": ["FR"]})),
        ("broken", named("geo.Address", json!([["zip", {"type": "map"}]]))),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (name, schema) in files {
        fs::write(folder.path().join(name), format!("\u{feff}{schema}\r\n")).unwrap();
    }
    build(options, folder.path())
}

const ORDER: &[u8] = b"\0\x02\0";

#[test]
fn types_are_found_in_files_of_any_order() {
    let expected = json!({"from": "DE", "by": {"home": {"country": "FR"}, "last": null}});
    let mut files = ["order", "customer", "address"];
    for turn in 0..6 {
        files.swap(turn % 2, 2);
        for options in [
            json!({"schema_file": "order", "schema_files": files}),
            json!({"schema": "shop.Order", "schema_files": files}),
            json!({"schema": "shop.Order", "reader_schema": "shop.Order", "schema_files": files}),
        ] {
            assert_eq!(fields(&build_in_folder(options).unwrap(), ORDER), expected);
        }
    }
}

#[test]
fn with_no_other_schema_the_file_that_uses_the_rest_is_the_writers() {
    let decoder = build_in_folder(json!({"schema_files": ["address", "country"]})).unwrap();
    assert_eq!(fields(&decoder, b"\x02"), json!({"country": "FR"}));
}

#[test]
fn the_fingerprint_covers_the_types_of_other_files() {
    let whole = record(json!([
        ["a", country()],
        ["b", named("geo.Address", json!([["country", "Country"]]))]
    ]));
    let fingerprint = Schema::parse(whole).unwrap().fingerprint::<Rabin>().bytes;
    let schema = record(json!([["a", "geo.Country"], ["b", "geo.Address"]]));
    let decoder = build_in_folder(json!({"schema": schema, "schema_files": ["address"]})).unwrap();
    let body = [b"\xc3\x01", &fingerprint[..], b"\0\x02"].concat();
    assert_eq!(fields(&decoder, body), json!({"a": "DE", "b": {"country": "FR"}}));
}

#[test]
fn a_fault_names_its_file() {
    let cases = [
        (json!({"schema_file": "order", "schema_files": ["address"]}), "unknown type `Customer`"),
        (
            json!({"schema_files": ["address", "other"]}),
            "other: `geo.Country` has another definition in address",
        ),
        (
            json!({"schema": "geo.Address", "schema_files": ["broken"]}),
            "in `geo.Address` of broken, at $.fields[0].type: No `values`",
        ),
        (json!({"schema_files": ["order", "customer", "address"]}), "set `schema_file`"),
        (json!({"schema_files": ["none"]}), "none: No such file"),
    ];
    for (options, cause) in cases {
        assert_has(build_in_folder(options).unwrap_err().to_string(), cause);
    }
}

#[test]
fn the_example_schemas_read_a_shipment_and_an_old_order() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../config-examples/schemas");
    let shipments = json!({"schema_file": "shipment.avsc", "schema_files": ["order.avsc"]});
    assert_eq!(
        fields(&build(shipments, &folder).unwrap(), b"\x02\0\x02\x05\0\0")["order"]["id"],
        1
    );
    let orders = json!({"schema_file": "order.avsc", "reader_schema_file": "order-v2.avsc"});
    assert_eq!(
        fields(&build(orders, &folder).unwrap(), b"\x02\x02\x02\x05\0"),
        json!({"order_id": 1, "total": "0.05", "currency": "EUR", "placed_at": "1970-01-01T00:00:00.001Z", "note": null})
    );
}
