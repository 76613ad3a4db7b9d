use amqp_source_codecs::{
    decoding::{Decoder, MAX_DEPTH, otlp::OtlpDecoder},
    event::{Event, Metadata, Signal},
};
use serde_json::{Value, json};

use crate::{assert_has, check_mutations, native_json, otlp_samples as samples, sized, support};

const TIME: &str = "2023-11-14T22:13:20.000000001Z";

fn decode(body: impl AsRef<[u8]>) -> Vec<Value> {
    support::json(&OtlpDecoder::default(), body)
}

/// A request, of no signal in particular, with these records.
fn request(records: &[Vec<u8>]) -> Vec<u8> {
    sized(1, sized(2, records.iter().flat_map(|record| sized(2, record)).collect::<Vec<_>>()))
}

fn body(text: impl AsRef<[u8]>) -> Vec<u8> {
    sized(5, sized(1, text))
}

fn attribute(number: usize, key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    sized(number, [sized(1, key), sized(2, sized(1, value))].concat())
}

fn routed(decoder: &OtlpDecoder, key: &str, body: &[u8]) -> Vec<Event> {
    support::events_with(decoder, body, Metadata { routing_key: key.into(), ..support::metadata() })
}

#[test]
fn a_log_has_every_field_of_its_record() {
    let events = decode(&samples::all()[0]);
    let expected = json!({
        "message": {"k": "v"}, "event_name": "order", "severity_text": "WARN", "severity_number": 13,
        "trace_id": "ab".repeat(16), "span_id": "cd".repeat(8), "flags": 1,
        "attributes": {"int": i64::MIN, "double": 0.5, "bytes": "/wA=", "list": [null, false]},
        "dropped_attributes_count": 3, "resources": {"service.name": "shop"},
        "resource_info": {"schema_url": "urn:resource", "dropped_attributes_count": 1, "entity_refs": [
            {"schema_url": "urn:entity", "type": "service", "id_keys": ["service.name"],
             "description_keys": ["a", "b"]}]},
        "scope": {"name": "lib", "version": "1.0", "attributes": {"s": "t"},
                  "dropped_attributes_count": 2, "schema_url": "urn:scope"},
        "observed_timestamp": "2554-07-21T23:34:33.709551615Z", "timestamp": TIME,
        "routing": "app.info", "exchange": "logs", "offset": 1, "source_type": "amqp",
    });
    assert_eq!(events[0], expected);
    assert_eq!(events[1]["timestamp"], TIME, "the observed time stands in");
    assert_eq!(events[2]["timestamp"], "2025-06-15T15:06:40Z", "then the message's");
}

#[test]
fn each_point_of_each_type_is_a_metric() {
    let events = decode(&samples::all()[1]);
    let exemplars = json!([{"value": 0.25, "trace_id": "ab".repeat(16), "span_id": "cd".repeat(8),
        "filtered_attributes": {"user": "u"}, "timestamp": TIME}]);
    let expected = [
        json!({"signal": "metric", "name": "orders", "type": "gauge", "value": 0.0, "unit": "1",
               "description": "Orders taken", "metadata": {"m": "n"}, "exemplars": exemplars,
               "attributes": {"a": "b"}, "resources": {"service.name": "shop"}, "timestamp": TIME}),
        json!({"type": "gauge", "value": null}),
        json!({"type": "sum", "value": (1u64 << 53) + 1, "is_monotonic": true, "temporality": "cumulative"}),
        json!({"type": "sum", "temporality": "delta"}),
        json!({"type": "histogram", "count": 3, "sum": 1.5, "min": 0.0, "max": 1.25,
               "explicit_bounds": [1.0], "bucket_counts": [2, 1]}),
        json!({"type": "exponential_histogram", "count": u64::MAX, "scale": -2, "zero_count": 4,
               "negative": {"offset": i32::MIN, "bucket_counts": [0, 300]}}),
        json!({"type": "summary", "count": 2, "sum": 3.0, "quantiles": [{"quantile": 0.5, "value": 1.0}]}),
    ];
    assert_eq!(events.len(), expected.len());
    events.iter().zip(expected).for_each(|(event, expected)| assert_has(event, expected));
}

#[test]
fn a_span_is_a_trace() {
    let expected = json!({
        "signal": "trace", "name": "GET /", "trace_id": "ab".repeat(16), "span_id": "cd".repeat(8),
        "parent_span_id": "ef".repeat(8), "kind": "server", "status": {"code": "error", "message": "late"},
        "events": [{"name": "retry", "attributes": {"c": "d"}, "dropped_attributes_count": 4, "timestamp": TIME}],
        "resources": {"service.name": "shop"}, "start_timestamp": TIME, "timestamp": TIME,
    });
    assert_has(&decode(&samples::all()[2])[0], expected);
}

