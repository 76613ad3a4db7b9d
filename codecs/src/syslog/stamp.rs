//! The ways in which devices write a date and a time of day.

use std::ops::RangeInclusive;

use super::{cursor::Cursor, zone::Zone};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// A time as it was written, which may not exist.
#[derive(Default)]
pub(super) struct Stamp<'a> {
    pub year: Option<i16>,
    pub month: i8,
    pub day: i8,
    pub clock: [i8; 3],
    pub nanos: i32,
    pub zone: Option<Zone<'a>>,
    /// Whether this is `2025-03-04 10:11:12`, as programs write it in their own text.
    pub is_loggers_form: bool,
}

impl<'a> Stamp<'a> {
    /// A number after the time is a year only if `is_year` holds for it.
    pub(super) fn read(cursor: &mut Cursor<'a>, is_year: impl Fn(i16) -> bool) -> Option<Self> {
        let mut stamp = Self::default();
        let is_numeric = cursor.attempt(|cursor| stamp.read_numeric_date(cursor)).is_some();
        if !is_numeric {
            stamp.read_named_date(cursor)?;
        }
        stamp.read_clock(cursor)?;
        // Nearly always a host comes next, and no other part of a time starts in lower case.
        if let [b' ', b'a'..=b'z', ..] = cursor.rest().as_bytes() {
            return Some(stamp);
        }
        stamp.zone = cursor.attempt(Zone::read);
        if stamp.year.is_none() {
            stamp.year = cursor.attempt(|cursor| {
                cursor.skip_spaces();
                number(cursor, 4..=4).filter(|year| cursor.is_at_field_end() && is_year(*year))
            });
            if stamp.year.is_some() && stamp.zone.is_none() {
                stamp.zone = cursor.attempt(Zone::read);
            }
        }
        // A date that runs on into other text is the first column of a CSV record or the like.
        if is_numeric && !cursor.is_at_field_end() {
            return None;
        }
        cursor.attempt(|cursor| {
            let is_apart = cursor.skip_spaces();
            cursor.eat(b':').filter(|()| !is_apart || cursor.is_at_word_end())
        });
        Some(stamp)
    }

    /// `2025-03-04T`, `2025-03-04 `, `2025/03/04 `, or Sophos's `2025:03:04-`.
    fn read_numeric_date(&mut self, cursor: &mut Cursor) -> Option<()> {
        let year = number(cursor, 4..=4)?;
        let separator = cursor.peek().filter(|byte| b"-/:".contains(byte))?;
        let mut part = || cursor.eat(separator).and_then(|()| number(cursor, 1..=2));
        let (month, day) = (part()?, part()?);
        let is_apart = cursor.skip_spaces();
        if !is_apart {
            cursor.eat(cursor.peek().filter(|byte| b"Tt-".contains(byte))?);
        }
        (self.year, self.month, self.day, self.is_loggers_form) =
            (Some(year), month, day, is_apart);
        Some(())
    }

    /// `Mar  4 `, perhaps after a weekday, and with a year before or after it.
    fn read_named_date(&mut self, cursor: &mut Cursor) -> Option<()> {
        let year = |cursor: &mut Cursor| number(cursor, 4..=4).filter(|_| cursor.skip_spaces());
        self.year = cursor.attempt(year);
        let mut name = letters(cursor);
        if WEEKDAYS.contains(&name) && cursor.skip_spaces() {
            name = letters(cursor);
        }
        let name =
            <[u8; 3]>::try_from(name.as_bytes()).ok()?.map(|letter| letter.to_ascii_lowercase());
        (self.month, _) = (1..).zip(MONTHS).find(|(_, month)| month.as_bytes() == name)?;
        cursor.skip_spaces();
        self.day = number(cursor, 1..=2)?;
        cursor.eat(b',');
        cursor.skip_spaces();
        self.year = self.year.or_else(|| cursor.attempt(year));
        Some(())
    }

    fn read_clock(&mut self, cursor: &mut Cursor) -> Option<()> {
        let mut hour = number(cursor, 1..=2)?;
        let mut after_colon = || cursor.eat(b':').and_then(|()| number(cursor, 1..=2));
        let (minute, second) = (after_colon()?, after_colon()?);
        self.nanos = fraction(cursor);
        if (1..=12).contains(&hour)
            && let Some(is_afternoon) = cursor.attempt(half_of_day)
        {
            hour = hour % 12 + if is_afternoon { 12 } else { 0 };
            // Cisco's call manager writes `10:11:12 AM.345`.
            self.nanos = self.nanos.max(fraction(cursor));
        }
        self.clock = [hour, minute, second];
        Some(())
    }
}

#[inline(always)]
fn letters<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    cursor.take_until(|byte| !byte.is_ascii_alphabetic())
}

/// `length` is the number of digits, which is at most four.
#[inline(always)]
fn number<T: TryFrom<u16>>(cursor: &mut Cursor, length: RangeInclusive<usize>) -> Option<T> {
    let digits = Some(cursor.digits()).filter(|digits| length.contains(&digits.len()))?;
    digits.bytes().fold(0, |number, digit| number * 10 + u16::from(digit - b'0')).try_into().ok()
}

/// Reads `.25`, or the `,250` of Java and Python, as nanoseconds.
fn fraction(cursor: &mut Cursor) -> i32 {
    let digits = cursor.attempt(|cursor| match cursor.eat(b'.') {
        Some(()) => Some(cursor.digits()),
        None => cursor.eat(b',').map(|()| cursor.digits()).filter(|digits| digits.len() == 3),
    });
    digits.map_or(0, |digits| {
        let digits = digits.bytes().chain([b'0'; 9]).take(9);
        digits.fold(0, |nanos, digit| nanos * 10 + i32::from(digit - b'0'))
    })
}

/// Reads `AM` or `PM`, and returns whether it is the second.
fn half_of_day(cursor: &mut Cursor) -> Option<bool> {
    match cursor.rest().as_bytes() {
        [b' ', half @ (b'A' | b'P'), b'M']
        | [b' ', half @ (b'A' | b'P'), b'M', b' ' | b':', ..]
        | [b' ', half @ (b'A' | b'P'), b'M', b'.', b'0'..=b'9', ..] => {
            cursor.take(" AM".len());
            Some(*half == b'P')
        }
        _ => None,
    }
}
