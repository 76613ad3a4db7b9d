//! The headers that devices and daemons write, and the text that must not be taken for one.

#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use amqp_source_codecs::decoding::syslog::{SyslogDecoder, SyslogOptions};
use serde_json::{Value, json};

const TIME: &str = "2025-03-04T10:11:12Z";

/// The fields of `line`, apart from those of the priority that is put before it.
fn fields_in(zone: &str, line: &str) -> Value {
    let options = SyslogOptions { timezone: Some(zone.into()), lossy: true };
    let mut fields = support::fields(&SyslogDecoder::new(&options).unwrap(), format!("<14>{line}"));
    fields.as_object_mut().unwrap().retain(|name, _| name != "severity" && name != "facility");
    fields
}

/// `line` must have exactly the fields in `expected`, and [`TIME`] unless that names another.
#[track_caller]
fn check(line: &str, mut expected: Value) {
    let fields = expected.as_object_mut().unwrap();
    fields.entry("timestamp").or_insert(TIME.into());
    fields.retain(|_, value| !value.is_null());
    assert_eq!(fields_in("UTC", line), expected, "{line}");
}

#[test]
fn a_year_or_a_zone_belongs_to_the_time() {
    for (stamp, time) in [
        ("Mar  4 10:11:12 2023", "2023-03-04T10:11:12Z"),
        ("2023 Mar  4 10:11:12", "2023-03-04T10:11:12Z"),
        ("Tue Mar  4 10:11:12 CET 2025", "2025-03-04T09:11:12Z"),
        ("Mar  4 10:11:12 2025 EST", "2025-03-04T15:11:12Z"),
        ("Mar 04 2025 10:11:12 UTC", TIME),
        ("Mar 04 2025 10:11:12 UTC:", TIME),
        ("Mar 04 2025 10:11:12+08:00", "2025-03-04T02:11:12Z"),
        ("Mar  4 10:11:12 -0330", "2025-03-04T13:41:12Z"),
        ("Mar  4 10:11:12 GMT+1", "2025-03-04T09:11:12Z"),
        ("Mar 4, 2025 10:11:12 PM", "2025-03-04T22:11:12Z"),
        ("Mar 4 2025 12:11:12 AM.25 UTC :", "2025-03-04T00:11:12.250Z"),
        ("2025-03-04 10:11:12", TIME),
        ("2025-3-4 10:11:12,500 +01:00", "2025-03-04T09:11:12.500Z"),
        ("2025/03/04 10:11:12", TIME),
        ("2025:03:04-10:11:12", TIME),
        ("2025-03-04T11:11:12+01", TIME),
    ] {
        let expected = json!({"timestamp": time, "hostname": "sw", "appname": "a", "message": "m"});
        check(&format!("{stamp} sw a: m"), expected);
    }
}

#[test]
fn a_shared_abbreviation_means_the_configured_zone_and_is_kept_if_it_may_not() {
    for (zone, time, name) in [
        ("America/Chicago", "2025-03-04T16:11:12Z", Value::Null),
        ("Asia/Shanghai", "2025-03-04T02:11:12Z", Value::Null),
        ("UTC", TIME, "CST".into()),
    ] {
        let log = fields_in(zone, "Mar  4 10:11:12 CST sw a: m");
        assert_eq!([&log["timestamp"], &log["timezone"]], [&time.into(), &name], "{zone}");
        assert_eq!(log["hostname"], "sw");
    }
}

#[test]
fn hosts_and_tags_have_many_shapes() {
    for host in ["NAS", "WEST", "10.0.0.1", "2001:db8::", "fe80::1%eth0", "slot1/bigip", "büro"] {
        let expected = json!({"hostname": host, "appname": "a", "message": "m"});
        check(&format!("Mar  4 10:11:12 {host} a: m"), expected);
    }
    for host in ["10.0.0.1:", "[10.0.0.1]", "Message forwarded from 10.0.0.1:"] {
        let expected = json!({"hostname": "10.0.0.1", "appname": "a", "message": "m"});
        check(&format!("Mar  4 10:11:12 {host} a: m"), expected);
    }
    for app in ["shop/api:2.4", "sshd(pam_unix)", "/usr/sbin/cron", "123456789012"] {
        let expected = json!({"hostname": "h", "appname": app, "procid": 8, "message": "m"});
        check(&format!("Mar  4 10:11:12 h {app}[8]: m"), expected);
        check(&format!("Mar  4 10:11:12 {app}: m n"), json!({"appname": app, "message": "m n"}));
    }
    check("vpn[7]: m", json!({"timestamp": null, "appname": "vpn", "procid": 7, "message": "m"}));
}

