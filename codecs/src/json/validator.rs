//! Checks JSON in one pass and builds nothing. It accepts no more than `serde_json` does, which
//! parses the same text if a host asks for a field.
//!
//! `serde_json` cannot do this job: when it skips a value it checks neither UTF-8, surrogates nor
//! depth, and building the value costs far more than copying its text.

use std::{borrow::Cow, ops::Range};

use crate::{
    decoder::{DecodeError, MAX_DEPTH},
    event::{Layout, Names},
    scan::{Specials, digit_prefix},
};

/// With no exponent, a number shorter than this cannot be too large for an `f64`.
const SURELY_FINITE_DIGITS: usize = 300;

/// A value that makes one event.
pub(super) struct Item {
    pub range: Range<usize>,
    pub names: Names,
    pub has_line_breaks: bool,
    /// How many values it holds at any depth, counting itself.
    pub values: usize,
}

/// Where a member is in the text of its object.
pub(super) struct Member {
    /// This includes the quotes.
    pub name: Range<usize>,
    pub has_escaped_name: bool,
    pub value: Range<usize>,
    /// How many values it holds at any depth, counting its own.
    #[cfg_attr(not(feature = "vrl"), expect(dead_code))]
    pub values: usize,
}

/// Reads text that is known to be UTF-8. What is not inlined takes a copy of it, so that the
/// position stays in a register.
#[derive(Clone, Copy)]
pub(super) struct Validator<'a> {
    text: &'a [u8],
    at: usize,
    saw_line_break: bool,
    /// The members of arrays and objects that have been read.
    members: usize,
    specials: Specials,
}

