//! Mistakes that are found with no broker.

use amqp_source::{
    Source,
    config::{Protocol, SourceConfig},
};
use serde_json::{Value, json};

use super::*;
use crate::support::merged;

pub fn build(settings: Value) -> Result<Source, String> {
    let base = json!({"connection_string": "amqp://broker.invalid", "protocol": "1.0"});
    let config = SourceConfig::from_yaml(&merged(base, settings).to_string());
    config.and_then(|config| Source::new("in", config)).map_err(|error| error.to_string())
}

#[test]
fn the_protocol_needs_no_quotes() {
    for (text, want) in
        [("1.0", Protocol::Amqp10), ("'1.0'", Protocol::Amqp10), ("0-9-1", Protocol::Amqp091)]
    {
        assert_eq!(SourceConfig::from_yaml(&format!("protocol: {text}")).unwrap().protocol, want);
    }
}

#[test]
fn a_mistake_names_its_key_and_the_remedy() {
    let filters = |filters: &[Value]| json!({"filters": filters});
    let over_091 = |settings| merged(settings, json!({"protocol": "0-9-1"}));
    for (settings, parts) in [
        (json!({"protocol": "0-10"}), ["protocol: ", "`0-9-1`, `1.0` or `stream`"]),
        (
            filters(&[filter(DIRECT, "a"), filter(TOPIC, "b")]),
            ["filters.1: ", "exclude each other"],
        ),
        (filters(&[filter(HEADERS, ())]), ["filters.0.value: ", "a map of headers"]),
        (filters(&[filter(HEADERS, json!({"a": 1, "x-match": "any"}))]), [HEADERS, "every header"]),
        (filters(&[filter(DIRECT, ())]), ["filters.0.value: ", "a routing key"]),
        (filters(&[filter(NO_LOCAL, "a")]), ["filters.0.value: ", "no `value`"]),
        (filters(&[filter(SELECTOR, " ")]), ["filters.0.value: ", "a JMS selector"]),
        (filters(&[filter("apache.org:selector", "a")]), ["filters.0.type: ", SELECTOR]),
        (over_091(filters(&[filter(SELECTOR, "a")])), [SELECTOR, "0-9-1 has no filters"]),
        (over_091(filters(&[filter(TOPIC, "a")])), [TOPIC, "node: /exchanges/NAME"]),
        (over_091(json!({"node": "topic/Subscriptions/s"})), ["node: ", "1.0"]),
        (json!({"node": "a", "queue": "b"}), ["node: ", "remove one"]),
        (
            json!({"node": "/exchanges/e/k", "filters": [filter(TOPIC, "a")]}),
            ["node: ", "remove one"],
        ),
        (
            json!({"node": "/exchanges/e", "filters": [filter(TOPIC, "k".repeat(256))]}),
            ["filters", "255"],
        ),
    ] {
        assert_has(&build(settings).unwrap_err(), &parts);
    }
}
