//! A sink that is down for long, on a queue that counts deliveries.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use amqp_source::sink::{self, Failure, Sink};

use super::*;
use crate::support::{Host, Stored, for_each_protocol, merged, source};

for_each_protocol!(lost_connections_do_not_use_up_the_delivery_limit);

/// It drops a message that is returned four times.
fn strict_queue(arguments: Value) -> Queue {
    let strict = json!({"x-queue-type": "quorum", "x-delivery-limit": 3});
    let queue = Queue::with_arguments(merged(strict, arguments));
    queue.publish_numbered(0..30);
    queue
}

fn failing_until(is_up: &Arc<AtomicBool>, stored: &Stored) -> impl Sink + use<> {
    let (is_up, stored) = (is_up.clone(), stored.clone());
    sink::from_fn(move |batch| {
        let result = is_up.load(SeqCst).then(|| stored.add(&batch));
        async move { result.ok_or(Failure::Unavailable("down".into(), None)) }
    })
}

/// Lets the sink fail a few times more, and checks that all comes out once it is back.
fn recover(host: Host, queue: &Queue, is_up: &AtomicBool, stored: &Stored) {
    host.wait_until(|now| !now.is_ready);
    let retries = host.snapshot().retries;
    host.wait_until(|now| now.retries > retries.max(3));
    assert_eq!((queue.consumers(), queue.ready()), (0, 30));
    is_up.store(true, SeqCst);
    host.wait_until(|now| now.redeliveries == 30 && now.in_flight == 0);
    host.stop();
    assert!(stored.numbers().ends_with(&Vec::from_iter(0..30)));
    queue.assert_left(0);
}

fn lost_connections_do_not_use_up_the_delivery_limit(protocol: Protocol) {
    let (queue, proxy) = (strict_queue(json!({})), Proxy::start());
    let (is_up, stored) = Default::default();
    let source = source(proxied(protocol, &queue, &proxy, ""));
    let host = Host::run(source, failing_until(&is_up, &stored));
    host.wait_until(|now| now.retries > 0 && now.messages == 30);
    let connections_to_subscribe = proxy.attempts();
    proxy.cut();
    queue.assert_left(30);
    recover(host, &queue, &is_up, &stored);
    assert_eq!(proxy.attempts(), 2 * connections_to_subscribe);
}

#[test]
fn the_acknowledgement_timeout_loses_nothing() {
    let queue = strict_queue(json!({"x-consumer-timeout": 1500}));
    let (is_up, stored) = Default::default();
    let source = source(queue.source(json!({})));
    let host = Host::run(source, failing_until(&is_up, &stored));
    host.wait_until(|now| now.retries > 0 && now.messages == 30);
    queue.assert_left(30);
    recover(host, &queue, &is_up, &stored);
}
