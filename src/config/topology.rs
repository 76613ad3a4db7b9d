use schemars::JsonSchema;
use serde::Deserialize;

/// AMQP arguments or headers. Values keep their types: `4` is an integer, and `"4"` is text.
pub type Arguments = serde_json::Map<String, serde_json::Value>;

/// What to declare. A conflict with what exists is an error.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Declare {
    /// An exchange.
    pub exchange: Option<ExchangeConfig>,
    /// The source's queue.
    #[serde(deserialize_with = "super::present")]
    pub queue: Option<QueueConfig>,
}

/// An exchange to declare.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExchangeConfig {
    /// The exchange's name.
    pub name: String,
    /// How it routes.
    #[serde(rename = "type")]
    pub kind: ExchangeType,
    /// Whether it outlives a restart of the broker.
    #[serde(default = "yes")]
    pub durable: bool,
    /// Whether it is deleted with its last binding.
    #[serde(default)]
    pub auto_delete: bool,
    /// Arguments, such as `alternate-exchange`.
    #[serde(default)]
    pub arguments: Arguments,
}

/// How an exchange routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ExchangeType {
    /// To the queues bound with the message's key.
    Direct,
    /// To the queues bound with a pattern that the key matches.
    Topic,
    /// To every bound queue.
    Fanout,
    /// To the queues bound with the message's headers.
    Headers,
}

/// How to declare the source's queue.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueConfig {
    /// Whether it outlives a restart of the broker.
    pub durable: bool,
    /// Whether it is deleted, messages and all, when its last consumer leaves.
    pub auto_delete: bool,
    /// Arguments, such as `x-queue-type`.
    pub arguments: Arguments,
}

/// Which of an exchange's messages reach the queue.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    /// The exchange's name.
    pub exchange: String,
    /// The key for a direct exchange, or the pattern for a topic exchange.
    #[serde(default)]
    pub routing_key: String,
    /// The headers for a headers exchange.
    #[serde(default)]
    pub headers: Arguments,
    /// How many of `headers` must match. Default: `all`.
    #[serde(rename = "match")]
    pub header_match: Option<HeaderMatch>,
}

/// How many of a binding's headers a message must have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HeaderMatch {
    /// Every one.
    #[default]
    All,
    /// At least one.
    Any,
}

impl ExchangeConfig {
    pub(crate) fn durable(name: &str, kind: ExchangeType) -> Self {
        Self {
            name: name.into(),
            kind,
            durable: true,
            auto_delete: false,
            arguments: Arguments::new(),
        }
    }
}

impl ExchangeType {
    pub(super) const ALL: [Self; 4] = [Self::Direct, Self::Topic, Self::Fanout, Self::Headers];

    pub(crate) fn uses_keys(self) -> bool {
        matches!(self, Self::Direct | Self::Topic)
    }

    /// The name in AMQP.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Topic => "topic",
            Self::Fanout => "fanout",
            Self::Headers => "headers",
        }
    }
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self { durable: true, auto_delete: false, arguments: Arguments::new() }
    }
}

impl Binding {
    /// The binding's arguments in AMQP.
    pub(crate) fn arguments(&self) -> Arguments {
        let mut arguments = self.headers.clone();
        if !arguments.is_empty() {
            // Unless told, RabbitMQ leaves the headers that start with `x-` out of the match.
            let with_x = arguments.keys().any(|name| name.starts_with("x-") && name != "x-match");
            let mode = match (self.header_match.unwrap_or_default(), with_x) {
                (HeaderMatch::All, false) => "all",
                (HeaderMatch::Any, false) => "any",
                (HeaderMatch::All, true) => "all-with-x",
                (HeaderMatch::Any, true) => "any-with-x",
            };
            arguments.entry("x-match").or_insert(mode.into());
        }
        arguments
    }
}

fn yes() -> bool {
    true
}
