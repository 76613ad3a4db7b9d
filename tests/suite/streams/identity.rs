//! A stream's reader never skips a message in silence, and never starts over without evidence.

use std::{fs, thread, time::Duration};

use super::{positions::position_file, *};
use crate::support::broker_log;

for_each_stream_protocol!(
    a_new_stream_that_has_outgrown_the_position_is_read_from_its_start,
    a_new_stream_that_is_still_empty_is_read_from_its_start,
    a_new_stream_is_recognised_by_a_source_that_has_only_waited,
    next_is_stored_as_a_number,
    a_pause_of_the_network_keeps_the_position,
    messages_that_retention_removed_are_counted,
    the_records_of_stored_offsets_do_not_count_as_removed,
    an_offset_past_the_end_is_reported,
    a_version_1_position_resumes_where_it_was,
);

for_each_protocol!(finding_a_queues_type_leaves_no_error_in_the_brokers_log);

fn make_anew(stream: &Queue) {
    stream.delete();
    stream.declare();
}

#[track_caller]
fn assert_numbers(mut process: Process, numbers: Range<u64>) -> String {
    process.wait_for_numbers(numbers.clone());
    process.stop();
    assert_eq!(process.numbers(), Vec::from_iter(numbers));
    process.log()
}

fn a_new_stream_that_has_outgrown_the_position_is_read_from_its_start(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    stream.publish_numbered(0..100);
    assert_reads(follow(source.clone(), data_dir.path()), 0..100);
    make_anew(&stream);
    stream.publish_numbered(500..650);
    let log = assert_numbers(follow(source, data_dir.path()), 500..650);
    assert!(log.contains("this is another stream"));
}

fn a_new_stream_that_is_still_empty_is_read_from_its_start(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    stream.publish_numbered(0..10);
    assert_reads(follow(source.clone(), data_dir.path()), 0..10);
    make_anew(&stream);
    let process = follow(source, data_dir.path());
    stream.publish_numbered(0..20);
    assert_reads(process, 0..20);
}

fn a_new_stream_is_recognised_by_a_source_that_has_only_waited(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, json!({}));
    stream.publish_numbered(0..10);
    follow(source.clone(), data_dir.path()).stop();
    make_anew(&stream);
    stream.publish_numbered(500..520);
    assert_numbers(follow(source, data_dir.path()), 500..520);
}

/// So the host's clock has no say in where a restart resumes.
fn next_is_stored_as_a_number(protocol: Protocol) {
    for count in [0, 700] {
        let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
        let source = protocol.source(&stream, from("next"));
        stream.publish_numbered(0..count);
        follow(source.clone(), data_dir.path()).stop();
        let stored: Value =
            serde_json::from_slice(&fs::read(position_file(data_dir.path())).unwrap()).unwrap();
        assert_eq!(stored["next_offset"], count);
        stream.publish_numbered(count..count + 3);
        assert_reads(follow(source, data_dir.path()), count..count + 3);
    }
}

fn a_pause_of_the_network_keeps_the_position(protocol: Protocol) {
    let (stream, proxy, data_dir) = (Queue::stream(), protocol.proxy(), tempdir().unwrap());
    let url = format!("{}?timeout=4", proxy.url());
    let source = protocol.source(&stream, merged(from("first"), json!({"connection_string": url})));
    stream.publish_padded(0..9, 0);
    stream.publish([Message::numbered(9, 0).key("the-last-one")]);
    assert_reads(follow(source.clone(), data_dir.path()), 0..10);
    proxy.delay("the-last-one", Duration::from_secs(3));
    let process = follow(source, data_dir.path());
    stream.publish_numbered(10..12);
    assert_reads(process, 10..12);
}

