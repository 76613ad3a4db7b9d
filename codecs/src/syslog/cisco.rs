//! Cisco's headers, which put counters and the host before the time.
//!
//! ```text
//! IOS     41: router1: 000123: *Mar  4 10:11:12.345 CET: %LINK-3-UPDOWN: text
//! IOS XR  41: router1 RP/0/RP0/CPU0:Mar  4 10:11:12.345 UTC: ifmgr[245]: %PKT_INFRA-LINK-3-UPDOWN : text
//! NX-OS   : 2025 Mar  4 10:11:12 UTC: %ETHPORT-5-IF_DOWN: text
//! ASA     asa1 : %ASA-6-302014: text
//! WLC     wlc1: *spamApTask1: Mar  4 10:11:12.345: %CAPWAP-4-DISC_ERR: text
//! ```

use super::{
    cursor::Cursor,
    header::Header,
    time::Calendar,
    words::{Tag, address, is_host_name},
};
use crate::event::Borrowed;

impl<'a> Header<'a> {
    /// Returns false, and changes nothing, if no such header comes next.
    #[cold]
    pub(super) fn read_cisco(&mut self, cursor: &mut Cursor<'a>, calendar: &Calendar) -> bool {
        let header = cursor.attempt(|cursor| read(cursor, calendar));
        header.map(|header| *self = Self { priority: self.priority, ..header }).is_some()
    }
}

fn read<'a>(cursor: &mut Cursor<'a>, calendar: &Calendar) -> Option<Header<'a>> {
    let mut header = Header::default();
    let counter = cursor.attempt(number);
    header.hostname = cursor.attempt(origin);
    let sequence = cursor.attempt(number);
    let task = cursor.attempt(task);
    let node = cursor.attempt(node);
    cursor.eat(b':');
    cursor.skip_spaces();
    // These marks say that the clock is not set, or is no longer synchronised.
    cursor.eat(b'*').or_else(|| cursor.eat(b'.'));
    let time = calendar.read(cursor).ok()?;
    let uptime = if time.is_none() { cursor.attempt(uptime) } else { None };
    cursor.skip_spaces();
    let zone = if time.is_some() { cursor.attempt(zone_before_code) } else { None };

    let has_code = Tag::read_cisco_code(&mut { *cursor }).is_some();
    // Any program may write `name: time`, so a host needs more evidence than a counter does.
    let is_certain = node.is_some() || header.hostname.is_none();
    (has_code || (time.is_some() && is_certain)).then_some(())?;
    match task {
        Some(task) => header.appname = Some(task),
        None if header.hostname.is_none() && has_host_before_code(*cursor) => {
            header.read_host_and_tag(cursor);
        }
        None => header.set_tag(cursor.attempt(Tag::read)),
    }

    header.timestamp = time.as_ref().map(|time| time.instant);
    header.timezone = time.and_then(|time| time.unknown_zone).or(zone);
    let parts = [
        ("counter", counter.map(Borrowed::Int)),
        ("sequence", sequence.map(Borrowed::Int)),
        ("node", node.map(Borrowed::Text)),
        ("uptime", uptime.map(Borrowed::Text)),
    ];
    header.cisco.extend(parts.into_iter().filter_map(|(name, value)| Some((name, value?))));
    Some(header)
}

fn number(cursor: &mut Cursor) -> Option<i64> {
    part(cursor).filter(|part| part.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()
}

/// The host has a colon after it, unless a node or a code follows.
fn origin<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    let word = cursor.word();
    cursor.skip_spaces();
    let name = word.strip_suffix(':').unwrap_or(word);
    let is_marked = name != word
        || matches!(cursor.peek(), Some(b':' | b'%'))
        || node(&mut { *cursor }).is_some();
    let is_host = is_host_name(name) && uptime_text(name).is_none();
    address(word).or(is_host.then_some(name)).filter(|_| is_marked)
}

fn task<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    part(cursor)?.strip_prefix('*').filter(|name| is_host_name(name))
}

/// A card in a chassis, such as `RP/0/RP0/CPU0`.
fn node<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    let node = cursor.take_before(*b": ");
    cursor.eat(b':')?;
    (node.matches('/').count() >= 2 && is_host_name(node)).then_some(node)
}

fn uptime<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    uptime_text(part(cursor)?)
}

/// `00:01:01`, `1d02h` or `3w4d`.
fn uptime_text(text: &str) -> Option<&str> {
    let is_uptime = text.starts_with(|first: char| first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_digit() || b":.ywdh".contains(&byte));
    is_uptime.then_some(text)
}

/// An operator may give the zone any name.
fn zone_before_code<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    let name = part(cursor).filter(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic()))?;
    (cursor.peek() == Some(b'%')).then_some(name)
}

fn has_host_before_code(mut cursor: Cursor) -> bool {
    let is_host = is_host_name(cursor.word());
    cursor.skip_spaces();
    cursor.eat(b':');
    cursor.skip_spaces();
    is_host && Tag::read_cisco_code(&mut cursor).is_some()
}

/// Reads a word that ends in a colon, and the spaces after it.
fn part<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    let part = cursor.word().strip_suffix(':').filter(|part| !part.is_empty())?;
    cursor.skip_spaces();
    Some(part)
}
