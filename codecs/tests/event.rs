#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::sync::Arc;

use amqp_source_codecs::{
    Layout, MetadataField,
    decoding::{BytesDecoder, DecodeError, Decoder, Events, JsonDecoder, MAX_EVENTS},
    encoding::{Encoder, Encoding},
    event::{Event, Log, Metadata, Metric, Object, RawText, Timestamp, Value},
};
use bytes::Bytes;
use serde_json::json;

fn layout(places: &[(MetadataField, &str)]) -> Result<Layout, String> {
    let places = places.iter().map(|(field, path)| (*field, path.parse().unwrap()));
    Layout::new(places).map_err(|conflict| conflict.to_string())
}

fn event(body: impl AsRef<[u8]>, metadata: Metadata) -> Event {
    support::events_with(&JsonDecoder::default(), body, metadata).remove(0)
}

/// The event's line, which must be the same whether it is written from text, fields or a copy.
fn written(mut event: Event) -> serde_json::Value {
    let line = support::line(&event);
    assert_eq!(Value::Object(event.to_object()).to_string(), line);
    event.as_log_mut().unwrap().fields_mut();
    assert_eq!(support::line(&event), line);
    serde_json::from_str(&line).unwrap()
}

#[test]
fn a_log_is_its_fields_and_then_the_metadata() {
    assert_eq!(
        support::line(&support::events(&BytesDecoder, "hello")[0]),
        r#"{"message":"hello","routing":"app.info","exchange":"logs","offset":1,"source_type":"amqp","timestamp":"2025-06-15T15:06:40Z"}"#
    );
    assert_eq!(support::fields(&BytesDecoder, ""), json!({"message": ""}));
    assert_eq!(support::json(&BytesDecoder, b"\0\xff\xfe")[0]["raw_base64"], "AP/+");
}

#[test]
fn metadata_never_replaces_a_producers_field() {
    let body = r#"{"offset":"mine","timestamp":"then","exchange":null,"a":{"routing":1}}"#;
    let event = event(body, support::metadata());
    assert_eq!(event.metadata().offset, 1);
    assert_eq!(
        written(event),
        json!({
            "offset": "mine", "timestamp": "then", "exchange": null, "a": {"routing": 1},
            "routing": "app.info", "source_type": "amqp",
        })
    );
}

#[test]
fn notes_never_replace_a_producers_field() {
    let line = written(event(b"{\"raw_base64\":\"\xff\"}", support::metadata()));
    assert_eq!(line["raw_base64"], "\u{fffd}");
    assert_eq!(line["_raw_base64"], "eyJyYXdfYmFzZTY0Ijoi/yJ9");
}

