#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use amqp_source_codecs::decoding::gelf::{GelfDecoder, GelfOptions, GelfValidation};
use serde_json::{Value, json};

fn fields(body: impl AsRef<[u8]>) -> Value {
    support::fields(&GelfDecoder::default(), body)
}

fn with(members: &str) -> String {
    format!(r#"{{"version":"1.1","host":"h","short_message":"m",{members}}}"#)
}

fn strict() -> GelfDecoder {
    GelfDecoder::new(&GelfOptions { validation: GelfValidation::Strict, lossy: true })
}

#[test]
fn a_message_has_the_fields_of_vector() {
    let body = with(
        r#""full_message":"a\nb", "timestamp": 1700000000.125 ,"level":3,"line":9,"file":null,"_u.n-1":7"#,
    );
    let expected = json!({
        "message": "m", "version": "1.1", "host": "h", "full_message": "a\nb",
        "timestamp": "2023-11-14T22:13:20.125Z", "level": 3, "line": 9, "_u.n-1": 7,
    });
    assert_eq!(fields(&body), expected);
    assert_eq!(support::fields(&strict(), &body), expected);
}

#[test]
fn what_real_senders_write_is_read() {
    let body =
        r#"{"version":"1.0","short_message":"m","_ok":true,"level":"INFO","o":{"a":[null]}}"#;
    let expected =
        json!({"message": "m", "version": "1.0", "_ok": true, "level": "INFO", "o": {"a": [null]}});
    for body in [body.into(), format!("{body}\0"), format!("\u{feff}\r\n{body}\r\n\0")] {
        assert_eq!(fields(body), expected);
    }
    assert_eq!(fields(r#"{"message":"m"}"#), json!({"message": "m"}));
}

#[test]
fn timestamps_are_exact() {
    for (number, expected) in [
        ("1700000000", "2023-11-14T22:13:20Z"),
        ("1700000000.1", "2023-11-14T22:13:20.100Z"),
        ("1700000000.3072", "2023-11-14T22:13:20.307200Z"),
        ("1700000000.1234567891", "2023-11-14T22:13:20.123456789Z"),
        ("1.700000000123E9", "2023-11-14T22:13:20.123Z"),
        ("17e+8", "2023-11-14T22:13:20Z"),
        ("1700000000123e-3", "2023-11-14T22:13:20.123Z"),
        (r#""1700000000.001""#, "2023-11-14T22:13:20.001Z"),
        ("1700000000123", "2023-11-14T22:13:20.123Z"),
        ("1700000000123.5", "2023-11-14T22:13:20.123500Z"),
        ("1.700000000123456E15", "2023-11-14T22:13:20.123456Z"),
        ("1700000000123456789", "2023-11-14T22:13:20.123456789Z"),
        ("-0.5", "1969-12-31T23:59:59.500Z"),
        ("1e-100", "1970-01-01T00:00:00Z"),
    ] {
        assert_eq!(fields(with(&format!(r#""timestamp":{number}"#)))["timestamp"], expected);
    }
}

#[test]
fn with_no_timestamp_the_message_gives_one() {
    for body in [with(r#""_a":1"#), with(r#""timestamp":null"#)] {
        let event = &support::json(&GelfDecoder::default(), body)[0];
        assert_eq!(event["timestamp"], "2025-06-15T15:06:40Z");
    }
}

#[test]
fn nothing_is_lost() {
    for odd in [json!("noon"), json!(1e30), json!([1]), json!("")] {
        assert_eq!(fields(with(&format!(r#""timestamp":{odd}"#)))["timestamp"], odd);
    }
    let members = r#""_id":1,"message":2,"_message":3,"_n":null,"_big":123456789012345678901234"#;
    assert_eq!(
        fields(with(members)),
        json!({
            "message": "m", "version": "1.1", "host": "h", "_id": 1, "__message": 2, "_message": 3,
            "_n": null, "_big": "123456789012345678901234",
        })
    );
    let event = &support::json(&GelfDecoder::default(), b"{\"short_message\":\"\xff\"}")[0];
    assert_eq!(event["raw_base64"], "eyJzaG9ydF9tZXNzYWdlIjoi/yJ9");
}

#[test]
fn what_the_fields_cannot_hold_keeps_the_frame() {
    assert_eq!(fields(with(r#""_a":1,"_a":2"#))["_a"], 2);
    let raw =
        |body| support::events(&GelfDecoder::default(), body)[0].raw().map(|raw| raw.to_vec());
    for members in [
        r#""_a":1,"_a":2"#,
        r#""_a":[{"b":1,"b":2}]"#,
        r#""_a":{"b": 18446744073709551616 }"#,
        r#""_a":[-9223372036854775809]"#,
    ] {
        assert_eq!(raw(with(members)), Some(with(members).into_bytes()));
    }
    assert_eq!(raw(with(r#""_a":[18446744073709551615,-9223372036854775808,1e30,-0]"#)), None);
}

#[test]
fn json_as_loggers_write_it_is_repaired() {
    let body = with("\"full_message\":\"a\nb\",\"_loss\":NaN") + "\0";
    let [event] = support::events(&GelfDecoder::default(), &body).try_into().unwrap();
    assert_eq!(event.raw().unwrap(), body.as_bytes());
    assert_eq!([&fields(&body)["full_message"], &fields(&body)["_loss"]], ["a\nb", "NaN"]);
}

#[test]
fn strict_validation_names_the_field_at_fault() {
    for (members, expected) in [
        (r#""version":"1.0""#, "`version` must be \"1.1\""),
        (r#""host":1"#, "`host` must be text"),
        (r#""timestamp":"noon""#, "`timestamp` must be seconds"),
        (r#""level":-1"#, "`level` must be from 0"),
        (r#""user":1"#, "`user` must start with `_`"),
        (r#""_a b":1"#, "`_a b` must have only letters"),
        (r#""_ok":true"#, "`_ok` must be text or a number"),
    ] {
        let error = support::error(&strict(), with(members));
        assert!(error.starts_with(&format!("invalid GELF: {expected}")), "{error}");
    }
    let error = support::error(&strict(), r#"{"version":"1.1","short_message":"m"}"#);
    assert_eq!(error, "invalid GELF: `host` is missing");
}

#[test]
fn what_is_not_gelf_is_kept_with_the_cause() {
    for (body, expected) in [
        (r#"{"hello":1}"#.into(), "`short_message` is missing"),
        ("\x1e\x0f12345678\0\x02{".into(), "set `framing.method` to `chunked_gelf`"),
        ("[]".into(), "at byte 0: expected an object"),
        (r#"{"short_message":"m""#.into(), "at byte 20: expected `,` or `}`, but the text ends"),
        (with(&format!(r#""_a":{}"#, "[".repeat(100_000))), "nested more than 100 deep"),
    ] {
        let error = support::error(&GelfDecoder::default(), &body);
        assert!(error.ends_with(expected), "{error}");
    }
}
