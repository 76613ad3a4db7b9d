//! The queue that a source reads, and what must exist at the broker around it.

pub(super) mod node;

use std::{path::Path, time::Duration};

use node::{NodeBinding, ResolvedNode};

use super::QueueKind;
use crate::config::{
    Address, Arguments, Binding, ConfigError, ExchangeConfig, Filter, QueueConfig, SourceConfig,
    SubscriptionConfig, check_name,
};

/// Vector's default, so that its configurations read the same queue.
const DEFAULT_QUEUE: &str = "vector";

/// How long a private queue outlives its process, or a broker that is out of reach.
const PRIVATE_QUEUE_EXPIRY: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topology {
    pub queue: String,
    /// Whether the queue has a made-up name, and ends with this run.
    pub is_private: bool,
    /// Whether a private queue is deleted at a stop with whatever it still has.
    pub is_disposable: bool,
    /// The queue's kind, if that is known without asking the broker.
    pub known_kind: Option<QueueKind>,
    /// Whether a private queue was made by an earlier run or source.
    pub is_adopted: bool,
    pub declare_queue: Option<Declaration<QueueConfig>>,
    pub exchanges: Vec<Declaration<ExchangeConfig>>,
    pub bindings: Vec<Binding>,
    /// The one among `bindings` that reads from an exchange node.
    pub node_binding: Option<NodeBinding>,
    /// The address for an AMQP 1.0 broker other than RabbitMQ.
    pub node: String,
    /// Whether `node` has neither of RabbitMQ's forms.
    pub is_raw_node: bool,
    /// Whether `node` is known to be a queue, because the key `queue` gave it.
    pub is_queue_node: bool,
    pub durable_subscription: Option<SubscriptionConfig>,
    pub filters: Vec<Filter>,
    /// A configured key, if any, that works over AMQP 1.0 only if the broker is RabbitMQ.
    pub key_for_rabbitmq: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Declaration<T> {
    pub config: T,
    /// Whether what exists is used as it is. If not, it must agree with `config`.
    pub only_if_missing: bool,
}

impl Topology {
    /// A relative path to an AsyncAPI document starts at `folder`.
    pub(crate) fn new(config: &SourceConfig, folder: &Path) -> Result<Self, ConfigError> {
        let node = ResolvedNode::new(config, folder)?;
        check(config, &node)?;
        let mut exchanges = Vec::from_iter(config.declare.exchange.clone().map(Declaration::exact));
        let mut declare_queue = config.declare.queue.clone().map(Declaration::exact);
        let mut bindings = config.bindings.clone();
        bindings.extend(node.binding.iter().map(|bound| bound.binding.clone()));
        let mut queue = node.queue;
        if let Some(address) = &config.address {
            let exchange = ExchangeConfig::durable(&address.exchange, address.kind);
            exchanges.push(Declaration::if_missing(exchange));
            declare_queue.get_or_insert(Declaration::if_missing(QueueConfig::default()));
            bindings.push(address.binding());
            queue = queue.or(address.queue.clone());
            if queue.is_none() && !address.kind.uses_keys() && !address.routing_key.is_empty() {
                let (kind, Address { exchange, routing_key: key, .. }) =
                    (address.kind.name(), address);
                tracing::warn!(
                    "a {kind} exchange ignores the routing key `{key}`, and the queue is private; for a queue of that name, write `{kind}://{exchange}//{key}`"
                );
            }
        }
        let is_private = queue.is_none() && !bindings.is_empty();
        if is_private {
            queue = Some(format!("amqp-source.{:016x}", fastrand::u64(..)));
            declare_queue = Some(Declaration::exact(private_queue_config(config)));
        }
        let queue = queue.unwrap_or(DEFAULT_QUEUE.into());
        Ok(Self {
            is_queue_node: node.address.is_none(),
            durable_subscription: config.subscription.clone(),
            known_kind: declare_queue.as_ref().and_then(|queue| declared_kind(&queue.config)),
            node: node.address.unwrap_or_else(|| queue.clone()),
            is_raw_node: node.is_raw,
            node_binding: node.binding,
            filters: node.filters,
            key_for_rabbitmq: key_for_rabbitmq(config),
            queue,
            is_private,
            is_disposable: false,
            is_adopted: false,
            declare_queue,
            exchanges,
            bindings,
        })
    }

    /// Only names a stream that is known to exist.
    pub(super) fn of_stream(&self, name: &str) -> Self {
        Self {
            queue: name.into(),
            known_kind: Some(QueueKind::Stream),
            declare_queue: None,
            exchanges: Vec::new(),
            bindings: Vec::new(),
            node_binding: None,
            filters: Vec::new(),
            ..self.clone()
        }
    }

    /// Whether it only names a queue that must exist.
    pub(crate) fn declares_nothing(&self) -> bool {
        self.declare_queue.is_none() && self.exchanges.is_empty() && self.bindings.is_empty()
    }

    /// How long the private queue lasts with no consumer.
    pub(crate) fn private_expiry(&self) -> Option<Duration> {
        let millis = self.queue_argument("x-expires")?.as_u64()?;
        self.is_private.then_some(Duration::from_millis(millis))
    }

    /// The private queue's declaration for Qpid. Queues cannot expire there, so a disposable one is
    /// deleted with its consumer instead.
    pub(crate) fn private_queue_on_qpid(&self, config: &QueueConfig) -> QueueConfig {
        let mut config = config.clone();
        let arguments = &mut config.arguments;
        arguments.retain(|name, _| !matches!(name.as_str(), "x-queue-type" | "x-expires"));
        for (ours, qpids) in
            [("x-max-length", "qpid.max_count"), ("x-max-length-bytes", "qpid.max_size")]
        {
            if let Some(limit) = arguments.remove(ours) {
                arguments.insert(qpids.into(), limit);
                arguments.insert("qpid.policy_type".into(), "ring".into());
            }
        }
        config.auto_delete |= self.is_disposable;
        config
    }

    /// Reads a private queue that an earlier source made, in place of a new one.
    pub(crate) fn adopt_private_queue(&mut self, name: &str) {
        if self.node == self.queue {
            self.node = name.into();
        }
        (self.queue, self.is_adopted) = (name.into(), true);
    }

    /// If both have a private queue, takes the made-up name of `other`'s, so that they compare equal.
    pub(crate) fn name_private_queue_as(&mut self, other: &Self) {
        if self.is_private && other.is_private {
            self.adopt_private_queue(&other.queue);
            self.is_adopted = other.is_adopted;
        }
    }

    /// Whether the node may be a topic, for which a broker keeps nothing while no link is attached.
    pub(crate) fn may_be_transient_subscription(&self) -> bool {
        self.is_raw_node && !self.is_queue_node && self.durable_subscription.is_none()
    }

    /// Whether a stop waits for the consumers to empty the queue.
    pub(crate) fn is_drained_at_stop(&self) -> bool {
        self.is_private && !self.is_disposable
    }

    /// Whether the declaration has the queue go with its last consumer.
    pub(crate) fn is_auto_delete(&self) -> bool {
        self.declare_queue.as_ref().is_some_and(|queue| queue.config.auto_delete)
    }

    /// False if the declaration shows that the queue is no stream.
    #[cfg(feature = "amqp10")]
    pub(crate) fn may_be_stream(&self) -> bool {
        self.known_kind.is_none_or(|kind| kind == QueueKind::Stream)
    }

    /// True if the declaration shows that the queue is a classic one.
    pub(crate) fn is_classic(&self) -> bool {
        self.known_kind == Some(QueueKind::Classic)
    }

    fn queue_argument(&self, name: &str) -> Option<&serde_json::Value> {
        self.declare_queue.as_ref()?.config.arguments.get(name)
    }
}

impl<T> Declaration<T> {
    fn exact(config: T) -> Self {
        Self { config, only_if_missing: false }
    }

    fn if_missing(config: T) -> Self {
        Self { config, only_if_missing: true }
    }
}

fn declared_kind(queue: &QueueConfig) -> Option<QueueKind> {
    Some(match queue.arguments.get("x-queue-type")?.as_str()? {
        "classic" => QueueKind::Classic,
        "stream" => QueueKind::Stream,
        "quorum" => QueueKind::Quorum,
        _ => QueueKind::Unknown,
    })
}

fn key_for_rabbitmq(config: &SourceConfig) -> Option<&'static str> {
    let keys = [
        ("`declare`", config.declare.exchange.is_some() || config.declare.queue.is_some()),
        ("`bindings`", !config.bindings.is_empty()),
        ("`address`", config.address.is_some()),
        ("`queue` beside `node`", config.queue.is_some() && config.node.is_some()),
    ];
    keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
}

