//! Everything that talks to a broker: endpoints, the topology, and the links that consume.

pub(crate) mod admin;
pub(crate) mod arguments;
mod client;
mod credentials;
pub(crate) mod dialect;
mod endpoint;
mod error;
mod host_channel;
pub(crate) mod link;
mod paced;
mod password;
pub(crate) mod private_queue;
mod publisher;
mod queue;
mod queue_counter;
mod subscription;
pub(crate) mod topology;
mod transport;
mod wire;

use std::{path::Path, sync::Arc};

pub(crate) use client::Client;
pub(crate) use credentials::CredentialSupplier;
pub use credentials::Credentials;
pub(crate) use dialect::Broker;
pub(crate) use endpoint::Endpoint;
pub(crate) use error::Cause;
pub use error::{BrokerError, BrokerErrorKind};
pub(crate) use host_channel::HostChannel;
pub use link::Checked;
use password::{PasswordFile, PasswordWatch};
pub use publisher::{Properties, PublishError, Publisher};
use queue::QueueKind;
pub(crate) use queue_counter::{QueueCounter, QueueCounters};
pub(crate) use subscription::Subscription;
use topology::Topology;

use crate::{
    config::{BrokerUrl, ConfigError, Protocol, SourceConfig},
    data_dir::DataDir,
    tls::TlsClient,
};

/// Where a source connects, and what it reads there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Connector {
    /// There is at least one.
    pub endpoints: Vec<Endpoint>,
    pub subscription: Subscription,
}

impl Connector {
    /// Relative paths in `config` start at `folder`.
    pub(crate) fn new(config: &SourceConfig, folder: &Path) -> Result<Self, ConfigError> {
        let topology = Topology::new(config, folder)?;
        let (urls, amqp_urls) = (&config.connection_string.0, config.amqp_urls());
        let tls =
            TlsClient::for_urls(&[&urls[..], &amqp_urls].concat(), config.tls.as_ref(), folder)?;
        let password_file = PasswordFile::new(config, folder)?;
        topology::check_arguments("consumer_arguments", &config.consumer_arguments)?;
        let endpoint = |url: &BrokerUrl| Endpoint {
            url: url.clone(),
            all_urls: urls.as_slice().into(),
            password_file: password_file.clone(),
            supplier: None,
            tls: tls.clone(),
            protocol: match config.protocol_in_use() {
                Protocol::Stream if !url.is_stream => Protocol::Amqp091,
                protocol => protocol,
            },
            connection_name: config.consumer.clone(),
        };
        let subscription = Subscription {
            topology,
            consumer_tag: config.consumer.clone(),
            consumer_arguments: config.consumer_arguments.clone(),
            is_exclusive: config.exclusive,
            stream: config.stream.clone(),
            range: None,
            is_probe: false,
            super_stream: None,
            amqp_endpoints: amqp_urls.iter().map(endpoint).collect(),
            max_inflated_bytes: config.max_inflated_bytes.0.try_into().unwrap_or(usize::MAX),
            layout: Arc::new(config.layout()?),
            data_dir: DataDir::default(),
            host_channel: None,
        };
        Ok(Self { endpoints: urls.iter().map(endpoint).collect(), subscription })
    }
}
