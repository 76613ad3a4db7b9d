//! Consuming on a `lapin::Channel` that the host owns.
//!
//! The channel outlives the link and may have other users. A broker refuses a request by closing
//! the channel, so the link makes no request there that could be refused. It settles only its own
//! deliveries.

mod consumer;

use std::sync::{Arc, OnceLock};

use amqp_source_codecs::event::Metadata;
use consumer::HostConsumer;
use lapin::Channel;
use tokio::{sync::Mutex, task::JoinHandle};

use super::{FoundQueue, LinkOptions, Opened, QueueKind, Resizing, amqp091};
use crate::{
    broker::{BrokerError, transport::step},
    config::{MAX_NAME_BYTES, Protocol},
};

/// The channel, as all the consumers of a source share it.
#[derive(Debug)]
pub(crate) struct HostChannel {
    channel: Channel,
    /// A prefetch applies to the channel's next consumer, so only one link may set it at a time.
    prefetch_lock: Mutex<()>,
    /// Why the channel failed. It is not used again even if lapin recovers it, since the tags of
    /// its deliveries then start again.
    failure: OnceLock<String>,
}

impl PartialEq for HostChannel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl HostChannel {
    pub(crate) fn new(channel: Channel) -> Arc<Self> {
        Arc::new(Self { channel, prefetch_lock: Mutex::new(()), failure: OnceLock::new() })
    }

    fn ensure_open(&self) -> Result<(), BrokerError> {
        match self.failure.get() {
            None if self.channel.status().connected() => Ok(()),
            reason => Err(BrokerError::host_channel_closed(reason.map(String::as_str))),
        }
    }

    /// Every error that lapin gives on a channel means that the channel has closed.
    fn fail(&self, error: &lapin::Error) -> BrokerError {
        let reason = self.failure.get_or_init(|| BrokerError::from_lapin(error, false).to_string());
        BrokerError::host_channel_closed(Some(reason))
    }

    /// The prefetch that was last set on the channel, where 0 means no limit.
    fn prefetch(&self) -> u16 {
        self.channel.status().qos().prefetch_count.unwrap_or(0)
    }

    /// Returns once the broker has acted on all that was sent before. It changes nothing.
    async fn round_trip(&self) -> lapin::Result<()> {
        let _lock = self.prefetch_lock.lock().await;
        self.channel.basic_qos(self.prefetch(), Default::default()).await
    }
}

/// Declares and looks at the queue by way of the endpoint, and then subscribes on the channel.
pub(super) async fn open(
    host: &Arc<HostChannel>,
    &LinkOptions { endpoint, subscription, prefetch, start, .. }: &LinkOptions<'_>,
) -> Result<Opened, BrokerError> {
    if endpoint.protocol != Protocol::Amqp091 {
        return Err(BrokerError::refused("a lapin channel speaks AMQP 0-9-1; remove `protocol`"));
    }
    if subscription.is_exclusive {
        return Err(BrokerError::refused(
            "the broker would close the host's channel while the queue is in use; remove `exclusive`",
        ));
    }
    host.ensure_open()?;
    let amqp091::QueueFacts { is_rabbitmq, finding, ready_messages } =
        amqp091::prepare_queue(endpoint, subscription).await?;
    let is_stream = finding.queue.kind == QueueKind::Stream;
    let (queue, tag) =
        (subscription.topology.queue.clone(), unique_tag(&subscription.consumer_tag));
    let action = format!("consuming from the queue `{queue}`");
    let arguments = amqp091::consumer_arguments(subscription, is_stream.then_some(start));
    let (host, layout, timeout) = (host.clone(), subscription.layout.clone(), endpoint.url.timeout);
    // The task finishes even if this future is dropped, and dropping its link then cancels the
    // consumer. Otherwise the consumer would stay on the channel and hold messages for ever.
    let subscribing = tokio::spawn(async move {
        let (channel, fail) = (&host.channel, |error| host.fail(&error));
        let _lock = host.prefetch_lock.lock().await;
        let hosts_prefetch = host.prefetch();
        channel.basic_qos(prefetch, Default::default()).await.map_err(fail)?;
        let consume =
            channel.basic_consume(queue.into(), tag.into(), Default::default(), arguments);
        let deliveries = consume.await.map_err(fail)?;
        let broker_product = if is_rabbitmq { "RabbitMQ" } else { "" }.into();
        let shared = Metadata { layout, broker_product, ..Metadata::default() };
        let link = HostConsumer::new(host.clone(), deliveries, shared, is_stream, timeout);
        // Only RabbitMQ gets the host's prefetch back. On other brokers it may apply to the whole
        // channel, and would replace ours.
        if is_rabbitmq {
            channel.basic_qos(hosts_prefetch, Default::default()).await.map_err(fail)?;
        }
        Ok(link)
    });
    let link = Box::new(step(timeout, &action, join(subscribing)).await?);
    let FoundQueue { kind, delivery_limit } = finding.release().await;
    Ok(Opened { link, kind, delivery_limit, resizing: Resizing::Never, ready_messages })
}

async fn join<T>(task: JoinHandle<Result<T, BrokerError>>) -> Result<T, BrokerError> {
    task.await.map_err(BrokerError::unavailable)?
}

/// The broker closes the whole connection if a consumer tag is used twice on one channel.
fn unique_tag(name: &str) -> String {
    let suffix = format!(".{:016x}", fastrand::u64(..));
    format!("{}{suffix}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())])
}
