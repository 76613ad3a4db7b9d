//! Makes a log record of any producer's fields, by the table of [`loggers`](super::loggers).
//!
//! A field that has found its place in the record is not an attribute too, unless something of it
//! would be lost.

use std::cmp::Reverse;

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, KeyValueList, any_value::Value as Any},
    logs::v1::LogRecord,
};

use super::{
    common::{SPAN_ID_DIGITS, TRACE_ID_DIGITS, is_id, nanos, pair},
    loggers::{Candidate, Role, candidates},
    severity,
};
use crate::event::{
    Timestamp, from_decimal_epoch, from_epoch, is_plausible, local_time, zoned_time,
};

/// The record, and the attributes of its resource. `received` is its time if it states none.
pub(super) fn infer(mut fields: Vec<KeyValue>, received: Timestamp) -> (LogRecord, Vec<KeyValue>) {
    let found = find_candidates(&fields);
    let body = found.iter().find(|found| {
        found.candidate.role == Role::Body
            && matches!(found.value(&fields), Some(Any::StringValue(_)))
    });
    let body = body.map(|found| found.position).or_else(|| position(&fields, "message"));

    let mut inferred = Inferred::default();
    let mut used = Vec::with_capacity(found.len());
    for found in &found {
        let fit =
            found.value(&fields).and_then(|value| inferred.offer(found.candidate.role, value));
        used.extend(
            fit.filter(|fit| *fit == Fit::Exact).map(|_| (found.position, found.candidate.inner)),
        );
    }
    let Inferred { mut record, service, host } = inferred;
    record.observed_time_unix_nano = nanos(received).unwrap_or_default();
    if record.time_unix_nano == 0 {
        record.time_unix_nano = record.observed_time_unix_nano;
    }
    // Serilog leaves out the level if it is this one.
    if record.severity_text.is_empty() && position(&fields, "@t").is_some() {
        set_severity(&mut record, "Information");
    }

    if let Some(body) = body {
        record.body = fields[body].value.take();
        used.push((body, None));
        remove(&mut fields, used);
        record.attributes = fields;
    } else {
        record.body =
            Some(AnyValue { value: Some(Any::KvlistValue(KeyValueList { values: fields })) });
    }
    let resource = [("service.name", service), ("host.name", host)].into_iter();
    let resource = resource.filter_map(|(name, value)| Some(pair(name, Any::StringValue(value?))));
    (record, resource.collect())
}

/// A field whose name is in the table.
struct Found {
    candidate: &'static Candidate,
    position: usize,
}

impl Found {
    fn value<'a>(&self, fields: &'a [KeyValue]) -> Option<&'a Any> {
        match (value(&fields[self.position])?, self.candidate.inner) {
            (value, None) => Some(value),
            (Any::KvlistValue(KeyValueList { values }), Some(name)) => {
                value(&values[position(values, name)?])
            }
            (_, Some(_)) => None,
        }
    }
}

/// In the table's order.
fn find_candidates(fields: &[KeyValue]) -> Vec<Found> {
    let mut found = Vec::with_capacity(12);
    for (place, field) in fields.iter().enumerate() {
        for candidate in candidates(&field.key) {
            if candidate.logger.marks.iter().all(|mark| position(fields, mark).is_some()) {
                found.push(Found { candidate, position: place });
            }
        }
    }
    found.sort_unstable_by_key(|found| found.candidate.rank);
    found
}

#[derive(Default)]
struct Inferred {
    record: LogRecord,
    service: Option<String>,
    host: Option<String>,
}

#[derive(PartialEq)]
enum Fit {
    /// The record now says all that the field does.
    Exact,
    /// The record has a reading of the field, which therefore stays as it is too.
    Reading,
}

impl Inferred {
    /// Gives `value` the role, if that is still free and the value suits it.
    fn offer(&mut self, role: Role, value: &Any) -> Option<Fit> {
        let record = &mut self.record;
        let lacks_level = record.severity_text.is_empty();
        match (role, value) {
            (_, Any::StringValue(text)) if text.is_empty() => return None,
            (Role::Time, _) if record.time_unix_nano == 0 => {
                let (time, fit) = time(value)?;
                record.time_unix_nano = nanos(time).filter(|nanos| *nanos != 0)?;
                return Some(fit);
            }
            (Role::Level | Role::PythonLevel, _)
                if lacks_level && let Some(level) = integer(value) =>
            {
                let name = match role {
                    Role::PythonLevel => severity::name_of_python_number(level),
                    _ => severity::name_of_number(level),
                };
                set_severity(record, name?);
                return Some(Fit::Reading);
            }
            (Role::Level, Any::StringValue(name)) if lacks_level => set_severity(record, name),
            (Role::Service, Any::StringValue(name)) if self.service.is_none() => {
                self.service = Some(name.clone());
            }
            (Role::Host, Any::StringValue(name)) if self.host.is_none() => {
                self.host = Some(name.clone());
            }
            (Role::TraceId, Any::StringValue(hex)) if record.trace_id.is_empty() => {
                record.trace_id = id(hex, TRACE_ID_DIGITS)?;
            }
            (Role::SpanId, Any::StringValue(hex)) if record.span_id.is_empty() => {
                record.span_id = id(hex, SPAN_ID_DIGITS)?;
            }
            _ => return None,
        }
        Some(Fit::Exact)
    }
}

fn set_severity(record: &mut LogRecord, name: &str) {
    (record.severity_number, record.severity_text) = (severity::of_name(name).into(), name.into());
}

fn time(value: &Any) -> Option<(Timestamp, Fit)> {
    let time = match value {
        Any::IntValue(count) => from_epoch(*count),
        Any::DoubleValue(number) => from_decimal_epoch(zmij::Buffer::new().format(*number)),
        Any::StringValue(text) if text.contains(':') => {
            let exact = zoned_time(text).map(|time| (time, Fit::Exact));
            return exact.or_else(|| Some((local_time(text)?, Fit::Reading)));
        }
        Any::StringValue(text) => from_decimal_epoch(text),
        _ => None,
    };
    Some((time.filter(is_plausible)?, Fit::Exact))
}

fn integer(value: &Any) -> Option<i64> {
    match value {
        Any::IntValue(number) => Some(*number),
        Any::StringValue(text) => text.parse().ok(),
        _ => None,
    }
}

fn id(hex: &str, digits: usize) -> Option<Vec<u8>> {
    is_id(hex, digits).then(|| const_hex::decode(hex).ok())?
}

/// Takes out each field at a position, or the one of that name inside it.
fn remove(fields: &mut Vec<KeyValue>, mut used: Vec<(usize, Option<&str>)>) {
    used.sort_unstable_by_key(|(position, _)| Reverse(*position));
    let mut index = 0;
    fields.retain_mut(|field| {
        let here = index;
        index += 1;
        let mut is_left = true;
        while let Some((_, inner)) = used.pop_if(|(position, _)| *position == here) {
            is_left = match (inner, field.value.as_mut().and_then(|any| any.value.as_mut())) {
                (Some(name), Some(Any::KvlistValue(KeyValueList { values }))) => {
                    values.retain(|member| member.key != name);
                    !values.is_empty()
                }
                _ => false,
            };
        }
        is_left
    });
}

fn position(fields: &[KeyValue], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.key == name)
}

fn value(field: &KeyValue) -> Option<&Any> {
    field.value.as_ref()?.value.as_ref()
}
