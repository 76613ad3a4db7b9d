//! Repairs what loggers write and RFC 8259 forbids: NaN and Infinity, half of a surrogate pair, a
//! raw control character in a string, and a NUL at the end.
//!
//! Valid JSON never comes here. A repair is checked again in full, so it cannot let bad JSON pass.

use std::{borrow::Cow, ops::Range};

use bytes::Bytes;

use super::validator::code_unit;
use crate::{
    decoder::{DecodeError, Events},
    event::Text,
    scan::plain_prefix,
};

/// Gives `decode` the frame as text. If that has a syntax error and `lossy` is set, `decode` gets
/// a repair of it next, and the events carry the exact frame.
pub(crate) fn with_repairs(
    frame: &Bytes,
    lossy: bool,
    events: &mut Events,
    decode: impl Fn(&Text, &mut Events) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    events.with_text(frame.clone(), lossy, |text, events| {
        let before = events.checkpoint();
        match decode(&text, events) {
            Err(DecodeError::Syntax { .. }) if lossy && Repairs::of(&text).next().is_some() => {}
            result => return result,
        }
        events.roll_back(before);
        let repaired = repair(&text, events)?;
        decode(&repaired, events).map_err(|error| locate_in_original(error, &text))?;
        events.attach_raw(before, frame);
        Ok(())
    })
}

fn repair(text: &str, events: &mut Events) -> Result<Text, DecodeError> {
    let length =
        Repairs::of(text).fold(text.len(), |length, (old, new)| length + new.len() - old.len());
    events.reserve(length)?;
    let (mut repaired, mut copied) = (String::with_capacity(length), 0);
    for (old, new) in Repairs::of(text) {
        repaired.extend([&text[copied..old.start], &new]);
        copied = old.end;
    }
    repaired += &text[copied..];
    Ok(repaired.into())
}

/// Turns an error's offset in the repaired text into the offset in `original`.
fn locate_in_original(mut error: DecodeError, original: &str) -> DecodeError {
    if let DecodeError::Syntax { offset, .. } = &mut error {
        for (old, new) in Repairs::of(original) {
            if *offset <= old.start {
                break;
            }
            *offset = (*offset + old.len()).saturating_sub(new.len()).max(old.start);
        }
    }
    error
}

/// The places in a text that need repair, in order, each with what replaces it.
struct Repairs<'a> {
    text: &'a [u8],
    at: usize,
    is_in_string: bool,
    /// Where the NULs and white space at the end of the text start.
    padding: usize,
}

type Repair = (Range<usize>, Cow<'static, str>);

impl<'a> Repairs<'a> {
    fn of(text: &'a str) -> Self {
        let padding = text.trim_end_matches(['\0', ' ', '\t', '\r', '\n']).len();
        Self { text: text.as_bytes(), at: 0, is_in_string: false, padding }
    }

    /// Returns the length of what comes next in a string, and its replacement if it needs one.
    fn step_in_string(rest: &[u8]) -> (usize, Option<Cow<'static, str>>) {
        match (rest, code_unit(rest, 0)) {
            ([control @ ..0x20, ..], _) => (1, Some(format!("\\u{control:04x}").into())),
            (_, Some(0xd800..=0xdbff)) if matches!(code_unit(rest, 6), Some(0xdc00..=0xdfff)) => {
                (12, None)
            }
            (_, Some(0xd800..=0xdfff)) => (6, Some("\\ufffd".into())),
            ([b'\\', ..], _) => (2, None),
            _ => (plain_prefix(rest), None),
        }
    }

    /// The same between strings.
    fn step_outside(&self, rest: &[u8]) -> (usize, Option<Cow<'static, str>>) {
        let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let (word, after) = rest.split_at(rest.iter().take_while(is_in_word).count());
        match word {
            [] if rest[0] == 0 && self.at >= self.padding => (1, Some(" ".into())),
            [] => (1, None),
            _ => {
                let is_value = |_: &&str| !after.trim_ascii_start().starts_with(b":");
                (word.len(), non_finite(word).filter(is_value).map(Cow::from))
            }
        }
    }
}

impl Iterator for Repairs<'_> {
    type Item = Repair;

    fn next(&mut self) -> Option<Repair> {
        while let Some(rest @ [first, ..]) = self.text.get(self.at..) {
            let (length, replacement) = match first {
                b'"' => {
                    self.is_in_string = !self.is_in_string;
                    (1, None)
                }
                _ if self.is_in_string => Self::step_in_string(rest),
                _ => self.step_outside(rest),
            };
            self.at += length;
            if let Some(replacement) = replacement {
                return Some((self.at - length..self.at, replacement));
            }
        }
        None
    }
}

/// The string that the `json` encoding writes for the float that `word` names.
fn non_finite(word: &[u8]) -> Option<&'static str> {
    let name = word.strip_prefix(b"-").or(word.strip_prefix(b"+")).unwrap_or(word);
    let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
    match (is("NaN"), is("Infinity") || is("Inf"), word.starts_with(b"-")) {
        (true, ..) => Some("\"NaN\""),
        (_, true, false) => Some("\"Infinity\""),
        (_, true, true) => Some("\"-Infinity\""),
        _ => None,
    }
}
