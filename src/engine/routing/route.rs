use amqp_source_codecs::event::{Event, FieldPath, Value};
use regex::bytes::Regex;

use super::Output;
use crate::{
    config::{ConfigError, RouteConfig, check_name},
    topic::TopicPattern,
};

/// A named output, with the test that an event must pass to reach it.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub name: String,
    field: Option<FieldPath>,
    pattern: Pattern,
}

#[derive(Clone, Debug)]
enum Pattern {
    Topic(TopicPattern),
    Regex(Regex),
}

impl Route {
    pub(crate) fn new(name: &str, config: &RouteConfig) -> Result<Self, ConfigError> {
        if Output::BUILT_IN.iter().any(|(built_in, _)| *built_in == name) {
            return Err(ConfigError::new(
                "",
                "every source has an output of this name; rename the route",
            ));
        }
        let pattern = match (&config.topic_match, &config.regex) {
            (Some(topic), None) => {
                check_name("topic_match", topic)?;
                Pattern::Topic(TopicPattern::new(topic))
            }
            (None, Some(regex)) => {
                Pattern::Regex(Regex::new(regex).map_err(|error| ConfigError::new("regex", error))?)
            }
            _ => return Err(ConfigError::new("", "give exactly one of `topic_match` and `regex`")),
        };
        Ok(Self { name: name.into(), field: config.field.clone(), pattern })
    }

    /// A number or boolean matches as its text. A missing field, a list or an object never does.
    pub(super) fn matches(&self, event: &Event) -> bool {
        let Some(path) = &self.field else {
            return self.pattern.matches(event.metadata().routing_key.as_bytes());
        };
        match event.field(path) {
            None | Some(Value::Null | Value::Array(_) | Value::Object(_)) => false,
            Some(value) => self.pattern.matches(value.to_text().as_bytes()),
        }
    }
}

impl Pattern {
    fn matches(&self, text: &[u8]) -> bool {
        match self {
            Self::Topic(pattern) => pattern.matches(text),
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}
