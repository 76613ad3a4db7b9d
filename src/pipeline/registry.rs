use std::{collections::BTreeMap, path::Path};

use amqp_source_codecs::decoding::Decoder;
use amqp_source_framing::Framer;
use serde::de::DeserializeOwned;

use crate::{
    BoxError, Source,
    config::{ConfigError, SourceConfig, document::Node},
    process::Catalog,
    sink::{Blackhole, BlackholeOptions, File, Reopener, Sink, Stdout},
};

type BuildSink = Box<dyn Fn(&Node, &Path) -> Result<Box<dyn Sink>, ConfigError> + Send + Sync>;

/// The names that YAML can use: the built-in framers, codecs and sinks, and a host's own.
///
/// Each is registered with a function from its options, which may be any `Deserialize` type.
/// The function can return a [`ConfigError`] to name the option at fault.
pub struct Registry {
    catalog: Catalog,
    sinks: BTreeMap<String, BuildSink>,
    reopener: Reopener,
}

impl Default for Registry {
    fn default() -> Self {
        let reopener = Reopener::default();
        let registry = Self {
            catalog: Catalog::default(),
            sinks: BTreeMap::new(),
            reopener: reopener.clone(),
        };
        #[cfg(feature = "elasticsearch")]
        let registry = registry.with_sink("elasticsearch", |options, folder| {
            Ok(crate::sink::Elasticsearch::sink(options, folder)?)
        });
        #[cfg(feature = "prometheus")]
        let registry = registry.with_sink("prometheus_remote_write", |options, folder| {
            Ok(crate::sink::PrometheusRemoteWrite::sink(options, folder)?)
        });
        #[cfg(feature = "http")]
        let registry = registry
            .with_sink("http", |options, folder| Ok(crate::sink::Http::sink(options, folder)?));
        #[cfg(feature = "otlp")]
        let registry = registry
            .with_sink("otlp", |options, folder| Ok(crate::sink::Otlp::new(options, folder)?));
        registry
            .with_sink("file", move |options, folder| {
                Ok(File::new(options, folder)?.with_reopener(&reopener))
            })
            .with_sink("stdout", |options, _| Ok(Stdout::new(options)))
            .with_sink("console", |options, _| Ok(Stdout::new(options)))
            .with_sink("blackhole", |_: BlackholeOptions, _| Ok(Blackhole))
    }
}

impl Registry {
    /// Adds `framing: {method: NAME, NAME: OPTIONS}`. Each connection gets a clone of the framer.
    ///
    /// # Panics
    /// If `name` is a built-in method.
    #[must_use]
    pub fn with_framer<O: DeserializeOwned, F: Framer + Clone + Sync>(
        mut self,
        name: &str,
        build: impl Fn(O) -> Result<F, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.catalog.add_framer(name, build);
        self
    }

    /// Adds `decoding: {codec: NAME, NAME: OPTIONS}`.
    ///
    /// # Panics
    /// If `name` is a built-in codec.
    #[must_use]
    pub fn with_codec<O: DeserializeOwned, D: Decoder>(
        self,
        name: &str,
        build: impl Fn(O) -> Result<D, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.with_codec_and_folder(name, move |options, _| build(options))
    }

    /// Like [`with_codec`](Self::with_codec), for a codec that reads files: `build` also gets the
    /// folder where relative paths start.
    #[must_use]
    pub fn with_codec_and_folder<O: DeserializeOwned, D: Decoder>(
        mut self,
        name: &str,
        build: impl Fn(O, &Path) -> Result<D, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.catalog.add_codec(name, build);
        self
    }

    /// Adds a sink's `type`. Its options are the sink's keys other than `type`, `inputs` and
    /// `acknowledgements`, and `build` also gets the folder where relative paths start.
    ///
    /// `build` runs at `validate` too, so it should leave files and connections to [`Sink::start`].
    #[must_use]
    pub fn with_sink<O: DeserializeOwned, S: Sink>(
        mut self,
        name: &str,
        build: impl Fn(O, &Path) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let build = move |options: &Node, folder: &Path| -> Result<Box<dyn Sink>, ConfigError> {
            match build(options.read()?, folder) {
                Ok(sink) => Ok(Box::new(sink)),
                Err(error) => Err(error
                    .downcast()
                    .map_or_else(|error| ConfigError::new("", error), |error| *error)),
            }
        };
        self.sinks.insert(name.to_lowercase(), Box::new(build));
        self
    }

    /// The handle that has this registry's `file` sinks open their paths again.
    pub fn reopener(&self) -> Reopener {
        self.reopener.clone()
    }

    /// Builds a source that may use this registry's names. See [`Source::new`].
    pub fn source(&self, name: &str, config: SourceConfig) -> Result<Source, ConfigError> {
        Source::build(name, config, &self.catalog, Path::new(""))
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(super) fn sink(
        &self,
        kind: &str,
        options: &Node,
        folder: &Path,
    ) -> Result<Box<dyn Sink>, ConfigError> {
        let kind = kind.trim().to_lowercase();
        let build = self.sinks.get(&kind).ok_or_else(|| self.unknown_sink(&kind))?;
        build(options, folder)
    }

    fn unknown_sink(&self, kind: &str) -> ConfigError {
        let known: Vec<_> = self.sinks.keys().map(String::as_str).collect();
        let remedy = match kind {
            "elasticsearch" | "http" | "otlp" | "prometheus_remote_write" => {
                format!(
                    "build amqp-source with the cargo feature `{}`",
                    kind.trim_end_matches("_remote_write")
                )
            }
            "opensearch" => "use `elasticsearch`".into(),
            "opentelemetry" => "use `otlp`, with the receiver's base URL as `endpoint`".into(),
            _ if known.iter().any(|known| strsim::osa_distance(kind, known) <= known.len() / 4) => {
                return ConfigError::unknown("type", "sink type", kind, &known);
            }
            _ => format!(
                "amqp-source lacks most of Vector's sinks, and has `{}`",
                known.join("`, `")
            ),
        };
        ConfigError::new("type", format_args!("the sink type `{kind}` is not supported; {remedy}"))
    }
}
