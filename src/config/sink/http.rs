use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    EncodingOptions,
    remote::{Auth, BatchOptions, Compression, RequestOptions},
};
use crate::config::{Secret, TlsConfig};

/// The `http` sink sends events to any HTTP endpoint.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["uri"]))]
pub struct HttpOptions {
    /// The whole URL, such as `http://localhost:8080/events`.
    pub uri: Option<Secret>,
    /// The method of each request. Default: `post`.
    pub method: HttpMethod,
    /// How an event is written.
    pub encoding: EncodingOptions,
    /// How the events of a request are told apart. Default: a JSON array, or lines for `text`.
    pub framing: Option<HttpFraming>,
    /// Text before the events of each request, such as `{"events":`.
    pub payload_prefix: String,
    /// Text after them, such as `}`.
    pub payload_suffix: String,
    /// How requests are compressed. Default: `none`.
    pub compression: Compression,
    /// How to log in.
    pub auth: Option<Auth>,
    /// The settings for `https`.
    pub tls: Option<TlsConfig>,
    /// How requests are sent.
    pub request: RequestOptions,
    /// How large a request may be.
    pub batch: BatchOptions,
}

/// A method whose request has a body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HttpMethod {
    /// `POST`.
    #[default]
    Post,
    /// `PUT`.
    Put,
    /// `PATCH`.
    Patch,
}

/// The `framing` section of the `http` sink.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpFraming {
    /// `newline_delimited` for lines, `character_delimited` for a JSON array, or `bytes` for one event in each request.
    pub method: HttpFramingMethod,
}

/// How the events of a request are told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HttpFramingMethod {
    /// Each is a line.
    NewlineDelimited,
    /// They are the elements of an array.
    #[default]
    CharacterDelimited,
    /// A request has only one.
    Bytes,
}
