//! Reads the times that logs state.

use jiff::{
    civil::DateTime,
    fmt::{rfc2822, strtime},
    tz::TimeZone,
};

use super::clue::Scalar;
use crate::event::{
    Metadata, Timestamp, from_decimal_epoch, from_epoch, is_plausible, latest_time, split_rfc3339,
};

/// Text of this length or more is no time, so it is not parsed.
const TOO_LONG: usize = 80;

/// The forms of Ruby and Fluentd, and of web servers' access logs.
const OTHER_FORMS: [&str; 3] = ["%F %T%.f %z", "%F %T%.f %:z", "%d/%b/%Y:%T %z"];

pub(super) struct Time {
    pub instant: Timestamp,
    /// If not, the instant rests on the source's `timezone`.
    pub has_zone: bool,
}

impl Time {
    /// Reads a field that may be something else, such as a duration.
    #[inline]
    pub(super) fn plausible(value: &Scalar, is_utc: bool, message: &Metadata) -> Option<Self> {
        let is_typed = matches!(value, Scalar::Timestamp(_));
        Self::read(value, is_utc, message).filter(|time| is_typed || is_plausible(&time.instant))
    }

    /// Reads a date with a time of day, or a number since 1970.
    #[inline]
    pub(super) fn read(value: &Scalar, is_utc: bool, message: &Metadata) -> Option<Self> {
        let instant = match value {
            Scalar::Timestamp(time) => *time,
            Scalar::Int(count) => from_epoch(*count)?,
            Scalar::Text(text) if let Some((time, b"")) = split_rfc3339(text.as_bytes()) => time,
            Scalar::Text(text) if text.len() >= TOO_LONG => return None,
            Scalar::Text(text) if text.contains(':') => {
                return Self::of_date(text, is_utc, message);
            }
            Scalar::Text(number) | Scalar::Decimal(number) => from_decimal_epoch(number)?,
        };
        Some(Self { instant, has_zone: true })
    }

    fn of_date(text: &str, is_utc: bool, message: &Metadata) -> Option<Self> {
        if let Some(instant) = with_zone(text) {
            return Some(Self { instant, has_zone: true });
        }
        let zone = if is_utc { &TimeZone::UTC } else { message.layout.time_zone() };
        let local = text.parse().ok().or_else(|| without_year(text, message.timestamp))?;
        Some(Self { instant: zone.to_timestamp(local).ok()?, has_zone: is_utc })
    }
}

/// The zone that a setting names: `local`, or a name such as `Europe/Paris`.
pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    if name.is_empty() || name.eq_ignore_ascii_case("local") {
        return Ok(TimeZone::system());
    }
    let remedy = "use `local`, `UTC` or a name such as `Europe/Paris`";
    TimeZone::get(name).map_err(|_| format!("unknown time zone `{name}`; {remedy}"))
}

/// Reads a time that states its offset: RFC 3339, RFC 2822, or one of a few loggers' own forms.
fn with_zone(text: &str) -> Option<Timestamp> {
    let in_form = |form: &&str| Timestamp::strptime(form, text).ok();
    (text.parse().ok())
        .or_else(|| TimeZone::UTC.to_timestamp(text.strip_suffix(" UTC")?.parse().ok()?).ok())
        .or_else(|| OTHER_FORMS.iter().find_map(in_form))
        .or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
}

/// Reads syslog's `Mar  4 10:11:12`, in the year that the `syslog` codec would give it.
fn without_year(text: &str, sent: Timestamp) -> Option<DateTime> {
    let (mut parts, latest) =
        (strtime::parse("%b %e %T%.f", text).ok()?, TimeZone::UTC.to_datetime(latest_time(sent)));
    let in_year = |year| parts.set_year(Some(year)).and_then(|()| parts.to_datetime()).ok();
    [latest.year(), latest.year() - 1].into_iter().filter_map(in_year).find(|date| *date <= latest)
}
