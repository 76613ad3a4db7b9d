use schemars::JsonSchema;
use serde::Deserialize;

use super::{ConfigError, Protocol, SourceConfig, check_name};

/// The `subscription` section.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriptionConfig {
    /// The name that the broker keeps it under. Each topic and set of filters needs its own.
    pub name: String,
    /// Whether several consumers and processes may share its messages.
    #[serde(default)]
    pub shared: bool,
}

impl SubscriptionConfig {
    pub(super) fn check(&self, source: &SourceConfig) -> Result<(), ConfigError> {
        check_name("name", &self.name)?;
        let (key, remedy) = if self.name.is_empty() || self.name.contains('|') {
            ("name", "the name must not be empty, or have `|` in it")
        } else if source.protocol != Protocol::Amqp10 {
            ("", "this needs `protocol: \"1.0\"`; over AMQP 0-9-1, bind a named `queue`")
        } else if source.queue.is_some() || source.node.is_none() && source.asyncapi.is_none() {
            ("", "name the topic in `node`, and set no `queue`")
        } else if !self.shared && source.consumers > 1 {
            (
                "shared",
                "only a shared subscription can have several `consumers`; set this to `true`",
            )
        } else {
            return Ok(());
        };
        Err(ConfigError::new(key, remedy))
    }
}
