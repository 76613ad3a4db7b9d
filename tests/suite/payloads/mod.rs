//! Messages as real producers send them, and the events that they become.

mod chunks;
mod fleet;
mod formats;
mod framing;
#[cfg(target_os = "linux")]
mod limits;
mod logs;
mod producers;
mod schemas;
mod wire;

use std::fmt::Debug;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Launch, Message, Queue, merged, pipeline};

/// In an expected event: the field has some value, or is not there.
const ANY: &str = "<any>";
const ABSENT: &str = "<absent>";

fn codec(codec: &str) -> Value {
    json!({"decoding": {"codec": codec}})
}

fn codec_with(codec: &str, options: Value) -> Value {
    json!({"decoding": {"codec": codec, codec: options}})
}

fn framed(codec_name: &str, method: &str, options: Value) -> Value {
    let mut framing = json!({"method": method});
    if options != json!({}) {
        framing[method] = options;
    }
    merged(codec(codec_name), json!({"framing": framing}))
}

fn lines(codec: &str) -> Value {
    framed(codec, "newline_delimited", json!({}))
}

fn texts(messages: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    messages.into_iter().map(|text| json!({"message": text.into()})).collect()
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Runs `messages` through the broker and the binary. They must make exactly the events in `want`,
/// which may have more fields than are listed, and all be acknowledged.
#[track_caller]
fn check(settings: Value, messages: impl IntoIterator<Item = impl Into<Message>>, want: Value) {
    let (queue, want) = (Queue::classic(), want.as_array().unwrap());
    queue.publish(messages);
    let mut process = Launch::run(pipeline(queue.source(settings))).start();
    process.wait_for_lines(want.len());
    queue.wait_for_ready(0);
    process.stop();
    assert_events(&process.events(), want);
    queue.assert_left(0);
}

#[track_caller]
fn assert_events(events: &[Value], want: &[Value]) {
    let brief = |value: &dyn Debug| format!("{value:?}").chars().take(2000).collect::<String>();
    assert_eq!(events.len(), want.len(), "{}", brief(&events));
    for (event, want) in events.iter().zip(want) {
        let want = merged(json!({"decode_error": ABSENT}), want.clone());
        assert!(matches(&want, Some(event)), "{} is not {}", brief(event), brief(&want));
    }
}

fn matches(want: &Value, got: Option<&Value>) -> bool {
    match (want, got) {
        (_, None) => want == ABSENT,
        (Value::Object(want), Some(Value::Object(got))) => {
            want.iter().all(|(name, want)| matches(want, got.get(name)))
        }
        (_, Some(got)) => want == ANY || want == got,
    }
}
