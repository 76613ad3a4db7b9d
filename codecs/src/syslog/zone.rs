//! The time zone that may follow a time of day.

use jiff::tz::Offset;

use super::cursor::Cursor;

/// Abbreviations that have one meaning in practice, with their offsets in minutes.
#[rustfmt::skip]
const OFFSETS: [(&str, i32); 42] = [
    ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 60), ("CET", 60), ("CEST", 120), ("MET", 60),
    ("MEST", 120), ("MEZ", 60), ("MESZ", 120), ("EET", 120), ("EEST", 180), ("MSK", 180),
    ("WAT", 60), ("CAT", 120), ("SAST", 120), ("EAT", 180), ("PKT", 300), ("WIB", 420),
    ("HKT", 480), ("SGT", 480), ("AWST", 480), ("JST", 540), ("KST", 540), ("ACST", 570),
    ("ACDT", 630), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780), ("HST", -600),
    ("AKST", -540), ("AKDT", -480), ("PST", -480), ("PDT", -420), ("MST", -420), ("MDT", -360),
    ("CDT", -300), ("EST", -300), ("EDT", -240), ("BRT", -180), ("ART", -180),
];

/// Abbreviations that several zones share.
const AMBIGUOUS: [&str; 8] = ["ADT", "AST", "BST", "CST", "DST", "GST", "IST", "NST"];

/// These are as likely to be a host's name, so they count only with a colon after them.
const ORDINARY_WORDS: [&str; 5] = ["ART", "CAT", "EAT", "MET", "WEST"];

#[derive(Clone, Copy)]
pub(super) enum Zone<'a> {
    Offset(Offset),
    /// An abbreviation, with its usual offset if it has one.
    Named(&'a str, Option<Offset>),
}

impl<'a> Zone<'a> {
    /// Reads `Z`, `+01:00`, `-0500`, `CET` or `GMT+1`, with or without a space before it.
    pub(super) fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let is_apart = cursor.skip_spaces();
        let name = cursor.take_until(|byte| !byte.is_ascii_uppercase());
        let zone = match (name, cursor.peek()) {
            ("" | "UTC" | "GMT", Some(b'+' | b'-')) => {
                Self::Offset(offset(cursor, is_apart && name.is_empty())?)
            }
            ("", _) => return None,
            ("Z", _) if !is_apart => Self::Offset(Offset::UTC),
            (_, next) if ORDINARY_WORDS.contains(&name) && next != Some(b':') => return None,
            _ if AMBIGUOUS.contains(&name) => Self::Named(name, None),
            _ => {
                let (_, minutes) = OFFSETS.iter().find(|(known, _)| *known == name)?;
                Self::Named(name, Offset::from_seconds(minutes * 60).ok())
            }
        };
        cursor.is_at_field_end().then_some(zone)
    }
}

/// With `needs_minutes`, a plain `-5` is taken for the start of the message.
fn offset(cursor: &mut Cursor, needs_minutes: bool) -> Option<Offset> {
    let sign = if cursor.take(1) == "-" { -1 } else { 1 };
    let digits = cursor.digits();
    let after_colon = |cursor: &mut Cursor| {
        cursor.eat(b':')?;
        Some(cursor.digits()).filter(|digits| digits.len() == 2)?.parse().ok()
    };
    let number: i32 = digits.parse().ok()?;
    let (hours, minutes) = match digits.len() {
        4 => (number / 100, number % 100),
        1 | 2 => (number, cursor.attempt(after_colon).or((!needs_minutes).then_some(0))?),
        _ => return None,
    };
    let is_in_use = hours <= 14 && minutes < 60 && (minutes % 15 == 0 || !needs_minutes);
    Offset::from_seconds(sign * (hours * 60 + minutes) * 60).ok().filter(|_| is_in_use)
}
