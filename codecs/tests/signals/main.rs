//! The codecs that make metrics and traces, and the encodings that keep the signals apart.

#![allow(clippy::unwrap_used)]

mod collectd;
mod graphite;
mod influxdb;
mod native;
#[cfg(feature = "otlp")]
mod otlp_binary;
#[cfg(feature = "otlp")]
mod otlp_export;
#[cfg(feature = "otlp")]
mod otlp_json;
#[cfg(feature = "otlp")]
mod otlp_records;
#[cfg(feature = "otlp")]
mod otlp_samples;
#[cfg(feature = "otlp")]
mod otlp_unchanged;
mod prometheus;
#[path = "../support/mod.rs"]
mod support;
mod zipkin;

use amqp_source_codecs::{
    decoding::Decoder,
    encoding::{Encoder, Encoding},
    event::Event,
};
use serde_json::Value;

/// A Protocol Buffers field of the length-delimited type.
fn sized(number: usize, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encode_length_delimiter(number << 3 | 2, &mut out).unwrap();
    prost::encode_length_delimiter(content.as_ref().len(), &mut out).unwrap();
    [&out, content.as_ref()].concat()
}

fn native_json(event: &Event) -> Value {
    let mut out = Vec::new();
    Encoder::new(Encoding::NativeJson).encode(event, &mut out);
    serde_json::from_slice(&out).unwrap()
}

/// Checks that `actual` has each field of `expected`, with that value.
#[track_caller]
fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(name), Some(value), "`{name}` of {actual}");
    }
}

/// Checks that `body` makes as many events as are `expected`, and that each has those fields.
#[track_caller]
fn assert_events(decoder: &dyn Decoder, body: &str, expected: Value) {
    let (events, Value::Array(expected)) = (support::json(decoder, body), expected) else {
        panic!()
    };
    assert_eq!(events.len(), expected.len(), "{events:#?}");
    events.iter().zip(expected).for_each(|(event, expected)| assert_has(event, expected));
}

/// Damages `samples` in many ways. Whatever they decode to must be written as valid output.
fn check_mutations(decoder: &dyn Decoder, samples: &[Vec<u8>]) {
    let mut rng = fastrand::Rng::with_seed(7);
    let (mut decoded, mut refused) = (0, 0);
    for sample in samples.iter().cycle().take(1500) {
        let mut body = sample.clone();
        for _ in 0..rng.usize(1..4) {
            let (at, from) = (rng.usize(..body.len()), rng.usize(..body.len()));
            match rng.u8(..8) {
                0 => body.truncate(at + 1),
                1 => body.insert(at, body[from]),
                2..5 => body[at] = body[from],
                _ => body[at] = rng.u8(..),
            }
        }
        let events = support::events(decoder, body);
        for event in &events {
            serde_json::from_str::<Value>(&support::line(event)).unwrap();
            assert_eq!(native_json(event).as_object().unwrap().len(), 1);
            *if event.decode_error().is_some() { &mut refused } else { &mut decoded } += 1;
        }
        #[cfg(feature = "otlp")]
        otlp_export::check_accounts_for_all(&events);
    }
    assert!(decoded > 50 && refused > 50, "{decoded} decoded, {refused} refused");
}
