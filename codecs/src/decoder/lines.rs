//! What the formats with one record on each line share.

use std::borrow::Cow;

use super::{DecodeError, Events};
use crate::event::{Text, Value};

/// A line of a frame, without the white space around it.
pub(crate) struct Line<'a> {
    pub text: &'a str,
    frame: &'a Text,
    format: &'static str,
}

/// Gives `read` each line that is not blank. One that it cannot read becomes undecodable input.
pub(crate) fn for_each_line<'a>(
    format: &'static str,
    frame: &'a Text,
    events: &mut Events,
    mut read: impl FnMut(&Line<'a>, &mut Events) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    for text in frame.lines().map(str::trim_ascii).filter(|line| !line.is_empty()) {
        match read(&Line { text, frame, format }, events) {
            Err(error) if !error.is_message_limit() => {
                events.push_undecodable(frame.slice_ref(text).into_bytes(), error)?;
            }
            result => result?,
        }
    }
    Ok(())
}

impl<'a> Line<'a> {
    /// An error at the start of `part`, which is a part of the line.
    pub(crate) fn error(&self, part: &str, cause: &'static str) -> DecodeError {
        DecodeError::syntax(self.format, part.as_ptr().addr() - self.frame.as_ptr().addr(), cause)
    }

    /// The empty part at the line's end, for an error about what is missing.
    pub(crate) fn end(&self) -> &'a str {
        &self.text[self.text.len()..]
    }

    /// Shares a part of the line, with no copy.
    pub(crate) fn share(&self, part: impl Into<Cow<'a, str>>) -> Text {
        match part.into() {
            Cow::Borrowed(part) => self.frame.slice_ref(part),
            Cow::Owned(text) => text.into(),
        }
    }

    /// An integer if the word is one, and otherwise a float, which may be NaN or infinite.
    pub(crate) fn number(&self, word: &str) -> Result<Value, DecodeError> {
        let integer =
            word.parse::<i64>().map(Value::from).or_else(|_| word.parse::<u64>().map(Value::from));
        integer
            .or_else(|_| word.parse().map(Value::Float))
            .map_err(|_| self.error(word, "expected a number"))
    }

    /// Splits the content of the double quotes that `rest` starts with from what follows them.
    pub(crate) fn quoted(&self, rest: &'a str) -> Result<(Text, &'a str), DecodeError> {
        let inside =
            rest.strip_prefix('"').ok_or_else(|| self.error(rest, "expected a double quote"))?;
        let (mut content, mut characters) = (Cow::Borrowed(""), inside.char_indices());
        while let Some((at, character)) = characters.next() {
            match (character, &mut content) {
                ('"', _) => {
                    return Ok((
                        self.share(if at == 0 { inside[..0].into() } else { content }),
                        &inside[at + 1..],
                    ));
                }
                ('\\', _) => match characters.next() {
                    Some((_, 'n')) => content.to_mut().push('\n'),
                    Some((_, plain @ ('"' | '\\'))) => content.to_mut().push(plain),
                    other => {
                        content.to_mut().extend(['\\'].into_iter().chain(other.map(|(_, it)| it)))
                    }
                },
                (_, Cow::Borrowed(plain)) => *plain = &inside[..at + character.len_utf8()],
                (_, Cow::Owned(unescaped)) => unescaped.push(character),
            }
        }
        Err(self.error(rest, "the quote is not closed"))
    }
}
