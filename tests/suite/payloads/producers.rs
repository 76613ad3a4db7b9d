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
