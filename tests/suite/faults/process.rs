//! Signals, and an output that fails.

use super::*;
use crate::support::{Launch, Process, for_each_protocol, pipeline, wait_for};

for_each_protocol!(
    a_kill_in_mid_backlog_loses_nothing,
    a_signal_in_mid_backlog_repeats_nothing,
    a_second_signal_exits_at_once,
    a_closed_pipe_fails_the_run_and_loses_nothing,
    a_read_only_output_fails_the_run_and_loses_nothing,
);
#[cfg(target_os = "linux")]
for_each_protocol!(a_full_disk_fails_the_run_and_loses_nothing);

const BACKLOG: u64 = 2500;

/// A process that is in mid-backlog for certain, since its output is not read.
fn stalled_in_backlog(protocol: Protocol) -> (Queue, Process) {
    let queue = Queue::classic();
    queue.publish_padded(0..BACKLOG, 500);
    let source = protocol.source(&queue, json!({"prefetch_count": 1000}));
    let process = Launch::run(pipeline(source)).stalled().start();
    wait_for("deliveries", || u64::from(queue.ready()) <= BACKLOG - 500);
    (queue, process)
}

fn a_kill_in_mid_backlog_loses_nothing(protocol: Protocol) {
    let (queue, mut first) = stalled_in_backlog(protocol);
    first.read_output();
    first.wait_for_lines(500);
    first.kill();
    let written = first.numbers();
    assert_eq!(written, Vec::from_iter(0..written.len() as u64));
    let second = Process::run(protocol.source(&queue, json!({})));
    second.wait_for_numbers(written.len() as u64..BACKLOG);
}

fn a_signal_in_mid_backlog_repeats_nothing(protocol: Protocol) {
    for signal in ["TERM", "INT"] {
        let (queue, mut process) = stalled_in_backlog(protocol);
        process.signal(signal);
        process.wait_for_log("stopping");
        process.read_output();
        assert!(process.wait().success());
        let written = process.numbers();
        assert_eq!(written, Vec::from_iter(0..written.len() as u64));
        queue.assert_left(BACKLOG as u32 - written.len() as u32);
    }
}

fn a_second_signal_exits_at_once(protocol: Protocol) {
    let (queue, mut process) = stalled_in_backlog(protocol);
    process.signal("TERM");
    process.wait_for_log("stopping");
    process.signal("INT");
    assert_eq!(process.wait().code(), Some(130));
    process.read_output();
    process.wait();
    let unwritten = BACKLOG as u32 - process.line_count() as u32;
    wait_for("the unwritten messages", || queue.ready() >= unwritten);
}

fn a_closed_pipe_fails_the_run_and_loses_nothing(protocol: Protocol) {
    let (queue, (reader, writer)) = (Queue::classic(), std::io::pipe().unwrap());
    drop(reader);
    queue.publish_numbered(0..100);
    let launch = Launch::run(pipeline(protocol.source(&queue, json!({}))));
    assert!(launch.stdout(writer).start().failure().contains("Broken pipe"));
    queue.assert_left(100);
}

fn a_read_only_output_fails_the_run_and_loses_nothing(protocol: Protocol) {
    let (queue, read_only) = (Queue::classic(), std::fs::File::open("/dev/null").unwrap());
    queue.publish_numbered(0..10);
    let launch = Launch::run(pipeline(protocol.source(&queue, json!({}))));
    assert!(launch.stdout(read_only).start().failure().contains("Bad file descriptor"));
    queue.assert_left(10);
}

#[cfg(target_os = "linux")]
fn a_full_disk_fails_the_run_and_loses_nothing(protocol: Protocol) {
    let (queue, full) = (Queue::classic(), std::fs::File::create("/dev/full").unwrap());
    queue.publish_numbered(0..500);
    let launch = Launch::run(pipeline(protocol.source(&queue, json!({}))));
    assert!(launch.stdout(full).start().failure().contains("No space left"));
    queue.assert_left(500);
}
