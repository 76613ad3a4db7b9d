//! Attaches to a queue, a topic or a partition of any broker but RabbitMQ.

use super::{
    filters::{Filters, not_applied},
    terminus::{Attached, NodeKind, SHARED_SUBSCRIPTIONS, attach, no_subscriptions},
};
use crate::{
    BrokerError,
    broker::{
        Checked, Subscription,
        dialect::{Dialect, Topics},
        link::{FoundQueue, QueueKind},
        wire::amqp10::{connection::Connection, destination::Destination},
    },
    config::StreamOffset,
};

const TOPIC_PREFIX: &str = "topic://";

pub(super) async fn subscribe(
    connection: &mut Connection,
    destination: &Destination,
    subscription: &Subscription,
    start: StreamOffset,
) -> Result<Attached, BrokerError> {
    let (dialect, topology) = (connection.broker.dialect, &subscription.topology);
    let mut address = destination.address.as_ref().unwrap_or(&topology.node).clone();
    let kind = node_kind(dialect, &address, subscription)?;
    let filters = match kind {
        NodeKind::Partition => Filters::for_partition(start)?,
        _ => Filters::registered(&topology.filters),
    };
    let has_prefix = address.starts_with(TOPIC_PREFIX);
    if matches!(kind, NodeKind::Topic(_)) && dialect.topics == Topics::ByPrefix && !has_prefix {
        address.insert_str(0, TOPIC_PREFIX);
    }
    let answer = attach(connection, subscription, &address, &filters, kind).await?;
    if let Some(kind) = filters.missing_from(&answer) {
        return Err(not_applied(kind, "the broker did not confirm it"));
    }
    let mut offered = connection.capabilities.iter().chain(&answer.capabilities);
    let is_volatile = match kind {
        NodeKind::Topic(_) if !answer.is_durable => return Err(no_subscriptions(dialect)),
        NodeKind::Topic(wanted)
            if wanted.shared && !offered.any(|name| name == SHARED_SUBSCRIPTIONS) =>
        {
            return Err(no_sharing(dialect));
        }
        NodeKind::Topic(_) | NodeKind::Partition => false,
        // An address with `::` in it names a queue, on Artemis.
        NodeKind::Unstated if dialect.topics == Topics::ByDefault => !address.contains("::"),
        NodeKind::Unstated | NodeKind::Queue => answer.is_topic || has_prefix,
    };
    let is_stream = matches!(kind, NodeKind::Partition);
    let has_locks = dialect.locks_expire && !is_stream;
    let kind = if is_stream { QueueKind::Stream } else { QueueKind::Unknown };
    let queue = FoundQueue::of_kind(kind, dialect);
    Ok(Attached { delivery_count: answer.delivery_count, queue, is_volatile, has_locks })
}

/// Checks the node by attaching, but only on a broker where that proves something and creates
/// nothing.
pub(super) async fn check(
    connection: &mut Connection,
    destination: &Destination,
    subscription: &Subscription,
) -> Result<Checked, BrokerError> {
    let dialect = connection.broker.dialect;
    let kind = node_kind(dialect, &subscription.topology.node, subscription)?;
    if dialect.attaches_to_anything || matches!(kind, NodeKind::Topic(_)) {
        return Ok(Checked::OnlyLogin);
    }
    subscribe(connection, destination, subscription, StreamOffset::Next).await?;
    Ok(Checked::Everything)
}

/// Fails if the source asks for what this broker is known not to do.
fn node_kind<'a>(
    dialect: &Dialect,
    address: &str,
    subscription: &'a Subscription,
) -> Result<NodeKind<'a>, BrokerError> {
    let topology = &subscription.topology;
    let is_partition = dialect.has_partitions && is_partition(address);
    let stream_key = (subscription.stream.is_some() && !is_partition).then_some("`stream`");
    if let Some(key) = topology.key_for_rabbitmq.or(stream_key) {
        return Err(BrokerError::refused(format_args!(
            "over AMQP 1.0, {key} works only on RabbitMQ, which this broker is not; remove it"
        )));
    }
    let mut filters = topology.filters.iter().map(|filter| filter.kind);
    if let Some(kind) = filters.find(|kind| is_partition || !dialect.filters.contains(kind)) {
        return Err(not_applied(kind, &format!("{} ignores it", dialect.name)));
    }
    match (&topology.durable_subscription, dialect.topics) {
        (Some(_), Topics::NoSubscriptions(_)) => Err(no_subscriptions(dialect)),
        // This broker would create an unshared subscription instead, so the request is refused
        // beforehand.
        (Some(wanted), Topics::ByPrefix) if wanted.shared => Err(no_sharing(dialect)),
        (Some(wanted), _) => Ok(NodeKind::Topic(wanted)),
        (None, _) if is_partition => Ok(NodeKind::Partition),
        (None, _) if topology.is_queue_node => Ok(NodeKind::Queue),
        (None, _) => Ok(NodeKind::Unstated),
    }
}

fn no_sharing(dialect: &Dialect) -> BrokerError {
    let name = dialect.name;
    BrokerError::refused(format_args!("{name} has no shared subscriptions; remove `shared`"))
}

/// Whether the address ends in `ConsumerGroups/GROUP/Partitions/NUMBER`.
fn is_partition(address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    matches!(Vec::from_iter(address.rsplit('/'))[..], [_, "partitions", _, "consumergroups", ..])
}
