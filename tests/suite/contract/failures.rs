//! Sinks that refuse events or fail, and a decoder that panics.

use amqp_source::{
    Bytes, Error, Pipeline, Registry,
    decoding::{BytesDecoder, DecodeError, Decoder, Events},
    sink,
};

use super::*;
use crate::support::{for_each_link, merged, over_the_stream_protocol, source_config};

for_each_link!(
    refused_events_go_to_their_own_sink,
    a_refusal_can_stop_the_run_and_keep_the_message,
    refused_messages_can_be_rejected_to_the_dead_letter_exchange,
    an_event_that_the_sink_of_refused_events_refuses_is_quarantined,
    a_sink_error_leaves_what_was_not_confirmed,
    a_sink_panic_leaves_what_was_not_confirmed,
    dropping_the_stream_of_batches_is_a_clean_stop,
    a_sink_that_cannot_start_leaves_the_queue_untouched,
    a_stop_leaves_the_messages_of_a_failing_sink,
    a_panic_in_a_hosts_decoder_costs_only_its_message,
);

// A stream has no dead-letter exchange, and never marks a message as redelivered.
over_the_stream_protocol!(
    refused_events_go_to_their_own_sink,
    a_refusal_can_stop_the_run_and_keep_the_message,
    an_event_that_the_sink_of_refused_events_refuses_is_quarantined,
    a_sink_error_leaves_what_was_not_confirmed,
    a_sink_panic_leaves_what_was_not_confirmed,
    dropping_the_stream_of_batches_is_a_clean_stop,
    a_stop_leaves_the_messages_of_a_failing_sink,
    a_panic_in_a_hosts_decoder_costs_only_its_message,
);

const BAD: [u64; 3] = [7, 8, 200];

fn good() -> Vec<u64> {
    (0..COUNT).filter(|n| !BAD.contains(n)).collect()
}

fn refusing(stored: &Stored) -> impl Sink + use<> {
    let stored = stored.clone();
    answering(move |receipt| match has(&receipt, |n| BAD.contains(&n)) {
        true => receipt.refuse("too ugly"),
        false => stored.confirm(receipt),
    })
}

/// Each message is either stored or still in the queue. Only on a stream can it be both.
#[track_caller]
fn assert_accounted_for(queue: &Queue, stored: &Stored) -> Vec<u64> {
    if queue.is_stream() {
        let first_left = (0..COUNT).find(|n| !stored.numbers().contains(n)).unwrap();
        return left_in(queue, (COUNT - first_left) as usize);
    }
    let left = left_in(queue, COUNT as usize - stored.count());
    let mut both = [stored.numbers(), left.clone()].concat();
    both.sort_unstable();
    assert_eq!(both, all(0..COUNT));
    left
}

fn refused_events_go_to_their_own_sink(protocol: Protocol) {
    let (queue, stored, refused) = (filled_queue(protocol), Stored::default(), Stored::default());
    let host = Host::start(
        Pipeline::new()
            .with_source(protocol.build(&queue, json!({})))
            .with_sink("out", ["in"], refusing(&stored))
            .with_sink("rest", ["in.refused"], refused.sink()),
    );
    stored.wait_for(good().len());
    host.stop();
    assert_eq!((stored.numbers(), refused.numbers()), (good(), BAD.into()));
    assert_eq!(refused.events()[0].refusal().unwrap().to_string(), "sink `out`: too ugly");
    queue.assert_left(0);
}

fn a_refusal_can_stop_the_run_and_keep_the_message(protocol: Protocol) {
    let (queue, stored) = (filled_queue(protocol), Stored::default());
    let host = Host::run(
        protocol.build(&queue, merged(small_window(), json!({"on_refused": "stop"}))),
        refusing(&stored),
    );
    let error = host.failure();
    assert!(matches!(&error, Error::Refused { reason, .. } if reason == "too ugly"), "{error}");
    assert_eq!(assert_accounted_for(&queue, &stored)[0], BAD[0]);
}

fn refused_messages_can_be_rejected_to_the_dead_letter_exchange(protocol: Protocol) {
    let (dead_letters, stored) = (Queue::classic(), Stored::default());
    let queue = Queue::dead_lettering_to(&dead_letters);
    queue.publish_numbered(0..COUNT);
    let source = protocol.build(&queue, json!({"on_refused": "reject"}));
    let host = Host::run(source, refusing(&stored));
    stored.wait_for(good().len());
    host.stop();
    assert_eq!((stored.numbers(), left_in(&dead_letters, BAD.len())), (good(), BAD.into()));
    queue.assert_left(0);
}

