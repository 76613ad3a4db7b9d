//! The differences between brokers, selected by how a broker identifies itself. `docs/brokers.md`
//! says which of them were seen on a running broker, and which come from its source or
//! documentation.
#![cfg_attr(not(feature = "amqp10"), allow(dead_code, reason = "much of it is for AMQP 1.0"))]

use crate::config::FilterType::{self, *};

/// The broker at the other end of a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Broker {
    pub dialect: &'static Dialect,
    /// The major and minor version.
    pub version: (u32, u32),
}

#[derive(Debug)]
pub(crate) struct Dialect {
    pub name: &'static str,
    /// What identifies the broker: a part of its product name, the name of one of its properties,
    /// or a SASL mechanism that only it has.
    sign: &'static str,
    /// By default the broker drops or dead-letters a message after this many deliveries. For a
    /// broker with no such limit, the value still serves to end a restart loop.
    pub delivery_limit: u64,
    /// Whether every queue accepts `x-stream-offset`, so that a stream shows only by refusing a bad
    /// value.
    pub only_streams_check_offsets: bool,
    /// Whether an open connection can be given a new OAuth 2 token.
    pub takes_new_tokens: bool,
    /// Whether it has Qpid's queue arguments, and refuses a declaration with RabbitMQ's.
    pub has_qpid_arguments: bool,
    /// Whether an attach succeeds for an address that did not exist, and perhaps creates it.
    pub attaches_to_anything: bool,
    /// The filters that it may apply. Its attach must still confirm each one.
    pub filters: &'static [FilterType],
    pub topics: Topics,
    pub rejection: Rejection,
    /// The link property for a consumer's priority.
    pub priority_property: &'static str,
    /// Whether it takes an unsettled message back unless the message's lock is renewed.
    pub locks_expire: bool,
    /// Whether an address may be a partition of an event hub, whose position the client keeps.
    pub has_partitions: bool,
}

/// How an AMQP 1.0 link reads a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topics {
    /// It asks with the capability `topic`, as in the JMS mapping.
    ByCapability,
    /// As above, but a link with no capability may be attached to a topic without being told.
    ByDefault,
    /// The address starts with `topic://`.
    ByPrefix,
    /// A link cannot make a durable subscription. The text tells the user what to do instead.
    NoSubscriptions(&'static str),
}

/// How to reject a message so that it does not come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rejection {
    /// The outcome `rejected`, or over AMQP 0-9-1 `basic.reject`.
    Rejected,
    /// `rejected` with this error condition. Without it the message is delivered again.
    RejectedWith(&'static str),
    /// `modified` with `undeliverable-here`, or over AMQP 0-9-1 `basic.nack`. After a plain
    /// rejection the message is delivered again at once.
    UndeliverableHere,
}

/// The behaviour in the specifications, with the lowest delivery limit of any known broker.
const UNKNOWN: Dialect = Dialect {
    name: "this broker",
    sign: "",
    delivery_limit: 10,
    only_streams_check_offsets: false,
    takes_new_tokens: false,
    has_qpid_arguments: false,
    attaches_to_anything: false,
    filters: &[DirectBinding, TopicBinding, HeadersBinding, NoLocal, Selector, XQuery],
    topics: Topics::ByCapability,
    rejection: Rejection::Rejected,
    priority_property: "priority",
    locks_expire: false,
    has_partitions: false,
};

pub(crate) const RABBITMQ: Dialect = Dialect {
    name: "RabbitMQ",
    sign: "RabbitMQ",
    delivery_limit: 20,
    takes_new_tokens: true,
    topics: Topics::NoSubscriptions("read the exchange through a named `queue`"),
    priority_property: "rabbitmq:priority",
    ..UNKNOWN
};

