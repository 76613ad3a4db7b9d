//! A backlog behind an output that nobody reads, and the window that follows the messages' size.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::*;
use crate::support::{
    Host, Launch, Message, Stored, for_each_protocol, pipeline, source, wait_for,
};

for_each_protocol!(
    small_messages_keep_under_48_mib,
    large_messages_keep_under_200_mib,
    messages_of_two_frames_keep_to_the_limit,
    a_change_of_window_keeps_the_order_and_the_queue,
);

/// Returns the peak memory while stalled, and checks that all comes out in order afterwards.
fn peak_mib(protocol: Protocol, count: u64, padding: usize, settings: Value) -> u64 {
    let queue = Queue::classic();
    // The text encoding writes only this short field, which keeps the test itself small.
    let body = |n| format!(r#"{{"message":"{n:01000}","pad":"{}"}}"#, "x".repeat(padding));
    (0..count).step_by(20).for_each(|start| queue.publish((start..start + 20).map(body)));
    let mut pipeline = pipeline(protocol.source(&queue, settings));
    pipeline["sinks"]["out"]["encoding"] = json!({"codec": "text"});
    let mut process = Launch::run(pipeline).stalled().start();
    queue.wait_for_consumers(1);

    // The source reads ahead only after half a second, so growth has ended after a whole one.
    let (mut state, mut since) = ((0, 0), Instant::now());
    wait_for("the memory to settle", || {
        thread::sleep(Duration::from_millis(100));
        let now = (process.peak_mib(), queue.ready());
        if now != state {
            (state, since) = (now, Instant::now());
        }
        since.elapsed() > Duration::from_secs(1)
    });
    process.read_output();
    process.wait_for_lines(count as usize);
    process.stop();
    assert!(process.lines().iter().map(|line| line.parse::<u64>().unwrap()).eq(0..count));
    queue.assert_left(0);
    state.0
}

fn small_messages_keep_under_48_mib(protocol: Protocol) {
    let peak = peak_mib(protocol, 6000, 10_000, json!({}));
    assert!(peak < 48, "{peak} MiB");
}

fn large_messages_keep_under_200_mib(protocol: Protocol) {
    let peak = peak_mib(protocol, 300, 1_000_000, json!({}));
    assert!(peak < 200, "{peak} MiB");
}

fn messages_of_two_frames_keep_to_the_limit(protocol: Protocol) {
    let peak = peak_mib(protocol, 600, 135_000, json!({"prefetch_count": 2000}));
    assert!(peak < 150, "{peak} MiB");
}

fn a_change_of_window_keeps_the_order_and_the_queue(protocol: Protocol) {
    const COUNT: u64 = 3000;
    for queue in [Queue::auto_delete(), Queue::quorum(), Queue::stream()] {
        let padding = |n| if n % 500 < 30 { 20_000 } else { 0 };
        queue.publish((0..COUNT).map(|n| Message::numbered(n, padding(n))));
        let mut settings = json!({"max_in_flight_bytes": "256 KiB"});
        if queue.is_stream() {
            settings["stream"] = json!({"offset": "first"});
        }
        let (data_dir, stored) = (tempfile::tempdir().unwrap(), Stored::default());
        let store = amqp_source::position::FileStore::new(data_dir.path());
        let source = source(protocol.source(&queue, settings)).with_position_store(store);
        let host = Host::run(source, stored.sink());
        stored.wait_for(COUNT as usize);
        let end = host.snapshot();
        host.stop();
        let numbers = stored.numbers();
        assert_eq!(numbers.windows(2).find(|pair| pair[0] + 1 != pair[1]), None);
        assert_eq!((end.redeliveries, end.reconnects), (0, 0));
    }
}
