//! Finds out what kind a queue is, without taking a message from it.
//!
//! AMQP 0-9-1 has no request for that, and RabbitMQ logs every refused request as an error. So
//! RabbitMQ 4 is asked over AMQP 1.0. On RabbitMQ 3, a stream is recognised by its consumer count,
//! which stays at zero, and a refusal is used only by a sample and by an exclusive consumer.

use amq_protocol::protocol::{
    AMQPClass::{Channel, Queue},
    channel, queue,
};
use serde_json::json;

use super::{
    consumer::{consume, qos, stream_arguments},
    no_stream,
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::{
        Broker, Cause, Endpoint, Subscription,
        arguments::field_table,
        link::{FoundQueue, QueueKind},
        wire::amqp091::{connection::Connection, protocol_error},
    },
    config::StreamOffset,
};

const STREAMS_SINCE: (u32, u32) = (3, 9);
pub(super) const REFUSALS_SINCE: (u32, u32) = (3, 10);

/// A queue's kind. [Release](Self::release) it once the real consumer has subscribed.
pub(in crate::broker::link) struct Finding {
    pub queue: FoundQueue,
    /// The connection of a consumer that takes no messages. It stays open, since an auto-delete
    /// queue would be deleted when it leaves.
    placeholder: Option<Connection>,
}

impl Finding {
    /// Finds the queue's kind. It fails if the source needs a stream and the queue is not one.
    pub(in crate::broker::link) async fn find(
        endpoint: &Endpoint,
        subscription: &Subscription,
        broker: Broker,
    ) -> Result<Self, BrokerError> {
        let needs_stream = subscription.stream.is_some();
        let (mut declared_limit, mut placeholder) = (None, None);
        let kind = match (subscription.topology.known_kind, broker.rabbitmq_version()) {
            (Some(kind), _) => Ok(kind),
            (None, None)
                if broker.dialect.only_streams_check_offsets && !subscription.is_exclusive =>
            {
                by_bad_offset(endpoint, subscription, &mut placeholder).await
            }
            (None, None) if needs_stream => Ok(QueueKind::Stream),
            (None, _) if broker.has_management_node() => {
                by_asking(endpoint, subscription, broker).await.map(|(kind, limit)| {
                    declared_limit = limit;
                    kind
                })
            }
            // The placeholder would keep out our own exclusive consumer.
            (None, Some(version)) if version >= REFUSALS_SINCE && subscription.is_exclusive => {
                by_refusal(endpoint, subscription).await
            }
            (None, Some(version)) if version >= STREAMS_SINCE && !subscription.is_exclusive => {
                by_counting(endpoint, subscription, &mut placeholder).await
            }
            (None, _) => Ok(QueueKind::Unknown),
        };
        let kind = match kind {
            // The queue may belong to the host's connection. Only a classic queue can be exclusive.
            Err(error) if error.cause() == Some(Cause::ExclusiveQueue) => QueueKind::Classic,
            kind => kind?,
        };
        let mut finding = Self { queue: FoundQueue::of_kind(kind, broker.dialect), placeholder };
        finding.queue.delivery_limit.declared = declared_limit;
        if needs_stream && kind != QueueKind::Stream {
            finding.release().await;
            return Err(no_stream(subscription));
        }
        if subscription.is_exclusive
            && broker.is_rabbitmq()
            && matches!(kind, QueueKind::Quorum | QueueKind::Stream)
        {
            return Err(BrokerError::refused(
                "RabbitMQ ignores `exclusive` on a quorum queue or a stream; remove it, and declare the queue with `x-single-active-consumer`",
            ));
        }
        Ok(finding)
    }

    pub(in crate::broker::link) async fn release(self) -> FoundQueue {
        if let Some(connection) = self.placeholder {
            // If this fails, the connection has gone anyway.
            let _ = connection.close().await;
        }
        self.queue
    }
}

/// Returns the queue's kind, and its declared delivery limit if the broker tells that too.
pub(super) async fn by_asking(
    endpoint: &Endpoint,
    subscription: &Subscription,
    broker: Broker,
) -> Result<(QueueKind, Option<u64>), BrokerError> {
    if broker.has_management_node()
        && let Some(described) = describe(endpoint, &subscription.topology.queue).await
    {
        return Ok(described);
    }
    Ok((by_refusal(endpoint, subscription).await?, None))
}

