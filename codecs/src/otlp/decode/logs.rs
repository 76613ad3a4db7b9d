use super::{ExportReader, common::time};
use crate::{
    decoder::DecodeError,
    event::{Event, Fields, Object, Origin, OtlpTime},
    protobuf_wire::{
        Reader,
        Wire::{Fixed32, Fixed64, Sized, Varint},
    },
};

/// Enough for most records, so that the lists need not grow.
const USUAL_FIELDS: usize = 12;
const USUAL_ATTRIBUTES: usize = 8;

impl ExportReader<'_, '_> {
    pub(super) fn log_record(
        &mut self,
        mut message: Reader,
        origin: &Origin,
    ) -> Result<(), DecodeError> {
        let (mut own_time, mut observed, mut body) = (None, None, None);
        let (mut severity_text, mut event_name) = (None, None);
        let (mut trace_id, mut span_id) = (None, None);
        let (mut severity_number, mut dropped, mut flags) = (0, 0, 0);
        let mut attributes = Vec::new();
        while let Some(field) = message.field()? {
            match field {
                (1, Fixed64(nanos)) => own_time = time(nanos),
                (2, Varint(number)) => severity_number = number as i32,
                (3, Sized(text)) => severity_text = set(text),
                // Early versions had a name here.
                (4, Sized(_)) => self.frame.skip(),
                (5, Sized(any)) => body = Some(self.any_value(any, 0)?),
                (6, Sized(pair)) => {
                    if attributes.is_empty() {
                        attributes = Vec::with_capacity(USUAL_ATTRIBUTES);
                    }
                    self.attribute(pair, &mut attributes, 0)?;
                }
                (7, Varint(count)) => dropped = count as u32,
                (8, Fixed32(bits)) => flags = bits,
                (9, Sized(id)) => trace_id = set(id),
                (10, Sized(id)) => span_id = set(id),
                (11, Fixed64(nanos)) => observed = time(nanos),
                (12, Sized(text)) => event_name = set(text),
                _ => self.frame.other(field, 12, message)?,
            }
        }
        let timestamp = own_time.or(observed);
        // Every field is optional, but a record that says nothing is no evidence of logs.
        self.frame.flaws += usize::from(timestamp.is_none() && body.is_none());

        let mut fields = Fields::with_capacity(USUAL_FIELDS);
        fields.put_some("message", body);
        fields.put_some("event_name", event_name.map(|text| self.frame.text(text)));
        fields.put_some("severity_text", severity_text.map(|text| self.frame.text(text)));
        fields.put_set("severity_number", severity_number);
        fields.put_some("trace_id", trace_id.map(|id| self.id(id)));
        fields.put_some("span_id", span_id.map(|id| self.id(id)));
        fields.put_set("flags", flags);
        fields.put("attributes", self.frame.object(attributes));
        fields.put_set("dropped_attributes_count", dropped);
        origin.add_to(&mut fields);
        fields.put_some("observed_timestamp", observed);
        fields.put_some("timestamp", timestamp);

        let source = if own_time.is_some() { OtlpTime::Own } else { OtlpTime::Observed };
        let metadata = self.frame.events.metadata().clone();
        self.push(Event::from_otlp(fields.finish(), source, metadata), origin, &Object::new())
    }
}

/// The Collector writes empty ids where others leave them out.
#[inline]
fn set(part: Reader) -> Option<Reader> {
    (!part.bytes().is_empty()).then_some(part)
}
