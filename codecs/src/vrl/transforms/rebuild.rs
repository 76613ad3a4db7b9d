//! A metric or a trace, from the fields that a program made of one.

use crate::{
    event::{
        Metric, Object, Origin, SpanEvent, SpanKind, SpanLink, SpanStatus, StatusCode, Text,
        Timestamp, Trace, Value,
    },
    vrl::failure::Failure,
};

/// A metric has no place for other fields, so any other change is an error and is not ignored.
pub(super) fn metric(original: &Metric, fields: Object) -> Result<Metric, Failure> {
    let (mut before, mut after) = (Remaining(original.fields()), Remaining(fields));
    let changeable = |fields: &mut Remaining| Metric {
        name: fields.text("name"),
        namespace: fields.text("namespace"),
        description: fields.text("description"),
        unit: fields.text("unit"),
        timestamp: fields.time("timestamp"),
        attributes: fields.object("attributes"),
        metadata: fields.object("metadata"),
        origin: original.origin.as_ref().map(|_| fields.origin()),
        ..Metric::default()
    };
    let (_, changed) = (changeable(&mut before), changeable(&mut after));
    let keeps_exemplars = after.0.get("exemplars").is_some();
    if !keeps_exemplars {
        before.0.remove("exemplars");
    }
    // NaN differs from itself, but its JSON does not.
    let text = |fields: Remaining| Value::from(fields.0).to_string();
    if changed.name.is_empty() || before.0 != after.0 && text(before) != text(after) {
        return Err(Failure::Metric);
    }
    Ok(Metric {
        value: original.value.clone(),
        temporality: original.temporality,
        start_timestamp: original.start_timestamp,
        interval_ms: original.interval_ms,
        exemplars: if keeps_exemplars { original.exemplars.clone() } else { Vec::new() },
        flags: original.flags,
        ..changed
    })
}

/// A field that a span does not have, or that has another type there, is kept in `extra`.
pub(super) fn trace(original: &Trace, fields: Object) -> Trace {
    let mut fields = Remaining(fields);
    fields.take("signal", |signal| (signal.as_str()? == "trace").then_some(()));
    if original.origin.is_none() && !original.extra.is_empty() {
        return Trace::from_fields(fields.0);
    }
    // This only repeats the start.
    fields.take("timestamp", |time| (*time == original.start_timestamp?.into()).then_some(()));
    let kind = |name: &Value| {
        SpanKind::ALL
            .into_iter()
            .find(|kind| kind.name().is_some_and(|it| Some(it) == name.as_str()))
    };
    Trace {
        name: fields.text("name"),
        trace_id: fields.text("trace_id"),
        span_id: fields.text("span_id"),
        parent_span_id: fields.text("parent_span_id"),
        trace_state: fields.text("trace_state"),
        flags: fields.number("flags"),
        kind: fields.take("kind", kind).unwrap_or_default(),
        start_timestamp: fields.time("start_timestamp"),
        end_timestamp: fields.time("end_timestamp"),
        status: fields.take("status", |value| whole(value, status)),
        attributes: fields.object("attributes"),
        events: fields.list("events", span_event),
        links: fields.list("links", span_link),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        dropped_events_count: fields.number("dropped_events_count"),
        dropped_links_count: fields.number("dropped_links_count"),
        origin: original.origin.as_ref().map(|_| fields.origin()),
        extra: fields.0,
    }
}

fn status(fields: &mut Remaining) -> SpanStatus {
    let code =
        |name: &Value| StatusCode::ALL.into_iter().find(|code| Some(code.name()) == name.as_str());
    SpanStatus {
        code: fields.take("code", code).unwrap_or_default(),
        message: fields.text("message"),
    }
}

fn span_event(fields: &mut Remaining) -> SpanEvent {
    SpanEvent {
        name: fields.text("name"),
        timestamp: fields.time("timestamp"),
        attributes: fields.object("attributes"),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
    }
}

fn span_link(fields: &mut Remaining) -> SpanLink {
    SpanLink {
        trace_id: fields.text("trace_id"),
        span_id: fields.text("span_id"),
        trace_state: fields.text("trace_state"),
        flags: fields.number("flags"),
        attributes: fields.object("attributes"),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
    }
}

/// What `read` makes of an object, if it takes every field.
fn whole<T>(value: &Value, read: fn(&mut Remaining) -> T) -> Option<T> {
    let mut fields = Remaining(value.as_object()?.clone());
    Some(read(&mut fields)).filter(|_| fields.0.is_empty())
}

/// The fields that have found no place yet. One is taken only if it has the right type.
struct Remaining(Object);

impl Remaining {
    fn take<T>(&mut self, name: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let converted = convert(self.0.get(name)?)?;
        self.0.remove(name);
        Some(converted)
    }

    fn text(&mut self, name: &str) -> Text {
        self.take(name, |value| value.as_str().map(|_| value.to_text())).unwrap_or_default()
    }

    fn number(&mut self, name: &str) -> u32 {
        self.take(name, |value| value.as_u64()?.try_into().ok()).unwrap_or_default()
    }

    fn time(&mut self, name: &str) -> Option<Timestamp> {
        self.take(name, |value| if let Value::Timestamp(time) = value { Some(*time) } else { None })
    }

    fn object(&mut self, name: &str) -> Object {
        self.take(name, |value| value.as_object().cloned()).unwrap_or_default()
    }

    fn list<T>(&mut self, name: &str, read: fn(&mut Self) -> T) -> Vec<T> {
        let each = |list: &Value| list.as_array()?.iter().map(|item| whole(item, read)).collect();
        self.take(name, each).unwrap_or_default()
    }

    fn origin(&mut self) -> Origin {
        Origin {
            resources: self.object("resources"),
            resource_info: self.object("resource_info"),
            scope: self.object("scope"),
        }
    }
}
