//! Several sources and sinks, and the `acknowledgements` settings.

use amqp_source::{Pipeline, Registry, Source};

use super::*;
use crate::support::{Withheld, for_each_link, for_each_protocol, source_config};

for_each_link!(
    each_sink_gets_the_messages_of_its_sources,
    a_retry_for_one_sink_repeats_nothing_for_another,
    a_failing_sink_stops_every_source,
);

// A pipeline file cannot name a host's channel.
for_each_protocol!(a_message_waits_only_for_sinks_with_acknowledgements);

fn each_sink_gets_the_messages_of_its_sources(protocol: Protocol) {
    let (first, second) = (filled_queue(Protocol::AMQP_091), Queue::classic());
    second.publish_numbered(COUNT..2 * COUNT);
    let named = |name, queue| {
        let config = source_config(&protocol.source(queue, small_window()));
        protocol.link(queue, Source::new(name, config).unwrap())
    };
    let (both, one) = (Stored::default(), Stored::default());
    let host = Host::start(
        Pipeline::new()
            .with_source(named("first", &first))
            .with_source(named("second", &second))
            .with_sink("both", ["*"], buffering(both.clone()))
            .with_sink("one", ["second"], one.sink()),
    );
    both.wait_for(2 * COUNT as usize);
    host.stop();
    assert_eq!((both.sorted_numbers(), one.numbers()), (all(0..2 * COUNT), all(COUNT..2 * COUNT)));
    first.assert_left(0);
    second.assert_left(0);
}

fn a_retry_for_one_sink_repeats_nothing_for_another(protocol: Protocol) {
    let (queue, steady, shaky) =
        (filled_queue(Protocol::AMQP_091), Stored::default(), Stored::default());
    let (store, mut failures) = (shaky.clone(), 0..2);
    let sink = answering(move |receipt| match failures.next() {
        Some(_) => receipt.retry("not now"),
        None => store.confirm(receipt),
    });
    let host = Host::start(
        Pipeline::new()
            .with_source(protocol.build(&queue, small_window()))
            .with_sink("steady", ["in"], steady.sink())
            .with_sink("shaky", ["in"], sink),
    );
    shaky.wait_for(COUNT as usize);
    host.stop();
    assert_eq!((steady.numbers(), shaky.numbers()), (all(0..COUNT), all(0..COUNT)));
    queue.assert_left(0);
}

fn a_failing_sink_stops_every_source(protocol: Protocol) {
    let (queue, other, stored) =
        (filled_queue(Protocol::AMQP_091), filled_queue(Protocol::AMQP_091), Stored::default());
    let config = source_config(&protocol.source(&other, small_window()));
    let host = Host::start(
        Pipeline::new()
            .with_source(protocol.build(&queue, small_window()))
            .with_source(protocol.link(&other, Source::new("other", config).unwrap()))
            .with_sink("broken", ["in"], Answering(|_| Err("no disk".into())))
            .with_sink("sound", ["other"], stored.sink()),
    );
    assert_eq!(host.failure().to_string(), "sink `broken` failed: no disk");
    queue.assert_left(COUNT as u32);
    other.assert_left(COUNT as u32 - stored.count() as u32);
}

fn a_message_waits_only_for_sinks_with_acknowledgements(protocol: Protocol) {
    let (on, off, unset) = (json!({"enabled": true}), json!({"enabled": false}), json!({}));
    for (global, own, left) in
        [(&unset, &unset, 3), (&off, &unset, 0), (&unset, &off, 0), (&off, &on, 3)]
    {
        let (queue, withheld) = (Queue::classic(), Withheld::default());
        queue.publish_numbered(0..3);
        let sink = withheld.clone();
        let registry = Registry::default().with_sink("mine", move |_: Value, _| Ok(sink.clone()));
        let pipeline = json!({
            "acknowledgements": global,
            "sources": {"in": protocol.source(&queue, json!({"on_refused": "stop"}))},
            "sinks": {
                "quick": {"type": "blackhole", "inputs": ["in"]},
                "slow": {"type": "mine", "inputs": ["in"], "acknowledgements": own},
            },
        });
        let host = Host::start(Pipeline::from_yaml(&pipeline.to_string(), &registry).unwrap());
        let parts = withheld.take(3).into_iter().flat_map(|all| all.split(|index, _| index));
        parts.for_each(|(_, part)| part.refuse("no"));
        if left == 0 {
            host.stop()
        } else {
            drop(host.failure())
        }
        queue.assert_left(left);
    }
}
