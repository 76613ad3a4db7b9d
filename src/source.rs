//! The public builder. It compiles a configuration into the parts that the engine joins.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use amqp_source_codecs::decoding::Decoder;
use amqp_source_framing::Framer;
use futures_util::future::join_all;

use crate::{
    BoxError, Checked, Credentials, Error, Monitor, QuarantineReader,
    broker::{Connector, CredentialSupplier, HostChannel, link, topology::Topology},
    config::{ConfigError, SourceConfig, StreamRange},
    data_dir::DataDir,
    engine::{Policy, SourceParts, position::PositionStore, routing::Route},
    process::{BodyDecoder, Catalog, NewFramer, Processor},
};

/// A checked [`SourceConfig`], with its schemas, programs and certificates loaded.
/// It touches no broker until it is run.
#[derive(Clone)]
pub struct Source {
    config: SourceConfig,
    pub(crate) parts: SourceParts,
    monitor: Monitor,
}

impl Source {
    /// Builds a source with the built-in framers and codecs. `name` labels its logs, metrics and
    /// stream position. To let `config` name a host's own, see [`Registry::source`](crate::Registry::source).
    pub fn new(name: &str, config: SourceConfig) -> Result<Self, ConfigError> {
        Self::build(name, config, &Catalog::default(), Path::new(""))
    }

    /// Relative paths in `config` start at `folder`.
    pub(crate) fn build(
        name: &str,
        config: SourceConfig,
        catalog: &Catalog,
        folder: &Path,
    ) -> Result<Self, ConfigError> {
        check_component_name(name)?;
        config.check()?;
        if config.acknowledgements.is_some() {
            tracing::warn!(
                source = name,
                "`acknowledgements` on a source is deprecated and ignored; set it on the pipeline or a sink"
            );
        }
        let routes = config.routes.iter().map(|(name, route)| {
            let route = check_component_name(name).and_then(|()| Route::new(name, route));
            route.map_err(|error| error.inside(name).under("routes"))
        });
        let processor = Processor::new(&config, catalog, folder)?;
        let parts = SourceParts {
            name: name.into(),
            connector: Connector::new(&config, folder)?,
            routes: routes.collect::<Result<_, _>>()?,
            policy: Policy::new(&config),
            processor,
            positions: None,
        };
        Ok(Self { config, parts, monitor: Monitor::default() })
    }

    /// Decodes with `decoder` in place of the configuration's `decoding`. A `formats` rule that has
    /// a `decoding` of its own keeps it.
    #[must_use]
    pub fn with_decoder(mut self, decoder: impl Decoder) -> Self {
        self.parts.processor.set_decoder(Arc::new(decoder));
        self
    }

    /// Frames with `framer` in place of the configuration's `framing`. A `formats` rule that has a
    /// `framing` of its own keeps it. Each connection gets a clone.
    ///
    /// # Errors
    /// If the framer joins messages and the source has several consumers.
    pub fn with_framer(mut self, framer: impl Framer + Clone + Sync) -> Result<Self, ConfigError> {
        let new_framer: NewFramer = Arc::new(move || Box::new(framer.clone()));
        self.parts.processor.set_framer(new_framer, &self.config)?;
        Ok(self)
    }

    /// Calls `supply` for each connection, and logs in with its result in place of the URL's login
    /// or `password_file`.
    ///
    /// That includes brief connections, as for a declaration or the quarantine, so `supply` should
    /// cache what is costly to get. If it fails, or takes longer than the URL's timeout, the error
    /// is logged and the source tries again, as it does when a broker is down. So it does if the broker
    /// refuses the login.
    ///
    /// ```
    /// # use amqp_source::{BoxError, Credentials, Source};
    /// # async fn read_secret(_: &str) -> Result<String, BoxError> { Ok(String::new()) }
    /// # fn with_vault(source: Source) -> Source {
    /// source.with_credentials(|| async { Ok(Credentials::new("app", read_secret("amqp").await?)) })
    /// # }
    /// ```
    #[must_use]
    pub fn with_credentials<F>(mut self, supply: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        let supplier = CredentialSupplier::new(supply);
        let Connector { endpoints, subscription } = &mut self.parts.connector;
        for endpoint in endpoints.iter_mut().chain(&mut subscription.amqp_endpoints) {
            (endpoint.supplier, endpoint.password_file) = (Some(supplier.clone()), None);
        }
        self
    }

