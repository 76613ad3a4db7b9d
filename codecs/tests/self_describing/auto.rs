use amqp_source_codecs::{decoding::AutoDecoder, event::Metadata};
use serde_json::Value;

use super::{hex, support};

fn decode(content_type: &str, body: &[u8]) -> Value {
    let properties = [("content_type", content_type)].into_iter().collect();
    let metadata = Metadata { properties, ..support::metadata() };
    let [event] = support::events_with(&AutoDecoder::default(), body, metadata).try_into().unwrap();
    serde_json::from_str(&support::line(&event)).unwrap()
}

#[test]
fn the_media_type_picks_the_codec() {
    let json = ["application/json", " Application/JSON ; charset=utf-8", "application/ld+json"];
    let msgpack = ["application/msgpack", "application/x-msgpack", "application/vnd.msgpack"];
    let cbor = ["application/cbor", "application/cbor-seq", "application/senml+cbor"];
    for (names, body) in [(json, "7b2261223a317d"), (msgpack, "81a16101"), (cbor, "a1616101")] {
        names.iter().for_each(|name| assert_eq!(decode(name, &hex(body))["a"], 1, "{name}"));
    }
}

#[test]
#[cfg(feature = "avro")]
fn avros_media_types_read_container_files() {
    let sync = [7; 16];
    let file =
        [b"Obj\x01\x02\x16avro.schema\x0a\"int\"\0", &sync[..], b"\x02\x02\x54", &sync].concat();
    for name in ["avro/binary", "application/avro", "application/vnd.apache.avro+binary"] {
        assert_eq!(decode(name, &file)["message"], 42, "{name}");
    }
    assert_eq!(decode("application/avro+json", br#"{"a":1}"#)["a"], 1);
}

#[test]
fn nothing_is_guessed_from_the_body() {
    for name in ["", "json", "text/plain", "application/octet-stream", "application/jsonp"] {
        assert_eq!(decode(name, br#"{"a":1}"#)["message"], r#"{"a":1}"#, "{name}");
    }
    assert!(decode("application/cbor", br#"{"a":1}"#)["decode_error"].is_string());
}
