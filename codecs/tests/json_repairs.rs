//! JSON as loggers write it.

#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use amqp_source_codecs::{
    decoding::{JsonDecoder, TextOptions},
    event::Value as EventValue,
};
use serde_json::{Value, json};

fn strict() -> JsonDecoder {
    JsonDecoder::new(TextOptions { lossy: false })
}

/// The fields of each of `body`'s events.
fn logs(body: &str) -> Value {
    let events = support::events(&JsonDecoder::default(), body);
    let fields = events.iter().map(|event| EventValue::Object(event.data().fields()).to_string());
    fields.map(|fields| serde_json::from_str::<Value>(&fields).unwrap()).collect()
}

#[test]
fn a_repair_keeps_the_exact_frame_and_strict_mode_makes_none() {
    for (value, expected) in [
        ("[NaN, -nan, Infinity,-Infinity]", json!(["NaN", "NaN", "Infinity", "-Infinity"])),
        ("[+Inf,-inf,1e5,\"NaN Inf\"]", json!(["Infinity", "-Infinity", 1e5, "NaN Inf"])),
        (r#""nice \ud83d""#, json!("nice \u{fffd}")),
        (r#""\ude00\ud83d\ud83d\ude00\\ud83d""#, json!("\u{fffd}\u{fffd}😀\\ud83d")),
        ("\"\x1b[32m\\\"é\0\tok\r\n\"", json!("\x1b[32m\"é\0\tok\r\n")),
    ] {
        for body in [format!("{{\"v\":{value}}}"), format!("\u{feff}[{{\"v\": {value}\r\n}}]\n")] {
            assert_eq!(logs(&body), json!([{"v": expected}]));
            let [event] = support::events(&JsonDecoder::default(), &body).try_into().unwrap();
            assert_eq!(event.raw().unwrap(), body.as_bytes());
            assert!(support::error(&strict(), &body).starts_with("invalid JSON at byte "));
        }
    }
    assert_eq!(logs("{\"v\":1}\n\0"), json!([{"v": 1}]));
}

#[test]
fn what_no_repair_mends_is_reported_at_its_place_in_the_frame() {
    for (body, expected) in [
        ("{\"a\":NaN,\"b\":\"\t\t\",\"c\":oops}", "22: expected a value"),
        ("{\"a\":NaN", "8: expected `,` or `}`, but the text ends"),
        (r#"{"a":NaNa}"#, "5: expected a value"),
        (r#"{"a":1 NaN}"#, "7: expected `,` or `}`"),
        ("{NaN:1}", "1: expected a name in double quotes"),
        ("{\0\"\0a\0\"\0:\x001\0}\0", "1: expected a name in double quotes"),
    ] {
        let error = support::error(&JsonDecoder::default(), body);
        assert_eq!(error, format!("invalid JSON at byte {expected}"));
    }
}

#[test]
fn several_values_in_a_row_are_several_events() {
    for body in [
        "{\"n\":1}\n{\"n\":2}\n",
        "{\r\n  \"n\": 1\r\n}\r\n\r\n{\r\n  \"n\": 2\r\n}",
        r#"{"n":1}{"n":2}"#,
        r#"[{"n":1}] [] {"n":2}"#,
    ] {
        assert_eq!(logs(body), json!([{"n": 1}, {"n": 2}]));
        assert!(support::events(&JsonDecoder::default(), body)[0].raw().is_none());
        assert!(support::error(&strict(), body).ends_with("needs `newline_delimited` framing"));
    }
    assert_eq!(logs("1\n\"a\"\n{}"), json!([{"message": 1}, {"message": "a"}, {}]));
}

#[test]
fn plain_text_is_not_cut_into_values() {
    for body in ["2025-10-14", "1 2", "007", "truefalse", "\"a\" \"b\"", "200 {}", "{} 5", "[1] 2"]
    {
        let error = support::error(&JsonDecoder::default(), body);
        assert!(error.contains("more follows the value"), "{error}");
    }
}

#[test]
fn a_damaged_frame_gives_valid_lines_and_loses_nothing() {
    let sample = "{\"ts\":1741083072.5,\"a\":[NaN,-Infinity],\"é\":\"\x1b\\ud83d\\\\\"}\n[{\"@t\":\"2025-03-04T10:11:12\\u002B01:00\"}]\0";
    let (mut rng, mut verdicts) = (fastrand::Rng::with_seed(1), [0; 2]);
    for _ in 0..10_000 {
        let mut body = sample.as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let (at, from) = (rng.usize(..body.len()), rng.usize(..body.len()));
            match rng.u8(..8) {
                0 => body.truncate(at + 1),
                1 => body[at] = rng.u8(..),
                2..5 => body[at] = body[from],
                _ => body.insert(at, body[from]),
            }
        }
        let needs_repair = serde_json::Deserializer::from_slice(&body)
            .into_iter::<Value>()
            .any(|value| value.is_err());
        for event in support::events(&JsonDecoder::default(), &body) {
            let line: Value = serde_json::from_str(&support::line(&event)).unwrap();
            assert_eq!(line.as_object().unwrap().len(), event.to_object().len());
            let is_decoded = event.decode_error().is_none();
            assert!(!is_decoded || event.raw().is_some() == needs_repair, "{line}");
            verdicts[usize::from(is_decoded)] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 500), "{verdicts:?}");
}
