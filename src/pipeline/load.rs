//! A pipeline from YAML.

use std::path::Path;

use super::{Pipeline, SinkEntry, TransformEntry, inputs::require_some};
use crate::{
    Registry, Source,
    config::{
        Acknowledgements, ConfigError, PipelineConfig, SinkHeader, SourceConfig, SourceType,
        TransformHeader,
        document::{Document, Node},
        vector,
    },
};

impl Pipeline {
    /// Reads and checks a pipeline file, and compiles its schemas and programs. It touches no
    /// broker. `${VARIABLES}` are replaced, and relative paths start at the file's folder.
    pub fn load(file: impl AsRef<Path>, registry: &Registry) -> Result<Self, ConfigError> {
        from_document(Document::open(file.as_ref())?, registry)
    }

    /// Like [`load`](Self::load), from text. Relative paths start at the working folder.
    pub fn from_yaml(text: &str, registry: &Registry) -> Result<Self, ConfigError> {
        from_document(Document::parse(text)?, registry)
    }
}

fn from_document(mut document: Document, registry: &Registry) -> Result<Pipeline, ConfigError> {
    // A run needs none of the variables that only the tests use.
    document.root.rewrite(|key| key != "tests", &[]);
    compile(&document.with_variables()?, registry)
}

/// `document` has had its variables replaced.
pub(super) fn compile(document: &Document, registry: &Registry) -> Result<Pipeline, ConfigError> {
    build(&document.root, registry, document.folder()).map_err(|error| document.locate(error))
}

fn build(root: &Node, registry: &Registry, folder: &Path) -> Result<Pipeline, ConfigError> {
    let config: PipelineConfig = without_ignored_keys(root).read()?;
    let entries = |key| root.get(key).map(Node::entries).unwrap_or_default();
    let mut pipeline = Pipeline { status: config.status, ..Pipeline::new() };
    for (name, node) in entries("sources") {
        let source = source_config(node)
            .and_then(|source| Source::build(name, source, registry.catalog(), folder));
        let source = source.map_err(|error| error.inside(name).under("sources"))?;
        pipeline.sources.push(match &config.data_dir {
            Some(data_dir) => source.with_data_dir(folder.join(data_dir)),
            None => source,
        });
    }
    for (name, node) in entries("transforms") {
        let transform = transform(name, node, folder);
        pipeline
            .transforms
            .push(transform.map_err(|error| error.inside(name).under("transforms"))?);
    }
    for (name, node) in entries("sinks") {
        let sink = sink(name, node, config.acknowledgements, registry, folder);
        pipeline.sinks.push(sink.map_err(|error| error.inside(name).under("sinks"))?);
    }
    require_some("sources", pipeline.sources.len())?;
    pipeline.validate()?;
    Ok(pipeline)
}

/// Warns of each of Vector's global keys that has no effect here, and leaves it out.
fn without_ignored_keys(root: &Node) -> Node {
    let mut root = without_defaults(root.clone(), vector::GLOBAL_DEFAULTS);
    for (key, reason) in vector::IGNORED_KEYS {
        if root.get(key).is_some() {
            tracing::warn!("Vector's `{key}` is ignored: {reason}");
            root = root.without(&[key]);
        }
    }
    root
}

fn without_defaults(mut node: Node, defaults: vector::Defaults) -> Node {
    for (path, value) in defaults {
        node.prune(path, *value);
    }
    node
}

fn source_config(node: &Node) -> Result<SourceConfig, ConfigError> {
    // The type is checked first. For an unsupported type, errors about its other keys would only
    // confuse.
    node.get("type")
        .map(Node::read::<SourceType>)
        .transpose()
        .map_err(|error| error.under("type"))?;
    node.read()
}

fn transform(name: &str, node: &Node, folder: &Path) -> Result<TransformEntry, ConfigError> {
    let misspelt = |error| node.misspelling_of(TransformHeader::KEYS).unwrap_or(error);
    let header: TransformHeader = node.read().map_err(misspelt)?;
    let options = without_defaults(node.without(TransformHeader::KEYS), vector::TRANSFORM_DEFAULTS);
    let transform = header.build(&options, folder)?;
    Ok(TransformEntry { name: name.into(), inputs: header.inputs, transform })
}

fn sink(
    name: &str,
    node: &Node,
    default: Option<Acknowledgements>,
    registry: &Registry,
    folder: &Path,
) -> Result<SinkEntry, ConfigError> {
    let header: SinkHeader =
        node.read().map_err(|error| node.misspelling_of(SinkHeader::KEYS).unwrap_or(error))?;
    let vectors =
        vector::SINKS.iter().filter(|(kind, _)| kind.eq_ignore_ascii_case(header.kind.trim()));
    let defaults = vectors.flat_map(|(_, defaults)| *defaults).copied();
    let options = defaults.fold(node.without(SinkHeader::KEYS), without_defaults);
    let sink = registry.sink(&header.kind, &options, folder);
    let sink = sink.map_err(|error| node.misspelling_of(SinkHeader::KEYS).unwrap_or(error))?;
    let settings = [header.acknowledgements, default];
    let acknowledges =
        settings.into_iter().flatten().find_map(|setting| setting.enabled).unwrap_or(true);
    Ok(SinkEntry { name: name.into(), inputs: header.inputs, acknowledges, sink })
}
