//! What holds when a sink says no, the process is restarted in a loop, or one message is too costly.

mod blame;
mod budget;
mod commands;
mod copies;
mod private_queue;
#[cfg(feature = "vrl")]
mod programs;
mod replays;
#[cfg(feature = "vrl")]
mod sequences;

use std::collections::BTreeSet;

use amqp_source::{
    QuarantinedMessage, Source,
    event::Event,
    sink::{self, Failure, Sink},
};
use serde_json::{Value, json};

use crate::support::{
    Host, Launch, Message, Protocol, Queue, Stored, block_on, for_each_protocol, merged, number,
    pipeline, source,
};

/// A sink that gives `failure` to any batch with an event that `is_bad`, and stores the others.
pub fn picky<F: Fn(&Event) -> bool + Send + 'static>(
    stored: &Stored,
    failure: fn(String) -> Failure,
    is_bad: F,
) -> impl Sink + use<F> {
    let stored = stored.clone();
    sink::from_fn(move |batch| {
        let result = (!batch.iter().any(&is_bad)).then(|| stored.add(&batch));
        async move { result.ok_or(failure("too ugly".into())) }
    })
}

fn refusing_all() -> impl Sink {
    sink::from_fn(|_| async { Err(Failure::Refuse("too ugly".into())) })
}

fn listed(source: &Source) -> Vec<QuarantinedMessage> {
    let mut reader = source.quarantine();
    std::iter::from_fn(|| block_on(reader.next_message()).unwrap()).collect()
}

fn numbers_of(bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> BTreeSet<u64> {
    let number =
        |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap()["n"].as_u64().unwrap();
    bodies.into_iter().map(|body| number(body.as_ref())).collect()
}

fn quarantined_numbers(queue: &Queue) -> BTreeSet<u64> {
    numbers_of(queue.take_quarantined().into_iter().map(|copy| copy.data))
}
