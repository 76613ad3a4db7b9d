//! Vector's pipelines run unchanged, or are told what we lack.

use serde_json::json;

use super::{assert_refused, with_sink, with_source};
use crate::support::{Launch, Queue, broker_url};

const PIPELINE: &str = r#"
data_dir: data
timezone: UTC
api: {enabled: true, address: "127.0.0.1:8686"}
healthchecks: {enabled: true, require_healthy: false}
expire_metrics_secs: 300
schema: {log_namespace: false}
acknowledgements: {enabled: true}
sources:
  rabbit:
    type: amqp
    connection_string: "${URL}?timeout=10"
    queue: ${QUEUE}
    consumer: vector
    routing_key_field: routing
    exchange_key: exchange
    offset_key: offset
    log_namespace: false
    framing: {method: bytes}
    decoding: {codec: json, json: {lossy: true}}
sinks:
  out:
    type: console
    inputs: ["rab*"]
    target: stdout
    encoding: {codec: json, json: {pretty: false}, timestamp_format: rfc3339}
    buffer: {type: memory, max_events: 500, when_full: block}
    healthcheck: {enabled: false}
    acknowledgements: {enabled: true}
"#;

#[test]
fn a_pipeline_from_amqp_to_the_console_runs_unchanged() {
    let queue = Queue::classic();
    queue.publish([r#"{"level":"info"}"#]);
    let launch = Launch::new(["run", "-c", "vector.yaml"]).file("vector.yaml", PIPELINE);
    let mut process = launch.env("URL", broker_url()).env("QUEUE", &queue.name).start();
    assert_eq!(process.wait_for_events(1)[0]["level"], json!("info"));
    process.stop();
    assert!(process.log().contains("Vector's `timezone` is ignored"));
    queue.assert_left(0);
}

#[test]
fn a_feature_that_we_lack_is_named() {
    for key in ["enrichment_tables", "log_schema", "schema", "secret"] {
        let text = format!("{}{key}: {{a: {{type: remap}}}}", with_source(""));
        assert_refused(&text, 10, key, &format!("Vector's `{key}` is not supported"));
    }
    for (line, key) in [
        ("buffer: {type: disk, max_size: 300000000}", "buffer"),
        ("buffer: {when_full: drop_newest}", "buffer"),
        ("framing: {method: bytes}", "framing"),
        ("encoding: {codec: json, json: {pretty: true}}", "encoding.json"),
        ("encoding: {except_fields: [a]}", "encoding.except_fields"),
        ("encoding: {codec: logfmt}", "encoding.codec"),
    ] {
        let text = with_sink(&format!("{line}\ntype: console"));
        assert_refused(&text, 9, &format!("sinks.out.{key}"), "is not supported by amqp-source");
    }
    let text = with_source("log_namespace: true");
    assert_refused(&text, 5, "sources.in.log_namespace", "not supported");
}

#[test]
fn another_type_of_source_or_sink_is_named_before_its_keys() {
    let text = with_source("topics: [a]").replace("type: amqp", "type: kafka");
    assert_refused(&text, 3, "sources.in.type", "the source type `kafka` is not supported");
    let text = with_sink("type: loki\nlabels: {}");
    assert_refused(&text, 9, "sinks.out.type", "the sink type `loki` is not supported");
    assert_refused(&with_sink("type: opentelemetry"), 9, "sinks.out.type", "use `otlp`");
}

#[test]
fn toml_is_named() {
    let launch = Launch::new(["validate", "-c", "vector.toml"]).file("vector.toml", "[sources.in]");
    assert!(launch.start().failure().contains("TOML is not supported"));
}
