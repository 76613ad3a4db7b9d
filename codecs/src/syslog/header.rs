use super::{FACILITIES, SEVERITIES, cursor::Cursor, time::Calendar, words::is_event_format};
use crate::{
    decoder::DecodeError,
    event::{Members, Timestamp},
};

/// What comes before a line's structured data and message.
#[derive(Default)]
pub(super) struct Header<'a> {
    pub priority: Option<usize>,
    /// The severity as a word before the tag.
    pub level: Option<&'a str>,
    pub version: Option<u32>,
    /// Whether all of RFC 5424's fields were read, so that its structured data comes next.
    pub is_rfc5424: bool,
    pub timestamp: Option<Timestamp>,
    /// The name of a time zone whose offset is not known.
    pub timezone: Option<&'a str>,
    pub hostname: Option<&'a str>,
    pub appname: Option<&'a str>,
    pub procid: Option<&'a str>,
    pub msgid: Option<&'a str>,
    /// The parts that only Cisco's headers have.
    pub cisco: Members<'a>,
}

impl<'a> Header<'a> {
    #[inline]
    pub(super) fn read(
        &mut self,
        cursor: &mut Cursor<'a>,
        calendar: &Calendar,
    ) -> Result<(), DecodeError> {
        self.priority = priority(cursor)?;
        let mut ahead = *cursor;
        self.version = version(&mut ahead);
        if self.version.is_some() && self.read_after_version(&mut ahead, calendar)? {
            *cursor = ahead;
            return Ok(());
        }
        self.version = None;
        self.read_rfc3164(cursor, calendar)
    }

    /// Returns false if no header follows, in which case the number is no version.
    #[inline]
    fn read_after_version(
        &mut self,
        cursor: &mut Cursor<'a>,
        calendar: &Calendar,
    ) -> Result<bool, DecodeError> {
        let start = *cursor;
        match cursor.word() {
            "-" => return Ok(self.read_rfc5424_fields(cursor)),
            word if Calendar::looks_like_rfc3339(word) => {
                let invalid =
                    || start.error("expected a time such as 2025-01-02T03:04:05Z, or `-`");
                self.timestamp = Some(calendar.rfc3339(word).ok_or_else(invalid)?);
                if !self.read_rfc5424_fields(cursor) {
                    self.read_host_and_tag(cursor);
                }
                return Ok(true);
            }
            _ => *cursor = start,
        }
        // Meraki and others write the version before a header of the older kind.
        Ok(self.version == Some(1) && self.read_from_timestamp(cursor, calendar)?)
    }

    /// Reads the four fields after the time. Some senders write fewer, so the words count as
    /// fields only if structured data follows them or they have a process id in its place.
    #[inline]
    fn read_rfc5424_fields(&mut self, cursor: &mut Cursor<'a>) -> bool {
        let mut ahead = *cursor;
        let (hostname, appname, procid) = (ahead.next_word(), ahead.next_word(), ahead.next_word());
        let after_procid = ahead;
        let mut msgid = ahead.next_word();
        ahead.skip_spaces();
        if procid.is_empty() || is_event_format(appname) {
            return false;
        }
        self.is_rfc5424 =
            matches!(ahead.rest().as_bytes(), [b'-'] | [b'-', b' ' | b'\t', ..] | [b'[', ..]);
        if !self.is_rfc5424 {
            if procid != "-" && !procid.bytes().all(|byte| byte.is_ascii_digit()) {
                return false;
            }
            if msgid != "-" {
                (msgid, ahead) = ("-", after_procid);
            }
        }
        (self.hostname, self.appname) = (unless_nil(hostname), unless_nil(appname));
        (self.procid, self.msgid) = (unless_nil(procid), unless_nil(msgid));
        *cursor = ahead;
        true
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

#[inline]
fn version(cursor: &mut Cursor) -> Option<u32> {
    let version = cursor.digits().parse().ok()?;
    cursor.skip_spaces().then_some(version)
}

#[inline]
fn unless_nil(word: &str) -> Option<&str> {
    (word != "-").then_some(word)
}
