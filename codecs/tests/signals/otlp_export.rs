use amqp_source_codecs::{
    decoding::{
        JsonDecoder, influxdb::InfluxdbDecoder, native::NativeJsonDecoder, otlp::OtlpDecoder,
    },
    encoding::otlp::{EncodedRequest, Inexpressible, RecordOptions, encode_request, signal_of},
    event::{Event, Metadata, Object, Signal},
};
use opentelemetry_proto::tonic::{
    common::v1::{KeyValueList, any_value::Value},
    logs::v1::{LogRecord, LogsData},
    metrics::v1::{Metric, MetricsData, metric::Data, number_data_point},
    trace::v1::TracesData,
};
use prost::Message;
use serde_json::json;

use crate::{
    otlp_samples::{self as samples, TIME, any, pair, text},
    support,
};

const RECEIVED: u64 = 1_750_000_000_000_000_000;

pub type Received = (LogsData, MetricsData, TracesData);

fn encode(events: &[Event], signal: Signal, options: &RecordOptions) -> EncodedRequest {
    encode_request(events.iter().filter(|event| signal_of(event) == signal), options, usize::MAX)
}

/// What a receiver with the official definitions reads.
pub fn receive_with(events: &[Event], options: &RecordOptions) -> Received {
    let body = |signal| encode(events, signal, options).body;
    (
        Message::decode(&*body(Signal::Logs)).unwrap(),
        Message::decode(&*body(Signal::Metrics)).unwrap(),
        Message::decode(&*body(Signal::Traces)).unwrap(),
    )
}

pub fn receive(events: &[Event]) -> Received {
    receive_with(events, &RecordOptions::default())
}

pub fn without_messaging(events: &[Event]) -> Received {
    receive_with(events, &RecordOptions { amqp_attributes: Some(false), ..Default::default() })
}

/// The same events, with no link to the request that they came in.
pub fn detached(mut events: Vec<Event>) -> Vec<Event> {
    events.iter_mut().for_each(|event| _ = event.data_mut());
    events
}

/// Checks that the requests are valid, and that each event is in one of them or has a reason.
pub fn check_accounts_for_all(events: &[Event]) {
    let requests = Signal::ALL.map(|signal| encode(events, signal, &RecordOptions::default()));
    assert_eq!(requests.iter().map(|request| request.taken).sum::<usize>(), events.len());
    receive(&detached(events.into()));
}

pub fn from_otlp(body: impl AsRef<[u8]>) -> Vec<Event> {
    support::events(&OtlpDecoder::default(), body)
}

fn from_vector(events: serde_json::Value) -> Vec<Event> {
    support::events(&NativeJsonDecoder::default(), events.to_string())
}

pub fn records(mut logs: LogsData) -> Vec<LogRecord> {
    logs.resource_logs.remove(0).scope_logs.remove(0).log_records
}

fn metrics(mut metrics: MetricsData) -> Vec<Metric> {
    metrics.resource_metrics.remove(0).scope_metrics.remove(0).metrics
}

#[test]
fn what_came_from_otlp_arrives_as_it_was_sent() {
    let events: Vec<_> = samples::all().iter().flat_map(from_otlp).collect();
    let sent = (samples::logs(), samples::metrics(), samples::traces());
    assert_eq!(receive(&events), sent);
    assert_eq!(receive(&detached(events)), sent);
}

