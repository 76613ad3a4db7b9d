//! The time and memory of VRL programs, on input that a producer chose.

#![cfg(feature = "vrl")]
#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::path::Path;

use amqp_source_codecs::decoding::vrl::{VrlDecoder, VrlOptions};
use serde_json::json;
use vrl::compiler::{TargetValue, TimeZone, runtime::Runtime};

const MEMORY: &str = "more than the limit of 256 MiB";
const WORK: &str = "it would take too long";

fn program(source: &str) -> VrlDecoder {
    let options = VrlOptions { source: Some(source.into()), ..VrlOptions::default() };
    VrlDecoder::new(&options, Path::new("")).unwrap_or_else(|error| panic!("{source}: {error}"))
}

#[track_caller]
fn assert_refused(source: &str, body: impl AsRef<[u8]>, cause: &str) {
    let error = support::error(&program(source), body);
    assert!(error.contains(cause), "{source}: {error}");
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn a_call_that_takes_the_square_of_its_input_is_refused() {
    for (call, body) in [
        ("parse_key_value!(.message)", "word ".repeat(200_000)),
        ("parse_key_value(.message) ?? {}", "word ".repeat(80_000) + "a=1"),
        ("parse_key_value!(.message)", format!(r#""k=" {}" "#, "w ".repeat(80_000))),
        (r#"parse_key_value!(.message, ":", ",", "strict")"#, "w,".repeat(80_000)),
        ("parse_logfmt!(.message)", "word ".repeat(80_000)),
        ("parse_cef!(.message)", format!("CEF:0|a|b|1|2|n|3|k={}", "a|".repeat(80_000))),
        ("parse_cef!(.message)", format!("CEF:0|a|b|1|2|n|3|k=v{}", " ".repeat(20_000))),
        ("parse_xml!(.message)", format!("<a{}/>", numbered(30_000, |n| format!(" a{n}=''")))),
        ("parse_yaml!(.message)", "[".repeat(100_000)),
        (r#"parse_duration!(.message, "s")"#, "1s".repeat(100_000)),
        ("encode_punycode!(.message, validate: false)", "é".repeat(50_000)),
        ("find!(.message, slice!(.message, 500000))", "a".repeat(1_000_000)),
        (r#"contains_all!(.message, split!(.message, " "))"#, "a ".repeat(50_000)),
    ] {
        assert_refused(&format!(".a = {call}"), body, WORK);
    }
}

#[test]
fn a_call_whose_result_is_out_of_proportion_is_refused() {
    let (long, many) = ("x".repeat(50_000), numbered(20_000, |n| format!(r#""{n}":1,"#)));
    let long_name = format!(r#"{{"{long}":{{{many}"z":1}}}}"#);
    let long_and_list = format!(r#"{{"s":"{long}","a":[{}""]}}"#, r#""","#.repeat(20_000));
    for (call, body) in [
        ("parse_yaml!(.message)", format!("a: &a {long}\nb: [{}]", "*a,".repeat(15_000))),
        ("parse_yaml!(.message)", format!("%TAG !e! {long}\n---\n[{}]", "!e!a 1,".repeat(9000))),
        ("parse_json!(.message)", format!("[{}0]", r#"{"":0},"#.repeat(500_000))),
        ("parse_influxdb!(.message)", format!("m,t={long} {}z=1", "f=1,".repeat(10_000))),
        ("flatten!(parse_json!(.message))", long_name.clone()),
        ("encode_logfmt(object!(parse_json!(.message)))", long_name),
        ("{ . = parse_json!(.message); unnest!(.a) }", long_and_list.clone()),
        ("unnest!(parse_json!(.message).a)", long_and_list.clone()),
        ("{ . = parse_json!(.message); join!(.a, .s) }", long_and_list),
        (r#"replace!(.message, "x", .message)"#, long.clone()),
        (r#"replace!(.message, r'x', .message)"#, long),
        (r#"split!(.message, "")"#, "x".repeat(5_000_000)),
        ("chunks!(.message, 1)", "x".repeat(5_000_000)),
        ("parse_csv!(.message)", ",".repeat(5_000_000)),
        ("parse_regex_all!(.message, r'(?P<c>.)')", "x".repeat(400_000)),
        ("format_number(1, to_int!(.message))", "-1".into()),
        ("zip!(parse_json!(.message))", "[]".into()),
        (r#""*" * to_int!(.message)"#, "99999999999".into()),
        (r#"set!({}, [], "*") * to_int!(.message) ?? 0"#, "99999999999".into()),
    ] {
        assert_refused(&format!(".a = {call}"), body, MEMORY);
    }
    for product in
        [r#""*" * to_int(.message)"#, r#""*" * (((2 * to_int("x")) ?? 1) * to_int(.message))"#]
    {
        assert_refused(&format!(r#".a = ({product}) ?? """#), "99999999999", MEMORY);
    }
    let maps = [&[0x9f][..], &[0xa1, 0x60, 0].repeat(500_000), &[0xff]].concat();
    assert_refused(". = parse_cbor!(.message)", maps, MEMORY);
}

#[test]
fn long_input_of_the_ordinary_kind_is_taken() {
    let (words, trace) = ("word ".repeat(40_000), "at a.b(C:1)\n".repeat(10_000));
    for (call, body, expected) in [
        ("parse_key_value!(.message).msg", format!(r#"a=1 msg="{words}" bare"#), json!(words)),
        ("parse_logfmt!(.message).k19999", numbered(20_000, |n| format!("k{n}=v ")), json!("v")),
        ("parse_yaml!(.message).c", format!("a: &a {{b: 1}}\nc: *a\nd: {words}"), json!({"b": 1})),
        (
            r#"parse_grok!(.message, "%{INT:n} %{GREEDYDATA}").n"#,
            format!("x\n7 {trace}"),
            json!("7"),
        ),
    ] {
        assert_eq!(
            support::fields(&program(&format!(". = {{\"a\": {call}}}")), body)["a"],
            expected
        );
    }
}

#[test]
fn a_grok_pattern_backtracks_only_so_far() {
    let source = r#". = parse_grok!(.message, "%{DATA} %{DATA} %{DATA} %{DATA} %{INT}")"#;
    assert_refused(source, "a ".repeat(5000), "parse_grok: ");
}

#[test]
fn a_loop_is_stopped_before_it_takes_too_much_memory() {
    let each = r#"for_each(split!(.message, "")) -> |_i, _v|"#;
    for (source, cause) in [
        (format!(r#"s = "ab"; {each} {{ s = s + s }}"#), MEMORY),
        (format!(r#"{each} {{ .s, _e = .message + .message; .message = .s }}"#), MEMORY),
        (format!("a = []; {each} {{ a = [a] }}"), "nested more than 200 deep"),
        (r#"m = string!(.message) * 500; .a = map_values(split!(.message, "")) -> |_v| { m + "!" }"#.into(), MEMORY),
        (r#"m = string!(.message) * 500; .a = map_values(split!(.message, "")) -> |_v| { m + "!" + to_string(.b) } ?? 1"#.into(), MEMORY),
    ] {
        assert_refused(&source, "x".repeat(1000), cause);
    }
}

#[test]
fn a_loop_is_stopped_when_its_time_is_up() {
    let source =
        "n = range!(0, 100000); for_each(n) -> |_i, _a| { for_each(n) -> |_j, b| { .b = b } }";
    assert_refused(source, "", "the program ran past its limit of 5s for a message");
}

/// Programs whose loops and products can fail, return or break, which the checks must not change.
const AWKWARD: [&str; 7] = [
    r#"_, error = to_int("x" + string!(.message)) * 2; error"#,
    ". = (.a * 2 * .b) ?? 5",
    ". = (to_int(.a) * 3) ?? 5",
    r#". = map_values(array!(parse_json!("[1]"))) -> |v| { upcase(v) } ?? "no""#,
    "filter([1, 2]) -> |_i, v| { if v == 1 { return false } else { true } }",
    "n = 0; for_each([1, 2, 3]) -> |_i, v| { if v == 3 { break }; n = n + v }; n",
    r#"unnest!({"a": [1, 2], "b": del(.message)}.a)"#,
];

#[test]
fn the_checks_change_no_result() {
    let functions = vrl::stdlib::all();
    let examples = functions.iter().flat_map(|function| function.examples());
    let examples = examples.filter(|example| example.deterministic && example.input.is_none());
    let mut compared = 0;
    for source in examples.map(|example| example.source).chain(AWKWARD) {
        let source = format!("result = {{\n{source}\n}}\n. = {{\"message\": encode_json(result)}}");
        let Ok(plain) = vrl::compiler::compile(&source, &functions) else { continue };
        let run = || {
            let (value, metadata) = (vrl::value!({message: ""}), vrl::value!({}));
            let mut target = TargetValue { value, metadata, secrets: Default::default() };
            let end = Runtime::default().resolve(&mut target, &plain.program, &TimeZone::default());
            end.ok().and_then(|_| {
                Some(target.value.as_object()?.get("message")?.to_str_lossy()?.into_owned())
            })
        };
        let is_left_out = ["alias_sources", "parse_etld", "_proto", "get_", "%amqp"]
            .iter()
            .any(|it| source.contains(it));
        let expected = run();
        if is_left_out || expected != run() || source.contains("now()") {
            continue;
        }
        let event = &support::json(&program(&source), "")[0];
        let got = event.get("decode_error").is_none().then(|| event["message"].as_str().unwrap());
        assert_eq!(got, expected.as_deref(), "{source}\n{event}");
        compared += 1;
    }
    assert!(compared > 400, "only {compared} programs were compared");
}
