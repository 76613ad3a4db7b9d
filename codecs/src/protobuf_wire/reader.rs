//! Reads Protocol Buffers' wire format, for the codecs that are built on it.

use crate::decoder::DecodeError;

/// A cursor over one message. Errors give positions in the whole frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    /// The position in the frame of the end of `rest`.
    end: usize,
}

/// A field's value, by its wire type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    #[cfg_attr(not(any(feature = "otlp", feature = "protobuf")), expect(dead_code))]
    Fixed32(u32),
    /// A string, bytes, a message or a packed list.
    Sized(Reader<'a>),
    GroupStart,
    GroupEnd,
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(frame: &'a [u8]) -> Self {
        Self { rest: frame, end: frame.len() }
    }

    /// What is left to read.
    #[inline]
    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.rest
    }

    /// The position in the frame.
    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    /// The next field's number and value.
    #[inline(always)]
    pub(crate) fn field(&mut self) -> Result<Option<(u32, Wire<'a>)>, DecodeError> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let start = *self;
        let Ok(tag @ 8..) = u32::try_from(self.varint()?) else {
            return Err(start.error("a field number is out of range"));
        };
        let value = match tag & 7 {
            0 => Wire::Varint(self.varint()?),
            1 => Wire::Fixed64(u64::from_le_bytes(self.fixed()?)),
            2 => Wire::Sized(self.sized()?),
            3 => Wire::GroupStart,
            4 => Wire::GroupEnd,
            5 => Wire::Fixed32(u32::from_le_bytes(self.fixed()?)),
            _ => return Err(start.error("an unknown wire type")),
        };
        Ok(Some((tag >> 3, value)))
    }

    #[inline(always)]
    pub(crate) fn varint(&mut self) -> Result<u64, DecodeError> {
        let mut value = 0;
        for (index, &byte) in self.rest.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 && (index < 9 || byte < 2) {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        Err(self.error("a varint is cut short or too long"))
    }

    #[inline]
    pub(crate) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) =
            self.rest.split_first_chunk().ok_or_else(|| self.error("a number is cut short"))?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn sized(&mut self) -> Result<Self, DecodeError> {
        let length = usize::try_from(self.varint()?).unwrap_or(usize::MAX);
        let (inner, rest) = self
            .rest
            .split_at_checked(length)
            .ok_or_else(|| self.error("a field is longer than its message"))?;
        self.rest = rest;
        Ok(Self { rest: inner, end: self.offset() })
    }

    #[cold]
    pub(crate) fn error(&self, cause: &'static str) -> DecodeError {
        DecodeError::syntax("protobuf", self.offset(), cause)
    }
}
