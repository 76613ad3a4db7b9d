//! Consuming over AMQP 0-9-1, on `amq_protocol`'s methods and the consumer's own task.
//!
//! A general client reads ahead without bound on a thread of its own, and parses every short
//! string as UTF-8. This one reads only when the consumer has room, leaves bodies where they
//! arrived, and takes any bytes that a producer sent.

mod consumer;
pub(crate) mod content;
mod delivery;
mod getter;
mod queue_kind;

pub(super) use consumer::{consumer_arguments, open};
pub(super) use delivery::read_stream_offset;
pub(crate) use getter::Getter;
pub(super) use queue_kind::Finding;

use crate::{
    BrokerError, BrokerErrorKind,
    broker::{Endpoint, Subscription, admin, wire::amqp091::briefly},
};

/// The consume argument that says where to start on a stream, and the header that gives the offset.
const STREAM_OFFSET: &str = "x-stream-offset";

/// What a consumer must find out beforehand if it subscribes on a host's channel, which a refusal
/// would close.
pub(super) struct QueueFacts {
    pub is_rabbitmq: bool,
    pub finding: Finding,
    pub ready_messages: Option<u64>,
}

pub(super) async fn check(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    admin::briefly(endpoint, async |admin| admin.check(&subscription.topology).await).await?;
    if subscription.stream.is_none() {
        return Ok(());
    }
    let broker = briefly(endpoint, async |connection| Ok(connection.broker)).await?;
    match Finding::find(endpoint, subscription, broker).await {
        // The source will declare it.
        Err(error) if error.kind() == BrokerErrorKind::Missing => {}
        finding => drop(finding?.release().await),
    }
    Ok(())
}

/// Declares the topology, and looks at the queue without taking a message.
pub(super) async fn prepare_queue(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<QueueFacts, BrokerError> {
    let topology = &subscription.topology;
    admin::declare(endpoint, topology).await?;
    let (broker, ready_messages) = briefly(endpoint, async |connection| {
        Ok((connection.broker, consumer::count_ready(connection, &topology.queue).await?))
    })
    .await?;
    let finding = Finding::find(endpoint, subscription, broker).await?;
    Ok(QueueFacts { is_rabbitmq: broker.is_rabbitmq(), finding, ready_messages })
}

pub(super) fn no_stream(subscription: &Subscription) -> BrokerError {
    let queue = &subscription.topology.queue;
    let wish =
        if subscription.range.is_some() { "a range is asked for" } else { "`stream` is set" };
    let conflict = format_args!("{wish}, but the queue `{queue}` is no stream");
    BrokerError::new(BrokerErrorKind::Conflict, conflict)
}
