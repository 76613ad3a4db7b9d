//! Against a peer on Qpid Proton, which stands for any broker other than RabbitMQ.

use serde_json::{Value, json};

use super::{peer::Peer, *};
use crate::support::{Process, merged};

/// The events of a node, once each of its `messages` is accepted and the source has stopped.
fn consume(settings: Value, messages: usize, events: usize) -> Vec<Value> {
    let peer = Peer::start();
    let mut process = Process::run(peer.source(settings));
    process.wait_for_lines(events);
    process.stop();
    assert_eq!(peer.reports("outcome"), vec!["accepted"; messages]);
    process.events()
}

fn own_fields(mut event: Value) -> Value {
    let metadata = ["routing", "exchange", "offset", "source_type", "timestamp"];
    event.as_object_mut().unwrap().retain(|name, _| !metadata.contains(&name.as_str()));
    event
}

#[test]
fn every_kind_of_body_is_read() {
    let events = consume(json!({"queue": "bodies"}), 9, 11);
    let want = json!([
        {"from": "data"},
        {"from": "two sections"},
        {"from": "string"},
        {"from": "binary"},
        {"from": "gzip"},
        {"from": "map", "inner": {"list": [1, null]}},
        {"from": "list"},
        {"from": "element"},
        {"from": "sequence"},
        {"message": 7},
        {"message": 1.5},
    ]);
    assert_eq!(Value::from_iter(events.into_iter().map(own_fields)), want);
}

#[test]
fn a_body_may_take_several_frames() {
    let events = consume(json!({"node": "large"}), 2, 2);
    assert!(events.iter().all(|event| event["text"] == "x".repeat(3_000_000)));
}

#[test]
fn values_keep_their_types() {
    let want = json!({
        "byte": -5,
        "short": -300,
        "int": -70000,
        "long": i64::MIN,
        "ulong": u64::MAX,
        "float": 0.1,
        "decimal": "-12.30",
        "char": "é",
        "time": "2025-06-15T15:06:40.123Z",
        "uuid": "00112233-4455-6677-8899-aabbccddeeff",
        "binary": "/wA=",
        "symbol": "s",
        "array": [1, 2],
        "described": {"descriptor": "unit", "value": true},
        "7": "key",
    });
    assert_eq!(own_fields(consume(json!({"node": "types"}), 1, 1).remove(0)), want);
}

#[test]
fn the_sections_become_the_metadata() {
    let settings = json!({"node": "metadata", "headers_key": "h", "properties_key": "p"});
    let want = json!({
        "routing": "IBE.8313.updates",
        "exchange": "",
        "offset": 1,
        "source_type": "amqp",
        "timestamp": "2025-06-15T15:06:40.500Z",
        "h": {"country": "Spain", "seats": 3},
        "p": {
            "delivery_mode": 2,
            "expiration": "60000",
            "delivery_count": 2,
            "message_annotations": {"x-opt-sequence-number": 41},
            "message_id": 9,
            "user_id": "ann",
            "subject": "IBE.8313.updates",
            "correlation_id": "c",
            "content_type": "application/json",
            "timestamp": "2025-06-15T15:06:40.500Z",
        },
    });
    assert_eq!(consume(settings, 1, 1), [want]);
}

