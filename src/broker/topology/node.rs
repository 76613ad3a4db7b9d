//! Resolves `node`, `filters` and `asyncapi` to a queue, a binding to an exchange, or an address
//! that only the broker understands.

use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::config::{
    Binding, Channel, ConfigError, ExchangeType, Filter, FilterType, Protocol, SourceConfig,
};

#[derive(Debug, Default)]
pub(crate) struct ResolvedNode {
    /// The address for an AMQP 1.0 broker other than RabbitMQ, if it is not the queue's name.
    pub address: Option<String>,
    /// Whether that address has neither of RabbitMQ's forms.
    pub is_raw: bool,
    pub queue: Option<String>,
    pub binding: Option<NodeBinding>,
    pub filters: Vec<Filter>,
}

/// How RabbitMQ reads from an exchange.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeBinding {
    pub binding: Binding,
    /// The filter that it stands for.
    pub filter: Option<FilterType>,
    /// The types of exchange on which this binding selects the right messages. Empty if any will
    /// do.
    pub kinds: &'static [ExchangeType],
}

impl ResolvedNode {
    /// A relative path to a document starts at `folder`.
    pub(crate) fn new(config: &SourceConfig, folder: &Path) -> Result<Self, ConfigError> {
        let channel = config.asyncapi.as_ref().map(|api| api.load(folder)).transpose();
        let mut channel = channel.map_err(|error| error.under("asyncapi"))?;
        let mut filters = config.filters.clone();
        filters.extend(channel.iter_mut().flat_map(|channel| channel.filters.drain(..)));
        Filter::check_all(&filters).map_err(|error| error.under("filters"))?;
        let mut node = Self { filters, queue: config.queue.clone(), ..Self::default() };
        match (&config.node, channel) {
            (Some(address), _) => node.read_address(address)?,
            (None, Some(channel)) => node.read_channel(channel, config)?,
            (None, None) => {}
        }
        if config.protocol == Protocol::Amqp091 {
            node.check_for_amqp091()?;
        }
        Ok(node)
    }

    fn read_address(&mut self, address: &str) -> Result<(), ConfigError> {
        let fault = |cause| Err(ConfigError::new("node", cause));
        let parts = address.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy());
        let parts = Vec::from_iter(parts);
        match *Vec::from_iter(parts.iter().map(AsRef::as_ref)) {
            [""] | ["", "exchanges" | "queues", ""] => return fault("the name is empty; give one"),
            ["", "exchanges", exchange] | ["", "exchanges", exchange, ""] => {
                self.bind(exchange, None)
            }
            ["", "exchanges", _, _] if self.binding_filter().is_some() => {
                return fault("both this and a filter give the routing key; remove one");
            }
            ["", "exchanges", exchange, key] => self.bind(exchange, Some(key)),
            _ if self.queue.is_some() => {
                return fault("`queue` goes only with `/exchanges/NAME`; remove one of the two");
            }
            ["", "queues", queue] => self.queue = Some(queue.into()),
            _ => (self.queue, self.is_raw) = (Some(address.into()), true),
        }
        self.address = Some(address.into());
        Ok(())
    }

    fn read_channel(&mut self, channel: Channel, config: &SourceConfig) -> Result<(), ConfigError> {
        let Channel { address, exchange, queue, .. } = channel;
        let is_named =
            self.queue.is_some() || config.address.is_some() || !config.bindings.is_empty();
        self.queue = self.queue.take().or(queue);
        match exchange {
            // A key with a `{parameter}` matches no message, so a direct exchange needs its key
            // from a filter.
            Some((exchange, key)) if key.contains('{') => self.bind(&exchange, None),
            Some((exchange, key)) => self.bind(&exchange, Some(&key)),
            None if address.starts_with("/exchanges/") => return self.read_address(&address),
            None if is_named || self.queue.is_some() => {}
            None if address.starts_with("/queues/") => return self.read_address(&address),
            None if config.protocol == Protocol::Amqp10 => self.queue = Some(address.clone()),
            None => {
                return Err(ConfigError::new(
                    "asyncapi.channel",
                    "the channel has no `amqp` binding with an exchange or a queue; add one, or set `queue`, `node` or `protocol: \"1.0\"`",
                ));
            }
        }
        self.address = config.queue.is_none().then_some(address);
        Ok(())
    }

    /// Binds by the filter, else by `key`, else to all that the exchange gets.
    fn bind(&mut self, exchange: &str, key: Option<&str>) {
        use ExchangeType::{Direct, Fanout, Headers, Topic};

        let mut binding = Binding { exchange: exchange.into(), ..Binding::default() };
        let filter = self.binding_filter();
        let kinds: &[_] = match filter {
            Some(filter) if filter.kind == FilterType::HeadersBinding => {
                binding.headers = filter.headers();
                &[Headers]
            }
            Some(filter) => {
                binding.routing_key = filter.text();
                let is_pattern =
                    binding.routing_key.split('.').any(|word| matches!(word, "*" | "#"));
                match (filter.kind, is_pattern) {
                    (FilterType::TopicBinding, true) => &[Topic],
                    (FilterType::TopicBinding, false) => &[Topic, Direct],
                    (_, true) => &[Direct],
                    (_, false) => &[Direct, Topic],
                }
            }
            None => {
                binding.routing_key = key.unwrap_or("#").into();
                if key.is_some() { &[] } else { &[Fanout, Topic, Headers] }
            }
        };
        self.binding =
            Some(NodeBinding { binding, filter: filter.map(|filter| filter.kind), kinds });
    }

    fn binding_filter(&self) -> Option<&Filter> {
        self.filters.iter().find(|filter| filter.kind.is_binding())
    }

    fn check_for_amqp091(&self) -> Result<(), ConfigError> {
        if self.is_raw {
            return Err(ConfigError::new(
                "node",
                "AMQP 0-9-1 has only `/queues/NAME` and `/exchanges/NAME`; for any other address set `protocol: \"1.0\"`",
            ));
        }
        match unbound(&self.filters, self.binding.as_ref()).next() {
            Some(kind) => {
                Err(ConfigError::new("filters", kind.not_applied("AMQP 0-9-1 has no filters")))
            }
            None => Ok(()),
        }
    }
}

impl NodeBinding {
    /// Says that the exchange is not of a type that this binding works on.
    pub(crate) fn misfit(&self) -> String {
        let exchange = &self.binding.exchange;
        match self.filter {
            Some(kind) => {
                kind.not_applied(&format!("the exchange `{exchange}` is of another type"))
            }
            None => format!(
                "the exchange `{exchange}` needs a routing key; add a legacy binding to `filters`"
            ),
        }
    }
}

/// The filters that `binding` does not stand for.
pub(crate) fn unbound(
    filters: &[Filter],
    binding: Option<&NodeBinding>,
) -> impl Iterator<Item = FilterType> {
    let bound = binding.and_then(|binding| binding.filter);
    filters.iter().map(|filter| filter.kind).filter(move |kind| Some(*kind) != bound)
}
