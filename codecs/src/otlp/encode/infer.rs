//! Makes a log record of any producer's fields, by the table of [`loggers`](super::loggers).
//!
//! A field that has found its place in the record is not an attribute too, unless something of it
//! would be lost.

use std::{borrow::Cow, mem};

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValueList, any_value::Value as Any},
    logs::v1::LogRecord,
};

use super::{
    common::{SPAN_ID_DIGITS, TRACE_ID_DIGITS, nanos},
    field::{Field, FieldValue},
    loggers::{Candidate, Role, candidates},
    severity,
};
use crate::event::{
    Timestamp, from_decimal_epoch, from_epoch, is_plausible, local_time, zoned_time,
};

pub(super) struct Inferred<'a> {
    /// It has no body and no attributes.
    pub record: LogRecord,
    pub body: FieldValue<'a>,
    pub attributes: Vec<Field<'a>>,
    /// The service and the host.
    pub resource: [Option<Field<'a>>; 2],
}

/// `received` is the log's time if it states none.
pub(super) fn infer(mut fields: Vec<Field>, received: Timestamp) -> Inferred {
    let found = find_candidates(&fields);
    let body = found.iter().find(|(candidate, place)| {
        candidate.role == Role::Body && matches!(fields[*place].value, FieldValue::Text(_))
    });
    let body = body.map(|(_, place)| *place).or_else(|| position(&fields, "message"));

    let mut roles = Roles::default();
    for &(candidate, place) in found.iter().filter(|(candidate, _)| candidate.role != Role::Body) {
        let value = scalar(&fields[place].value, candidate.inner);
        let fit = value.and_then(|value| roles.offer(candidate.role, value));
        if fit == Some(Fit::Exact) && body.is_some() {
            claim(&mut fields[place], candidate.inner);
        }
    }
    let Roles { mut record, service, host } = roles;
    record.observed_time_unix_nano = nanos(received).unwrap_or_default();
    if record.time_unix_nano == 0 {
        record.time_unix_nano = record.observed_time_unix_nano;
    }
    // Serilog leaves out the level if it is this one.
    if record.severity_text.is_empty() && position(&fields, "@t").is_some() {
        set_severity(&mut record, "Information");
    }

    let body = match body {
        Some(place) => {
            fields[place].is_claimed = true;
            mem::replace(&mut fields[place].value, FieldValue::Other(AnyValue::default()))
        }
        None => {
            Any::KvlistValue(KeyValueList { values: fields.drain(..).map(Into::into).collect() })
                .into()
        }
    };
    fields.retain(|field| !field.is_claimed);
    Inferred { record, body, attributes: fields, resource: [service, host] }
}

/// Each role that a field may have, with the field's place, in the table's order.
fn find_candidates(fields: &[Field]) -> Vec<(&'static Candidate, usize)> {
    let mut found = Vec::with_capacity(12);
    for (place, field) in fields.iter().enumerate() {
        let is_text = matches!(field.value, FieldValue::Text(_));
        for candidate in candidates(&field.name).filter(|it| !is_text || it.inner.is_none()) {
            if candidate.logger.marks.iter().all(|mark| position(fields, mark).is_some()) {
                found.push((candidate, place));
            }
        }
    }
    found.sort_unstable_by_key(|(candidate, _)| candidate.rank);
    found
}

enum Scalar<'a> {
    Text(Cow<'a, str>),
    Int(i64),
    Double(f64),
}

/// The value, or its member named `inner`.
fn scalar<'a>(value: &FieldValue<'a>, inner: Option<&str>) -> Option<Scalar<'a>> {
    let value = match (value, inner) {
        (FieldValue::Text(text), None) => return Some(Scalar::Text(text.clone())),
        (FieldValue::Other(value), None) => value,
        (FieldValue::Other(AnyValue { value: Some(Any::KvlistValue(members)) }), Some(name)) => {
            members.values.iter().find(|member| member.key == name)?.value.as_ref()?
        }
        (_, Some(_)) => return None,
    };
    match value.value.as_ref()? {
        Any::StringValue(text) => Some(Scalar::Text(text.clone().into())),
        Any::IntValue(number) => Some(Scalar::Int(*number)),
        Any::DoubleValue(number) => Some(Scalar::Double(*number)),
        _ => None,
    }
}

