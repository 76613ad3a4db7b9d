use std::{fs, io::Write, path::Path};

use amqp_source_codecs::decoding::avro::{AvroDecoder, MAX_INFLATED_BYTES, MAX_SCHEMA_BYTES};
use flate2::{Compression, write::DeflateEncoder};
use lzma_rust2::{XzOptions, XzWriter};
use serde_json::{Value, json};

use crate::{
    assert_has, build, decoder, long, plain, record, sized,
    support::{self, error},
};

const SYNC: &[u8] = b"0123456789abcdef";
pub const CODECS: [&str; 6] = ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"];

pub fn schemaless() -> AvroDecoder {
    build(json!({}), Path::new("")).unwrap()
}

pub fn header(schema: impl ToString, codec: &str) -> Vec<u8> {
    let metadata = ["avro.schema", &schema.to_string(), "avro.codec", codec].map(sized).concat();
    [b"Obj\x01\x04", &metadata[..], b"\0", SYNC].concat()
}

pub fn block(count: i64, datums: &[u8], codec: &str) -> Vec<u8> {
    let stored = match codec {
        "deflate" => {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(datums).unwrap();
            encoder.finish().unwrap()
        }
        "snappy" => {
            let data = snap::raw::Encoder::new().compress_vec(datums).unwrap();
            [&data[..], &crc32fast::hash(datums).to_be_bytes()].concat()
        }
        "zstandard" => zstd::encode_all(datums, 1).unwrap(),
        "bzip2" => {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            encoder.write_all(datums).unwrap();
            encoder.finish().unwrap()
        }
        "xz" => {
            let mut encoder = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
            encoder.write_all(datums).unwrap();
            encoder.finish().unwrap()
        }
        _ => datums.to_vec(),
    };
    [&long(count), &sized(stored), SYNC].concat()
}

pub fn container(schema: impl ToString, count: i64, datums: &[u8], codec: &str) -> Vec<u8> {
    [header(schema, codec), block(count, datums, codec)].concat()
}

pub fn records(decoder: &AvroDecoder, body: &[u8]) -> Vec<Value> {
    let lines = support::events(decoder, body)
        .into_iter()
        .map(|event| amqp_source_codecs::event::Value::Object(event.data().fields()).to_string());
    lines.map(|line| serde_json::from_str(&line).unwrap()).collect()
}

#[test]
fn each_record_is_a_log_whatever_schema_is_configured() {
    let expected = [json!({"id": 1, "note": null}), json!({"id": 2, "note": "b"})];
    for codec in CODECS {
        let body = [container(plain(), 1, b"\x02\0", codec), block(1, b"\x04\x02\x02b", codec)];
        assert_eq!(records(&schemaless(), &body.concat()), expected, "{codec}");
        assert_eq!(records(&decoder(&json!("int")), &body.concat()), expected, "{codec}");
    }
}

#[test]
fn a_deflate_block_may_end_in_part_of_a_zlib_checksum_as_fastavro_writes_it() {
    let block = [&long(1), &sized(b"\x63\x62\0\0\0\x06\0"), SYNC].concat();
    let body = [header(plain(), "deflate"), block].concat();
    assert_eq!(records(&schemaless(), &body), [json!({"id": 1, "note": null})]);
}

#[test]
#[cfg_attr(not(public_files), ignore = "../shared/public is missing")]
fn the_public_containers_hold_the_weather_records() {
    let folder = support::public_folder("avro");
    let lines = fs::read_to_string(folder.join("weather.json")).unwrap();
    let expected: Vec<Value> = lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    for name in ["weather", "weather-deflate", "weather-snappy", "weather-zstd"] {
        let body = fs::read(folder.join(format!("{name}.avro"))).unwrap();
        assert_eq!(records(&schemaless(), &body), expected, "{name}");
    }
}

#[test]
fn a_cut_container_is_undecodable() {
    let body = container(plain(), 2, b"\x02\0\x04\0", "deflate");
    let empty = header(plain(), "deflate").len();
    assert!(support::events(&schemaless(), &body[..empty]).is_empty());
    for len in (4..body.len()).filter(|len| *len != empty) {
        assert_has(error(&schemaless(), &body[..len]), "invalid Avro at byte");
    }
}

#[test]
fn a_damaged_container_names_the_damage() {
    let flipped = |codec, from_end: usize| {
        let mut body = container(plain(), 1, b"\x02\0", codec);
        *body.iter_mut().nth_back(from_end).unwrap() ^= 1;
        body
    };
    let cases = [
        (flipped("null", 0), "sync marker"),
        (flipped("snappy", 16), "the checksum is wrong"),
        (container(plain(), 1, b"\x02\0\x04\0", "null"), "left over"),
        (container(plain(), i64::MAX, b"\x02\0", "null"), "at byte 2 of this block's data"),
        (flipped("bzip2", 20), "does not inflate"),
        (flipped("xz", 20), "does not inflate"),
        (header(plain(), "lz4"), "codec is `lz4`"),
        (header("{", "null"), "the container's schema: EOF"),
        (b"\x02\0".into(), "set `avro.schema`"),
    ];
    for (body, cause) in cases {
        assert_has(error(&schemaless(), body), cause);
    }
}

#[test]
fn the_inflation_limit_covers_all_blocks() {
    let half = block(1, &sized(vec![0; MAX_INFLATED_BYTES / 2]), "zstandard");
    let body = [header(json!("bytes"), "zstandard"), half.clone()].concat();
    assert!(support::events(&schemaless(), &body)[0].decode_error().is_none());
    assert_has(error(&schemaless(), [body, half].concat()), "passes 67108864 bytes");

    let claim = [&long(1), &sized(b"\xff\xff\xff\xff\x07\0\0\0\0"), SYNC].concat();
    let body = [header(json!("bytes"), "snappy"), claim].concat();
    assert_has(error(&schemaless(), body), "passes 67108864 bytes");
}

