//! What only AMQP 1.0 has. What it shares with 0-9-1 is tested over both, in the other modules.

mod asyncapi;
mod azure;
mod brokers;
mod config;
mod peer;
mod proton;
mod rabbitmq;

use serde_json::{Value, json};

use crate::support::{Launch, Process, pipeline};

const DIRECT: &str = "apache.org:legacy-amqp-direct-binding";
const TOPIC: &str = "apache.org:legacy-amqp-topic-binding";
const HEADERS: &str = "apache.org:legacy-amqp-headers-binding";
const NO_LOCAL: &str = "apache.org:no-local-filter";
const SELECTOR: &str = "apache.org:selector-filter";
const XQUERY: &str = "apache.org:xquery-filter";

fn filter(kind: &str, value: impl Into<Value>) -> Value {
    json!({"type": kind, "value": value.into()})
}

/// `amqp-source validate --connect`.
fn validate(source: Value) -> Process {
    Launch::with_pipeline("validate", pipeline(source)).args(["--connect"]).start()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
