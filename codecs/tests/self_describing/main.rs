//! The `msgpack`, `cbor` and `auto` codecs.

#![allow(clippy::unwrap_used, missing_docs)]

mod auto;
mod cbor;
mod msgpack;
#[path = "../support/mod.rs"]
mod support;

use amqp_source_codecs::decoding::Decoder;
use serde_json::Value;

fn hex(digits: &str) -> Vec<u8> {
    const_hex::decode(digits.replace(' ', "")).unwrap()
}

/// Checks what `value` becomes in a map that begins with `head` and has the one key `v`, and
/// whether the event keeps a copy of the frame.
#[track_caller]
fn check(decoder: &dyn Decoder, head: &str, value: &str, want: Value, has_copy: bool) {
    let frame = hex(&format!("{head}{value}"));
    assert_eq!(support::fields(decoder, &frame)["v"], want, "{value}");
    let copy = support::events(decoder, &frame)[0].raw().map(|raw| raw.to_vec());
    assert_eq!(copy, has_copy.then_some(frame), "{value}");
}

#[track_caller]
fn assert_refused(decoder: &dyn Decoder, frame: &str, cause: &str) {
    let error = support::error(decoder, hex(frame));
    assert!(error.contains(cause), "{frame:.40}: {error}");
}