    /// Keeps its files in `folder`, and not in the user's state folder. They are the stream
    /// position, the quarantine if the broker will not take it, and the spool of a long pause.
    #[must_use]
    pub fn with_data_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.parts.connector.subscription.data_dir = DataDir::new(folder.into());
        self
    }

    /// Has a stop delete the private queue at once, with whatever it still holds. This suits a
    /// program that only looks at an exchange.
    #[must_use]
    pub fn with_disposable_queue(mut self) -> Self {
        self.parts.connector.subscription.topology.is_disposable = true;
        self
    }

    /// Keeps the stream position in `store`, and not in a file. Each batch then has the
    /// [position that it completes](crate::sink::Batch::checkpoint).
    #[must_use]
    pub fn with_position_store(mut self, store: impl PositionStore) -> Self {
        self.parts.positions = Some(Arc::new(store));
        self
    }

    /// Reads only this part of a stream, and then ends. No position is read or stored, and a
    /// `stream.group` is not joined. Of a super stream, it reads that part of each partition.
    ///
    /// # Errors
    /// With `filters` or `x-stream-filter`, the range's last message might never come, so that is refused.
    pub fn with_range(mut self, range: StreamRange) -> Result<Self, ConfigError> {
        let subscription = &mut self.parts.connector.subscription;
        if let Some(key) = subscription.filtering_key() {
            return Err(ConfigError::new(
                key,
                "a range cannot be read through a filter; remove it",
            ));
        }
        subscription.stream.get_or_insert_default();
        subscription.range = Some(range);
        Ok(self)
    }

    /// Consumes on `channel`, and not on a connection of the source's own. Messages are
    /// acknowledged on the same terms, and give the same events.
    ///
    /// The channel may have other consumers. The source settles only its own deliveries, requeues
    /// what it still holds when the run ends, and leaves the channel open. `connection_string`
    /// must name the same broker and virtual host: whatever a broker may refuse by closing a
    /// channel, such as a declaration, is done on a brief connection to that URL.
    ///
    /// If the channel closes, the run ends with [`Error::Broker`] once the sinks have answered,
    /// and the broker keeps what was not acknowledged. To go on, run the source again with a new
    /// channel. Leave lapin's automatic recovery off.
    ///
    /// # What lapin limits
    /// - A routing key, header name or text property that is not UTF-8 ends the host's whole
    ///   connection, each time that the message is delivered.
    /// - lapin reads ahead without bound. So `max_in_flight_bytes` does not cover the messages
    ///   that wait inside it, and the prefetch is not cut for large ones. Set `prefetch_count`.
    /// - Headers are sorted by name, and a repeated name keeps only its last value.
    /// - While the broker blocks the connection, no acknowledgement is sent. Publish on another.
    /// - Each message is copied and acknowledged singly, which costs more CPU.
    #[must_use]
    pub fn with_channel(mut self, channel: lapin::Channel) -> Self {
        self.parts.connector.subscription.host_channel = Some(HostChannel::new(channel));
        self
    }

    /// A view of the numbers of [`run`](Self::run). In a pipeline, use
    /// [`Pipeline::monitor`](crate::Pipeline::monitor).
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// The source's name.
    pub fn name(&self) -> &str {
        &self.parts.name
    }

    /// The configuration that it was built from.
    pub fn config(&self) -> &SourceConfig {
        &self.config
    }

    /// The queue that it reads, which for a private queue is a made-up name. A run that takes over
    /// the private queue of an earlier one reads that instead.
    pub fn queue(&self) -> &str {
        &self.topology().queue
    }

    /// Whether a run makes that queue for itself, and at a stop deletes it if it is empty.
    pub fn has_private_queue(&self) -> bool {
        self.topology().is_private
    }

    /// The AMQP 1.0 address that it reads in place of a queue, if only the broker knows its form.
    pub fn raw_node(&self) -> Option<&str> {
        self.topology().is_raw_node.then_some(&self.topology().node)
    }

    /// Logs in at every URL, and looks for the queue and exchanges that the source does not
    /// declare. It consumes and changes nothing, and says how much the broker let it check.
    pub async fn inspect(&self) -> Result<Checked, Error> {
        let Connector { endpoints, subscription } = &self.parts.connector;
        let mut least = Checked::Everything;
        for endpoint in endpoints {
            match link::check(endpoint, subscription).await {
                Ok(Checked::Everything) => {}
                Ok(less) => least = less,
                Err(error) => return Err(Error::broker(self.name(), endpoint, error)),
            }
        }
        Ok(least)
    }

    /// Has each decoder [try what it depends on](Decoder::check), such as a schema registry, and
    /// returns what they found.
    pub async fn check_decoders(&self) -> Vec<Result<String, Error>> {
        let checks = Vec::from_iter(self.parts.processor.decoders().filter_map(Decoder::check));
        let failed = |error| Error::Decoder { name: self.name().into(), error };
        join_all(checks).await.into_iter().map(|found| found.map_err(failed)).collect()
    }

    /// Lists the messages that this source could not deliver.
    /// [`Pipeline::replay_quarantine`](crate::Pipeline::replay_quarantine) offers them again.
    pub fn quarantine(&self) -> QuarantineReader {
        QuarantineReader::new(&self.parts, false)
    }

    /// As [`quarantine`](Self::quarantine), but each message that the reader gives is deleted.
    pub fn purge_quarantine(&self) -> QuarantineReader {
        QuarantineReader::new(&self.parts, true)
    }

    /// Runs bodies through the framing and codec with no broker, as messages that follow one another.
    pub fn decoder(&self) -> BodyDecoder {
        BodyDecoder::new(&self.parts.processor, self.parts.connector.subscription.layout.clone())
    }

    /// Whether the consumers of `running` can go on as this source's. Only what becomes of the
    /// messages may differ.
    pub(crate) fn consumes_as(&self, running: &Self) -> bool {
        let (ours, theirs) = (&self.parts, &running.parts);
        let mut connector = ours.connector.clone();
        connector.subscription.topology.name_private_queue_as(running.topology());
        let store = |parts: &SourceParts| parts.positions.as_ref().map(|it| Arc::as_ptr(it).addr());
        (&ours.name, &connector, ours.policy) == (&theirs.name, &theirs.connector, theirs.policy)
            && store(ours) == store(theirs)
            && ours.processor.hold_budget() == theirs.processor.hold_budget()
    }

    /// Whether some URL of each names the same node and virtual host.
    pub(crate) fn shares_broker_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.parts.connector.endpoints, &other.parts.connector.endpoints);
        ours.iter().any(|our| theirs.iter().any(|their| our.url.is_same_place(&their.url)))
    }

    pub(crate) fn topology(&self) -> &Topology {
        &self.parts.connector.subscription.topology
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.parts.name)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}

/// A dot in the name of a source, route or transform could not be told from the one between them in `inputs`.
pub(crate) fn check_component_name(name: &str) -> Result<(), ConfigError> {
    if name.is_empty() || name.contains(|c: char| c == '.' || c == '*' || c.is_control()) {
        return Err(ConfigError::new(
            "",
            "a name must not be empty, or have a dot or `*` in it; rename it",
        ));
    }
    Ok(())
}
