//! `exclusive` and `consumer_arguments`, and waiting for another consumer.

use amqp_source::Source;
use lapin::options::QueueDeclareOptions;
use serde_json::json;

use crate::support::{
    Client, Host, Process, Protocol, Queue, Stored, for_each_link, for_each_protocol, merged,
    source_config,
};

for_each_link!(a_consumer_with_a_higher_priority_gets_the_messages);
for_each_protocol!(another_connections_exclusive_queue_is_waited_for);

#[test]
fn a_standby_takes_over_when_the_exclusive_consumer_leaves() {
    let queue = Queue::classic();
    let mut first = Process::run(queue.source(json!({"exclusive": true})));
    queue.wait_for_consumers(1);
    let mut standby = Process::run(queue.source(json!({})));
    standby.wait_for_log("standing by");
    // Messages of this size make any other consumer move to a smaller prefetch.
    queue.publish_padded(0..60, 300_000);
    first.wait_for_numbers(0..60);
    first.stop();
    assert!(!first.log().contains("WARN"));
    queue.publish_numbered(60..70);
    standby.wait_for_numbers(60..70);
    standby.stop();
    assert_eq!(standby.line_count(), 10);
}

#[test]
fn exclusive_is_refused_where_the_broker_would_ignore_it() {
    let queue = Queue::quorum();
    let declare = json!({"queue": {"arguments": {"x-queue-type": "quorum"}}});
    let source = queue.source(json!({"exclusive": true, "declare": declare}));
    assert!(Process::run(source).failure().contains("x-single-active-consumer"));
}

fn another_connections_exclusive_queue_is_waited_for(protocol: Protocol) {
    let (queue, owner) = (Queue::classic(), Client::connect());
    queue.delete();
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    owner.declare_queue(&queue.name, exclusive, &json!({}));
    let mut standby = Process::run(protocol.source(&queue, json!({"declare": {"queue": {}}})));
    standby.wait_for_log("standing by");
    drop(owner);
    standby.wait_for_log("queue=");
    standby.stop();
}

fn a_consumer_with_a_higher_priority_gets_the_messages(protocol: Protocol) {
    let queue = Queue::classic();
    let start = |priority: i32| {
        let (stored, settings) =
            (Stored::default(), json!({"consumer_arguments": {"x-priority": priority}}));
        let host = Host::run(protocol.build(&queue, settings), stored.sink());
        host.wait_until_ready();
        (host, stored)
    };
    let ((high, preferred), (low, other)) = (start(5), start(1));
    for n in 0..6 {
        queue.publish_numbered(n..n + 1);
        preferred.wait_for(n as usize + 1);
    }
    low.stop();
    high.stop();
    assert_eq!(other.count(), 0);
}

#[test]
fn settings_that_cannot_work_together_are_named() {
    let topic = json!({"protocol": "1.0", "node": "t"});
    for (settings, want) in [
        (json!({"exclusive": true, "consumers": 2}), "keeps the others out"),
        (json!({"exclusive": true, "stream": {}}), "can have an exclusive consumer"),
        (json!({"exclusive": true, "protocol": "1.0"}), "can have an exclusive consumer"),
        (json!({"consumer_arguments": {"x-stream-offset": 0}}), "set `stream.offset`"),
        (json!({"consumer_arguments": {"x".repeat(256): 0}}), "256 bytes long"),
        (json!({"subscription": {"name": "s"}}), "this needs `protocol"),
        (json!({"subscription": {"name": "s"}, "protocol": "1.0"}), "name the topic in `node`"),
        (merged(topic.clone(), json!({"subscription": {"name": "a|b"}})), "must not be empty"),
        (merged(topic, json!({"subscription": {"name": "s"}, "consumers": 2})), "only a shared"),
        (json!({"password_file": "/no/such/file"}), "cannot read a password from /no/such/file"),
        (
            json!({"password_file": "p", "connection_string": "amqp://a:b@localhost"}),
            "password too",
        ),
    ] {
        if cfg!(feature = "amqp10") || settings.get("protocol").is_none() {
            let settings = merged(json!({"connection_string": "amqp://localhost"}), settings);
            let error = Source::new("in", source_config(&settings)).unwrap_err().to_string();
            assert!(error.contains(want), "{error}");
        }
    }
}
