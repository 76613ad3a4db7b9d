#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::fs;

use amqp_source_codecs::{
    decoding::{JsonDecoder, MAX_DEPTH, TextOptions},
    event::Value as EventValue,
};
use fastrand::Rng;
use serde_json::{Value, json};

fn fields(body: impl AsRef<[u8]>) -> Value {
    support::fields(&JsonDecoder::default(), body)
}

fn error(body: impl AsRef<[u8]>) -> String {
    support::error(&JsonDecoder::default(), body)
}

/// Holds the codec to a full parse by serde_json, and returns whether `body` is JSON.
fn agrees_with_serde_json(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body);
    let Ok(parsed) = serde_json::from_str(text.strip_prefix('\u{feff}').unwrap_or(&text)) else {
        let strict = JsonDecoder::new(TextOptions { lossy: false });
        assert!(support::error(&strict, body).contains(" at byte "), "{text}");
        return false;
    };
    let elements = match parsed {
        Value::Array(elements) => elements,
        single => vec![single],
    };
    let events = support::events(&JsonDecoder::default(), body);
    assert_eq!(events.len(), elements.len(), "{text}");
    for (event, element) in events.iter().zip(elements) {
        let mut expected = if element.is_object() { element } else { json!({"message": element}) };
        let typed = EventValue::Object(event.as_log().unwrap().fields().clone()).to_string();
        assert_eq!(serde_json::from_str::<Value>(&typed).unwrap(), expected, "{text}");

        let metadata = json!({
            "routing": "app.info", "exchange": "logs", "offset": 1, "source_type": "amqp",
            "timestamp": "2025-06-15T15:06:40Z",
        });
        for (name, value) in metadata.as_object().unwrap() {
            expected.as_object_mut().unwrap().entry(name).or_insert(value.clone());
        }
        assert_eq!(event.raw().map(|raw| &raw[..]), (text.as_bytes() != body).then_some(body));
        let line = support::line(event);
        assert!(!line.contains(['\n', '\r']), "{line}");
        let mut written: Value = serde_json::from_str(&line).unwrap();
        let raw = written.as_object_mut().unwrap().remove("raw_base64");
        assert_eq!((written, raw.is_some()), (expected, event.raw().is_some()), "{text}");
    }
    true
}

fn generate(rng: &mut Rng, depth: usize, out: &mut String) {
    const SPACES: [&str; 8] = ["", "", "", "", " ", "\t", "\n", "\r\n  "];
    const NAMES: [&str; 8] =
        ["a", "", "é", "offset", r"\u006fffset", "timestamp", "routing", r#"b\"c"#];
    const SCALARS: [&str; 16] = [
        "null",
        "true",
        "false",
        "0",
        "-0",
        "12.5e-3",
        "1E+308",
        "-9223372036854775808",
        "18446744073709551615",
        "123456789012345678901234567890",
        r#""""#,
        r#"" a b ""#,
        r#""more than eight bytes, {and} [brackets]""#,
        r#""\ud83d\ude00 😀""#,
        r#""\"\\\/\b\f\n\r\t""#,
        r#""\u0000""#,
    ];
    *out += rng.choice(SPACES).unwrap();
    match rng.usize(..4 + depth * 2) {
        kind @ 0..3 => {
            let is_object = kind > 0;
            out.push(if is_object { '{' } else { '[' });
            for index in 0..rng.usize(..5) {
                *out += if index > 0 { "," } else { "" };
                if is_object {
                    let [before, after] = [(); 2].map(|()| rng.choice(SPACES).unwrap());
                    *out += &format!("{before}\"{}\"{after}:", rng.choice(NAMES).unwrap());
                }
                generate(rng, depth + 1, out);
            }
            *out += rng.choice(SPACES).unwrap();
            out.push(if is_object { '}' } else { ']' });
        }
        _ => *out += rng.choice(SCALARS).unwrap(),
    }
    *out += rng.choice(SPACES).unwrap();
}

#[test]
fn generated_and_mutated_documents_agree_with_a_full_parse() {
    let mut rng = Rng::with_seed(1);
    let mut verdicts = [0; 2];
    for _ in 0..1500 {
        let mut text = String::new();
        generate(&mut rng, 0, &mut text);
        assert!(agrees_with_serde_json(text.as_bytes()), "{text}");
        for _ in 0..6 {
            let mut body = text.clone().into_bytes();
            let at = rng.usize(..body.len());
            let byte = *rng.choice(b"\"\\{}[],:.-+eE019ud \n\x0c\0\x7f\xc3\xff").unwrap();
            match rng.u8(..4) {
                0 => body[at] = byte,
                1 => body.insert(at, byte),
                2 => drop(body.remove(at)),
                _ => body.truncate(at),
            }
            verdicts[usize::from(agrees_with_serde_json(&body))] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 1000), "{verdicts:?}");
}

#[test]
#[cfg_attr(not(public_files), ignore = "../shared/public is missing")]
fn the_public_suite_is_accepted_and_refused_as_its_names_say() {
    let folder = support::public_folder("json");
    let paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() > 200);
    for path in paths {
        let is_json = path.file_name().unwrap().to_str().unwrap().starts_with("y_");
        assert_eq!(agrees_with_serde_json(&fs::read(&path).unwrap()), is_json, "{path:?}");
    }
}

