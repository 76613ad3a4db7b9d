use amqp_source_codecs::{
    decoding::{BytesDecoder, Events},
    event::Event,
};

use super::*;

fn read(message: &[u8]) -> Delivery {
    let reader = MessageReader {
        layout: Arc::default(),
        broker_product: "RabbitMQ".into(),
        is_rabbitmq: true,
        is_stream: false,
    };
    reader.read(1, &Bytes::copy_from_slice(message), Timestamp::UNIX_EPOCH)
}

fn structured_events(Delivery { body, metadata, .. }: Delivery) -> Vec<Event> {
    let mut out = Vec::new();
    if let Body::Structured(body, decode) = body {
        let mut events = Events::new(&mut out, metadata, body.len());
        decode(&body, &BytesDecoder, &mut events)
            .unwrap_or_else(|error| events.give_up(body, error));
    }
    out
}

fn value_of(encoded: &[u8]) -> String {
    let events = structured_events(read(&[b"\0\x53\x77", encoded].concat()));
    events[0].as_log().unwrap().get("message").unwrap().to_string()
}

#[test]
fn a_section_may_be_named_by_a_symbol() {
    assert_eq!(read(b"\0\xa3\x10amqp:data:binary\xa0\x02hi").body.bytes(), "hi");
}

#[test]
fn no_body_and_a_null_one_are_empty() {
    for message in [&b""[..], b"\0\x53\x70\x45", b"\0\x53\x77\x40"] {
        let delivery = read(message);
        assert!(matches!(delivery.body, Body::Bytes(bytes) if bytes.is_empty()));
    }
}

#[test]
fn rabbitmqs_annotation_comes_before_the_subject() {
    let annotations = b"\0\x53\x72\xc1\x13\x02\xa3\x0dx-routing-key\xa1\x01\xff";
    let properties = b"\0\x53\x73\xc0\x07\x04\x40\x40\x40\xa1\x01s";
    assert_eq!(read(&[&annotations[..], properties].concat()).metadata.routing_key.0, b"\xff"[..]);
    assert_eq!(read(properties).metadata.routing_key.0, "s");
}

#[test]
fn a_repeated_name_keeps_every_value() {
    let nested = b"\xc1\x09\x04\xa1\x01k\x41\xa1\x01k\x42";
    let properties = [&b"\0\x53\x74\xc1\x13\x04\xa1\x01a\x40\xa1\x01a"[..], nested].concat();
    let headers = Value::from(read(&properties).metadata.headers.clone());
    assert_eq!(headers.to_string(), r#"{"a#1":null,"a":{"k#1":true,"k":false}}"#);
}

#[test]
fn a_creation_time_of_0_is_none() {
    assert_eq!(creation_time(0), None);
    assert_eq!(creation_time(1500), Timestamp::from_millisecond(1500).ok());
}

#[test]
fn decimals_are_exact() {
    assert_eq!(value_of(b"\x74\x6c\xb8\x96\x7f"), r#""9999999""#);
    assert_eq!(value_of(b"\x84\x31\x60\0\0\0\0\0\x05"), r#""0.005""#);
    assert_eq!(value_of(b"\x94\x30\x44\0\0\0\0\0\0\0\0\0\0\0\0\0\x07"), r#""7E2""#);
    assert_eq!(value_of(b"\x74\xf8\0\0\0"), r#""-Infinity""#);
}

#[test]
fn a_long_chain_of_descriptors_is_undecodable() {
    let chain = [&b"\0\x53\x77"[..], &b"\0\x40".repeat(50_000), b"\x40"].concat();
    assert!(structured_events(read(&chain))[0].decode_error().is_some());
}

#[test]
fn any_bytes_are_read_without_a_panic() {
    let codes =
        b"\0\0\x01\x02\x03\x05\x40\x41\x45\x51\x53\x73\x74\x83\x98\xa0\xa1\xc0\xc1\xd0\xe0\xe0\xff";
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let content = Vec::from_iter((0..rng.u8(..24)).map(|_| *rng.choice(codes).unwrap()));
        let compound = *rng.choice(b"\xc0\xc1\xe0").unwrap();
        let head = [0, 0x53, rng.u8(0x70..0x7a), compound, content.len() as u8 + 1, rng.u8(..5)];
        let delivery = read(&[&head[..], &content].concat());
        let headers = Value::from(delivery.metadata.headers.clone()).to_string();
        assert!(serde_json::from_str::<serde_json::Value>(&headers).is_ok());
        assert!(structured_events(delivery).len() < 5);
    }
}

#[test]
fn a_damaged_body_from_amqp091_keeps_its_exact_bytes() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut unwrapped = 0;
    for _ in 0..5000 {
        let mut bytes = b"\0Su\xa0\x02ab\0Sw\xa1\x02cd\0Sx\xc1\x01\0".to_vec();
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        let body = crate::broker::link::values::body::encoded_body(bytes.clone().into());
        assert_eq!(body.bytes(), &bytes);
        if let Body::Wrapped(wrapped, unwrap) = body {
            assert!(unwrap(&wrapped).len() < bytes.len());
            unwrapped += 1;
        }
    }
    assert!(unwrapped > 500, "{unwrapped}");
}
