//! RabbitMQ's stream protocol, on the consumer's own task.
//!
//! RabbitMQ's Rust client grants one credit at a time and copies every message. Its protocol crate
//! checks no CRC, cannot read a sub-entry batch, and allocates whatever length a frame declares.
//! A consumer needs only a dozen small commands, so they are written here.

mod chunk;
mod connection;
mod consumer;
mod credit;
mod group;
mod inbox;
mod route;
mod unsettled;
mod wire;

use connection::Connection;
pub(super) use consumer::open;
pub(super) use group::position as group_position;
use wire::{Command, Frame};

use crate::{
    BrokerError, BrokerErrorKind,
    broker::{Endpoint, Subscription, admin},
};

/// Logs in, and looks for the stream unless the source will declare it.
pub(super) async fn check(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    let topology = &subscription.topology;
    if subscription.is_super_stream() {
        return partitions(endpoint, &topology.queue).await.map(drop);
    }
    match find_stream(endpoint, &topology.queue).await {
        Err(error) if error.is_missing_queue() && topology.declare_queue.is_some() => Ok(()),
        found => found,
    }
}

/// Fails if the stream is missing.
pub(super) async fn find_stream(endpoint: &Endpoint, stream: &str) -> Result<(), BrokerError> {
    let mut connection = Connection::open(endpoint).await?;
    let found = route::members(&mut connection, stream).await;
    connection.close_after(found).await.map(drop)
}

pub(super) async fn partitions(
    endpoint: &Endpoint,
    name: &str,
) -> Result<Vec<String>, BrokerError> {
    let mut connection = Connection::open(endpoint).await?;
    let action = format!("looking for the super stream `{name}`");
    let answer =
        connection.request(&action, Frame::request(Command::Partitions).string(name)).await;
    let mut partitions = connection.close_after(answer).await?.strings()?;
    // The broker lists a partition once for each of its bindings.
    partitions.sort_unstable();
    partitions.dedup();
    if partitions.is_empty() {
        let cause = format_args!("{action}: it has no partitions");
        return Err(BrokerError::new(BrokerErrorKind::Missing, cause));
    }
    Ok(partitions)
}

/// The stream protocol cannot declare queues or bindings, so that is done over AMQP.
async fn declare(
    Subscription { topology, amqp_endpoints, .. }: &Subscription,
) -> Result<(), BrokerError> {
    let mut result = Ok(());
    for endpoint in amqp_endpoints {
        let declared = admin::declare(endpoint, topology).await;
        result = declared.map_err(|error| error.during(format_args!("at {}", endpoint.url)));
        if result.is_ok() {
            break;
        }
    }
    result
}

/// The deliveries in a chunk, up to the first fault. The CRC is not checked, since it would reject
/// nearly all of a fuzzer's input.
#[cfg(any(test, fuzzing))]
pub(crate) fn read_for_fuzzing(chunk: &[u8]) -> Vec<super::Delivery> {
    let reader = super::amqp10::stored::StoredReader::new("stream", Default::default());
    let Ok((mut chunk, _)) = chunk::Chunk::parse(chunk.to_vec().into()) else { return Vec::new() };
    let records = std::iter::from_fn(|| chunk.next(1 << 20).ok()?);
    records.map(|record| record.into_delivery(&reader, 1)).collect()
}

#[cold]
fn protocol_error(what: impl std::fmt::Display) -> BrokerError {
    BrokerError::unavailable(format_args!("the peer does not keep to the stream protocol: {what}"))
}
