use opentelemetry_proto::tonic::{
    collector::logs::v1::ExportLogsServiceRequest,
    logs::v1::{LogRecord, ResourceLogs, ScopeLogs},
};

use super::{
    common::{SPAN_ID_DIGITS, TRACE_ID_DIGITS, any_value, is_id, nanos},
    groups::{Groups, ScopeGroup},
    messaging,
    unclaimed::UnclaimedFields,
};
use crate::event::{
    Data, Event, Fields, Log, Metric, MetricValue, Object, Origin, OtlpTime, Text, Timestamp, Value,
};

/// The fields that may name a log's level, the first choice first.
const LEVEL_FIELDS: [&str; 3] = ["severity_text", "level", "severity"];

/// What a log record has beside its body.
#[derive(Default)]
struct Record {
    time: Option<Timestamp>,
    observed: Option<Timestamp>,
    severity_text: Text,
    severity_number: i64,
    event_name: Text,
    trace_id: Option<Vec<u8>>,
    span_id: Option<Vec<u8>>,
    flags: u32,
    attributes: Object,
    dropped_attributes_count: u32,
    origin: Origin,
}

/// Log records, grouped by resource and scope.
#[derive(Debug, Default)]
pub(super) struct Logs(Groups<LogRecord>);

impl Logs {
    pub(super) fn add(&mut self, event: &Event, log: &Log) {
        let mut fields = UnclaimedFields::new(log.fields());
        let body = fields.take("message", |body| Some(any_value(body)));
        let record = match event.otlp_time() {
            Some(source) => Record::restore(&mut fields, source),
            None => Record::infer(&mut fields, event.metadata().timestamp),
        };
        let scope = self.0.scope(&record.origin);
        self.0.records(scope).push(LogRecord {
            time_unix_nano: record.time.and_then(nanos).unwrap_or_default(),
            observed_time_unix_nano: record.observed.and_then(nanos).unwrap_or_default(),
            severity_number: record.severity_number as i32,
            severity_text: record.severity_text.to_string(),
            body,
            attributes: messaging::for_record(event, &fields.after(record.attributes)),
            dropped_attributes_count: record.dropped_attributes_count,
            flags: record.flags,
            trace_id: record.trace_id.unwrap_or_default(),
            span_id: record.span_id.unwrap_or_default(),
            event_name: record.event_name.to_string(),
        });
    }

    pub(super) fn into_request(self) -> ExportLogsServiceRequest {
        let scope = |ScopeGroup { scope, schema_url, records }| ScopeLogs {
            scope,
            schema_url,
            log_records: records,
        };
        let resources = self.0.into_resources().map(|group| ResourceLogs {
            resource: group.resource,
            schema_url: group.schema_url,
            scope_logs: group.scopes.into_iter().map(scope).collect(),
        });
        ExportLogsServiceRequest { resource_logs: resources.collect() }
    }
}

/// A gauge whose value is text, as an Influx string field is, can only be a log record.
pub(super) fn from_text_reading(metric: &Metric) -> Option<Data> {
    let MetricValue::Gauge(text @ Value::Text(_)) = &metric.value else {
        return None;
    };
    let mut fields = Fields::with_capacity(4);
    fields.put("message", text.clone());
    fields.put("name", metric.name.clone());
    fields.put_set("tags", metric.attributes.clone());
    fields.put_some("timestamp", metric.timestamp);
    Some(Log::from(fields.finish()).into())
}

impl Record {
    /// Takes back the fields that the `otlp` codec made.
    fn restore(fields: &mut UnclaimedFields, source: OtlpTime) -> Self {
        let (time, observed) = (fields.time("timestamp"), fields.time("observed_timestamp"));
        let id = |value: &Value| const_hex::decode(value.as_str()?).ok();
        Self {
            time: time.filter(|_| source == OtlpTime::Own || time != observed),
            observed,
            severity_text: fields.text("severity_text"),
            severity_number: fields.take("severity_number", Value::as_i64).unwrap_or_default(),
            event_name: fields.text("event_name"),
            trace_id: fields.take("trace_id", id),
            span_id: fields.take("span_id", id),
            flags: fields.number("flags"),
            attributes: fields.object("attributes"),
            dropped_attributes_count: fields.number("dropped_attributes_count"),
            origin: Origin {
                resources: fields.object("resources"),
                resource_info: fields.object("resource_info"),
                scope: fields.object("scope"),
            },
        }
    }

    /// Takes the few fields whose meaning is plain in any producer's log.
    fn infer(fields: &mut UnclaimedFields, received: Timestamp) -> Self {
        let level = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(Text::from);
        let severity_text = LEVEL_FIELDS.iter().find_map(|name| fields.take(name, level));
        let severity_text = severity_text.unwrap_or_default();
        let id = |value: &Value, digits| {
            const_hex::decode(value.as_str().filter(|text| is_id(text, digits))?).ok()
        };
        Self {
            time: fields.time("timestamp").or(Some(received)),
            observed: Some(received),
            severity_number: severity_number(&severity_text),
            severity_text,
            trace_id: fields.take("trace_id", |value| id(value, TRACE_ID_DIGITS)),
            span_id: fields.take("span_id", |value| id(value, SPAN_ID_DIGITS)),
            ..Self::default()
        }
    }
}

/// OpenTelemetry's number for the usual names of levels, syslog's among them; else 0.
fn severity_number(level: &str) -> i64 {
    match level.to_ascii_lowercase().as_str() {
        "trace" | "verbose" => 1,
        "debug" => 5,
        "info" | "information" | "informational" => 9,
        "notice" => 10,
        "warn" | "warning" => 13,
        "err" | "error" | "severe" => 17,
        "crit" | "critical" => 18,
        "alert" => 19,
        "emerg" | "emergency" | "fatal" | "panic" => 21,
        _ => 0,
    }
}
