//! What MessagePack and CBOR share: building values within the limits, from lengths that a
//! producer declares. Their crates read each value's header. The crates' own trees are not used,
//! since those copy every string and know nothing of a message's memory limit.

use std::borrow::Cow;

use bytes::Bytes;

use super::{DecodeError, Events, MAX_DEPTH, schema_support::Logs};
use crate::event::{Object, Text, Value};

/// Reads the next value, which is inside this many arrays and maps.
pub(crate) type ReadValue = fn(&mut TreeReader, usize) -> Result<Value, DecodeError>;

/// How many items an array or a map has.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    Declared(usize),
    /// The items go on until this byte.
    Until(u8),
}

pub(crate) struct TreeReader<'a, 'e> {
    /// What is left of the frame.
    pub rest: &'a [u8],
    /// Whether the value leaves out or alters anything that the frame says.
    pub lossy: bool,
    format: &'static str,
    frame: &'a Bytes,
    events: &'a mut Events<'e>,
}

impl<'a, 'e> TreeReader<'a, 'e> {
    /// Makes logs of a frame that is one value, or several maps or arrays in a row.
    #[inline]
    pub(crate) fn decode(
        format: &'static str,
        frame: &'a Bytes,
        events: &'a mut Events<'e>,
        read: ReadValue,
    ) -> Result<(), DecodeError> {
        let mut reader = Self { rest: frame, lossy: false, format, frame, events };
        let mut logs = Logs::of(frame);
        loop {
            let start = reader.offset();
            let value = read(&mut reader, 0)?;
            // Only maps and arrays may follow one another, since nearly any text would parse as a
            // run of small numbers.
            let is_alone = start == 0 && reader.rest.is_empty();
            if !is_alone && !matches!(value, Value::Object(_) | Value::Array(_)) {
                let cause = "the frame has several values, and this one is not a map or an array";
                return Err(DecodeError::syntax(format, start, cause));
            }
            logs.push(value, std::mem::take(&mut reader.lossy), reader.events)?;
            if reader.rest.is_empty() {
                return Ok(());
            }
        }
    }

    #[inline]
    pub(crate) fn bytes(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        let (taken, rest) = self.rest.split_at_checked(len).ok_or_else(|| self.cut_short())?;
        self.rest = rest;
        Ok(self.frame.slice_ref(taken))
    }

    #[inline]
    pub(crate) fn text(&mut self, bytes: Bytes) -> Value {
        let (text, raw) = Text::repair(bytes);
        self.lossy |= raw.is_some();
        text.into()
    }

    #[inline]
    pub(crate) fn array(
        &mut self,
        count: Count,
        depth: usize,
        read: ReadValue,
    ) -> Result<Value, DecodeError> {
        let depth = deeper(depth)?;
        self.items(count, |reader| read(reader, depth)).map(Value::Array)
    }

    #[inline]
    pub(crate) fn map(
        &mut self,
        count: Count,
        depth: usize,
        read: ReadValue,
    ) -> Result<Value, DecodeError> {
        let depth = deeper(depth)?;
        let entries =
            self.items(count, |reader| Ok((reader.key(depth, read)?, read(reader, depth)?)))?;
        let written = entries.len();
        let object = Object::from_entries(entries);
        self.lossy |= object.len() < written;
        Ok(object.into())
    }

    /// An object that stands for a value of a type that events do not have.
    #[cold]
    pub(crate) fn stand_in<const N: usize>(
        &mut self,
        fields: [(&'static str, Value); N],
    ) -> Result<Value, DecodeError> {
        self.lossy = true;
        self.events.reserve((N + 1) * size_of::<(Text, Value)>())?;
        let entries = fields.map(|(name, value)| (Text::from_static(name), value));
        Ok(Object::from_unique(entries.into()).into())
    }

    /// Steps over the next byte if it is `byte`.
    pub(crate) fn skip(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    #[cold]
    pub(crate) fn error(&self, cause: impl Into<Cow<'static, str>>) -> DecodeError {
        DecodeError::syntax(self.format, self.offset(), cause)
    }

    #[cold]
    pub(crate) fn cut_short(&self) -> DecodeError {
        self.error("a value is cut short")
    }

    fn offset(&self) -> usize {
        self.frame.len() - self.rest.len()
    }

    #[inline]
    fn key(&mut self, depth: usize, read: ReadValue) -> Result<Text, DecodeError> {
        let start = self.offset();
        let key = match read(self, depth)? {
            Value::Text(text) => return Ok(text),
            // An array or map cannot be a key. Written as text, nested keys would double their
            // escapes at each level.
            Value::Array(_) | Value::Object(_) => {
                let cause = "a map's key is not text, a number or another plain value";
                return Err(DecodeError::syntax(self.format, start, cause));
            }
            Value::Bytes(bytes) => {
                Text::from_utf8(bytes.clone()).unwrap_or_else(|_| Value::Bytes(bytes).to_text())
            }
            other => other.to_text(),
        };
        self.lossy = true;
        Ok(key)
    }

    #[inline]
    fn items<T>(
        &mut self,
        count: Count,
        mut item: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        let mut items = Vec::new();
        match count {
            // Each item takes at least one byte.
            Count::Declared(count) if count > self.rest.len() => return Err(self.cut_short()),
            Count::Declared(count) => {
                self.events.reserve(count.saturating_mul(size_of::<T>()))?;
                items.reserve_exact(count);
                for _ in 0..count {
                    items.push(item(self)?);
                }
            }
            Count::Until(end) => {
                while !self.skip(end) {
                    // A vector that grows by doubling may have room for twice its items.
                    self.events.reserve(2 * size_of::<T>())?;
                    items.push(item(self)?);
                }
                items.shrink_to_fit();
            }
        }
        Ok(items)
    }
}

#[inline]
pub(crate) fn deeper(depth: usize) -> Result<usize, DecodeError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(DecodeError::TooDeep) }
}
