//! The conditions of a `formats` rule.

use amqp_source_codecs::event::{Metadata, Value};

use crate::{
    config::{ConfigError, FormatConfig, check_name},
    topic::TopicPattern,
};

pub(super) struct Selector {
    topic: Option<TopicPattern>,
    media_type: Option<String>,
    headers: Vec<(String, String)>,
}

impl Selector {
    pub(super) fn new(rule: &FormatConfig) -> Result<Self, ConfigError> {
        if rule.topic_match.is_none() && rule.content_type.is_none() && rule.header.is_empty() {
            let remedy = "give `topic_match`, `content_type` or `header`; \
                          the source's own `framing` and `decoding` are for all other messages";
            return Err(ConfigError::new("", remedy));
        }
        rule.topic_match.iter().try_for_each(|topic| check_name("topic_match", topic))?;
        let media_type = rule.content_type.as_deref().map(amqp_source_framing::media_type);
        if media_type.is_some_and(|name| name.is_empty() || name.contains('*')) {
            let remedy = "expected one media type with no `*`, such as `application/json`";
            return Err(ConfigError::new("content_type", remedy));
        }
        Ok(Self {
            topic: rule.topic_match.as_deref().map(TopicPattern::new),
            media_type: media_type.map(String::from),
            headers: rule.header.clone().into_iter().collect(),
        })
    }

    pub(super) fn matches(&self, metadata: &Metadata) -> bool {
        let has_type =
            |wanted| metadata.media_type().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        let has_header = |(name, wanted): &(String, String)| match metadata.headers.get(name) {
            None | Some(Value::Null | Value::Array(_) | Value::Object(_)) => false,
            // Several clients write text as a byte array.
            Some(Value::Bytes(bytes)) => bytes == wanted.as_bytes(),
            Some(value) => value.to_text() == wanted.as_str(),
        };
        self.topic.as_ref().is_none_or(|topic| topic.matches(metadata.routing_key.as_bytes()))
            && self.media_type.as_deref().is_none_or(has_type)
            && self.headers.iter().all(has_header)
    }
}
