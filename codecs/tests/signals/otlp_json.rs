use std::fs;

use amqp_source_codecs::{decoding::otlp::OtlpDecoder, event::Signal};
use opentelemetry_proto::tonic::{
    logs::v1::LogsData, metrics::v1::MetricsData, trace::v1::TracesData,
};
use serde_json::{Value, json};

use crate::{assert_has, check_mutations, otlp_export, otlp_samples as samples, support};

fn decode(body: impl AsRef<[u8]>) -> Vec<Value> {
    support::json(&OtlpDecoder::default(), body)
}

fn log(record: Value) -> String {
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}).to_string()
}

fn all() -> [Vec<u8>; 3] {
    [json!(samples::logs()), json!(samples::metrics()), json!(samples::traces())]
        .map(|request| request.to_string().into_bytes())
}

#[test]
fn json_gives_the_events_that_binary_does() {
    for (text, binary) in all().iter().zip(samples::all()) {
        assert_eq!(decode(text), decode(binary));
    }
}

#[test]
fn nan_and_empty_lists_are_values() {
    let point =
        json!({"asDouble": "NaN", "attributes": [{"key": "k", "value": {"arrayValue": {}}}]});
    let metrics = json!([{"name": "t", "gauge": {"dataPoints": [point]}}]);
    let body = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]});
    let expected = json!({"type": "gauge", "value": "NaN", "attributes": {"k": []}});
    assert_has(&decode(body.to_string())[0], expected);
}

#[test]
fn every_spelling_of_a_record_reads_the_same() {
    let usual = json!({"timeUnixNano": "1000", "severityNumber": 14, "spanId": "fbff000000000000",
        "flags": 1, "body": {"bytesValue": "+/8="}});
    let other = json!({"time_unix_nano": 1e3, "severity_number": "SEVERITY_NUMBER_WARN2",
        "span_id": "+/8AAAAAAAA=", "flags": "1", "body": {"bytes_value": "-_8"}, "traceId": "",
        "attributes": null});
    let expected = json!({"timestamp": "1970-01-01T00:00:00.000001Z", "severity_number": 14,
        "span_id": "fbff000000000000", "flags": 1, "message": "+/8="});
    assert_has(&decode(log(usual.clone()))[0], expected);
    for lead in ["", "\n", "\u{feff}", " \r\n"] {
        assert_eq!(decode(format!("{lead}{}", log(other.clone()))), decode(log(usual.clone())));
    }
}

#[test]
fn requests_may_follow_one_another() {
    let expected: Vec<_> = all().iter().flat_map(decode).collect();
    assert_eq!(decode(all().join(&b"\r\n{}\n"[..])), expected);
}

#[test]
fn an_unknown_name_comes_with_the_frame() {
    let body = log(json!({"body": {"stringValue": "m"}, "later": [1]}));
    let events = support::events(&OtlpDecoder::default(), &body);
    assert!(events[0].decode_error().is_none());
    assert_eq!(events[0].raw().unwrap(), &body);
}

#[test]
fn what_is_no_request_is_undecodable() {
    let deep = r#"{"arrayValue":{"values":["#.repeat(2000);
    for (body, cause) in [
        (r#"{"hello":1}"#.into(), "`resourceLogs`, `resourceMetrics` or `resourceSpans`"),
        (r#"{"resourceLogs":[{"other":[1]}]}"#.into(), "unknown fields"),
        (
            r#"{"resourceSpans":[{"instrumentationLibrarySpans" : [{}]}]}"#.into(),
            "`instrumentationLibrarySpans` is a name from before OTLP 1.0, and is now `scopeSpans`",
        ),
        (r#"{"resource_logs":[{"instrumentation_library_logs":[]}]}"#.into(), "now `scopeLogs`"),
        (r#"{"resourceLogs":[{"scopeLogs":[{"logs":[{}]}]}]}"#.into(), "now `logRecords`"),
        ("\n{\"resourceLogs\":".into(), "EOF while parsing"),
        (log(json!({"flags": -1})), "`flags` at line 1 column"),
        (log(json!({"traceId": "xyz"})), "hex digits for `trace_id`"),
        (log(json!({"body": "text"})), "an object for `body`"),
        (log(json!({"body": {"intValue": "-9223372036854775809"}})), "`int_value`"),
        (log(json!({"body": 0})).replace('0', &deep), "100 deep"),
    ] {
        let found = support::error(&OtlpDecoder::default(), body);
        assert!(found.contains(cause), "{found}");
    }
    let cause = support::error(&OtlpDecoder::new([Signal::Traces]), log(json!({})));
    assert!(cause.contains("holds logs"));
}

#[test]
#[cfg_attr(not(public_files), ignore = "../shared/public is missing")]
fn no_field_of_a_public_example_is_lost() {
    let folder = support::public_folder("otlp");
    for (name, count) in [("events", 1), ("logs", 1), ("metrics", 4), ("trace", 1)] {
        let text = fs::read(folder.join(name).with_extension("json")).unwrap();
        let events = support::events(&OtlpDecoder::default(), &text);
        assert_eq!(events.len(), count);
        assert!(events.iter().all(|event| event.is_from_otlp() && event.raw().is_none()));
        let (logs, metrics, traces) = otlp_export::without_messaging(&events);
        match name {
            "metrics" => assert_eq!(metrics, serde_json::from_slice::<MetricsData>(&text).unwrap()),
            "trace" => assert_eq!(traces, serde_json::from_slice::<TracesData>(&text).unwrap()),
            _ => assert_eq!(logs, serde_json::from_slice::<LogsData>(&text).unwrap()),
        }
    }
}

#[test]
fn damaged_requests_never_panic() {
    check_mutations(&OtlpDecoder::default(), &all());
}
