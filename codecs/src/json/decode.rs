//! The `json` codec. An object is checked and kept as text, so writing it again is a copy.

use bytes::Bytes;

use super::validator::{Item, Validator};
use crate::{
    decoder::{DecodeError, Decoder, Events, TextOptions},
    event::{Event, Log},
};

/// The `json` codec: an object is a log, an array is one for each element, and any other value
/// is a log's `message`.
#[derive(Clone, Debug, Default)]
pub struct JsonDecoder {
    options: TextOptions,
}

impl JsonDecoder {
    /// A decoder with these options.
    pub fn new(options: TextOptions) -> Self {
        Self { options }
    }
}

impl Decoder for JsonDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        if frame.starts_with(b"{") && simdutf8::basic::from_utf8(&frame).is_ok() {
            return decode_value(frame, events);
        }
        events.with_text(frame, self.options.lossy, |text, events| {
            let text = text.into_bytes();
            match Validator::new(&text).peek_token() {
                Some(b'[') => decode_array(&text, events),
                _ => decode_value(text, events),
            }
        })
    }
}

impl DecodeError {
    /// An error of `serde_json`, which tells deep nesting from other faults only by its text.
    #[cold]
    pub(crate) fn from_json(format: &'static str, error: &serde_json::Error) -> Self {
        match error.to_string() {
            cause if cause.starts_with("recursion limit") => Self::TooDeep,
            cause => Self::content(format, cause),
        }
    }
}

#[inline]
fn decode_value(mut text: Bytes, events: &mut Events) -> Result<(), DecodeError> {
    let mut validator = Validator::new(&text);
    let item = validator.item(&events.metadata().layout, 0)?;
    validator.end()?;
    if item.range.len() < text.len() {
        text = text.slice(item.range.clone());
    }
    push(text, &item, events)
}

fn decode_array(text: &Bytes, events: &mut Events) -> Result<(), DecodeError> {
    let mut validator = Validator::new(text);
    let mut more = validator.open(b']', 0)?;
    while more {
        let item = validator.item(&events.metadata().layout, 1)?;
        push(text.slice(item.range.clone()), &item, events)?;
        more = validator.next_member(b']')?;
    }
    validator.end()
}

#[inline]
fn push(mut text: Bytes, item: &Item, events: &mut Events) -> Result<(), DecodeError> {
    let mut claims = item.claims;
    if item.has_line_breaks {
        text = join_lines(&text);
    }
    if !text.starts_with(b"{") {
        // As text, a number keeps every digit, and an array takes no more memory than its bytes.
        text = [br#"{"message":"#, &text[..], b"}"].concat().into();
        claims = events.metadata().layout.claim(b"message");
    }
    let log = match events.allow_tree(item.values, text.len()) {
        true => Log::from_json(text),
        false => Log::from_oversized_json(text),
    };
    events.push_event(Event::from_json(log, claims, events.metadata().clone()))
}

/// Checks that `text` is one object, and gives `on_member` the JSON of each name and value.
pub(crate) fn for_each_member(
    text: &str,
    mut on_member: impl FnMut(&str, &str) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    let mut validator = Validator::new(text.as_bytes());
    validator.members(|name, value| on_member(&text[name], &text[value]))?;
    validator.end()
}

/// Whether `json` may have an integer beyond 64 bits, which a tree of values would round.
pub(crate) fn has_wide_integer(json: &str) -> bool {
    json.split([',', ':', '[', ']', '}']).map(str::trim_ascii).any(is_wide_integer)
}

pub(crate) fn is_wide_integer(literal: &str) -> bool {
    let digits = literal.strip_prefix('-').unwrap_or(literal);
    let fits = || literal.parse::<i64>().is_ok() || literal.parse::<u64>().is_ok();
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) && !fits()
}

/// Puts valid JSON on one line. No string has a raw line break, so those are all between tokens.
fn join_lines(text: &[u8]) -> Bytes {
    let lines = text.split(|byte| matches!(byte, b'\n' | b'\r'));
    lines.flat_map(<[u8]>::trim_ascii).copied().collect()
}
