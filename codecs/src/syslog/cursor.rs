use crate::{decoder::DecodeError, scan::prefix_without};

/// A place in a line. A copy of it is a place to come back to.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    rest: &'a str,
    /// The offset of the line's end in the frame.
    end: usize,
}

impl<'a> Cursor<'a> {
    /// Leaves out the white space around `text`, and the NUL that some senders end it with.
    #[inline]
    pub(super) fn new(text: &'a str) -> Self {
        let line = text.trim_end_matches(|last: char| last == '\0' || last.is_ascii_whitespace());
        Self { rest: line.trim_ascii_start(), end: line.len() }
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a str {
        self.rest
    }

    #[inline]
    pub(super) fn peek(&self) -> Option<u8> {
        self.rest.bytes().next()
    }

    #[inline]
    pub(super) fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    /// Takes what comes before the first byte for which `ends` holds. So that no character is
    /// split, `ends` must treat all bytes outside ASCII alike.
    #[inline]
    pub(super) fn take_until(&mut self, ends: impl Fn(u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().position(ends).unwrap_or(self.rest.len()))
    }

    /// Takes what comes before the first of `stops`, which are ASCII.
    #[inline(always)]
    pub(super) fn take_before<const N: usize>(&mut self, stops: [u8; N]) -> &'a str {
        self.take(prefix_without(self.rest.as_bytes(), stops))
    }

    #[inline]
    pub(super) fn word(&mut self) -> &'a str {
        self.take_before(*b" \t\n\r\x0c")
    }

    #[inline]
    pub(super) fn next_word(&mut self) -> &'a str {
        self.skip_spaces();
        self.word()
    }

    #[inline]
    pub(super) fn is_at_word_end(&self) -> bool {
        self.peek().is_none_or(|byte| byte.is_ascii_whitespace())
    }

    /// Whether the word ends here, or has only a colon left.
    pub(super) fn is_at_field_end(mut self) -> bool {
        self.eat(b':');
        self.is_at_word_end()
    }

    #[inline]
    pub(super) fn digits(&mut self) -> &'a str {
        self.take_until(|byte| !byte.is_ascii_digit())
    }

    /// Steps over `wanted`, which is ASCII, if it comes next.
    #[inline]
    pub(super) fn eat(&mut self, wanted: u8) -> Option<()> {
        (self.peek() == Some(wanted)).then(|| self.rest = &self.rest[1..])
    }

    /// Returns whether there were any.
    #[inline]
    pub(super) fn skip_spaces(&mut self) -> bool {
        !self.take_until(|byte| byte != b' ' && byte != b'\t').is_empty()
    }

    /// Runs `read`, and stays in place if it finds nothing.
    #[inline]
    pub(super) fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let found = read(&mut ahead)?;
        *self = ahead;
        Some(found)
    }

    #[cold]
    pub(super) fn error(&self, cause: &'static str) -> DecodeError {
        DecodeError::syntax("syslog", self.end - self.rest.len(), cause)
    }
}
