//! AMQP 0-9-1, on `amq_protocol`'s methods and the consumer's own task.
//!
//! A general client reads ahead without bound on a thread of its own, and parses every short
//! string as UTF-8. This one reads only when the consumer has room, leaves bodies where they
//! arrived, and takes any bytes that a producer sent.

mod arguments;
mod connection;
mod consumer;
pub(crate) mod content;
mod delivery;
pub(crate) mod publisher;
mod topology;
mod wire;

use connection::Connection;
pub(super) use consumer::open;

use crate::{
    BrokerError, BrokerErrorKind,
    broker::{Endpoint, Subscription},
};

/// The consume argument that says where to start on a stream, and the header that gives the offset.
const STREAM_OFFSET: &str = "x-stream-offset";

pub(super) async fn check(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    briefly(endpoint, async |connection| {
        connection.check(&subscription.topology).await?;
        if subscription.stream.is_none() {
            return Ok(());
        }
        match consumer::is_stream(connection, subscription).await {
            Ok(false) => Err(no_stream(subscription)),
            // The source will declare it.
            Err(error) if error.kind() == BrokerErrorKind::Missing => Ok(()),
            answer => answer.map(drop),
        }
    })
    .await
}

pub(super) async fn declare(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    briefly(endpoint, async |connection| connection.declare(&subscription.topology).await).await
}

pub(super) async fn find_queue(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    let queue = &subscription.topology.queue;
    briefly(endpoint, async |connection| connection.find_queue(queue).await.map(drop)).await
}

pub(super) async fn delete_queue(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    briefly(endpoint, async |connection| {
        connection.delete_queue(&subscription.topology.queue).await
    })
    .await
}

/// Whether the source's queue is a RabbitMQ stream. It takes no message from any queue.
#[cfg(feature = "amqp10")]
pub(super) async fn is_stream(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<bool, BrokerError> {
    briefly(endpoint, async |connection| consumer::is_stream(connection, subscription).await).await
}

/// RabbitMQ's reason, if it keeps this user out of the URL's virtual host.
#[cfg(feature = "amqp10")]
pub(super) async fn virtual_host_refusal(endpoint: &Endpoint) -> Option<BrokerError> {
    let error = briefly(endpoint, async |_| Ok(())).await.err()?;
    error.to_string().contains("NOT_ALLOWED").then(|| error.during("over AMQP 0-9-1"))
}

pub(super) fn no_stream(subscription: &Subscription) -> BrokerError {
    let conflict = format_args!(
        "`stream` is set, but the queue `{}` is no stream",
        subscription.topology.queue
    );
    BrokerError::new(BrokerErrorKind::Conflict, conflict)
}

/// Does `work` on a connection of its own.
async fn briefly<T>(
    endpoint: &Endpoint,
    work: impl AsyncFnOnce(&mut Connection) -> Result<T, BrokerError>,
) -> Result<T, BrokerError> {
    let mut connection = Connection::open(endpoint, 0).await?;
    let result = work(&mut connection).await;
    let closed = connection.close().await;
    result.and_then(|answer| closed.map(|()| answer))
}

fn protocol_error(what: &str) -> BrokerError {
    BrokerError::unavailable(format_args!("the peer does not keep to AMQP 0-9-1: {what}"))
}
