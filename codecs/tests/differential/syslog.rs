use amqp_source_codecs::{
    decoding::syslog::{SyslogDecoder, SyslogOptions},
    event::{Object, Timestamp, Value},
};
use chrono::Utc;
use fastrand::Rng;
use jiff::tz::Offset;
use syslog_loose::{ProcId, Protocol, Variant, parse_message_with_year_exact_tz};

use crate::{decode, for_each_seed, list, word};

/// The year of the message in `support::metadata`, which is sent in June.
const YEAR: i32 = 2025;

fn check(line: &str) {
    let options = SyslogOptions { timezone: Some("UTC".into()), ..SyslogOptions::default() };
    let [event] = decode(&SyslogDecoder::new(&options).unwrap(), line).try_into().unwrap();
    assert_eq!(event.data().fields(), as_syslog_loose_reads(line), "{line}");
}

fn as_syslog_loose_reads(line: &str) -> Object {
    let read =
        parse_message_with_year_exact_tz(line, |_| YEAR, Some(Utc), Variant::Either).unwrap();
    let nanos = read.timestamp.map(|time| time.timestamp_nanos_opt().unwrap());
    let timestamp = nanos.map(|nanos| Timestamp::from_nanosecond(nanos.into()).unwrap());
    let version = match read.protocol {
        Protocol::RFC5424(version) => Some(version),
        Protocol::RFC3164 => None,
    };
    let procid = read.procid.map(|id| match id {
        ProcId::PID(number) => Value::from(number),
        ProcId::Name(name) => name.into(),
    });
    let header = [
        ("message", Some(read.msg.into())),
        ("timestamp", timestamp.map(Value::from)),
        ("hostname", read.hostname.map(Value::from)),
        ("severity", read.severity.map(|severity| severity.as_str().into())),
        ("facility", read.facility.map(|facility| facility.as_str().into())),
        ("version", version.map(Value::from)),
        ("appname", read.appname.map(Value::from)),
        ("msgid", read.msgid.map(Value::from)),
        ("procid", procid),
    ];
    let elements = read.structured_data.iter().map(|element| {
        let parameters: Object = element.params().map(|(name, value)| (*name, value)).collect();
        (element.id, parameters.into())
    });
    header.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(elements).collect()
}

fn or_nil(field: String, rng: &mut Rng) -> String {
    if field.is_empty() || rng.u8(..4) == 0 { "-".into() } else { field }
}

fn rfc3339(rng: &mut Rng) -> String {
    let precision = 10i32.pow(rng.u32(3..=9));
    let nanos = rng.i32(0..1_000_000_000) / precision * precision;
    let time = Timestamp::new(rng.i64(0..4_000_000_000), nanos).unwrap();
    let offset = Offset::from_seconds(rng.i32(-48..=56) * 15 * 60).unwrap();
    if rng.bool() { time.to_string() } else { time.display_with_offset(offset).to_string() }
}

fn process_id(rng: &mut Rng) -> String {
    if rng.bool() { rng.u32(..4_000_000).to_string() } else { word(rng, "._") }
}

fn structured_data(rng: &mut Rng) -> String {
    let parameter = |rng: &mut Rng, index| {
        let value = if rng.u8(..8) == 0 { String::new() } else { word(rng, " \"\\[]=é日") };
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace(']', r"\]");
        format!(" {}_{index}=\"{escaped}\"", word(rng, ".-"))
    };
    let element = |rng: &mut Rng, index| {
        format!("[{}@{index}{}]", word(rng, ".-"), list(rng, 0..4, parameter).concat())
    };
    list(rng, 0..4, element).concat()
}

fn message(rng: &mut Rng) -> String {
    word(rng, " :-[]<>\"\\=é日") + "."
}

#[test]
fn rfc5424_lines_are_read_as_syslog_loose_reads_them() {
    for_each_seed(|rng| {
        let fields = [
            rfc3339(rng),
            word(rng, ".-"),
            word(rng, "/._-"),
            process_id(rng),
            word(rng, "_"),
            structured_data(rng),
        ];
        let header = fields.map(|field| or_nil(field, rng)).join(" ");
        let message = if rng.u8(..8) == 0 { String::new() } else { format!(" {}", message(rng)) };
        check(&format!("<{}>1 {header}{message}", rng.u8(..192)));
    });
}

#[test]
fn rfc3164_lines_are_read_as_syslog_loose_reads_them() {
    for_each_seed(|rng| {
        let month = rng.choice(["Jan", "Feb", "Mar", "Apr", "May"]).unwrap();
        let day = format!("{month} {:2}", rng.u8(1..=28));
        let clock = format!("{:02}:{:02}:{:02}", rng.u8(..24), rng.u8(..60), rng.u8(..60));
        let time = match rng.u8(..4) {
            0 => rfc3339(rng),
            1 => format!("{day} {} {clock}", rng.u16(1990..2100)),
            _ => format!("{day} {clock}"),
        };
        let priority =
            if rng.u8(..4) == 0 { String::new() } else { format!("<{}>", rng.u8(..192)) };
        let process = if rng.bool() { String::new() } else { format!("[{}]", process_id(rng)) };
        let (host, application) = (word(rng, ".-"), word(rng, "/._-"));
        check(&format!("{priority}{time} {host} {application}{process}: {}", message(rng)));
    });
}
