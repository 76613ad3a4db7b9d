//! Groups, whose position the broker keeps, and super streams.

use std::collections::BTreeSet;

use super::*;
use crate::support::{Client, Host, Stored, Withheld, number, source, table};

const ACTIVE: &str = "this member of the group is active";

fn member(stream: &Queue, offset: &str) -> Value {
    Protocol::STREAM.source(stream, json!({"stream": {"group": "g", "offset": offset}}))
}

fn start(source: Value, awaited: &str) -> Process {
    let process = Process::run(source);
    process.wait_for_log(awaited);
    process
}

#[test]
fn a_standby_takes_over_after_the_last_confirmed_message_and_needs_no_disk() {
    let stream = Queue::stream();
    stream.publish_numbered(0..10);
    let mut first = start(member(&stream, "first"), ACTIVE);
    let [mut second, mut third] = [(); 2].map(|()| start(member(&stream, "first"), "consuming"));
    first.wait_for_numbers(0..10);
    first.stop();
    stream.publish_numbered(10..20);
    second.wait_for_numbers(10..20);
    let last = second.events()[9]["offset"].as_u64();
    wait_for("the stored offset", || stream.stream_client().stored_offset("g") == last);
    second.kill();
    stream.publish_numbered(20..30);
    third.wait_for_numbers(20..30);
    third.stop();
    for (process, start) in [(first, 0), (second, 10), (third, 20)] {
        assert_eq!(process.numbers(), Vec::from_iter(start..start + 10));
        assert!(!process.folder.path().join("data").exists());
    }
}

#[test]
fn a_group_that_starts_at_next_loses_nothing_during_a_restart() {
    for count in [0, 5] {
        let stream = Queue::stream();
        stream.publish_numbered(0..count);
        start(member(&stream, "next"), ACTIVE).kill();
        stream.publish_numbered(5..10);
        let process = Process::run(member(&stream, "next"));
        process.wait_for_numbers(5..10);
        assert_eq!(process.numbers(), Vec::from_iter(5..10));
    }
}

#[test]
fn a_running_member_reads_a_stream_made_anew_from_its_start() {
    let (stream, proxy) = (Queue::stream(), Protocol::STREAM.proxy());
    let source = merged(member(&stream, "next"), json!({"connection_string": proxy.url()}));
    let process = start(source, ACTIVE);
    proxy.refuse();
    proxy.cut();
    stream.delete();
    stream.declare();
    stream.publish_numbered(0..5);
    proxy.forward();
    process.wait_for_numbers(0..5);
    assert!(process.log().contains("the stream is new"));
}

#[test]
fn a_groups_position_outlasts_retention() {
    let stream = Queue::small_stream();
    let mut process = start(member(&stream, "next"), ACTIVE);
    stream.publish_numbered(0..10);
    process.wait_for_numbers(0..10);
    process.stop();
    let end = stream.outgrow_retention(10);
    let process = Process::run(member(&stream, "next"));
    process.wait_for_numbers(end - 1..end);
    process.wait_for_log("retention removed");
}

/// An exchange with a stream bound for each partition, as `rabbitmq-streams add_super_stream` makes it.
struct SuperStream {
    name: String,
    client: Client,
    partitions: [Queue; 4],
}

impl SuperStream {
    fn new() -> Self {
        let (name, client, partitions) =
            (unique_name(), Client::connect(), [(); 4].map(|()| Queue::stream()));
        client.declare_exchange(&name, "direct");
        for (index, partition) in partitions.iter().enumerate() {
            let order = table(&json!({"x-stream-partition-order": index}));
            let (queue, exchange, key) =
                (partition.name.as_str().into(), name.as_str().into(), index.to_string().into());
            let bind = client.channel.queue_bind(queue, exchange, key, Default::default(), order);
            crate::support::block_on(bind).unwrap();
        }
        Self { name, client, partitions }
    }

    /// Message `n` goes to partition `n % 4`.
    fn publish(&self, numbers: Range<u64>) {
        self.client.publish(
            &self.name,
            numbers.map(|n| Message::numbered(n, 0).key(&(n % 4).to_string())),
        );
    }

    fn source(&self, group: Option<&str>) -> Value {
        let stream = json!({"super_stream": true, "offset": "first"});
        let stream = merged(stream, group.map_or(json!({}), |group| json!({"group": group})));
        Protocol::STREAM.source(&self.partitions[0], json!({"queue": self.name, "stream": stream}))
    }
}

impl Drop for SuperStream {
    fn drop(&mut self) {
        self.client.clean_up(&self.name);
    }
}

fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers
}

#[test]
fn one_process_reads_every_partition_in_order_and_resumes_each() {
    let (stream, data_dir) = (SuperStream::new(), tempdir().unwrap());
    for numbers in [0..200, 200..240] {
        stream.publish(numbers.clone());
        let mut process = launch(stream.source(None), data_dir.path()).start();
        process.wait_for_numbers(numbers.clone());
        process.stop();
        for (index, partition) in (0..).zip(&stream.partitions) {
            let events =
                process.events().into_iter().filter(|event| event["partition"] == partition.name);
            let read = Vec::from_iter(events.map(|event| event["n"].as_u64().unwrap()));
            assert_eq!(read, Vec::from_iter(numbers.clone().filter(|n| n % 4 == index)));
        }
    }
    let mut range = launch(stream.source(Some("g")), data_dir.path())
        .args(["--from", "1", "--to", "2"])
        .start();
    assert!(range.wait().success());
    assert_eq!(sorted(range.numbers()), Vec::from_iter(4..12));
}

#[test]
fn a_group_shares_the_partitions_and_hands_one_over_only_once_it_is_confirmed() {
    let (stream, withheld, stored) = (SuperStream::new(), Withheld::default(), Stored::default());
    stream.publish(0..40);
    let first = Host::run(source(stream.source(Some("g"))), withheld.clone());
    let receipts = withheld.take(40);
    let second = Host::run(source(stream.source(Some("g"))), stored.sink());
    second.wait_until_ready();
    std::thread::sleep(std::time::Duration::from_millis(500));
    stream.publish(40..80);
    let mut receipts = Vec::from_iter(receipts.into_iter().chain(withheld.take(20)));
    assert_eq!(stored.count(), 0);

    let kept = Vec::from_iter(receipts.iter().flat_map(|receipt| receipt.events()).map(number));
    receipts.drain(..).for_each(|receipt| receipt.confirm());
    stored.wait_for(20);
    second.stop();
    drop(first);
    assert_eq!(sorted([kept, stored.numbers()].concat()), Vec::from_iter(0..80));
    let events = stored.events();
    let partitions =
        BTreeSet::from_iter(events.iter().map(|event| event.metadata().partition().unwrap()));
    assert_eq!(partitions.len(), 2);
}
