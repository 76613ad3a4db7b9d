use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::remote::Compression;
use crate::config::{Secret, TlsConfig};

/// The `otlp` sink sends logs, metrics and traces to an OpenTelemetry receiver.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtlpOptions {
    /// The receiver's base URL, such as `http://localhost:4318`. Over HTTP, `/v1/logs`,
    /// `/v1/metrics` or `/v1/traces` is added to it. A login in it is sent as basic authentication.
    /// It is required unless a signal has an endpoint of its own.
    pub endpoint: Option<Secret>,
    /// The URL for logs, in place of `endpoint`. It is used as it is written.
    pub logs_endpoint: Option<Secret>,
    /// The URL for metrics, in place of `endpoint`. It is used as it is written.
    pub metrics_endpoint: Option<Secret>,
    /// The URL for traces, in place of `endpoint`. It is used as it is written.
    pub traces_endpoint: Option<Secret>,
    /// How requests are sent. Receivers usually take `http` on port 4318, and `grpc` on 4317.
    /// Default: `http`.
    #[serde(default)]
    pub protocol: OtlpProtocol,
    /// Headers for every request, such as `Authorization`. Their values are never printed.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// How requests are compressed. Default: `none`.
    #[serde(default)]
    pub compression: Compression,
    /// The settings for `https`.
    pub tls: Option<TlsConfig>,
    /// How many requests may wait for an answer at once, from 1 to 256. Raise it for a receiver
    /// that is far away. Default: `8`.
    pub max_in_flight: Option<usize>,
    /// What to do when the receiver stores only a part of a request. Default: `quarantine`.
    #[serde(default)]
    pub on_partial_success: OnPartialSuccess,
    /// Whether records get their message's exchange, routing key and ids as attributes. If this is
    /// not set, those do that did not come from OTLP.
    pub amqp_attributes: Option<bool>,
    /// Attributes for every resource, such as `deployment.environment.name`. One that an event has
    /// itself is left as it is.
    #[serde(default)]
    pub resource: BTreeMap<String, String>,
}

/// How OTLP is carried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OtlpProtocol {
    /// HTTP/1.1, with bodies in Protocol Buffers.
    #[default]
    Http,
    /// gRPC.
    Grpc,
}

/// What to do when a receiver drops some events of a request. It does not say which.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnPartialSuccess {
    /// Refuse all the request's events, so that their messages are kept in the quarantine.
    #[default]
    Quarantine,
    /// Confirm them all. The dropped ones are counted and logged, and are lost.
    Accept,
}
