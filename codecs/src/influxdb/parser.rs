//! Reads lines: `measurement,tag=value field=1.5,other="text" 1700000000000000000`.

use std::borrow::Cow;

use bytes::Bytes;

use crate::{
    decoder::{DecodeError, Events},
    event::{EpochUnit, Object, Text, Timestamp, Value},
};

/// What a backslash escapes in a measurement, and in a key or a tag's value. Before anything
/// else it is itself, since Telegraf writes `C:\temp` as it is.
const MEASUREMENT_ESCAPES: &[u8] = b", ";
const KEY_ESCAPES: &[u8] = b", =";
const STRING_ESCAPES: &[u8] = b"\"\\";

pub(super) struct Line<'a> {
    pub measurement: Cow<'a, str>,
    pub tags: Object,
    pub fields: Vec<(Cow<'a, str>, Value)>,
    pub timestamp: Option<Timestamp>,
}

pub(super) struct Parser<'a> {
    text: &'a Text,
    at: usize,
    line_start: usize,
    precision: Option<EpochUnit>,
    /// The unit that the message's header names.
    labelled: Option<EpochUnit>,
    /// Whether the line is being read again, with backslashes that may end a tag's value.
    is_second_reading: bool,
}

impl<'a> Parser<'a> {
    pub(super) fn new(
        text: &'a Text,
        precision: Option<EpochUnit>,
        labelled: Option<EpochUnit>,
    ) -> Self {
        Self { text, at: 0, line_start: 0, precision, labelled, is_second_reading: false }
    }

    /// Steps past blank lines and comments. Returns whether a line follows.
    pub(super) fn find_line(&mut self) -> bool {
        loop {
            self.at = self.text.len() - self.rest().trim_ascii_start().len();
            self.line_start = self.at;
            match self.peek() {
                Some(b'#') => self.at = self.line_end(),
                next => return next.is_some(),
            }
        }
    }

