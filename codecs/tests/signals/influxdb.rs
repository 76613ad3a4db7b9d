use amqp_source_codecs::decoding::influxdb::{InfluxdbDecoder, InfluxdbOptions};
use serde_json::{Value, json};

use crate::{assert_has, check_mutations, support};

fn decode(body: impl AsRef<[u8]>) -> Vec<Value> {
    support::json(&InfluxdbDecoder::default(), body)
}

fn column(events: &[Value], name: &str) -> Value {
    events.iter().map(|event| event[name].clone()).collect()
}

#[test]
fn a_field_is_a_gauge() {
    let events = decode("cpu,host=a idle=9.5 1700000000000000001\nmem used=3i\n");
    let expected = json!([
        {"signal": "metric", "name": "cpu_idle", "type": "gauge", "value": 9.5,
         "attributes": {"host": "a"}, "timestamp": "2023-11-14T22:13:20.000000001Z",
         "routing": "app.info", "exchange": "logs", "offset": 1, "source_type": "amqp"},
        {"signal": "metric", "name": "mem_used", "type": "gauge", "value": 3,
         "attributes": {}, "timestamp": "2025-06-15T15:06:40Z",
         "routing": "app.info", "exchange": "logs", "offset": 1, "source_type": "amqp"},
    ]);
    assert_eq!(Value::from(events), expected);
}

#[test]
fn every_type_of_field_is_kept_exactly() {
    let events = decode(
        r#"m a=-9223372036854775808i,b=18446744073709551615u,c=1e3,d=t,e=FALSE,f="up",g="" -1"#,
    );
    assert_eq!(column(&events, "value"), json!([i64::MIN, u64::MAX, 1000.0, 1.0, 0.0, "up", ""]));
    assert_eq!(events[6]["timestamp"], "1969-12-31T23:59:59Z");
}

#[test]
fn escapes_are_resolved_and_other_backslashes_stay() {
    let events = decode(r#"a\ b\,c,k\=\ =v\,\=é,path=\\host\C:\temp f\ x="say \"hi\", \\ \n""#);
    let attributes = json!({"k= ": "v,=é", "path": r"\\host\C:\temp"});
    let expected =
        json!({"name": "a b,c_f x", "attributes": attributes, "value": r#"say "hi", \ \n"#});
    assert_has(&events[0], expected);
}

#[test]
fn the_unit_of_a_time_follows_from_its_size_unless_precision_gives_it() {
    for count in ["1741083072", "1741083072000", "1741083072000000", "1741083072000000000"] {
        assert_eq!(decode(format!("m v=1 {count}"))[0]["timestamp"], "2025-03-04T10:11:12Z");
    }
    let with = |precision: &str| {
        InfluxdbDecoder::new(serde_json::from_value(json!({"precision": precision})).unwrap())
    };
    for (precision, time) in
        [("s", "05Z"), ("ms", "00.005Z"), ("us", "00.000005Z"), ("ns", "00.000000005Z")]
    {
        let events = support::json(&with(precision), "m v=1 5");
        assert_eq!(events[0]["timestamp"], format!("1970-01-01T00:00:{time}"));
    }
    assert!(support::error(&with("s"), "m v=1 1741083072000").ends_with("large for `precision`"));
}

#[test]
fn a_tag_may_end_in_a_backslash() {
    for (line, attributes) in [
        (r"disk,drive=C:\,host=a free=1", json!({"drive": r"C:\", "host": "a"})),
        (r"disk,a=C:\,b=D:\My\ Files\ free=1 5", json!({"a": r"C:\", "b": r"D:\My Files\"})),
        (r"disk,share=\\nas\logs\ free=1", json!({"share": r"\\nas\logs\"})),
        (r"disk,dn=cn=a\,dc=b free=1", json!({"dn": "cn=a,dc=b"})),
        (r"disk,path=C:\a\,b\=c free=1", json!({"path": r"C:\a,b=c"})),
    ] {
        let events = decode(line);
        assert_eq!((events.len(), &events[0]["name"]), (1, &json!("disk_free")), "{line}");
        assert_eq!(events[0]["attributes"], attributes);
    }
}

#[test]
fn text_as_people_save_it_reads_the_same() {
    let clean = decode("a v=1 5\nb s=\"x\"\nc v=2i");
    assert_eq!(clean.len(), 3);
    assert_eq!(decode("\u{feff}# note\r\n\r\n a  v=1  5 \r\nb s=\"x\"\r\n\n#\nc v=2i\r\n"), clean);
}

#[test]
fn a_string_may_span_lines() {
    let events = decode("log text=\"one\nb v=2\n# three\",n=1i 5\nc v=3");
    assert_eq!(column(&events, "value"), json!(["one\nb v=2\n# three", 1, 3.0]));
}

#[test]
fn a_bad_line_costs_only_itself() {
    for (bad, cause) in [
        ("m", "expected a field"),
        ("m v=1,w=x", "not a 64-bit number"),
        ("m v=9223372036854775808i", "not a 64-bit number"),
        ("m v=1e999", "not a 64-bit number"),
        ("m,t= v=1", "a tag has no value"),
        ("m,t=1,t=2 v=1", "given twice"),
        ("m v=1 soon", "whole number as the time"),
        ("m v=1 2 3", "more follows"),
        ("m s=\"open", "closing quote"),
        ("m s=\"two\nlines\" soon", "whole number as the time"),
    ] {
        let events = decode(format!("a v=1\n{bad}\r\nb s=\"x\""));
        assert_eq!(column(&events, "name"), json!(["a_v", null, "b_s"]), "{bad}");
        assert_eq!(events[1]["message"], bad);
        assert!(events[1]["decode_error"].as_str().unwrap().contains(cause), "{}", events[1]);
    }
}

#[test]
fn text_that_is_not_utf8_is_repaired_or_refused() {
    let body = b"m,t=caf\xe9 v=1";
    let expected = json!({"attributes": {"t": "caf\u{fffd}"}, "raw_base64": "bSx0PWNhZukgdj0x"});
    assert_has(&decode(body)[0], expected);
    let strict = InfluxdbDecoder::new(InfluxdbOptions { lossy: false, ..Default::default() });
    assert_eq!(support::error(&strict, body), "invalid UTF-8 at byte 7");
}

#[test]
fn long_tags_on_many_fields_are_refused() {
    let body = format!("m,t={} v=1{}", "x".repeat(100_000), ",v=1".repeat(10_000));
    assert!(support::error(&InfluxdbDecoder::default(), body).contains("would grow past"));
}

#[test]
fn damaged_lines_never_panic() {
    let sample = "# c\ncpu,h=é\\ b,d=C:\\,i=2 a=1.5,b=2i,c=3u,d=t,s=\"é\\\"\n\\\\\" 17\r\nm v=1\n";
    check_mutations(&InfluxdbDecoder::default(), &[sample.into()]);
}

#[test]
fn string_fields_can_be_dropped() {
    let options = serde_json::from_value(json!({"string_fields": "drop"})).unwrap();
    crate::assert_events(
        &InfluxdbDecoder::new(options),
        r#"system load=1,uptime_format="2 days""#,
        json!([{"name": "system_load"}]),
    );
}
