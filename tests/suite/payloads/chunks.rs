//! GELF messages whose chunks are separate AMQP messages.

use std::{thread, time::Duration};

use amqp_source::sink::Receipt;

use super::{wire::*, *};
use crate::support::{
    Host, Launch, Process, Protocol, Stored, Withheld, for_each_protocol, pipeline, source,
};

for_each_protocol!(chunks_stay_with_the_broker_until_their_event_is_confirmed);

fn chunked(options: Value) -> Value {
    framed("gelf", "chunked_gelf", options)
}

#[test]
fn chunks_join_in_any_order_interleaved_and_repeated() {
    let (a, b) = (gelf_chunks(1, gelf("plain"), 3), gelf_chunks(2, gzip(gelf("packed")), 2));
    check(
        chunked(json!({})),
        [&a[1], &b[1], &a[2], &a[2], &b[0], &a[0]],
        texts(["packed", "plain"]),
    );
}

#[test]
fn the_most_chunks_join_through_a_window_of_one() {
    let long = "w".repeat(9000);
    let settings = merged(chunked(json!({})), json!({"prefetch_count": 1}));
    check(settings, gelf_chunks(1, gelf(&long), 128), texts([long]));
}

#[test]
fn a_chunk_that_waits_too_long_is_kept() {
    let chunk = &gelf_chunks(1, gzip(gelf("lost")), 2)[0];
    let want = json!([{"decode_error": ANY, "raw_base64": base64(chunk)}]);
    check(chunked(json!({"timeout_secs": 0.2})), [chunk], want);
}

#[test]
fn more_groups_than_the_budget_give_up_the_oldest_and_never_stall() {
    let queue = Queue::quorum();
    queue.publish((0..1000).map(|id| gelf_chunks(id, gelf("half"), 2).remove(0)));
    queue.publish([&gelf_chunks(999, gelf("half"), 2)[1]]);
    let settings = merged(chunked(json!({"timeout_secs": 600})), json!({"prefetch_count": 1}));
    let mut process = Process::run(queue.source(settings));
    process.wait_for_lines(101);
    process.stop();
    let mut want = vec![json!({"decode_error": ANY}); 100];
    want.push(json!({"message": "half"}));
    assert_events(&process.events(), &want);
    queue.assert_left(899);
}

fn chunks_stay_with_the_broker_until_their_event_is_confirmed(protocol: Protocol) {
    let (queue, withheld) = (Queue::classic(), Withheld::default());
    queue.publish(gelf_chunks(1, gelf("whole"), 3));
    let source =
        source(protocol.source(&queue, merged(chunked(json!({})), json!({"on_refused": "stop"}))));
    let host = Host::run(source.clone(), withheld.clone());
    withheld.take(1).into_iter().for_each(|receipt| receipt.refuse("no"));
    host.failure();
    queue.assert_left(3);

    let host = Host::run(source, withheld.clone());
    withheld.take(1).into_iter().for_each(Receipt::confirm);
    host.stop();
    queue.assert_left(0);
}

#[test]
fn the_timeout_does_not_run_while_the_sink_is_the_reason_for_waiting() {
    let (queue, withheld, stored) = (Queue::classic(), Withheld::default(), Stored::default());
    let chunks = gelf_chunks(1, gelf("joined"), 2);
    // The budget and the window come to 129, so the second chunk has to wait for the sink.
    queue.publish([&chunks[0]]);
    queue.publish(vec![gelf("whole"); 128]);
    queue.publish([&chunks[1]]);
    let settings = chunked(json!({"timeout_secs": 1, "pending_messages_limit": 1}));
    let settings = merged(settings, json!({"prefetch_count": 1}));
    let host = Host::run(source(queue.source(settings)), withheld.clone());
    let receipts = withheld.take(128);
    thread::sleep(Duration::from_millis(1200));
    assert_eq!(queue.ready(), 1);
    receipts.into_iter().for_each(Receipt::confirm);
    withheld.take(1).into_iter().for_each(|receipt| stored.confirm(receipt));
    host.stop();
    assert_eq!(stored.events()[0].as_log().unwrap().get("message"), Some(&"joined".into()));
    queue.assert_left(0);
}

#[test]
fn a_chunk_is_given_up_while_a_backlog_passes_it() {
    let (queue, withheld) = (Queue::classic(), Withheld::default());
    queue.publish([&gelf_chunks(1, gelf("half"), 2)[0]]);
    queue.publish(vec![gelf("whole"); 5000]);
    let settings = chunked(json!({"timeout_secs": 0.3, "pending_messages_limit": 1}));
    let settings = merged(settings, json!({"prefetch_count": 1}));
    let host = Host::run(source(queue.source(settings)), withheld.clone());
    // The window is nearly always full, so the source hardly waits for the broker.
    for _ in 0..8 {
        let receipts = withheld.take(128);
        thread::sleep(Duration::from_millis(150));
        receipts.into_iter().for_each(Receipt::confirm);
    }
    assert_eq!(host.snapshot().undecodable, 1);
}

#[test]
fn chunks_that_wait_do_not_keep_the_buffers_that_they_came_in() {
    let (queue, large) = (Queue::classic(), gelf(&"w".repeat(120_000)));
    for id in 0..600 {
        queue.publish([&gelf_chunks(id, gelf("half"), 2)[0][..], large.as_ref(), large.as_ref()]);
    }
    let settings = chunked(json!({"timeout_secs": 600}));
    let mut pipeline =
        pipeline(queue.source(merged(settings, json!({"max_in_flight_bytes": "4 MiB"}))));
    pipeline["sinks"]["out"]["type"] = json!("blackhole");
    let process = Launch::run(pipeline).start();
    queue.wait_for_ready(0);
    assert!(process.peak_mib() < 80, "{} MiB", process.peak_mib());
}

#[test]
fn several_consumers_are_refused() {
    let settings = merged(chunked(json!({})), json!({"consumers": 2}));
    assert!(Process::run(Queue::classic().source(settings)).failure().contains("`consumers: 1`"));
}
