//! The `json` codec. An object is checked and kept as text, so writing it again is a copy.

use std::cell::Cell;

use bytes::Bytes;

use super::{
    close,
    validator::{Item, Validator},
    with_repairs,
};
use crate::{
    decoder::{DecodeError, Decoder, Events, TextOptions},
    event::{Data, Event, Log, Metadata, Names, Object, Parsed, Text, TimePlace, Value},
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
    fn decode(&self, mut frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        // Nearly every frame is one valid object.
        if frame.starts_with(b"{") && simdutf8::basic::from_utf8(&frame).is_ok() {
            let mut validator = Validator::new(&frame);
            if let Ok(item) = validator.item(&events.metadata().layout, 0)
                && validator.peek_token().is_none()
            {
                frame.truncate(item.range.end);
                return push(frame, &item, events);
            }
        }
        let lossy = self.options.lossy;
        with_repairs(&frame, lossy, events, |text, events| {
            for_each_value(&text.clone().into_bytes(), lossy, events, push)
        })
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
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

/// For a format that is made of JSON objects. `convert` makes the events of each. If it says what is
/// wrong with one, that alone becomes undecodable input.
pub(crate) fn for_each_object(
    format: &'static str,
    frame: &Bytes,
    lossy: bool,
    events: &mut Events,
    convert: impl Fn(Object) -> Result<Vec<Data>, &'static str>,
) -> Result<(), DecodeError> {
    let (is_inexact, before) = (Cell::new(false), events.checkpoint());
    with_repairs(frame, lossy, events, |text, events| {
        for_each_value(&text.clone().into_bytes(), lossy, events, |json, item, events| {
            events.reserve(item.values * size_of::<(Text, Value)>())?;
            let Parsed { value, has_repeats } =
                serde_json::from_slice(&json).map_err(DecodeError::other)?;
            is_inexact.update(|so_far| {
                so_far || has_repeats || has_wide_integer(&String::from_utf8_lossy(&json))
            });
            match value.as_object().cloned().ok_or("expected an object").and_then(&convert) {
                Ok(made) => made.into_iter().try_for_each(|data| events.push(data)),
                Err(cause) => events
                    .push_undecodable(json, DecodeError::syntax(format, item.range.start, cause)),
            }
        })
    })?;
    if is_inexact.get() {
        events.attach_raw(before, frame);
    }
    Ok(())
}

/// Gives `push` one value or each of its elements, and with `lossy` any that follow it.
fn for_each_value(
    text: &Bytes,
    lossy: bool,
    events: &mut Events,
    push: impl Fn(Bytes, &Item, &mut Events) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    let mut validator = Validator::new(text);
    loop {
        let is_array = validator.peek_token() == Some(b'[');
        let named = if is_array { named_elements(text, &mut validator, events)? } else { None };
        if let Some(object) = &named {
            let item = Validator::new(object).item(&events.metadata().layout, 0)?;
            push(object.clone(), &item, events)?;
        }
        let mut more = named.is_none() && (!is_array || validator.open(b']', 0)?);
        while more {
            let item = validator.item(&events.metadata().layout, is_array.into())?;
            push(text.slice(item.range.clone()), &item, events)?;
            more = is_array && validator.next_member(b']')?;
        }
        if !lossy || !validator.has_next_value() {
            return validator.end();
        }
    }
}

/// Steps over the array that comes next and makes an object of it, if its producer names its elements.
fn named_elements(
    text: &[u8],
    validator: &mut Validator,
    events: &Events,
) -> Result<Option<Bytes>, DecodeError> {
    let (mut ahead, mut object) = (*validator, vec![b'{']);
    let mut more = ahead.open(b']', 0)?;
    for name in events.element_names() {
        if !more {
            return Ok(None);
        }
        let element = &text[ahead.item(&events.metadata().layout, 1)?.range];
        object.extend([b"\"", name.as_bytes(), b"\":", element, b","].concat());
        more = ahead.next_member(b']')?;
    }
    if more || events.element_names().is_empty() {
        return Ok(None);
    }
    *validator = ahead;
    close(b'}', &mut object);
    Ok(Some(object.into()))
}

#[inline]
fn push(mut text: Bytes, item: &Item, events: &mut Events) -> Result<(), DecodeError> {
    let mut names = item.names;
    if item.has_line_breaks {
        text = join_lines(&text);
        // The offset of the time has moved.
        names.time = TimePlace::Unsure;
    }
    if !text.starts_with(b"{") {
        // As text, a number keeps every digit, and an array takes no more memory than its bytes.
        text = [br#"{"message":"#, &text[..], b"}"].concat().into();
        names = Names { claims: events.metadata().layout.claim(b"message"), ..Names::default() };
    }
    let log = counted_log(text, item.values, events);
    events.push_event(Event::from_json(log, names, events.metadata().clone()))
}

/// The log of an object's `text`. It is oversized if the message has no room for a tree of its `values`.
#[inline]
pub(super) fn counted_log(text: Bytes, values: usize, events: &mut Events) -> Log {
    match events.allow_tree(values, text.len()) {
        true => Log::from_json(text),
        false => Log::from_oversized_json(text),
    }
}

/// Checks that `text` is one object, and gives `on_member` the JSON of each name and value.
pub(crate) fn for_each_member(
    text: &str,
    mut on_member: impl FnMut(&str, &str) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    let mut validator = Validator::new(text.as_bytes());
    validator.members(|member| on_member(&text[member.name], &text[member.value]))?;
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
