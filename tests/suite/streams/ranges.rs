//! `run --from X --to Y`.

use super::*;

for_each_stream_protocol!(
    a_range_of_offsets_is_read_with_both_ends_and_stores_nothing,
    a_range_of_times_or_ages_is_read,
    a_range_ignores_the_stored_position,
    a_range_ends_although_its_last_offset_is_no_message,
    a_range_of_a_missing_stream_fails,
);

#[track_caller]
fn read(source: &Value, data_dir: &Path, flags: &str) -> Vec<u64> {
    let mut process = launch(source.clone(), data_dir).args(flags.split(' ')).start();
    assert!(process.wait().success(), "{flags}");
    process.numbers()
}

fn a_range_of_offsets_is_read_with_both_ends_and_stores_nothing(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, json!({}));
    assert_eq!(read(&source, data_dir.path(), "--from 0"), [0; 0]);
    stream.publish_numbered(0..2500);
    for (flags, numbers) in [
        ("--from 20 --to 29", 20..30),
        ("--from 7 --to 7", 7..8),
        ("--to 2", 0..3),
        ("--from 100", 100..2500),
        ("--from 2498 --to 9999", 2498..2500),
        ("--from 2500", 0..0),
    ] {
        assert_eq!(read(&source, data_dir.path(), flags), Vec::from_iter(numbers), "{flags}");
    }
    assert!(!data_dir.path().join("streams").exists());
}

fn a_range_of_times_or_ages_is_read(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, json!({}));
    stream.publish_numbered(0..5);
    let from = next_second();
    stream.publish_numbered(5..10);
    let to = next_second() - SignedDuration::from_millis(1);
    stream.publish_numbered(10..15);
    for (flags, numbers) in [
        (format!("--from {from} --to {to}"), 5..10),
        ("--from 1h --to 2099-01-01".into(), 0..15),
        ("--to 1h".into(), 0..0),
    ] {
        assert_eq!(read(&source, data_dir.path(), &flags), Vec::from_iter(numbers), "{flags}");
    }
}

fn a_range_ignores_the_stored_position(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    stream.publish_numbered(0..5);
    let running = follow(source.clone(), data_dir.path());
    running.wait_for_numbers(0..5);
    assert_eq!(read(&source, data_dir.path(), "--to 1"), [0, 1]);
    assert_reads(running, 0..5);
    stream.publish_numbered(5..6);
    assert_reads(follow(source, data_dir.path()), 5..6);
}

fn a_range_ends_although_its_last_offset_is_no_message(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let source = protocol.source(&stream, json!({}));
    for numbers in [0..3, 3..5] {
        stream.publish_numbered(numbers);
        stream.stream_client().store_offset("another-reader", 1).unwrap();
    }
    assert_eq!(read(&source, data_dir.path(), "--to 3"), [0, 1, 2]);
    assert_eq!(read(&source, data_dir.path(), "--from 3"), [3, 4]);

    let (time, mut client) = (next_second(), stream.stream_client());
    (0..20).for_each(|offset| client.store_offset("another-reader", offset).unwrap());
    stream.publish_numbered(5..6);
    assert_eq!(read(&source, data_dir.path(), &format!("--from {time}")), [5]);
}

fn a_range_of_a_missing_stream_fails(protocol: Protocol) {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    stream.delete();
    let launch = launch(protocol.source(&stream, json!({})), data_dir.path());
    assert!(launch.args(["--from", "0"]).start().failure().contains(&stream.name));
}

#[test]
fn a_wrong_range_is_an_error_and_takes_nothing() {
    let (queue, data_dir) = (Queue::classic(), tempdir().unwrap());
    queue.publish_numbered(0..1);
    for (flags, cause) in [
        ("--from 0", "a range is asked for, but the queue"),
        ("--from 5 --to 4", "`--from` is after `--to`"),
        ("--to soon", "or an age such as `1h`"),
    ] {
        let launch = launch(queue.source(json!({})), data_dir.path()).args(flags.split(' '));
        assert!(launch.start().failure().contains(cause), "{flags}");
    }
    assert!(!queue.client.take_all(&queue.name)[0].redelivered);
}

#[test]
fn a_range_leaves_the_status_port_to_the_running_pipeline() {
    let (stream, taken) = (Queue::stream(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    stream.publish_numbered(0..3);
    let status = json!({"status": {"listen": taken.local_addr().unwrap()}});
    let launch = Launch::run(merged(pipeline(stream.source(json!({}))), status));
    let mut process = launch.args(["--from", "1"]).start();
    assert!(process.wait().success());
    assert_eq!(process.numbers(), [1, 2]);
}

#[test]
fn a_range_through_a_bloom_filter_is_refused() {
    let stream = Queue::stream();
    let filtered = stream.source(json!({"consumer_arguments": {"x-stream-filter": "eu"}}));
    let log = Launch::run(pipeline(filtered)).args(["--from", "0"]).start().failure();
    assert!(log.contains("x-stream-filter") && log.contains("cannot be read through a filter"));
}
