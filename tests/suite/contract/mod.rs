//! The sink's contract, through the library: every message is accounted for, whatever the sink does.

mod answers;
mod failures;
mod host_channel;
mod pipelines;
mod waiting;

use std::ops::Range;

use amqp_source::{
    async_trait,
    sink::{Batch, Receipt, Sink, SinkError},
};
use serde_json::{Value, json};

use crate::support::{Host, Protocol, Queue, Stored, number, source};

const COUNT: u64 = 300;

/// A small window, so that the messages take many batches.
fn small_window() -> Value {
    json!({"prefetch_count": 20})
}

fn all(numbers: Range<u64>) -> Vec<u64> {
    numbers.collect()
}

fn filled_queue(protocol: Protocol) -> Queue {
    let queue = protocol.queue();
    queue.publish_numbered(0..COUNT);
    queue
}

fn has(receipt: &Receipt, wanted: impl Fn(u64) -> bool) -> bool {
    receipt.events().iter().map(number).any(wanted)
}

/// The numbers of the messages that are still in `queue`, once its consumers have gone.
fn left_in(queue: &Queue, count: usize) -> Vec<u64> {
    queue.assert_left(count as u32);
    let number = |body: Vec<u8>| serde_json::from_slice::<Value>(&body).unwrap()["n"].as_u64();
    let mut numbers: Vec<_> = queue.take_bodies().into_iter().filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}

/// Runs [`COUNT`] messages to a sink, and checks that each is stored once and acknowledged.
fn drain<S: Sink>(protocol: Protocol, settings: Value, sink: impl FnOnce(Stored) -> S) -> Stored {
    let (queue, stored) = (filled_queue(protocol), Stored::default());
    let host = Host::run(protocol.build(&queue, settings), sink(stored.clone()));
    stored.wait_for(COUNT as usize);
    host.stop();
    assert_eq!(stored.sorted_numbers(), all(0..COUNT));
    queue.assert_left(0);
    stored
}

/// A sink that gives each receipt to a closure.
struct Answering<F>(F);

fn answering(mut answer: impl FnMut(Receipt) + Send + 'static) -> impl Sink {
    Answering(move |receipt| {
        answer(receipt);
        Ok(())
    })
}

#[async_trait]
impl<F: FnMut(Receipt) -> Result<(), SinkError> + Send + 'static> Sink for Answering<F> {
    async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.0(receipt)
    }
}

/// A sink that answers only when it is flushed, and then the last receipt first.
struct Buffering(Vec<Receipt>, Stored);

fn buffering(stored: Stored) -> Buffering {
    Buffering(Vec::new(), stored)
}

#[async_trait]
impl Sink for Buffering {
    async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.0.extend(receipt.split(|index, _| index / 3).into_values());
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        self.0.drain(..).rev().for_each(|receipt| self.1.confirm(receipt));
        Ok(())
    }
}
