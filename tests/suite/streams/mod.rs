//! RabbitMQ streams: where a source starts, and where it resumes.

#[cfg(feature = "amqp10")]
mod groups;
mod identity;
mod positions;
#[cfg(feature = "amqp10")]
mod protocol;
mod ranges;

use std::{ops::Range, path::Path};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{
    Launch, Message, Process, Protocol, Queue, broker_url, for_each_protocol,
    for_each_stream_protocol, merged, pipeline, unique_name, wait_for,
};

for_each_stream_protocol!(
    each_form_of_offset_sets_the_start,
    a_time_sets_the_start,
    a_restart_resumes_after_the_last_confirmed_message,
    a_reconnect_resumes_after_the_last_confirmed_message,
    a_gap_before_the_first_delivery_loses_nothing,
    a_stream_that_was_missing_is_read_from_its_start,
    a_stream_made_anew_while_stopped_is_read_from_its_start,
    a_stream_that_was_missing_in_an_earlier_run_is_read_from_its_start,
    a_stream_that_the_source_declares_again_is_read_from_its_start,
    several_consumers_are_refused,
);

for_each_protocol!(a_header_cannot_pose_as_the_offset);

fn launch(source: Value, data_dir: &Path) -> Launch {
    Launch::run(merged(pipeline(source), json!({"data_dir": data_dir})))
}

/// Starts a process, and waits until it has subscribed.
fn follow(source: Value, data_dir: &Path) -> Process {
    let process = launch(source, data_dir).start();
    process.wait_for_log("consuming");
    process
}

fn from(offset: impl Into<Value>) -> Value {
    json!({"stream": {"offset": offset.into()}})
}

/// Starts at the first message, with what a source needs to declare and bind.
fn declaring(protocol: Protocol) -> Value {
    let amqp_url = (protocol == Protocol::STREAM).then(broker_url);
    json!({"stream": {"offset": "first", "amqp_connection_string": amqp_url}})
}

/// Stops the process once it has exactly these messages, each with its number as the offset.
#[track_caller]
fn assert_reads(mut process: Process, numbers: Range<u64>) {
    process.wait_for_numbers(numbers.clone());
    process.stop();
    let offsets = process.events().into_iter().map(|event| event["offset"].as_u64().unwrap());
    assert_eq!(process.numbers(), Vec::from_iter(numbers));
    assert_eq!(process.numbers(), Vec::from_iter(offsets));
}

/// The broker finds a time in a stream only to the second.
fn next_second() -> Timestamp {
    let next = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
    wait_for("the next second", || Timestamp::now() > next + SignedDuration::from_millis(5));
    next
}

fn each_form_of_offset_sets_the_start(protocol: Protocol) {
    let stream = Queue::stream();
    stream.publish_numbered(0..9);
    stream.publish_numbered(9..10);
    let data_dirs = [(); 5].map(|()| tempdir().unwrap());
    let cases =
        [(from("first"), 0), (from(4), 4), (from("last"), 9), (from("next"), 10), (json!({}), 0)];
    let start = |((settings, first), data_dir): (_, &tempfile::TempDir)| {
        (follow(protocol.source(&stream, settings), data_dir.path()), first)
    };
    let processes: Vec<_> = cases.into_iter().zip(&data_dirs).map(start).collect();
    stream.publish_numbered(10..12);
    processes.into_iter().for_each(|(process, first)| assert_reads(process, first..12));
}

fn a_time_sets_the_start(protocol: Protocol) {
    let stream = Queue::stream();
    stream.publish_numbered(0..5);
    let time = next_second();
    stream.publish_numbered(5..10);
    assert_reads(Process::run(protocol.source(&stream, from(time.to_string()))), 5..10);
    assert_reads(Process::run(protocol.source(&stream, from("2020-01-01"))), 0..10);
}

fn a_restart_resumes_after_the_last_confirmed_message(protocol: Protocol) {
    for (settings, first) in [(from(4), 4), (from("next"), 0)] {
        let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
        let source = protocol.source(&stream, settings);
        let process = follow(source.clone(), data_dir.path());
        stream.publish_numbered(0..10);
        assert_reads(process, first..10);
        stream.publish_numbered(10..15);
        assert_reads(follow(source, data_dir.path()), 10..15);
    }
}

fn a_reconnect_resumes_after_the_last_confirmed_message(protocol: Protocol) {
    for settings in [from("first"), json!({})] {
        let (stream, proxy, data_dir) = (Queue::stream(), protocol.proxy(), tempdir().unwrap());
        let settings = merged(settings, json!({"connection_string": proxy.url()}));
        let process = follow(protocol.source(&stream, settings), data_dir.path());
        for start in [0, 300, 600] {
            stream.publish_numbered(start..start + 300);
            process.wait_for_numbers(start..start + 1);
            proxy.cut();
        }
        stream.publish_numbered(900..901);
        assert_reads(process, 0..901);
    }
}

