use std::borrow::Cow;

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    trace::v1::{ResourceSpans, ScopeSpans, Span, Status, span},
};
use prost::Message;

use super::{
    Inexpressible,
    added::{Added, add_notes},
    common::{SPAN_ID_DIGITS, TRACE_ID_DIGITS, attributes, id, is_id, time},
    groups::{Groups, ScopeGroup},
    room::{LeftOut, Room},
    unclaimed::UnclaimedFields,
};
use crate::event::{
    Event, Object, Origin, SpanEvent, SpanKind, SpanLink, SpanStatus, StatusCode, Trace, Value,
};

/// Spans, grouped by resource and scope.
#[derive(Debug, Default)]
pub(super) struct Spans(Groups<Span>);

impl Spans {
    pub(super) fn add(
        &mut self,
        event: &Event,
        trace: &Trace,
        added: &mut Added,
        room: &mut Room,
    ) -> Result<(), LeftOut> {
        let trace = match trace.origin {
            Some(_) => Cow::Borrowed(trace),
            None => Cow::Owned(from_vector(trace)?),
        };
        let mut span = to_span(&trace)?;
        added.extend_record(event, &mut span.attributes);
        add_notes(event.note_fields(), &mut span.attributes);
        let scope =
            self.0.scope(trace.origin.as_ref().unwrap_or(&Origin::default()), added, room)?;
        room.take(span.encoded_len())?;
        self.0.records(scope).push(span);
        Ok(())
    }

    pub(super) fn shared_bytes(&self) -> usize {
        self.0.shared_bytes()
    }

    pub(super) fn into_request(self) -> ExportTraceServiceRequest {
        let scope = |ScopeGroup { scope, schema_url, records }| ScopeSpans {
            scope,
            schema_url,
            spans: records,
        };
        let resources = self.0.into_resources().map(|group| ResourceSpans {
            resource: group.resource,
            schema_url: group.schema_url,
            scope_spans: group.scopes.into_iter().map(scope).collect(),
        });
        ExportTraceServiceRequest { resource_spans: resources.collect() }
    }
}

fn to_span(span: &Trace) -> Result<Span, Inexpressible> {
    let own = UnclaimedFields::new(&span.extra).after(span.attributes.clone());
    let status = |status: &SpanStatus| Status {
        message: status.message.to_string(),
        code: status.code as i32,
    };
    Ok(Span {
        trace_id: id("trace_id", &span.trace_id)?,
        span_id: id("span_id", &span.span_id)?,
        trace_state: span.trace_state.to_string(),
        parent_span_id: id("parent_span_id", &span.parent_span_id)?,
        flags: span.flags,
        name: span.name.to_string(),
        kind: span.kind as i32,
        start_time_unix_nano: time(span.start_timestamp)?,
        end_time_unix_nano: time(span.end_timestamp)?,
        attributes: attributes(&own),
        dropped_attributes_count: span.dropped_attributes_count,
        events: span.events.iter().map(to_event).collect::<Result<_, _>>()?,
        dropped_events_count: span.dropped_events_count,
        links: span.links.iter().map(to_link).collect::<Result<_, _>>()?,
        dropped_links_count: span.dropped_links_count,
        status: span.status.as_ref().map(status),
    })
}

fn to_event(event: &SpanEvent) -> Result<span::Event, Inexpressible> {
    Ok(span::Event {
        time_unix_nano: time(event.timestamp)?,
        name: event.name.to_string(),
        attributes: attributes(&event.attributes),
        dropped_attributes_count: event.dropped_attributes_count,
    })
}

fn to_link(link: &SpanLink) -> Result<span::Link, Inexpressible> {
    Ok(span::Link {
        trace_id: id("trace_id", &link.trace_id)?,
        span_id: id("span_id", &link.span_id)?,
        trace_state: link.trace_state.to_string(),
        attributes: attributes(&link.attributes),
        dropped_attributes_count: link.dropped_attributes_count,
        flags: link.flags,
    })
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
    let mut fields = UnclaimedFields::new(&trace.own_fields());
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

fn each<T>(list: &Value, convert: fn(UnclaimedFields) -> T) -> Option<Vec<T>> {
    list.as_array()?
        .iter()
        .map(|item| Some(convert(UnclaimedFields::new(item.as_object()?))))
        .collect()
}

fn status(value: &Value) -> Option<SpanStatus> {
    let mut fields = UnclaimedFields::new(value.as_object()?);
    let code = *StatusCode::ALL.get(fields.number("code") as usize)?;
    let status = SpanStatus { code, message: fields.text("message") };
    fields.into_attributes().is_empty().then_some(status)
}

fn span_event(mut fields: UnclaimedFields) -> SpanEvent {
    SpanEvent {
        name: fields.text("name"),
        timestamp: fields.time("time_unix_nano").or_else(|| fields.time("timestamp")),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        attributes: fields.into_attributes(),
    }
}

fn span_link(mut fields: UnclaimedFields) -> SpanLink {
    SpanLink {
        trace_id: fields.text("trace_id"),
        span_id: fields.text("span_id"),
        trace_state: fields.text("trace_state"),
        flags: fields.number("flags"),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        attributes: fields.into_attributes(),
    }
}
