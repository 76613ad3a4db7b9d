//! Passes each request to the link of the source's protocol.

use futures_util::FutureExt;

use super::{Checked, LinkOptions, Opened, amqp091, host, probe::Probe};
#[cfg(feature = "amqp10")]
use super::{amqp10, stream};
#[cfg(feature = "amqp10")]
use crate::config::Protocol;
use crate::{
    BrokerError,
    broker::{Endpoint, Subscription, admin},
};

/// Connects, declares the topology and subscribes. Every step has the URL's timeout.
pub(crate) async fn open(options: &LinkOptions<'_>) -> Result<Opened, BrokerError> {
    if let Some(channel) = &options.subscription.host_channel {
        return host::open(channel, options).await;
    }
    match options.endpoint.protocol {
        #[cfg(feature = "amqp10")]
        Protocol::Amqp10 => amqp10::open(options).await,
        #[cfg(feature = "amqp10")]
        Protocol::Stream => stream::open(options).await,
        _ => amqp091::open(options).await,
    }
}

/// Logs in, and looks for what the source needs but does not declare. It changes nothing.
pub(crate) async fn check(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<Checked, BrokerError> {
    match endpoint.protocol {
        #[cfg(feature = "amqp10")]
        Protocol::Amqp10 => amqp10::check(endpoint, subscription).await,
        #[cfg(feature = "amqp10")]
        Protocol::Stream => {
            stream::check(endpoint, subscription).await.map(|()| Checked::Everything)
        }
        _ => amqp091::check(endpoint, subscription).await.map(|()| Checked::Everything),
    }
}

/// Fails if the source's queue is missing.
pub(crate) async fn find_queue(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    let queue = &subscription.topology.queue;
    #[cfg(feature = "amqp10")]
    if endpoint.protocol == Protocol::Stream {
        return stream::find_stream(endpoint, queue).await;
    }
    if admin::has_topology(endpoint).await? {
        admin::briefly(endpoint, async |admin| admin.find_queue(queue).await).await?;
    }
    Ok(())
}

/// The names of a super stream's partitions. There is at least one.
#[cfg_attr(not(feature = "amqp10"), expect(unused_variables, reason = "it is never called"))]
pub(crate) async fn partitions(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<Vec<String>, BrokerError> {
    #[cfg(feature = "amqp10")]
    return stream::partitions(endpoint, &subscription.topology.queue).await;
    #[cfg(not(feature = "amqp10"))]
    Err(BrokerError::refused("this build has no stream protocol"))
}

/// The next offset that the source's group has to read, if the broker has one.
#[cfg_attr(not(feature = "amqp10"), expect(unused_variables, reason = "it is never called"))]
pub(crate) async fn group_position(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<Option<u64>, BrokerError> {
    #[cfg(feature = "amqp10")]
    if let Some(group) = subscription.group() {
        return stream::group_position(endpoint, group, &subscription.topology.queue).await;
    }
    Ok(None)
}

/// The queue must be known to be a stream.
pub(crate) fn probe(endpoint: &Endpoint, subscription: &Subscription) -> Probe {
    Probe::new(endpoint, subscription, |options| open(options).boxed())
}
