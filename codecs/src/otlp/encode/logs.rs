use super::{
    common::{SPAN_ID_DIGITS, TRACE_ID_DIGITS, is_id, nanos},
    groups::Groups,
    loose::Loose,
    messaging,
};
use crate::{
    event::{
        Data, Event, Fields, Log, Metric, MetricValue, Object, Origin, OtlpTime, Text, Timestamp,
        Value,
    },
    protobuf_wire::Writer,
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

pub(super) fn add(event: &Event, log: &Log, groups: &mut Groups) {
    let mut fields = Loose::new(log.fields());
    let body = fields.take("message", |body| Some(body.clone()));
    let record = match event.otlp_time() {
        Some(source) => Record::restore(&mut fields, source),
        None => Record::infer(&mut fields, event.metadata().timestamp),
    };
    let mut out = Writer::default();
    for (number, time) in [(1, record.time), (11, record.observed)] {
        time.and_then(nanos).into_iter().for_each(|nanos| out.fixed64(number, nanos));
    }
    out.varint_set(2, record.severity_number.cast_unsigned());
    out.text_set(3, &record.severity_text);
    body.iter().for_each(|body| out.any_value(5, body));
    messaging::write_for_record(event, &fields.after(record.attributes), 6, &mut out);
    out.varint_set(7, record.dropped_attributes_count);
    out.fixed32_set(8, record.flags);
    record.trace_id.iter().for_each(|id| out.bytes(9, id));
    record.span_id.iter().for_each(|id| out.bytes(10, id));
    out.text_set(12, &record.event_name);
    let scope = groups.scope(&record.origin);
    groups.add(scope, 2, &out);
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
    fn restore(fields: &mut Loose, source: OtlpTime) -> Self {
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
    fn infer(fields: &mut Loose, received: Timestamp) -> Self {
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
