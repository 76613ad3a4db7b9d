//! Events to and from a host's serde types. They take the forms of the `json` encoding, which is
//! why this is here and not in `event`.

use std::iter;

use serde::{
    Serialize, Serializer,
    de::{DeserializeOwned, IgnoredAny},
    ser::Error,
};

use super::{EventWriter, has_wide_integer, is_wide_integer, write::write_object};
use crate::event::{Data, Event, Log, Metric, Object, Text, Trace, Value};

impl Log {
    /// Reads the log's own fields into a host's type. The message's metadata is not among them.
    ///
    /// A JSON log is read straight from its text, so no digit is lost on the way to a `u128` or a
    /// decimal type. Any other log is read as the `json` encoding writes it, with binary data in
    /// base64 and times in RFC 3339. Input that could not be decoded is an error.
    ///
    /// ```
    /// # use amqp_source_codecs::event::Log;
    /// #[derive(serde::Deserialize)]
    /// struct Line {
    ///     message: String,
    /// }
    /// assert_eq!(Log::from_message("hello").deserialize::<Line>()?.message, "hello");
    /// # Ok::<(), serde_json::Error>(())
    /// ```
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        if let Some(cause) = self.decode_error() {
            return Err(Error::custom(format_args!("the input could not be decoded: {cause}")));
        }
        if let Some(text) = self.json() {
            return serde_json::from_slice(text);
        }
        let mut text = Vec::new();
        write_object(&self.to_fields(), &mut text);
        serde_json::from_slice(&text)
    }

    /// The log's JSON, if a tree of values would be too large or would round an integer.
    fn text_beyond_a_tree(&self) -> Option<&str> {
        let text = str::from_utf8(self.json()?).ok()?;
        (self.is_oversized() || has_wide_integer(text)).then_some(text)
    }
}

/// One flat map of what the `json` encoding writes: the event's fields, and then its metadata.
///
/// An integer beyond 64 bits is text, since few formats can hold one, and any other number with a
/// fraction or exponent is an `f64`. To write JSON, [`Encoder`](crate::encoding::Encoder) is much
/// faster, and leaves a producer's numbers as they were.
impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.as_log().and_then(Log::text_beyond_a_tree).is_none() {
            return self.to_object().serialize(serializer);
        }
        let mut text = Vec::new();
        EventWriter::default().write(self, &mut text);
        JsonText(str::from_utf8(&text).map_err(S::Error::custom)?).serialize(serializer)
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Log(log) => log.serialize(serializer),
            other => other.fields().serialize(serializer),
        }
    }
}

impl Serialize for Log {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.text_beyond_a_tree() {
            Some(text) => JsonText(text).serialize(serializer),
            None => self.to_fields().serialize(serializer),
        }
    }
}

impl Serialize for Metric {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}

impl Serialize for Trace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

/// A time is RFC 3339 text. In a format for people, such as JSON, binary data is base64 text, and
/// `NaN` and the infinities are their names.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_binary = !serializer.is_human_readable();
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Int(number) => serializer.serialize_i64(*number),
            Self::UInt(number) => serializer.serialize_u64(*number),
            Self::Float(number) if is_binary || number.is_finite() => {
                serializer.serialize_f64(*number)
            }
            Self::Bytes(bytes) if is_binary => serializer.serialize_bytes(bytes),
            Self::Text(_) | Self::Float(_) | Self::Bytes(_) | Self::Timestamp(_) => {
                serializer.serialize_str(&self.to_text())
            }
            Self::Array(elements) => serializer.collect_seq(elements),
            Self::Object(object) => object.serialize(serializer),
        }
    }
}

/// One valid JSON value, with no space around it. It is serialized a level at a time.
#[derive(Clone, Copy)]
struct JsonText<'a>(&'a str);

impl JsonText<'_> {
    /// An array's elements, or an object's names and values in turn.
    fn children(self) -> Vec<Self> {
        let mut rest = &self.0[1..self.0.len() - 1];
        Vec::from_iter(iter::from_fn(|| {
            rest = rest.trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            values.next()?.ok()?;
            let child;
            (child, rest) = rest.split_at(values.byte_offset());
            Some(Self(child))
        }))
    }
}

impl Serialize for JsonText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            text if text.starts_with('[') => serializer.collect_seq(self.children()),
            text if text.starts_with('{') => {
                let children = self.children();
                let (members, _) = children.as_chunks::<2>();
                serializer.collect_map(members.iter().map(|[name, value]| (name, value)))
            }
            digits if is_wide_integer(digits) => serializer.serialize_str(digits),
            scalar => serde_json::from_str::<Value>(scalar)
                .map_err(S::Error::custom)?
                .serialize(serializer),
        }
    }
}
