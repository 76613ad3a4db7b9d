use amqp_source_codecs::{
    decoding::otlp::OtlpDecoder,
    event::{Object, Signal, Timestamp, Value},
};
use bytes::Bytes;
use fastrand::Rng;
use opentelemetry_proto::tonic::{
    common::v1::{any_value::Value as Any, *},
    logs::v1::*,
    metrics::v1::*,
    resource::v1::Resource,
    trace::v1::*,
};

use crate::{decode, float, for_each_seed, integer, list, text};

fn any_value(rng: &mut Rng, depth: u8) -> AnyValue {
    let value = match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Any::StringValue(text(rng)),
        1 => Any::IntValue(integer(rng)),
        2 => Any::DoubleValue(float(rng)),
        3 => Any::BoolValue(rng.bool()),
        4 => Any::BytesValue(list(rng, 0..9, |rng, _| rng.u8(..))),
        5 => Any::KvlistValue(KeyValueList { values: attributes(rng, 0, depth - 1) }),
        _ => Any::ArrayValue(ArrayValue {
            values: list(rng, 0..4, |rng, _| any_value(rng, depth - 1)),
        }),
    };
    AnyValue { value: Some(value) }
}

fn attributes(rng: &mut Rng, fewest: usize, depth: u8) -> Vec<KeyValue> {
    list(rng, fewest..4, |rng, index| KeyValue {
        key: format!("{}.{index}", text(rng)),
        value: Some(any_value(rng, depth)),
        ..KeyValue::default()
    })
}

fn resource(rng: &mut Rng) -> Resource {
    Resource { attributes: attributes(rng, 1, 1), ..Resource::default() }
}

fn id(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(1..)).collect()
}

fn value(any: &AnyValue) -> Value {
    match any.value.clone().unwrap() {
        Any::StringValue(text) => text.into(),
        Any::IntValue(number) => number.into(),
        Any::DoubleValue(number) => number.into(),
        Any::BoolValue(flag) => flag.into(),
        Any::BytesValue(bytes) => Bytes::from(bytes).into(),
        Any::KvlistValue(list) => object(&list.values),
        Any::ArrayValue(list) => Value::Array(list.values.iter().map(value).collect()),
        other => panic!("{other:?} is never generated"),
    }
}

fn object(pairs: &[KeyValue]) -> Value {
    let entries = pairs.iter().map(|pair| (&*pair.key, value(pair.value.as_ref().unwrap())));
    Object::from_iter(entries).into()
}

fn time(nanos: u64) -> Value {
    Timestamp::from_nanosecond(nanos.into()).unwrap().into()
}

/// Checks that both forms of `request` give one event for each list of `expected` fields.
fn check(
    signal: Signal,
    request: impl prost::Message + serde::Serialize,
    resource: &Resource,
    expected: &[Vec<(&str, Value)>],
) {
    for body in [request.encode_to_vec(), serde_json::to_vec(&request).unwrap()] {
        let events = decode(&OtlpDecoder::new([signal]), body);
        assert_eq!(events.len(), expected.len());
        for (event, expected) in events.iter().zip(expected) {
            let fields = event.data().fields();
            assert_eq!(fields.get("resources"), Some(&object(&resource.attributes)));
            for (name, value) in expected {
                assert_eq!(fields.get(name), Some(value), "`{name}` of {fields:?}");
            }
        }
    }
}

#[test]
fn logs_that_the_official_types_wrote_keep_their_values() {
    let record = |rng: &mut Rng, _| {
        let record = LogRecord {
            time_unix_nano: rng.u64(1..),
            observed_time_unix_nano: rng.u64(1..),
            severity_number: rng.i32(1..=24),
            severity_text: text(rng),
            body: Some(any_value(rng, 3)),
            attributes: attributes(rng, 1, 2),
            trace_id: id(rng, 16),
            span_id: id(rng, 8),
            ..LogRecord::default()
        };
        let fields = vec![
            ("timestamp", time(record.time_unix_nano)),
            ("observed_timestamp", time(record.observed_time_unix_nano)),
            ("severity_number", record.severity_number.into()),
            ("severity_text", record.severity_text.clone().into()),
            ("message", value(record.body.as_ref().unwrap())),
            ("attributes", object(&record.attributes)),
            ("trace_id", const_hex::encode(&record.trace_id).into()),
            ("span_id", const_hex::encode(&record.span_id).into()),
        ];
        (record, fields)
    };
    for_each_seed(|rng| {
        let (log_records, expected): (_, Vec<_>) = list(rng, 1..4, record).into_iter().unzip();
        let (scope_logs, resource) =
            (vec![ScopeLogs { log_records, ..Default::default() }], resource(rng));
        let group =
            ResourceLogs { resource: Some(resource.clone()), scope_logs, ..Default::default() };
        check(Signal::Logs, LogsData { resource_logs: vec![group] }, &resource, &expected);
    });
}

