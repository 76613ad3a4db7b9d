use std::{path::Path, sync::Arc};

#[cfg(feature = "vrl")]
use amqp_source_codecs::{
    decoding::BuildError,
    vrl::{Filter, Remap},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ConfigError, document::Node};
use crate::transform::Transform;

/// The keys that every transform has. The rest belong to its type.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct TransformHeader {
    /// `remap` or `filter`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The outputs that it takes, as for a sink: other transforms, and any output of a source but `refused`.
    pub inputs: Vec<String>,
}

impl TransformHeader {
    pub(crate) const KEYS: &[&str] = &["type", "inputs"];

    /// Compiles the transform of this type. A relative path in `options` starts at `folder`.
    #[cfg_attr(not(feature = "vrl"), expect(unused_variables))]
    pub(crate) fn build(
        &self,
        options: &Node,
        folder: &Path,
    ) -> Result<Arc<dyn Transform>, ConfigError> {
        #[cfg(feature = "vrl")]
        let at_key = |error: BuildError| ConfigError::new(error.key, error.cause);
        let remedy = match self.kind.trim().to_ascii_lowercase().as_str() {
            #[cfg(feature = "vrl")]
            "remap" => return Ok(Arc::new(Remap::new(&options.read()?, folder).map_err(at_key)?)),
            #[cfg(feature = "vrl")]
            "filter" => return Ok(Arc::new(Filter::new(&options.read()?).map_err(at_key)?)),
            #[cfg(not(feature = "vrl"))]
            "remap" | "filter" => "build it with the `vrl` feature",
            "route" | "exclusive_route" => {
                "use the source's `routes`, or a `filter` for each route"
            }
            _ => "use `remap` or `filter`",
        };
        let message =
            format!("the transform type `{}` is not supported by amqp-source; {remedy}", self.kind);
        Err(ConfigError::new("type", message))
    }
}
