use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Decoding, Framing};

/// How to read some of a source's messages. A message must meet every condition that is set.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FormatConfig {
    /// A pattern for the routing key, as on a topic exchange: `*` is one word, and `#` is any
    /// number of words.
    #[serde(deserialize_with = "super::present")]
    pub topic_match: Option<String>,
    /// A media type, such as `application/json`. Letter case and parameters are ignored.
    #[serde(deserialize_with = "super::present")]
    pub content_type: Option<String>,
    /// Headers that the message must have, each with its value. A number or boolean matches as
    /// its text.
    pub header: BTreeMap<String, String>,
    /// The compression of these bodies if their labels name none, or `none`. Default: the source's.
    pub compression: Option<String>,
    /// How these bodies are cut into frames. Default: the source's `framing`, except that a binary
    /// codec does not take over a delimiter.
    pub framing: Option<Framing>,
    /// How these frames become events. Default: the source's `decoding`.
    pub decoding: Option<Decoding>,
}
