use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Secret, TlsConfig};

/// The `otlp` sink sends logs, metrics and traces to an OpenTelemetry receiver over HTTP.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtlpOptions {
    /// The receiver's base URL, such as `http://localhost:4318`. `/v1/logs`, `/v1/metrics` or
    /// `/v1/traces` is added to it. A login in it is sent as basic authentication.
    pub endpoint: Secret,
    /// Headers for every request, such as `Authorization`. Their values are never printed.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// How requests are compressed. Default: `none`.
    #[serde(default)]
    pub compression: Compression,
    /// The settings for `https`.
    pub tls: Option<TlsConfig>,
}

/// How a request's body is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// With gzip, which every receiver reads.
    Gzip,
}
