//! The `syslog` codec: RFC 5424, RFC 3164, and the usual departures from them.
//!
//! The reader is our own because `syslog_loose` drops structured data that is malformed, and gives
//! no position for an error. The tests compare the two on well-formed lines.
//!
//! # Forms
//!
//! In RFC 3164 every part is optional, but a line needs a priority, a time or a Cisco code.
//!
//! | Part | Forms |
//! | --- | --- |
//! | Date and time | `Mar  4 10:11:12`, with a weekday, a year, a fraction or `PM`; RFC 3339; `2025-03-04 10:11:12`; Sophos's `2025:03:04-10:11:12`; Meraki's `1741083072.5` |
//! | Zone | `+01:00`, `-0500`, `GMT+1`, or a common abbreviation such as `CET` |
//! | Host | The first word after the time, if it is a name or an IP address. A level such as `INFO` is not a host. |
//! | Tag | `app:`, `app[42]:`, `app[42]`, or a code such as Cisco's `%LINK-3-UPDOWN` or HP's `%%10SHELL/5/LOGIN(l)`. A bare word is not a tag. |
//! | F5's level before the tag | `err tmm[7]:` gives `severity`, or `level` if the priority says otherwise. |
//! | HP ProCurve's event number | `00076 ports:` gives `msgid` and `appname`. |
//! | Cisco IOS, IOS XR, NX-OS, ASA, WLC | The host may come before the time. The other parts go in the object `cisco`: `counter`, `sequence`, `node` and `uptime`. |
//!
//! Some abbreviations, such as `CST` and `IST`, stand for several zones. Such a time is read in the
//! zone of the `timezone` option. If that zone does not use the abbreviation, the log keeps the
//! abbreviation in a field named `timezone`.
//!
//! # Differences from Vector
//!
//! | Here | In Vector | Why |
//! | --- | --- | --- |
//! | A time with no year gets the latest that fits its message's time. | The current year, except for December in January. | A backlog, or a sender that is ahead at New Year, gets the right year. |
//! | Malformed structured data stays at the start of `message`, with all that follows it. | It is dropped. | Nothing is lost. |
//! | A repeated parameter or element is an array. | The last one wins. | RFC 5424 allows repeated parameters. |
//! | An element named like a field gets an underscore: `_message`. | It replaces the field. | Nothing is lost. |
//! | `\n` in a value is a backslash and an `n`. | It is a newline. | RFC 5424 says so, and `C:\new` survives. |
//! | A leading `-` in RFC 3164 text is kept. | It is removed. | `-5` is not `5`. |
//! | `<14>text` is a message with a priority. | It is an error. | RFC 3164 allows it, and Python's `SysLogHandler` sends it. |
//! | `app:` or Cisco's `%ASA-6-302013` with no host before it is the `appname`. | It is the `hostname`. | It has the shape of a tag. |
//! | A word with no colon or `[pid]` after it stays in `message`. | It is the `appname`. | Many devices send no tag. |
//! | A priority above 191 is undecodable. | Up to 255, it has a severity and no facility. | The number would be lost. |
//! | A byte-order mark before the message and a NUL after it are removed. | Both are kept. | They are not text. |

mod cisco;
mod cursor;
mod header;
mod rfc3164;
mod stamp;
mod structured_data;
mod time;
mod words;
mod zone;

use bytes::Bytes;
use cursor::Cursor;
use header::Header;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use time::Calendar;

use crate::{
    decoder::{BuildError, DecodeError, Decoder, Events},
    event::{Borrowed, BorrowedLog, Log, Members, Metadata, Text, time_zone},
};

const SEVERITIES: [&str; 8] =
    ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
    "ftp", "ntp", "audit", "alert", "clockd", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];

