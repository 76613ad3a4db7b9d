use super::{ExportReader, FORMAT, common::time};
use crate::{
    decoder::DecodeError,
    event::{
        Event, Object, Origin, SpanEvent, SpanKind, SpanLink, SpanStatus, StatusCode, Text, Trace,
    },
    protobuf_wire::{
        Reader,
        Wire::{Fixed32, Fixed64, Sized, Varint},
    },
};

impl ExportReader<'_, '_> {
    pub(super) fn span(&mut self, record: Reader, origin: &Origin) -> Result<(), DecodeError> {
        let mut span = Trace { origin: Some(origin.clone()), ..Trace::default() };
        let (mut message, mut attributes) = (record, Vec::new());
        while let Some(field) = message.field()? {
            match field {
                (1, Sized(id)) => span.trace_id = self.sized_id(id, "trace_id", 16)?,
                (2, Sized(id)) => span.span_id = self.sized_id(id, "span_id", 8)?,
                (3, Sized(text)) => span.trace_state = self.frame.text(text),
                (4, Sized(id)) => span.parent_span_id = self.id(id),
                (5, Sized(text)) => span.name = self.frame.text(text),
                (6, Varint(kind)) => span.kind = self.frame.variant(&SpanKind::ALL, kind),
                (7, Fixed64(nanos)) => span.start_timestamp = time(nanos),
                (8, Fixed64(nanos)) => span.end_timestamp = time(nanos),
                (9, Sized(pair)) => self.attribute(pair, &mut attributes, 0)?,
                (10, Varint(count)) => span.dropped_attributes_count = count as u32,
                (11, Sized(event)) => {
                    let event = self.span_event(event)?;
                    self.frame.append(&mut span.events, event)?;
                }
                (12, Varint(count)) => span.dropped_events_count = count as u32,
                (13, Sized(link)) => {
                    let link = self.span_link(link)?;
                    self.frame.append(&mut span.links, link)?;
                }
                (14, Varint(count)) => span.dropped_links_count = count as u32,
                (15, Sized(status)) => span.status = Some(self.span_status(status)?),
                (16, Fixed32(bits)) => span.flags = bits,
                _ => self.frame.other(field, 16, message)?,
            }
        }
        span.attributes = self.frame.object(attributes);
        let has_ids = !span.trace_id.is_empty() && !span.span_id.is_empty();
        if !has_ids && span.start_timestamp.or(span.end_timestamp).is_none() {
            self.unmarked(record, "a span has neither ids nor times")?;
        }
        let event = Event::new(span, self.frame.events.metadata().clone());
        self.push(event, origin, &Object::new())
    }

    /// A metric has its name and description where a span has these ids, so their size matters.
    fn sized_id(&mut self, id: Reader, name: &str, size: usize) -> Result<Text, DecodeError> {
        let found = id.bytes().len();
        if found != 0 && found != size {
            let cause = format!("a span's `{name}` has {found} bytes, not {size}");
            return Err(DecodeError::content(FORMAT, cause));
        }
        Ok(self.id(id))
    }

    fn span_event(&mut self, mut message: Reader) -> Result<SpanEvent, DecodeError> {
        let (mut event, mut attributes) = (SpanEvent::default(), Vec::new());
        while let Some(field) = message.field()? {
            match field {
                (1, Fixed64(nanos)) => event.timestamp = time(nanos),
                (2, Sized(text)) => event.name = self.frame.text(text),
                (3, Sized(pair)) => self.attribute(pair, &mut attributes, 0)?,
                (4, Varint(count)) => event.dropped_attributes_count = count as u32,
                _ => self.frame.other(field, 4, message)?,
            }
        }
        Ok(SpanEvent { attributes: self.frame.object(attributes), ..event })
    }

    fn span_link(&mut self, mut message: Reader) -> Result<SpanLink, DecodeError> {
        let (mut link, mut attributes) = (SpanLink::default(), Vec::new());
        while let Some(field) = message.field()? {
            match field {
                (1, Sized(id)) => link.trace_id = self.id(id),
                (2, Sized(id)) => link.span_id = self.id(id),
                (3, Sized(text)) => link.trace_state = self.frame.text(text),
                (4, Sized(pair)) => self.attribute(pair, &mut attributes, 0)?,
                (5, Varint(count)) => link.dropped_attributes_count = count as u32,
                (6, Fixed32(bits)) => link.flags = bits,
                _ => self.frame.other(field, 6, message)?,
            }
        }
        Ok(SpanLink { attributes: self.frame.object(attributes), ..link })
    }

    fn span_status(&mut self, mut message: Reader) -> Result<SpanStatus, DecodeError> {
        let mut status = SpanStatus::default();
        while let Some(field) = message.field()? {
            match field {
                // Early versions had another code here.
                (1, Varint(_)) => self.frame.skip(),
                (2, Sized(text)) => status.message = self.frame.text(text),
                (3, Varint(code)) => status.code = self.frame.variant(&StatusCode::ALL, code),
                _ => self.frame.other(field, 3, message)?,
            }
        }
        Ok(status)
    }
}
