//! The `collectd` codec: the formats `JSON` and `Command` of collectd's `amqp` plugin.
//!
//! A metric is `PLUGIN_TYPE_SOURCE` in the namespace `collectd`, with the attributes `host`,
//! `plugin_instance` and `type_instance`.

mod json;
mod putval;
mod types_db;
mod values;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use types_db::Types;

use crate::{
    decoder::{BuildError, DecodeError, Decoder, Events, lines::for_each_line},
    event::{Metadata, Signal},
    json::for_each_object,
};

const FORMAT: &str = "collectd";

/// Options of the `collectd` codec.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CollectdOptions {
    /// Repair text that is not UTF-8, and keep the exact frame in `raw_base64`. If false, such a
    /// frame is undecodable.
    #[schemars(extend("default" = true))]
    pub lossy: bool,
    /// A file such as `/usr/share/collectd/types.db`, which names the values of `PUTVAL` and says
    /// which are counters. Without it they are gauges, and are numbered.
    pub types_db: Option<PathBuf>,
}

impl Default for CollectdOptions {
    fn default() -> Self {
        Self { lossy: true, types_db: None }
    }
}

/// The `collectd` codec: each value is a metric.
#[derive(Clone, Debug)]
pub struct CollectdDecoder {
    lossy: bool,
    types: Types,
}

impl CollectdDecoder {
    /// Reads any `types_db`, whose relative path starts at `folder`.
    pub fn new(options: &CollectdOptions, folder: &Path) -> Result<Self, BuildError> {
        let types =
            options.types_db.as_ref().map(|path| types_db::read(&folder.join(path))).transpose();
        let types = types.map_err(|cause| BuildError::new("collectd.types_db", cause))?;
        Ok(Self { lossy: options.lossy, types: types.unwrap_or_default() })
    }
}

impl Decoder for CollectdDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let start = frame.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&frame).trim_ascii_start();
        if let [b'[' | b'{', ..] = start {
            return for_each_object(FORMAT, &frame, self.lossy, events, json::read);
        }
        events.with_text(frame, self.lossy, |text, events| {
            for_each_line(FORMAT, &text, events, |line, events| {
                putval::read(line, &self.types, events)
            })
        })
    }

    fn signals(&self) -> &[Signal] {
        &[Signal::Metrics]
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}
