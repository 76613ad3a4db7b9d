use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

/// Options of a text format.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TextOptions {
    /// Repair text that is not UTF-8, and keep the exact frame in `raw_base64`. If false, such a
    /// frame is undecodable. For `json`, it also allows NaN, raw control characters and the like.
    #[schemars(extend("default" = true))]
    pub lossy: bool,
}

/// Why a codec could not be built from its options.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct BuildError {
    /// The option at fault, under `decoding`, such as `avro.schema`.
    pub key: &'static str,
    /// What is wrong and where, and what to do about it.
    pub cause: String,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self { lossy: true }
    }
}

impl BuildError {
    /// An error at `key`.
    pub fn new(key: &'static str, cause: impl fmt::Display) -> Self {
        Self { key, cause: cause.to_string() }
    }
}
