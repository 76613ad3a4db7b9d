//! What the sample of `init` does to a queue and to its consumers.

use std::{thread, time::Duration};

use serde_json::json;

use super::{Desk, JSON, SYSLOG, command, fails};
use crate::support::{Message, Proxy, Queue, block_on, merged, set_policy, wait_for};

/// Holds up the message `JSON` on its way to the sample, so that a test can act just then.
fn slow_proxy() -> Proxy {
    let proxy = Proxy::start();
    proxy.delay(JSON, Duration::from_secs(1));
    proxy
}

/// A consumer that acknowledges nothing.
fn subscribe(queue: &Queue) -> lapin::Consumer {
    let (channel, name) = (&queue.client.channel, queue.name.as_str().into());
    block_on(channel.basic_consume(name, "".into(), Default::default(), Default::default()))
        .unwrap()
}

#[test]
fn a_queue_keeps_its_messages_in_order_and_only_the_sample_spends_a_delivery() {
    for queue in [Queue::classic(), Queue::auto_delete(), Queue::quorum()] {
        queue.publish_numbered(0..300);
        Desk::new().succeeds(&["init", "--queue", &queue.name, "--count", "200"]);
        queue.wait_for_ready(300);
        for (n, delivery) in queue.client.take_all(&queue.name).into_iter().enumerate() {
            assert_eq!(delivery.data, Message::numbered(n as u64, 0).body);
            assert_eq!(delivery.redelivered, n < 200);
            let headers = delivery.properties.headers().clone().unwrap_or_default();
            let count =
                headers.inner().get("x-delivery-count").and_then(|it| it.as_long_long_int());
            assert!(count.unwrap_or(0) <= 1);
        }
    }
}

#[test]
fn no_number_of_samples_brings_a_message_near_its_limit() {
    for (limit, allowed) in [(Some(1), 0), (Some(2), 1), (Some(8), 1), (None, 1)] {
        let declared = limit.map_or(json!({}), |limit| json!({"x-delivery-limit": limit}));
        let queue = Queue::with_arguments(merged(declared, json!({"x-queue-type": "quorum"})));
        queue.publish_numbered(0..5);
        let desk = Desk::new();
        let statuses = (0..10).map(|_| desk.output(&["init", "--queue", &queue.name]).status);
        assert_eq!(statuses.filter(|status| status.success()).count(), allowed);
        queue.wait_for_ready(5);
    }
}

#[test]
fn a_given_limit_allows_more_samples() {
    let (queue, desk) = (Queue::quorum(), Desk::new());
    queue.publish_numbered(0..5);
    let init = ["init", "--queue", &queue.name, "--delivery-limit", "10"];
    desk.succeeds(&init);
    let refusal = String::from_utf8(desk.output(&init[..3]).stderr).unwrap();
    assert!(refusal.contains("add --delivery-limit 20"), "{refusal}");
    assert_eq!((0..7).filter(|_| desk.output(&init).status.success()).count(), 4);
    assert!(queue.take_quarantined().is_empty());
}

#[test]
fn a_policy_below_the_declared_limit_drops_nothing_beside_a_consumer() {
    let queue = Queue::with_arguments(json!({"x-queue-type": "quorum", "x-delivery-limit": 20}));
    set_policy(&queue.name, &json!({"delivery-limit": 1}));
    queue.publish_numbered(0..20);
    let held = queue.client.channel.basic_get(queue.name.as_str().into(), Default::default());
    block_on(held).unwrap().unwrap();
    let desk = Desk::new();
    for _ in 0..6 {
        desk.output(&["init", "--queue", &queue.name]);
    }
    queue.wait_for_ready(19);
    assert!(queue.take_quarantined().is_empty());
}

#[test]
fn a_message_whose_deliveries_others_have_spent_ends_the_sample_and_is_not_lost() {
    let queue = Queue::quorum();
    set_policy(&queue.name, &json!({"delivery-limit": 1}));
    queue.publish_numbered(0..2);
    let files = [(); 2].map(|()| Desk::new().succeeds(&["init", "--queue", &queue.name]));
    assert!(
        files[0].contains("a sample of 2,") && files[1].contains("a sample of 1,"),
        "{files:?}"
    );
    queue.wait_for_ready(1);
    let copies = Vec::from_iter(queue.take_quarantined().into_iter().map(|copy| copy.data));
    assert_eq!(copies, [Message::numbered(0, 0).body]);
}

#[test]
fn messages_that_an_unknown_limit_drops_are_in_the_quarantine() {
    let queue = Queue::quorum();
    set_policy(&queue.name, &json!({"delivery-limit": 0}));
    queue.publish_numbered(0..40);
    Desk::new().succeeds(&["init", "--queue", &queue.name]);
    queue.wait_for_ready(0);
    assert_eq!(queue.take_quarantined().len(), 40);
}

