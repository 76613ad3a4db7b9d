//! Groups, whose position the broker keeps, and super streams.

use std::collections::BTreeSet;

use super::*;
use crate::support::{Client, Host, Stored, Withheld, number, source, table};

const ACTIVE: &str = "this member of the group is active";

fn member(stream: &Queue, offset: &str) -> Value {
    Protocol::STREAM.source(stream, json!({"stream": {"group": "g", "offset": offset}}))
}

fn start(source: Value, awaited: &str) -> Process {
    let unwritable = Path::new("/dev/null/data");
    let process = launch(source, unwritable).start();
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
        assert!(!process.log().contains("WARN"));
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
fn a_reader_that_gains_or_loses_a_group_carries_its_position_over() {
    for offset in ["first", "next"] {
        let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
        let alone = Protocol::STREAM.source(&stream, from(offset));
        follow(alone.clone(), data_dir.path()).stop();
        for (first, source) in [(0, &alone), (10, &member(&stream, offset)), (20, &alone)] {
            stream.publish_numbered(first..first + 10);
            let mut process = follow(source.clone(), data_dir.path());
            process.wait_for_numbers(first..first + 10);
            process.stop();
            assert_eq!(process.numbers(), Vec::from_iter(first..first + 10));
        }
    }
}

#[test]
fn a_reader_that_loses_its_group_before_its_first_message_skips_nothing() {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    stream.publish_numbered(0..5);
    follow(member(&stream, "next"), data_dir.path()).stop();
    stream.publish_numbered(5..10);
    follow(Protocol::STREAM.source(&stream, from("next")), data_dir.path()).wait_for_numbers(5..10);
}

#[test]
fn a_position_in_an_old_stream_is_not_carried_into_a_new_one() {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let alone = Protocol::STREAM.source(&stream, from("first"));
    for (numbers, source) in [(0..5, alone), (100..120, member(&stream, "next"))] {
        stream.delete();
        stream.declare();
        stream.publish_numbered(numbers.clone());
        let mut process = follow(source, data_dir.path());
        process.wait_for_numbers(numbers);
        process.stop();
    }
}

#[test]
fn a_group_takes_no_position_from_another_group_or_from_a_running_reader() {
    let (stream, [one_dir, other_dir]) = (Queue::stream(), [(); 2].map(|()| tempdir().unwrap()));
    stream.publish_numbered(0..10);
    let read_all = |settings: Value, data_dir: &Path| {
        let process =
            follow(Protocol::STREAM.source(&stream, json!({"stream": settings})), data_dir);
        process.wait_for_numbers(0..10);
        process
    };
    read_all(json!({"group": "a"}), one_dir.path()).stop();
    read_all(json!({"group": "b"}), one_dir.path()).stop();

    let mut alone = read_all(json!({}), other_dir.path());
    read_all(json!({"group": "c"}), other_dir.path()).stop();
    alone.stop();
    // The group has a position of its own now, and leaves the other reader's alone.
    stream.publish_numbered(10..20);
    let both = [json!({"group": "c"}), json!({})].map(|settings| {
        let source = Protocol::STREAM.source(&stream, json!({"stream": settings}));
        let process = follow(source, other_dir.path());
        process.wait_for_numbers(10..20);
        process
    });
    assert!(both.iter().all(|process| process.numbers() == Vec::from_iter(10..20)));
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
        let stream = Self { name, client, partitions };
        for (index, partition) in stream.partitions.iter().enumerate() {
            stream.bind(partition, &index.to_string(), index);
        }
        stream
    }

    fn bind(&self, partition: &Queue, key: &str, order: usize) {
        let order = table(&json!({"x-stream-partition-order": order}));
        let (queue, exchange) = (partition.name.as_str().into(), self.name.as_str().into());
        let bind =
            self.client.channel.queue_bind(queue, exchange, key.into(), Default::default(), order);
        crate::support::block_on(bind).unwrap();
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
fn a_partition_is_read_once_however_it_is_bound_and_also_if_it_comes_later() {
    let (stream, late, data_dir) = (SuperStream::new(), Queue::stream(), tempdir().unwrap());
    stream.bind(&stream.partitions[0], "again", 4);
    let source =
        merged(stream.source(None), json!({"stream": {"super_stream": true, "offset": "next"}}));
    let mut process = launch(source, data_dir.path()).start();
    wait_for("every partition", || process.log().matches("consuming").count() == 4);
    stream.publish(0..4);
    late.publish_numbered(4..8);
    stream.bind(&late, "late", 5);
    process.wait_for_numbers(0..8);
    process.stop();
    assert_eq!(sorted(process.numbers()), Vec::from_iter(0..8));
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
