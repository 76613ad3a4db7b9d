//! The older header: a time, a host and a tag, any of which a sender may leave out.
//!
//! Only its shape tells a field from the start of the message, so a word in doubt is left there.

use super::{
    SEVERITIES,
    cursor::Cursor,
    header::Header,
    time::Calendar,
    words::{Tag, address, is_host_name},
};
use crate::decoder::DecodeError;

/// What AIX writes before the host, in a line that it passes on.
const FORWARDED: &str = "Message forwarded from ";

/// What syslog daemons write in place of repeated lines, often with no host before it.
const REPEATED: &str = "last message repeated ";

/// HP's ProCurve switches write an event's number with this many digits, before the tag.
const EVENT_NUMBER_DIGITS: usize = 5;

impl<'a> Header<'a> {
    pub(super) fn read_rfc3164(
        &mut self,
        cursor: &mut Cursor<'a>,
        calendar: &Calendar,
    ) -> Result<(), DecodeError> {
        cursor.skip_spaces();
        if self.read_from_timestamp(cursor, calendar)? || self.read_cisco(cursor, calendar) {
            return Ok(());
        }
        if self.priority.is_none() {
            return Err(cursor.error("expected a priority such as <13>, or a timestamp"));
        }
        // Section 4.3.2: with no timestamp, all that follows the priority is the message. Only
        // `app[42]:` is too distinctive to be the start of one.
        let is_certain = |tag: &Tag| tag.has_colon && tag.procid.is_some_and(is_number);
        self.set_tag(cursor.attempt(|cursor| Tag::read(cursor).filter(is_certain)));
        Ok(())
    }

    /// Reads a header that starts with its time. Returns false if no time comes next.
    pub(super) fn read_from_timestamp(
        &mut self,
        cursor: &mut Cursor<'a>,
        calendar: &Calendar,
    ) -> Result<bool, DecodeError> {
        let Some(time) = calendar.read(cursor)? else {
            return Ok(false);
        };
        (self.timestamp, self.timezone) = (Some(time.instant), time.unknown_zone);
        let is_in_doubt = time.may_start_a_message && self.version.is_none();
        if !(is_in_doubt && starts_with_prose(*cursor)) {
            self.read_host_and_tag(cursor);
        }
        Ok(true)
    }

    pub(super) fn read_host_and_tag(&mut self, cursor: &mut Cursor<'a>) {
        cursor.skip_spaces();
        if cursor.rest().starts_with(REPEATED) {
            return;
        }
        let is_forwarded = cursor.rest().starts_with(FORWARDED);
        let mut ahead = *cursor;
        ahead.take(if is_forwarded { FORWARDED.len() } else { 0 });
        self.hostname = match ahead.word() {
            "-" => None,
            word if is_host_name(word) => Some(word),
            word if let Some(address) = address(word) => Some(address),
            word if is_forwarded => Some(word.trim_end_matches(':')),
            _ => return self.set_tag(cursor.attempt(Tag::read)),
        };
        *cursor = ahead;
        cursor.skip_spaces();
        if matches!(cursor.rest().as_bytes(), [b':' | b'-'] | [b':' | b'-', b' ', ..]) {
            // This stands for an empty tag. Cisco's firewalls write their code after it.
            cursor.take(1);
            cursor.skip_spaces();
            return self.set_tag(cursor.attempt(Tag::read_cisco_code));
        }
        let tag = cursor.attempt(Tag::read).or_else(|| {
            let (level, tag) = cursor.attempt(level_and_tag)?;
            self.level = Some(level);
            Some(tag)
        });
        let tag = tag.or_else(|| {
            let (number, tag) = cursor.attempt(event_number_and_tag)?;
            self.msgid = Some(number);
            Some(tag)
        });
        self.set_tag(tag);
    }

    pub(super) fn set_tag(&mut self, tag: Option<Tag<'a>>) {
        if let Some(tag) = tag {
            (self.appname, self.procid) = (Some(tag.appname), tag.procid);
        }
    }
}

/// Whether a word of letters alone comes next, and no tag after it marks it as a host.
fn starts_with_prose(mut cursor: Cursor) -> bool {
    let is_letters = cursor.next_word().chars().all(char::is_alphabetic);
    cursor.skip_spaces();
    is_letters && Tag::read(&mut cursor).is_none()
}

/// F5's devices write `err tmm[7]:`. With no process id, the words could as well start a message.
fn level_and_tag<'a>(cursor: &mut Cursor<'a>) -> Option<(&'a str, Tag<'a>)> {
    let level = Some(cursor.word()).filter(|word| SEVERITIES.contains(word))?;
    cursor.skip_spaces();
    Some((level, Tag::read(cursor).filter(|tag| tag.has_colon && tag.procid.is_some())?))
}

fn event_number_and_tag<'a>(cursor: &mut Cursor<'a>) -> Option<(&'a str, Tag<'a>)> {
    let number = cursor.digits();
    (number.len() == EVENT_NUMBER_DIGITS && cursor.skip_spaces()).then_some(())?;
    Some((number, Tag::read(cursor)?))
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}
