use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Arguments, ConfigError};

/// A filter that the broker applies, as in AsyncAPI's `amqp1` operation binding.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Which filter.
    #[serde(rename = "type")]
    pub kind: FilterType,
    /// The key, pattern, headers or expression.
    #[serde(default)]
    pub value: Value,
}

/// The filters that Apache has registered for AMQP 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum FilterType {
    /// Messages with this routing key.
    #[serde(
        rename = "apache.org:legacy-amqp-direct-binding",
        alias = "apache.org:legacy-amqp-direct-binding:string"
    )]
    DirectBinding,
    /// Messages whose routing key matches this topic pattern.
    #[serde(
        rename = "apache.org:legacy-amqp-topic-binding",
        alias = "apache.org:legacy-amqp-topic-binding:string"
    )]
    TopicBinding,
    /// Messages that have every one of these headers.
    #[serde(
        rename = "apache.org:legacy-amqp-headers-binding",
        alias = "apache.org:legacy-amqp-headers-binding:map"
    )]
    HeadersBinding,
    /// Messages that were not sent on this connection. It has no value.
    #[serde(rename = "apache.org:no-local-filter", alias = "apache.org:no-local-filter:list")]
    NoLocal,
    /// Messages that match this JMS selector.
    #[serde(rename = "apache.org:selector-filter", alias = "apache.org:selector-filter:string")]
    Selector,
    /// Messages that match this XQuery expression.
    #[serde(rename = "apache.org:xquery-filter", alias = "apache.org:xquery-filter:string")]
    XQuery,
}

impl FilterType {
    /// The name in a configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::DirectBinding => "apache.org:legacy-amqp-direct-binding",
            Self::TopicBinding => "apache.org:legacy-amqp-topic-binding",
            Self::HeadersBinding => "apache.org:legacy-amqp-headers-binding",
            Self::NoLocal => "apache.org:no-local-filter",
            Self::Selector => "apache.org:selector-filter",
            Self::XQuery => "apache.org:xquery-filter",
        }
    }

    pub(crate) fn is_binding(self) -> bool {
        matches!(self, Self::DirectBinding | Self::TopicBinding | Self::HeadersBinding)
    }

    /// Says that the filter would have no effect, and where it would have one.
    pub(crate) fn not_applied(self, cause: &str) -> String {
        let on_exchange = |kind| {
            format!(
                "on RabbitMQ with `node: /exchanges/NAME` for a {kind} exchange, and on an exchange of Qpid's"
            )
        };
        let place = match self {
            Self::DirectBinding => on_exchange("direct"),
            Self::TopicBinding => on_exchange("topic"),
            Self::HeadersBinding => on_exchange("headers"),
            Self::NoLocal => "over AMQP 1.0 on a multicast address of Artemis".into(),
            Self::Selector => {
                "over AMQP 1.0 on a stream of RabbitMQ 4.2 or later, and on Artemis and Qpid".into()
            }
            Self::XQuery => "over AMQP 1.0 on an XML exchange of Qpid's C++ broker".into(),
        };
        format!("the filter `{}` would not be applied: {cause}; it works {place}", self.name())
    }
}

impl Filter {
    /// The key, pattern or expression.
    pub(crate) fn text(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), String::from)
    }

    /// The headers that must match.
    pub(crate) fn headers(&self) -> Arguments {
        let mut headers = self.value.as_object().cloned().unwrap_or_default();
        headers.retain(|name, _| name != "x-match");
        headers
    }

    /// Checks each filter's value, and that there is at most one legacy binding.
    pub(crate) fn check_all(filters: &[Self]) -> Result<(), ConfigError> {
        let mut binding = None;
        for (index, filter) in filters.iter().enumerate() {
            let name = filter.kind.name();
            if let Some(expected) = filter.fault() {
                let key = format!("{index}.value");
                return Err(ConfigError::new(&key, format_args!("`{name}` takes {expected}")));
            }
            if filter.kind.is_binding()
                && let Some(other) = binding.replace(name)
            {
                return Err(ConfigError::new(
                    &index.to_string(),
                    format_args!(
                        "`{other}` and `{name}` exclude each other; keep one legacy binding"
                    ),
                ));
            }
        }
        Ok(())
    }

    /// What the value should be, if it is not.
    fn fault(&self) -> Option<&'static str> {
        let value = &self.value;
        // An integer has only one spelling, so it may stand without quotes.
        let is_key = value.is_string() || value.is_i64();
        let is_expression = value.as_str().is_some_and(|text| !text.trim().is_empty());
        let (holds, expected) = match self.kind {
            FilterType::DirectBinding => (is_key, "a routing key as its `value`, in quotes"),
            FilterType::TopicBinding => (is_key, "a pattern as its `value`, such as '*.*.updates'"),
            FilterType::HeadersBinding
                if value.get("x-match").is_some_and(|mode| mode != "all") =>
            {
                (false, "no `x-match`, since every header must match")
            }
            FilterType::HeadersBinding => {
                let is_scalar = |value: &Value| {
                    !(value.is_array() || value.is_object() || value.is_u64() && !value.is_i64())
                };
                let headers = self.headers();
                let holds = !headers.is_empty() && headers.values().all(is_scalar);
                (holds, "a map of headers as its `value`, each with text, a number or a boolean")
            }
            FilterType::NoLocal => (value.is_null(), "no `value`"),
            FilterType::Selector => (is_expression, "a JMS selector as its `value`, in quotes"),
            FilterType::XQuery => (is_expression, "an XQuery expression as its `value`, in quotes"),
        };
        (!holds).then_some(expected)
    }
}
