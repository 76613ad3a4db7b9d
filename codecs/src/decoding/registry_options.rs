use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::client_options::{Secret, TlsConfig};

/// A schema registry with Confluent's API, for `avro`, `protobuf` and `json`. Each frame begins
/// with a zero byte and the ID of the schema that it was written with.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SchemaRegistryOptions {
    /// The registry's base URL, such as `http://localhost:8081`. A login in it is sent as basic
    /// authentication.
    pub url: Secret,
    /// Headers for every request, such as `Authorization`. Their values are never printed.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// The settings for `https`.
    pub tls: Option<TlsConfig>,
    /// The size of a schema ID: `4`, or `8` for the serializers of Apicurio 2. Default: `4`.
    #[serde(default = "four")]
    pub id_bytes: u8,
}

impl SchemaRegistryOptions {
    /// The registry at `url`, with the default for everything else.
    pub fn new(url: impl Into<Secret>) -> Self {
        Self { url: url.into(), headers: BTreeMap::new(), tls: None, id_bytes: four() }
    }
}

fn four() -> u8 {
    4
}