/// The fields that a line may have, besides its structured data. Each is followed by the name
/// that an element gets if its id is that field's name.
const FIELDS: [(&str, &str); 12] = [
    ("message", "_message"),
    ("timestamp", "_timestamp"),
    ("hostname", "_hostname"),
    ("severity", "_severity"),
    ("level", "_level"),
    ("facility", "_facility"),
    ("version", "_version"),
    ("appname", "_appname"),
    ("msgid", "_msgid"),
    ("procid", "_procid"),
    ("timezone", "_timezone"),
    ("cisco", "_cisco"),
];

/// The message, the header of RFC 5424 and one element of structured data.
const USUAL_FIELD_COUNT: usize = 10;

/// Options of the `syslog` codec.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SyslogOptions {
    /// Repair text that is not UTF-8, and keep the exact frame in `raw_base64`. If false, such a
    /// frame is undecodable.
    #[schemars(extend("default" = true))]
    pub lossy: bool,
    /// The time zone of timestamps that state none, such as `Europe/Paris` or `UTC`. The default
    /// is the source's `timezone`.
    pub timezone: Option<String>,
}

impl Default for SyslogOptions {
    fn default() -> Self {
        Self { lossy: true, timezone: None }
    }
}

/// The `syslog` codec: a frame is one log.
#[derive(Clone, Debug)]
pub struct SyslogDecoder {
    lossy: bool,
    zone: Option<TimeZone>,
}

impl SyslogDecoder {
    /// A decoder with these options. It fails on an unknown time zone.
    pub fn new(options: &SyslogOptions) -> Result<Self, BuildError> {
        let zone = options.timezone.as_deref().map(time_zone).transpose();
        let zone = zone.map_err(|cause| BuildError::new("syslog.timezone", cause))?;
        Ok(Self { lossy: options.lossy, zone })
    }

    fn parse<'a>(&self, text: &'a Text, events: &mut Events) -> Result<Members<'a>, DecodeError> {
        let mut cursor = Cursor::new(text);
        let message = events.metadata();
        let zone = self.zone.as_ref().unwrap_or(message.layout.time_zone());
        let calendar = Calendar { zone, sent: message.timestamp };
        let mut header = Header::default();
        header.read(&mut cursor, &calendar)?;

        let mut fields = Vec::with_capacity(USUAL_FIELD_COUNT);
        fields.push(("message", Borrowed::Text("")));
        let is_rfc5424 = header.is_rfc5424;
        add_header(header, &mut fields);
        structured_data::read(&mut cursor, is_rfc5424, text, &mut fields, events)?;

        cursor.skip_spaces();
        let message = cursor.rest();
        fields[0].1 = Borrowed::Text(message.strip_prefix('\u{feff}').unwrap_or(message));
        Ok(fields)
    }
}

impl Decoder for SyslogDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.with_text(frame, self.lossy, |text, events| {
            let log = BorrowedLog::read(text, |text| self.parse(text, events))?;
            events.push(Log::from_borrowed(log))
        })
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}

#[inline]
fn add_header<'a>(header: Header<'a>, fields: &mut Members<'a>) {
    use Borrowed::{Int, Object, Text, Timestamp};
    let mut add = |name, value: Option<_>| fields.extend(value.map(|value| (name, value)));
    add("timestamp", header.timestamp.map(Timestamp));
    add("hostname", header.hostname.map(Text));
    let severity = header.priority.map(|priority| SEVERITIES[priority % 8]).or(header.level);
    add("severity", severity.map(Text));
    add("level", header.level.filter(|_| header.level != severity).map(Text));
    add("facility", header.priority.map(|priority| Text(FACILITIES[priority / 8])));
    add("version", header.version.map(|version| Int(version.into())));
    add("appname", header.appname.map(Text));
    add("msgid", header.msgid.map(Text));
    add("procid", header.procid.map(|id| id.parse::<i32>().map_or(Text(id), |id| Int(id.into()))));
    add("timezone", header.timezone.map(Text));
    if !header.cisco.is_empty() {
        add("cisco", Some(Object(header.cisco)));
    }
}
