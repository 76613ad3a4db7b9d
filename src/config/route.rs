use amqp_source_codecs::event::FieldPath;
use schemars::JsonSchema;
use serde::Deserialize;

/// A named output: the events that match `topic_match` or `regex`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RouteConfig {
    /// A pattern as on a topic exchange: `*` is one word, and `#` is any number of words.
    pub topic_match: Option<String>,
    /// A regular expression, found anywhere in the text unless it is anchored.
    pub regex: Option<String>,
    /// The field to match, as the `json` encoding names it, or a part of a log's meaning such as `%log.severity`. Default: the routing key.
    pub field: Option<FieldPath>,
}
