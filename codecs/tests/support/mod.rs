//! Runs a decoder as the source does.

#![allow(dead_code, reason = "each test file uses a part of this module")]

use std::{path::PathBuf, sync::Arc};

use amqp_source_codecs::{
    decoding::{Decoder, Events},
    encoding::{Encoder, Encoding},
    event::{Event, Metadata},
};
use bytes::Bytes;

/// A message from the exchange `logs` with the key `app.info`, at 2025-06-15T15:06:40Z.
pub fn metadata() -> Metadata {
    Metadata {
        broker_product: "RabbitMQ".into(),
        routing_key: "app.info".into(),
        exchange: "logs".into(),
        offset: 1,
        timestamp: "2025-06-15T15:06:40Z".parse().unwrap(),
        ..Metadata::default()
    }
}

/// The events of a message whose one frame is `body`.
pub fn events(decoder: &dyn Decoder, body: impl AsRef<[u8]>) -> Vec<Event> {
    events_with(decoder, body, metadata())
}

/// Like [`events`], with other metadata.
pub fn events_with(
    decoder: &dyn Decoder,
    body: impl AsRef<[u8]>,
    metadata: Metadata,
) -> Vec<Event> {
    let body = Bytes::copy_from_slice(body.as_ref());
    let mut decoded = Vec::new();
    let mut events = Events::new(&mut decoded, Arc::new(metadata), body.len());
    if let Err(error) = events.decode(decoder, body.clone()) {
        events.give_up(body, error);
    }
    decoded
}

/// The line that the `json` encoding writes for `event`, without its newline.
pub fn line(event: &Event) -> String {
    let mut out = Vec::new();
    Encoder::new(Encoding::Json).encode(event, &mut out);
    assert_eq!(out.pop(), Some(b'\n'));
    String::from_utf8(out).unwrap()
}

/// The lines of `body`'s events, parsed.
pub fn json(decoder: &dyn Decoder, body: impl AsRef<[u8]>) -> Vec<serde_json::Value> {
    events(decoder, body).iter().map(|event| serde_json::from_str(&line(event)).unwrap()).collect()
}

/// The fields of the one event in `body`, without the metadata.
#[track_caller]
pub fn fields(decoder: &dyn Decoder, body: impl AsRef<[u8]>) -> serde_json::Value {
    let [event] = events(decoder, body).try_into().expect("one event");
    assert!(event.decode_error().is_none(), "{}", line(&event));
    let fields = amqp_source_codecs::event::Value::Object(event.data().fields());
    serde_json::from_str(&fields.to_string()).unwrap()
}

/// Why `body` is undecodable. Its one event must keep all its bytes.
#[track_caller]
pub fn error(decoder: &dyn Decoder, body: impl AsRef<[u8]>) -> String {
    let [event] = events(decoder, &body).try_into().expect("one event");
    let cause = event.decode_error().unwrap_or_else(|| panic!("decoded: {}", line(&event)));
    let message = event.as_log().unwrap().get("message").unwrap().as_str().unwrap();
    assert!(event.raw().map_or(message.as_bytes(), |raw| raw) == body.as_ref(), "bytes are lost");
    cause.to_string()
}

/// A folder of other projects' test files. A test that calls this is ignored unless `build.rs` has
/// set `cfg(public_files)`.
pub fn public_folder(name: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../shared/public").join(name);
    assert!(folder.is_dir(), "{} is missing", folder.display());
    folder
}

/// Damages the `samples` at random. Each result must make lines of JSON, or keep all its bytes.
pub fn check_mutations(decoder: &dyn Decoder, samples: &[Vec<u8>]) {
    let (mut rng, mut decoded, mut refused) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..5000 {
        let mut frame = rng.choice(samples).unwrap().clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..frame.len());
            match rng.u8(..4) {
                0 => frame[at] = rng.u8(..),
                1 => frame[at] ^= 1 << rng.u8(..8),
                2 => frame.truncate(at + 1),
                _ => drop(frame.splice(at..at, rng.choice(samples).unwrap().clone())),
            }
        }
        if json(decoder, &frame).iter().any(|event| event["decode_error"].is_string()) {
            error(decoder, &frame);
            refused += 1;
        } else {
            decoded += 1;
        }
    }
    assert!(decoded > 100 && refused > 100, "{decoded} decoded, and {refused} did not");
}
