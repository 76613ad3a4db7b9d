//! Ordinary input from devices, loggers and client libraries: their times, labels and wrappers.

use std::io::Read;

use flate2::{Compression, read::ZlibEncoder};

use super::*;

const TIME: &str = "2025-03-04T10:11:12Z";

fn typed(body: impl AsRef<[u8]>, content_type: &str) -> Message {
    Message::new(body).with(|properties| properties.with_content_type(content_type.into()))
}

fn zlib(data: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    ZlibEncoder::new(data, Compression::fast()).read_to_end(&mut out).unwrap();
    out
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn the_time_comes_from_the_payload_else_from_the_property_in_any_unit() {
    let at = |body, time| Message::new(body).with(|properties| properties.with_timestamp(time));
    check(
        codec("json"),
        [
            at(r#"{"time":1741083072000}"#, 1_600_000_000),
            at(r#"{"time":0.25}"#, 1_741_083_072_000_000),
            at("{}", 1_741_083_072_000_000_000),
        ],
        json!([
            {"timestamp": TIME, "time": 1_741_083_072_000_u64},
            {"timestamp": TIME, "time": 0.25},
            {"timestamp": TIME},
        ]),
    );
}

#[test]
fn timestamp_field_names_another_field() {
    check(
        merged(codec("json"), json!({"timestamp_field": "event.created"})),
        [r#"{"ts":1600000000,"event":{"created":"2025-03-04T11:11:12+01:00"}}"#],
        json!([{"timestamp": TIME}]),
    );
}

#[test]
fn a_time_with_no_zone_is_in_the_sources() {
    let in_tokyo = |name| merged(codec(name), json!({"timezone": "asia/tokyo"}));
    check(in_tokyo("json"), [r#"{"time":"2025-03-04 19:11:12"}"#], json!([{"timestamp": TIME}]));
    check(in_tokyo("syslog"), ["<14>2025-03-04 19:11:12 h a: m"], json!([{"timestamp": TIME}]));
}

#[test]
fn a_message_with_no_time_of_its_own_has_the_brokers() {
    let received = || Message::new("x").headers(json!({"timestamp_in_ms": 1_741_083_072_250_u64}));
    let at = |time| received().with(|properties| properties.with_timestamp(time));
    let times = ["2025-03-04T10:11:12.250Z", "2025-03-04T10:11:12.250Z", "2020-09-13T12:26:40Z"];
    let want = times.map(|time| json!({"timestamp": time}));
    check(codec("bytes"), [received(), at(1_741_083_072), at(1_600_000_000)], json!(want));
}

#[test]
fn only_the_headers_that_a_producer_defines_become_fields() {
    let with =
        |body: &str, headers| Message::new(body).headers(merged(headers, json!({"token": "t"})));
    check(
        codec("json"),
        [
            with("", json!({"MESSAGE": "full", "FACILITY": "user", "PRIORITY": "err"})),
            with(r#"{"level":1}"#, json!({"level": "WARN", "categoryName": "c"})),
            with("{}", json!({"CE-SpecVersion": "1.0", "ce-id": "e", "ce-time": TIME})),
            with(
                r#"[[7],{"a":1},{}]"#,
                json!({"task": "add", "id": "i", "lang": "py", "argsrepr": "(7,)"}),
            ),
        ],
        json!([
            {"MESSAGE": "full", "token": ABSENT, "headers": {"token": "t"}},
            {"level": 1, "_level": "WARN", "categoryName": "c", "token": ABSENT},
            {"cloudevent": {"specversion": "1.0", "id": "e", "token": ABSENT}, "timestamp": TIME},
            {"args": [7], "kwargs": {"a": 1}, "task": "add", "id": "i", "argsrepr": ABSENT},
        ]),
    );
}

#[test]
fn a_spring_batch_is_split_whatever_the_framing() {
    let batch =
        |body: &[u8]| Message::new(body).headers(json!({"springBatchFormat": "lengthHeader4"}));
    let two = b"\0\0\0\x0aone\nand so\0\0\0\x03two";
    for settings in [codec("bytes"), framed("bytes", "length_delimited", json!({}))] {
        check(
            settings,
            [batch(&zlib(two)).content_encoding("deflate, UTF-8")],
            texts(["one\nand so", "two"]),
        );
    }
    let latin = batch(b"\0\0\0\x01\xf6\0\0\0\x09").content_encoding("ISO-8859-1");
    let want = json!([{"message": "one"}, {"message": "and so"}, {"message": "two"}, {"message": "ö"}, {"decode_error": ANY}]);
    check(lines("bytes"), [batch(two), latin], want);
}

#[test]
fn compression_is_for_bodies_whose_labels_name_none() {
    let formats = json!([{"topic_match": "plain", "compression": "none"}]);
    check(
        merged(codec("json"), json!({"compression": "Zlib", "formats": formats})),
        [
            Message::new(zlib(b"1")).content_encoding("utf8"),
            Message::new(b"\x01\x002").content_encoding("snappy"),
            Message::new("3").key("plain"),
        ],
        texts([1, 2, 3]),
    );
}

#[test]
fn an_error_names_the_label_that_a_body_lacks() {
    let queue = Queue::classic();
    let damaged = Message::new(b"\x1f\x8b\x08\0").content_encoding("gzip");
    let bodies = [b"\x1f\x8b\x08\0".to_vec(), b"\x28\xb5\x2f\xfd".to_vec(), utf16("{}")];
    queue.publish(bodies.map(Message::new).into_iter().chain([damaged]));
    let events = crate::support::Process::run(queue.source(json!({}))).wait_for_events(4);
    let hint = |event: &Value| {
        Some(event["decode_error"].as_str()?.split_once("begins like ")?.1[..4].to_owned())
    };
    assert_eq!(
        json!(Vec::from_iter(events.iter().map(hint))),
        json!(["gzip", "zstd", "UTF-", null])
    );
}

#[test]
fn a_precision_header_gives_the_unit_unless_that_makes_no_date() {
    let at =
        |time: u64, unit| Message::new(format!("m v=1 {time}")).headers(json!({"precision": unit}));
    let want = json!([{"timestamp": "1970-01-01T00:00:01.500Z"}, {"timestamp": TIME}]);
    check(codec("influxdb"), [at(1500, "ms"), at(1_741_083_072_000_000_000, "s")], want);
}

#[test]
fn fluentds_time_and_f5s_level_are_read() {
    check(
        codec("msgpack"),
        [b"\x81\xa4time\xd7\0\x67\xc6\xd1\xc0\0\0\0\0"],
        json!([{"time": TIME, "raw_base64": ABSENT}]),
    );
    check(
        codec("syslog"),
        ["Mar  4 10:11:12 ltm1 err tmm1[23]: no route", "<14>Mar  4 10:11:12 h info only: m"],
        json!([
            {"severity": "err", "appname": "tmm1", "procid": 23, "message": "no route"},
            {"appname": ABSENT, "message": "info only: m"},
        ]),
    );
}

#[cfg(all(feature = "amqp10", feature = "vrl"))]
#[test]
fn no_amqp10_value_gets_past_the_codec() {
    let list = b"\0Sw\xc0\x12\x02\xa1\x07{\"a\":1}\xc1\x06\x02\xa1\x01a\x54\x02";
    let message = Message::new(list).with(|properties| properties.with_type("amqp-1.0".into()));
    check(codec("json"), [message.clone()], json!([{"a": 1}, {"a": 2}]));
    let redacting =
        codec_with("vrl", json!({"source": ".b = length(object!(parse_json!(del(.message))))"}));
    check(redacting, [message], json!([{"a": ABSENT, "b": 1}, {"a": ABSENT, "b": 1}]));
}

#[test]
fn a_declared_charset_is_honoured_before_lines_are_split() {
    check(
        lines("json"),
        [
            typed(b"\"Malm\xf6\"", "application/json; charset=ISO-8859-1"),
            Message::new(zlib(b"\"Malm\xf6\"")).content_encoding("deflate, ISO-8859-1"),
            Message::new(utf16("\"a\"\r\n\"Ċ\"\r\n")).content_encoding("utf-16le"),
        ],
        texts(["Malmö", "Malmö", "a", "Ċ"]),
    );
}

#[test]
fn lengths_count_the_bytes_of_the_declared_charset() {
    check(
        framed("bytes", "varint_length_delimited", json!({})),
        [Message::new(b"\x02\xf6\0\x01\xf6\x02a\0").content_encoding("utf-16le")],
        json!([
            {"message": "ö", "raw_base64": ABSENT},
            {
                "decode_error": "the text is not valid UTF-16LE, which the message declares as its charset",
                "raw_base64": base64(b"\xf6"),
            },
            {"message": "a"},
        ]),
    );
}

#[cfg(feature = "avro")]
#[test]
fn a_binary_format_ignores_a_charset() {
    check(
        codec_with("avro", json!({"schema": "\"long\""})),
        [Message::new(b"\x80\x01").content_encoding("ISO-8859-1")],
        texts([64]),
    );
}

#[test]
fn any_label_may_name_the_compression() {
    let celery = Message::new(zlib(b"1")).headers(json!({"compression": "application/x-gzip"}));
    check(
        codec("json"),
        [
            celery.content_encoding("utf-8"),
            typed(zlib(b"2"), "application/zlib"),
            Message::new(b"\x01\x003").content_encoding("snappy"),
            Message::new(b"\x01\0\0\0\x104").content_encoding("lz4"),
            Message::new(b"\0\0\x105\x03").content_encoding("br"),
        ],
        texts([1, 2, 3, 4, 5]),
    );
}

#[test]
fn only_an_error_names_an_unknown_label() {
    let error = "invalid JSON at byte 0: expected a value; \
                 the message's content encoding is `lzo`, which is not known";
    check(
        codec("json"),
        ["?", "1"].map(|body| Message::new(body).content_encoding("lzo")),
        json!([{"message": "?", "decode_error": error}, {"message": 1}]),
    );
}

#[cfg(feature = "amqp10")]
#[test]
fn an_amqp10_body_that_arrives_still_encoded_is_unwrapped() {
    let wrapped =
        |body: &[u8]| Message::new(body).with(|properties| properties.with_type("amqp-1.0".into()));
    check(
        codec("json"),
        [
            wrapped(b"\0Sw\xa1\x07{\"a\":1}"),
            wrapped(b"\0Su\xa0\x05{\"a\":\0Su\xa0\x022}"),
            wrapped(b"\0Sw\xc1\x06\x02\xa1\x01a\x54\x03"),
            wrapped(b"{\"a\":4}"),
            wrapped(b"\0Sw\xa1\x7fcut"),
            Message::new(b"\0Sw\xa1\x011"),
        ],
        json!([
            {"a": 1}, {"a": 2}, {"a": 3}, {"a": 4},
            {"decode_error": ANY, "raw_base64": base64(b"\0Sw\xa1\x7fcut")},
            {"decode_error": ANY},
        ]),
    );
}

#[test]
fn the_quarantine_has_a_wrapped_or_converted_body_as_it_was_sent() {
    let bodies = [b"\0Sw\xa1\x04oops".to_vec(), utf16("oops")];
    let queue = Queue::classic();
    queue.publish([
        Message::new(&bodies[0]).with(|properties| properties.with_type("amqp-1.0".into())),
        Message::new(&bodies[1]).content_encoding("utf-16le"),
        Message::new("{}"),
    ]);
    let settings = merged(codec("json"), json!({"on_undecodable": "quarantine"}));
    let mut process = Launch::run(pipeline(queue.source(settings))).start();
    process.wait_for_lines(1);
    process.stop();
    let copies: Vec<_> = queue.take_quarantined().into_iter().map(|copy| copy.data).collect();
    assert_eq!(copies, bodies);
}
