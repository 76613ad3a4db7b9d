#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use amqp_source_codecs::{
    decoding::syslog::{SyslogDecoder, SyslogOptions},
    event::{Metadata, Timestamp, Value as EventValue},
};
use serde_json::{Value, json};

fn in_zone(zone: &str) -> SyslogDecoder {
    SyslogDecoder::new(&SyslogOptions { timezone: Some(zone.into()), lossy: true }).unwrap()
}

fn fields(line: impl AsRef<[u8]>) -> Value {
    support::fields(&in_zone("UTC"), line)
}

/// The fields that `rest` adds to an RFC 5424 header with nothing in it.
fn after_header(rest: &str) -> Value {
    let mut fields = fields(format!("1 - - - - - {rest}"));
    fields.as_object_mut().unwrap().remove("version");
    fields
}

fn time_of(stamp: &str, zone: &str, sent: &str) -> Timestamp {
    let metadata = Metadata { timestamp: sent.parse().unwrap(), ..support::metadata() };
    let events = support::events_with(&in_zone(zone), format!("<13>{stamp} h a: m"), metadata);
    match events[0].as_log().unwrap().get("timestamp") {
        Some(EventValue::Timestamp(time)) => *time,
        _ => panic!("{}", support::line(&events[0])),
    }
}

#[test]
fn rfc5424_has_the_fields_of_vector() {
    assert_eq!(
        fields(r#"<165>1 2025-01-02T03:04:05.000003-07:00 h app 42 ID7 [x@1 p="v"][y] hi"#),
        json!({
            "message": "hi", "timestamp": "2025-01-02T10:04:05.000003Z", "hostname": "h",
            "severity": "notice", "facility": "local4", "version": 1, "appname": "app", "msgid": "ID7",
            "procid": 42, "x@1": {"p": "v"}, "y": {},
        })
    );
    assert_eq!(
        fields("<0>1 - ::1 a:b worker.1 - -"),
        json!({
            "message": "", "hostname": "::1", "severity": "emerg", "facility": "kern", "version": 1,
            "appname": "a:b", "procid": "worker.1",
        })
    );
}

#[test]
fn a_line_with_no_time_takes_that_of_its_message() {
    let event = &support::json(&in_zone("UTC"), "<14>1 - h app - - - hi")[0];
    assert_eq!(event["timestamp"], "2025-06-15T15:06:40Z");
}

#[test]
fn only_three_characters_are_escaped_in_a_value() {
    assert_eq!(
        after_header(r#"[x a="\"\\\]" b="a\qb" c="C:\new\é" d="" e="]"] hi"#),
        json!({
            "message": "hi", "x": {"a": "\"\\]", "b": r"a\qb", "c": r"C:\new\é", "d": "", "e": "]"},
        })
    );
}

#[test]
fn malformed_structured_data_stays_in_the_message() {
    for rest in
        [r#"[x a=1] m"#, r#"[x a="1" m"#, r#"[x a="1\"] m"#, "[x y] m", "[] m", "[", "-5", "m"]
    {
        assert_eq!(after_header(rest), json!({"message": rest}));
    }
    assert_eq!(after_header(r#"[x a="1"][y b] m"#), json!({"x": {"a": "1"}, "message": "[y b] m"}));
}

#[test]
fn repeated_names_keep_every_value() {
    assert_eq!(
        after_header(r#"[x ip="a" n="1"  ip="b" ip="c" ][y][y k="v"]"#),
        json!({
            "message": "", "x": {"ip": ["a", "b", "c"], "n": "1"}, "y": [{}, {"k": "v"}],
        })
    );
    let many: String = (0..20_000).map(|n| format!(" p{}=\"{n}\"", n % 10_000)).collect();
    assert_eq!(after_header(&format!("[x{many}]"))["x"]["p7"], json!(["7", "10007"]));
}

#[test]
fn structured_data_cannot_replace_a_field() {
    let expected = json!({"message": "m", "_message": {"a": "1"}, "_hostname": {}});
    assert_eq!(after_header(r#"[message a="1"][hostname] m"#), expected);
}

#[test]
fn marks_and_line_endings_are_no_part_of_the_message() {
    for line in
        ["\u{feff}1 - - - - - - hi\r\n", "1 - - - - - - \u{feff}hi", " 1  -  - - - - - hi\n\0"]
    {
        assert_eq!(fields(line), json!({"message": "hi", "version": 1}));
    }
    assert_eq!(after_header("- a\n  b")["message"], "a\n  b");
}

#[test]
fn the_variants_of_rfc3164_are_read() {
    for (rest, expected) in [
        ("h probe: -5 C", json!({"hostname": "h", "appname": "probe", "message": "-5 C"})),
        ("h a[7]: - m", json!({"hostname": "h", "appname": "a", "procid": 7, "message": "- m"})),
        ("h a[x]:m", json!({"hostname": "h", "appname": "a", "procid": "x", "message": "m"})),
        ("a[7]: m n", json!({"appname": "a", "procid": 7, "message": "m n"})),
        ("a[7] m n", json!({"appname": "a", "procid": 7, "message": "m n"})),
        ("a: m n", json!({"appname": "a", "message": "m n"})),
        ("h : m", json!({"hostname": "h", "message": "m"})),
        ("h - m", json!({"hostname": "h", "message": "m"})),
        ("fe80::1 a: m", json!({"hostname": "fe80::1", "appname": "a", "message": "m"})),
        ("h a: [WARN] m", json!({"hostname": "h", "appname": "a", "message": "[WARN] m"})),
        (
            r#"h a: [o k="v"] m"#,
            json!({"hostname": "h", "appname": "a", "o": {"k": "v"}, "message": "m"}),
        ),
        ("", json!({"message": ""})),
    ] {
        let mut expected = expected;
        expected["timestamp"] = "2025-02-05T17:32:18Z".into();
        assert_eq!(fields(format!("Feb  5 17:32:18 {rest}")), expected, "{rest}");
    }
}

#[test]
fn the_code_of_a_cisco_message_is_no_host() {
    let log = fields("<166>Jan 02 2025 03:04:05: %ASA-6-302013: Built");
    assert_eq!((&log["appname"], &log["message"]), (&json!("%ASA-6-302013"), &json!("Built")));
    assert_eq!(log.get("hostname"), None);
}

#[test]
fn a_priority_with_no_timestamp_is_followed_by_the_message() {
    for message in [
        "disk full",
        "404 not found",
        "May I help",
        "1 job is waiting",
        "1 - 2 is less than nothing",
        "2 2025-01-02 is a date",
        "Error: disk full",
        "41: not a router",
        "backup: Mar  4 10:11:12 was the last run",
        "1741083072 is an id",
        "2025/03/04 10:11:12,0071,SYSTEM",
        "03/04/2025:10:11:12 GMT ns1 is in which month",
        r#"device="SFW" date=2025-03-04 time=10:11:12"#,
        "%d items",
    ] {
        let expected = json!({"severity": "info", "facility": "user", "message": message});
        assert_eq!(fields(format!("<14>{message}\0")), expected);
    }
}

#[test]
fn times_with_no_offset_are_in_the_zone() {
    for (stamp, expected) in [
        ("Feb  5 17:32:18", "2025-02-05T16:32:18Z"),
        (" JUN 05 17:32:18.25:", "2025-06-05T15:32:18.25Z"),
        ("Feb 5 2019 17:32:18", "2019-02-05T16:32:18Z"),
        ("Mar 30 02:30:00", "2025-03-30T01:30:00Z"),
        ("2020-01-02T03:04:05", "2020-01-02T02:04:05Z"),
        ("2020-01-02T03:04:05.5+03:00", "2020-01-02T00:04:05.5Z"),
        ("2020-01-02T03:04:05.123456789876+03:00", "2020-01-02T00:04:05.123456789Z"),
    ] {
        let time = time_of(stamp, "europe/paris", "2025-06-15T00:00:00Z");
        assert_eq!(time.to_string(), expected, "{stamp}");
    }
}

#[test]
fn the_year_is_right_on_both_sides_of_new_year() {
    for (stamp, sent, expected) in [
        ("Dec 31 23:59:59", "2026-01-01T00:00:01Z", "2025-12-31T23:59:59Z"),
        ("Jan  1 00:00:01", "2025-12-31T23:59:59Z", "2026-01-01T00:00:01Z"),
        ("Nov 20 00:00:00", "2026-02-01T00:00:00Z", "2025-11-20T00:00:00Z"),
        ("Feb  5 00:00:00", "2025-12-31T00:00:00Z", "2025-02-05T00:00:00Z"),
        ("Feb 29 00:00:00", "2025-01-10T00:00:00Z", "2024-02-29T00:00:00Z"),
    ] {
        assert_eq!(time_of(stamp, "UTC", sent).to_string(), expected);
    }
    let with_unset_clock = time_of("Jan  1 00:00:00", "UTC", "1970-01-01T00:00:00Z");
    assert!(Timestamp::now().duration_since(with_unset_clock).as_hours() <= 366 * 24);
}

#[test]
fn what_is_not_syslog_is_kept_with_the_cause() {
    for (line, expected) in [
        ("plain text", "0: expected a priority such as <13>, or a timestamp"),
        ("", "0: expected a priority such as <13>, or a timestamp"),
        ("<192>1 - - - - - -", "0: expected a priority from <0> to <191>"),
        (
            "<14>1 2025-01-02Tnoon h a - - -",
            "6: expected a time such as 2025-01-02T03:04:05Z, or `-`",
        ),
        ("<14>Feb 30 00:00:00 h a: m", "4: there is no such date or time"),
    ] {
        let error = support::error(&in_zone("UTC"), line);
        assert_eq!(error, format!("invalid syslog at byte {expected}"));
    }
}

#[test]
fn text_that_is_not_utf8_is_repaired_or_refused() {
    let event = &support::json(&in_zone("local"), b"<14>caf\xe9")[0];
    assert_eq!(
        (&event["message"], &event["raw_base64"]),
        (&json!("caf\u{fffd}"), &json!("PDE0PmNhZuk="))
    );
    let exact = SyslogDecoder::new(&SyslogOptions { lossy: false, timezone: None }).unwrap();
    assert_eq!(support::error(&exact, b"<14>caf\xe9"), "invalid UTF-8 at byte 7");
}

#[test]
fn an_unknown_zone_is_refused() {
    let options = SyslogOptions { timezone: Some("Mars/Olympus".into()), lossy: true };
    assert_eq!(SyslogDecoder::new(&options).unwrap_err().key, "syslog.timezone");
}

#[test]
fn a_damaged_line_is_one_event_that_keeps_its_end() {
    let lines = [
        r#"<165>1 2025-01-02T03:04:05.1Z h app 42 ID7 [x@1 p="v\"é" q="w"][y] some text"#,
        r#"<13>Feb  5 2020 17:32:18.5 h app[42]: [o k="v"] some text"#,
        "<189>41: r1: 000123: *Mar  4 10:11:12 PM.345 CET: %LINK-3-UPDOWN: some text",
        "<189>41: r1 RP/0/RP0/CPU0:Mar  4 10:11:12.345 GMT+1: ifmgr[245]: some text",
        "<189>41: *task: 1d02h: %LINK-3-UPDOWN : some text",
        "<190>Tue Mar  4 10:11:12 2023 -05:00 [10.0.0.1] 00179 mgr: some text",
        "<30>2025:03:04-10:11:12,123 Message forwarded from h: app: some text",
        "<134>1 1741083072.5 lobby_ap events some text",
    ];
    let (decoder, mut rng) = (in_zone("UTC"), fastrand::Rng::with_seed(1));
    for _ in 0..10_000 {
        let mut line: Vec<char> = rng.choice(lines).unwrap().chars().collect();
        for _ in 0..rng.usize(1..5) {
            let at = rng.usize(..line.len());
            let other = rng.choice("é😀\u{feff}[]\"\\=:-<>. 09%*/+,".chars().collect::<Vec<_>>());
            line.splice(at..at + rng.usize(..2), other.filter(|_| rng.u8(..4) > 0));
        }
        let line = String::from_iter(line) + "END";
        let [event] = support::json(&decoder, &line).try_into().unwrap();
        assert!(event.to_string().contains("END"), "{line}");
    }
}

#[test]
fn the_line_that_is_written_has_the_fields_that_a_host_reads() {
    for rest in ["- hi", r#"[a p="1" p="2" p="\"3"][a][message q="\\"] "é""#, "[offset] \x07", "[a"]
    {
        let line = format!("<14>1 2025-01-02T03:04:05.5Z h\"1 app 42 - {rest}");
        let [event] = support::events(&in_zone("UTC"), line).try_into().unwrap();
        let read = EventValue::from(event.to_object());
        assert_eq!(support::line(&event), read.to_string());
    }
}
