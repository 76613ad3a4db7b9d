//! How a host reads events, and makes them with its own decoder and framer.

use amqp_source::{
    Bytes,
    decoding::{DecodeError, Decoder, Events},
    encoding::Encoder,
    event::{Event, Log, Value},
    framing::{Framer, Frames},
    testing::Message,
};
use serde::Deserialize;
use serde_json::json;

use super::{events, source};

fn codec(name: &str) -> serde_json::Value {
    json!({"decoding": {"codec": name}})
}

fn frames(events: &[Event]) -> Vec<&[u8]> {
    events.iter().map(|event| &event.frame().unwrap()[..]).collect()
}

#[tokio::test]
async fn serde_gives_what_the_json_encoding_writes() {
    let cases: [(_, &[u8]); 5] = [
        ("json", br#"{"a":[1,-2,2.5,null,true,{"b":"\u00e9"}],"big":18446744073709551615}"#),
        ("json", b"{\"broken\":\xff"),
        ("bytes", b"\x08\xac\x02"),
        ("syslog", b"<13>1 2026-01-02T03:04:05.120Z host app 1 - - hello"),
        ("influxdb", b"cpu,host=a idle=0.5 1767323045000000000"),
    ];
    for (name, body) in cases {
        let [event] = events(source(codec(name)), body).await.try_into().unwrap();
        let mut line = Vec::new();
        Encoder::default().encode(&event, &mut line);
        assert_eq!(json!(event), serde_json::from_slice::<serde_json::Value>(&line).unwrap());
    }
    let odd = Value::Array(vec![f64::NAN.into(), f64::NEG_INFINITY.into()]);
    assert_eq!(json!(odd), json!(["NaN", "-Infinity"]));
}

#[tokio::test]
async fn no_digit_of_an_integer_is_lost() {
    #[derive(Deserialize)]
    struct Payment {
        id: u128,
    }
    let body = r#"{ "id" : 340282366920938463463374607431768211455, "a\"": [ [], {}, "x,]", -1.5e3 ,{"b":[-18446744073709551616]}]}"#;
    let [event] = events(source(json!({})), body).await.try_into().unwrap();
    let log = event.as_log().unwrap();
    assert_eq!(log.deserialize::<Payment>().unwrap().id, u128::MAX);

    let nested = json!([[], {}, "x,]", -1500.0, {"b": ["-18446744073709551616"]}]);
    assert_eq!(json!(log), json!({"id": u128::MAX.to_string(), "a\"": nested}));
    assert_eq!([&json!(event)["id"], &json!(event)["offset"]], [&json!(log)["id"], &json!(1)]);
}

#[tokio::test]
async fn a_log_of_any_codec_is_read_into_a_struct() {
    #[derive(Debug, Deserialize)]
    struct Line {
        hostname: String,
        timestamp: jiff::Timestamp,
    }
    let body = "<13>1 2026-01-02T03:04:05Z web app 1 - - hello";
    let events = events(source(codec("syslog")), body).await;
    let line: Line = events[0].as_log().unwrap().deserialize().unwrap();
    assert_eq!((&*line.hostname, line.timestamp.as_second()), ("web", 1_767_323_045));

    let error = Log::from_message("x").deserialize::<Line>().unwrap_err();
    assert!(error.to_string().starts_with("missing field `hostname`"), "{error}");
}

#[tokio::test]
async fn undecodable_input_is_no_record() {
    let events = events(source(codec("json")), "{oops").await;
    let error = events[0].as_log().unwrap().deserialize::<serde_json::Value>().unwrap_err();
    assert!(error.to_string().contains("JSON"), "{error}");
}

#[tokio::test]
async fn the_text_beside_a_long_binary_frame_is_cut() {
    let mut body = b"<13>1 - - - - - - ".to_vec();
    body.resize(300_000, 0xff);
    for name in ["bytes", "json", "syslog"] {
        let written = serde_json::to_value(&events(source(codec(name)), &body).await[0]).unwrap();
        let length = |name: &str| written[name].as_str().unwrap().len();
        assert!(length("message") < 66_000 && length("raw_base64") == 400_000, "{name}");
    }
}

#[tokio::test]
async fn every_event_has_its_exact_frame() {
    let cases: [(_, &[u8], _); 7] = [
        // In Protocol Buffers this is the number 300, and it is not UTF-8.
        ("bytes", b"\x08\xac\x02", 1),
        ("bytes", b"", 1),
        ("json", b"\xef\xbb\xbf {\n\"a\": 1}\n", 1),
        ("json", b"[{},{},3]", 3),
        ("json", b"\xff{", 1),
        ("syslog", b"<13>1 - host app 1 - - hello", 1),
        ("influxdb", b"cpu a=1,b=2", 2),
    ];
    for (name, body, count) in cases {
        let mut events = events(source(codec(name)), body).await;
        assert_eq!(frames(&events), vec![body; count], "{name}");
        *events[0].data_mut() = Log::default().into();
        assert_eq!(frames(&events)[0], body);
    }
    let lines = source(json!({"framing": {"method": "newline_delimited"}}));
    assert_eq!(frames(&events(lines, "{} \n[1]").await), [b"{} ", b"[1]"]);
}

#[cfg(feature = "otlp")]
#[tokio::test]
async fn an_otlp_event_has_its_frame_before_and_after_it_is_read() {
    let request = b"\x0a\x09\x12\x07\x12\x05\x2a\x03\x0a\x01m";
    let mut events = events(source(codec("otlp")), request).await;
    assert_eq!(frames(&events), [request]);
    assert!(events[0].decode_error().is_none());
    events[0].data_mut();
    assert_eq!(frames(&events), [request]);
}

#[cfg(feature = "vrl")]
#[tokio::test]
async fn what_a_program_removed_is_in_no_frame() {
    let program = ". = object!(parse_json!(.message)); del(.password)";
    let source = source(json!({"decoding": {"codec": "vrl", "vrl": {"source": program}}}));
    let [event] = events(source, r#"{"password":"hunter2"}"#).await.try_into().unwrap();
    assert_eq!(event.frame(), None);
    assert!(!format!("{event:?}").contains("hunter2"));
}

#[derive(Clone)]
struct Semicolons;

impl Framer for Semicolons {
    fn split(&mut self, body: Bytes, frames: &mut Frames) {
        body.split(|byte| *byte == b';').for_each(|part| frames.push(body.slice_ref(part)));
    }
}

struct Lengths;

impl Decoder for Lengths {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.push(Log::from_message(frame.len() as u64))
    }
}

#[tokio::test]
async fn a_decoder_and_a_framer_are_attached_directly() {
    let rule = json!({"content_type": "application/json", "decoding": {"codec": "json"}});
    let source = source(json!({"decoding": {"codec": "influxdb"}, "formats": [rule]}));
    let source = source.with_decoder(Lengths).with_framer(Semicolons).unwrap();
    let messages = async |message: Message| {
        let events = events(source.clone(), message).await;
        Vec::from_iter(events.iter().map(|event| json!(event)["message"].clone()))
    };
    assert_eq!(messages(Message::new("7;42")).await, [1, 2]);
    let labelled = Message::new("7;42").with_property("content_type", "application/json");
    assert_eq!(messages(labelled).await, [7, 42]);
}
