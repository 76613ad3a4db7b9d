use std::borrow::Cow;

use super::{
    Inexpressible,
    common::{SPAN_ID_DIGITS, TRACE_ID_DIGITS, is_id},
    groups::Groups,
    loose::Loose,
    messaging,
};
use crate::{
    event::{
        Event, Object, Origin, SpanEvent, SpanKind, SpanLink, SpanStatus, StatusCode, Trace, Value,
    },
    protobuf_wire::Writer,
};

pub(super) fn add(event: &Event, trace: &Trace, groups: &mut Groups) -> Result<(), Inexpressible> {
    let span = match trace.origin {
        Some(_) => Cow::Borrowed(trace),
        None => Cow::Owned(from_vector(trace)?),
    };
    let mut out = Writer::default();
    out.id(1, "trace_id", &span.trace_id)?;
    out.id(2, "span_id", &span.span_id)?;
    out.text_set(3, &span.trace_state);
    out.id(4, "parent_span_id", &span.parent_span_id)?;
    out.text_set(5, &span.name);
    out.varint_set(6, span.kind as u64);
    out.time(7, span.start_timestamp)?;
    out.time(8, span.end_timestamp)?;
    let attributes = Loose::new(&span.extra).after(span.attributes.clone());
    messaging::write_for_record(event, &attributes, 9, &mut out);
    out.varint_set(10, span.dropped_attributes_count);
    for event in &span.events {
        out.message(11, |out| write_event(event, out))?;
    }
    out.varint_set(12, span.dropped_events_count);
    for link in &span.links {
        out.message(13, |out| write_link(link, out))?;
    }
    out.varint_set(14, span.dropped_links_count);
    if let Some(status) = &span.status {
        out.message(15, |out| {
            out.text_set(2, &status.message);
            out.varint_set(3, status.code as u64);
        });
    }
    out.fixed32_set(16, span.flags);
    let scope = groups.scope(span.origin.as_ref().unwrap_or(&Origin::default()));
    groups.add(scope, 2, &out);
    Ok(())
}

fn write_event(event: &SpanEvent, out: &mut Writer) -> Result<(), Inexpressible> {
    out.time(1, event.timestamp)?;
    out.text_set(2, &event.name);
    out.attributes(3, &event.attributes);
    out.varint_set(4, event.dropped_attributes_count);
    Ok(())
}

fn write_link(link: &SpanLink, out: &mut Writer) -> Result<(), Inexpressible> {
    out.id(1, "trace_id", &link.trace_id)?;
    out.id(2, "span_id", &link.span_id)?;
    out.text_set(3, &link.trace_state);
    out.attributes(4, &link.attributes);
    out.varint_set(5, link.dropped_attributes_count);
    out.fixed32_set(6, link.flags);
    Ok(())
}

/// A trace that did not come from OTLP is a span if it has a span's ids. Its other fields are
/// read as Vector's `opentelemetry` source names them.
fn from_vector(trace: &Trace) -> Result<Trace, Inexpressible> {
    let ids = [
        ("trace_id", &trace.trace_id, TRACE_ID_DIGITS),
        ("span_id", &trace.span_id, SPAN_ID_DIGITS),
    ];
    if let Some((field, _, digits)) = ids.into_iter().find(|(_, id, digits)| !is_id(id, *digits)) {
        return Err(Inexpressible::Id { field, digits });
    }
    if trace.extra.is_empty() {
        return Ok(trace.clone());
    }
    let mut fields = Loose::new(&trace.own_fields());
    let kind = |value: &Value| SpanKind::ALL.get(usize::try_from(value.as_u64()?).ok()?).copied();
    Ok(Trace {
        name: fields.text("name"),
        trace_id: fields.text("trace_id"),
        span_id: fields.text("span_id"),
        parent_span_id: fields.text("parent_span_id"),
        trace_state: fields.text("trace_state"),
        flags: fields.number("flags"),
        kind: fields.take("kind", kind).unwrap_or(trace.kind),
        start_timestamp: fields
            .time("start_time_unix_nano")
            .or_else(|| fields.time("start_timestamp")),
        end_timestamp: fields.time("end_time_unix_nano").or_else(|| fields.time("end_timestamp")),
        status: fields.take("status", status),
        events: fields.take("events", |list| each(list, span_event)).unwrap_or_default(),
        links: fields.take("links", |list| each(list, span_link)).unwrap_or_default(),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        dropped_events_count: fields.number("dropped_events_count"),
        dropped_links_count: fields.number("dropped_links_count"),
        origin: Some(Origin { resources: fields.object("resources"), ..Origin::default() }),
        attributes: fields.into_attributes(),
        extra: Object::new(),
    })
}

fn each<T>(list: &Value, convert: fn(Loose) -> T) -> Option<Vec<T>> {
    list.as_array()?.iter().map(|item| Some(convert(Loose::new(item.as_object()?)))).collect()
}

fn status(value: &Value) -> Option<SpanStatus> {
    let mut fields = Loose::new(value.as_object()?);
    let code = *StatusCode::ALL.get(fields.number("code") as usize)?;
    let status = SpanStatus { code, message: fields.text("message") };
    fields.into_attributes().is_empty().then_some(status)
}

fn span_event(mut fields: Loose) -> SpanEvent {
    SpanEvent {
        name: fields.text("name"),
        timestamp: fields.time("time_unix_nano").or_else(|| fields.time("timestamp")),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        attributes: fields.into_attributes(),
    }
}

fn span_link(mut fields: Loose) -> SpanLink {
    SpanLink {
        trace_id: fields.text("trace_id"),
        span_id: fields.text("span_id"),
        trace_state: fields.text("trace_state"),
        flags: fields.number("flags"),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        attributes: fields.into_attributes(),
    }
}
