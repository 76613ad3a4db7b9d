use opentelemetry_proto::tonic::{
    collector::logs::v1::ExportLogsServiceRequest,
    logs::v1::{LogRecord, ResourceLogs, ScopeLogs},
};
use prost::Message;

use super::{
    added::{Added, add_notes},
    common::{any_value, attributes, nanos},
    groups::{Groups, ScopeGroup},
    room::{LeftOut, Room},
    unclaimed::UnclaimedFields,
};
use crate::event::{Data, Event, Fields, Log, Metric, MetricValue, Origin, OtlpTime, Value};

/// Log records that came from OTLP, grouped by resource and scope.
#[derive(Debug, Default)]
pub(super) struct Logs(Groups<LogRecord>);

impl Logs {
    pub(super) fn add(
        &mut self,
        event: &Event,
        log: &Log,
        source: OtlpTime,
        added: &mut Added,
        room: &mut Room,
    ) -> Result<(), LeftOut> {
        let (mut record, origin) = restore(log, source);
        let scope = self.0.scope(&origin, added, room)?;
        added.extend_record(event, &mut record.attributes);
        add_notes(event.note_fields(), &mut record.attributes);
        room.take(record.encoded_len())?;
        self.0.records(scope).push(record);
        Ok(())
    }

    pub(super) fn shared_bytes(&self) -> usize {
        self.0.shared_bytes()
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
pub(super) fn is_text_reading(metric: &Metric) -> bool {
    matches!(metric.value, MetricValue::Gauge(Value::Text(_)))
}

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

/// Takes back the fields that the `otlp` codec made.
fn restore(log: &Log, source: OtlpTime) -> (LogRecord, Origin) {
    let mut fields = UnclaimedFields::new(log.fields());
    let (time, observed) = (fields.time("timestamp"), fields.time("observed_timestamp"));
    let time = time.filter(|_| source == OtlpTime::Own || time != observed);
    let id = |value: &Value| const_hex::decode(value.as_str()?).ok();
    let severity = |value: &Value| value.as_i64()?.try_into().ok();
    let body = fields.take("message", |body| Some(any_value(body)));
    let origin = Origin {
        resources: fields.object("resources"),
        resource_info: fields.object("resource_info"),
        scope: fields.object("scope"),
    };
    let record = LogRecord {
        time_unix_nano: time.and_then(nanos).unwrap_or_default(),
        observed_time_unix_nano: observed.and_then(nanos).unwrap_or_default(),
        severity_number: fields.take("severity_number", severity).unwrap_or_default(),
        severity_text: fields.text("severity_text").as_str().into(),
        body,
        event_name: fields.text("event_name").as_str().into(),
        trace_id: fields.take("trace_id", id).unwrap_or_default(),
        span_id: fields.take("span_id", id).unwrap_or_default(),
        flags: fields.number("flags"),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        attributes: attributes(&fields.into_attributes()),
    };
    (record, origin)
}