fn an_event_that_the_sink_of_refused_events_refuses_is_quarantined(protocol: Protocol) {
    let (queue, stored) = (filled_queue(protocol), Stored::default());
    let pipeline = Pipeline::new().with_source(protocol.build(&queue, small_window())).with_sink(
        "out",
        ["in", "in.refused"],
        refusing(&stored),
    );
    let host = Host::start(pipeline);
    stored.wait_for(good().len());
    host.wait_until(|now| now.quarantined == BAD.len() as u64);
    host.stop();
    assert_eq!((stored.numbers(), queue.take_quarantined().len()), (good(), BAD.len()));
    queue.assert_left(0);
}

fn fail_midway(protocol: Protocol, fail: fn() -> SinkError) -> String {
    let (queue, stored) = (filled_queue(protocol), Stored::default());
    let store = stored.clone();
    let sink = Answering(move |receipt| {
        if has(&receipt, |n| n == 100) {
            return Err(fail());
        }
        store.confirm(receipt);
        Ok(())
    });
    let error = Host::run(protocol.build(&queue, small_window()), sink).failure();
    assert!((80..=100).contains(&assert_accounted_for(&queue, &stored)[0]));
    error.to_string()
}

fn a_sink_error_leaves_what_was_not_confirmed(protocol: Protocol) {
    assert_eq!(fail_midway(protocol, || "no disk".into()), "sink `out` failed: no disk");
}

fn a_sink_panic_leaves_what_was_not_confirmed(protocol: Protocol) {
    assert_eq!(fail_midway(protocol, || panic!("a bug")), "sink `out` failed: it panicked: a bug");
}

fn dropping_the_stream_of_batches_is_a_clean_stop(protocol: Protocol) {
    let (queue, (sink, _)) = (filled_queue(protocol), sink::stream());
    let run = protocol.build(&queue, json!({})).run(sink, std::future::pending::<()>());
    crate::support::block_on(run).unwrap();
    queue.assert_left(COUNT as u32);
}

fn a_sink_that_cannot_start_leaves_the_queue_untouched(protocol: Protocol) {
    struct Unstartable(fn() -> SinkError);

    #[async_trait]
    impl Sink for Unstartable {
        async fn start(&mut self) -> Result<(), SinkError> {
            Err(self.0())
        }

        async fn send(&mut self, _: Batch, _: Receipt) -> Result<(), SinkError> {
            unreachable!()
        }
    }

    let queue = Queue::classic();
    queue.publish_numbered(0..1);
    let fail = |sink| Host::run(protocol.build(&queue, json!({})), sink).failure();
    assert_eq!(fail(Unstartable(|| "no disk".into())).to_string(), "sink `out` failed: no disk");
    let panicked = fail(Unstartable(|| panic!("a bug")));
    assert_eq!(panicked.to_string(), "sink `out` failed: it panicked: a bug");
    assert!(!queue.client.take_all(&queue.name)[0].redelivered);
}

fn a_stop_leaves_the_messages_of_a_failing_sink(protocol: Protocol) {
    let queue = filled_queue(protocol);
    let sink = answering(|receipt| receipt.retry("not now"));
    let host = Host::run(protocol.build(&queue, json!({})), sink);
    host.wait_until(|now| now.retries > 0);
    host.stop();
    queue.assert_left(COUNT as u32);
}

fn a_panic_in_a_hosts_decoder_costs_only_its_message(protocol: Protocol) {
    struct Fragile;

    impl Decoder for Fragile {
        fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
            assert_ne!(frame, "poison");
            BytesDecoder.decode(frame, events)
        }
    }

    let (queue, stored) = (protocol.queue(), Stored::default());
    queue.publish(["before", "poison", "after"]);
    let registry = Registry::default().with_codec("fragile", |_: Value| Ok(Fragile));
    let config = source_config(&protocol.source(&queue, json!({"decoding": {"codec": "fragile"}})));
    let host =
        Host::run(protocol.link(&queue, registry.source("in", config).unwrap()), stored.sink());
    stored.wait_for(3);
    host.stop();
    for (event, text) in stored.events().iter().zip(["before", "poison", "after"]) {
        assert_eq!(event.as_log().unwrap().get("message"), Some(&text.into()));
        assert_eq!(event.decode_error().is_some(), text == "poison");
    }
    queue.assert_left(0);
}