const KNOWN: &[Dialect] = &[
    RABBITMQ,
    Dialect {
        name: "LavinMQ",
        sign: "LavinMQ",
        delivery_limit: 20,
        only_streams_check_offsets: true,
        takes_new_tokens: true,
        ..UNKNOWN
    },
    Dialect {
        name: "Artemis",
        sign: "artemis",
        attaches_to_anything: true,
        filters: &[NoLocal, Selector],
        topics: Topics::ByDefault,
        ..UNKNOWN
    },
    Dialect {
        name: "ActiveMQ Classic",
        sign: "ActiveMQ",
        delivery_limit: 20,
        attaches_to_anything: true,
        filters: &[NoLocal, Selector],
        topics: Topics::ByPrefix,
        ..UNKNOWN
    },
    Dialect {
        name: "Qpid Broker-J",
        sign: "qpid.instance_name",
        delivery_limit: 20,
        has_qpid_arguments: true,
        rejection: Rejection::UndeliverableHere,
        ..UNKNOWN
    },
    // This router confirms whatever a link asks for, but applies none of it.
    Dialect {
        name: "Qpid Dispatch",
        sign: "qpid-dispatch-router",
        attaches_to_anything: true,
        filters: &[],
        topics: Topics::NoSubscriptions("connect to the broker behind it"),
        ..UNKNOWN
    },
    // Service Bus and Event Hubs name no product.
    Dialect {
        name: "Azure",
        sign: "MSSBCBS",
        topics: Topics::NoSubscriptions("create one there, and read `TOPIC/subscriptions/NAME`"),
        rejection: Rejection::RejectedWith("com.microsoft:dead-letter"),
        locks_expire: true,
        has_partitions: true,
        ..UNKNOWN
    },
];

impl Broker {
    pub(crate) const UNKNOWN: Self = Self { dialect: &UNKNOWN, version: (u32::MAX, u32::MAX) };

    /// `names` are those of the broker's properties and SASL mechanisms.
    pub(crate) fn identify(product: &str, version: &str, names: &[impl AsRef<str>]) -> Self {
        let dialect = KNOWN.iter().find(|Dialect { sign, .. }| {
            product.contains(sign) || names.iter().any(|name| name.as_ref() == *sign)
        });
        // A build with no proper version is taken for a recent one.
        let mut numbers = version.split('.').map(str::parse);
        let mut next = || numbers.next().and_then(Result::ok).unwrap_or(u32::MAX);
        Self { dialect: dialect.unwrap_or(&UNKNOWN), version: (next(), next()) }
    }

    pub(crate) fn is_rabbitmq(self) -> bool {
        self.dialect.name == RABBITMQ.name
    }

    pub(crate) fn rabbitmq_version(self) -> Option<(u32, u32)> {
        self.is_rabbitmq().then_some(self.version)
    }

    /// Whether it can be asked about a queue over AMQP 1.0.
    pub(crate) fn has_management_node(self) -> bool {
        self.rabbitmq_version() >= Some((4, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_is_known_by_its_product_a_property_or_a_mechanism() {
        for (product, name, want) in [
            ("RabbitMQ", "PLAIN", "RabbitMQ"),
            ("Tanzu RabbitMQ", "PLAIN", "RabbitMQ"),
            ("LavinMQ", "PLAIN", "LavinMQ"),
            ("apache-activemq-artemis", "PLAIN", "Artemis"),
            ("ActiveMQ", "PLAIN", "ActiveMQ Classic"),
            ("unknown", "qpid.instance_name", "Qpid Broker-J"),
            ("qpid-dispatch-router", "PLAIN", "Qpid Dispatch"),
            ("", "MSSBCBS", "Azure"),
            ("qpid-cpp", "qpid.federation_tag", "this broker"),
            ("", "", "this broker"),
        ] {
            assert_eq!(Broker::identify(product, "", &[name]).dialect.name, want);
        }
    }

    #[test]
    fn a_version_is_read_as_far_as_it_is_numbers() {
        let version = |text| Broker::identify("RabbitMQ", text, &[""]).rabbitmq_version();
        assert_eq!(version("3.13.7"), Some((3, 13)));
        assert_eq!(version("4.2.0-beta.1"), Some((4, 2)));
        assert!(version("main") > Some((4, 2)));
    }
}
