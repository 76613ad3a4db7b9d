//! Avro's primitive encodings.

use bytes::Bytes;

use super::FORMAT;
use crate::decoder::DecodeError;

/// A position in a frame, or in a block of a container.
#[derive(Debug)]
pub(super) struct Cursor<'a> {
    whole: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn new(whole: &'a Bytes, start: usize) -> Self {
        Self { whole, rest: &whole[start..] }
    }

    #[inline]
    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub(super) fn offset(&self) -> usize {
        self.whole.len() - self.rest.len()
    }

    #[inline(always)]
    pub(super) fn long(&mut self) -> Result<i64, DecodeError> {
        let mut zigzag = 0;
        for (index, &byte) in self.rest.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 && (index < 9 || byte < 2) {
                self.rest = &self.rest[index + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(self.error("an integer is cut short or too long"))
    }

    /// A length, or a position in an enum or a union.
    #[inline(always)]
    pub(super) fn size(&mut self) -> Result<usize, DecodeError> {
        usize::try_from(self.long()?).map_err(|_| self.error("a length or an index is negative"))
    }

    /// The branch of a union that the next value has.
    #[inline]
    pub(super) fn branch<'c, T>(&mut self, branches: &'c [T]) -> Result<&'c T, DecodeError> {
        branches.get(self.size()?).ok_or_else(|| self.error("no such union branch"))
    }

    #[inline]
    pub(super) fn symbol<'c, T>(&mut self, symbols: &'c [T]) -> Result<&'c T, DecodeError> {
        symbols.get(self.size()?).ok_or_else(|| self.error("no such enum symbol"))
    }

    /// The number of items in the next block of an array or a map. The last block has none.
    pub(super) fn block_count(&mut self) -> Result<usize, DecodeError> {
        let count = self.long()?;
        if count < 0 {
            // The block's size in bytes, for readers that skip it.
            self.size()?;
        }
        Ok(usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX))
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(|| self.cut_short())?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    pub(super) fn fixed(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        let start = self.offset();
        self.rest = self.rest.get(len..).ok_or_else(|| self.cut_short())?;
        Ok(self.whole.slice(start..start + len))
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self) -> Result<Bytes, DecodeError> {
        let len = self.size()?;
        self.fixed(len)
    }

    #[inline]
    pub(super) fn skip(&mut self, len: usize) -> Result<(), DecodeError> {
        self.rest = self.rest.get(len..).ok_or_else(|| self.cut_short())?;
        Ok(())
    }

    /// Checks that all has been read.
    #[inline]
    pub(super) fn end(&self) -> Result<(), DecodeError> {
        if self.rest.is_empty() {
            return Ok(());
        }
        Err(self.error("bytes are left over, so this was written with another schema"))
    }

    #[cold]
    pub(super) fn cut_short(&self) -> DecodeError {
        self.error("a value runs past the end")
    }

    #[cold]
    pub(super) fn error(&self, cause: &'static str) -> DecodeError {
        DecodeError::syntax(FORMAT, self.offset(), cause)
    }
}
