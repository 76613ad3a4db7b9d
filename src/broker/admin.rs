//! Declares, checks and removes what a [`Topology`] names, through lapin.

use lapin::{
    Channel, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions, QueueDeleteOptions},
    types::FieldTable,
};

use super::{
    Broker, BrokerError, BrokerErrorKind, Cause, Client, Endpoint,
    arguments::field_table,
    topology::{Topology, node::NodeBinding},
};
use crate::config::{Binding, ExchangeConfig, ExchangeType, QueueConfig};

/// A connection for managing the topology. It never consumes, so closing it cannot delete an
/// auto-delete queue.
pub(crate) struct Admin {
    client: Client,
    channel: Channel,
}

/// Declares `topology`. If that names only a queue to read, no connection is made.
pub(crate) async fn declare(endpoint: &Endpoint, topology: &Topology) -> Result<(), BrokerError> {
    if topology.declares_nothing() {
        return Ok(());
    }
    briefly(endpoint, async |admin| admin.declare(topology).await).await
}

/// Does `work` on a connection of its own, which is closed afterwards.
pub(crate) async fn briefly<T>(
    endpoint: &Endpoint,
    work: impl AsyncFnOnce(&mut Admin) -> Result<T, BrokerError>,
) -> Result<T, BrokerError> {
    let mut admin = Admin::open(endpoint).await?;
    let result = work(&mut admin).await;
    // After a timeout the close is skipped, since the broker would not answer that either.
    if !result.as_ref().is_err_and(|error| error.kind() == BrokerErrorKind::Unavailable) {
        admin.close().await;
    }
    result
}

impl Admin {
    pub(crate) async fn open(endpoint: &Endpoint) -> Result<Self, BrokerError> {
        let client = Client::open(endpoint).await?;
        Ok(Self { channel: client.channel().await?, client })
    }

    /// Logs in at the first endpoint that answers. Returns `None` if the broker has no AMQP 0-9-1.
    pub(crate) async fn at_any(endpoints: &[Endpoint]) -> Result<Option<Self>, BrokerError> {
        let mut result = Ok(None);
        for endpoint in endpoints {
            result = match has_topology(endpoint).await {
                Ok(true) => Self::open(endpoint).await.map(Some),
                answer => answer.map(|_| None),
            };
            if result.is_ok() {
                break;
            }
        }
        result
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// The connection and its channel, which is open if the last request succeeded.
    pub(crate) fn into_parts(self) -> (Client, Channel) {
        (self.client, self.channel)
    }

    pub(crate) async fn close(self) {
        self.client.close().await;
    }

    pub(crate) async fn declare(&mut self, topology: &Topology) -> Result<(), BrokerError> {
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
            let config = match self.client.broker().dialect.has_qpid_arguments {
                true if topology.is_private => &topology.private_queue_on_qpid(&queue.config),
                _ => &queue.config,
            };
            self.declare_queue(&topology.queue, config).await?;
        }
        for binding in &topology.bindings {
            self.bind(&topology.queue, binding).await?;
        }
        Ok(())
    }

