//! The `remap` and `filter` transforms, on the events of other codecs.

#![cfg(feature = "vrl")]
#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::{
    Layout, MetadataField,
    decoding::{Events, JsonDecoder, MAX_LOG_VALUES},
    event::*,
    transform::Transform,
    vrl::{Filter, Remap, RemapOptions, VrlDecoder, VrlOptions},
};
use serde_json::json;

const METADATA: &str = r#""routing":"app.info","exchange":"logs","offset":1,"source_type":"amqp","timestamp":"2025-06-15T15:06:40Z""#;

fn remap(source: &str) -> Remap {
    let options = RemapOptions { source: Some(source.into()), ..RemapOptions::default() };
    Remap::new(&options, Path::new("")).unwrap()
}

fn filter(condition: serde_json::Value) -> Result<Filter, String> {
    let options = serde_json::from_value(json!({"condition": condition}));
    Filter::new(&options.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
}

fn log(body: impl AsRef<[u8]>) -> Event {
    support::events(&JsonDecoder::default(), body).remove(0)
}

fn event(data: impl Into<Data>) -> Event {
    Event::new(data, support::metadata().into())
}

fn apply(transform: &dyn Transform, event: &Event) -> Result<Vec<Event>, String> {
    let mut made = Vec::new();
    let outcome = transform.apply(event, &mut Events::new(&mut made, event.metadata().clone(), 0));
    outcome.map(|()| made).map_err(|error| error.to_string())
}

fn one(source: &str, event: &Event) -> Event {
    let [made] = apply(&remap(source), event).unwrap().try_into().expect("one event");
    made
}

#[test]
fn a_program_reads_what_the_log_means_by_its_present_fields() {
    let event = log(r#"{"level":20,"time":1741083072000,"pid":7,"hostname":"h","msg":"m"}"#);
    let means = |event: &Event| {
        one(". = [[%log.severity, %log.host, %log.message, %log.timestamp]]", event).data().fields()
    };
    let means = |event: &Event| means(event).get("message").unwrap().to_string();
    assert_eq!(means(&event), r#"["debug","h","m","2025-03-04T10:11:12Z"]"#);
    let changed = one(r#"del(.hostname); .level = "warn"; .time = 1600000000"#, &event);
    assert_eq!(means(&changed), r#"["warn",null,"m","2020-09-13T12:26:40Z"]"#);
    assert_eq!(one("%log.host = 1", &event).vector_metadata(), None);
}

fn with_headers_at(path: &str, body: &str) -> Event {
    let layout = Layout::new([(MetadataField::Headers, path.parse().unwrap())]).unwrap();
    let headers = Object::from_iter([("token", "hunter2"), ("tenant", "acme")]);
    let metadata = Metadata { headers, layout: layout.into(), ..support::metadata() };
    support::events_with(&JsonDecoder::default(), body, metadata).remove(0)
}

#[test]
fn metadata_whose_place_is_taken_gets_an_underscore_and_a_program_can_clean_it() {
    for (path, body) in
        [("headers", r#"{"headers":{"a":1}}"#), ("amqp.headers", r#"{"amqp":{"headers":1}}"#)]
    {
        let event = with_headers_at(path, body);
        for end in ["", "; . = ."] {
            let written = |source: String| {
                let made = one(&(source + end), &event);
                let line = support::line(&made);
                #[cfg(feature = "otlp")]
                {
                    use amqp_source_codecs::otlp::encode::encode_request;
                    let request = encode_request(
                        std::slice::from_ref(&made),
                        &Default::default(),
                        usize::MAX,
                    );
                    assert_eq!(
                        String::from_utf8_lossy(&request.body).contains("hunter2"),
                        line.contains("hunter2")
                    );
                }
                let line: serde_json::Value = serde_json::from_str(&line).unwrap();
                assert_eq!(
                    line.to_string().matches("acme").count(),
                    usize::from(line.to_string().contains("acme"))
                );
                line.pointer(&format!("/_{}", path.replace('.', "/"))).cloned()
            };
            let untouched = end.is_empty().then(|| json!({"token": "hunter2", "tenant": "acme"}));
            assert_eq!(written(".b = 1".into()), untouched);
            assert_eq!(written(format!("del(._{path}.token)")), Some(json!({"tenant": "acme"})));
            assert_eq!(written(format!("del(.{path}.token)")), None);
        }
    }
}

#[test]
fn metadata_that_a_codecs_program_has_cleaned_is_not_written_again() {
    let source = Some(".headers = %amqp.headers; del(.headers.token)".into());
    let codec =
        VrlDecoder::new(&VrlOptions { source, ..Default::default() }, Path::new("")).unwrap();
    let metadata = Metadata::clone(with_headers_at("headers", "{}").metadata());
    let line = support::line(&support::events_with(&codec, "m", metadata)[0]);
    assert!(line.contains("acme") && !line.contains("hunter2"), "{line}");
}

#[test]
fn a_program_keeps_the_named_time_unless_it_sets_another() {
    let layout =
        Layout::default().with_timestamp_field(TimestampField::Named("created".parse().unwrap()));
    let metadata = Metadata { layout: layout.into(), ..support::metadata() };
    let body = r#"{"created":1600000000,"time":1700000000}"#;
    let event = &support::events_with(&JsonDecoder::default(), body, metadata)[0];
    let second = |source| one(source, event).timestamp().as_second();
    assert_eq!(
        ["del(.timestamp)", ".timestamp = from_unix_timestamp!(5)"].map(second),
        [1_600_000_000, 5]
    );
}

#[test]
fn gelf_keeps_its_severity_and_log_has_only_its_parts() {
    let gelf = amqp_source_codecs::gelf::GelfDecoder::default();
    let event = &support::events(&gelf, r#"{"version":"1.1","short_message":"m","level":3}"#)[0];
    assert_eq!(one("del(.version)", event).meaning().unwrap().severity(), Some(Severity::Error));
    assert!(filter(json!(r#"%log.level != "debug""#)).unwrap_err().contains("`severity`"));
}

#[test]
fn metadata_inside_a_producers_object_leaves_its_text_exact() {
    let own = r#""amqp":{"n":1.50,"n":123456789012345678901234567890"#;
    let event = with_headers_at("amqp.headers", &format!("{{{own} }}}}"));
    let expected = format!(r#"{{{own},"headers":{{"token":"hunter2","tenant":"acme"}}}},"#);
    assert!(support::line(&event).starts_with(&expected), "{}", support::line(&event));
    for source in [".b = 1", ".b = .amqp.headers.token == 1", ". = ."] {
        assert_eq!(support::line(&one(source, &event)).matches("hunter2").count(), 1, "{source}");
    }
}

#[test]
fn what_a_program_leaves_alone_keeps_its_value_and_its_place() {
    let own = r#""z":18446744073709551615,"y":{"b":[1.5,null],"a":"\"12345678901234567890123"}"#;
    let made =
        one(".new = .z; .y.c = 1; . = .", &log(format!(r#"{{{own},"w":-123456789012345678901}}"#)));
    let own = own.replace("\"}", r#"","c":1}"#);
    let changed = r#""w":"-123456789012345678901","new":"18446744073709551615""#;
    assert_eq!(support::line(&made), format!("{{{own},{changed},{METADATA}}}"));

    let early = Value::Timestamp("1969-12-31T23:59:59.25Z".parse().unwrap());
    let values = [
        ("bytes", Value::Bytes(vec![0xff].into())),
        ("nan", f64::NAN.into()),
        ("t", early.clone()),
    ];
    let made =
        one(".copy = [.bytes, .nan, .t]", &event(Log::from(Object::from_iter(values.clone()))));
    let log = made.as_log().unwrap();
    assert_eq!(log.get("bytes"), Some(&values[0].1));
    assert!(log.get("nan").unwrap().as_f64().unwrap().is_nan());
    assert_eq!(log.get("copy"), Some(&vec!["/w==".into(), "NaN".into(), early].into()));
}

#[test]
fn json_that_a_program_does_not_name_stays_exact() {
    let kept = r#""a":1.50,"a":[123456789012345678901, 0.12345678901234567890]"#;
    let body = format!(r#"{{"pin":1,{kept},"p\u0069n":2,"n":1,"n":2}}"#);
    let made = one("del(.pin); .n = int!(.n) + 1", &log(body));
    assert_eq!(support::line(&made), format!(r#"{{{kept},"n":3,{METADATA}}}"#));
}

#[test]
fn only_text_that_is_the_same_after_a_program_is_copied() {
    for (source, body, expected) in [
        (".a = slice!(encode_json(.a), 1, -1)", r#"{"a":"\n"}"#, r#""a":"\\n""#),
        (".a = string!(.a)", r#"{"a":"x","b":1}"#, r#""a":"x","b":1"#),
        (r#".a = "z""#, r#"{"a":"x","a":"y","a":"z"}"#, r#""a":"z""#),
    ] {
        let made = one(source, &log(body));
        assert_eq!(support::line(&made), format!("{{{expected},{METADATA}}}"), "{source}");
    }
}

#[test]
fn checked_calls_may_be_nested_deeply() {
    let nested = (0..24).fold("string!(.a)".into(), |inner: String, digit| {
        format!(r#"replace({inner}, "<{digit}>", "<{}>")"#, digit + 1)
    });
    let made = one(&format!(".a = {nested}"), &log(r#"{"a":"<0>"}"#));
    assert_eq!(made.data().fields().get("a"), Some(&"<24>".into()));
}

#[test]
fn a_program_gives_the_same_whether_it_gets_some_fields_or_all() {
    let statements = [
        "del(.a)",
        ".a = .b",
        ".b.c = .routing",
        ".new = exists(.a.x)",
        "del(.timestamp)",
        "del(.time)",
        ".offset = 5",
        "del(.routing)",
        ".t = .timestamp",
        ".timestamp = t'2020-01-01T00:00:00Z'",
        "del(.b.c, compact: true)",
        ".a, .e = to_int(.b)",
        r#".b = {"y": [.a]}; .b |= {"z": 1}"#,
    ];
    let members = [
        r#""a":{"x":1}"#,
        r#""b":{"c":2}"#,
        r#""routing":7"#,
        r#""time":1700000000"#,
        r#""z":"\n""#,
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let source = Vec::from_iter((0..3).map(|_| rng.choice(statements).unwrap()));
        let options = |source| RemapOptions { source: Some(source), ..RemapOptions::default() };
        let compile = |end| Remap::new(&options(source.join("\n") + end), Path::new(""));
        let (Ok(some), Ok(all)) = (compile(""), compile("\n. = .")) else { continue };
        for _ in 0..8 {
            let body = Vec::from_iter(members.into_iter().filter(|_| rng.bool())).join(",");
            let event = log(format!("{{{body}}}"));
            let [some, all] = [&some, &all].map(|remap| {
                let made = apply(remap, &event).unwrap().remove(0);
                (
                    serde_json::from_str::<serde_json::Value>(&support::line(&made)).unwrap(),
                    made.to_object(),
                )
            });
            assert_eq!(some, all, "{source:?} on {body}");
        }
    }
}

#[test]
fn a_logs_time_outlasts_the_field_that_it_came_from() {
    let event = log(r#"{"time":1700000000}"#);
    assert!(
        support::line(&one("del(.time)", &event)).contains(r#""timestamp":"2023-11-14T22:13:20Z""#)
    );
    assert!(!support::line(&one("del(.timestamp)", &event)).contains("timestamp"));
}

#[test]
fn an_array_is_several_events_and_abort_is_none() {
    let made = apply(&remap(". = unnest!(.n)"), &log(r#"{"n":[1,2]}"#)).unwrap();
    let lines: Vec<_> = made.iter().map(support::line).collect();
    assert_eq!(lines, [1, 2].map(|n| format!(r#"{{"n":{n},{METADATA}}}"#)));
    assert_eq!(support::line(&one(". = 7", &log("{}"))), r#"{"message":7}"#);
    assert!(apply(&remap("abort"), &log("{}")).unwrap().is_empty());
}

#[test]
fn metadata_that_a_program_removes_is_not_written_again() {
    let places = [(MetadataField::RoutingKey, "routing"), (MetadataField::Headers, "amqp.headers")];
    let metadata = Metadata {
        headers: Object::from_iter([("token", "hunter2"), ("tenant", "acme")]),
        layout: Arc::new(Layout::new(places.map(|(f, path)| (f, path.parse().unwrap()))).unwrap()),
        ..support::metadata()
    };
    for body in ["{}", r#"{"amqp":{"own":1}}"#] {
        let event = &support::events_with(&JsonDecoder::default(), body, metadata.clone())[0];
        for source in ["del(.amqp.headers.token)", "del(.amqp.headers)", "del(.amqp)", ". = {}"] {
            let made = one(".kept = %amqp.headers.tenant", &one(source, event));
            let line = support::line(&made);
            assert!(!line.contains("hunter2") && line.contains(r#""kept":"acme""#), "{line}");
            assert!(!format!("{:?}", made.to_object()).contains("hunter2"));
        }
    }
}

#[cfg(feature = "otlp")]
#[test]
fn the_otlp_attributes_leave_out_a_routing_key_that_was_removed() {
    use amqp_source_codecs::otlp::encode::{RecordOptions, encode_request};

    let has_key = |source| {
        let events = [one(source, &log("{}"))];
        let request = encode_request(&events, &RecordOptions::default(), usize::MAX);
        String::from_utf8_lossy(&request.body).contains("app.info")
    };
    assert_eq!([".a = 1", "del(.routing)", ".routing = 1"].map(has_key), [true, false, false]);
}

#[test]
fn a_program_hides_the_frame_and_only_a_filter_keeps_its_copy() {
    let repaired = log(b"{\"user\":\"Ren\xe9\",\"password\":\"hunter2\"}");
    let undecodable = log(b"{\"password\":\xe9");
    for event in [repaired, undecodable] {
        assert!(event.raw().is_some());
        let kept = apply(&filter(json!("!exists(.raw_base64)")).unwrap(), &event).unwrap();
        assert_eq!(kept[0].raw(), event.raw());
        let remapped = one("del(.password)", &event);
        assert!(!support::line(&remapped).contains("raw_base64"));
        for made in [&remapped, &kept[0]] {
            assert_eq!(made.frame(), None);
            assert_eq!(
                made.to_object().get("decode_error").is_some(),
                event.decode_error().is_some()
            );
        }
    }
}

#[test]
fn a_programs_own_metadata_reaches_the_next_program_and_no_encoding() {
    let first = one(r#"%mark = del(.secret); %amqp.exchange = "other""#, &log(r#"{"secret":7}"#));
    assert_eq!(support::line(&first), format!("{{{METADATA}}}"));
    let last = one(". = [[%mark, %amqp.exchange]]", &one(".a = 1", &first));
    assert_eq!(support::line(&last), r#"{"message":[7,"logs"]}"#);
}

#[test]
fn a_metric_takes_the_changes_that_it_can_hold() {
    let metric = Metric {
        name: "cpu".into(),
        value: MetricValue::Gauge(f64::NAN.into()),
        attributes: Object::from_iter([("host", "a"), ("user", "u")]),
        ..Metric::default()
    };
    let source =
        r#".name = "host_" + string!(.name); del(.attributes.user); .attributes.key = .routing"#;
    let own = r#""signal":"metric","name":"host_cpu","type":"gauge","value":"NaN","attributes":{"host":"a","key":"app.info"}"#;
    let metric = event(metric);
    assert_eq!(support::line(&one(source, &metric)), format!("{{{own},{METADATA}}}"));
    let with_tags = source.replacen("attributes", "tags", 1) + "; .tags.host = .attributes.host";
    assert_eq!(support::line(&one(&with_tags, &metric)), format!("{{{own},{METADATA}}}"));
    for source in [r#".value = "1""#, ".labels.a = 1", "del(.name)", ".attributes = 1"] {
        assert!(apply(&remap(source), &metric).unwrap_err().contains("a metric cannot hold"));
    }
}

#[test]
fn the_shape_of_a_metric_makes_one_with_the_logs_time() {
    let reading = log(r#"{"id":"t2","level":61.5,"time":1741083072}"#);
    let shaped = |rest: &str| {
        apply(&remap(&format!(r#". = {{"signal": "metric", "name": "tank", {rest}}}"#)), &reading)
    };
    let gauge =
        shaped(r#""type": "gauge", "value": .level, "attributes": {"id": .id}"#).unwrap().remove(0);
    let expected = Metric {
        name: "tank".into(),
        value: MetricValue::Gauge(61.5.into()),
        attributes: Object::from_iter([("id", "t2")]),
        timestamp: Timestamp::from_second(1_741_083_072).ok(),
        ..Metric::default()
    };
    assert_eq!(gauge.as_metric(), Some(&expected));
    assert_eq!(
        one(".value = float!(.value) * 2", &gauge).as_metric().unwrap().value,
        MetricValue::Gauge(123.0.into())
    );
    for rest in [
        r#""type": "sum", "value": 1"#,
        r#""type": "histogram", "count": 3, "explicit_bounds": [1], "bucket_counts": [2, 1]"#,
        r#""type": "summary", "count": 3, "sum": 1, "quantiles": [{"quantile": 0.5, "value": 1}]"#,
    ] {
        assert!(shaped(rest).unwrap()[0].as_metric().is_some(), "{rest}");
    }
    for (rest, cause) in [
        (r#""type": "gauge", "value": .id"#, "must be a number"),
        (r#""value": 1"#, "needs the `type`"),
        (r#""type": "gauge", "value": 1, "id": .id"#, "a field that a metric lacks"),
        (
            r#""type": "histogram", "count": 3, "explicit_bounds": [2, 1], "bucket_counts": [2, 1]"#,
            "must rise",
        ),
    ] {
        assert!(shaped(rest).unwrap_err().contains(cause), "{rest}");
    }
    for source in [".a = 1", ". = ."] {
        assert!(one(source, &log(r#"{"signal":"metric"}"#)).as_log().is_some());
    }
}

#[test]
fn a_span_stays_a_span() {
    let (time, attributes) = (Some(Timestamp::UNIX_EPOCH), Object::from_iter([("user", "u")]));
    let span = Trace {
        name: "GET".into(),
        trace_id: "0a".into(),
        kind: SpanKind::Server,
        start_timestamp: time,
        status: Some(SpanStatus { code: StatusCode::Error, message: "no".into() }),
        events: vec![SpanEvent {
            timestamp: time,
            attributes: attributes.clone(),
            ..SpanEvent::default()
        }],
        links: vec![SpanLink { span_id: "0b".into(), flags: 1, ..SpanLink::default() }],
        origin: Some(Origin { resources: attributes.clone(), ..Origin::default() }),
        attributes,
        ..Trace::default()
    };
    assert_eq!(one(".", &event(span.clone())).as_trace(), Some(&span));

    let mut expected =
        Trace { kind: SpanKind::Client, extra: Object::from_iter([("n", 1)]), ..span.clone() };
    (expected.events[0].attributes, expected.origin) = (Object::new(), Some(Origin::default()));
    let source =
        r#".kind = "client"; .n = 1; del(.events[0].attributes.user); del(.resources.user)"#;
    assert_eq!(one(source, &event(span)).as_trace(), Some(&expected));
}

#[test]
fn a_filter_passes_an_event_as_it_is_or_drops_it() {
    let body = r#"{"n": 1.50,"path":"/pay"}"#;
    let count = |condition| {
        let kept = apply(&filter(condition).unwrap(), &log(body)).unwrap();
        assert!(kept.iter().all(|kept| support::line(kept) == support::line(&log(body))));
        kept.len()
    };
    assert_eq!(count(json!(r#".path == "/pay" && %amqp.routing == "app.info""#)), 1);
    assert_eq!(count(json!({"type": "vrl", "source": ".n == 2"})), 0);
    assert_eq!([count(json!({"type": "is_log"})), count(json!({"type": "is_metric"}))], [1, 0]);
    for (condition, cause) in [
        (json!(".keep"), "true or false"),
        (json!("del(.a) == 1"), "read-only"),
        (json!({"type": "datadog_search", "source": "a"}), "`is_log`"),
    ] {
        let error = filter(condition).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_log_that_is_too_large_to_parse_fails_and_is_not_passed_on() {
    let body = format!(r#"{{"password":1,"a":[{}0]}}"#, "0,".repeat(MAX_LOG_VALUES));
    assert!(apply(&remap("del(.password)"), &log(body)).unwrap_err().contains("256 MiB"));
}
