//! SIGHUP has `run` read its file again.

use std::{fs, thread};

use amqp_source::Pipeline;

use super::*;
use crate::support::{Host, Launch, Process, block_on, merged, pipeline, source, url_as, wait_for};

const RELOADED: &str = "the pipeline is reloaded";
const REFUSED: &str = "the old pipeline goes on";

fn start(pipeline: Value) -> Process {
    let process = Launch::run(pipeline).start();
    process.wait_for_log("consuming");
    process
}

/// Sends SIGHUP, and waits for the log to give one more `outcome`.
#[track_caller]
fn hang_up(process: &mut Process, outcome: &str) {
    let before = process.log().matches(outcome).count();
    process.signal("HUP");
    wait_for(outcome, || process.log().matches(outcome).count() > before);
}

#[track_caller]
fn reload(process: &mut Process, pipeline: Value, outcome: &str) {
    let folder = process.folder.path();
    let pipeline = merged(json!({"data_dir": folder.join("data")}), pipeline);
    fs::write(folder.join("pipeline.yaml"), pipeline.to_string()).unwrap();
    hang_up(process, outcome);
}

/// Reloads while messages flow: three times with success, and once to be refused by the broker.
fn loses_and_repeats_nothing(queue: &Queue, source: Value) {
    let (mut process, is_done) = (start(pipeline(source.clone())), AtomicBool::new(false));
    let count = thread::scope(|scope| {
        let producer = scope.spawn(|| {
            let mut count = 0;
            // The limit ends a failing test.
            while !is_done.load(Relaxed) && count < 100_000 {
                queue.publish_numbered(count..count + 20);
                count += 20;
            }
            count
        });
        for prefetch in [10, 200, 50] {
            process.wait_for_lines(process.line_count() + 1);
            let changed = merged(source.clone(), json!({"prefetch_count": prefetch}));
            reload(&mut process, pipeline(changed), RELOADED);
        }
        let conflict = json!({"declare": {"queue": {"arguments": {"x-max-length": 1_000_000}}}});
        reload(&mut process, pipeline(merged(source.clone(), conflict)), REFUSED);
        process.wait_for_lines(process.line_count() + 1);
        is_done.store(true, Relaxed);
        producer.join().unwrap()
    });
    process.wait_for_numbers(0..count);
    process.stop();
    assert_eq!(process.numbers(), Vec::from_iter(0..count));
    assert!(process.log().contains(&format!("stopped messages={count} ")));
}

#[test]
fn a_queue_is_read_on() {
    let queue = Queue::quorum();
    loses_and_repeats_nothing(&queue, queue.source(json!({})));
    queue.assert_left(0);
}

#[test]
fn a_stream_is_read_on_from_its_position() {
    let stream = Queue::stream();
    loses_and_repeats_nothing(&stream, stream.source(json!({})));
}

#[test]
fn a_private_queue_is_handed_over() {
    let exchange = Queue::classic();
    loses_and_repeats_nothing(&exchange, bound_to(&[&exchange]));
}

#[test]
fn a_private_queue_follows_a_new_name_and_new_bindings() {
    let (old, new) = (Queue::classic(), Queue::classic());
    let mut process = start(pipeline(bound_to(&[&old])));
    let renamed = |exchange: &Queue| {
        let sinks = json!({"out": {"type": "stdout", "inputs": ["*"]}});
        json!({"sources": {"renamed": bound_to(&[exchange])}, "sinks": sinks})
    };
    reload(&mut process, renamed(&old), RELOADED);
    reload(&mut process, renamed(&new), RELOADED);
    old.publish_numbered(0..1);
    new.publish_numbered(1..2);
    process.wait_for_numbers(1..2);
    process.stop();
    assert_eq!(process.numbers(), [1]);

    let log = process.log();
    let names = log.split(" queue=").skip(1).filter_map(|rest| rest.split_whitespace().next());
    let names = Vec::from_iter(names);
    assert_eq!(names, [names[0]; 3]);
    assert!(old.client.status(names[0]).is_none());
}

