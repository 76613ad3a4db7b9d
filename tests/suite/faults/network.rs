//! Connections that are refused, cut or silent, and a broker that says no.

use super::*;
use crate::support::{Process, broker_url, for_each_protocol, url_as, wait_for};

for_each_protocol!(
    connections_that_are_cut_lose_nothing,
    a_broker_that_is_down_at_start_is_waited_for,
    a_connection_that_falls_silent_is_replaced,
    a_peer_that_accepts_and_stays_silent_is_given_up,
    a_list_of_urls_fails_over,
    a_stop_is_clean_while_the_broker_is_out_of_reach,
    a_missing_queue_is_reported_and_waited_for,
    a_queue_that_is_made_again_is_read_again,
    a_refused_login_ends_the_run_without_the_password,
    an_unknown_virtual_host_ends_the_run,
    read_permission_is_enough,
);

fn connections_that_are_cut_lose_nothing(protocol: Protocol) {
    for queue in [Queue::classic(), Queue::quorum()] {
        let proxy = Proxy::start();
        let process = Process::run(proxied(protocol, &queue, &proxy, ""));
        for start in [0, 500, 1000] {
            queue.publish_numbered(start..start + 500);
            process.wait_for_numbers(start..start + 1);
            proxy.cut();
        }
        queue.publish_numbered(1500..1501);
        process.wait_for_numbers(0..1501);
        assert!(proxy.attempts() > 3);
    }
}

fn a_broker_that_is_down_at_start_is_waited_for(protocol: Protocol) {
    let (queue, proxy) = (Queue::classic(), Proxy::start());
    proxy.refuse();
    queue.publish_numbered(0..10);
    let process = Process::run(proxied(protocol, &queue, &proxy, ""));
    wait_for("three attempts", || proxy.attempts() >= 3);
    proxy.forward();
    process.wait_for_numbers(0..10);
    process.wait_for_log("will try again");
}

fn a_connection_that_falls_silent_is_replaced(protocol: Protocol) {
    let (queue, proxy) = (Queue::classic(), Proxy::start());
    let process = Process::run(proxied(protocol, &queue, &proxy, "?heartbeat=1"));
    queue.publish_numbered(0..1);
    process.wait_for_numbers(0..1);
    proxy.stall();
    queue.publish_numbered(1..10);
    wait_for("another connection", || proxy.attempts() > 1);
    if protocol == Protocol::AMQP_10 {
        // Here the broker keeps its own timeout, of minutes, before it takes back what it sent.
        proxy.cut();
    }
    process.wait_for_numbers(0..10);
}

fn a_peer_that_accepts_and_stays_silent_is_given_up(protocol: Protocol) {
    let (queue, proxy) = (Queue::classic(), Proxy::start());
    proxy.ignore();
    queue.publish_numbered(0..10);
    let process = Process::run(proxied(protocol, &queue, &proxy, "?timeout=1"));
    process.wait_for_log("no answer in 1s");
    proxy.forward();
    process.wait_for_numbers(0..10);
}

fn a_list_of_urls_fails_over(protocol: Protocol) {
    let (queue, proxies) = (Queue::classic(), [(); 3].map(|()| Proxy::start()));
    let urls = proxies.each_ref().map(Proxy::url);
    proxies[0].refuse();
    let process = Process::run(protocol.source(&queue, json!({"connection_string": urls})));
    queue.publish_numbered(0..10);
    process.wait_for_numbers(0..10);
    // Subscribing takes a second, brief connection, which asks for the queue's type.
    assert_eq!(proxies.each_ref().map(Proxy::attempts), [1, 2, 0]);

    proxies[1].cut();
    queue.publish_numbered(10..20);
    process.wait_for_numbers(0..20);
    assert_eq!(proxies.each_ref().map(Proxy::attempts), [1, 2, 2]);
}

fn a_stop_is_clean_while_the_broker_is_out_of_reach(protocol: Protocol) {
    let (queue, proxy) = (Queue::classic(), Proxy::start());
    proxy.ignore();
    let mut process = Process::run(proxied(protocol, &queue, &proxy, "?timeout=600"));
    wait_for("an attempt", || proxy.attempts() > 0);
    process.stop();
}

fn a_missing_queue_is_reported_and_waited_for(protocol: Protocol) {
    let queue = Queue::classic();
    queue.delete();
    let process = Process::run(protocol.source(&queue, json!({})));
    process.wait_for_log("waiting for what is missing");
    process.wait_for_log(&queue.name);
    assert!(queue.client.status(&queue.name).is_none(), "nothing is declared unless asked for");
    queue.declare();
    queue.publish_numbered(0..10);
    process.wait_for_numbers(0..10);
}

fn a_queue_that_is_made_again_is_read_again(protocol: Protocol) {
    for queue in [Queue::classic(), Queue::quorum()] {
        let process = Process::run(protocol.source(&queue, json!({})));
        queue.wait_for_consumers(1);
        queue.delete();
        queue.declare();
        queue.publish_numbered(0..10);
        process.wait_for_numbers(0..10);
    }
}

fn a_refused_login_ends_the_run_without_the_password(protocol: Protocol) {
    let queue = Queue::classic();
    for (url, cause) in [
        (url_as("nobody", "canary-7731"), "refused"),
        ("amqp://nobody:canary-7731@127.0.0.1:port/".into(), "invalid port"),
    ] {
        let source = protocol.source(&queue, json!({"connection_string": url}));
        let log = Process::run(source).failure();
        assert!(log.to_lowercase().contains(cause) && !log.contains("canary"), "{log}");
    }
}

fn an_unknown_virtual_host_ends_the_run(protocol: Protocol) {
    let (queue, url) = (Queue::classic(), broker_url().replace("%2f", "nowhere"));
    let log = Process::run(protocol.source(&queue, json!({"connection_string": url}))).failure();
    assert!(log.contains("nowhere") && log.contains("vhost"), "{log}");
}

fn read_permission_is_enough(protocol: Protocol) {
    let queue = Queue::quorum();
    queue.publish_numbered(0..10);
    let settings = json!({"connection_string": url_as("reader", "reader")});
    let mut process = Process::run(protocol.source(&queue, settings));
    process.wait_for_numbers(0..10);
    process.stop();
    queue.assert_left(0);
}
