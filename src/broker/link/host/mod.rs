//! Consuming on a `lapin::Channel` that the host owns.
//!
//! The channel outlives the link and may have other users. A broker refuses a request by closing
//! the channel, so the link makes no request there that could be refused. It settles only its own
//! deliveries.

mod consumer;

use std::sync::Arc;

use amqp_source_codecs::event::Metadata;
use consumer::HostConsumer;
use tokio::task::JoinHandle;

use super::{FoundQueue, LinkOptions, Opened, QueueKind, Resizing, amqp091};
use crate::{
    broker::{BrokerError, HostChannel, transport::step},
    config::{MAX_NAME_BYTES, Protocol},
};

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
    let (host, layout, timeout) =
        (host.clone(), subscription.link_layout(is_stream), endpoint.url.timeout);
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