#[test]
fn a_bad_file_is_reported_and_the_old_pipeline_goes_on() {
    let queue = Queue::classic();
    let with = |settings| pipeline(queue.source(settings));
    let unwritable = json!({"out": {"type": "file", "inputs": ["in"], "path": "pipeline.yaml/x"}});
    let mut process = start(with(json!({})));
    for (n, (bad, cause)) in (0..).zip([
        (with(json!({"qeue": "x"})), "did you mean `queue`"),
        (merged(with(json!({})), json!({"sinks": unwritable})), "cannot open"),
        (with(json!({"connection_string": url_as("guest", "wrong")})), "ACCESS_REFUSED"),
        (with(json!({"declare": {"queue": {"auto_delete": true}}})), "PRECONDITION_FAILED"),
        (merged(with(json!({})), json!({"data_dir": "elsewhere"})), "`data_dir` has changed"),
    ]) {
        reload(&mut process, bad, REFUSED);
        assert!(process.log().contains(cause), "{cause}");
        queue.publish_numbered(n..n + 1);
        process.wait_for_numbers(0..n + 1);
    }
    reload(&mut process, with(json!({})), RELOADED);
    process.stop();
    assert_eq!(process.numbers(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_reload_that_would_delete_a_queue_is_refused() {
    let queue = Queue::auto_delete();
    let declared = json!({"declare": {"queue": {"auto_delete": true}}});
    let mut process = start(pipeline(queue.source(declared.clone())));
    hang_up(&mut process, RELOADED);
    let changed = merged(declared, json!({"prefetch_count": 7}));
    reload(&mut process, pipeline(queue.source(changed)), "restart instead");
    queue.publish_numbered(0..1);
    process.wait_for_numbers(0..1);
    process.stop();
}

#[test]
fn a_reload_that_waits_for_a_queue_gives_way_to_the_next() {
    let queue = Queue::classic();
    let mut process = start(pipeline(queue.source(json!({}))));
    let mistyped = queue.source(json!({"queue": format!("{}-typo", queue.name)}));
    reload(&mut process, pipeline(mistyped), "waiting for what is missing");
    reload(&mut process, pipeline(queue.source(json!({}))), RELOADED);
    queue.publish_numbered(0..1);
    process.wait_for_numbers(0..1);
    process.stop();
}

#[test]
fn a_secret_is_read_from_its_file_again() {
    let queue = Queue::classic();
    let source = queue.source(json!({"connection_string": "${file:url}"}));
    let mut process = Launch::run(pipeline(source)).file("url", broker_url() + "\n").start();
    process.wait_for_log("consuming");
    fs::write(process.folder.path().join("url"), url_as("guest", "hush")).unwrap();
    hang_up(&mut process, "ACCESS_REFUSED");
    process.stop();
    assert!(!process.log().contains("hush"));
}

#[test]
fn a_dead_sink_is_replaced_and_its_private_queue_kept() {
    let (exchange, stored) = (Queue::classic(), Stored::default());
    let bound = || Pipeline::new().with_source(source(bound_to(&[&exchange])));
    let dead = bound().with_sink("dead", ["in"], down_until_set(&stored).0);
    let (control, monitor, host) = (dead.control(), dead.monitor(), Host::start(dead));
    host.wait_until_ready();
    exchange.publish_numbered(0..100);
    host.wait_until(|now| now.retries > 0);
    block_on(control.reload(bound().with_sink("out", ["in"], stored.sink()))).unwrap();
    stored.wait_for(100);
    host.stop();
    assert_eq!(stored.sorted_numbers(), Vec::from_iter(0..100));
    assert_eq!(Vec::from_iter(monitor.status().sinks.into_iter().map(|sink| sink.name)), ["out"]);
}

#[test]
fn reloads_in_an_outage_spend_no_delivery_and_the_new_sink_gets_what_waits() {
    let (queue, stored) = (Queue::quorum(), Stored::default());
    queue.publish_numbered(0..20);
    let unchanged = || Pipeline::new().with_source(source(queue.source(json!({}))));
    let down = || unchanged().with_sink("out", ["in"], down_until_set(&stored).0);
    let first = down();
    let (control, host) = (first.control(), Host::start(first));
    host.wait_until(|now| now.retries > 0);
    (0..25).for_each(|_| block_on(control.reload(down())).unwrap());
    block_on(control.reload(unchanged().with_sink("out", ["in"], stored.sink()))).unwrap();
    stored.wait_for(20);
    assert_eq!(host.snapshot().redeliveries, 0);
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..20));
    queue.assert_left(0);
}

#[test]
#[cfg(feature = "vrl")]
fn a_new_transform_takes_effect_on_the_same_consumer() {
    let queue = Queue::quorum();
    let marking = |mark: u8| {
        json!({
            "sources": {"in": queue.source(json!({}))},
            "transforms": {"mark": {"type": "remap", "inputs": ["in"], "source": format!(".mark = {mark}")}},
            "sinks": {"out": {"type": "stdout", "inputs": ["mark"]}},
        })
    };
    let mut process = start(marking(1));
    queue.publish_numbered(0..1);
    process.wait_for_lines(1);
    reload(&mut process, marking(2), RELOADED);
    queue.publish_numbered(1..2);
    let events = process.wait_for_events(2);
    process.stop();
    assert_eq!([&events[0]["mark"], &events[1]["mark"]], [1, 2]);
    assert_eq!(process.log().matches("consuming").count(), 1);
}
