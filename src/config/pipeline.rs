use std::{collections::BTreeMap, fmt, net::SocketAddr, path::PathBuf};

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, Unexpected, Visitor, value::MapAccessDeserializer},
};

use super::{SourceConfig, TransformHeader, document::flag};

/// A pipeline: sources that consume from brokers, and sinks that take their events.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the components are read one by one, in the file's order")]
pub(crate) struct PipelineConfig {
    /// The folder for stream positions, the quarantine's file, and what a pause or a crash must keep. Default: `amqp-source` in the user's state folder.
    pub data_dir: Option<PathBuf>,
    /// Whether a message waits for its sinks before it is acknowledged. Default: enabled.
    pub acknowledgements: Option<Acknowledgements>,
    /// Serves metrics and health over HTTP. Default: off.
    pub status: Option<StatusConfig>,
    /// The sources, by name.
    #[schemars(with = "BTreeMap<String, SourceConfig>")]
    pub sources: BTreeMap<String, IgnoredAny>,
    /// The transforms, by name. Default: none.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, TransformHeader>")]
    pub transforms: BTreeMap<String, IgnoredAny>,
    /// The sinks, by name.
    #[schemars(with = "BTreeMap<String, SinkHeader>")]
    pub sinks: BTreeMap<String, IgnoredAny>,
    /// What `amqp-source test` runs. A run ignores them. Default: none.
    #[cfg_attr(feature = "vrl", schemars(with = "Option<Vec<super::test::TestConfig>>"))]
    #[cfg_attr(not(feature = "vrl"), schemars(skip))]
    pub tests: Option<IgnoredAny>,
}

/// The keys that every sink has. The rest belong to its type.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct SinkHeader {
    /// `stdout` (or `console`), `file`, `elasticsearch`, `prometheus_remote_write`, `http`, `otlp` or `blackhole`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The outputs that it takes: `TRANSFORM`, `SOURCE`, or `SOURCE.` and one of `logs`, `metrics`, `traces`,
    /// `undecodable`, `refused`, `unmatched` or a route's name. `*` in a source's or transform's name matches any text.
    pub inputs: Vec<String>,
    /// Whether a message waits for this sink before it is acknowledged. Default: the pipeline's setting.
    pub acknowledgements: Option<Acknowledgements>,
}

impl SinkHeader {
    /// With Vector's `healthcheck`, which has nothing to switch: a sink is checked by using it.
    pub(crate) const KEYS: &[&str] = &["type", "inputs", "acknowledgements", "healthcheck"];
}

/// The `status` section.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StatusConfig {
    /// The address and port for `/metrics`, `/status`, `/healthz` and `/readyz`, such as `127.0.0.1:9598`.
    #[serde(deserialize_with = "socket_address")]
    pub listen: SocketAddr,
}

fn socket_address<'de, D: Deserializer<'de>>(text: D) -> Result<SocketAddr, D::Error> {
    let fault =
        |_| de::Error::custom("expected an IP address and a port, such as `127.0.0.1:9598`");
    String::deserialize(text)?.trim().parse().map_err(fault)
}

/// `{enabled: true}`, or just `true`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields, extend("type" = ["object", "boolean"]))]
pub struct Acknowledgements {
    /// If false, a message is acknowledged once its events are handed over, and a failure loses them.
    pub enabled: Option<bool>,
}

impl<'de> Deserialize<'de> for Acknowledgements {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AcknowledgementsVisitor)
    }
}

struct AcknowledgementsVisitor;

impl<'de> Visitor<'de> for AcknowledgementsVisitor {
    type Value = Acknowledgements;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`{enabled: true}` or `{enabled: false}`")
    }

    fn visit_bool<E: de::Error>(self, enabled: bool) -> Result<Acknowledgements, E> {
        Ok(Acknowledgements { enabled: Some(enabled) })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Acknowledgements, E> {
        let enabled =
            flag(text).ok_or_else(|| E::invalid_value(Unexpected::Other("text"), &self))?;
        self.visit_bool(enabled)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Acknowledgements, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Section {
            enabled: Option<bool>,
        }
        let Section { enabled } = Section::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Acknowledgements { enabled })
    }
}
