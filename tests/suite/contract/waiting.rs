//! A host's decoder that has to wait for something.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use amqp_source::{
    Bytes, Registry,
    decoding::{DecodeError, Decoder, Events, JsonDecoder},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::support::{Host, Queue, Stored, source_config, wait_for};

/// Reads JSON, but a frame that says `late` waits until the gate is open.
#[derive(Clone, Default)]
struct Gated {
    is_open: watch::Sender<bool>,
    waits: Arc<AtomicUsize>,
}

impl Decoder for Gated {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        if frame.windows(4).any(|word| word == b"late") && !*self.is_open.borrow() {
            self.waits.fetch_add(1, Relaxed);
            let mut gate = self.is_open.subscribe();
            return Err(DecodeError::wait(async move { drop(gate.wait_for(|it| *it).await) }));
        }
        JsonDecoder::default().decode(frame, events)
    }
}

/// The first of `bodies` makes the event 0, and the others 1, 2 and 3 once the gate is open.
fn check(framing: Value, bodies: &[&[u8]]) {
    let (queue, stored, gated) = (Queue::classic(), Stored::default(), Gated::default());
    queue.publish(bodies.iter().copied());
    let codec = gated.clone();
    let registry = Registry::default().with_codec("gated", move |_: IgnoredAny| Ok(codec.clone()));
    let settings = queue.source(json!({"framing": framing, "decoding": {"codec": "gated"}}));
    let host = Host::run(registry.source("in", source_config(&settings)).unwrap(), stored.sink());
    wait_for("the decoder to wait", || gated.waits.load(Relaxed) > 0);
    stored.wait_for(1);
    assert_eq!(stored.numbers(), [0]);

    gated.is_open.send_replace(true);
    stored.wait_for(4);
    host.stop();
    assert_eq!((stored.numbers(), gated.waits.load(Relaxed)), (vec![0, 1, 2, 3], 1));
    queue.assert_left(0);
}

#[test]
fn a_message_that_waits_keeps_its_place_and_repeats_no_frame() {
    let bodies: [&[u8]; 3] = [b"{\"n\":0}", b"{\"n\":1}\n{\"n\":2,\"late\":1}", b"{\"n\":3}"];
    check(json!({"method": "newline_delimited"}), &bodies);
}

#[test]
fn a_frame_that_was_joined_from_chunks_can_wait_too() {
    let bodies: [&[u8]; 5] = [
        b"{\"n\":0}",
        b"\x1e\x0fabcdefgh\0\x02{\"n\":1,",
        b"\x1e\x0fabcdefgh\x01\x02\"late\":1}",
        b"{\"n\":2}",
        b"{\"n\":3}",
    ];
    check(json!({"method": "chunked_gelf"}), &bodies);
}