#[test]
fn an_untagged_message_stays_whole_with_or_without_a_host() {
    for message in [
        "1,2025/03/04 10:11:12,0071,SYSTEM",
        r#"{"user":"kim"}"#,
        r#"{"user": "kim"}"#,
        "CEF:0|Acme|Guard|2.1|77|scan|5|",
        "CEF: 0|Acme|Guard|2.1|77|scan|5|",
        "LEEF:1.0|Acme|Guard|2.1|77|",
        "date=2025-03-04 time=10:11:12 devname=fw",
        "src=a: b",
        "user:kim action:login",
        "http://example.com/ is down",
        "-5 C outside",
        "-- MARK --",
        "2048 bytes were read",
        "41: 10:11:12: text",
        "[358]: text",
        "INFO starting",
        "user.info sshd[1]: text",
        "last message repeated 2 times",
    ] {
        check(&format!("Mar  4 10:11:12 {message}"), json!({"message": message}));
        check(
            &format!("Mar  4 10:11:12 fw {message}"),
            json!({"hostname": "fw", "message": message}),
        );
    }
    check("Mar  4 10:11:12 fw Link is up", json!({"hostname": "fw", "message": "Link is up"}));
    check("2025-03-04 10:11:12 Link is up", json!({"message": "Link is up"}));
    check("1741083072.0 Link is up", json!({"message": "Link is up"}));
}

#[test]
fn a_short_rfc5424_header_takes_no_words_from_the_message() {
    let line = |rest| format!("1 {TIME} h {rest}");
    for message in ["Link to the core is up", "LEEF:1.0|Acme Inc|Guard 2 - x|", "up", ""] {
        check(&line(message), json!({"version": 1, "hostname": "h", "message": message}));
    }
    for rest in ["a: Link is up", "a - Link is up", "a - - Link is up"] {
        let expected =
            json!({"version": 1, "hostname": "h", "appname": "a", "message": "Link is up"});
        check(&line(rest), expected);
    }
}

#[test]
fn ciscos_headers_are_read() {
    for (header, mut expected) in [
        ("41: *Mar  4 10:11:12:", json!({"cisco": {"counter": 41}})),
        (
            "41: r1: 000123: .Mar  4 2025 11:11:12.000 CET:",
            json!({"hostname": "r1", "cisco": {"counter": 41, "sequence": 123}}),
        ),
        ("41: Mar  4 10:11:12: r1", json!({"hostname": "r1", "cisco": {"counter": 41}})),
        ("41: Mar  4 10:11:12 Home:", json!({"timezone": "Home", "cisco": {"counter": 41}})),
        ("41:", json!({"timestamp": null, "cisco": {"counter": 41}})),
        ("41: 1d02h:", json!({"timestamp": null, "cisco": {"counter": 41, "uptime": "1d02h"}})),
        ("10.0.0.1: Mar  4 10:11:12:", json!({"hostname": "10.0.0.1"})),
        (": 2025 Mar  4 10:11:12 UTC:", json!({})),
        (":Mar 04 10:11:12 UTC:", json!({})),
        ("Mar 04 2025 10:11:12 UTC asa1 :", json!({"hostname": "asa1"})),
        ("2025-03-04T10:11:12Z asa1 :", json!({"hostname": "asa1"})),
        ("asa1 :", json!({"timestamp": null, "hostname": "asa1"})),
        ("", json!({"timestamp": null})),
    ] {
        (expected["appname"], expected["message"]) =
            ("%LINK-3-UPDOWN".into(), "Gi0/2: down".into());
        check(&format!("{header} %LINK-3-UPDOWN: Gi0/2: down"), expected);
    }
    check(
        "41: r1 RP/0/RP0/CPU0:Mar  4 10:11:12 UTC: ifmgr[245]: %PKT-LINK-3-UPDOWN : down",
        json!({
            "hostname": "r1", "appname": "ifmgr", "procid": 245, "message": "%PKT-LINK-3-UPDOWN : down",
            "cisco": {"counter": 41, "node": "RP/0/RP0/CPU0"},
        }),
    );
    check(
        "wlc: *apTask1: Mar  4 10:11:12.000: %CAPWAP-4-ERR: down",
        json!({"hostname": "wlc", "appname": "apTask1", "message": "%CAPWAP-4-ERR: down"}),
    );
}

#[test]
fn the_headers_of_meraki_sophos_and_hp_are_read() {
    check(
        "1 1741083072.5 Lobby events type=association",
        json!({
            "version": 1, "timestamp": "2025-03-04T10:11:12.500Z", "hostname": "Lobby",
            "message": "events type=association",
        }),
    );
    check(
        r#"2025:03:04-10:11:12 utm ulogd[902]: action="drop""#,
        json!({"hostname": "utm", "appname": "ulogd", "procid": 902, "message": r#"action="drop""#}),
    );
    check(
        "Mar  4 10:11:12 2025 core %%10SHELL/5/SHELL_LOGIN(l): ops logged in",
        json!({"hostname": "core", "appname": "%%10SHELL/5/SHELL_LOGIN(l)", "message": "ops logged in"}),
    );
    check(
        " Mar  4 10:11:12 10.0.0.9 00076 ports:  port 4 is on-line",
        json!({"hostname": "10.0.0.9", "msgid": "00076", "appname": "ports", "message": "port 4 is on-line"}),
    );
}
