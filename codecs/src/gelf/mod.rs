//! The `gelf` codec: Graylog's log format, versions 1.0 and 1.1.
//!
//! It makes the same repairs as the `json` codec, and by default takes any object with
//! `short_message` or `message`. A repeated name keeps its last value, and an integer beyond 64
//! bits inside an array or object is rounded. Both add `raw_base64`.
//!
//! # Differences from Vector
//!
//! | Here | In Vector | Why |
//! | --- | --- | --- |
//! | `relaxed` is the default, and needs no `version` or `host`. | `strict` is the default, and both need them. | Real senders break these rules. |
//! | `1700000000.123` is exactly `.123`. | It is `.122999808`. | The digits are read with no float. |
//! | `_id` is kept. Beside `short_message`, a `message` field becomes `_message`. | `_id` is dropped, and `message` replaces the short message. | Nothing is lost. |
//! | Under `relaxed`, a `timestamp` or `level` of another type is kept as it is. | It is an error. | The rest of the log is good. |
//! | An additional field's integer beyond 64 bits is text. | It is rounded to a float. | Every digit is kept. |

mod strict;

use std::collections::HashSet;

use amqp_source_framing::inflate_gelf;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    decoder::{DecodeError, Decoder, Events},
    event::{Event, Log, Metadata, Object, Parsed, Text, Value, from_decimal_epoch},
    json,
};

/// Standard fields that a message may leave out, or set to null to the same effect.
const OPTIONAL_FIELDS: [&str; 6] =
    ["full_message", "timestamp", "level", "facility", "line", "file"];

/// How a chunk of a longer message begins.
const CHUNK_MAGIC: &[u8] = b"\x1e\x0f";

/// Options of the `gelf` codec.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GelfOptions {
    /// Repair text that is not UTF-8 or not quite JSON, and keep the exact frame in `raw_base64`.
    /// If false, such a frame is undecodable.
    #[schemars(extend("default" = true))]
    pub lossy: bool,
    /// How closely a message must follow the specification. Default: `relaxed`.
    pub validation: GelfValidation,
}

/// How closely a GELF message must follow the specification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GelfValidation {
    /// Any JSON object with a `short_message` or a `message`.
    #[default]
    Relaxed,
    /// Only version 1.1, with a `host`. Additional fields start with `_`, and are text or numbers.
    Strict,
}

impl Default for GelfOptions {
    fn default() -> Self {
        Self { lossy: true, validation: GelfValidation::Relaxed }
    }
}

/// The `gelf` codec: a frame is one log, whose `message` is the frame's `short_message`.
#[derive(Clone, Debug, Default)]
pub struct GelfDecoder {
    options: GelfOptions,
}

impl GelfDecoder {
    /// A decoder with these options.
    pub fn new(options: &GelfOptions) -> Self {
        Self { options: options.clone() }
    }
}

impl Decoder for GelfDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        if frame.starts_with(CHUNK_MAGIC) {
            let cause = "this is one chunk of a message; set `framing.method` to `chunked_gelf`";
            return Err(DecodeError::content("GELF", cause));
        }
        json::with_repairs(&frame, self.options.lossy, events, |text, events| {
            let mut lossy = false;
            let entries = read_entries(text, &mut lossy, events)?;
            let given = entries.len();
            let fields = Object::from_entries(entries);
            lossy |= fields.len() < given;
            if self.options.validation == GelfValidation::Strict {
                strict::check(&fields)?;
            }
            let mut event = Event::new(name_the_message(fields)?, events.metadata().clone());
            event.is_from_gelf = true;
            if lossy {
                event.set_raw(frame.clone());
            }
            events.push_event(event)
        })
    }

    fn decompress(&self, body: Bytes, limit: usize) -> Result<Bytes, DecodeError> {
        inflate_gelf(body, limit).map_err(DecodeError::other)
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}

fn read_entries(
    text: &Text,
    lossy: &mut bool,
    events: &mut Events,
) -> Result<Vec<(Text, Value)>, DecodeError> {
    // Over TCP, each message ends in a NUL, and some senders keep it on any transport.
    let object = text.trim_end_matches(|last: char| last == '\0' || last.is_ascii_whitespace());
    let mut fields = Vec::new();
    json::for_each_member(object, |name, literal| {
        let is_nested = literal.starts_with(['[', '{']);
        // In a tree, two bytes of text such as `0,` make a whole value.
        let tree = if is_nested { literal.len() / 2 * size_of::<Value>() } else { 0 };
        events.reserve(size_of::<(Text, Value)>() + tree)?;
        let name = read_value(name, text, lossy)?.to_text();
        let instant = (name == "timestamp").then(|| from_decimal_epoch(literal.trim_matches('"')));
        let value = match instant.flatten() {
            Some(instant) => instant.into(),
            None => read_value(literal, text, lossy)?,
        };
        if !matches!(value, Value::Null) || !OPTIONAL_FIELDS.contains(&name.as_str()) {
            fields.push((name, value));
        }
        Ok(())
    })?;
    Ok(fields)
}

/// The value of `literal`, which is valid JSON and a part of `text`. Sets `lossy` if it is not exact.
fn read_value(literal: &str, text: &Text, lossy: &mut bool) -> Result<Value, DecodeError> {
    if literal.starts_with('"') && !literal.contains('\\') {
        return Ok(text.slice_ref(&literal[1..literal.len() - 1]).into());
    }
    if json::is_wide_integer(literal) {
        return Ok(text.slice_ref(literal).into());
    }
    let Parsed { value, has_repeats } =
        serde_json::from_str(literal).map_err(DecodeError::other)?;
    *lossy |= has_repeats || (literal.starts_with(['[', '{']) && json::has_wide_integer(literal));
    Ok(value)
}

/// Renames `short_message` to `message`. A field that had that name gets an underscore in front.
fn name_the_message(mut fields: Object) -> Result<Log, DecodeError> {
    let Some(message) = fields.remove("short_message") else {
        let missing = || DecodeError::content("GELF", "`short_message` is missing");
        return fields.get("message").is_some().then(|| fields.into()).ok_or_else(missing);
    };
    let mut entries = fields.into_entries();
    if let Some(position) = entries.iter().position(|(name, _)| name == "message") {
        let taken: HashSet<&str> = entries.iter().map(|(name, _)| name.as_str()).collect();
        let mut name = String::from("_message");
        while taken.contains(name.as_str()) {
            name.insert(0, '_');
        }
        entries[position].0 = name.into();
    }
    entries.insert(0, (Text::from_static("message"), message));
    Ok(Object::from_unique(entries).into())
}
