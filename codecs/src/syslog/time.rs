//! Makes an instant of a header's time, which may lack its year and its zone.

use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    tz::{Offset, TimeZone},
};

use super::{cursor::Cursor, stamp::Stamp, zone::Zone};
use crate::{
    decoder::DecodeError,
    event::{from_decimal_epoch, is_plausible, latest_time, split_rfc3339},
};

/// The most years from one 29 February to the next.
const LEAP_CYCLE: i16 = 8;

/// Supplies what a timestamp leaves out.
pub(super) struct Calendar<'a> {
    pub zone: &'a TimeZone,
    /// The message's `timestamp` property, else the time of receipt.
    pub sent: Timestamp,
}

/// The time in a header of the older kind.
pub(super) struct HeaderTime<'a> {
    pub instant: Timestamp,
    /// A zone's name that gives no offset, so that the configured zone was used.
    pub unknown_zone: Option<&'a str>,
    /// Whether programs also write this form at the start of their own text, with no host after it.
    pub may_start_a_message: bool,
}

impl Calendar<'_> {
    #[inline]
    pub(super) fn looks_like_rfc3339(text: &str) -> bool {
        matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T' | b't', ..])
    }

    /// Reads `2025-01-02T03:04:05Z`, or the same with no offset.
    #[inline]
    pub(super) fn rfc3339(&self, word: &str) -> Option<Timestamp> {
        if let Some((time, b"")) = split_rfc3339(word.as_bytes()) {
            return Some(time);
        }
        let read = |word: &str| {
            word.parse().ok().or_else(|| self.zone.to_timestamp(word.parse().ok()?).ok())
        };
        read(word).or_else(|| read(&cut_to_nanoseconds(word)?))
    }

    /// Reads a timestamp, if one comes next. One that names no instant is an error.
    pub(super) fn read<'a>(
        &self,
        cursor: &mut Cursor<'a>,
    ) -> Result<Option<HeaderTime<'a>>, DecodeError> {
        let start = *cursor;
        let is_year =
            |year| (1970..=Offset::UTC.to_datetime(latest_time(self.sent)).year()).contains(&year);
        if let Some(stamp) = cursor.attempt(|cursor| Stamp::read(cursor, is_year)) {
            let time = self.resolve(&stamp);
            return time.map(Some).ok_or_else(|| start.error("there is no such date or time"));
        }
        let is_epoch = !Self::looks_like_rfc3339(cursor.rest());
        let instant = cursor.attempt(|cursor| match cursor.word() {
            word if !is_epoch => self.rfc3339(word.trim_end_matches(':')),
            // Meraki writes seconds since 1970. With no fraction, a number may as well be an id.
            word if word.contains('.') => from_decimal_epoch(word).filter(is_plausible),
            _ => None,
        });
        Ok(instant.map(|instant| HeaderTime {
            instant,
            unknown_zone: None,
            may_start_a_message: is_epoch,
        }))
    }

    /// With no year, the latest that does not put the line well ahead of its message.
    fn resolve<'a>(&self, stamp: &Stamp<'a>) -> Option<HeaderTime<'a>> {
        let [hour, minute, second] = stamp.clock;
        let second = if second == 60 { 59 } else { second };
        let time = Time::new(hour, minute, second, stamp.nanos).ok()?;
        let in_year = |year| {
            let date = Date::new(year, stamp.month, stamp.day).ok()?;
            self.in_zone(DateTime::from_parts(date, time), stamp.zone)
        };
        let (instant, unknown_zone) = match stamp.year {
            Some(year) => in_year(year),
            None => {
                let latest = latest_time(self.sent);
                let year = self.zone.to_datetime(latest).year();
                let mut instants = (year - LEAP_CYCLE..=year).rev().filter_map(in_year);
                instants.find(|(instant, _)| *instant <= latest)
            }
        }?;
        Some(HeaderTime { instant, unknown_zone, may_start_a_message: stamp.is_loggers_form })
    }

    /// Also returns the zone's name if its offset is unknown. A name that the configured zone has
    /// at that time means that zone, so `CST` is right both in Chicago and in Shanghai.
    fn in_zone<'a>(
        &self,
        time: DateTime,
        zone: Option<Zone<'a>>,
    ) -> Option<(Timestamp, Option<&'a str>)> {
        let configured = || self.zone.to_timestamp(time).ok();
        let is_called = |name| {
            configured().is_some_and(|at| self.zone.to_offset_info(at).abbreviation() == name)
        };
        match zone {
            None => Some((configured()?, None)),
            Some(Zone::Named(name, _)) if is_called(name) => Some((configured()?, None)),
            Some(Zone::Named(name, None)) => Some((configured()?, Some(name))),
            Some(Zone::Offset(offset) | Zone::Named(_, Some(offset))) => {
                Some((offset.to_timestamp(time).ok()?, None))
            }
        }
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
