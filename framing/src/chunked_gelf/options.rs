use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{InflateError, inflate::Format, inflate_gelf};

/// Options of the `chunked_gelf` method.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChunkedGelfOptions {
    /// How many seconds to wait for the rest of a message, from its first chunk.
    pub timeout_secs: f64,
    /// The most incomplete messages. Past it, the oldest is undecodable. Whatever it says, at
    /// most 900 chunks wait.
    #[schemars(range(min = 1))]
    pub pending_messages_limit: Option<usize>,
    /// The longest message in bytes, joined but not yet inflated. The default is 64 MiB.
    #[schemars(range(min = 1))]
    pub max_length: Option<usize>,
    /// How messages are compressed, whether they are chunked or not. Default: `auto`.
    pub decompression: Decompression,
}

/// How GELF messages are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decompression {
    /// With gzip, with zlib or not at all, as their first bytes show.
    #[default]
    #[serde(alias = "Auto")]
    Auto,
    /// Always with gzip.
    #[serde(alias = "Gzip")]
    Gzip,
    /// Always with zlib.
    #[serde(alias = "Zlib")]
    Zlib,
    /// Not at all.
    #[serde(alias = "None")]
    None,
}

impl Default for ChunkedGelfOptions {
    fn default() -> Self {
        Self {
            timeout_secs: 5.0,
            pending_messages_limit: None,
            max_length: None,
            decompression: Decompression::Auto,
        }
    }
}

impl Decompression {
    pub(super) fn apply(self, message: Bytes, limit: usize) -> Result<Bytes, InflateError> {
        match self {
            Self::Auto => inflate_gelf(message, limit),
            Self::Gzip => Format::Gzip.inflate(&message, limit),
            Self::Zlib => Format::Zlib.inflate(&message, limit),
            Self::None => Ok(message),
        }
    }
}
