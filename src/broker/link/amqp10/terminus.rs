//! The attach of the link that consumes. The link gets no credit here, so nothing is consumed
//! until every filter is known to apply.

use fe2o3_amqp_types::{
    definitions::{Fields, ReceiverSettleMode, Role, SenderSettleMode},
    messaging::{Modified, Outcome, Source, Target, TerminusDurability, TerminusExpiryPolicy},
    performatives::Attach,
    primitives::{Array, Symbol, Value},
};

use super::filters::{Filters, amqp_value};
use crate::{
    BrokerError,
    broker::{
        Subscription,
        dialect::{Dialect, Topics},
        link::FoundQueue,
        wire::amqp10::{
            connection::{Connection, HANDLE, plain_attach},
            incoming::Sender,
        },
    },
    config::{Arguments, SubscriptionConfig},
};

const OUTCOMES: [&str; 4] =
    ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];

/// The capability of a broker that has shared subscriptions.
pub(super) const SHARED_SUBSCRIPTIONS: &str = "SHARED-SUBS";

pub(super) struct Attached {
    pub delivery_count: u32,
    pub queue: FoundQueue,
    /// Whether the link's messages are lost when it detaches, as on a topic with no subscription.
    pub is_volatile: bool,
    /// Whether each delivery has a lock that expires.
    pub has_locks: bool,
}

/// What a link asks its node to be.
#[derive(Clone, Copy)]
pub(super) enum NodeKind<'a> {
    Unstated,
    Queue,
    /// A topic, and a durable subscription to it.
    Topic(&'a SubscriptionConfig),
    /// A partition of an event hub. It keeps its messages whatever the link settles.
    Partition,
}

pub(super) async fn attach(
    connection: &mut Connection,
    subscription: &Subscription,
    address: &str,
    filters: &Filters,
    kind: NodeKind<'_>,
) -> Result<Sender, BrokerError> {
    let dialect = connection.broker.dialect;
    let is_partition = matches!(kind, NodeKind::Partition);
    let (source, name) = (source(address, filters, kind), &subscription.consumer_tag);
    let mut attach = Attach {
        snd_settle_mode: SenderSettleMode::Unsettled,
        properties: link_properties(&subscription.consumer_arguments, dialect),
        ..plain_attach(name, HANDLE, Role::Receiver, source, Target::default())
    };
    if dialect.locks_expire && !is_partition {
        // Only in this mode does the broker say that an outcome came too late.
        attach.rcv_settle_mode = ReceiverSettleMode::Second;
    }
    // The link names follow the JMS mapping, by which brokers identify subscriptions.
    match kind {
        NodeKind::Topic(SubscriptionConfig { name, shared: false }) => attach.name = name.clone(),
        NodeKind::Topic(SubscriptionConfig { name, shared: true }) => {
            attach.name = format!("{name}|global");
            attach.desired_capabilities = symbols(&[SHARED_SUBSCRIPTIONS]);
        }
        _ => {}
    }
    let answer = connection.attach(&format!("consuming from `{address}`"), &attach).await?;
    if answer.sends_settled && !is_partition {
        return Err(BrokerError::refused(format_args!(
            "`{address}` forgets messages as it sends them, so they could be lost"
        )));
    }
    Ok(answer)
}

pub(super) fn no_subscriptions(dialect: &Dialect) -> BrokerError {
    let remedy = match dialect.topics {
        Topics::NoSubscriptions(remedy) => remedy,
        _ => "read a queue that the topic feeds",
    };
    BrokerError::refused(format_args!("{} makes no durable `subscription`; {remedy}", dialect.name))
}

fn source(address: &str, filters: &Filters, kind: NodeKind<'_>) -> Source {
    let mut source = Source {
        address: Some(address.into()),
        filter: (!filters.set.is_empty()).then(|| filters.set.clone()),
        // What is unsettled when the link ends is delivered again.
        default_outcome: Some(Outcome::Modified(Modified {
            delivery_failed: Some(true),
            undeliverable_here: None,
            message_annotations: None,
        })),
        outcomes: symbols(&OUTCOMES),
        ..Default::default()
    };
    match kind {
        NodeKind::Unstated | NodeKind::Partition => {}
        NodeKind::Queue => source.capabilities = symbols(&["queue"]),
        NodeKind::Topic(SubscriptionConfig { shared, .. }) => {
            source.capabilities =
                symbols(if *shared { &["topic", "shared", "global"] } else { &["topic"] });
            source.durable = TerminusDurability::UnsettledState;
            source.expiry_policy = TerminusExpiryPolicy::Never;
        }
    }
    source
}

/// The link's properties. `x-priority` is renamed to this broker's own name for it.
fn link_properties(arguments: &Arguments, dialect: &Dialect) -> Option<Fields> {
    let properties = arguments.iter().map(|(name, value)| {
        let priority = value.as_i64().and_then(|number| number.try_into().ok());
        match priority.filter(|_| name == "x-priority") {
            Some(priority) => (dialect.priority_property.into(), Value::Int(priority)),
            None => (name.as_str().into(), amqp_value(value)),
        }
    });
    (!arguments.is_empty()).then(|| properties.collect())
}

fn symbols(names: &[&str]) -> Option<Array<Symbol>> {
    Some(Vec::from_iter(names.iter().copied().map(Symbol::from)).into())
}
