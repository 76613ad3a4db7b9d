use schemars::JsonSchema;
use serde::Deserialize;

use super::remote::{Auth, BatchOptions, RequestOptions};
use crate::config::{Secret, TlsConfig};

/// The `prometheus_remote_write` sink sends metrics to Prometheus, or to a store with its protocol.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["endpoint"]))]
pub struct PrometheusRemoteWriteOptions {
    /// The whole URL, such as `http://localhost:9090/api/v1/write`.
    pub endpoint: Option<Secret>,
    /// The tenant in Mimir or Cortex, which is sent as `X-Scope-OrgID`.
    pub tenant_id: Option<String>,
    /// The start of the name of each metric that has no namespace.
    pub default_namespace: Option<String>,
    /// How to log in.
    pub auth: Option<Auth>,
    /// The settings for `https`.
    pub tls: Option<TlsConfig>,
    /// How requests are sent.
    pub request: RequestOptions,
    /// How large a request may be.
    pub batch: BatchOptions,
}
