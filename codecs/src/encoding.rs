//! Events to lines of bytes.

use schemars::JsonSchema;
use serde::Deserialize;

#[cfg(feature = "otlp")]
pub use crate::otlp::encode as otlp;
use crate::{
    event::{Event, Value},
    json, native, text,
};

/// How events are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Encoding {
    /// One flat JSON object a line: the event's fields, then its metadata.
    #[default]
    Json,
    /// A log's text. An event that has none is written as JSON.
    Text,
    /// Vector's own JSON form, which tells logs, metrics and traces apart.
    NativeJson,
}

/// Writes events as lines. Keep one for many events: it writes a message's metadata only once.
#[derive(Debug, Default)]
pub struct Encoder {
    encoding: Encoding,
    json: json::EventWriter,
}

impl Encoder {
    /// An encoder for this encoding.
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, json: json::EventWriter::default() }
    }

    /// Appends `value` to `out`, as the `json` encoding writes it in an event.
    #[inline]
    pub fn write_json(value: &Value, out: &mut Vec<u8>) {
        json::write_value(value, out);
    }

    /// Appends `event` and a newline to `out`.
    #[inline]
    pub fn encode(&mut self, event: &Event, out: &mut Vec<u8>) {
        match self.encoding {
            Encoding::Json => self.json.write(event, out),
            Encoding::Text => match text::message(event) {
                Some(message) => out.extend_from_slice(&message),
                None => self.json.write(event, out),
            },
            Encoding::NativeJson => native::encode::write(event, &mut self.json, out),
        }
        out.push(b'\n');
    }
}
