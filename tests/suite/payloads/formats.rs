//! The codecs that need no schema.

use super::{wire::*, *};

#[test]
fn gelf_is_read_in_both_versions_and_compressed() {
    let timed =
        r#"{"version":"1.1","host":"db","short_message":"up","timestamp":1600000000.385,"_n":3}"#;
    let old = r#"{"version":"1.0","host":"db","short_message":"old","_ok":true}"#;
    let want = json!([
        {"message": "up", "host": "db", "_n": 3, "timestamp": "2020-09-13T12:26:40.385Z"},
        {"message": "old", "_ok": true},
        {"message": "packed"},
    ]);
    check(codec("gelf"), [timed.into(), old.into(), zlib(gelf("packed"))], want);
}

#[test]
fn syslog_is_read_in_both_forms_with_its_oddities() {
    let lines = [
        r#"<27>1 2024-05-06T07:08:09Z web nginx 88 - [req@7 path="/"] failed"#,
        "<14>1 - web nginx - - [req@7 path=\"c\\d\"] \u{feff}marked",
        "<13>Mar  9 06:00:01 roof sensor: -12 degrees",
    ];
    let want = json!([
        {
            "message": "failed", "hostname": "web", "appname": "nginx", "procid": 88,
            "severity": "err", "facility": "daemon", "req@7": {"path": "/"},
            "timestamp": "2024-05-06T07:08:09Z",
        },
        {"message": "marked", "req@7": {"path": "c\\d"}},
        {"message": "-12 degrees", "appname": "sensor"},
    ]);
    check(codec("syslog"), lines, want);
}

#[test]
fn each_influx_field_is_a_gauge() {
    let want = json!([
        {"signal": "metric", "name": "disk_free", "value": 0.25, "attributes": {"dev": "sda"}},
        {"name": "net_drops", "type": "gauge", "value": 7},
    ]);
    let body = "disk,dev=sda free=0.25 1600000000000000000\nnet drops=7i 1600000000000000000\n";
    check(codec("influxdb"), [body], want);
}

#[test]
fn vectors_own_formats_are_read() {
    check(
        codec("native_json"),
        [r#"{"metric":{"name":"logins","kind":"incremental","counter":{"value":2.5}}}"#],
        json!([{"signal": "metric", "name": "logins", "type": "sum", "value": 2.5, "routing": "app.info"}]),
    );
    let log = nested(&[1, 1, 1], &[&sized(1, &[b"n"]), &sized(2, &[&integer(4, 7)])]);
    check(codec("native"), [log], json!([{"n": 7, "routing": "app.info"}]));
}

#[cfg(feature = "vrl")]
#[test]
fn a_vrl_program_makes_the_event_and_its_failure_keeps_the_frame() {
    let program = |source| codec_with("vrl", json!({"source": source}));
    let want = json!([{"user": "ann", "age": "9", "routing": "app.info"}]);
    check(program(". = parse_key_value!(.message)"), ["user=ann age=9"], want);
    let want = json!([{"decode_error": ANY, "message": "oops"}]);
    let emit = json!({"on_undecodable": "emit"});
    check(merged(program(". = parse_json!(.message)"), emit), ["oops"], want);
}

#[cfg(feature = "otlp")]
#[test]
fn otlp_signals_are_told_apart_with_no_hint() {
    let text = |field, text: &str| sized(field, &[text.as_bytes()]);
    let attribute = |key, value: Vec<u8>| [text(1, key), sized(2, &[&value])].concat();
    let request = |records: &[&[&[u8]]]| {
        let resource = nested(&[1, 1], &[&attribute("service.name", text(1, "cart"))]);
        let records: Vec<_> = records.iter().flat_map(|parts| sized(2, parts)).collect();
        sized(1, &[&resource, &sized(2, &[&records])])
    };
    let body = |message| sized(5, &[&text(1, message)]);
    let tries = sized(6, &[&attribute("tries", integer(3, 2))]);
    let time = fixed(1, 1_600_000_000_000_000_007);
    let logs = request(&[&[&time, &text(3, "ERROR"), &body("first"), &tries], &[&body("second")]]);

    let sum = sized(7, &[&sized(1, &[&fixed(6, (1 << 53) + 1)]), &integer(2, 2), &integer(3, 1)]);
    let buckets = sized(6, &[&3u64.to_le_bytes(), &1u64.to_le_bytes()]);
    let bounds = sized(7, &[&1f64.to_le_bytes()]);
    let point = sized(1, &[&fixed(4, 4), &fixed(5, 2.5f64.to_bits()), &buckets, &bounds]);
    let histogram = sized(9, &[&point, &integer(2, 1)]);
    let metrics = request(&[&[&text(1, "sales"), &sum], &[&text(1, "wait"), &histogram]]);

    let ids = [sized(1, &[&[0xab; 16]]), sized(2, &[&[0xcd; 8]])].concat();
    let spans =
        request(&[&[&ids, &text(5, "checkout"), &integer(6, 2), &fixed(7, 1), &fixed(8, 2)]]);

    let want = [
        json!({
            "message": "first", "severity_text": "ERROR", "attributes": {"tries": 2},
            "timestamp": "2020-09-13T12:26:40.000000007Z",
        }),
        json!({"message": "second"}),
        json!({"signal": "metric", "name": "sales", "type": "sum", "value": (1u64 << 53) + 1}),
        json!({"signal": "metric", "name": "wait", "type": "histogram", "count": 4, "sum": 2.5}),
        json!({"signal": "trace", "name": "checkout", "trace_id": "ab".repeat(16), "span_id": "cd".repeat(8)}),
    ];
    let shared = json!({"resources": {"service.name": "cart"}, "routing": "app.info"});
    let want = want.into_iter().map(|event| merged(event, shared.clone())).collect();
    check(codec("otlp"), [logs, metrics, spans], want);
}

#[cfg(feature = "otlp")]
#[test]
fn otlp_json_keeps_nan_and_empty_arrays_and_refuses_other_objects() {
    let point =
        json!({"asDouble": "NaN", "attributes": [{"key": "tags", "value": {"arrayValue": {}}}]});
    let metric = json!({"name": "ratio", "gauge": {"dataPoints": [point]}});
    let request = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]});
    let want = json!([
        {"signal": "metric", "type": "gauge", "value": "NaN", "attributes": {"tags": []}},
        {"decode_error": ANY, "message": r#"{"n":1}"#},
    ]);
    check(codec("otlp"), [&request.to_string(), r#"{"n":1}"#], want);
}
