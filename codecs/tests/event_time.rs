//! Which field gives a log its `timestamp`.

#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use amqp_source_codecs::{
    Layout,
    decoding::{DecodeError, Decoder, Events, JsonDecoder},
    event::{Log, Metadata, Timestamp, TimestampField, Value as EventValue, from_epoch},
};
use bytes::Bytes;
use serde_json::{Value, json};

const TIME: &str = "2025-03-04T10:11:12Z";
const MESSAGE_TIME: &str = "2025-06-15T15:06:40Z";

/// Builds a log's fields, as the binary codecs do.
struct TreeDecoder;

impl Decoder for TreeDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let fields: EventValue = serde_json::from_slice(&frame).unwrap();
        events.push(Log::from(fields.as_object().unwrap().clone()))
    }
}

/// The `timestamp` that is written for `body`. Every way to decode it and to ask must agree.
fn time_with(field: TimestampField, body: &str) -> Value {
    let layout = Layout::default().with_timestamp_field(field).into();
    let metadata = Metadata { layout, ..support::metadata() };
    let [time, from_tree] =
        [&JsonDecoder::default() as &dyn Decoder, &TreeDecoder].map(|decoder| {
            let [event] = support::events_with(decoder, body, metadata.clone()).try_into().unwrap();
            let line: Value = serde_json::from_str(&support::line(&event)).unwrap();
            let object = EventValue::from(event.to_object()).to_string();
            assert_eq!(
                line.to_string(),
                serde_json::from_str::<Value>(&object).unwrap().to_string()
            );
            let field = event.field(&"timestamp".parse().unwrap()).unwrap();
            assert_eq!(field.to_string(), line["timestamp"].to_string());
            let own: Value = serde_json::from_str(body).unwrap();
            assert!(own.as_object().unwrap().iter().all(|(name, value)| line[name] == *value));
            line["timestamp"].clone()
        });
    assert_eq!(time, from_tree, "{body}");
    time
}

fn time(body: &str) -> Value {
    time_with(TimestampField::Usual, body)
}

#[test]
fn the_usual_names_give_the_time_in_its_usual_forms() {
    for name in ["@timestamp", "@t", "time", "ts", r"\u0074s"] {
        for value in [
            r#""2025-03-04T10:11:12Z""#,
            r#""2025-03-04T11:11:12.0000000\u002B01:00""#,
            r#""2025-03-04 11:11:12 +0100""#,
            r#""2025-03-04 10:11:12 UTC""#,
            r#""04\/Mar\/2025:11:11:12 +0100""#,
            r#""Tue, 04 Mar 2025 10:11:12 GMT""#,
            r#""1741083072""#,
            "1741083072",
            "1741083072.0",
            "1.741083072e9",
            "1741083072000",
            "1741083072000000",
            "1741083072000000000",
        ] {
            assert_eq!(time(&format!(r#"{{"a":1,"{name}" : {value} }}"#)), TIME, "{name} {value}");
        }
    }
    assert_eq!(time(r#"{"ts":1741083072.123}"#), "2025-03-04T10:11:12.123Z");
    assert_eq!(time(r#"{"ts":1741083072123456789}"#), "2025-03-04T10:11:12.123456789Z");
}

#[test]
fn a_time_with_no_zone_is_in_the_machines() {
    let local = jiff::civil::datetime(2025, 3, 4, 10, 11, 12, 0);
    let expected = jiff::tz::TimeZone::system().to_timestamp(local).unwrap();
    assert_eq!(time(r#"{"time":"2025-03-04 10:11:12,000"}"#), expected.to_string());
}

#[test]
fn a_time_with_a_zone_wins_over_one_without() {
    assert_eq!(time(r#"{"@timestamp":"2025-03-04 12:11:12","ts":1741083072}"#), TIME);
    assert_eq!(time("{\n  \"a\": 1,\n  \"ts\": 1741083072\n}"), TIME);
}

#[test]
fn what_is_no_plausible_date_leaves_the_time_of_the_message() {
    for value in [
        json!(0.25),
        json!(0),
        json!(86_400_000),
        json!(5_000_000_000_u64),
        json!(20_250_304_101_112_u64),
        json!(u64::MAX),
        json!(-1_741_083_072),
        json!("10:11:12"),
        json!("2025-03-04"),
        json!("0001-01-01T00:00:00Z"),
        json!("a \" quote"),
        json!(null),
        json!([1_741_083_072]),
        json!({"time": 1_741_083_072}),
    ] {
        assert_eq!(time(&json!({"time": value}).to_string()), MESSAGE_TIME, "{value}");
    }
}

#[test]
fn the_first_name_with_a_date_wins_and_a_logs_own_timestamp_stays() {
    assert_eq!(time(r#"{"ts":1600000000,"time":1741083072,"@t":"soon"}"#), TIME);
    assert_eq!(time(r#"{"time":1741083072,"timestamp":"noon"}"#), "noon");
}

#[test]
fn each_log_of_a_message_has_its_own_time() {
    let events = support::json(&JsonDecoder::default(), r#"[{"ts":1741083072},{},{"ts":1e9}]"#);
    let times: Vec<_> = events.iter().map(|event| &event["timestamp"]).collect();
    assert_eq!(times, [TIME, MESSAGE_TIME, "2001-09-09T01:46:40Z"]);
}

#[test]
fn a_named_field_takes_the_place_of_the_usual_ones() {
    let named = |body| time_with(TimestampField::Named("event.created".parse().unwrap()), body);
    assert_eq!(named(r#"{"ts":1600000000,"event":{"created":"2025-03-04T11:11:12+01:00"}}"#), TIME);
    assert_eq!(named(r#"{"event.created":"1969-07-20T20:17:00Z"}"#), "1969-07-20T20:17:00Z");
    assert_eq!(named(r#"{"ts":1600000000,"event":{"created":"soon"}}"#), MESSAGE_TIME);
    assert_eq!(time_with(TimestampField::Off, r#"{"ts":1600000000}"#), MESSAGE_TIME);
}

#[test]
fn every_unit_is_recognised_from_1974_to_2261() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let second = rng.i64(126_230_400..9_214_646_400);
        for per_second in [1, 1_000, 1_000_000, 1_000_000_000] {
            assert_eq!(from_epoch(second * per_second), Timestamp::from_second(second).ok());
        }
    }
}
