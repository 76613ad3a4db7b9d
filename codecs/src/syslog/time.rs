use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};

use super::cursor::Cursor;
use crate::decoder::DecodeError;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// How far a sender's clock or time zone may put a line ahead of the message that carries it.
const MAX_LEAD: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The start of 2000. An earlier `timestamp` property is a counter or an unset clock.
const EARLIEST_CREDIBLE_SECOND: i64 = 946_684_800;

/// The most years from one 29 February to the next.
const LEAP_CYCLE: i16 = 8;

/// Supplies what a timestamp leaves out.
pub(super) struct Calendar<'a> {
    pub zone: &'a TimeZone,
    /// The message's `timestamp` property, else the time of receipt.
    pub sent: Timestamp,
}

/// `Feb  5 17:32:18`, perhaps with a year before the time, or a fraction after it.
struct Stamp {
    year: Option<i16>,
    month: i8,
    day: i8,
    clock: [i8; 3],
    nanos: i32,
}

impl Calendar<'_> {
    /// Reads `2025-01-02T03:04:05Z`, or the same with no offset.
    #[inline]
    pub(super) fn rfc3339(&self, word: &str) -> Option<Timestamp> {
        if !looks_like_rfc3339(word) {
            return None;
        }
        let read = |word: &str| {
            word.parse().ok().or_else(|| self.zone.to_timestamp(word.parse().ok()?).ok())
        };
        read(word).or_else(|| read(&cut_to_nanoseconds(word)?))
    }

    /// Reads a timestamp, if one comes next. One that names no instant is an error.
    pub(super) fn read_rfc3164(
        &self,
        cursor: &mut Cursor,
    ) -> Result<Option<Timestamp>, DecodeError> {
        let start = *cursor;
        let timestamp = if looks_like_rfc3339(cursor.rest()) {
            let word = cursor.word();
            self.rfc3339(word.strip_suffix(':').unwrap_or(word))
        } else if let Some(stamp) = cursor.attempt(Stamp::read) {
            self.resolve(&stamp)
        } else {
            return Ok(None);
        };
        timestamp.map(Some).ok_or_else(|| start.error("there is no such date or time"))
    }

    /// With no year, the latest that does not put the line well ahead of its message.
    fn resolve(&self, stamp: &Stamp) -> Option<Timestamp> {
        let [hour, minute, second] = stamp.clock;
        let second = if second == 60 { 59 } else { second };
        let time = Time::new(hour, minute, second, stamp.nanos).ok()?;
        let in_year = |year| {
            let date = Date::new(year, stamp.month, stamp.day).ok()?;
            self.zone.to_timestamp(DateTime::from_parts(date, time)).ok()
        };
        if let Some(year) = stamp.year {
            return in_year(year);
        }
        let is_credible = self.sent.as_second() >= EARLIEST_CREDIBLE_SECOND;
        let sent = if is_credible { self.sent } else { Timestamp::now() };
        let latest = sent.checked_add(MAX_LEAD).unwrap_or(sent);
        let year = self.zone.to_datetime(latest).year();
        (year - LEAP_CYCLE..=year).rev().filter_map(in_year).find(|instant| *instant <= latest)
    }
}

impl Stamp {
    fn read(cursor: &mut Cursor) -> Option<Self> {
        let name = cursor.take_until(|byte| !byte.is_ascii_alphabetic());
        let (month, _) = (1..).zip(MONTHS).find(|(_, month)| month.eq_ignore_ascii_case(name))?;
        cursor.skip_spaces();
        let day = cursor.digits().parse().ok()?;
        cursor.skip_spaces();
        let year = cursor.attempt(|cursor| {
            let year = cursor.digits();
            (year.len() == 4 && cursor.skip_spaces()).then(|| year.parse().ok())?
        });
        let hour = cursor.digits().parse().ok()?;
        let mut after_colon = || cursor.eat(b':').and_then(|()| cursor.digits().parse().ok());
        let clock = [hour, after_colon()?, after_colon()?];
        let fraction = cursor.eat(b'.').map_or("", |()| cursor.digits());
        let digits = fraction.bytes().chain([b'0'; 9]).take(9);
        let nanos = digits.fold(0, |nanos, digit| nanos * 10 + i32::from(digit - b'0'));
        cursor.eat(b':');
        Some(Self { year, month, day, clock, nanos })
    }
}

/// RFC 3339 allows a fraction any number of digits, and `jiff` reads nine.
#[cold]
fn cut_to_nanoseconds(word: &str) -> Option<String> {
    let (whole, rest) = word.split_once('.')?;
    let offset = rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
    let fraction = rest.strip_suffix(offset)?.get(..9)?;
    Some(format!("{whole}.{fraction}{offset}"))
}

#[inline]
fn looks_like_rfc3339(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T' | b't', ..])
}