#[test]
fn nested_metadata_merges_into_a_producers_object_that_has_room() {
    let places = [(MetadataField::RoutingKey, "amqp.key"), (MetadataField::Offset, "amqp.at.tag")];
    let layout = Arc::new(layout(&places).unwrap());
    let ours = json!({"key": "app.info", "at": {"tag": 1}});
    for (body, expected) in [
        ("{}", json!([ours, null])),
        (
            r#"{"amqp":{"at":{"x":0}}}"#,
            json!([{"key": "app.info", "at": {"x": 0, "tag": 1}}, null]),
        ),
        (r#"{"amqp":{"key":7}}"#, json!([{"key": 7}, ours])),
        (r#"{"amqp":"mine"}"#, json!(["mine", ours])),
    ] {
        let line = written(event(body, Metadata { layout: layout.clone(), ..support::metadata() }));
        assert_eq!(json!([line["amqp"], line["_amqp"]]), expected);
        assert!(line.get("routing").is_none() && line.get("exchange").is_none());
    }
}

#[test]
fn two_pieces_of_metadata_cannot_share_a_place() {
    for (key, offset) in
        [("a", "a"), ("a", "a.b"), ("a.b", "a"), ("a", "a_base64"), ("a", "timestamp")]
    {
        let places = [(MetadataField::RoutingKey, key), (MetadataField::Offset, offset)];
        assert!(layout(&places).unwrap_err().starts_with(&format!("`{offset}` is also")));
    }
}

#[test]
fn headers_and_properties_are_written_where_the_layout_says() {
    let places = [(MetadataField::Headers, "headers"), (MetadataField::Properties, "properties")];
    let line = written(event(
        "{}",
        Metadata {
            layout: Arc::new(layout(&places).unwrap()),
            headers: Object::from_iter([("durable", true)]),
            ..support::metadata()
        },
    ));
    assert_eq!((&line["headers"], &line["properties"]), (&json!({"durable": true}), &json!({})));
}

#[test]
fn a_routing_key_stays_text_and_loses_no_byte() {
    let with_key = |key: &'static [u8]| {
        written(event("{}", Metadata { routing_key: RawText(key.into()), ..support::metadata() }))
    };
    let line = with_key(b"a\"\\\n,\"admin\":true");
    assert_eq!(line["routing"], "a\"\\\n,\"admin\":true");
    assert!(line.get("admin").is_none() && line.get("routing_base64").is_none());
    let line = with_key(b"a\xff");
    assert_eq!((&line["routing"], &line["routing_base64"]), (&json!("a\u{fffd}"), &json!("Yf8=")));
}

#[test]
fn one_encoder_gives_each_event_its_own_metadata() {
    let mut events = support::events(&JsonDecoder::default(), r#"[{},{"offset":9},{}]"#);
    events.push(event("{}", Metadata { offset: 2, ..support::metadata() }));
    let (mut encoder, mut out) = (Encoder::new(Encoding::Json), Vec::new());
    events.iter().for_each(|event| encoder.encode(event, &mut out));
    let separately: String = events.iter().map(|event| support::line(event) + "\n").collect();
    assert_eq!(String::from_utf8(out).unwrap(), separately);
}

#[test]
fn a_change_to_a_log_is_written_and_does_not_reach_its_clones() {
    let original = event(r#"{"a":1,"offset":5}"#, support::metadata());
    let mut changed = original.clone();
    let log = changed.as_log_mut().unwrap();
    assert_eq!(log.remove("offset"), Some(Value::Int(5)));
    assert_eq!(log.insert("a", "b"), Some(Value::Int(1)));
    let (original, changed) = (written(original), written(changed));
    assert_eq!((&original["a"], &original["offset"]), (&json!(1), &json!(5)));
    assert_eq!((&changed["a"], &changed["offset"]), (&json!("b"), &json!(1)));
}

#[test]
fn a_path_finds_fields_dotted_names_and_metadata() {
    let event = event(r#"{"a":{"b.c":1}}"#, support::metadata());
    let at = |path: &str| event.field(&path.parse().unwrap());
    assert_eq!(
        [at("a.b.c"), at("routing"), at("a.x")],
        [Some(1.into()), Some("app.info".into()), None]
    );
}

#[test]
fn timestamps_have_0_3_6_or_9_digits() {
    for text in [
        "2025-06-15T15:06:40Z",
        "2025-06-15T15:06:40.100Z",
        "2025-06-15T15:06:40.000010Z",
        "2025-06-15T15:06:40.000000001Z",
        "1969-12-31T23:59:59.500Z",
        "0001-01-01T00:00:00Z",
        "-000001-01-01T00:00:00.250Z",
    ] {
        assert_eq!(
            Value::from(text.parse::<Timestamp>().unwrap()).to_string(),
            format!("\"{text}\"")
        );
    }
}

#[test]
fn values_that_json_lacks_are_strings() {
    let values: Vec<Value> = vec![
        f64::NAN.into(),
        f64::INFINITY.into(),
        f64::NEG_INFINITY.into(),
        Bytes::from_static(b"\xff\0").into(),
        u64::MAX.into(),
        0.1.into(),
    ];
    let expected = r#"["NaN","Infinity","-Infinity","/wA=",18446744073709551615,0.1]"#;
    assert_eq!(Value::from(values).to_string(), expected);
}

#[test]
fn every_character_survives_being_written() {
    let text: String = ('\0'..='\u{17f}').chain(['\u{2028}', '😀']).collect();
    assert_eq!(support::json(&BytesDecoder, &text)[0]["message"], text);
}

#[test]
fn the_last_value_of_a_repeated_name_wins_at_any_size() {
    for size in [2, 100] {
        let object: Object = (0..size * 2).map(|n| ((n % size).to_string(), n)).collect();
        assert_eq!((object.len(), object.get("0")), (size as usize, Some(&size.into())));
    }
}

#[test]
fn the_text_encoding_writes_the_exact_message_or_else_json() {
    let text = |event: &Event| {
        let mut out = Vec::new();
        Encoder::new(Encoding::Text).encode(event, &mut out);
        out
    };
    assert_eq!(text(&support::events(&BytesDecoder, b"a\xff")[0]), b"a\xff\n");
    assert_eq!(text(&event(r#"{"message":["a"]}"#, support::metadata())), b"[\"a\"]\n");
    let no_message = event(r#"{"a":1}"#, support::metadata());
    assert_eq!(text(&no_message), (support::line(&no_message) + "\n").as_bytes());
}

#[test]
fn a_message_cannot_pass_the_most_events() {
    let mut decoded = Vec::new();
    let mut events = Events::new(&mut decoded, Arc::default(), MAX_EVENTS);
    (0..MAX_EVENTS).for_each(|_| events.push(Log::default()).unwrap());
    assert!(matches!(events.push(Log::default()), Err(DecodeError::TooManyEvents)));
}

#[test]
fn a_small_message_cannot_take_much_memory() {
    let mut decoded = Vec::new();
    let mut events = Events::new(&mut decoded, Arc::default(), 100);
    events.reserve(16 << 20).unwrap();
    assert!(matches!(events.reserve(1 << 20), Err(DecodeError::TooLarge { .. })));
}

#[test]
fn large_headers_cannot_be_multiplied_by_many_events() {
    let headers = Object::from_iter([("h", "x".repeat(100_000))]);
    let body = format!("[{}{{}}]", "{},".repeat(10_000));
    let event = event(&body, Metadata { headers, ..support::metadata() });
    assert!(matches!(event.decode_error(), Some(DecodeError::TooLarge { .. })));
    assert_eq!(event.as_log().unwrap().get("message"), Some(&body.into()));
}

#[test]
fn a_signal_that_the_decoder_does_not_declare_is_undecodable() {
    struct Forgetful;
    impl Decoder for Forgetful {
        fn decode(&self, _: Bytes, events: &mut Events) -> Result<(), DecodeError> {
            events.push(Metric::default())
        }
    }
    let error = support::error(&Forgetful, "load 1");
    assert_eq!(error, "the decoder made metrics, which its `signals` leaves out");
}

#[test]
fn names_and_text_of_every_length_are_written_as_serde_json_does() {
    for length in 0..40 {
        for (position, odd) in
            (0..=length).flat_map(|at| ["", "\"", "\\", "\x1f", "é"].map(|odd| (at, odd)))
        {
            let mut text: String = ('A'..'[').cycle().take(length).collect();
            text.insert_str(position, odd);
            let object = Value::from(Object::from_iter([(&*text, &*text)]));
            assert_eq!(object.to_string(), json!({&text: text}).to_string());
        }
    }
}
