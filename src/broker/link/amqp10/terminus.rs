//! Attaches to the source's node, in the way that this broker needs. The link gets no credit
//! here, so nothing is consumed until every filter is known to apply.

use fe2o3_amqp_types::{
    definitions::{Role, SenderSettleMode},
    messaging::{self, Modified, Outcome, Target},
    performatives::Attach,
    primitives::Symbol,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    connection::{Connection, HANDLE},
    filters::{Filters, has_selector, not_applied},
    incoming::Sender,
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::Endpoint,
    broker::Subscription,
    broker::admin,
    broker::link::{LinkOptions, amqp091},
    broker::topology::node::unbound,
    config::{FilterType, MAX_NAME_BYTES, StreamOffset},
};

/// Earlier versions have AMQP 1.0 only as a plug-in, with other addresses and no annotations.
const NATIVE_SINCE: (u32, u32) = (4, 0);

/// From this version on, a link to a stream has [`STREAM_CAPABILITY`], and no other link does.
const CAPABILITY_SINCE: (u32, u32) = (4, 2);
const STREAM_CAPABILITY: &str = "AMQP_FILTEX_SQL_V1_0";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

const OUTCOMES: [&str; 4] =
    ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];

pub(super) struct Attached {
    pub delivery_count: u32,
    pub is_stream: bool,
}

pub(super) async fn subscribe(
    connection: &mut Connection,
    &LinkOptions { endpoint, subscription, start, .. }: &LinkOptions<'_>,
) -> Result<Attached, BrokerError> {
    let Some(version) = connection.rabbitmq else {
        return attach_to_node(connection, subscription).await;
    };
    suits_rabbitmq(subscription, version)?;
    admin::declare(endpoint, &subscription.topology).await?;
    let is_known_stream =
        version < CAPABILITY_SINCE && amqp091::is_stream(endpoint, subscription).await?;
    attach_to_rabbitmq(connection, subscription, start, is_known_stream).await
}

/// On RabbitMQ this attaches only to a stream, since a detach deletes an auto-delete queue.
pub(super) async fn check(
    connection: &mut Connection,
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    let Some(version) = connection.rabbitmq else {
        return attach_to_node(connection, subscription).await.map(drop);
    };
    suits_rabbitmq(subscription, version)?;
    amqp091::check(endpoint, subscription).await?;
    if needs_stream(subscription).is_none() {
        return Ok(());
    }
    let is_stream = match amqp091::is_stream(endpoint, subscription).await {
        // The source will declare it.
        Err(error) if error.kind() == BrokerErrorKind::Missing => {
            return needs_stream(subscription)
                .filter(|_| !subscription.topology.may_be_stream())
                .map_or(Ok(()), Err);
        }
        answer => answer?,
    };
    match needs_stream(subscription) {
        Some(error) if !is_stream => Err(error),
        _ => attach_to_rabbitmq(connection, subscription, StreamOffset::Next, true).await.map(drop),
    }
}

/// Any broker but RabbitMQ, which says in its attach which filters it applies.
async fn attach_to_node(
    connection: &mut Connection,
    subscription: &Subscription,
) -> Result<Attached, BrokerError> {
    let topology = &subscription.topology;
    if let Some(key) = topology.key_for_rabbitmq {
        return Err(BrokerError::refused(format_args!(
            "over AMQP 1.0, {key} works only on RabbitMQ, which this broker is not; remove it"
        )));
    }
    let filters = Filters::registered(&topology.filters);
    let answer = attach(connection, subscription, &topology.node, &filters).await?;
    if let Some(kind) = filters.missing_from(&answer) {
        return Err(not_applied(kind, "the broker did not confirm it"));
    }
    Ok(Attached { delivery_count: answer.delivery_count, is_stream: false })
}

async fn attach_to_rabbitmq(
    connection: &mut Connection,
    subscription: &Subscription,
    start: StreamOffset,
    is_known_stream: bool,
) -> Result<Attached, BrokerError> {
    let topology = &subscription.topology;
    let address = format!("/queues/{}", utf8_percent_encode(&topology.queue, RESERVED));
    let filters = Filters::for_stream(&topology.filters, start);
    let answer = attach(connection, subscription, &address, &filters).await?;
    // Any queue confirms these filters, and only a stream applies them.
    let is_stream =
        is_known_stream || answer.capabilities.iter().any(|name| name == STREAM_CAPABILITY);
    if let Some(error) = needs_stream(subscription).filter(|_| !is_stream) {
        return Err(error);
    }
    if let Some(kind) = filters.missing_from(&answer) {
        return Err(not_applied(kind, "RabbitMQ does not take it as SQL, and its log says why"));
    }
    Ok(Attached { delivery_count: answer.delivery_count, is_stream })
}

fn suits_rabbitmq(subscription: &Subscription, version: (u32, u32)) -> Result<(), BrokerError> {
    if version < NATIVE_SINCE {
        return Err(BrokerError::refused("AMQP 1.0 needs RabbitMQ 4; use `protocol: 0-9-1`"));
    }
    let topology = &subscription.topology;
    // For its older forms RabbitMQ makes a queue at each attach, which strands the one before.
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

/// The error for a queue that turns out to be no stream, if the source needs one.
fn needs_stream(subscription: &Subscription) -> Option<BrokerError> {
    let cause = format!("the queue `{}` is no stream", subscription.topology.queue);
    if has_selector(&subscription.topology.filters) {
        return Some(not_applied(FilterType::Selector, &cause));
    }
    subscription.stream.map(|_| amqp091::no_stream(subscription))
}

async fn attach(
    connection: &mut Connection,
    subscription: &Subscription,
    address: &str,
    filters: &Filters,
) -> Result<Sender, BrokerError> {
    let terminus = messaging::Source {
        address: Some(address.into()),
        filter: (!filters.set.is_empty()).then(|| filters.set.clone()),
        // What is unsettled when the link ends is delivered again.
        default_outcome: Some(Outcome::Modified(Modified {
            delivery_failed: Some(true),
            undeliverable_here: None,
            message_annotations: None,
        })),
        outcomes: Some(Vec::from(OUTCOMES.map(Symbol::from)).into()),
        ..Default::default()
    };
    let attach = Attach {
        name: subscription.consumer_tag.clone(),
        handle: HANDLE,
        role: Role::Receiver,
        snd_settle_mode: SenderSettleMode::Unsettled,
        rcv_settle_mode: Default::default(),
        source: Some(Box::new(terminus)),
        target: Some(Box::new(Target::default().into())),
        unsettled: None,
        incomplete_unsettled: false,
        initial_delivery_count: None,
        max_message_size: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    };
    let answer = connection.attach(&format!("consuming from `{address}`"), &attach).await?;
    if answer.sends_settled {
        return Err(BrokerError::refused(format_args!(
            "`{address}` forgets messages as it sends them, so they could be lost"
        )));
    }
    Ok(answer)
}