    /// Looks for what `topology` needs and does not declare.
    pub(crate) async fn check(&mut self, topology: &Topology) -> Result<(), BrokerError> {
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

    /// Returns whether the exchange exists. An existing one is used as it is, with a warning if its
    /// type differs.
    async fn adopt_exchange(&mut self, wanted: &ExchangeConfig) -> Result<bool, BrokerError> {
        let (name, kind) = (&wanted.name, wanted.kind.name());
        if is_missing(self.find_exchange(name).await)? {
            return Ok(false);
        }
        if !self.client.broker().is_rabbitmq() {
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

    /// Whether the exchange has this type. AMQP has no such request, so this declares the exchange
    /// again. The broker compares the type before the other settings.
    async fn has_type(&mut self, name: &str, kind: ExchangeType) -> Result<bool, BrokerError> {
        match self.declare_exchange(&ExchangeConfig::durable(name, kind)).await {
            Err(error) if error.kind() == BrokerErrorKind::Conflict => {
                Ok(error.cause() != Some(Cause::OtherExchangeType))
            }
            answer => answer.map(|()| true),
        }
    }

    /// Returns how many messages wait in the queue.
    pub(crate) async fn find_queue(&mut self, name: &str) -> Result<u64, BrokerError> {
        self.reopen().await?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let request = self.channel.queue_declare(name.into(), passive, FieldTable::default());
        let queue =
            self.client.request(&format!("looking for the queue `{name}`"), request).await?;
        Ok(queue.message_count().into())
    }

    async fn find_exchange(&mut self, name: &str) -> Result<(), BrokerError> {
        self.reopen().await?;
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        // Qpid Broker-J compares the type even in a passive declaration, unless it is empty.
        let (kind, arguments) = (ExchangeKind::Custom(String::new()), FieldTable::default());
        let request = self.channel.exchange_declare(name.into(), kind, passive, arguments);
        self.client.request(&format!("looking for the exchange `{name}`"), request).await
    }

    pub(crate) async fn delete_queue(
        &mut self,
        name: &str,
        if_empty: bool,
    ) -> Result<(), BrokerError> {
        self.reopen().await?;
        let request = self
            .channel
            .queue_delete(name.into(), QueueDeleteOptions { if_empty, ..Default::default() });
        self.client.request(&format!("deleting the queue `{name}`"), request).await.map(drop)
    }

    async fn declare_exchange(&mut self, config: &ExchangeConfig) -> Result<(), BrokerError> {
        self.reopen().await?;
        let ExchangeConfig { ref name, durable, auto_delete, .. } = *config;
        let request = self.channel.exchange_declare(
            name.as_str().into(),
            ExchangeKind::Custom(config.kind.name().into()),
            ExchangeDeclareOptions { durable, auto_delete, ..Default::default() },
            field_table(&config.arguments),
        );
        self.client.request(&format!("declaring the exchange `{name}`"), request).await
    }

    pub(crate) async fn declare_queue(
        &mut self,
        name: &str,
        config: &QueueConfig,
    ) -> Result<(), BrokerError> {
        self.reopen().await?;
        let QueueConfig { durable, auto_delete, .. } = *config;
        let request = self.channel.queue_declare(
            name.into(),
            QueueDeclareOptions { durable, auto_delete, ..Default::default() },
            field_table(&config.arguments),
        );
        self.client.request(&format!("declaring the queue `{name}`"), request).await.map(drop)
    }

    async fn bind(&mut self, queue: &str, binding: &Binding) -> Result<(), BrokerError> {
        self.reopen().await?;
        let Binding { exchange, routing_key, .. } = binding;
        let request = self.channel.queue_bind(
            queue.into(),
            exchange.as_str().into(),
            routing_key.as_str().into(),
            Default::default(),
            field_table(&binding.arguments()),
        );
        self.client.request(&format!("binding to the exchange `{exchange}`"), request).await
    }

    /// Removes the bindings that `topology` makes.
    pub(crate) async fn unbind(&mut self, topology: &Topology) -> Result<(), BrokerError> {
        for binding @ Binding { exchange, routing_key, .. } in &topology.bindings {
            self.reopen().await?;
            let request = self.channel.queue_unbind(
                topology.queue.as_str().into(),
                exchange.as_str().into(),
                routing_key.as_str().into(),
                field_table(&binding.arguments()),
            );
            let action = format!("unbinding from the exchange `{exchange}`");
            is_missing(self.client.request(&action, request).await)?;
        }
        Ok(())
    }

    /// Replaces the channel if the broker has closed it, which is how it refuses a request.
    async fn reopen(&mut self) -> Result<(), BrokerError> {
        if !self.channel.status().connected() {
            self.channel = self.client.channel().await?;
        }
        Ok(())
    }
}

fn is_missing<T>(found: Result<T, BrokerError>) -> Result<bool, BrokerError> {
    match found {
        Err(error) if error.kind() == BrokerErrorKind::Missing => Ok(true),
        found => found.map(|_| false),
    }
}

/// Whether the broker says that this is a classic queue, which has no delivery limit.
#[cfg_attr(not(feature = "amqp10"), expect(unused_variables, reason = "it cannot ask"))]
pub(crate) async fn is_classic(endpoints: &[Endpoint], broker: Broker, queue: &str) -> bool {
    #[cfg(feature = "amqp10")]
    for endpoint in endpoints.iter().filter(|_| broker.has_management_node()) {
        if let Ok(Some((kind, _))) = super::wire::amqp10::describe_queue(endpoint, queue).await {
            return kind == super::QueueKind::Classic;
        }
    }
    false
}

/// AMQP 1.0 has no topology, but RabbitMQ also speaks 0-9-1 on the same port.
pub(super) async fn has_topology(endpoint: &Endpoint) -> Result<bool, BrokerError> {
    match endpoint.protocol {
        #[cfg(feature = "amqp10")]
        crate::config::Protocol::Amqp10 => super::wire::amqp10::is_rabbitmq(endpoint).await,
        _ => Ok(true),
    }
}
