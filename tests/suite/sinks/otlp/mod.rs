//! The `otlp` sink, against a receiver that reads with the official definitions.

mod answers;
mod connections;
mod contract;
#[cfg(target_os = "linux")]
mod dense_json;
mod losses;
mod receiver;
mod records;

use std::time::Duration;

use opentelemetry_proto::tonic::{
    collector::{
        logs::v1::ExportLogsServiceRequest, metrics::v1::ExportMetricsServiceRequest,
        trace::v1::ExportTraceServiceRequest,
    },
    common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value},
    logs::v1::{LogRecord, ResourceLogs, ScopeLogs},
    metrics::v1::{
        Gauge, Metric, NumberDataPoint, ResourceMetrics, ScopeMetrics, metric, number_data_point,
    },
    resource::v1::Resource,
    trace::v1::{ResourceSpans, ScopeSpans, Span},
};
use prost::Message as _;
use serde_json::{Value, json};
use tonic::Code;

use self::receiver::{Answer, Receiver, Transport, accept, after, answer, grpc_error, reject_some};
use super::wait_for_events;
use crate::support::{Launch, Process, Queue, merged, tls_file, wait_for};

const TIME: u64 = 1_700_000_000_000_000_001;

/// Makes `NAME::http` and `NAME::grpc` from each `fn NAME(transport: Transport)`.
macro_rules! for_each_transport {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn http() {
                super::$name(super::Transport::Http);
            }

            #[test]
            fn grpc() {
                super::$name(super::Transport::Grpc);
            }
        }
    )+};
}
use for_each_transport;

fn sink(receiver: &Receiver, options: Value) -> Value {
    let protocol = receiver.transport.name();
    merged(
        json!({"type": "otlp", "inputs": ["in"], "endpoint": receiver.url(), "protocol": protocol}),
        options,
    )
}

/// Runs one source to the receiver, with no other sink.
fn launch_alone(source: Value, receiver: &Receiver, options: Value) -> Launch {
    Launch::run(json!({"sources": {"in": source}, "sinks": {"out": sink(receiver, options)}}))
}

/// Publishes logs whose texts are the numbers below `count`, and returns those texts.
fn publish_logs(queue: &Queue, count: usize, padding: usize) -> Vec<String> {
    queue
        .publish((0..count).map(|n| {
            json!({"message": format!("{n:05}"), "pad": "x".repeat(padding)}).to_string()
        }));
    (0..count).map(|n| format!("{n:05}")).collect()
}

fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

/// Runs `codec` to the receiver. Refused events go to the file `refused`, which would let a
/// wrong refusal drain the queue.
fn launch(queue: &Queue, codec: &str, receiver: &Receiver, options: Value) -> Launch {
    Launch::run(json!({
        "sources": {"in": queue.source(json!({"decoding": {"codec": codec}}))},
        "sinks": {
            "out": sink(receiver, options),
            "refused": {"type": "file", "inputs": ["in.refused"], "path": "refused"},
        },
    }))
}

/// Sends one message, so that its lines are one batch of logs.
fn send_lines(lines: &[&str], receiver: &Receiver, options: Value) -> (Queue, Process) {
    let queue = Queue::classic();
    queue
        .publish([Value::from_iter(lines.iter().map(|line| json!({"message": line}))).to_string()]);
    let process = launch(&queue, "json", receiver, options).start();
    (queue, process)
}

fn refused(process: &Process, count: usize) -> Vec<Value> {
    wait_for_events(&process.folder.path().join("refused"), count)
}

fn text(value: &str) -> Option<AnyValue> {
    Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) })
}

fn attribute(key: &str, value: &str) -> KeyValue {
    KeyValue { key: key.into(), value: text(value), ..Default::default() }
}

fn origin() -> (Option<Resource>, Option<InstrumentationScope>) {
    let resource =
        Resource { attributes: vec![attribute("service.name", "shop")], ..Default::default() };
    (Some(resource), Some(InstrumentationScope { name: "cart".into(), ..Default::default() }))
}

fn logs(attributes: Vec<KeyValue>) -> ExportLogsServiceRequest {
    let (resource, scope) = origin();
    let record = LogRecord {
        time_unix_nano: TIME,
        observed_time_unix_nano: TIME,
        severity_number: 9,
        body: text("paid"),
        attributes,
        ..Default::default()
    };
    let scope_logs = vec![ScopeLogs { scope, log_records: vec![record], ..Default::default() }];
    ExportLogsServiceRequest {
        resource_logs: vec![ResourceLogs { resource, scope_logs, ..Default::default() }],
    }
}

fn metrics(attributes: Vec<KeyValue>) -> ExportMetricsServiceRequest {
    let (resource, scope) = origin();
    let value = Some(number_data_point::Value::AsInt(7));
    let point = NumberDataPoint { time_unix_nano: TIME, value, attributes, ..Default::default() };
    let data = Some(metric::Data::Gauge(Gauge { data_points: vec![point] }));
    let metrics = vec![Metric { name: "items".into(), data, ..Default::default() }];
    let scope_metrics = vec![ScopeMetrics { scope, metrics, ..Default::default() }];
    ExportMetricsServiceRequest {
        resource_metrics: vec![ResourceMetrics { resource, scope_metrics, ..Default::default() }],
    }
}

fn traces(attributes: Vec<KeyValue>) -> ExportTraceServiceRequest {
    let (resource, scope) = origin();
    let span = Span {
        trace_id: vec![1; 16],
        span_id: vec![2; 8],
        name: "pay".into(),
        start_time_unix_nano: TIME,
        end_time_unix_nano: TIME + 5,
        attributes,
        ..Default::default()
    };
    let scope_spans = vec![ScopeSpans { scope, spans: vec![span], ..Default::default() }];
    ExportTraceServiceRequest {
        resource_spans: vec![ResourceSpans { resource, scope_spans, ..Default::default() }],
    }
}
