use std::fs;

use amqp_source_codecs::{
    decoding::{
        MAX_DEPTH,
        influxdb::InfluxdbDecoder,
        native::{NativeDecoder, NativeJsonDecoder},
    },
    event::Data,
};
use serde_json::{Value, json};

use crate::{assert_has, check_mutations, native_json, sized, support};

fn from_json(body: Value) -> Value {
    support::fields(&NativeJsonDecoder::default(), body.to_string())
}

fn double(number: u8, value: f64) -> Vec<u8> {
    [&[number << 3 | 1][..], &value.to_le_bytes()].concat()
}

fn entry(number: usize, key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    sized(number, [sized(1, key), sized(2, value)].concat())
}

/// An array of one event: 1 is for logs, 2 for metrics and 3 for traces.
fn array(signal: usize, fields: &[Vec<u8>]) -> Vec<u8> {
    sized(signal, sized(1, fields.concat()))
}

fn metric(fields: &[Vec<u8>]) -> Vec<u8> {
    array(2, &[sized(1, "m"), fields.concat()])
}

/// Each value in its first version and in its latest.
fn versions() -> [(Vec<u8>, Vec<u8>, Value); 3] {
    let floats = sized(1, 0.5f64.to_le_bytes());
    let row = |second: Vec<u8>| sized(1, [double(1, 0.5), second].concat());
    [
        (
            sized(8, [floats.clone(), sized(2, [3]), vec![0x18, 1]].concat()),
            sized(12, [row(vec![0x10, 3]), vec![0x10, 1]].concat()),
            json!({"type": "distribution", "count": 3, "sum": 1.5, "statistic": "summary",
                   "samples": [{"value": 0.5, "rate": 3}]}),
        ),
        (
            sized(9, [floats.clone(), sized(2, [3]), vec![0x18, 4], double(4, 2.0)].concat()),
            sized(16, [row(vec![0x10, 3]), vec![0x10, 4], double(3, 2.0)].concat()),
            json!({"type": "histogram", "count": 4, "sum": 2.0, "explicit_bounds": [0.5],
                   "bucket_counts": [3]}),
        ),
        (
            sized(10, [floats, double(2, 7.0), vec![0x18, 4], double(4, 2.0)].concat()),
            sized(17, [row(double(2, 7.0)), vec![0x10, 4], double(3, 2.0)].concat()),
            json!({"type": "summary", "count": 4, "sum": 2.0,
                   "quantiles": [{"quantile": 0.5, "value": 7.0}]}),
        ),
    ]
}

#[test]
fn a_counter_is_a_sum() {
    let body = r#"{"metric":{"name":"hits","kind":"incremental","counter":{"value":2.0}}}"#;
    let expected = json!({"signal": "metric", "name": "hits", "type": "sum", "value": 2.0,
        "is_monotonic": true, "temporality": "delta", "routing": "app.info"});
    assert_has(&support::json(&NativeJsonDecoder::default(), body)[0], expected);
}

#[test]
fn old_and_new_versions_of_a_metric_agree() {
    for (old, new, expected) in versions() {
        let fields = support::fields(&NativeDecoder, metric(&[old]));
        assert_has(&fields, expected);
        assert_eq!(fields, support::fields(&NativeDecoder, metric(&[new])));
    }
}

#[test]
fn tags_keep_all_their_values() {
    let values = [sized(1, sized(1, "x")), sized(1, []), sized(1, sized(1, "y"))].concat();
    let body =
        metric(&[entry(20, "a", values), entry(3, "a", "y"), entry(3, "b", "z"), sized(6, [])]);
    let expected = json!({"attributes": {"a": ["x", null, "y"], "b": "z"}, "value": 0.0});
    assert_has(&support::fields(&NativeDecoder, body), expected);
}

#[test]
fn a_trace_keeps_its_fields_whatever_they_are() {
    let fields = [entry(1, "signal", sized(1, "mine")), entry(1, "trace_id", [0x20, 7])];
    let expected = json!({"signal": "trace", "_signal": "mine", "trace_id": 7});
    assert_eq!(support::fields(&NativeDecoder, array(3, &fields)), expected);
    assert_eq!(from_json(json!({"trace": {"signal": "mine", "trace_id": 7}})), expected);
}

