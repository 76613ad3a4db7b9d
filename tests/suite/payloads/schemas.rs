//! Avro and Protocol Buffers.

#[cfg(feature = "avro")]
mod avro {
    use crate::payloads::{wire::avro::*, *};

    fn record(fields: Value) -> String {
        let field = |(name, kind)| json!({"name": name, "type": kind});
        let fields: Vec<_> = fields.as_object().unwrap().iter().map(field).collect();
        json!({"type": "record", "name": "Row", "fields": fields}).to_string()
    }

    fn row() -> String {
        record(json!({"id": "long", "tag": ["null", "string"]}))
    }

    #[test]
    fn a_datum_is_read_and_bytes_left_over_are_an_error() {
        let datum = [long(-9), long(1), bytes("ü")].concat();
        check(
            codec_with("avro", json!({"schema": row()})),
            [datum.clone(), [datum, vec![0xff]].concat()],
            json!([{"id": -9, "tag": "ü"}, {"decode_error": ANY, "raw_base64": ANY}]),
        );
    }

    #[test]
    fn the_confluent_prefix_is_stripped() {
        check(
            codec_with("avro", json!({"schema": row(), "strip_schema_id_prefix": true})),
            [[vec![0, 0, 0, 1, 7], long(3), long(0)].concat()],
            json!([{"id": 3, "tag": null}]),
        );
    }

    #[test]
    fn logical_types_are_text() {
        let schema = record(json!({
            "at": {"type": "long", "logicalType": "timestamp-micros"},
            "code": {"type": "fixed", "name": "Code", "size": 2},
            "cost": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
            "day": {"type": "int", "logicalType": "date"},
        }));
        let cost = bytes((-450i16).to_be_bytes());
        check(
            codec_with("avro", json!({"schema": schema})),
            [[long(1_600_000_000_000_002), vec![0xfe, 1], cost, long(365)].concat()],
            json!([{"day": "1971-01-01", "at": "2020-09-13T12:26:40.000002Z", "cost": "-4.50", "code": "/gE="}]),
        );
    }

    #[test]
    fn a_container_brings_its_own_schema() {
        let datums = [long(1), long(0), long(2), long(1), bytes("x")].concat();
        let want = json!([{"id": 1, "tag": null}, {"id": 2, "tag": "x"}]);
        check(codec("avro"), [container(&row(), 2, &datums)], want);
    }
}

#[cfg(feature = "protobuf")]
mod protobuf {
    use std::fs;

    use crate::payloads::{wire::*, *};

    fn with_file(
        name: &str,
        content: &[u8],
        options: impl Fn(Value) -> Value,
    ) -> (Value, impl Sized) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), content).unwrap();
        let options =
            merged(options(json!(folder.path().join(name))), json!({"message_type": "t.Row"}));
        (codec_with("protobuf", options), folder)
    }

    #[test]
    fn a_descriptor_set_gives_exact_integers() {
        const UINT64: u64 = 4;
        let field =
            sized(2, &[&sized(1, &[b"size"]), &integer(3, 1), &integer(4, 1), &integer(5, UINT64)]);
        let message = sized(4, &[&sized(1, &[b"Row"]), &field]);
        let set = sized(1, &[&sized(1, &[b"t.proto"]), &sized(2, &[b"t"]), &message]);
        let (settings, _folder) = with_file("t.desc", &set, |file| json!({"desc_file": file}));
        check(settings, [integer(1, u64::MAX)], json!([{"size": u64::MAX}]));
    }

    #[test]
    fn a_proto_file_gives_maps_with_integer_keys() {
        let proto = b"syntax = 'proto3'; package t; message Row { map<int32, string> names = 1; }";
        let (settings, _folder) =
            with_file("t.proto", proto, |file| json!({"proto_files": [file]}));
        let entry = sized(1, &[&integer(1, 404), &sized(2, &[b"gone"])]);
        check(settings, [entry], json!([{"names": {"404": "gone"}}]));
    }
}