/// An exclusive queue would go with its connection, so this is a durable one that expires.
fn private_queue_config(config: &SourceConfig) -> QueueConfig {
    let mut queue = config.declare.queue.clone().unwrap_or_default();
    queue.arguments.entry("x-queue-type").or_insert("classic".into());
    queue.arguments.entry("x-expires").or_insert((PRIVATE_QUEUE_EXPIRY.as_secs() * 1000).into());
    queue
}

fn check(config: &SourceConfig, node: &ResolvedNode) -> Result<(), ConfigError> {
    let node_key = if config.node.is_some() { "node" } else { "asyncapi" };
    if node.is_raw && (config.declare.queue.is_some() || !config.bindings.is_empty()) {
        let remedy = "`declare.queue` and `bindings` need a queue; use `queue` in place of this";
        return Err(ConfigError::new(node_key, remedy));
    }
    if let Some(bound) = &node.binding {
        let key = if config.filters.is_empty() { node_key } else { "filters" };
        check_binding(&bound.binding).map_err(|error| error.under(key))?;
    }
    if let Some(queue) = &node.queue {
        let key = if config.queue.is_some() { "queue" } else { node_key };
        if !node.is_raw {
            check_given(key, queue)?;
        }
        let in_address = config.address.as_ref().and_then(|address| address.queue.as_ref());
        if in_address.is_some_and(|other| other != queue) {
            return Err(ConfigError::new(
                key,
                "`address` names another queue; remove one of the two",
            ));
        }
    }
    if let Some(exchange) = &config.declare.exchange {
        check_given("declare.exchange.name", &exchange.name)?;
        check_arguments("declare.exchange.arguments", &exchange.arguments)?;
    }
    if let Some(queue) = &config.declare.queue {
        check_arguments("declare.queue.arguments", &queue.arguments)?;
    }
    config.bindings.iter().enumerate().try_for_each(|(index, binding)| {
        check_binding(binding).map_err(|error| error.under(&format!("bindings.{index}")))
    })
}

