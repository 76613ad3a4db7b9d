//! Google's well-known types, as the JSON mapping gives them.

use bytes::Bytes;
use jiff::SignedDuration;

use super::{
    FORMAT,
    message::{Entries, Reading},
    plan::Message,
    schema_support::instant,
};
use crate::{
    decoder::DecodeError,
    event::{Object, Text, Value, fraction_digits},
};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) enum WellKnown {
    Any,
    Duration,
    FieldMask,
    ListValue,
    Struct,
    Timestamp,
    Value,
    Wrapper,
}

impl WellKnown {
    pub(super) fn named(full_name: &str) -> Option<Self> {
        Some(match full_name.strip_prefix("google.protobuf.")? {
            "Any" => Self::Any,
            "Duration" => Self::Duration,
            "FieldMask" => Self::FieldMask,
            "ListValue" => Self::ListValue,
            "Struct" => Self::Struct,
            "Timestamp" => Self::Timestamp,
            "Value" => Self::Value,
            "BoolValue" | "BytesValue" | "DoubleValue" | "FloatValue" | "Int32Value"
            | "Int64Value" | "StringValue" | "UInt32Value" | "UInt64Value" => Self::Wrapper,
            _ => return None,
        })
    }
}

impl Reading<'_, '_> {
    /// What the message stands for. One that is out of its type's range keeps its plain fields.
    pub(super) fn well_known(
        &mut self,
        kind: WellKnown,
        message: &Message,
        mut entries: Entries,
        depth: usize,
    ) -> Result<Value, DecodeError> {
        let value = match kind {
            WellKnown::Any => self.any(&entries, depth)?,
            WellKnown::Timestamp => timestamp(&entries),
            WellKnown::Duration => duration(&entries),
            WellKnown::FieldMask => field_mask(&entries),
            _ if !entries.is_empty() => entries.pop().map(|(_, only)| only),
            WellKnown::Value => Some(Value::Null),
            WellKnown::ListValue => Some(Value::Array(Vec::new())),
            WellKnown::Struct => None,
            WellKnown::Wrapper => {
                message.fields.first().map(|only| self.zero(only, depth + 1)).transpose()?
            }
        };
        Ok(value.unwrap_or_else(|| Object::from_unique(entries).into()))
    }

    fn any(&mut self, entries: &Entries, depth: usize) -> Result<Option<Value>, DecodeError> {
        let Some(Value::Text(url)) = get(entries, "type_url") else {
            return Ok(None);
        };
        let packed = match get(entries, "value") {
            Some(Value::Bytes(packed)) => packed,
            _ => &Bytes::new(),
        };
        let mut unpacked = vec![(Text::from_static("@type"), url.clone().into())];
        let name = url.rsplit_once('/').map_or(url.as_str(), |(_, name)| name);
        let Some(message) = self.plan.position(name) else {
            unpacked.push((Text::from_static("value"), packed.clone().into()));
            return Ok(Some(Object::from_unique(unpacked).into()));
        };
        let (value, lossy) = Reading::whole(self.plan, message, packed, self.events, depth + 1)
            .map_err(|error| inside_any(name, error))?;
        self.lossy |= lossy;
        match (value, self.plan.messages[message].well_known) {
            (Value::Object(fields), None) if fields.get("@type").is_none() => {
                unpacked.extend(fields.into_entries());
            }
            (value, _) => unpacked.push((Text::from_static("value"), value)),
        }
        Ok(Some(Object::from_unique(unpacked).into()))
    }
}

fn inside_any(name: &str, error: DecodeError) -> DecodeError {
    match error {
        DecodeError::Syntax { offset, cause, .. } => DecodeError::content(
            FORMAT,
            format!("{cause}, at byte {offset} of a `{name}` in an Any"),
        ),
        other => other,
    }
}

fn get<'e>(entries: &'e Entries, wanted: &str) -> Option<&'e Value> {
    entries.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
}

fn seconds_and_nanos(entries: &Entries) -> [i64; 2] {
    ["seconds", "nanos"].map(|name| get(entries, name).and_then(Value::as_i64).unwrap_or(0))
}

fn timestamp(entries: &Entries) -> Option<Value> {
    match seconds_and_nanos(entries) {
        [seconds, nanos @ 0..NANOS_PER_SECOND] => {
            instant(SignedDuration::new(seconds, nanos as i32))
        }
        _ => None,
    }
}

fn duration(entries: &Entries) -> Option<Value> {
    let [seconds, nanos] = seconds_and_nanos(entries);
    if nanos.unsigned_abs() >= NANOS_PER_SECOND as u64 || seconds.signum() * nanos.signum() < 0 {
        return None;
    }
    let sign = if seconds < 0 || nanos < 0 { "-" } else { "" };
    let (whole, fraction) = (seconds.unsigned_abs(), format!("{:09}", nanos.abs()));
    Some(Value::from(match fraction_digits(nanos as i32) {
        0 => format!("{sign}{whole}s"),
        digits => format!("{sign}{whole}.{}s", &fraction[..digits]),
    }))
}

/// The paths stay as the producer wrote them, since camel case cannot always be undone.
fn field_mask(entries: &Entries) -> Option<Value> {
    let paths = get(entries, "paths").and_then(Value::as_array).unwrap_or_default();
    let plain = |path: &&str| !path.is_empty() && !path.contains(',');
    let paths: Option<Vec<_>> = paths.iter().map(|path| path.as_str().filter(plain)).collect();
    Some(paths?.join(",").into())
}
