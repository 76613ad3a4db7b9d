//! Schemas from a registry, and what happens when it is down, wrong or asked too much.

mod answers;
mod outage;
mod server;

use amqp_source::event::{self, Event};
use serde_json::{Value, json};
use server::Server;

use crate::support::source;

/// The first version has `quantity` and `cents`, and the second has them the other way round.
fn orders(path: &str) -> (u16, Value) {
    let record = |names: [&str; 2]| {
        let fields = names.map(|name| json!({"name": name, "type": "int"}));
        (
            200,
            json!({"schema": json!({"type": "record", "name": "Order", "fields": fields}).to_string()}),
        )
    };
    match path {
        "/schemas/ids/1" => record(["quantity", "cents"]),
        "/schemas/ids/2" => record(["cents", "quantity"]),
        _ => (404, json!({"error_code": 40403, "message": "Schema not found"})),
    }
}

/// An order of 2 for 50 cents.
fn order(id: u32) -> Vec<u8> {
    framed(id, if id == 2 { b"\x64\x04" } else { b"\x04\x64" })
}

fn framed(id: u32, payload: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), payload].concat()
}

fn settings(codec: &str, url: &str) -> Value {
    json!({"decoding": {"codec": codec, "schema_registry": {"url": url}}})
}

/// The fields of each event, or its decode error.
fn decode(mut settings: Value, bodies: impl IntoIterator<Item = Vec<u8>>) -> Vec<Value> {
    settings["connection_string"] = "amqp://localhost".into();
    let mut decoder = source(settings).decoder();
    let events = bodies.into_iter().flat_map(|body| decoder.decode(body.into(), None));
    let summary = |event: Event| match event.decode_error() {
        Some(cause) => cause.to_string().into(),
        None => event::Value::Object(event.data().fields()).to_string().parse().unwrap(),
    };
    events.map(summary).collect()
}

fn an_order() -> Value {
    json!({"quantity": 2, "cents": 50})
}

#[track_caller]
fn assert_says(cause: &Value, part: &str) {
    assert!(cause.as_str().is_some_and(|cause| cause.contains(part)), "no `{part}` in {cause}");
}