#[test]
fn a_containers_schema_cannot_multiply_its_size() {
    let mut doubling = json!({"type": "record", "name": "T0", "fields": []});
    for level in 1..40 {
        let fields = json!([{"name": "a", "type": doubling}, {"name": "b", "type": format!("T{}", level - 1)}]);
        doubling = json!({"type": "record", "name": format!("T{level}"), "fields": fields});
    }
    let long_name = "n".repeat(100_000);
    let symbols = json!({"type": "enum", "name": "E", "symbols": [long_name]});
    let cases = [
        (container(doubling, 1, b"", "null"), "would grow past"),
        (container(record(json!([])), i64::MAX, b"", "null"), "would grow past"),
        (container(record(json!([[&long_name, "null"]])), 10_000, b"", "null"), "would grow past"),
        (container(symbols, 10_000, &[0; 10_000], "null"), "would grow past"),
        (header(json!({"type": "enum", "name": long_name}), "null"), "name is over 1024"),
        (header("[".repeat(10_000), "null"), "recursion limit"),
        (header(" ".repeat(MAX_SCHEMA_BYTES + 1), "null"), "schema is over"),
    ];
    for (body, cause) in cases {
        assert_has(error(&schemaless(), body), cause);
    }
}

#[test]
fn copies_of_a_repaired_container_are_bounded() {
    let body = container(json!("string"), 5000, &b"\x02\xff".repeat(5000), "null");
    let events = support::events(&schemaless(), &body);
    assert_eq!((events.len(), &events[0].raw().unwrap()[..]), (5000, &body[..]));
    let copied: usize = events.iter().filter_map(|event| event.raw()).map(|raw| raw.len()).sum();
    assert!(copied < (1 << 20) + body.len());
}

#[test]
fn the_deepest_schema_compiles_and_its_data_meets_the_depth_limit() {
    let schema = (0..127).fold(json!("int"), |items, _| json!({"type": "array", "items": items}));
    assert_has(error(&schemaless(), container(schema, 1, &[2; 200], "null")), "nested more than");
}

#[test]
fn the_inflation_limit_holds_for_bzip2_and_xz() {
    for codec in ["bzip2", "xz"] {
        // One small stream, repeated, inflates past the limit.
        let one = block(1, &vec![0; 1 << 20], codec);
        let size_bytes = one[1..].iter().position(|byte| *byte < 128).unwrap() + 1;
        let streams = one[1 + size_bytes..one.len() - SYNC.len()].repeat(65);
        let body = [&header(json!("bytes"), codec), &long(1), &sized(streams), SYNC].concat();
        assert_has(error(&schemaless(), body), "passes 67108864 bytes");
    }
}

#[test]
fn an_xz_block_cannot_ask_for_a_huge_dictionary() {
    let mut block = block(1, b"\x02", "xz");
    // The block header follows the count, the size and xz's stream header of 12 bytes.
    let start = block.windows(4).position(|bytes| bytes == b"\xfd7zX").unwrap() + 12;
    let end = start + usize::from(block[start]) * 4;
    let filter = block[start..end].windows(2).position(|bytes| bytes == b"\x21\x01").unwrap();
    block[start + filter + 2] = 38;
    let checksum = crc32fast::hash(&block[start..end]).to_le_bytes();
    block[end..end + 4].copy_from_slice(&checksum);
    assert_has(error(&schemaless(), [header(json!("int"), "xz"), block].concat()), "memory");
}

#[test]
fn a_containers_aliases_and_defaults_are_not_looked_at() {
    // Each of these alone would take apache-avro gigabytes or years.
    let names: Vec<_> = (0..20_000).map(|number| format!("n{number}")).collect();
    let aliased = json!({"type": "enum", "name": "E", "symbols": names, "aliases": names});
    let mut doubling = json!({"type": "record", "name": "T0", "fields": []});
    for level in 1..35 {
        let fields = json!([
            {"name": "a", "type": doubling, "default": {}},
            {"name": "b", "type": format!("T{}", level - 1), "default": {}},
        ]);
        doubling = json!({"type": "record", "name": format!("T{level}"), "fields": fields});
    }
    let body = container(json!([aliased, doubling]), 1, b"\0\x02", "null");
    assert_eq!(records(&schemaless(), &body), [json!({"message": "n1"})]);
}

#[test]
fn a_containers_schema_may_be_large_or_deep_but_not_both() {
    let symbols: Vec<_> = (0..20_000).map(|number| format!("n{number}")).collect();
    let nested = |inner: Value| {
        (0..41).fold(inner, |inner, level| {
            json!({"type": "record", "name": format!("R{level}"), "fields": [{"name": "a", "type": inner}]})
        })
    };
    assert_eq!(records(&schemaless(), &container(nested(json!("int")), 1, b"\0", "null")).len(), 1);
    let both = nested(json!({"type": "enum", "name": "E", "symbols": symbols}));
    assert_has(error(&schemaless(), header(both, "null")), "too many deeply nested parts");
    let repeats = json!(vec!["int"; 100_000]);
    assert_has(error(&schemaless(), header(repeats, "null")), "too many deeply nested parts");
}

#[test]
fn a_chain_of_names_that_are_defined_later_meets_the_depth_limit() {
    let link = |number: u32| {
        let fields = json!([{"name": "a", "type": format!("T{}", number + 1)}]);
        json!({"type": "record", "name": format!("T{number}"), "fields": fields})
    };
    let chain: Value = (0..5000).map(link).collect();
    assert_has(error(&schemaless(), header(chain, "null")), "nested more than 127");
}