/// Takes the field, or its member named `inner`, out of the attributes.
fn claim(field: &mut Field, inner: Option<&str>) {
    field.is_claimed = match (&mut field.value, inner) {
        (FieldValue::Other(AnyValue { value: Some(Any::KvlistValue(members)) }), Some(name)) => {
            members.values.retain(|member| member.key != name);
            members.values.is_empty()
        }
        _ => true,
    };
}

/// The roles that fields have got so far.
#[derive(Default)]
struct Roles<'a> {
    record: LogRecord,
    service: Option<Field<'a>>,
    host: Option<Field<'a>>,
}

#[derive(PartialEq)]
enum Fit {
    /// The record now says all that the field does.
    Exact,
    /// The record has a reading of the field, which therefore stays as it is too.
    Reading,
}

impl<'a> Roles<'a> {
    /// Gives `value` the role, if that is still free and the value suits it.
    fn offer(&mut self, role: Role, value: Scalar<'a>) -> Option<Fit> {
        let record = &mut self.record;
        let lacks_level = record.severity_text.is_empty();
        match (role, value) {
            (_, Scalar::Text(text)) if text.is_empty() => return None,
            (Role::Time, value) if record.time_unix_nano == 0 => {
                let (time, fit) = time(&value)?;
                record.time_unix_nano = nanos(time).filter(|nanos| *nanos != 0)?;
                return Some(fit);
            }
            (Role::Level | Role::PythonLevel, value)
                if lacks_level && let Some(level) = integer(&value) =>
            {
                let name = match role {
                    Role::PythonLevel => severity::name_of_python_number(level),
                    _ => severity::name_of_number(level),
                };
                set_severity(record, name?);
                return Some(Fit::Reading);
            }
            (Role::Level, Scalar::Text(name)) if lacks_level => set_severity(record, &name),
            (Role::Service, Scalar::Text(name)) if self.service.is_none() => {
                self.service = Some(Field::new("service.name", name));
            }
            (Role::Host, Scalar::Text(name)) if self.host.is_none() => {
                self.host = Some(Field::new("host.name", name));
            }
            (Role::TraceId, Scalar::Text(hex)) if record.trace_id.is_empty() => {
                record.trace_id = id(&hex, TRACE_ID_DIGITS)?;
            }
            (Role::SpanId, Scalar::Text(hex)) if record.span_id.is_empty() => {
                record.span_id = id(&hex, SPAN_ID_DIGITS)?;
            }
            _ => return None,
        }
        Some(Fit::Exact)
    }
}

fn set_severity(record: &mut LogRecord, name: &str) {
    (record.severity_number, record.severity_text) = (severity::of_name(name).into(), name.into());
}

fn time(value: &Scalar) -> Option<(Timestamp, Fit)> {
    let time = match value {
        Scalar::Int(count) => from_epoch(*count),
        Scalar::Double(number) => from_decimal_epoch(zmij::Buffer::new().format(*number)),
        Scalar::Text(text) if text.contains(':') => {
            let exact = zoned_time(text).map(|time| (time, Fit::Exact));
            return exact.or_else(|| Some((local_time(text)?, Fit::Reading)));
        }
        Scalar::Text(text) => from_decimal_epoch(text),
    };
    Some((time.filter(is_plausible)?, Fit::Exact))
}

fn integer(value: &Scalar) -> Option<i64> {
    match value {
        Scalar::Int(number) => Some(*number),
        Scalar::Text(text) => text.parse().ok(),
        Scalar::Double(_) => None,
    }
}

fn id(hex: &str, digits: usize) -> Option<Vec<u8>> {
    let id = (hex.len() == digits).then(|| const_hex::decode(hex).ok())??;
    (id.len() * 2 == digits).then_some(id)
}

fn position(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name == name)
}