#[test]
fn a_consumer_that_joins_at_the_first_message_ends_the_sample() {
    // RabbitMQ 3 does not tell the kind of a queue with such a name.
    let untold = [&"x".repeat(180), "é", "ログ"].map(|suffix| Queue::ending_in(suffix, json!({})));
    for queue in [Queue::classic(), Queue::quorum()].into_iter().chain(untold) {
        let (desk, proxy) = (Desk::new(), slow_proxy());
        let mut init = desk.sample(&queue, "1h").env("AMQP_URL", proxy.url()).start();
        thread::sleep(Duration::from_millis(500));
        queue.publish([JSON]);
        queue.wait_for_ready(0);
        let _consumer = subscribe(&queue);
        assert!(init.wait().success());
        queue.wait_for_ready(0);
        fails(Desk::new().sample(&queue, "1h"), 1, "consumers keep a queue empty");
    }
}

#[test]
fn a_consumer_of_a_classic_queue_is_not_taken_for_a_held_message() {
    const BASIC_NACK: &str = "\0\x3c\0\x78";
    let queue = Queue::ending_in(&"x".repeat(180), json!({}));
    let (desk, proxy) = (Desk::new(), Proxy::start());
    // Only a quorum queue needs its messages returned in groups, so this holds nothing up.
    proxy.delay(BASIC_NACK, Duration::MAX);
    block_on(queue.client.channel.basic_qos(1, Default::default())).unwrap();
    let _consumer = subscribe(&queue);
    queue.publish([JSON; 2]);
    queue.wait_for_ready(1);
    assert!(desk.sample(&queue, "1h").env("AMQP_URL", proxy.url()).start().wait().success());
    queue.wait_for_ready(1);
}

#[test]
fn a_consumer_that_leaves_during_the_sample_changes_nothing() {
    for (suffix, leaves_at) in [("", 0), (&"x".repeat(180), 100)] {
        let arguments = json!({"x-queue-type": "quorum", "x-delivery-limit": 20});
        let (queue, desk, proxy) = (Queue::ending_in(suffix, arguments), Desk::new(), slow_proxy());
        queue.publish([SYSLOG]);
        queue.publish_numbered(0..leaves_at);
        queue.publish([JSON]);
        queue.publish_numbered(leaves_at..200);
        let held = queue.client.channel.basic_get(queue.name.as_str().into(), Default::default());
        let held = block_on(held).unwrap().unwrap();
        let mut init = desk.sample(&queue, "1h").env("AMQP_URL", proxy.url()).start();
        wait_for("the sample to reach the slow message, or to end", || {
            !init.is_running() || u64::from(queue.ready()) <= 200 - leaves_at
        });
        block_on(held.ack(Default::default())).unwrap();
        assert!(init.wait().success());
        fails(desk.sample(&queue, "1h"), 3, "an earlier sample");
        queue.wait_for_ready(201);
        let numbered = Vec::from_iter((0..200).map(|n| Message::numbered(n, 0).body));
        let bodies = queue.take_bodies().into_iter().filter(|body| body != JSON.as_bytes());
        assert_eq!(Vec::from_iter(bodies), numbered);
    }
}

#[test]
fn a_message_that_expires_during_the_sample_causes_no_copies() {
    let (queue, desk) = (Queue::quorum(), Desk::new());
    let mut init = desk.sample(&queue, "3s").start();
    thread::sleep(Duration::from_millis(500));
    queue.publish([Message::new(JSON).with(|it| it.with_expiration("500".into()))]);
    queue.publish_numbered(0..40);
    assert!(init.wait().success());
    queue.wait_for_ready(40);
    assert!(queue.take_quarantined().is_empty());
}

#[test]
fn a_queue_that_is_empty_at_first_is_sampled_until_the_time_is_up() {
    let queue = Queue::classic();
    let mut init = command(["init", "--queue", &queue.name, "-n", "3", "--for", "1m"]).start();
    while init.is_running() {
        thread::sleep(Duration::from_millis(500));
        queue.publish([JSON]);
    }
    assert!(init.wait().success() && !init.lines()[0].contains("a sample of 1,"));
}

#[test]
fn a_stream_is_read_with_no_position_stored() {
    let (stream, desk) = (Queue::stream(), Desk::new());
    stream.publish_numbered(0..250);
    assert!(desk.init(&stream).contains("a sample of 250,"));
    assert_eq!(desk.run().len(), 250);
}

#[test]
fn an_exchange_is_sampled_as_its_messages_come() {
    let queue = Queue::classic();
    let address = format!("fanout://{}", queue.name);
    let mut init = command(["init", &address, "-n", "1", "--for", "1m"]).start();
    while init.is_running() {
        queue.publish([SYSLOG]);
    }
    assert!(init.wait().success());
    let file = init.lines().join("\n");
    assert!(file.contains(&format!("address: \"{address}\"")) && file.contains("codec: syslog"));
}