#[test]
fn an_array_is_an_event_for_each_element_and_other_values_are_the_message() {
    let events = support::json(&JsonDecoder::default(), r#"[{"a":1},"text",[2]]"#);
    assert_eq!(events.len(), 3);
    assert_eq!(events[0]["a"], 1);
    assert_eq!((&events[1]["message"], &events[2]["message"]), (&json!("text"), &json!([2])));
    assert_eq!(fields(r#""just text""#), json!({"message": "just text"}));
}

#[test]
fn files_as_people_save_them_are_read() {
    assert_eq!(fields("{\r\n  \"a\": 1,\r\n  \"b\": \"x\"\r\n}\r\n"), json!({"a": 1, "b": "x"}));
    assert_eq!(fields("\u{feff}{\"a\":1}"), json!({"a": 1}));
}

#[test]
fn numbers_keep_every_digit() {
    let body = r#"{"u":18446744073709551615,"i":-9007199254740993}"#;
    assert_eq!(fields(body), json!({"u": u64::MAX, "i": -9_007_199_254_740_993_i64}));
    let number = "123456789012345678901234567890.10";
    for body in [number.into(), format!("[{number}]"), format!(r#"{{"message":{number}}}"#)] {
        let line = support::line(&support::events(&JsonDecoder::default(), body)[0]);
        assert!(line.starts_with(&format!(r#"{{"message":{number},"#)), "{line}");
    }
}

#[test]
fn text_that_is_not_utf8_is_repaired_or_refused() {
    let body = b"{\"m\":\"caf\xe9\"}";
    let event = &support::json(&JsonDecoder::default(), body)[0];
    assert_eq!(event["m"], "caf\u{fffd}");
    assert_eq!(event["raw_base64"], "eyJtIjoiY2Fm6SJ9");
    let exact = JsonDecoder::new(TextOptions { lossy: false });
    assert_eq!(support::error(&exact, body), "invalid UTF-8 at byte 9");
}

#[test]
fn an_error_has_its_cause_and_position() {
    assert_eq!(
        error(r#"{"level":"#),
        "invalid JSON at byte 9: expected a value, but the text ends"
    );
    assert_eq!(error(r#"[{"a":1},x]"#), "invalid JSON at byte 9: expected a value");
    assert_eq!(error("\x0c[1]]"), "invalid JSON at byte 0: expected a value");
}

#[test]
fn nesting_is_read_up_to_the_limit() {
    let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    assert!(agrees_with_serde_json(nested(MAX_DEPTH).as_bytes()));
    assert!(agrees_with_serde_json(("[".repeat(MAX_DEPTH) + &"]".repeat(MAX_DEPTH)).as_bytes()));
    for body in [nested(MAX_DEPTH + 1), nested(5000), "[".repeat(100_000)] {
        assert!(error(body).ends_with("nested more than 100 deep"));
    }
}
