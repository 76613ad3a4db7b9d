use std::{collections::BTreeMap, path::PathBuf};

use amqp_source_codecs::{event::Value, vrl::Condition};
use schemars::JsonSchema;
use serde::Deserialize;

/// A test of a pipeline's formats, routes and transforms, in Vector's shape.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestConfig {
    /// The name in the report.
    pub name: String,
    /// What is put in.
    #[serde(default)]
    pub inputs: Vec<TestInput>,
    /// A single input, written like one of `inputs`.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub input: Option<TestInput>,
    /// What must come out.
    #[serde(default)]
    pub outputs: Vec<TestOutput>,
    /// The outputs or sinks that must have no event.
    #[serde(default)]
    pub no_outputs_from: Vec<String>,
}

/// A message for a source, or an event for a transform.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestInput {
    /// The source or transform that gets it.
    pub insert_at: String,
    /// The kind of input, which at a source must be `raw`. Default: `raw`.
    #[serde(default, rename = "type")]
    pub kind: InputKind,
    /// For `raw`: a message's body, or at a transform a log's `message`.
    pub value: Option<String>,
    /// A file in place of `value`, read byte for byte.
    pub file: Option<PathBuf>,
    /// At a source, the message's exchange.
    pub exchange: Option<String>,
    /// At a source, the message's routing key.
    pub routing_key: Option<String>,
    /// At a source, the message's content type.
    pub content_type: Option<String>,
    /// At a source, the message's content encoding.
    pub content_encoding: Option<String>,
    /// At a source, the message's headers.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub headers: Option<BTreeMap<String, Value>>,
    /// For `log`: values by field path. As in Vector, `message` starts as `""`.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub log_fields: Option<BTreeMap<String, Value>>,
    /// For `metric`: one in Vector's JSON.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub metric: Option<Value>,
    /// For `vrl`: a program that makes the event.
    pub source: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum InputKind {
    #[default]
    Raw,
    Log,
    Metric,
    Vrl,
}

/// What some outputs must give.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestOutput {
    /// An output, a sink for all that it gets, or a list of those.
    #[schemars(with = "serde_json::Value")]
    pub extract_from: Names,
    /// Conditions, as for a `filter`. Each must hold for at least one event.
    #[serde(default)]
    #[schemars(with = "Vec<serde_json::Value>")]
    pub conditions: Vec<Condition>,
    /// How many events there must be. Default: one or more.
    pub expected_event_count: Option<usize>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
pub(crate) enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    pub(crate) fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}