#[test]
fn no_routing_key_or_order_turns_one_signal_into_another() {
    let gauge = sized(5, sized(1, [0x21, 0, 0, 0, 0, 0, 0, 0, 0]));
    let ids = [sized(1, "0123456789abcdef"), sized(2, "01234567")].concat();
    let sparse = [
        request(&[body("two")]),
        request(&[[sized(1, "name"), gauge].concat()]),
        request(&[[ids, sized(5, "GET /")].concat()]),
    ];
    for (signal, request) in Signal::ALL.iter().cycle().zip(samples::all().iter().chain(&sparse)) {
        for key in ["shared", "otlp_logs", "otlp_metrics", "otlp_spans"] {
            let reversed = OtlpDecoder::new(Signal::ALL.into_iter().rev());
            for decoder in [OtlpDecoder::default(), reversed] {
                let first = &routed(&decoder, key, request)[0];
                assert!(first.decode_error().is_none() && first.signal() == *signal, "{first:?}");
            }
        }
        let others = OtlpDecoder::new(Signal::ALL.into_iter().filter(|other| other != signal));
        assert!(!others.signals().contains(signal));
        let cause = support::error(&others, request);
        assert!(cause.contains(&format!("holds {signal}, which `signal_types` leaves out")));
    }
}

#[test]
fn a_request_that_is_valid_as_two_signals_needs_a_hint() {
    // A gauge's one empty point is also a span's name.
    let fields = [sized(1, "0123456789abcdef"), sized(2, "01234567"), sized(5, sized(1, []))];
    let request = request(&[fields.concat()]);
    let any = OtlpDecoder::default();
    assert!(support::error(&any, &request).contains("valid as metrics and as traces"));
    assert_eq!(routed(&any, "otlp_spans", &request)[0].signal(), Signal::Traces);
    assert_eq!(routed(&any, "otlp_metrics", &request)[0].signal(), Signal::Metrics);
    for order in [[Signal::Traces, Signal::Metrics], [Signal::Metrics, Signal::Traces]] {
        let [event] = routed(&OtlpDecoder::new(order), "shared", &request).try_into().unwrap();
        assert_eq!(event.signal(), order[0]);
    }
}

#[test]
fn a_binary_request_may_begin_like_json() {
    let request = request(&[body("x".repeat(115))]);
    assert!(request.starts_with(b"\n{"));
    assert_eq!(decode(request)[0]["message"], "x".repeat(115));
}

#[test]
fn what_has_no_records_makes_no_events() {
    let no_points = request(&[[sized(1, "name"), sized(7, [])].concat()]);
    for body in [Vec::new(), request(&[]), no_points] {
        assert_eq!(decode(body), Vec::<Value>::new());
    }
}

#[test]
fn what_an_event_cannot_hold_comes_with_the_frame() {
    let repeated = [body("m"), attribute(6, "k", "1"), attribute(6, "k", "2")].concat();
    for odd in [body(b"caf\xe9"), repeated, [body("m"), sized(99, "later")].concat()] {
        let request = request(&[body("before"), odd, body("after")]);
        let events = support::events(&OtlpDecoder::default(), &request);
        let raw: Vec<_> = events.iter().map(|event| event.raw().map(|raw| raw.to_vec())).collect();
        assert_eq!(raw, [None, Some(request), None]);
    }
}

#[test]
fn what_is_no_request_is_undecodable() {
    let whole = &samples::all()[0];
    let nested = |depth| (0..depth).fold(Vec::new(), |inner, _| sized(5, sized(1, inner)));
    assert!(decode(request(&[sized(5, nested(MAX_DEPTH))]))[0]["message"].is_array());
    let resource = sized(1, attribute(1, "k", "x".repeat(100_000)));
    let amplified = sized(1, [resource, sized(2, sized(2, body("")).repeat(10_000))].concat());
    for (body, cause) in [
        (b"hi".to_vec(), "no log record, data point or span"),
        (whole[..whole.len() - 1].to_vec(), "invalid OTLP at byte 3: a field is longer"),
        (request(&[sized(5, nested(MAX_DEPTH + 1))]), "nested more than"),
        (amplified, "would grow past"),
    ] {
        let found = support::error(&OtlpDecoder::default(), body);
        assert!(found.contains(cause), "{found}");
    }
}

#[test]
fn the_lists_of_a_draft_version_are_named() {
    let error = support::error(&OtlpDecoder::default(), b"\x0a\x05\xc2\x3e\x02\x12\0");
    assert!(
        error.contains("`instrumentation_library_*` is a name from before OTLP 1.0"),
        "{error}"
    );
}

#[test]
fn native_json_keeps_what_vector_has_no_place_for() {
    let events = support::events(&OtlpDecoder::default(), &samples::all()[1]);
    let counter = &native_json(&events[2])["metric"];
    let tags = json!({"a": "b", "resource.service.name": "shop", "scope.name": "lib",
        "scope.version": "1.0", "scope.s": "t"});
    let expected =
        json!({"tags": tags, "kind": "absolute", "counter": {"value": (1u64 << 53) + 1}});
    assert_has(counter, expected);
    assert_has(&counter["details"], json!({"unit": "1", "description": "Orders taken"}));
    assert_eq!(native_json(&events[5])["log"]["type"], "exponential_histogram");
}

#[test]
fn damaged_requests_never_panic() {
    check_mutations(&OtlpDecoder::default(), &samples::all());
}
