use super::{FACILITIES, SEVERITIES, cursor::Cursor, time::Calendar};
use crate::{decoder::DecodeError, event::Timestamp};

/// What comes before a line's structured data and message.
#[derive(Default)]
pub(super) struct Header<'a> {
    pub priority: Option<usize>,
    /// Only RFC 5424 has one.
    pub version: Option<u32>,
    pub timestamp: Option<Timestamp>,
    pub hostname: Option<&'a str>,
    pub appname: Option<&'a str>,
    pub procid: Option<&'a str>,
    pub msgid: Option<&'a str>,
}

impl<'a> Header<'a> {
    #[inline]
    pub(super) fn read(cursor: &mut Cursor<'a>, calendar: &Calendar) -> Result<Self, DecodeError> {
        let mut header = Self { priority: priority(cursor)?, ..Self::default() };
        header.version = cursor.attempt(version);
        match header.version {
            Some(_) => header.read_rfc5424(cursor, calendar)?,
            None => header.read_rfc3164(cursor, calendar)?,
        }
        Ok(header)
    }

    #[inline]
    fn read_rfc5424(
        &mut self,
        cursor: &mut Cursor<'a>,
        calendar: &Calendar,
    ) -> Result<(), DecodeError> {
        let start = *cursor;
        if let Some(word) = unless_nil(cursor.word()) {
            let invalid = || start.error("expected a time such as 2025-01-02T03:04:05Z, or `-`");
            self.timestamp = Some(calendar.rfc3339(word).ok_or_else(invalid)?);
        }
        let mut field = |missing| {
            cursor.skip_spaces();
            match cursor.word() {
                "" => Err(cursor.error(missing)),
                word => Ok(unless_nil(word)),
            }
        };
        self.hostname = field("expected a host name, or `-`")?;
        self.appname = field("expected an application's name, or `-`")?;
        self.procid = field("expected a process id, or `-`")?;
        self.msgid = field("expected a message id, or `-`")?;
        Ok(())
    }

    fn read_rfc3164(
        &mut self,
        cursor: &mut Cursor<'a>,
        calendar: &Calendar,
    ) -> Result<(), DecodeError> {
        cursor.skip_spaces();
        self.timestamp = calendar.read_rfc3164(cursor)?;
        match (self.timestamp, self.priority) {
            (Some(_), _) => self.read_host_and_tag(cursor),
            // Section 4.3.2: with no timestamp, all that follows the priority is the message.
            (None, Some(_)) => {}
            (None, None) => {
                return Err(cursor.error("expected a priority such as <13>, or a timestamp"));
            }
        }
        Ok(())
    }

    /// A lone word is the host, unless it has the form `app[pid]` or is Cisco's `%ASA-6-302013`.
    fn read_host_and_tag(&mut self, cursor: &mut Cursor<'a>) {
        cursor.skip_spaces();
        let first = cursor.word();
        let (first, ends_header) = first.strip_suffix(':').map_or((first, false), |it| (it, true));
        if let Some((appname, procid)) = split_tag(first) {
            (self.appname, self.procid) = (Some(appname), Some(procid));
        } else if first.starts_with('%') {
            self.appname = Some(first);
        } else {
            self.hostname = unless_nil(first);
            if !ends_header {
                cursor.skip_spaces();
                let tag = cursor.take_until(|byte| byte == b':' || byte.is_ascii_whitespace());
                (self.appname, self.procid) = match split_tag(tag) {
                    Some((appname, procid)) => (Some(appname), Some(procid)),
                    None => (unless_nil(tag), None),
                };
            }
        }
        if !ends_header {
            cursor.skip_spaces();
            cursor.eat(b':');
        }
    }
}

#[inline]
fn priority(cursor: &mut Cursor) -> Result<Option<usize>, DecodeError> {
    let start = *cursor;
    if cursor.eat(b'<').is_none() {
        return Ok(None);
    }
    match (cursor.digits().parse(), cursor.eat(b'>')) {
        (Ok(priority), Some(())) if priority < FACILITIES.len() * SEVERITIES.len() => {
            Ok(Some(priority))
        }
        _ => Err(start.error("expected a priority from <0> to <191>")),
    }
}

/// A 1, or another number that a time or `-` follows. Any other is the start of a message.
#[inline]
fn version(cursor: &mut Cursor) -> Option<u32> {
    let version = cursor.digits().parse().ok()?;
    let is_header = cursor.skip_spaces()
        && (version == 1
            || matches!(
                cursor.rest().as_bytes(),
                [b'-', b' ', ..] | [b'0'..=b'9', _, _, _, b'-', ..]
            ));
    is_header.then_some(version)
}

#[inline]
fn unless_nil(word: &str) -> Option<&str> {
    (!matches!(word, "" | "-")).then_some(word)
}

/// The parts of `app[pid]`.
fn split_tag(tag: &str) -> Option<(&str, &str)> {
    let (appname, procid) = tag.strip_suffix(']')?.split_once('[')?;
    let is_tag = !appname.is_empty() && !procid.is_empty() && !procid.contains(']');
    is_tag.then_some((appname, procid))
}
