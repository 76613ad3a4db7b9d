//! What a host does with the library. Only `logins` and `positions` need the broker.

mod contract;
mod events;
mod logins;
mod positions;
mod sinks;

use amqp_source::{
    Source,
    event::Event,
    sink::Blackhole,
    testing::{Message, TestRun},
};
use serde_json::{Value, json};

use crate::support::{self, merged};

/// A source of JSON that never connects, with `settings` on top.
fn source(settings: Value) -> Source {
    let base = json!({"connection_string": "amqp://unused.test", "queue": "q", "decoding": {"codec": "json"}});
    support::source(merged(base, settings))
}

fn numbered(count: u64) -> TestRun {
    let bodies = (0..count).map(|n| json!({"n": n}).to_string());
    TestRun::new(source(json!({}))).with_messages(bodies)
}

async fn events(source: Source, message: impl Into<Message>) -> Vec<Event> {
    TestRun::new(source).with_messages([message]).run(Blackhole).await.unwrap().confirmed
}
