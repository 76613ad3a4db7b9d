//! What connects: endpoints, the topology at the broker, and the links that consume.

pub(crate) mod admin;
pub(crate) mod arguments;
mod client;
mod endpoint;
mod error;
pub(crate) mod link;
mod paced;
mod publisher;
pub(crate) mod topology;
mod transport;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::event::Layout;
pub(crate) use client::Client;
pub(crate) use endpoint::Endpoint;
pub(crate) use error::Cause;
pub use error::{BrokerError, BrokerErrorKind};
use link::HostChannel;
pub use publisher::{Properties, PublishError, Publisher};
use topology::Topology;

use crate::{
    config::{ConfigError, SourceConfig, StreamConfig},
    data_dir::DataDir,
    tls::TlsClient,
};

/// Where a source connects, and what it reads there.
#[derive(Clone, Debug)]
pub(crate) struct Connector {
    /// There is at least one.
    pub endpoints: Vec<Endpoint>,
    pub subscription: Subscription,
}

/// What a source reads, at whichever node.
#[derive(Clone, Debug)]
pub(crate) struct Subscription {
    pub topology: Topology,
    pub consumer_tag: String,
    /// If this is set, the queue must be a stream.
    pub stream: Option<StreamConfig>,
    /// The link puts this in each message's metadata.
    pub layout: Arc<Layout>,
    /// Where messages wait that a paused source has no memory for.
    pub data_dir: DataDir,
    /// The host's own channel, to consume on in place of a connection to an endpoint.
    pub host_channel: Option<Arc<HostChannel>>,
}

impl Connector {
    /// Relative paths in `config` start at `folder`.
    pub(crate) fn new(config: &SourceConfig, folder: &Path) -> Result<Self, ConfigError> {
        let topology = Topology::new(config, folder)?;
        let urls = &config.connection_string.0;
        let tls = TlsClient::for_urls(urls, config.tls.as_ref(), folder)?;
        let endpoints = urls.iter().map(|url| Endpoint {
            url: url.clone(),
            tls: tls.clone(),
            protocol: config.protocol,
            connection_name: config.consumer.clone(),
        });
        let subscription = Subscription {
            topology,
            consumer_tag: config.consumer.clone(),
            stream: config.stream,
            layout: Arc::new(config.layout()?),
            data_dir: DataDir::default(),
            host_channel: None,
        };
        Ok(Self { endpoints: endpoints.collect(), subscription })
    }
}

/// The start of a broker's version. A build with no proper version is taken for a recent one.
fn major_and_minor(version: &str) -> (u32, u32) {
    let mut numbers = version.split('.').map(str::parse);
    let mut next = || numbers.next().and_then(Result::ok).unwrap_or(u32::MAX);
    (next(), next())
}
