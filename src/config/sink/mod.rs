//! The options of the built-in sinks.

#[cfg(feature = "elasticsearch")]
pub(crate) mod elasticsearch;
#[cfg(feature = "http")]
pub(crate) mod http;
#[cfg(feature = "otlp")]
pub(crate) mod otlp;
#[cfg(feature = "prometheus")]
pub(crate) mod prometheus;
#[cfg(feature = "remote-sinks")]
pub(crate) mod remote;

use std::path::PathBuf;

use amqp_source_codecs::encoding::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;

/// The `encoding` section of a sink that writes lines.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EncodingOptions {
    /// How an event is written. Default: `json`.
    pub codec: Encoding,
}

/// The `stdout` sink, also named `console`, writes one line for each event.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StdoutOptions {
    /// How events are written.
    pub encoding: EncodingOptions,
    /// Where they are written. Default: `stdout`.
    pub target: Target,
}

/// One of the process's two outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Target {
    /// Standard output.
    #[default]
    Stdout,
    /// Standard error.
    Stderr,
}

/// The `file` sink appends one line for each event, and confirms it once it is on the disk.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileOptions {
    /// The file. It and its folders are created if they are missing. Patterns such as `%Y-%m-%d`
    /// stand for the time of writing, in UTC.
    pub path: PathBuf,
    /// How events are written.
    #[serde(default)]
    pub encoding: EncodingOptions,
}

/// The `blackhole` sink confirms every event and keeps none.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BlackholeOptions {
    /// Vector's key, accepted and ignored: the status line and the metrics give the counts.
    pub print_interval_secs: Option<u64>,
}
