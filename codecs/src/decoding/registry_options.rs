use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::client_options::{Secret, TlsConfig};

/// A schema registry, for `avro`, `protobuf` and `json`. Each frame begins with a zero byte and the
/// ID of the schema that it was written with.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SchemaRegistryOptions {
    /// The registry's base URL, such as `http://localhost:8081`. A login in it is sent as basic
    /// authentication. For Apicurio's serializers, it ends in `/apis/registry/v2` or `/apis/registry/v3`.
    pub url: Secret,
    /// Headers for every request, such as `Authorization`. Their values are never printed.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// The settings for `https`.
    pub tls: Option<TlsConfig>,
    /// The size of a schema ID: `4` or `8`. Apicurio's is told by its bytes. Default: `4`.
    #[serde(default = "four")]
    pub id_bytes: u8,
    /// Which of Apicurio's IDs the producers write. Default: `global` with `v2`, and `content` with `v3`.
    pub id: Option<ApicurioId>,
}

/// Apicurio counts two kinds of ID, and a frame does not say which it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ApicurioId {
    /// The `globalId` of a version.
    Global,
    /// The `contentId` of a schema's text.
    Content,
}

/// Apicurio's own API, whose serializers write frames in their own way.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Apicurio {
    /// The API's version: 2 or 3.
    pub version: u8,
    /// The kind of ID that the producers write.
    pub id: ApicurioId,
}

impl ApicurioId {
    /// `globalId` or `contentId`.
    pub fn name(self) -> &'static str {
        if self == Self::Global { "globalId" } else { "contentId" }
    }
}

impl SchemaRegistryOptions {
    /// The registry at `url`, with the default for everything else.
    pub fn new(url: impl Into<Secret>) -> Self {
        Self { url: url.into(), headers: BTreeMap::new(), tls: None, id_bytes: four(), id: None }
    }

    /// `None` if the URL is that of Confluent's API.
    pub fn apicurio(&self) -> Option<Apicurio> {
        let (_, rest) = self.url.reveal().rsplit_once("/apis/registry/v")?;
        let (version, usual) = match rest.split(['/', '?']).next()?.trim() {
            "2" => (2, ApicurioId::Global),
            "3" => (3, ApicurioId::Content),
            _ => return None,
        };
        Some(Apicurio { version, id: self.id.unwrap_or(usual) })
    }
}

fn four() -> u8 {
    4
}