#[test]
fn a_fixed_resource_adds_to_every_events_own() {
    let resource = Object::from_iter([("service.name", "fixed"), ("region", "eu")]);
    let options = RecordOptions { resource, ..Default::default() };
    let mut events = support::events(&JsonDecoder::default(), r#"[{"service":"shop"},{}]"#);
    events.extend(from_otlp(samples::traces().encode_to_vec()));
    let (logs, _, mut traces) = receive_with(&events, &options);
    let resources = logs.resource_logs.into_iter().map(|group| group.resource.unwrap().attributes);
    let with = |service| [text("service.name", service), text("region", "eu")];
    assert_eq!(Vec::from_iter(resources), [with("shop"), with("fixed")]);
    let resource = traces.resource_spans.remove(0).resource.unwrap();
    assert!(resource.attributes.contains(&text("region", "eu")));
}

#[test]
fn the_system_is_the_brokers_and_only_rabbitmq_has_its_own_attributes() {
    for (product, system) in
        [("LavinMQ", "lavinmq"), ("apache-activemq-artemis", "activemq"), ("", "amqp")]
    {
        let metadata = Metadata { broker_product: product.into(), ..support::metadata() };
        let events = support::events_with(&JsonDecoder::default(), "{}", metadata);
        let expected =
            [text("messaging.system", system), text("messaging.destination.name", "logs:app.info")];
        assert_eq!(records(receive(&events).0)[0].attributes, expected);
    }
}

#[test]
fn records_of_several_messages_are_regrouped() {
    let (mut first, mut second) = (samples::logs(), samples::logs());
    second.resource_logs[0].schema_url = "urn:other".into();
    let events = [&first, &second, &first].map(|request| from_otlp(request.encode_to_vec()));
    first.resource_logs[0].scope_logs[0].log_records.extend_from_within(..);
    first.resource_logs.extend(second.resource_logs);
    assert_eq!(receive(&detached(events.concat())).0, first);
}

#[test]
fn metadata_becomes_attributes_that_never_replace_the_producers() {
    let properties = Object::from_iter([("message_id", "m1"), ("correlation_id", "c1")]);
    let metadata = Metadata { properties, ..support::metadata() };
    let mut logs = samples::logs();
    logs.resource_logs[0].scope_logs[0].log_records[0].attributes =
        vec![text("messaging.system", "kafka")];
    let events = [logs.encode_to_vec(), samples::metrics().encode_to_vec()]
        .map(|body| support::events_with(&OtlpDecoder::default(), body, metadata.clone()));
    let options = RecordOptions { amqp_attributes: Some(true), ..Default::default() };
    let (logs, points, _) = receive_with(&events.concat(), &options);
    let expected = [
        text("messaging.system", "kafka"),
        text("messaging.destination.name", "logs:app.info"),
        text("rabbitmq.destination.routing_key", "app.info"),
        pair("rabbitmq.message.delivery_tag", Value::IntValue(1)),
        text("messaging.message.id", "m1"),
        text("messaging.message.conversation_id", "c1"),
    ];
    assert_eq!(records(logs)[0].attributes, expected);
    let Some(Data::Gauge(gauge)) = metrics(points).remove(0).data else { panic!("no gauge") };
    let steady = [text("messaging.system", "rabbitmq"), expected[1].clone(), expected[2].clone()];
    assert_eq!(gauge.data_points[1].attributes, steady);
}

#[test]
fn a_json_log_is_a_record_even_if_its_fields_look_like_otlp() {
    let body = json!({"message": "m", "level": "Warning", "timestamp": "2023-11-14T22:13:20.000000001Z",
        "resources": "mine", "flags": 1, "big": u64::MAX, "span_id": "cd".repeat(8), "trace_id": "t"});
    let events = support::events(&JsonDecoder::default(), body.to_string());
    assert!(!events[0].is_from_otlp());
    let expected = LogRecord {
        time_unix_nano: TIME,
        observed_time_unix_nano: RECEIVED,
        severity_text: "Warning".into(),
        severity_number: 13,
        body: any(Value::StringValue("m".into())),
        span_id: vec![0xcd; 8],
        attributes: vec![
            text("big", "18446744073709551615"),
            pair("flags", Value::IntValue(1)),
            text("resources", "mine"),
            text("trace_id", "t"),
        ],
        ..LogRecord::default()
    };
    assert_eq!(records(without_messaging(&events).0), [expected]);
}

#[test]
fn undecodable_input_keeps_its_cause_and_bytes() {
    let events = from_otlp(b"\xff");
    let [record] = records(without_messaging(&events).0).try_into().unwrap();
    assert_eq!(record.body, any(Value::BytesValue(vec![0xff])));
    let cause = events[0].decode_error().unwrap().to_string();
    assert_eq!(record.attributes, [text("decode_error", &cause)]);
}

#[test]
fn a_hosts_changes_to_a_log_are_exported() {
    let mut events = from_otlp(samples::logs().encode_to_vec());
    let log = events[0].as_log_mut().unwrap();
    log.remove("attributes");
    log.insert("tenant", "a");
    assert_eq!(records(without_messaging(&events).0)[0].attributes, [text("tenant", "a")]);
}

#[test]
fn influx_numbers_are_gauges_and_strings_are_log_records() {
    let body = "m n=3i,s=\"up\",u=18446744073709551615u";
    let (logs, points, _) = without_messaging(&support::events(&InfluxdbDecoder::default(), body));
    let [record] = records(logs).try_into().unwrap();
    assert_eq!(record.body, any(Value::StringValue("up".into())));
    assert_eq!(record.attributes, [text("name", "m_s")]);
    let [small, large] = metrics(points).try_into().unwrap();
    let Some(Data::Gauge(gauge)) = small.data else { panic!("no gauge") };
    assert_eq!(gauge.data_points[0].value, Some(number_data_point::Value::AsInt(3)));
    assert_eq!(gauge.data_points[0].time_unix_nano, RECEIVED);
    assert_eq!(large.metadata, [text("exact_value", "18446744073709551615")]);
}

#[test]
fn vectors_metrics_map_to_their_kinds() {
    let events = from_vector(json!([
        {"metric": {"name": "c", "namespace": "app", "kind": "incremental", "interval_ms": 1,
                    "counter": {"value": 2.0}}},
        {"metric": {"name": "g", "kind": "incremental", "gauge": {"value": -1.0}}},
        {"metric": {"name": "h", "kind": "absolute", "aggregated_histogram":
                    {"buckets": [{"upper_limit": 1.0, "count": 2}], "count": 5, "sum": 9.0}}},
    ]));
    let metrics = metrics(receive(&events).1);
    assert_eq!(metrics[0].name, "app.c");
    let data: Vec<_> = metrics.into_iter().filter_map(|metric| metric.data).collect();
    let [Data::Sum(counter), Data::Sum(gauge), Data::Histogram(histogram)] = &data[..] else {
        panic!("{data:?}");
    };
    assert_eq!((counter.aggregation_temporality, counter.is_monotonic), (1, true));
    assert_eq!(counter.data_points[0].start_time_unix_nano, RECEIVED - 1_000_000);
    assert_eq!((gauge.aggregation_temporality, gauge.is_monotonic), (1, false));
    assert_eq!(histogram.aggregation_temporality, 2);
    assert_eq!(histogram.data_points[0].bucket_counts, [2, 3]);
}

#[test]
fn a_vector_trace_with_a_spans_ids_is_a_span() {
    let time = "2023-11-14T22:13:20.000000001Z";
    let events = from_vector(json!({"trace": {
        "trace_id": "ab".repeat(16), "span_id": "cd".repeat(8), "parent_span_id": "", "name": "n",
        "kind": 2, "start_time_unix_nano": time, "status": {"code": 2, "message": "late"},
        "events": [{"name": "retry", "time_unix_nano": time}], "attributes": {"a": "b"}, "more": "x",
        "a": "top",
        "resources": {"service.name": "shop"},
    }}));
    let group = without_messaging(&events).2.resource_spans.remove(0);
    assert_eq!(group.resource.unwrap().attributes, [text("service.name", "shop")]);
    let span = &group.scope_spans[0].spans[0];
    assert_eq!(
        (span.kind, span.start_time_unix_nano, span.events[0].time_unix_nano),
        (2, TIME, TIME)
    );
    assert_eq!(span.status.as_ref().unwrap().code, 2);
    let clashing = Value::KvlistValue(KeyValueList { values: vec![text("a", "top")] });
    assert_eq!(span.attributes, [text("a", "b"), text("more", "x"), pair("fields", clashing)]);
}

#[test]
fn what_otlp_cannot_express_is_named_with_the_reason() {
    let events = from_vector(json!([
        {"metric": {"name": "s", "kind": "absolute", "set": {"values": ["a"]}}},
        {"log": {}},
        {"trace": {"spans": []}},
        {"metric": {"name": "g", "kind": "absolute", "timestamp": "1969-01-01T00:00:00Z",
                    "gauge": {"value": 1}}},
    ]));
    let reasons =
        Signal::ALL.map(|signal| encode(&events, signal, &RecordOptions::default()).inexpressible);
    let no_span = Inexpressible::Id { field: "trace_id", digits: 32 };
    let of_metrics = vec![(0, Inexpressible::MetricType("set")), (1, Inexpressible::Time)];
    assert_eq!(reasons, [vec![], of_metrics, vec![(0, no_span)]]);
    assert_eq!(records(receive(&events).0).len(), 1);
}

#[test]
fn points_share_a_series_whatever_their_value_and_the_order_of_their_attributes() {
    let lines = "m,a=1,b=2 v=1\nm,b=2,a=1 v=2\nm,a=2,b=1 v=1\nn,a=1,b=2 v=1";
    let events = support::events(&InfluxdbDecoder::default(), lines);
    let series: Vec<_> = events.iter().map(|event| event.series().unwrap()).collect();
    assert_eq!(series[0], series[1]);
    assert!(!series[2..].contains(&series[0]));
    assert_eq!(support::events(&JsonDecoder::default(), "{}")[0].series(), None);
}