impl<'a> Validator<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0, saw_line_break: false, members: 0, specials: Specials::default() }
    }

    /// Checks the next value, and notes which names of `layout` it uses itself.
    #[inline(always)]
    pub(super) fn item(&mut self, layout: &Layout, depth: usize) -> Result<Item, DecodeError> {
        let is_object = self.peek_token() == Some(b'{');
        let (start, mut names) = (self.at, Names::default());
        (self.saw_line_break, self.members) = (false, 0);
        if is_object {
            self.object(
                depth,
                #[inline(always)]
                |quoted, escaped, value| {
                    if escaped || layout.may_concern(&quoted[1..quoted.len() - 1]) {
                        note(&mut names, quoted, escaped, value - start, layout);
                    }
                },
            )?;
        } else {
            self.value(depth)?;
        }
        let (has_line_breaks, values) = (self.saw_line_break, self.members + 1);
        Ok(Item { range: start..self.at, names, has_line_breaks, values })
    }

    /// Checks that an object comes next, and gives `on_member` each of its members.
    #[inline]
    pub(super) fn members(
        &mut self,
        mut on_member: impl FnMut(Member) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if self.peek_token() != Some(b'{') {
            return Err(self.expected("an object"));
        }
        let mut more = self.open(b'}', 0)?;
        while more {
            let (name, has_escaped_name) = self.name()?;
            self.peek_token();
            let (start, before) = (self.at, self.members);
            self.value(1)?;
            let (value, values) = (start..self.at, self.members - before + 1);
            on_member(Member { name, has_escaped_name, value, values })?;
            more = self.next_member(b'}')?;
        }
        Ok(())
    }

    /// Checks that only white space is left.
    #[inline(always)]
    pub(super) fn end(&mut self) -> Result<(), DecodeError> {
        match self.peek_token() {
            None => Ok(()),
            Some(_) => Err(self.error(
                "more follows the value; one on each line needs `newline_delimited` framing",
            )),
        }
    }

    /// After a value, whether another one comes next that is plainly apart from it. Only objects
    /// and arrays may share a line, or text such as `2025-10-14` would be three numbers.
    pub(super) fn has_next_value(&mut self) -> bool {
        let is_after_bracket = matches!(self.text[..self.at].last(), Some(b'}' | b']'));
        self.saw_line_break = false;
        let next = self.peek_token();
        next.is_some_and(|next| self.saw_line_break || is_after_bracket && b"{[".contains(&next))
    }

    /// Steps into the array or object that comes next. Returns whether it has a member.
    #[inline(always)]
    pub(super) fn open(&mut self, closing: u8, depth: usize) -> Result<bool, DecodeError> {
        if depth == MAX_DEPTH {
            return Err(self.error(DecodeError::TooDeep.to_string()));
        }
        self.peek_token();
        self.at += 1;
        let is_empty = self.peek_token() == Some(closing);
        self.at += usize::from(is_empty);
        Ok(!is_empty)
    }

    /// Steps over a comma or the closing bracket. Returns whether a member follows.
    #[inline(always)]
    pub(super) fn next_member(&mut self, closing: u8) -> Result<bool, DecodeError> {
        match self.peek_token() {
            Some(byte) if byte == b',' || byte == closing => {
                self.at += 1;
                self.members += 1;
                Ok(byte == b',')
            }
            _ if closing == b']' => Err(self.expected("`,` or `]`")),
            _ => Err(self.expected("`,` or `}`")),
        }
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<(), DecodeError> {
        match self.peek_token() {
            Some(b'"') => self.string().map(drop),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.literal(b"true"),
            Some(b'f') => self.literal(b"false"),
            Some(b'n') => self.literal(b"null"),
            Some(b'{' | b'[') => self.nested(depth).map(|after| *self = after),
            _ => Err(self.expected("a value")),
        }
    }

    /// Gives `on_name` each name with its quotes, whether it has an escape, and the offset after
    /// its colon.
    #[inline(always)]
    fn object(
        &mut self,
        depth: usize,
        mut on_name: impl FnMut(&[u8], bool, usize),
    ) -> Result<(), DecodeError> {
        let mut more = self.open(b'}', depth)?;
        while more {
            let (name, escaped) = self.name()?;
            on_name(&self.text[name], escaped, self.at);
            self.value(depth + 1)?;
            more = self.next_member(b'}')?;
        }
        Ok(())
    }

    /// Steps over a name and its colon. Returns the name's place, and whether it has an escape.
    #[inline(always)]
    fn name(&mut self) -> Result<(Range<usize>, bool), DecodeError> {
        if self.peek_token() != Some(b'"') {
            return Err(self.expected("a name in double quotes"));
        }
        let start = self.at;
        let escaped = self.string()?;
        let name = start..self.at;
        if self.peek_token() != Some(b':') {
            return Err(self.expected("`:`"));
        }
        self.at += 1;
        Ok((name, escaped))
    }

    /// Checks the object or array that comes next, and returns the state after it.
    #[inline(never)]
    fn nested(mut self, depth: usize) -> Result<Self, DecodeError> {
        if self.peek() == Some(b'{') {
            self.object(depth, |_, _, _| {})?;
            return Ok(self);
        }
        let mut more = self.open(b']', depth)?;
        while more {
            self.value(depth + 1)?;
            more = self.next_member(b']')?;
        }
        Ok(self)
    }

    /// Returns whether the string has an escape.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, DecodeError> {
        let mut escaped = false;
        self.at += 1;
        loop {
            self.at = self.specials.next(self.text, self.at);
            match self.peek() {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(escaped);
                }
                Some(b'\\') => self.at += self.escape_length()?,
                Some(_) => return Err(self.error("a control character in a string is not escaped")),
                None => return Err(self.expected("a closing quote")),
            }
            escaped = true;
        }
    }

    fn escape_length(self) -> Result<usize, DecodeError> {
        if let Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') =
            self.text.get(self.at + 1)
        {
            return Ok(2);
        }
        match code_unit(self.text, self.at) {
            None => Err(self.error("an unknown or incomplete escape")),
            Some(0xd800..=0xdbff)
                if matches!(code_unit(self.text, self.at + 6), Some(0xdc00..=0xdfff)) =>
            {
                Ok(12)
            }
            Some(0xd800..=0xdfff) => Err(self.error("half of a surrogate pair")),
            Some(_) => Ok(6),
        }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), DecodeError> {
        let start = self.at;
        self.skip(|byte| byte == b'-');
        if !self.skip(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.skip(|byte| byte == b'.') {
            self.digits()?;
        }
        let has_exponent = self.skip(|byte| matches!(byte, b'e' | b'E'));
        if has_exponent {
            self.skip(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        let number = &self.text[start..self.at];
        if (has_exponent || number.len() >= SURELY_FINITE_DIGITS)
            && serde_json::from_slice::<f64>(number).is_err()
        {
            self.at = start;
            return Err(self.error("the number is out of range"));
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), DecodeError> {
        let count = digit_prefix(&self.text[self.at..]);
        self.at += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(()) }
    }

    #[inline(always)]
    fn literal(&mut self, word: &[u8]) -> Result<(), DecodeError> {
        if !self.text[self.at..].starts_with(word) {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(())
    }

    /// Steps over the next byte if it is `wanted`.
    #[inline(always)]
    fn skip(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        let found = self.peek().is_some_and(wanted);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    /// Steps over white space, and looks at what follows.
    #[inline(always)]
    pub(super) fn peek_token(&mut self) -> Option<u8> {
        loop {
            match self.peek() {
                token @ Some(b'!'..) => return token,
                Some(b' ' | b'\t') => {}
                Some(b'\n' | b'\r') => self.saw_line_break = true,
                other => return other,
            }
            self.at += 1;
        }
    }

    #[cold]
    fn expected(self, what: &str) -> DecodeError {
        let ending = if self.peek().is_none() { ", but the text ends" } else { "" };
        self.error(format!("expected {what}{ending}"))
    }

    #[cold]
    fn error(self, cause: impl Into<Cow<'static, str>>) -> DecodeError {
        DecodeError::syntax("JSON", self.at, cause)
    }
}

/// The number in a `\uXXXX` escape at `at`.
pub(super) fn code_unit(text: &[u8], at: usize) -> Option<u32> {
    let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
}

/// The text of a string that has been checked.
#[cold]
pub(super) fn unescape(quoted: &[u8]) -> String {
    serde_json::from_slice(quoted).unwrap_or_default()
}

#[inline(never)]
fn note(names: &mut Names, quoted: &[u8], escaped: bool, value: usize, layout: &Layout) {
    let unescaped = escaped.then(|| unescape(quoted));
    let name = unescaped.as_ref().map_or(&quoted[1..quoted.len() - 1], String::as_bytes);
    names.note(name, value, layout);
}