    /// A tag's value cannot end in a backslash, yet Windows drives such as `C:\` are sent that way.
    /// So a line that cannot be read by the rules is read again with that allowed.
    pub(super) fn line(&mut self, events: &mut Events) -> Result<Line<'a>, DecodeError> {
        self.read_line(events).or_else(|error| {
            let mut again = Self { at: self.line_start, is_second_reading: true, ..*self };
            let line = again.read_line(events).map_err(|_| error)?;
            self.at = again.at;
            Ok(line)
        })
    }

    fn read_line(&mut self, events: &mut Events) -> Result<Line<'a>, DecodeError> {
        let measurement = self.word(MEASUREMENT_ESCAPES, b", ", "expected a measurement")?;
        let tags = self.tags(events)?;
        self.skip_spaces();
        let mut fields = Vec::with_capacity(8);
        loop {
            let key = self.key("expected a field, such as `value=1`")?;
            events.reserve(size_of::<(Cow<str>, Value)>())?;
            fields.push((key, self.value()?));
            if !self.eat(b',') {
                break;
            }
        }
        let timestamp = self.timestamp()?;
        self.skip_spaces();
        if !matches!(self.peek(), None | Some(b'\n')) {
            return Err(self.error("more follows the timestamp"));
        }
        Ok(Line { measurement, tags, fields, timestamp })
    }

    /// After an error, steps to the end of the line, and returns all of it.
    pub(super) fn skip_line(&mut self) -> Bytes {
        self.at = self.line_end();
        let line = &self.text[self.line_start..self.at];
        self.text.slice_ref(line.strip_suffix('\r').unwrap_or(line)).into_bytes()
    }

    fn tags(&mut self, events: &mut Events) -> Result<Object, DecodeError> {
        let mut tags = Vec::new();
        while self.eat(b',') {
            let key = self.key("expected a tag, such as `host=a`")?;
            let value = self.tag_value()?;
            events.reserve(size_of::<(Text, Value)>())?;
            tags.push((self.share(key), self.share(value).into()));
        }
        let given = tags.len();
        let tags = Object::from_entries(tags);
        if tags.len() < given { Err(self.error("a tag is given twice")) } else { Ok(tags) }
    }

    fn tag_value(&mut self) -> Result<Cow<'a, str>, DecodeError> {
        let start = self.at;
        let value = self.word(KEY_ESCAPES, b", ", "a tag has no value")?;
        let written = &self.text[start..self.at];
        let may_end_early = matches!(value, Cow::Owned(_));
        let end = may_end_early.then(|| final_backslash(written, self.is_second_reading));
        let Some(length) = end.flatten() else {
            return Ok(value);
        };
        self.at = start + length;
        Ok(unescape(&written[..length], KEY_ESCAPES))
    }

    fn key(&mut self, expected: &'static str) -> Result<Cow<'a, str>, DecodeError> {
        let key = self.word(KEY_ESCAPES, KEY_ESCAPES, expected)?;
        if self.eat(b'=') { Ok(key) } else { Err(self.error(expected)) }
    }

    fn value(&mut self) -> Result<Value, DecodeError> {
        if self.peek() == Some(b'"') {
            return self.string();
        }
        let token = self.token();
        let value = match token {
            "t" | "T" | "true" | "True" | "TRUE" => Some(Value::Float(1.0)),
            "f" | "F" | "false" | "False" | "FALSE" => Some(Value::Float(0.0)),
            _ => match (token.strip_suffix('i'), token.strip_suffix('u')) {
                (Some(digits), _) => digits.parse::<i64>().ok().map(Value::from),
                (_, Some(digits)) => digits.parse::<u64>().ok().map(Value::from),
                _ => token.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from),
            },
        };
        let cause = "a field's value is not a 64-bit number, a boolean or a quoted string";
        let value = value.ok_or_else(|| self.error(cause))?;
        self.at += token.len();
        Ok(value)
    }

    /// On an error the position stays at the opening quote: if the closing one is missing, the
    /// lines that seemed to be in the string are lines of their own.
    fn string(&mut self) -> Result<Value, DecodeError> {
        let inside = &self.text[self.at + 1..];
        let mut length = 0;
        while let Some(&byte) = inside.as_bytes().get(length).filter(|byte| **byte != b'"') {
            length += if byte == b'\\' { 2 } else { 1 };
        }
        match inside.as_bytes().get(length..) {
            Some([b'"'] | [b'"', b',' | b' ' | b'\t' | b'\r' | b'\n', ..]) => self.at += length + 2,
            _ => return Err(self.error("a string has no closing quote at the end of its field")),
        }
        Ok(self.share(unescape(&inside[..length], STRING_ESCAPES)).into())
    }

    fn timestamp(&mut self) -> Result<Option<Timestamp>, DecodeError> {
        self.skip_spaces();
        let token = self.token();
        if token.is_empty() {
            return Ok(None);
        }
        let count = token.parse().map_err(|_| self.error("expected a whole number as the time"))?;
        // Telegraf before 1.2 labels its nanoseconds as seconds, which would be no date.
        let labelled = self.labelled.filter(|unit| unit.instant(count).is_some());
        let timestamp = self.precision.or(labelled).unwrap_or(EpochUnit::of(count)).instant(count);
        let timestamp =
            timestamp.ok_or_else(|| self.error("the time is too large for `precision`"))?;
        self.at += token.len();
        Ok(Some(timestamp))
    }

    /// Reads up to the line's end, or one of `ends` that has no backslash before it.
    #[inline(always)]
    fn word(
        &mut self,
        escapes: &[u8],
        ends: &[u8],
        if_empty: &'static str,
    ) -> Result<Cow<'a, str>, DecodeError> {
        let (rest, mut previous) = (self.rest(), 0);
        let length = rest.bytes().position(|byte| {
            let is_escaped = std::mem::replace(&mut previous, byte) == b'\\';
            byte == b'\n' || (!is_escaped && ends.contains(&byte))
        });
        let word = &rest[..length.unwrap_or(rest.len())];
        self.at += word.len();
        if word.is_empty() { Err(self.error(if_empty)) } else { Ok(unescape(word, escapes)) }
    }

    /// What stands before the next comma or white space.
    fn token(&self) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| byte == b',' || byte.is_ascii_whitespace());
        &rest[..length.unwrap_or(rest.len())]
    }

    fn share(&self, part: Cow<str>) -> Text {
        match part {
            Cow::Borrowed(slice) => self.text.slice_ref(slice),
            Cow::Owned(unescaped) => unescaped.into(),
        }
    }

    fn skip_spaces(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t' | b'\r')) {
            self.at += 1;
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn line_end(&self) -> usize {
        self.rest().find('\n').map_or(self.text.len(), |length| self.at + length)
    }

    fn error(&self, cause: &'static str) -> DecodeError {
        DecodeError::syntax("Influx line protocol", self.at, cause)
    }
}

/// The length of the tag's value in `written`, if a backslash there ends it and escapes nothing.
///
/// That is so if `name=` follows the comma or space after it, since a writer that escapes those
/// also escapes `=`. Not all do, so the first reading takes only a drive, such as `C:\`, for this.
fn final_backslash(written: &str, is_second_reading: bool) -> Option<usize> {
    let bytes = written.as_bytes();
    let is_bare_equals = |at: &usize| bytes[*at] == b'=' && bytes[at - 1] != b'\\';
    let equals = (1..bytes.len()).find(is_bare_equals)?;
    let end = written[..equals].rfind([',', ' '])?;
    let is_on_drive = matches!(bytes, [drive, b':', b'\\', ..] if drive.is_ascii_alphabetic());
    (is_on_drive || is_second_reading).then_some(end)
}

fn unescape<'a>(text: &'a str, escapes: &[u8]) -> Cow<'a, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut characters = text.chars().peekable();
    let is_escape = |next: &char| u8::try_from(*next).is_ok_and(|byte| escapes.contains(&byte));
    let unescaped = std::iter::from_fn(|| match characters.next()? {
        '\\' => characters.next_if(is_escape).or(Some('\\')),
        other => Some(other),
    });
    unescaped.collect()
}
