use amqp_source_codecs::decoding::{MAX_DEPTH, MsgpackDecoder};
use serde_json::{Value, json};

use super::{assert_refused, check, hex, support};

const HEAD: &str = "81 a176";

fn exact() -> Vec<(&'static str, Value)> {
    vec![
        ("c0", json!(null)),
        ("c3", json!(true)),
        ("7f", json!(127)),
        ("e0", json!(-32)),
        ("cd ffff", json!(65535)),
        ("cf ffffffffffffffff", json!(u64::MAX)),
        ("d3 8000000000000000", json!(i64::MIN)),
        ("ca 3dcccccd", json!(0.1)),
        ("cb 7ff8000000000000", json!("NaN")),
        ("d9 02 c3a9", json!("é")),
        ("c4 02 00ff", json!("AP8=")),
        ("dc 0002 01 90", json!([1, []])),
        ("de 0001 a161 80", json!({"a": {}})),
        ("d6 ff 6553f100", json!("2023-11-14T22:13:20Z")),
        ("d7 ff 00000004 6553f100", json!("2023-11-14T22:13:20.000000001Z")),
        ("c7 0c ff 1dcd6500 ffffffffffffffff", json!("1969-12-31T23:59:59.500Z")),
    ]
}

fn altered() -> Vec<(&'static str, Value)> {
    vec![
        ("a2 61e9", json!("a\u{fffd}")),
        ("82 a161 01 a161 02", json!({"a": 2})),
        ("83 01 02 c3 03 c40161 04", json!({"1": 2, "true": 3, "a": 4})),
        ("d4 07 2a", json!({"ext": 7, "data": "Kg=="})),
        ("d7 ff fffffffc 00000000", json!({"ext": -1, "data": "/////AAAAAA="})),
    ]
}

#[test]
fn every_type_keeps_its_value() {
    exact().into_iter().for_each(|(value, want)| check(&MsgpackDecoder, HEAD, value, want, false));
}

#[test]
fn what_events_cannot_hold_keeps_a_copy_of_the_frame() {
    altered().into_iter().for_each(|(value, want)| check(&MsgpackDecoder, HEAD, value, want, true));
}

#[test]
fn arrays_and_maps_in_a_row_are_several_events() {
    let events = support::json(&MsgpackDecoder, hex("81a16e01 92 81a16e02 a178 81a16e03"));
    let got: Vec<_> = events.iter().map(|it| it.get("n").unwrap_or(&it["message"])).collect();
    assert_eq!(json!(got), json!([1, 2, "x", 3]));
    assert_eq!(support::fields(&MsgpackDecoder, hex("a26869")), json!({"message": "hi"}));
}

#[test]
fn text_and_damage_are_undecodable() {
    assert!(support::error(&MsgpackDecoder, r#"{"a":1}"#).contains("not a map or an array"));
    assert_refused(&MsgpackDecoder, "81a16e01 0a", "at byte 4");
    assert_refused(&MsgpackDecoder, "91 c1", "0xc1");
    assert_refused(&MsgpackDecoder, "81 80 01", "a map's key");
    for (value, _) in exact() {
        let frame = hex(&format!("{HEAD}{value}"));
        for len in 0..frame.len() {
            assert!(support::error(&MsgpackDecoder, &frame[..len]).contains("cut short"));
        }
    }
}

#[test]
fn declared_lengths_and_depth_are_limited() {
    for marker in ["db", "c6", "dd", "df", "c9"] {
        assert_refused(&MsgpackDecoder, &format!("{marker} ffffffff 00"), "cut short");
    }
    let nested = |depth| format!("{}01", "81a161".repeat(depth));
    assert!(support::fields(&MsgpackDecoder, hex(&nested(MAX_DEPTH)))["a"].is_object());
    assert_refused(&MsgpackDecoder, &nested(MAX_DEPTH + 1), "nested more than");
    // Each level claims the same bytes as its items.
    let claims = format!("{}{}", "dd00010000".repeat(90), "c0".repeat(1 << 16));
    assert_refused(&MsgpackDecoder, &claims, "would grow past");
}

#[test]
fn mutated_frames_decode_or_keep_their_bytes() {
    let samples = exact().into_iter().chain(altered());
    let samples: Vec<_> = samples.map(|(value, _)| hex(&format!("{HEAD}{value}"))).collect();
    support::check_mutations(&MsgpackDecoder, &samples);
}
