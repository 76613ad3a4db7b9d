//! `[id name="value"]`. What is not well formed is left for the message, so nothing is dropped.

use std::collections::HashMap;

use super::{FIELDS, cursor::Cursor};
use crate::{
    decoder::{DecodeError, Events},
    event::{Borrowed, Members, Text, Value},
};

/// Up to this many names, comparing each pair is quicker than hashing them.
const FEW_NAMES: usize = 16;

type Entry<'a> = (&'a str, Borrowed<'a>);

/// Adds an object to `fields` for each element that comes next.
#[inline]
pub(super) fn read<'a>(
    cursor: &mut Cursor<'a>,
    is_rfc5424: bool,
    text: &Text,
    fields: &mut Members<'a>,
    events: &mut Events,
) -> Result<(), DecodeError> {
    cursor.skip_spaces();
    if is_rfc5424 && matches!(cursor.rest().as_bytes(), [b'-'] | [b'-', b' ' | b'\t', ..]) {
        cursor.take(1);
        return Ok(());
    }
    let first = fields.len();
    let mut ahead = *cursor;
    while ahead.eat(b'[').is_some() {
        let id = ahead.take_before(*b"]= \t\n\r\x0c");
        let mut parameters = Vec::new();
        while let Some(parameter) = ahead.attempt(parameter) {
            events.reserve(size_of::<Entry>())?;
            parameters.push(parameter);
        }
        ahead.skip_spaces();
        // In RFC 3164 text, a bare `[word]` is far more often a log level or a thread's name.
        if id.is_empty() || ahead.eat(b']').is_none() || (parameters.is_empty() && !is_rfc5424) {
            break;
        }
        events.reserve(size_of::<Entry>())?;
        gather_repeats(&mut parameters, 0, text);
        let id = FIELDS.iter().find(|(field, _)| *field == id).map_or(id, |(_, renamed)| renamed);
        fields.push((id, Borrowed::Object(parameters)));
        *cursor = ahead;
    }
    gather_repeats(fields, first, text);
    Ok(())
}

#[inline]
fn parameter<'a>(cursor: &mut Cursor<'a>) -> Option<Entry<'a>> {
    cursor.skip_spaces();
    let name = cursor.take_before(*b"=]\"");
    if name.is_empty() {
        return None;
    }
    cursor.eat(b'=')?;
    cursor.skip_spaces();
    cursor.eat(b'"')?;
    let plain = cursor.take_before(*b"\"\\");
    let value = match cursor.eat(b'"') {
        Some(()) => Borrowed::Text(plain),
        None => Borrowed::owned(unescape(plain.into(), cursor)?),
    };
    Some((name, value))
}

/// Reads the rest of a value. Section 6.3.3: a backslash before any other character is itself.
fn unescape(mut value: String, cursor: &mut Cursor) -> Option<String> {
    while cursor.eat(b'\\').is_some() {
        let is_escape = matches!(cursor.peek(), Some(b'"' | b'\\' | b']'));
        value += if is_escape { cursor.take(1) } else { "\\" };
        value += cursor.take_before(*b"\"\\");
    }
    cursor.eat(b'"').map(|()| value)
}

/// From `first` on, makes one array of the values of a name that repeats, as RFC 5424 allows.
#[inline]
fn gather_repeats(entries: &mut Members, first: usize, text: &Text) {
    let own = &entries[first..];
    let repeats = |index: usize| own[..index].iter().any(|(name, _)| *name == own[index].0);
    if own.len() <= FEW_NAMES && !(1..own.len()).any(repeats) {
        return;
    }
    let mut positions = HashMap::new();
    for (name, value) in entries.split_off(first) {
        let position = *positions.entry(name).or_insert(entries.len());
        match entries.get_mut(position) {
            None => entries.push((name, value)),
            Some((_, Borrowed::Owned(Value::Array(values)))) => values.push(value.to_value(text)),
            Some((_, earlier)) => {
                *earlier = Borrowed::owned(vec![earlier.to_value(text), value.to_value(text)])
            }
        }
    }
}
