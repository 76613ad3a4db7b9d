//! Finds the time of a log that states it in a field other than `timestamp`.

use jiff::{fmt::rfc2822, tz::TimeZone};

use super::{FieldPath, Object, Timestamp, Value, from_decimal_epoch, from_epoch, is_plausible};

/// The names that loggers use, the first choice first.
pub(crate) const TIME_NAMES: [&str; 4] = ["@timestamp", "@t", "time", "ts"];

/// Text of this length or more is no time, so it is not parsed.
const TOO_LONG: usize = 80;

/// The forms of Ruby and Fluentd, and of web servers' access logs.
const OTHER_FORMS: [&str; 3] = ["%F %T%.f %z", "%F %T%.f %:z", "%d/%b/%Y:%T %z"];

/// Which of a log's fields gives the event its `timestamp`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimestampField {
    /// The first of `@timestamp`, `@t`, `time` and `ts` that holds a date from 2000 to 2099.
    #[default]
    Usual,
    /// This field, if it holds a date.
    Named(FieldPath),
    /// No field does.
    Off,
}

/// The place of `name` in [`TIME_NAMES`].
#[inline]
pub(crate) fn time_rank(name: &[u8]) -> Option<usize> {
    TIME_NAMES.iter().position(|known| known.as_bytes() == name)
}

/// The time under one of the usual names, unless the log has a `timestamp` of its own.
#[inline]
pub(super) fn in_usual_fields(fields: &Object) -> Option<Timestamp> {
    let mut values = [None; TIME_NAMES.len()];
    for (name, value) in fields.entries() {
        match name.as_bytes() {
            b"timestamp" => return None,
            name if let Some(rank) = time_rank(name) => values[rank] = Some(value),
            _ => {}
        }
    }
    values.into_iter().flatten().find_map(|value| time_of_value(value).filter(is_plausible))
}

#[inline]
pub(super) fn time_of_value(value: &Value) -> Option<Timestamp> {
    match value {
        Value::Timestamp(time) => Some(*time),
        Value::Int(count) => from_epoch(*count),
        Value::Float(number) => from_decimal_epoch(zmij::Buffer::new().format(*number)),
        Value::Text(text) => time_of_text(text),
        _ => None,
    }
}

/// Reads a date with a time of day, or a number since 1970.
pub(crate) fn time_of_text(text: &str) -> Option<Timestamp> {
    match text.len() {
        TOO_LONG.. => None,
        _ if text.contains(':') => zoned_time(text).or_else(|| local_time(text)),
        _ => from_decimal_epoch(text),
    }
}

/// Reads a time that states its offset: RFC 3339, RFC 2822, or one of a few loggers' own forms.
pub(crate) fn zoned_time(text: &str) -> Option<Timestamp> {
    let in_form = |form: &&str| Timestamp::strptime(form, text).ok();
    (text.parse().ok())
        .or_else(|| TimeZone::UTC.to_timestamp(text.strip_suffix(" UTC")?.parse().ok()?).ok())
        .or_else(|| OTHER_FORMS.iter().find_map(in_form))
        .or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
}

/// A time that names no zone is taken to be in this machine's, as the `syslog` codec takes it.
pub(crate) fn local_time(text: &str) -> Option<Timestamp> {
    TimeZone::system().to_timestamp(text.parse().ok()?).ok()
}
