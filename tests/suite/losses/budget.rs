//! A quorum queue's deliveries are a budget, and so is the memory of a source's consumers.

use std::{
    fs::File,
    io::Write,
    sync::{Arc, Barrier},
    thread,
    time::Duration,
};

use amqp_source::{
    Bytes, Registry,
    decoding::{BytesDecoder, DecodeError, Decoder, Events},
};

use super::*;
use crate::support::{Withheld, source_config};

for_each_protocol!(
    a_loop_of_restarts_with_a_dead_output_loses_nothing,
    a_loop_of_kills_loses_nothing,
    a_declared_delivery_limit_is_read_from_the_broker,
    the_window_grows_with_no_redelivery_and_in_order,
    a_pause_with_the_memory_full_goes_on_reading_the_socket,
);

fn assert_all_are_found(protocol: Protocol, queue: &Queue, count: u64) {
    let mut last = Launch::run(pipeline(protocol.source(queue, json!({}))))
        .args(["--exit-when-idle", "1s"])
        .start();
    assert!(last.wait().success());
    let quarantined = quarantined_numbers(queue);
    assert!(quarantined.len() <= 100, "{} messages went to the quarantine", quarantined.len());
    assert_eq!(
        BTreeSet::from_iter(quarantined.into_iter().chain(last.numbers())).len() as u64,
        count
    );
}

fn a_loop_of_restarts_with_a_dead_output_loses_nothing(protocol: Protocol) {
    let queue = Queue::quorum();
    queue.publish_numbered(0..500);
    for _ in 0..25 {
        let launch = Launch::run(pipeline(protocol.source(&queue, json!({}))));
        launch.stdout(File::create("/dev/full").unwrap()).start().failure();
    }
    assert_all_are_found(protocol, &queue, 500);
}

fn a_loop_of_kills_loses_nothing(protocol: Protocol) {
    kill_in_a_loop(protocol, &Queue::quorum(), 25);
}

fn a_declared_delivery_limit_is_read_from_the_broker(protocol: Protocol) {
    let limited = json!({"x-queue-type": "quorum", "x-delivery-limit": 5});
    kill_in_a_loop(protocol, &Queue::with_arguments(limited), 8);
}

fn kill_in_a_loop(protocol: Protocol, queue: &Queue, kills: usize) {
    queue.publish_numbered(0..500);
    for _ in 0..kills {
        let withheld = Withheld::default();
        let host = Host::run(protocol.build(queue, json!({})), withheld.clone());
        let unanswered = withheld.take(1);
        drop((host, unanswered));
        queue.wait_for_consumers(0);
    }
    assert_all_are_found(protocol, queue, 500);
}

fn the_window_grows_with_no_redelivery_and_in_order(protocol: Protocol) {
    let (queue, withheld, stored) = (Queue::quorum(), Withheld::default(), Stored::default());
    queue.publish_numbered(0..4000);
    let host = Host::run(protocol.build(&queue, json!({})), withheld.clone());
    host.wait_until(|now| now.in_flight == 32);
    queue.wait_for_ready(4000 - 32);
    let mut widest = 0;
    while stored.count() < 4000 {
        thread::sleep(Duration::from_millis(50));
        widest = widest.max(host.snapshot().in_flight);
        withheld.take(1).into_iter().for_each(|receipt| stored.confirm(receipt));
    }
    assert!(widest > 128 && host.snapshot().redeliveries == 0, "{widest}, {:?}", host.snapshot());
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..4000));
    queue.assert_left(0);
}

/// RabbitMQ drops a peer that has not read for 30 s.
fn a_pause_with_the_memory_full_goes_on_reading_the_socket(protocol: Protocol) {
    let queue = Queue::quorum();
    queue.publish_padded(0..60, 500_000);
    let settings = json!({"max_in_flight_bytes": "2 MiB", "prefetch_count": 100});
    let mut process = Launch::run(pipeline(protocol.source(&queue, settings))).stalled().start();
    queue.wait_for_consumers(1);
    thread::sleep(Duration::from_secs(36));
    process.read_output();
    process.wait_for_lines(60);
    process.stop();
    assert_eq!(process.numbers(), Vec::from_iter(0..60));
    assert!(!process.log().contains("connecting again"));
}

#[test]
#[cfg(target_os = "linux")]
fn many_consumers_take_turns_with_bodies_that_decompress_hugely() {
    let mut zip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    zip.write_all(&vec![b'x'; 30 << 20]).unwrap();
    let (queue, bomb) =
        (Queue::classic(), Message::new(zip.finish().unwrap()).content_encoding("gzip"));
    let settings = json!({"consumers": 16, "prefetch_count": 1, "decoding": {"codec": "bytes"}});
    let process = Launch::run(pipeline(queue.source(settings))).stalled().start();
    queue.wait_for_consumers(16);
    queue.publish(vec![bomb; 16]);
    queue.wait_for_ready(0);
    thread::sleep(Duration::from_secs(4));
    assert!(process.peak_mib() < 300, "{} MiB", process.peak_mib());
}

#[test]
fn large_messages_come_through_while_consumers_take_turns() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    let mut zip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zip.write_all(&Message::numbered(1, 3 << 20).body).unwrap();
    let large = Message::new(zip.finish().unwrap()).content_encoding("gzip");
    let corrupt = Message::new("not gzip").content_encoding("gzip");
    let settings = json!({"consumers": 4, "prefetch_count": 2, "max_in_flight_bytes": "4 MiB"});
    let host = Host::run(source(queue.source(settings)), stored.sink());
    queue.wait_for_consumers(4);
    queue.publish((0..24).map(|n| [&large, &corrupt, &Message::numbered(0, 0)][n % 3].clone()));
    stored.wait_for(24);
    assert_eq!(host.snapshot().undecodable, 8);
    host.stop();
}

#[test]
fn a_decoder_that_blocks_delays_no_heartbeat_and_keeps_the_order() {
    struct Slow(Arc<Barrier>);

    impl Decoder for Slow {
        fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
            if frame == "slow" {
                self.0.wait();
            }
            BytesDecoder.decode(frame, events)
        }

        fn may_block(&self) -> bool {
            true
        }
    }

    let (queue, stored, barrier) = (Queue::classic(), Stored::default(), Arc::new(Barrier::new(2)));
    queue.publish(["before", "slow", "after"]);
    let shared = barrier.clone();
    let registry = Registry::default().with_codec("slow", move |_: Value| Ok(Slow(shared.clone())));
    let url = crate::support::broker_url() + "?heartbeat=2";
    let config = source_config(
        &queue.source(json!({"connection_string": url, "decoding": {"codec": "slow"}})),
    );
    let host = Host::run(registry.source("in", config).unwrap(), stored.sink());
    host.wait_until_ready();
    thread::sleep(Duration::from_secs(8));
    barrier.wait();
    stored.wait_for(3);
    assert_eq!(host.snapshot().reconnects, 0);
    host.stop();
    let text =
        |event: &Event| event.as_log().unwrap().get("message").unwrap().to_text().to_string();
    assert_eq!(Vec::from_iter(stored.events().iter().map(text)), ["before", "slow", "after"]);
}
