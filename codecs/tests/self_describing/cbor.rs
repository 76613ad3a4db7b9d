use amqp_source_codecs::decoding::{CborDecoder, MAX_DEPTH};
use serde_json::{Value, json};

use super::{assert_refused, check, hex, support};

const HEAD: &str = "a1 6176";

fn exact() -> Vec<(&'static str, Value)> {
    vec![
        ("f6", json!(null)),
        ("f5", json!(true)),
        ("1b ffffffffffffffff", json!(u64::MAX)),
        ("38 63", json!(-100)),
        ("3b 7fffffffffffffff", json!(i64::MIN)),
        ("f9 3e00", json!(1.5)),
        ("f9 fc00", json!("-Infinity")),
        ("fb 3fb999999999999a", json!(0.1)),
        ("62 c3a9", json!("é")),
        ("42 00ff", json!("AP8=")),
        ("7f 6161 60 626263 ff", json!("abc")),
        ("5f 4100 41ff ff", json!("AP8=")),
        ("9f 01 9fff ff", json!([1, []])),
        ("bf 6161 a0 ff", json!({"a": {}})),
        ("c0 64 32303236", json!("2026")),
        ("c1 1a 6553f100", json!("2023-11-14T22:13:20Z")),
        ("c1 fb 41d954fc4007df3b", json!("2023-11-14T22:13:20.123Z")),
        ("c1 f9 b800", json!("1969-12-31T23:59:59.500Z")),
        ("c2 42 0100", json!(256)),
        ("d9d9f7 01", json!(1)),
    ]
}

fn altered() -> Vec<(&'static str, Value)> {
    vec![
        ("62 61e9", json!("a\u{fffd}")),
        ("a2 6161 01 6161 02", json!({"a": 2})),
        ("a1 21 02", json!({"-2": 2})),
        ("f7", json!(null)),
        ("f0", json!({"simple": 16})),
        ("3b ffffffffffffffff", json!("-18446744073709551616")),
        ("c2 49 010000000000000000", json!("18446744073709551616")),
        ("c3 49 010000000000000000", json!("-18446744073709551617")),
        ("c4 82 21 196ab3", json!({"tag": 4, "value": [-2, 27315]})),
        ("c1 f9 7e00", json!({"tag": 1, "value": "NaN"})),
        ("c1 1b 7fffffffffffffff", json!({"tag": 1, "value": i64::MAX})),
    ]
}

#[test]
fn every_type_keeps_its_value() {
    exact().into_iter().for_each(|(value, want)| check(&CborDecoder, HEAD, value, want, false));
}

#[test]
fn what_events_cannot_hold_keeps_a_copy_of_the_frame() {
    altered().into_iter().for_each(|(value, want)| check(&CborDecoder, HEAD, value, want, true));
}

#[test]
fn a_sequence_of_maps_is_several_events() {
    let events = support::json(&CborDecoder, hex("d9d9f7 a1616e01 82 a1616e02 a1616e03"));
    assert_eq!(events.iter().map(|event| &event["n"]).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn damage_is_undecodable() {
    assert_refused(&CborDecoder, "81 ff", "a break");
    assert_refused(&CborDecoder, "bf 6161 ff", "a break");
    assert_refused(&CborDecoder, "81 1c", "at byte 1: no value begins");
    assert_refused(&CborDecoder, "7f 4161 ff", "a chunk");
    assert_refused(&CborDecoder, "a0 01", "not a map or an array");
    for (value, _) in exact() {
        let frame = hex(&format!("{HEAD}{value}"));
        for len in 0..frame.len() {
            assert!(support::error(&CborDecoder, &frame[..len]).contains("cut short"));
        }
    }
}

#[test]
fn declared_lengths_and_depth_are_limited() {
    for marker in ["5b", "7b", "9b", "bb"] {
        assert_refused(&CborDecoder, &format!("{marker} ffffffffffffffff 00"), "cut short");
    }
    assert!(
        support::fields(&CborDecoder, hex(&("a16161".repeat(MAX_DEPTH) + "01")))["a"].is_object()
    );
    for level in ["a16161", "9f", "c6", "d9d9f7"] {
        assert_refused(&CborDecoder, &(level.repeat(MAX_DEPTH + 1) + "01"), "nested more than");
    }
}

#[test]
fn mutated_frames_decode_or_keep_their_bytes() {
    let samples = exact().into_iter().chain(altered());
    let samples: Vec<_> = samples.map(|(value, _)| hex(&format!("{HEAD}{value}"))).collect();
    support::check_mutations(&CborDecoder, &samples);
}
