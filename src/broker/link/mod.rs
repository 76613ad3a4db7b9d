//! The seam between a consumer and a protocol: receive, settle, stop, close.

pub(crate) mod amqp091;
#[cfg(feature = "amqp10")]
pub(crate) mod amqp10;
mod host;
mod pipe;
mod properties;

use std::sync::Arc;

use amqp_source_codecs::event::Metadata;
use async_trait::async_trait;
pub(crate) use host::HostChannel;

#[cfg(feature = "amqp10")]
use crate::config::Protocol;
use crate::{
    BrokerError,
    broker::{Endpoint, Subscription, admin},
    config::StreamOffset,
    message::Body,
};

/// One subscription to one queue, on a connection of its own or on a host's channel.
///
/// The methods that do not wait only queue their work. It is done during
/// [`receive`](Self::receive), which the consumer is in whenever it has nothing else to do.
#[async_trait]
pub(crate) trait Link: Send {
    /// Keeps the connection alive. Given `arrivals`, it also reads, and returns once it has added
    /// a delivery or the subscription has ended. It is safe to cancel. An error ends the link.
    async fn receive(
        &mut self,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError>;

    fn settle(&mut self, settlement: Settlement);

    /// Changes how many unsettled deliveries the broker may send. Returns whether this link can.
    fn set_prefetch(&mut self, prefetch: u16) -> bool;

    /// Asks the broker to send no more. What is on its way still arrives.
    fn unsubscribe(&mut self);

    /// Returns once the broker has every settlement, or the URL's timeout has passed.
    async fn close(self: Box<Self>) -> Result<(), BrokerError>;
}

/// Whether more deliveries can come. Those that have come can be settled either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subscribed {
    Yes,
    No,
}

#[derive(Debug)]
pub(crate) struct Delivery {
    /// Rises with each delivery of a link. On a host's channel there may be gaps.
    pub tag: u64,
    pub body: Body,
    pub metadata: Arc<Metadata>,
    /// The memory that the body and the metadata keep.
    pub size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Settlement {
    Accept(u64),
    /// Accepts this delivery and every unsettled one before it.
    AcceptThrough(u64),
    /// To the queue's dead-letter exchange. A stream has none, and keeps the message anyway.
    Reject(u64),
}

/// What to open.
#[derive(Clone, Copy)]
pub(crate) struct LinkOptions<'a> {
    pub endpoint: &'a Endpoint,
    pub subscription: &'a Subscription,
    pub prefetch: u16,
    /// Where to start, if the queue turns out to be a stream.
    pub start: StreamOffset,
}

pub(crate) struct Opened {
    pub link: Box<dyn Link>,
    pub is_stream: bool,
    /// How many messages were waiting, if the broker says.
    pub ready_messages: Option<u64>,
}

/// Connects, declares the topology and subscribes. Every step has the URL's timeout.
pub(crate) async fn open(options: &LinkOptions<'_>) -> Result<Opened, BrokerError> {
    if let Some(channel) = &options.subscription.host_channel {
        return host::open(channel, options).await;
    }
    match options.endpoint.protocol {
        #[cfg(feature = "amqp10")]
        Protocol::Amqp10 => amqp10::open(options).await,
        _ => amqp091::open(options).await,
    }
}

/// Logs in, and looks for what the source needs but does not declare. It changes nothing.
pub(crate) async fn check(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    match endpoint.protocol {
        #[cfg(feature = "amqp10")]
        Protocol::Amqp10 => amqp10::check(endpoint, subscription).await,
        _ => amqp091::check(endpoint, subscription).await,
    }
}

/// Declares the source's topology. That also starts the private queue's expiry again.
pub(crate) async fn declare(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    if has_topology(endpoint).await? {
        admin::declare(endpoint, &subscription.topology).await?;
    }
    Ok(())
}

/// Fails if the source's queue is missing.
pub(crate) async fn find_queue(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    let queue = &subscription.topology.queue;
    if has_topology(endpoint).await? {
        admin::briefly(endpoint, async |admin| admin.find_queue(queue).await).await?;
    }
    Ok(())
}

pub(crate) async fn delete_queue(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    let queue = &subscription.topology.queue;
    if has_topology(endpoint).await? {
        admin::briefly(endpoint, async |admin| admin.delete_queue(queue).await).await?;
    }
    Ok(())
}

/// AMQP 1.0 has no topology, but RabbitMQ also speaks 0-9-1 on the same port.
#[cfg_attr(not(feature = "amqp10"), expect(unused_variables, reason = "only AMQP 1.0 asks"))]
async fn has_topology(endpoint: &Endpoint) -> Result<bool, BrokerError> {
    match endpoint.protocol {
        #[cfg(feature = "amqp10")]
        Protocol::Amqp10 => amqp10::is_rabbitmq(endpoint).await,
        _ => Ok(true),
    }
}