#[test]
fn a_log_that_is_no_object_is_a_message_and_its_metadata_is_no_field() {
    let metadata = sized(1, sized(7, entry(1, "host", sized(1, "h"))));
    let secrets = sized(6, entry(1, "datadog_api_key", "hunter2"));
    let fields = [
        entry(1, ".", [0x48, 0]),
        sized(2, sized(1, "hi")),
        sized(4, [metadata, secrets].concat()),
    ];
    let events = support::events(&NativeDecoder, array(1, &fields));
    let expected = r#"{"message":"hi","routing":"#;
    assert!(support::line(&events[0]).starts_with(expected));
    assert_eq!(events[0].vector_metadata().unwrap().to_string(), r#"{"host":"h"}"#);
    assert_eq!(from_json(json!({"log": "hi"})), json!({"message": "hi"}));
}

#[test]
fn text_that_is_not_utf8_comes_with_the_frame() {
    let body = array(1, &[entry(1, "m", sized(1, b"caf\xe9"))]);
    let events = support::events(&NativeDecoder, &body);
    assert_eq!(events[0].as_log().unwrap().get("m").unwrap().as_str(), Some("caf\u{fffd}"));
    assert_eq!(events[0].raw().unwrap(), &body);
}

#[test]
fn what_is_no_native_event_is_undecodable() {
    let nested = |depth| (0..depth).fold(Vec::new(), |inner, _| sized(8, sized(1, inner)));
    let deepest = support::events(&NativeDecoder, array(1, &[sized(2, nested(MAX_DEPTH))]));
    assert!(deepest[0].decode_error().is_none());
    for (body, cause) in [
        (b"hi".to_vec(), "expected an array"),
        (metric(&[]), "has no value"),
        (metric(&[sized(9, sized(1, 0.5f64.to_le_bytes()))]), "differ in length"),
        (array(1, &[sized(2, nested(MAX_DEPTH + 1))]), "nested more than"),
    ] {
        assert!(support::error(&NativeDecoder, body).contains(cause), "{cause}");
    }
    for (body, cause) in [
        (r#"{"a":1}"#.into(), "`log`, `metric` or `trace`"),
        (r#"{"metric":{"name":"m","gauge":{"value":1}}}"#.into(), "`kind`"),
        (r#"{"metric":{"name":"m","kind":"absolute","gauge":{}}}"#.into(), "`value`"),
        ("[".repeat(5000), "100 deep"),
    ] {
        assert!(support::error(&NativeJsonDecoder::default(), body).contains(cause), "{cause}");
    }
}

#[test]
fn a_bad_element_costs_only_itself() {
    let events =
        support::json(&NativeJsonDecoder::default(), r#"[{"log":{"a":1}},7,{"trace":{}}]"#);
    assert_eq!(events[0]["a"], 1);
    assert!(events[1]["message"] == "7" && events[1]["decode_error"].is_string());
    assert_eq!(events[2]["signal"], "trace");
}

#[test]
fn logs_and_traces_are_written_with_the_metadata() {
    for signal in ["log", "trace"] {
        let body = json!({signal: {"name": "n", "offset": "mine"}}).to_string();
        let events = support::events(&NativeJsonDecoder::default(), body);
        let fields = json!({"name": "n", "offset": "mine", "routing": "app.info", "exchange": "logs",
            "source_type": "amqp", "timestamp": "2025-06-15T15:06:40Z"});
        assert_eq!(native_json(&events[0]), json!({signal: fields}));
    }
}

#[test]
fn an_infinite_bucket_survives_a_round_trip() {
    let buckets = json!([{"upper_limit": 1.0, "count": 2}, {"upper_limit": "inf", "count": 1}]);
    let sent = json!({"metric": {"name": "m", "kind": "absolute",
        "aggregated_histogram": {"buckets": buckets, "count": 3, "sum": 9.0}}});
    assert_has(
        &from_json(sent.clone()),
        json!({"explicit_bounds": [1.0], "bucket_counts": [2, 1]}),
    );
    let events = support::events(&NativeJsonDecoder::default(), sent.to_string());
    assert_eq!(native_json(&events[0]), sent);
}

#[test]
fn a_metric_that_vector_cannot_hold_is_written_as_a_log() {
    let events = support::events(&InfluxdbDecoder::default(), "m s=\"up\"");
    assert_has(&native_json(&events[0])["log"], json!({"signal": "metric", "value": "up"}));
}

#[test]
#[cfg_attr(not(public_files), ignore = "../shared/public is missing")]
fn each_public_pair_of_files_is_one_event_that_is_written_back_the_same() {
    let folder = support::public_folder("native");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.extension().unwrap() == "json").collect();
    assert!(!paths.is_empty());
    for path in paths {
        let text = fs::read(&path).unwrap();
        let binary = fs::read(path.with_extension("pb")).unwrap();
        let [event] = support::events(&NativeDecoder, &binary).try_into().unwrap();
        let from_text = support::json(&NativeJsonDecoder::default(), &text);
        assert_eq!(support::json(&NativeDecoder, &binary), from_text, "{path:?}");
        let sent: Value = serde_json::from_slice(&text).unwrap();
        match event.data() {
            Data::Log(_) => assert_eq!(support::fields(&NativeDecoder, &binary), sent["log"]),
            _ => assert_eq!(native_json(&event), sent, "{path:?}"),
        }
    }
}

#[test]
fn json_that_the_fields_cannot_hold_keeps_the_frame() {
    let raw = |body| support::events(&NativeJsonDecoder::default(), body)[0].raw().cloned();
    for body in [r#"{"log":{"a":{"b":1,"b":2}}}"#, r#"{"log":{"a":18446744073709551616}}"#] {
        assert_eq!(raw(body).unwrap(), body);
    }
    assert_eq!(raw(r#"{"log":{"a":18446744073709551615}}"#), None);
}

#[test]
fn damaged_events_never_panic() {
    let mut binary =
        Vec::from(versions().map(|(old, new, _)| [metric(&[old]), metric(&[new])].concat()));
    binary.push(metric(&[sized(15, sized(1, [sized(6, [3]), sized(7, [1])].concat()))]));
    binary.push(array(1, &[entry(1, "t", sized(8, sized(1, sized(2, [8, 1, 16, 2]))))]));
    check_mutations(&NativeDecoder, &binary);
    let events = binary.iter().flat_map(|body| support::events(&NativeDecoder, body));
    let text: Vec<_> = events.map(|event| native_json(&event).to_string().into_bytes()).collect();
    check_mutations(&NativeJsonDecoder::default(), &text);
}
