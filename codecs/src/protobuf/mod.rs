//! The `protobuf` codec. Descriptors are compiled into a plan, which reads bytes straight into
//! values.
//!
//! The reader is our own because `prost-reflect` builds a tree that copies every string, with no
//! limit on its memory. The tests compare the two on random messages.
//!
//! proto2 defaults are not filled in, and `required` is not checked. A well-known value out of its
//! range keeps its plain fields. A known field with the wrong wire type makes the frame
//! undecodable. A number too wide for its type, and a value that a later one replaces, add
//! `raw_base64`.
//!
//! # Differences from Vector
//!
//! | Difference from Vector | Reason |
//! | --- | --- |
//! | Well-known types have their JSON forms. | Vector gives their inner fields, such as `{"seconds": 1700000000}`, and leaves an `Any` packed. |
//! | Unknown fields add `raw_base64`, and extensions are fields. | Vector drops both. |
//! | Unknown enum numbers, `NaN` and text that is not UTF-8 are kept. | Vector refuses the whole message. |
//! | A `uint64` above 2^63 is exact; `bytes` are base64; a `float` is `0.1`. | Vector writes a negative number, lossy text and `0.10000000149011612`. |

mod custom_options;
mod descriptors;
mod implied_imports;
mod message;
mod occurrence;
mod plan;
mod registered;
mod scalar;
mod typed;
mod well_known;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use message::Reading;
use plan::DescriptorPlan;
pub use prost;
pub(crate) use registered::Registered;
use schema_support::{Logs, intern, mention_confluent_prefix};
use schemars::JsonSchema;
use serde::Deserialize;
pub use typed::ProstDecoder;

use crate::decoder::{BuildError, DecodeError, Decoder, Events, schema_support};

const FORMAT: &str = "protobuf";

/// Options of the `protobuf` codec.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProtobufOptions {
    /// A descriptor set, as `protoc --include_imports -o FILE` or `buf build -o FILE` writes it.
    /// Set this or `proto_files`.
    pub desc_file: Option<PathBuf>,
    /// `.proto` files, which are compiled at start with no need for `protoc`.
    pub proto_files: Vec<PathBuf>,
    /// Where the imports of `proto_files` are looked for. After these come the files' own
    /// folders, the configuration's folder, and Google's well-known types.
    pub import_paths: Vec<PathBuf>,
    /// The full name of the message in each frame, such as `shop.v1.Order`. It is required
    /// unless `schema_registry` is set.
    pub message_type: String,
    /// Name fields as in JSON (`orderId`), not as in the `.proto` file (`order_id`).
    pub use_json_names: bool,
}

/// The `protobuf` codec: a frame is one message, and its fields are the log's.
#[derive(Debug)]
pub struct ProtobufDecoder {
    plan: DescriptorPlan,
    root: usize,
}

impl ProtobufDecoder {
    /// Loads and compiles the descriptors. Relative paths start at `folder`.
    pub fn new(options: &ProtobufOptions, folder: &Path) -> Result<Self, BuildError> {
        let plan = DescriptorPlan::compile(
            &descriptors::load(options, folder)?,
            options.use_json_names,
            intern,
        );
        let name = options.message_type.trim_start_matches('.');
        let root = plan.position(name).ok_or_else(|| unknown_type(name, &plan))?;
        Ok(Self { plan, root })
    }
}

impl Decoder for ProtobufDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let (value, lossy) = Reading::whole(&self.plan, self.root, &frame, events, 0)
            .map_err(|error| mention_confluent_prefix(error, &frame, "set `schema_registry`"))?;
        Logs::of(&frame).push(value, lossy, events)
    }
}

fn unknown_type(name: &str, plan: &DescriptorPlan) -> BuildError {
    let fault = match name {
        "" => "not set".to_owned(),
        _ => format!("no message is named `{name}`"),
    };
    let known = plan.own_names().collect::<Vec<_>>().join(", ");
    let remedy = match known.as_str() {
        "" => "give files that define a message".to_owned(),
        _ => format!("use one of {known}"),
    };
    BuildError::new("protobuf.message_type", format!("{fault}; {remedy}"))
}
