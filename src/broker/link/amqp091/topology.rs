//! Declares, checks and removes what a [`Topology`] names.

use amq_protocol::protocol::{AMQPClass, exchange, queue};

use super::{arguments::field_table, connection::Connection};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::topology::Topology,
    broker::topology::node::NodeBinding,
    config::{Binding, ExchangeConfig, ExchangeType, QueueConfig},
};

impl Connection {
    pub(super) async fn declare(&mut self, topology: &Topology) -> Result<(), BrokerError> {
        for exchange in &topology.exchanges {
            if !(exchange.only_if_missing && self.adopt_exchange(&exchange.config).await?) {
                self.declare_exchange(&exchange.config).await?;
            }
        }
        if let Some(binding) = &topology.node_binding {
            self.check_exchange_type(binding).await?;
        }
        if let Some(queue) = &topology.declare_queue
            && (!queue.only_if_missing || is_missing(self.find_queue(&topology.queue).await)?)
        {
            self.declare_queue(&topology.queue, &queue.config).await?;
        }
        for binding in &topology.bindings {
            self.bind(&topology.queue, binding).await?;
        }
        Ok(())
    }

    /// Looks for what `topology` needs and does not declare.
    pub(super) async fn check(&mut self, topology: &Topology) -> Result<(), BrokerError> {
        if topology.declare_queue.is_none() {
            self.find_queue(&topology.queue).await?;
        }
        for exchange in topology.exchanges.iter().filter(|exchange| exchange.only_if_missing) {
            self.adopt_exchange(&exchange.config).await?;
        }
        for binding in &topology.bindings {
            if !topology.exchanges.iter().any(|exchange| exchange.config.name == binding.exchange) {
                self.find_exchange(&binding.exchange).await?;
            }
        }
        if let Some(binding) = &topology.node_binding {
            // If it is still missing here, the source will declare it.
            is_missing(self.check_exchange_type(binding).await)?;
        }
        Ok(())
    }

    /// Returns whether the exchange exists. It is then used as it is, which may surprise the user.
    async fn adopt_exchange(&mut self, wanted: &ExchangeConfig) -> Result<bool, BrokerError> {
        let (name, kind) = (&wanted.name, wanted.kind.name());
        if is_missing(self.find_exchange(name).await)? {
            return Ok(false);
        }
        if !self.is_rabbitmq {
            return Ok(true);
        }
        match self.has_type(name, wanted.kind).await {
            Ok(false) => tracing::warn!(
                "`{name}` exists and is no {kind} exchange, so the address may select other messages than it says, or none"
            ),
            Err(error) if error.kind() != BrokerErrorKind::Refused => return Err(error),
            _ => {}
        }
        Ok(true)
    }

    /// An exchange of another type would take the binding, and not filter by it.
    async fn check_exchange_type(&mut self, bound: &NodeBinding) -> Result<(), BrokerError> {
        let name = &bound.binding.exchange;
        if bound.kinds.is_empty() {
            return Ok(());
        }
        self.find_exchange(name).await?;
        for &kind in bound.kinds {
            match self.has_type(name, kind).await {
                Ok(false) => {}
                Err(error) if error.kind() == BrokerErrorKind::Refused => {
                    let kind = kind.name();
                    tracing::warn!(
                        "the binding needs `{name}` to be a {kind} exchange, which this user may not check: {error}"
                    );
                    return Ok(());
                }
                answer => return answer.map(drop),
            }
        }
        Err(BrokerError::refused(bound.misfit()))
    }

    /// The only way to ask is to declare what exists. The broker compares the type before the rest.
    async fn has_type(&mut self, name: &str, kind: ExchangeType) -> Result<bool, BrokerError> {
        match self.declare_exchange(&ExchangeConfig::durable(name, kind)).await {
            Err(error) if error.kind() == BrokerErrorKind::Conflict => {
                Ok(!error.to_string().contains("arg 'type'"))
            }
            answer => answer.map(|()| true),
        }
    }

    /// Returns how many messages wait in the queue.
    pub(super) async fn find_queue(&mut self, name: &str) -> Result<u64, BrokerError> {
        let declare = queue::Declare { queue: name.into(), passive: true, ..Default::default() };
        let method = AMQPClass::Queue(queue::AMQPMethod::Declare(declare));
        match self.request(&format!("looking for the queue `{name}`"), method).await? {
            AMQPClass::Queue(queue::AMQPMethod::DeclareOk(found)) => Ok(found.message_count.into()),
            _ => Err(super::protocol_error("a wrong answer")),
        }
    }

    pub(super) async fn find_exchange(&mut self, name: &str) -> Result<(), BrokerError> {
        let declare =
            exchange::Declare { exchange: name.into(), passive: true, ..Default::default() };
        let method = AMQPClass::Exchange(exchange::AMQPMethod::Declare(declare));
        self.request(&format!("looking for the exchange `{name}`"), method).await.map(drop)
    }

    pub(super) async fn delete_queue(&mut self, name: &str) -> Result<(), BrokerError> {
        let method = AMQPClass::Queue(queue::AMQPMethod::Delete(queue::Delete {
            queue: name.into(),
            ..Default::default()
        }));
        self.request(&format!("deleting the queue `{name}`"), method).await.map(drop)
    }

    async fn declare_exchange(&mut self, config: &ExchangeConfig) -> Result<(), BrokerError> {
        let method = AMQPClass::Exchange(exchange::AMQPMethod::Declare(exchange::Declare {
            exchange: config.name.as_str().into(),
            kind: config.kind.name().into(),
            durable: config.durable,
            auto_delete: config.auto_delete,
            arguments: field_table(&config.arguments),
            ..Default::default()
        }));
        self.request(&format!("declaring the exchange `{}`", config.name), method).await.map(drop)
    }

    async fn declare_queue(&mut self, name: &str, config: &QueueConfig) -> Result<(), BrokerError> {
        let method = AMQPClass::Queue(queue::AMQPMethod::Declare(queue::Declare {
            queue: name.into(),
            durable: config.durable,
            auto_delete: config.auto_delete,
            arguments: field_table(&config.arguments),
            ..Default::default()
        }));
        self.request(&format!("declaring the queue `{name}`"), method).await.map(drop)
    }

    async fn bind(&mut self, queue: &str, binding: &Binding) -> Result<(), BrokerError> {
        let method = AMQPClass::Queue(queue::AMQPMethod::Bind(queue::Bind {
            queue: queue.into(),
            exchange: binding.exchange.as_str().into(),
            routing_key: binding.routing_key.as_str().into(),
            arguments: field_table(&binding.arguments()),
            nowait: false,
        }));
        self.request(&format!("binding to the exchange `{}`", binding.exchange), method)
            .await
            .map(drop)
    }
}

fn is_missing<T>(found: Result<T, BrokerError>) -> Result<bool, BrokerError> {
    match found {
        Err(error) if error.kind() == BrokerErrorKind::Missing => Ok(true),
        found => found.map(|_| false),
    }
}
