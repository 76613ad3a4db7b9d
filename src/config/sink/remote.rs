//! The options that the sinks which send over HTTP have in common, under Vector's names.

use std::{collections::BTreeMap, num::NonZero};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::Secret;

/// How to log in. A login in the URL works too.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// The kind of login. Default: `basic`.
    pub strategy: AuthStrategy,
    /// For `basic`, the user's name.
    pub user: Option<Secret>,
    /// For `basic`, the password.
    pub password: Option<Secret>,
    /// For `bearer`, the token. For `api_key`, the key in its encoded form.
    #[serde(alias = "api_key")]
    pub token: Option<Secret>,
}

/// A kind of login.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuthStrategy {
    /// A user's name and a password.
    #[default]
    Basic,
    /// A token.
    Bearer,
    /// One of Elasticsearch's API keys.
    ApiKey,
}

/// How requests are sent.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RequestOptions {
    /// Headers for every request. Their values are never printed.
    pub headers: BTreeMap<String, Secret>,
    /// How many requests may wait for an answer at once, from 1 to 256. One keeps the order of logs,
    /// and Prometheus gets its points one request at a time. Default: `8`.
    pub concurrency: Option<String>,
    /// How long to wait for an answer. Default: `30`.
    pub timeout_secs: Option<NonZero<u16>>,
}

/// How large a request may be. One event is sent even if it is larger.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BatchOptions {
    /// The most events in a request. Default: no limit.
    pub max_events: Option<NonZero<usize>>,
    /// The most bytes in a request, before compression. Default: `4194304`.
    pub max_bytes: Option<NonZero<usize>>,
}

/// How a request's body is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// With gzip, which every receiver reads.
    Gzip,
}
