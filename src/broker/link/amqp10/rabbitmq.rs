//! Attaches to a queue or a stream of RabbitMQ, whose topology is made over AMQP 0-9-1.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    filters::{Filters, has_selector, not_applied},
    terminus::{Attached, NodeKind, attach, no_subscriptions},
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::{
        Endpoint, Subscription, admin,
        dialect::RABBITMQ,
        link::{FoundQueue, QueueKind, amqp091},
        topology::node::unbound,
        wire::amqp10::connection::Connection,
    },
    config::{FilterType, MAX_NAME_BYTES, StreamOffset},
};

/// Earlier versions have AMQP 1.0 only as a plug-in, with other addresses and no annotations.
const NATIVE_SINCE: (u32, u32) = (4, 0);

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) async fn subscribe(
    connection: &mut Connection,
    endpoint: &Endpoint,
    subscription: &Subscription,
    start: StreamOffset,
) -> Result<Attached, BrokerError> {
    let version = connection.broker.version;
    suits_rabbitmq(subscription, version)?;
    admin::declare(endpoint, &subscription.topology).await?;
    let queue =
        amqp091::Finding::find(endpoint, subscription, connection.broker).await?.release().await;
    attach_to_rabbitmq(connection, subscription, start, queue).await
}

/// This attaches only to a stream, since a detach deletes an auto-delete queue.
pub(super) async fn check(
    connection: &mut Connection,
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    suits_rabbitmq(subscription, connection.broker.version)?;
    amqp091::check(endpoint, subscription).await?;
    if needs_stream(subscription).is_none() {
        return Ok(());
    }
    let queue = match amqp091::Finding::find(endpoint, subscription, connection.broker).await {
        // The source will declare it.
        Err(error) if error.kind() == BrokerErrorKind::Missing => {
            return needs_stream(subscription)
                .filter(|_| !subscription.topology.may_be_stream())
                .map_or(Ok(()), Err);
        }
        finding => finding?.release().await,
    };
    attach_to_rabbitmq(connection, subscription, StreamOffset::Next, queue).await.map(drop)
}

async fn attach_to_rabbitmq(
    connection: &mut Connection,
    subscription: &Subscription,
    start: StreamOffset,
    queue: FoundQueue,
) -> Result<Attached, BrokerError> {
    // Any queue confirms a stream's filters, and only a stream applies them.
    if let Some(error) = needs_stream(subscription).filter(|_| queue.kind != QueueKind::Stream) {
        return Err(error);
    }
    let topology = &subscription.topology;
    let address = format!("/queues/{}", utf8_percent_encode(&topology.queue, RESERVED));
    let filters = Filters::for_stream(&topology.filters, start);
    let answer = attach(connection, subscription, &address, &filters, NodeKind::Unstated).await?;
    if let Some(kind) = filters.missing_from(&answer) {
        return Err(not_applied(kind, "RabbitMQ does not take it as SQL, and its log says why"));
    }
    Ok(Attached {
        delivery_count: answer.delivery_count,
        queue,
        is_volatile: false,
        has_locks: false,
    })
}

fn suits_rabbitmq(subscription: &Subscription, version: (u32, u32)) -> Result<(), BrokerError> {
    if version < NATIVE_SINCE {
        return Err(BrokerError::refused("AMQP 1.0 needs RabbitMQ 4; use `protocol: 0-9-1`"));
    }
    let topology = &subscription.topology;
    if topology.durable_subscription.is_some() {
        return Err(no_subscriptions(&RABBITMQ));
    }
    // For the older address forms, RabbitMQ creates a new queue at each attach and abandons the
    // previous one.
    let node = &topology.node;
    if topology.is_raw_node && (node.starts_with('/') || node.len() > MAX_NAME_BYTES) {
        return Err(BrokerError::refused(format_args!(
            "on RabbitMQ, `node` is a queue's name, `/queues/NAME` or `/exchanges/NAME`, and `{node}` is none of them"
        )));
    }
    match unbound(&topology.filters, topology.node_binding.as_ref())
        .find(|kind| *kind != FilterType::Selector)
    {
        Some(kind) => Err(not_applied(kind, "RabbitMQ ignores it")),
        None => Ok(()),
    }
}

/// The error to give if the source needs a stream and the queue turns out not to be one.
fn needs_stream(subscription: &Subscription) -> Option<BrokerError> {
    let cause = format!("the queue `{}` is no stream", subscription.topology.queue);
    if has_selector(&subscription.topology.filters) {
        return Some(not_applied(FilterType::Selector, &cause));
    }
    subscription.stream.as_ref().map(|_| amqp091::no_stream(subscription))
}
