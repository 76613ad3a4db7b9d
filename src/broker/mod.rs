//! What connects: endpoints, the topology at the broker, and the links that consume.

pub(crate) mod admin;
pub(crate) mod arguments;
mod client;
pub(crate) mod dialect;
mod endpoint;
mod error;
pub(crate) mod link;
mod paced;
mod password;
mod publisher;
pub(crate) mod topology;
mod transport;

use std::{path::Path, sync::Arc};

use amqp_source_codecs::event::Layout;
pub(crate) use client::Client;
pub(crate) use dialect::Broker;
pub(crate) use endpoint::{Endpoint, Login};
pub(crate) use error::Cause;
pub use error::{BrokerError, BrokerErrorKind};
pub use link::Checked;
use link::HostChannel;
use password::{PasswordFile, PasswordWatch};
pub use publisher::{Properties, PublishError, Publisher};
use topology::Topology;

use crate::{
    config::{Arguments, ConfigError, SourceConfig, StreamConfig},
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
    pub consumer_arguments: Arguments,
    /// Whether the broker is to keep other consumers off the queue.
    pub is_exclusive: bool,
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
        let password_file = PasswordFile::new(config, folder)?;
        topology::check_arguments("consumer_arguments", &config.consumer_arguments)?;
        let endpoints = urls.iter().map(|url| Endpoint {
            url: url.clone(),
            all_urls: urls.as_slice().into(),
            password_file: password_file.clone(),
            tls: tls.clone(),
            protocol: config.protocol,
            connection_name: config.consumer.clone(),
        });
        let subscription = Subscription {
            topology,
            consumer_tag: config.consumer.clone(),
            consumer_arguments: config.consumer_arguments.clone(),
            is_exclusive: config.exclusive,
            stream: config.stream,
            layout: Arc::new(config.layout()?),
            data_dir: DataDir::default(),
            host_channel: None,
        };
        Ok(Self { endpoints: endpoints.collect(), subscription })
    }
}
