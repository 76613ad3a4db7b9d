//! Sinks that store everything in the end.

use std::collections::HashSet;

use amqp_source::sink::{self, Failure};

use super::*;
use crate::support::{
    Proxy, Withheld, for_each_link, for_each_protocol, over_the_stream_protocol, runtime,
};

for_each_link!(
    a_closure_gets_every_message_in_order,
    a_stream_of_batches_gets_every_message_in_order,
    a_buffering_sink_is_flushed_and_may_answer_in_any_order,
    a_window_of_one_never_stalls,
    order_is_kept_through_retries,
    a_dropped_receipt_is_offered_again,
    only_the_failed_part_of_a_split_receipt_is_offered_again,
    three_consumers_share_a_queue,
    a_message_waits_for_all_its_events,
    a_clean_stop_makes_no_duplicates,
);

// The rest is about what only a queue does: sharing messages, and removing some out of their order.
over_the_stream_protocol!(
    a_closure_gets_every_message_in_order,
    a_stream_of_batches_gets_every_message_in_order,
    a_buffering_sink_is_flushed_and_may_answer_in_any_order,
    a_window_of_one_never_stalls,
    order_is_kept_through_retries,
    a_dropped_receipt_is_offered_again,
    only_the_failed_part_of_a_split_receipt_is_offered_again,
    a_message_waits_for_all_its_events,
    a_clean_stop_makes_no_duplicates,
);

// A host's channel has no next connection.
for_each_protocol!(a_late_receipt_acknowledges_nothing_on_the_next_connection);

fn a_closure_gets_every_message_in_order(protocol: Protocol) {
    assert_eq!(drain(protocol, json!({}), |stored| stored.sink()).numbers(), all(0..COUNT));
}

fn a_stream_of_batches_gets_every_message_in_order(protocol: Protocol) {
    let stored = drain(protocol, small_window(), |stored| {
        let (sink, mut batches) = sink::stream();
        runtime().spawn(async move {
            while let Some((_, receipt)) = batches.recv().await {
                stored.confirm(receipt);
            }
        });
        sink
    });
    assert_eq!(stored.numbers(), all(0..COUNT));
}

fn a_buffering_sink_is_flushed_and_may_answer_in_any_order(protocol: Protocol) {
    // Only the timer flushes the first, since its window is never half full.
    for settings in [json!({}), small_window(), json!({"max_in_flight_bytes": "8 KiB"})] {
        drain(protocol, settings, buffering);
    }
}

fn a_window_of_one_never_stalls(protocol: Protocol) {
    assert_eq!(drain(protocol, json!({"prefetch_count": 1}), buffering).numbers(), all(0..COUNT));
}

fn order_is_kept_through_retries(protocol: Protocol) {
    let stored = drain(protocol, small_window(), |stored| {
        let mut failures = vec![250, 101, 100, 100, 0];
        sink::from_fn(move |batch| {
            let fails = failures.pop_if(|n| batch.iter().any(|event| number(event) == *n));
            if fails.is_none() {
                stored.add(&batch);
            }
            async move { fails.map_or(Ok(()), |_| Err(Failure::Retry("not now".into()))) }
        })
    });
    assert_eq!(stored.numbers(), all(0..COUNT));
}

fn a_dropped_receipt_is_offered_again(protocol: Protocol) {
    drain(protocol, small_window(), |stored| {
        let mut drops = vec![299, 150, 0];
        answering(move |receipt| match drops.pop_if(|at| has(&receipt, |n| n == *at)) {
            Some(_) => drop(receipt),
            None => stored.confirm(receipt),
        })
    });
}

fn only_the_failed_part_of_a_split_receipt_is_offered_again(protocol: Protocol) {
    drain(protocol, json!({}), |stored| {
        let mut failed = HashSet::new();
        answering(move |receipt| {
            let mut fails = |n| n % 7 == 0 && failed.insert(n);
            for (fails, part) in receipt.split(|_, event| fails(number(event))) {
                if fails { part.retry("not now") } else { stored.confirm(part) }
            }
        })
    });
}

fn three_consumers_share_a_queue(protocol: Protocol) {
    let (queue, stored) = (Queue::quorum(), Stored::default());
    let settings = json!({"consumers": 3, "prefetch_count": 10});
    let host = Host::run(protocol.build(&queue, settings), buffering(stored.clone()));
    queue.wait_for_consumers(3);
    queue.publish_numbered(0..COUNT);
    stored.wait_for(COUNT as usize);
    host.stop();
    assert_eq!(stored.sorted_numbers(), all(0..COUNT));
    queue.assert_left(0);
}

fn a_message_waits_for_all_its_events(protocol: Protocol) {
    let (queue, withheld) = (protocol.queue(), Withheld::default());
    queue.publish([r#"[{"n":0},{"n":1}]"#, r#"[{"n":2},{"n":3}]"#, r#"[{"n":4},{"n":5}]"#]);
    let host = Host::run(protocol.build(&queue, json!({"on_refused": "stop"})), withheld.clone());
    let parts = withheld.take(6).into_iter().flat_map(|all| all.split(|_, event| number(event)));
    let (kept, others): (Vec<_>, Vec<_>) = parts.partition(|(n, _)| *n == 3);
    others.into_iter().for_each(|(_, part)| part.confirm());
    host.wait_until(|now| now.in_flight == 1);

    // Refusing the last event ends the run in order, so that the acknowledgements arrive.
    kept.into_iter().for_each(|(_, part)| part.refuse("no"));
    host.failure();
    // A stream's position also keeps what comes after the message.
    queue.assert_left(if queue.is_stream() { 2 } else { 1 });
    assert_eq!(queue.take_bodies()[0], br#"[{"n":2},{"n":3}]"#);
}

fn a_clean_stop_makes_no_duplicates(protocol: Protocol) {
    let quorum = (protocol != Protocol::STREAM).then(Queue::quorum);
    for queue in [protocol.queue()].into_iter().chain(quorum) {
        let stored = Stored::default();
        queue.publish_numbered(0..1000);
        for goal in [1, 300, 600, 1000] {
            let source = protocol.build(&queue, small_window());
            let host = Host::run(source, buffering(stored.clone()));
            stored.wait_for(goal);
            host.stop();
        }
        assert_eq!(stored.sorted_numbers(), all(0..1000));
        queue.assert_left(0);
    }
}

fn a_late_receipt_acknowledges_nothing_on_the_next_connection(protocol: Protocol) {
    let (queue, proxy, withheld) = (Queue::classic(), Proxy::start(), Withheld::default());
    queue.publish_numbered(0..5);
    let settings = json!({"connection_string": proxy.url()});
    let host = Host::run(protocol.build(&queue, settings), withheld.clone());
    let late = withheld.take(5);
    proxy.cut();
    host.wait_until(|now| !now.is_ready);

    // Other messages now get the same tags.
    assert_eq!(left_in(&queue, 5), all(0..5));
    queue.publish_numbered(5..10);
    late.into_iter().for_each(Receipt::confirm);
    let unanswered = withheld.take(5);
    drop((host, unanswered));
    assert_eq!(left_in(&queue, 5), all(5..10));
}