#[test]
fn no_message_stalls_the_link() {
    let events = consume(json!({"node": "hostile", "properties_key": "p"}), 7, 7);
    let annotation = |index: usize, name| events[index]["p"]["message_annotations"][name].clone();
    assert_eq!(annotation(0, "x-deep").as_str().unwrap().len(), 900_001_usize.div_ceil(3) * 4);
    assert_eq!(annotation(1, "x-wide"), "8AAAAAX/////QA==");
    assert!([0, 1, 6].iter().all(|index| events[*index]["good"] == true));
    let causes = ["nested more than", "would grow past", "at byte 0", "at byte 0"];
    for (event, cause) in events[2..].iter().zip(causes) {
        assert_has(event["decode_error"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(events[4]["raw_base64"], "AFN1sP////9zaG9ydA==");
    assert_eq!(events[5]["message"], "no section at all");
}

#[test]
fn undecodable_messages_can_be_rejected() {
    let peer = Peer::start();
    let settings = json!({"node": "hostile", "on_undecodable": "reject"});
    let mut process = Process::run(peer.source(settings));
    process.wait_for_lines(3);
    process.stop();
    let outcomes = peer.reports("outcome");
    assert_eq!(outcomes.iter().filter(|outcome| *outcome == "rejected").count(), 4);
    assert_eq!(outcomes.len(), 7);
}

#[test]
fn credit_and_unsettled_messages_stay_within_the_prefetch() {
    let peer = Peer::start();
    let mut process = Process::run(peer.source(json!({"node": "numbered", "prefetch_count": 7})));
    process.wait_for_numbers(0..50);
    process.stop();
    assert_eq!(peer.reports("window").iter().filter_map(Value::as_u64).max(), Some(7));
    assert_eq!(peer.reports("closed"), [true]);
}

#[test]
fn each_filter_is_sent_with_its_registered_descriptor() {
    let apache = |code: u64| 0x0000_468c_0000_0000 + code;
    let others = [filter(NO_LOCAL, ()), filter(SELECTOR, "a = 'é'"), filter(XQUERY, "/flight")];
    for (binding, sent) in [
        (filter(DIRECT, "eu"), json!([apache(0), "eu"])),
        (filter(TOPIC, "*.*.updates"), json!([apache(1), "*.*.updates"])),
        (
            filter(HEADERS, json!({"airline": "IBE", "seats": 3})),
            json!([apache(2), {"airline": "IBE", "seats": 3, "x-match": "all"}]),
        ),
    ] {
        let (peer, filters) = (Peer::start(), [&[binding][..], &others].concat());
        let settings = json!({"node": "/exchanges/flights", "filters": filters});
        let mut process = Process::run(peer.source(settings));
        process.wait_for_numbers(0..50);
        process.stop();
        let want = json!([sent, [apache(3), []], [apache(4), "a = 'é'"], [apache(5), "/flight"]]);
        assert_eq!(peer.reports("filters"), [want]);
        assert_eq!(peer.reports("attach"), ["/exchanges/flights"]);
    }
}

#[test]
fn several_selectors_are_joined() {
    let peer = Peer::start();
    let filters = [filter(SELECTOR, "a OR b"), filter(SELECTOR, "c")];
    assert!(validate(peer.source(json!({"node": "n", "filters": filters}))).wait().success());
    assert_eq!(peer.reports("filters")[0], json!([[0x468c_0000_0004_u64, "(a OR b) AND (c)"]]));
    assert_eq!(peer.reports("window").iter().filter(|window| **window != 0).count(), 0);
}

#[test]
fn a_filter_that_is_not_confirmed_stops_the_source_before_any_credit() {
    let peer = Peer::start();
    let source = peer.source(json!({"node": "deaf", "filters": [filter(XQUERY, "/flight")]}));
    for mut process in [Process::run(source.clone()), validate(source)] {
        assert_has(&process.failure(), &[XQUERY, "did not confirm", "XML exchange"]);
    }
    assert_eq!(peer.reports("window").iter().filter(|window| **window != 0).count(), 0);
}

#[test]
fn validate_does_not_call_a_node_a_queue() {
    let peer = Peer::start();
    let mut process = validate(peer.source(json!({"node": "topic/a"})));
    assert!(process.wait().success());
    assert_has(&process.lines()[1], &["a run reads the node `topic/a`"]);
}

#[test]
fn messages_that_come_settled_are_read_with_a_warning() {
    let peer = Peer::start();
    let mut process = Process::run(peer.source(json!({"node": "forgetful"})));
    process.wait_for_numbers(0..50);
    process.stop();
    assert_eq!(process.log().matches("forgets messages as it sends them").count(), 1);
}

#[test]
fn a_missing_node_is_waited_for() {
    let peer = Peer::start();
    let mut process = Process::run(peer.source(json!({"node": "missing"})));
    process.wait_for_log("no such node (amqp:not-found)");
    crate::support::wait_for("another try", || peer.reports("attach").len() > 1);
    process.stop();
}

#[test]
fn what_needs_rabbitmq_is_refused() {
    let peer = Peer::start();
    for settings in [json!({"declare": {"queue": {}}}), json!({"stream": {"offset": "first"}})] {
        let source = peer.source(merged(settings, json!({"queue": "q"})));
        assert_has(&Process::run(source).failure(), &["works only on RabbitMQ"]);
    }
    assert_eq!(peer.reports("attach"), [""; 0]);
}

#[test]
fn a_login_is_never_traded_for_none() {
    let peer = Peer::start();
    let url = format!("amqp://ann:canary@127.0.0.1:{}", peer.reports("port")[0]);
    let log = Process::run(peer.source(json!({"connection_string": url}))).failure();
    assert_has(&log, &["offers ANONYMOUS, not PLAIN"]);
    assert!(!log.contains("canary"));
}
