//! A pipeline file's formats, routes and transforms, with no broker and no sinks.

#[cfg(feature = "vrl")]
mod checks;
mod tap;
#[cfg(feature = "vrl")]
mod test_inputs;

use std::path::Path;

#[cfg(feature = "vrl")]
pub use checks::TestOutcome;
pub use tap::{Tap, Tapped};

use super::{Pipeline, inputs, load};
use crate::{
    Registry, Source,
    config::{ConfigError, document::Document},
};

/// The keys of a source that say where its messages come from, and not what becomes of them.
const BROKER_KEYS: [&str; 15] = [
    "address",
    "asyncapi",
    "bindings",
    "connection_string",
    "consumer",
    "consumer_arguments",
    "declare",
    "filters",
    "node",
    "password_file",
    "protocol",
    "queue",
    "stream",
    "subscription",
    "tls",
];

/// A pipeline that can only be tried. It reads no setting of a broker or a sink, so it needs none of
/// their variables, secrets or certificates. A codec still asks its schema registry.
pub struct OfflinePipeline {
    pipeline: Pipeline,
    #[cfg_attr(not(feature = "vrl"), expect(dead_code, reason = "only the tests need it"))]
    document: Document,
}

impl OfflinePipeline {
    /// Reads a pipeline file, and compiles its schemas and programs.
    pub fn load(file: impl AsRef<Path>, registry: &Registry) -> Result<Self, ConfigError> {
        let mut document = Document::open(file.as_ref())?;
        document.root.rewrite(|key| !matches!(key, "data_dir" | "status"), &[]);
        for (index, (_, source)) in document.root.entries_under("sources").iter_mut().enumerate() {
            let stand_ins =
                [("connection_string", "amqp://localhost"), ("queue", &index.to_string())];
            source.rewrite(|key| !BROKER_KEYS.contains(&key), &stand_ins);
        }
        for (_, sink) in document.root.entries_under("sinks") {
            sink.rewrite(|key| key == "inputs", &[("type", "blackhole")]);
        }
        let document = document.with_variables()?;
        Ok(Self { pipeline: load::compile(&document, registry)?, document })
    }

    /// The names of the sources.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.pipeline.sources.iter().map(Source::name)
    }

    /// Whether it has any transforms.
    pub fn has_transforms(&self) -> bool {
        !self.pipeline.transforms.is_empty()
    }

    /// Shows what `sink` would get of the messages of `source`. With no sink, it shows all that the
    /// source decodes, before any transform and with the undecodable input.
    pub fn tap(&self, source: &str, sink: Option<&str>) -> Result<Tap, ConfigError> {
        let Pipeline { sources, sinks, .. } = &self.pipeline;
        let source = find("source", source, sources, Source::name)?;
        match sink {
            None => Ok(Tap::of_decoder(source)),
            Some(sink) => {
                let sink = find("sink", sink, sinks, |sink| &sink.name)?;
                let fed = inputs::resolve_one(&self.pipeline, source)?.sinks;
                if !fed.iter().any(|index| sinks[*index].name == sink.name) {
                    let (source, sink) = (source.name(), &sink.name);
                    return Err(ConfigError::new(
                        "",
                        format_args!("sink `{sink}` takes nothing of source `{source}`"),
                    ));
                }
                Tap::new(&self.pipeline, source, &sink.inputs)
            }
        }
    }
}

fn find<'a, T>(
    what: &str,
    wanted: &str,
    all: &'a [T],
    name: fn(&T) -> &str,
) -> Result<&'a T, ConfigError> {
    let unknown = || ConfigError::unknown("", what, wanted, &Vec::from_iter(all.iter().map(name)));
    all.iter().find(|it| name(it) == wanted).ok_or_else(unknown)
}
