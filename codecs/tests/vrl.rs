//! The `vrl` codec.

#![cfg(feature = "vrl")]
#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::{fs, io::Read, path::Path};

use amqp_source_codecs::decoding::{
    BuildError,
    vrl::{VrlDecoder, VrlOptions},
};
use flate2::{Compression, bufread};
use serde_json::{Value, json};

fn build(options: Value, folder: &Path) -> Result<VrlDecoder, BuildError> {
    VrlDecoder::new(&serde_json::from_value::<VrlOptions>(options).unwrap(), folder)
}

fn program(source: &str) -> VrlDecoder {
    build(json!({"source": source}), Path::new("")).unwrap()
}

fn compile_error(source: &str) -> String {
    build(json!({"source": source}), Path::new("")).unwrap_err().to_string()
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(data: &[u8]) -> Vec<u8> {
    read_all(bufread::GzEncoder::new(data, Compression::fast()))
}

#[test]
fn the_frame_is_the_message_and_the_result_is_the_event() {
    let decoder = program(". = parse_key_value!(.message)");
    for body in ["a=1 b=two", "\u{feff}a=1 b=two"] {
        assert_eq!(support::fields(&decoder, body), json!({"a": "1", "b": "two"}));
    }
    assert_eq!(support::json(&decoder, "a=1")[0]["routing"], "app.info");
}

#[test]
fn every_type_of_value_is_written() {
    let source = r#". = {"a": [null, true, -1, 0.5, r'x+'], "t": t'2020-01-02T03:04:05.006Z', "h": md5("")}"#;
    assert_eq!(
        support::fields(&program(source), ""),
        json!({
            "a": [null, true, -1, 0.5, "x+"], "t": "2020-01-02T03:04:05.006Z",
            "h": "d41d8cd98f00b204e9800998ecf8427e",
        })
    );
}

#[test]
fn an_array_is_several_events() {
    let decoder = program(". = parse_json!(.message)");
    let events = support::json(&decoder, r#"[{"a":1},"text"]"#);
    assert_eq!(
        (events.len(), &events[0]["a"], &events[1]["message"]),
        (2, &json!(1), &json!("text"))
    );
    assert!(support::events(&decoder, "[]").is_empty());
}

#[test]
fn a_failure_or_an_abort_keeps_the_frame() {
    let error = support::error(&program(". = parse_json!(.message)"), "nope");
    assert!(
        error.contains(
            "at line 1, column 5: parse_json: possible causes: `value` is not a valid JSON"
        ),
        "{error}"
    );
    let error = support::error(&program(r#".message = 1; abort "not today""#), "x");
    assert_eq!(error, "the VRL program failed at line 1, column 15: not today");
}

#[test]
fn a_panic_in_vrl_costs_only_its_frame() {
    let decoder = program(". = parse_ruby_hash!(.message)");
    // VRL's parser unwraps a float that must not be NaN.
    let error = support::error(&decoder, "{a => NaN}");
    assert_eq!(error, "the VRL program failed: VRL panicked");
    assert_eq!(support::fields(&decoder, "{a => 0.5}"), json!({"a": 0.5}));
}

#[test]
fn the_program_gets_the_exact_frame_and_the_event_does_not() {
    let decoder = program(".message = decode_gzip!(.message)");
    assert_eq!(support::fields(&decoder, gzip(b"hi")), json!({"message": "hi"}));
    let decoder = program(". = object!(parse_json!(.message))\ndel(.password)");
    let event = &support::json(&decoder, b"{\"user\":\"Ren\xe9\",\"password\":\"hunter2\"}")[0];
    assert_eq!(event["user"], "Ren\u{fffd}");
    assert_eq!((event.get("password"), event.get("raw_base64")), (None, None));

    let decoder =
        program(". = {\"exact\": encode_base64!(%amqp.frame), \"key\": %amqp.routing_key}");
    assert_eq!(support::fields(&decoder, b"A\xff"), json!({"exact": "Qf8=", "key": "app.info"}));
}

#[test]
fn an_error_has_its_line_and_quotes_no_input() {
    for (call, cause) in [
        ("parse_int!(.message)", "parse_int: "),
        ("to_float!(.message)", "to_float: "),
        ("parse_timestamp!(.message, \"%F\")", "parse_timestamp: "),
        ("parse_duration!(.message, \"s\")", "parse_duration: "),
        ("parse_ruby_hash!(.message)", "parse_ruby_hash: "),
        ("assert_eq!(.message, 1)", "assert_eq: "),
        ("upcase!(.parsed)", "upcase: expected string, got object"),
    ] {
        let source =
            format!(". |= parse_key_value!(.message); . = set!(., [\"parsed\"], .)\r\n.a = {call}");
        let error = support::error(&program(&source), "hunter2");
        assert!(error.contains(&format!("line 2, column 6: {cause}")), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_compile_error_has_its_line_and_column() {
    let error = compile_error(".a = 1\r\n.b = \"é\" + nothing(1)");
    assert!(
        error.starts_with("vrl.source: line 2, column 12: call to undefined function"),
        "{error}"
    );
    let error = compile_error(".a = \"secret\" +");
    assert!(error.contains("line 1, column") && !error.contains("secret"), "{error}");
}

#[test]
fn a_program_comes_from_either_source_or_a_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("p.vrl"), "\u{feff}# Two lines\r\n.a = 1\r\n").unwrap();
    let decoder = build(json!({"file": "p.vrl"}), folder.path()).unwrap();
    assert_eq!(support::fields(&decoder, "m"), json!({"message": "m", "a": 1}));
    for (options, key) in [
        (json!({}), "vrl"),
        (json!({"file": "p.vrl", "source": "."}), "vrl"),
        (json!({"file": "missing.vrl"}), "vrl.file"),
        (json!({"source": ".", "timezone": "Mars/Olympus"}), "vrl.timezone"),
    ] {
        assert_eq!(build(options, folder.path()).unwrap_err().key, key);
    }
}

#[test]
fn times_with_no_offset_are_in_the_zone() {
    let source = r#".timestamp = parse_timestamp!(.message, "%F %T")"#;
    let decoder = build(json!({"source": source, "timezone": "europe/paris"}), Path::new(""));
    let fields = support::fields(&decoder.unwrap(), "2020-01-02 03:04:05");
    assert_eq!(fields["timestamp"], "2020-01-02T02:04:05Z");
}

#[test]
fn functions_that_reach_outside_do_not_compile() {
    for name in [
        "dns_lookup",
        "encode_proto",
        "get_env_var",
        "get_hostname",
        "get_timezone_name",
        "http_request",
        "parse_etld",
        "parse_proto",
        "reverse_dns",
        "validate_json_schema",
    ] {
        let error = compile_error(&format!(".a = {name}!()"));
        assert!(error.contains(&format!("`{name}` is left out")), "{error}");
    }
    let error = compile_error(r#". = parse_groks!(.message, ["%{a}"], alias_sources: ["a.json"])"#);
    assert!(error.contains("may not read files"), "{error}");
    let decoder = program(r#". = parse_groks!(.message, ["%{a}"], aliases: {"a": "%{word:w}"})"#);
    assert_eq!(support::fields(&decoder, "hi"), json!({"w": "hi"}));
}

#[test]
fn grok_filters_that_recurse_on_the_payload_do_not_compile() {
    for arguments in
        [r#"["%{data::xml}"]"#, r#"["%{a}"], aliases: {"a": "%{data:k:keyvalue(\"=\")}"}"#]
    {
        let error = compile_error(&format!(". = parse_groks!(.message, {arguments})"));
        assert!(error.contains("give it to parse_xml"), "{error}");
    }
    let decoder = program(r#". = parse_groks!(.message, ["%{word:xml:uppercase} xml"])"#);
    assert_eq!(support::fields(&decoder, "hi xml"), json!({"xml": "HI"}));
}

#[test]
fn guarded_functions_give_their_usual_results() {
    for (source, body, expected) in [
        (
            r#". = parse_xml!(del(.message), attr_prefix: "_")"#,
            r#"<a k="1>"><!-- <b> --><b>x</b></a>"#,
            json!({"a": {"_k": "1>", "b": "x"}}),
        ),
        (". = parse_ruby_hash!(.message)", r#"{"a" => ["['{"]}"#, json!({"a": ["['{"]})),
        (r#". = unflatten(parse_key_value!(.message), "_")"#, "a_b=c", json!({"a": {"b": "c"}})),
        (r#". = set!({}, split!(.message, "."), 1)"#, "a.b", json!({"a": {"b": 1}})),
        (".message = decode_zlib!(encode_zlib!(.message))", "m", json!({"message": "m"})),
        (".message = decode_zstd!(encode_zstd!(.message))", "m", json!({"message": "m"})),
        (".message = decode_snappy!(encode_snappy!(.message))", "m", json!({"message": "m"})),
        (
            ".message = decode_lz4!(encode_lz4!(.message), prepended_size: true)",
            "m",
            json!({"message": "m"}),
        ),
        (r#".message = decode_gzip(.message) ?? "plain""#, "m", json!({"message": "plain"})),
    ] {
        assert_eq!(support::fields(&program(source), body), expected, "{source}");
    }
}

#[test]
fn deep_input_is_refused_by_every_parser_that_nests() {
    let nest = |open: &str, close: &str, depth| open.repeat(depth) + "1" + &close.repeat(depth);
    let keys = |depth| "a.".repeat(depth - 1) + "a";
    let cases: [(&str, &dyn Fn(usize) -> String); 7] = [
        (". = parse_json!(.message)", &|depth| nest("{\"a\":", "}", depth)),
        (". = parse_yaml!(.message)", &|depth| nest("{a: ", "}", depth)),
        (". = parse_xml!(.message)", &|depth| nest("<a>", "</a>", depth)),
        (". = parse_xml!(.message)", &|depth| nest("<a k='/>'><!--></a>-->", "</a>", depth / 2)),
        (". = parse_ruby_hash!(.message)", &|depth| nest(r#"{"b" => "\"}", "a" => "#, "}", depth)),
        (". = unflatten(parse_key_value!(.message))", &|depth| keys(depth) + "=1"),
        (r#". = set!({}, split!(.message, "."), 1)"#, &keys),
    ];
    for (source, body) in cases {
        let decoder = program(source);
        assert!(support::fields(&decoder, body(100))["a"].is_object(), "{source}");
        for depth in [210, 5000] {
            let error = support::error(&decoder, body(depth));
            assert!(
                error.contains("100 deep") || error.contains("not a valid"),
                "{source}: {error}"
            );
        }
    }
    let error = support::error(&program(". = parse_cbor!(.message)"), [0x81; 5000]);
    assert!(error.contains("parse_cbor"), "{error}");
    let error = support::error(&program(". = parse_json!(.message)"), nest("{\"a\":", "}", 101));
    assert_eq!(error, "nested more than 100 deep");
}

#[test]
fn small_input_cannot_ask_for_much_memory() {
    let mebibyte = vec![0; 1 << 20];
    for (source, body) in [
        (". = decode_gzip!(.message)", gzip(&mebibyte).repeat(65)),
        (". = decode_zstd!(.message)", zstd::encode_all(&mebibyte[..], 1).unwrap().repeat(65)),
        (". = decode_snappy!(.message)", b"\xff\xff\xff\xff\x0f".to_vec()),
        (". = decode_lz4!(.message, prepended_size: true)", b"\xff\xff\xff\xff\0".to_vec()),
        (". = set!([], [to_int!(.message)], 1)", b"9999999999".to_vec()),
    ] {
        let error = support::error(&program(source), body);
        assert!(error.contains("more than"), "{source}: {error}");
    }
}

#[test]
fn a_result_out_of_proportion_to_its_frame_is_refused() {
    let decoder = program("m = .message; . = map_values(range!(0, 1000)) -> |_n| { m }");
    assert!(
        support::error(&decoder, "x".repeat(100_000)).starts_with("the message would grow past")
    );
}
