//! Makes a log record of any producer's fields, by what the log means.
//!
//! A field that has found its place in the record is not an attribute too, unless something of it
//! would be lost.

use std::mem;

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValueList, any_value::Value as Any},
    logs::v1::LogRecord,
};

use super::{
    common::nanos,
    field::{Field, FieldValue},
};
use crate::event::{Candidate, Found, LogPart, Meaning, Timestamp};

pub(super) struct Record<'a> {
    /// It has no body and no attributes.
    pub record: LogRecord,
    pub body: FieldValue<'a>,
    pub attributes: Vec<Field<'a>>,
    /// The service and the host.
    pub resource: [Option<Field<'a>>; 2],
}

impl<'a> Record<'a> {
    pub(super) fn new(
        mut fields: Vec<Field<'a>>,
        meaning: &Meaning<'a>,
        received: Timestamp,
    ) -> Self {
        let body = match meaning.find_text(LogPart::Message) {
            Some(text) => Some(FieldValue::Text(take(text, &mut fields))),
            None => fields.iter_mut().find(|field| field.name == "message").map(|field| {
                field.is_claimed = true;
                mem::replace(&mut field.value, FieldValue::Other(AnyValue::default()))
            }),
        };
        // A log with no text keeps all its fields, as its body.
        let open = if body.is_some() { &mut fields[..] } else { &mut [] };

        let observed_time_unix_nano = nanos(received).unwrap_or_default();
        let time = meaning.find_time();
        let time = nanos(time.value).filter(|nanos| *nanos != 0).inspect(|_| _ = take(time, open));
        let level = meaning.find_level().map(|level| take(level, open));
        let mut text = |part| meaning.find_text(part).map(|text| take(text, open));
        let mut id =
            |part| text(part).and_then(|hex| const_hex::decode(&*hex).ok()).unwrap_or_default();
        let record = LogRecord {
            time_unix_nano: time.unwrap_or(observed_time_unix_nano),
            observed_time_unix_nano,
            severity_number: level.as_ref().map_or(0, |level| level.number.into()),
            severity_text: level.map(|level| level.name.into()).unwrap_or_default(),
            trace_id: id(LogPart::TraceId),
            span_id: id(LogPart::SpanId),
            ..LogRecord::default()
        };
        let resource = [("service.name", LogPart::Service), ("host.name", LogPart::Host)]
            .map(|(name, part)| text(part).map(|text| Field::new(name, text)));

        fields.retain(|field| !field.is_claimed);
        let body = body.unwrap_or_else(|| {
            let values = fields.drain(..).map(Into::into).collect();
            Any::KvlistValue(KeyValueList { values }).into()
        });
        Self { record, body, attributes: fields, resource }
    }
}

/// Takes the field that the value is from out of the attributes. A name that repeats is an array
/// there, and stays.
#[inline]
fn take<T>(Found { value, field }: Found<T>, fields: &mut [Field]) -> T {
    let is_array = |value: &AnyValue| matches!(value.value, Some(Any::ArrayValue(_)));
    if let Some(Candidate { name, member, .. }) = field
        && let Some(field) = fields.iter_mut().find(|field| field.name == name.as_str())
    {
        field.is_claimed |= match (&mut field.value, member) {
            (
                FieldValue::Other(AnyValue { value: Some(Any::KvlistValue(members)) }),
                Some(name),
            ) => {
                members
                    .values
                    .retain(|it| *name != *it.key || it.value.as_ref().is_some_and(is_array));
                members.values.is_empty()
            }
            (FieldValue::Other(value), None) => !is_array(value),
            (_, member) => member.is_none(),
        };
    }
    value
}