fn a_gap_before_the_first_delivery_loses_nothing(protocol: Protocol) {
    for settings in [json!({}), from("next"), from("last"), from("2099-01-01")] {
        let (stream, proxy) = (Queue::stream(), protocol.proxy());
        let source = merged(settings, json!({"connection_string": proxy.url()}));
        let source = protocol.source(&stream, source);
        let data_dirs = [(); 2].map(|()| tempdir().unwrap());
        follow(source.clone(), data_dirs[0].path()).stop();
        let reconnecting = follow(source.clone(), data_dirs[1].path());
        proxy.refuse();
        proxy.cut();
        stream.publish_numbered(0..5);
        stream.publish_numbered(5..10);
        proxy.forward();
        assert_reads(reconnecting, 0..10);
        assert_reads(follow(source, data_dirs[0].path()), 0..10);
    }
}

fn a_stream_that_was_missing_is_read_from_its_start(protocol: Protocol) {
    let (stream, proxy, data_dir) = (Queue::stream(), protocol.proxy(), tempdir().unwrap());
    let source =
        protocol.source(&stream, merged(from("next"), json!({"connection_string": proxy.url()})));
    // The first round has no stored position, and the second has one past the new stream's end.
    for count in [10, 3] {
        stream.delete();
        let process = launch(source.clone(), data_dir.path()).start();
        process.wait_for_log("waiting for what is missing");
        proxy.refuse();
        stream.declare();
        stream.publish_numbered(0..count);
        proxy.forward();
        assert_reads(process, 0..count);
    }
}

fn a_stream_made_anew_while_stopped_is_read_from_its_start(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    for count in [10, 3] {
        stream.delete();
        stream.declare();
        stream.publish_numbered(0..count);
        assert_reads(follow(source.clone(), data_dir.path()), 0..count);
    }
}

fn a_stream_that_was_missing_in_an_earlier_run_is_read_from_its_start(protocol: Protocol) {
    let bound = json!({"bindings": [{"exchange": "amq.direct", "routing_key": unique_name()}]});
    for settings in [json!({}), bound] {
        let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
        let source = protocol.source(&stream, merged(settings, declaring(protocol)));
        stream.publish_numbered(0..5);
        assert_reads(follow(source.clone(), data_dir.path()), 0..5);
        stream.delete();
        let mut waiting = launch(source.clone(), data_dir.path()).start();
        waiting.wait_for_log("waiting for what is missing");
        waiting.stop();
        stream.declare();
        stream.publish_numbered(0..10);
        assert_reads(follow(source, data_dir.path()), 0..10);
    }
}

fn a_stream_that_the_source_declares_again_is_read_from_its_start(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let declare = json!({"declare": {"queue": {"arguments": {"x-queue-type": "stream"}}}});
    let source = protocol.source(&stream, merged(declare, declaring(protocol)));
    stream.publish_numbered(0..5);
    assert_reads(follow(source.clone(), data_dir.path()), 0..5);
    stream.delete();
    let process = launch(source, data_dir.path()).start();
    wait_for("the new stream", || stream.client.status(&stream.name).is_some());
    stream.client.bind(&stream.name, &stream.name, "");
    stream.publish_numbered(0..10);
    assert_reads(process, 0..10);
}

fn a_header_cannot_pose_as_the_offset(protocol: Protocol) {
    for (queue, settings, offset) in
        [(Queue::classic(), json!({}), 1), (Queue::stream(), from("first"), 0)]
    {
        queue.publish([Message::numbered(0, 0).headers(json!({"x-stream-offset": 99}))]);
        let data_dir = tempdir().unwrap();
        let mut process = follow(protocol.source(&queue, settings), data_dir.path());
        assert_eq!(process.wait_for_events(1)[0]["offset"], offset);
        process.stop();
        assert_eq!(data_dir.path().join("streams").exists(), queue.is_stream());
    }
}

fn several_consumers_are_refused(protocol: Protocol) {
    let stream = Queue::stream();
    for settings in [from("first"), json!({})] {
        let source = protocol.source(&stream, merged(settings, json!({"consumers": 2})));
        assert!(Process::run(source).failure().contains("set `consumers: 1`"));
    }
}

#[test]
fn the_stream_setting_on_another_kind_of_queue_is_an_error() {
    let queue = Queue::classic();
    assert!(Process::run(queue.source(from("first"))).failure().contains("is no stream"));
}