fn check_binding(binding: &Binding) -> Result<(), ConfigError> {
    check_given("exchange", &binding.exchange)?;
    check_name("routing_key", &binding.routing_key)?;
    check_arguments("headers", &binding.headers)?;
    if binding.header_match.is_some() && binding.headers.is_empty() {
        return Err(ConfigError::new("match", "there is nothing to match; add `headers`"));
    }
    Ok(())
}

fn check_given(key: &str, name: &str) -> Result<(), ConfigError> {
    if name.is_empty() {
        return Err(ConfigError::new(key, "the name is empty; give one"));
    }
    check_name(key, name)
}

pub(crate) fn check_arguments(key: &str, arguments: &Arguments) -> Result<(), ConfigError> {
    arguments.iter().try_for_each(|(name, value)| {
        check_name(key, name)?;
        check_argument(&format!("{key}.{name}"), value)
    })
}

fn check_argument(key: &str, value: &serde_json::Value) -> Result<(), ConfigError> {
    match value {
        serde_json::Value::Object(table) => check_arguments(key, table),
        serde_json::Value::Array(items) => {
            items.iter().try_for_each(|item| check_argument(key, item))
        }
        number if number.is_u64() && !number.is_i64() => Err(ConfigError::new(
            key,
            "AMQP has no integer this large; put it in quotes to send text",
        )),
        _ => Ok(()),
    }
}