/// What RabbitMQ 4 says of the queue, if it can be asked.
#[cfg_attr(not(feature = "amqp10"), expect(unused_variables))]
async fn describe(endpoint: &Endpoint, queue: &str) -> Option<(QueueKind, Option<u64>)> {
    #[cfg(feature = "amqp10")]
    match crate::broker::wire::amqp10::describe_queue(endpoint, queue).await {
        Ok(described) => return described,
        Err(error) => tracing::debug!("the queue's type cannot be asked over AMQP 1.0: {error}"),
    }
    None
}

/// As a last resort, subscribes with an offset. Only a stream accepts that, and the refusal from
/// any other queue names its kind, if the queue's name leaves room.
async fn by_refusal(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<QueueKind, BrokerError> {
    let (queue, action) = (&subscription.topology.queue, action(subscription));
    let probe =
        consume(queue, &subscription.consumer_tag, stream_arguments(StreamOffset::Next), false);
    let answer = crate::broker::wire::amqp091::briefly(endpoint, async |connection| {
        connection.request(&action, qos(1)).await?;
        connection.request(&action, probe).await
    });
    match answer.await {
        Ok(_) => Ok(QueueKind::Stream),
        Err(error) => match error.cause() {
            Some(Cause::NoStream(kind)) => Ok(kind),
            _ => Err(error),
        },
    }
}

/// Subscribes with an invalid offset, which only a stream refuses. The channel is paused first, so
/// that any other queue sends no messages.
async fn by_bad_offset(
    endpoint: &Endpoint,
    subscription: &Subscription,
    placeholder: &mut Option<Connection>,
) -> Result<QueueKind, BrokerError> {
    let (queue, action) = (&subscription.topology.queue, action(subscription));
    let bad_offset =
        field_table(&[(super::STREAM_OFFSET.into(), false.into())].into_iter().collect());
    let mut connection = Connection::open(endpoint, 0).await?;
    connection
        .request(&action, Channel(channel::AMQPMethod::Flow(channel::Flow { active: false })))
        .await?;
    connection.request(&action, qos(1)).await?;
    let probe = consume(queue, &subscription.consumer_tag, bad_offset, false);
    let found = match connection.request(&action, probe).await {
        Ok(_) => {
            *placeholder = Some(connection);
            return Ok(QueueKind::Unknown);
        }
        Err(error) if error.kind() == BrokerErrorKind::Unavailable => return Err(error),
        Err(error) if error.kind() == BrokerErrorKind::Conflict => Ok(QueueKind::Stream),
        Err(error) => Err(error),
    };
    connection.close().await.and(found)
}

async fn by_counting(
    endpoint: &Endpoint,
    subscription: &Subscription,
    placeholder: &mut Option<Connection>,
) -> Result<QueueKind, BrokerError> {
    let mut connection = Connection::open(endpoint, 0).await?;
    match has_counted_consumer(&mut connection, subscription).await {
        Ok(is_counted) => {
            *placeholder = Some(connection);
            Ok(if is_counted { QueueKind::Unknown } else { QueueKind::Stream })
        }
        Err(error) if error.kind() == BrokerErrorKind::Unavailable => Err(error),
        Err(error) => connection.close().await.and(Err(error)),
    }
}

/// Whether the queue counts a consumer that subscribes with no credit. RabbitMQ 3 allows such
/// consumers for its AMQP 1.0 plugin.
async fn has_counted_consumer(
    connection: &mut Connection,
    subscription: &Subscription,
) -> Result<bool, BrokerError> {
    let (name, action) = (&subscription.topology.queue, action(subscription));
    let no_credit = [("x-credit".into(), json!({"credit": 0, "drain": false}))];
    let arguments = field_table(&no_credit.into_iter().collect());
    connection.request(&action, qos(1)).await?;
    connection
        .request(&action, consume(name, &subscription.consumer_tag, arguments, false))
        .await?;
    let passive =
        queue::Declare { queue: name.as_str().into(), passive: true, ..Default::default() };
    match connection.request(&action, Queue(queue::AMQPMethod::Declare(passive))).await? {
        Queue(queue::AMQPMethod::DeclareOk(found)) => Ok(found.consumer_count > 0),
        _ => Err(protocol_error("a wrong answer")),
    }
}

fn action(subscription: &Subscription) -> String {
    format!("asking for the type of the queue `{}`", subscription.topology.queue)
}
