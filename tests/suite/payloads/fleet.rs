//! Several formats on one queue.

use serde_json::{Value, json};

use super::{ANY, check, codec, lines};
use crate::support::{Message, merged};

const MSGPACK: &[u8] = b"\x81\xa1a\x0a";
const CBOR: &[u8] = b"\xa1\x61a\x03";

fn typed(body: impl AsRef<[u8]>, content_type: &str) -> Message {
    Message::new(body).with(|properties| properties.with_content_type(content_type.into()))
}

fn with_formats(own: Value, formats: Value) -> Value {
    merged(own, json!({"formats": formats}))
}

#[test]
fn the_routing_key_or_the_media_type_picks_the_format() {
    let formats = json!([
        merged(lines("syslog"), json!({"topic_match": "syslog.#"})),
        merged(codec("influxdb"), json!({"content_type": "text/x-influx"})),
    ]);
    let messages = [
        Message::new(r#"{"a":1}"#),
        typed("<14>one\n<14>two", "text/x-influx").key("syslog.eu"),
        typed("cpu idle=2", "Text/X-Influx; charset=utf-8"),
    ];
    let want = json!([
        {"a": 1},
        {"message": "one", "severity": "info"},
        {"message": "two"},
        {"signal": "metric", "name": "cpu_idle"},
    ]);
    check(with_formats(codec("json"), formats), messages, want);
}

#[test]
fn a_message_must_meet_every_condition_of_a_rule() {
    let rule = json!({"topic_match": "iot.*", "header": {"format": "cbor", "version": 2}});
    let message = |key, headers| Message::new(CBOR).key(key).headers(headers);
    let messages = [
        message("iot.a", json!({"format": "cbor", "version": 2})),
        message("iot.a", json!({"format": "cbor", "version": "2", "more": true})),
        message("iot.a", json!({"format": "cbor", "version": 3})),
        message("iot.a", json!({"format": "cbor"})),
        message("web.a", json!({"format": "cbor", "version": 2})),
    ];
    let other = json!({"message": ANY});
    let want = json!([{"a": 3}, {"a": 3}, other, other, other]);
    check(with_formats(codec("bytes"), json!([merged(codec("cbor"), rule)])), messages, want);
}

#[test]
fn a_rule_takes_over_what_it_leaves_out_but_a_binary_codec_is_not_cut_into_lines() {
    let commas =
        json!({"method": "character_delimited", "character_delimited": {"delimiter": "|"}});
    let formats = json!([
        merged(codec("bytes"), json!({"topic_match": "text"})),
        merged(codec("msgpack"), json!({"topic_match": "packed"})),
        {"topic_match": "bars", "framing": commas},
    ]);
    let messages = [
        Message::new("x\ny").key("text"),
        Message::new(MSGPACK).key("packed"),
        Message::new(r#"{"a":1}|{"a":2}"#).key("bars"),
    ];
    let want = json!([{"message": "x"}, {"message": "y"}, {"a": 10}, {"a": 1}, {"a": 2}]);
    check(with_formats(lines("json"), formats), messages, want);
}

#[test]
fn chunks_are_joined_and_expire_between_messages_of_another_format() {
    let framing = json!({"method": "chunked_gelf", "chunked_gelf": {"timeout_secs": 2}});
    let rule = merged(codec("gelf"), json!({"topic_match": "gelf", "framing": framing}));
    let chunk = |id: u8, index: u8, part: &str| {
        Message::new([&[0x1e, 0x0f][..], &[id; 8], &[index, 2], part.as_bytes()].concat())
            .key("gelf")
    };
    let messages = [
        chunk(1, 0, r#"{"short_message""#),
        chunk(2, 0, "{"),
        Message::new(r#"{"a":1}"#),
        chunk(1, 1, r#":"joined"}"#),
    ];
    let want = json!([{"a": 1}, {"message": "joined"}, {"decode_error": ANY}]);
    check(with_formats(codec("json"), json!([rule])), messages, want);
}

#[test]
#[cfg(feature = "vrl")]
fn a_program_in_any_rule_keeps_undecodable_input_from_the_sinks() {
    let decoding = json!({"codec": "vrl", "vrl": {"source": ". = object!(parse_json!(.message))"}});
    let rule = json!({"topic_match": "login", "decoding": decoding});
    let queue = crate::support::Queue::classic();
    queue.publish([Message::new("{password").key("login"), Message::new(r#"{"n":1}"#)]);
    let mut process =
        crate::support::Process::run(queue.source(with_formats(codec("json"), json!([rule]))));
    process.wait_for_lines(1);
    process.stop();
    assert_eq!((process.line_count(), queue.take_quarantined().len()), (1, 1));
}

#[test]
fn auto_follows_the_content_type() {
    let messages = [
        typed(r#"{"a":1}"#, "application/cloudevents+json"),
        typed(MSGPACK, "application/x-msgpack; charset=iso-8859-1"),
        typed(CBOR, "application/cbor"),
        typed(b"caf\xe9", "text/plain; charset=iso-8859-1"),
        typed("", "application/json"),
        Message::new("no type"),
    ];
    let want = json!([{"a": 1}, {"a": 10}, {"a": 3}, {"message": "café"}, {"message": "no type"}]);
    check(codec("auto"), messages, want);
}
