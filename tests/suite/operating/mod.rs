//! Watching a running pipeline, and changing it.

mod control;
mod monitor;
mod reload;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use amqp_source::{
    Monitor, Source, SourceStatus,
    sink::{self, Failure, Sink},
};
use serde_json::{Value, json};

use crate::support::{Queue, Stored, broker_url, eventually, source_config};

fn named(name: &str, settings: Value) -> Source {
    Source::new(name, source_config(&settings)).unwrap()
}

/// A source on a private queue that is bound to these exchanges.
fn bound_to(exchanges: &[&Queue]) -> Value {
    let bindings = exchanges.iter().map(|exchange| json!({"exchange": exchange.name}));
    json!({
        "type": "amqp",
        "connection_string": broker_url(),
        "bindings": Value::from_iter(bindings),
        "decoding": {"codec": "json"},
    })
}

/// A sink that is down until the flag is set.
fn down_until_set(stored: &Stored) -> (impl Sink + use<>, Arc<AtomicBool>) {
    let is_up = Arc::new(AtomicBool::new(false));
    let (stored, flag) = (stored.clone(), is_up.clone());
    let sink = sink::from_fn(move |batch| {
        let result = match is_up.load(Relaxed) {
            true => Ok(()),
            false => Err(Failure::Retry("the disk is full".into())),
        };
        if result.is_ok() {
            stored.add(&batch);
        }
        async { result }
    });
    (sink, flag)
}

#[track_caller]
fn wait_for_source(
    monitor: &Monitor,
    name: &str,
    condition: impl Fn(&SourceStatus) -> bool,
) -> SourceStatus {
    let mut found = None;
    eventually(|| {
        let mut sources = monitor.status().sources.into_iter();
        found = sources.find(|source| source.name == name && condition(source));
        found.is_some()
    });
    found.unwrap_or_else(|| panic!("it stays at {:#?}", monitor.status()))
}
