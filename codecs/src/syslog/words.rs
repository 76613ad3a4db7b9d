//! Tells a host or a tag from the first word of a message.

use std::net::IpAddr;

use super::{FACILITIES, SEVERITIES, cursor::Cursor};

/// A container's short id has this many hex digits, and may by chance have no letter.
const CONTAINER_ID_DIGITS: usize = 12;

/// Loggers write these straight after the time.
const LEVELS: [&str; 9] =
    ["TRACE", "DEBUG", "INFO", "NOTICE", "WARN", "WARNING", "ERROR", "CRITICAL", "FATAL"];

/// BusyBox writes the priority in this form, often with no host before it.
const LONGEST_PRIORITY: &str = "authpriv.warning";

const HOST_BYTES: [bool; 256] = letters_digits_and(b"-._/@");
const TAG_BYTES: [bool; 256] = letters_digits_and(b"-._/@:%#$+~*()\\");

/// `app:`, `app[pid]:`, `app[pid]`, or Cisco's `%LINK-3-UPDOWN:`.
pub(super) struct Tag<'a> {
    pub appname: &'a str,
    pub procid: Option<&'a str>,
    pub has_colon: bool,
}

impl<'a> Tag<'a> {
    pub(super) fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        if cursor.peek() == Some(b'%')
            && let Some(code) = cursor.attempt(Self::read_cisco_code)
        {
            return Some(code);
        }
        let word = cursor.take_until(|byte| !TAG_BYTES[usize::from(byte)]);
        let (appname, procid, has_colon) = match word.strip_suffix(':') {
            Some(appname) => (appname, None, cursor.is_at_word_end()),
            None if cursor.eat(b'[').is_some() => {
                let procid = cursor.take_before(*b"[] \"=,");
                cursor.eat(b']').filter(|()| !procid.is_empty())?;
                let has_colon = cursor.eat(b':').is_some() || eat_lone_colon(cursor);
                (has_colon || cursor.is_at_word_end()).then_some(())?;
                (word, Some(procid), has_colon)
            }
            None => (word, None, eat_lone_colon(cursor)),
        };
        let is_tag = (has_colon || procid.is_some()) && is_name(appname) && !is_event_format(word);
        is_tag.then_some(Self { appname, procid, has_colon })
    }

    /// Reads `%FACILITY-3-MNEMONIC`, or the `%%10MODULE/5/MNEMONIC` of HP and Huawei.
    pub(super) fn read_cisco_code(cursor: &mut Cursor<'a>) -> Option<Self> {
        let code = cursor.take_until(|byte| byte == b':' || byte.is_ascii_whitespace());
        let is_level =
            |part: &[u8]| matches!(part, [b'-', b'0'..=b'7', b'-'] | [b'/', b'0'..=b'7', b'/']);
        (code.starts_with('%') && code.as_bytes().windows(3).any(is_level)).then_some(())?;
        let has_colon = cursor.eat(b':').is_some() || eat_lone_colon(cursor);
        Some(Self { appname: code, procid: None, has_colon })
    }
}

pub(super) fn is_host_name(word: &str) -> bool {
    let is_priority =
        |(facility, severity)| SEVERITIES.contains(&severity) && FACILITIES.contains(&facility);
    word.bytes().all(|byte| HOST_BYTES[usize::from(byte)])
        && word.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && (is_name(word) || word.bytes().filter(|byte| *byte == b'.').count() >= 3)
        && !LEVELS.contains(&word)
        && !(word.len() <= LONGEST_PRIORITY.len() && word.split_once('.').is_some_and(is_priority))
}

/// The IP address that `word` is, apart from brackets around it or a colon after it.
pub(super) fn address(word: &str) -> Option<&str> {
    let is_address = |text: &&str| {
        let without_interface = text.split_once('%').map_or(*text, |(address, _)| address);
        without_interface.parse::<IpAddr>().is_ok()
    };
    let bracketed = || word.strip_prefix('[')?.strip_suffix(']');
    [Some(word), word.strip_suffix(':'), bracketed()].into_iter().flatten().find(is_address)
}

/// Whether `word` starts a message in ArcSight's or QRadar's format.
#[inline]
pub(super) fn is_event_format(word: &str) -> bool {
    word.starts_with("CEF:") || word.starts_with("LEEF:")
}

/// A word with no letter is a counter, a year or a time of day.
fn is_name(word: &str) -> bool {
    word.bytes().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
        || (word.len() >= CONTAINER_ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Steps over a colon that has spaces around it.
fn eat_lone_colon(cursor: &mut Cursor) -> bool {
    let lone_colon = |cursor: &mut Cursor| {
        cursor.skip_spaces();
        cursor.eat(b':').filter(|()| cursor.is_at_word_end())
    };
    cursor.attempt(lone_colon).is_some()
}

/// A table of the bytes that a name may have. Those outside ASCII count as letters.
const fn letters_digits_and(others: &[u8]) -> [bool; 256] {
    let (mut table, mut index) = ([true; 256], 0);
    while index < 128 {
        table[index] = (index as u8).is_ascii_alphanumeric();
        index += 1;
    }
    index = 0;
    while index < others.len() {
        table[others[index] as usize] = true;
        index += 1;
    }
    table
}