#[test]
fn metrics_that_the_official_types_wrote_keep_their_values() {
    let metric = |rng: &mut Rng, _| {
        let (name, attributes, time_unix_nano) = (text(rng), attributes(rng, 1, 1), rng.u64(1..));
        let mut fields = vec![
            ("name", name.clone().into()),
            ("attributes", object(&attributes)),
            ("timestamp", time(time_unix_nano)),
        ];
        let data = if rng.bool() {
            let (whole, fraction) = (integer(rng), float(rng));
            let (value, expected) = match rng.bool() {
                true => (number_data_point::Value::AsInt(whole), whole.into()),
                false => (number_data_point::Value::AsDouble(fraction), fraction.into()),
            };
            fields.push(("value", expected));
            let point = NumberDataPoint {
                attributes,
                time_unix_nano,
                value: Some(value),
                ..Default::default()
            };
            metric::Data::Gauge(Gauge { data_points: vec![point] })
        } else {
            let bounds = list(rng, 1..6, |rng, _| float(rng));
            let counts: Vec<_> = (0..=bounds.len()).map(|_| rng.u64(..)).collect();
            let (count, sum) = (rng.u64(..), float(rng));
            fields.extend([
                ("count", count.into()),
                ("sum", sum.into()),
                (
                    "explicit_bounds",
                    Value::Array(bounds.iter().copied().map(Value::from).collect()),
                ),
                ("bucket_counts", Value::Array(counts.iter().copied().map(Value::from).collect())),
            ]);
            let point = HistogramDataPoint {
                attributes,
                time_unix_nano,
                count,
                sum: Some(sum),
                explicit_bounds: bounds,
                bucket_counts: counts,
                ..Default::default()
            };
            metric::Data::Histogram(Histogram {
                data_points: vec![point],
                aggregation_temporality: 2,
            })
        };
        (Metric { name, data: Some(data), ..Metric::default() }, fields)
    };
    for_each_seed(|rng| {
        let (metrics, expected): (_, Vec<_>) = list(rng, 1..4, metric).into_iter().unzip();
        let (scope_metrics, resource) =
            (vec![ScopeMetrics { metrics, ..Default::default() }], resource(rng));
        let group = ResourceMetrics {
            resource: Some(resource.clone()),
            scope_metrics,
            ..Default::default()
        };
        check(Signal::Metrics, MetricsData { resource_metrics: vec![group] }, &resource, &expected);
    });
}

#[test]
fn spans_that_the_official_types_wrote_keep_their_values() {
    let span = |rng: &mut Rng, _| {
        let span = Span {
            name: text(rng),
            trace_id: id(rng, 16),
            span_id: id(rng, 8),
            parent_span_id: id(rng, 8),
            start_time_unix_nano: rng.u64(1..),
            attributes: attributes(rng, 1, 2),
            ..Span::default()
        };
        let fields = vec![
            ("name", span.name.clone().into()),
            ("trace_id", const_hex::encode(&span.trace_id).into()),
            ("span_id", const_hex::encode(&span.span_id).into()),
            ("parent_span_id", const_hex::encode(&span.parent_span_id).into()),
            ("start_timestamp", time(span.start_time_unix_nano)),
            ("attributes", object(&span.attributes)),
        ];
        (span, fields)
    };
    for_each_seed(|rng| {
        let (spans, expected): (_, Vec<_>) = list(rng, 1..4, span).into_iter().unzip();
        let (scope_spans, resource) =
            (vec![ScopeSpans { spans, ..Default::default() }], resource(rng));
        let group =
            ResourceSpans { resource: Some(resource.clone()), scope_spans, ..Default::default() };
        check(Signal::Traces, TracesData { resource_spans: vec![group] }, &resource, &expected);
    });
}
