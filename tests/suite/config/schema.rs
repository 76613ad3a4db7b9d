//! The JSON Schema takes what the loader takes, and no unknown key.

use std::sync::{Arc, LazyLock, Mutex};

use amqp_source::{Pipeline, Registry, config::json_schema, sink::Blackhole};
use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

use super::{load, with_sink, with_source};

/// What an editor would say about this YAML.
pub fn validate(yaml: &str) -> Result<(), String> {
    static COMPILED: LazyLock<(Schemas, SchemaIndex)> = LazyLock::new(|| {
        let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
        compiler.add_resource("urn:pipeline", json_schema()).unwrap();
        let index = compiler.compile("urn:pipeline", &mut schemas).unwrap();
        (schemas, index)
    });
    COMPILED.0.validate(&as_json(yaml), COMPILED.1).map_err(|error| format!("{error:#}"))
}

/// Reads YAML as the options of a sink that takes any, with its variables left in.
fn as_json(yaml: &str) -> Value {
    let json = Arc::new(Mutex::new(Value::Null));
    let seen = json.clone();
    let registry = Registry::default().with_sink("any", move |options: Value, _| {
        *seen.lock().unwrap() = options;
        Ok(Blackhole)
    });
    let text = with_sink(&format!("type: any\n{}", yaml.replace('$', "$$")));
    Pipeline::from_yaml(&text, &registry).unwrap();
    json.lock().unwrap().take()
}

#[test]
fn every_spelling_that_loads_is_valid() {
    let sources = [
        "prefetch_count: ${UNSET:-5}",
        "prefetch_count: '5'",
        "prefetch_count:",
        "queue: 7",
        "max_in_flight_bytes: 4096",
        "max_in_flight_bytes: 1 MiB",
        "on_refused: Reject",
        "on_refused: ${UNSET:-stop}",
        "decoding:",
        "decoding: {codec: JSON, json: {lossy: no}}",
        "decoding: {codec: '${UNSET:-json}', json: {lossy: '${UNSET:-true}'}}",
        "framing: {method: character_delimited, character_delimited: {delimiter: ','}}",
        "framing: {method: chunked_gelf, chunked_gelf: {timeout_secs: 0.5, decompression: Auto}}",
        "bindings: [{exchange: a, headers: {b: 1}, match: ANY}]",
        "stream: {offset: 5}",
    ];
    let sinks = [
        "type: Console\ntarget: stderr\nhealthcheck: false",
        "type: ${UNSET:-file}\npath: out",
        "type: file\npath: out\nacknowledgements: ${UNSET:-false}",
        "type: blackhole\nacknowledgements: {enabled: false}",
    ];
    let global = with_source("") + "timezone: UTC\nacknowledgements: true";
    for text in sources.map(with_source).into_iter().chain(sinks.map(with_sink)).chain([global]) {
        load(&text).unwrap();
        validate(&text).unwrap_or_else(|error| panic!("{text}\n{error}"));
    }
}

#[test]
fn unknown_keys_and_wrong_values_are_invalid() {
    let sources = [
        "qeue: a",
        "prefetch_count: many",
        "prefetch_count: 70000",
        "on_refused: drop",
        "tls: {cafile: a}",
        "decoding: {codec: jsno}",
        "decoding: {json: {losy: true}}",
        "decoding: {json: {lossy: maybe}}",
        "bindings: [{exchange: a, key: b}]",
        "routes: {a: {regexp: b}}",
    ];
    let sinks = [
        "type: loki",
        "type: file",
        "type: stdout\npath: out",
        "type: FILE\npath: out\ntarget: stdout",
        "type: stdout\nencoding: {codec: logfmt}",
        "type: stdout\nacknowledgements: {enable: true}",
    ];
    let global = with_source("") + "transforms: {a: {type: lua, inputs: [in]}}";
    for text in sources.map(with_source).into_iter().chain(sinks.map(with_sink)).chain([global]) {
        assert!(load(&text).is_err() && validate(&text).is_err(), "{text}");
    }
}