fn messages_that_retention_removed_are_counted(protocol: Protocol) {
    let (stream, data_dir) = (Queue::small_stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    stream.publish_numbered(0..10);
    assert_reads(follow(source.clone(), data_dir.path()), 0..10);
    let end = stream.outgrow_retention(10);
    let mut process = follow(source, data_dir.path());
    process.wait_for_numbers(end - 1..end);
    process.stop();
    // The broker's own records take up offsets too, and one may be left before the first message.
    let removed = process.events()[0]["offset"].as_u64().unwrap() - 10;
    let removed = (removed - 1..=removed)
        .find(|count| process.log().contains(&format!("up to {count} messages")));
    let removed = removed.expect("a warning with the count");
    assert!(removed >= process.numbers()[0] - 10 && process.numbers()[0] > 10);
    assert!(process.log().contains(&format!("removed={removed}")));
}

fn the_records_of_stored_offsets_do_not_count_as_removed(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    for start in [0, 5] {
        stream.publish_numbered(start..start + 5);
        stream.stream_client().store_offset("another-reader", 1).unwrap();
        let log = assert_numbers(follow(source.clone(), data_dir.path()), start..start + 5);
        assert!(!log.contains("removed") && !log.contains("another stream"));
    }
}

fn an_offset_past_the_end_is_reported(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    stream.publish_numbered(0..5);
    let [at_end, past_end] = [5, 8].map(|offset| protocol.source(&stream, from(offset)));
    let (at_end, past_end) = (Process::run(at_end), follow(past_end, data_dir.path()));
    at_end.wait_for_log("consuming");
    assert!(past_end.log().contains("`stream.offset` is 8, past the stream's end at 5"));
    assert!(!at_end.log().contains("WARN"));
    stream.publish_numbered(5..10);
    assert_reads(past_end, 8..10);
}

/// The file was written by the first release.
#[test]
fn a_released_position_file_resumes_where_it_was() {
    const NAME: &str = "in-position_format_1-260897527ff2bfc0.json";
    let (stream, data_dir) = (Queue::named_stream("position-format-1"), tempdir().unwrap());
    let folder = data_dir.path().join("streams");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(NAME), include_str!("in-position_format_1-260897527ff2bfc0.json"))
        .unwrap();
    stream.publish_numbered(0..10);
    assert_reads(follow(stream.source(from("first")), data_dir.path()), 7..10);
    stream.publish_numbered(10..12);
    assert_reads(follow(stream.source(from("first")), data_dir.path()), 10..12);
}

fn a_version_1_position_resumes_where_it_was(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("next"));
    follow(source.clone(), data_dir.path()).stop();
    stream.publish_numbered(0..5);
    let time = next_second();
    stream.publish_numbered(5..10);
    let key = json!({"version": 1, "source": "in", "virtual_host": "/", "stream": stream.name});
    for (position, first) in [(json!({"next_offset": 3}), 3), (json!({"waiting_since": time}), 5)] {
        fs::write(position_file(data_dir.path()), merged(key.clone(), position).to_string())
            .unwrap();
        assert_reads(follow(source.clone(), data_dir.path()), first..10);
    }
}

#[test]
#[cfg(feature = "amqp10")]
fn a_position_holds_when_the_protocol_changes() {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let protocols = [
        Protocol::AMQP_091,
        Protocol::STREAM,
        Protocol::AMQP_10,
        Protocol::STREAM,
        Protocol::AMQP_091,
    ];
    for (n, protocol) in (0..).zip(protocols) {
        let described = |properties: lapin::BasicProperties| {
            properties.with_message_id("id".into()).with_timestamp(1_700_000_000)
        };
        stream.publish([Message::numbered(n, 0).with(described)]);
        assert_reads(follow(protocol.source(&stream, from("first")), data_dir.path()), n..n + 1);
    }
}

fn finding_a_queues_type_leaves_no_error_in_the_brokers_log(protocol: Protocol) {
    for queue in [Queue::classic(), Queue::quorum(), Queue::stream(), Queue::auto_delete()] {
        let data_dir = tempdir().unwrap();
        let mut process = follow(protocol.source(&queue, json!({})), data_dir.path());
        queue.publish_numbered(0..1);
        process.wait_for_numbers(0..1);
        process.stop();
        assert_eq!(data_dir.path().join("streams").exists(), queue.is_stream());
        // The broker writes its log a moment later.
        thread::sleep(Duration::from_millis(200));
        let log = broker_log();
        let is_refusal =
            |line: &&str| line.contains(&queue.name) && line.contains("x-stream-offset");
        assert_eq!(log.lines().find(is_refusal), None);
    }
}
