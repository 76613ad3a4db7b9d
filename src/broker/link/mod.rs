//! The interface between a consumer and a protocol: receive, settle, stop and close.

pub(crate) mod amqp091;
#[cfg(feature = "amqp10")]
pub(crate) mod amqp10;
mod host;
mod original;
mod pipe;
mod properties;
mod spool;
#[cfg(feature = "amqp10")]
pub(crate) mod stream;

use std::sync::Arc;

use amqp_source_codecs::event::{Metadata, Value};
use async_trait::async_trait;
use bytes::Bytes;
pub(crate) use host::HostChannel;
pub(crate) use original::{EnvelopeFormat, Original};

#[cfg(feature = "amqp10")]
use crate::config::Protocol;
use crate::{
    BrokerError,
    broker::{
        Broker, Endpoint, Subscription, admin,
        dialect::{Dialect, RABBITMQ},
    },
    config::StreamOffset,
    message::Body,
};

const DELIVERY_COUNT: &str = "x-delivery-count";

/// One subscription to one queue, on a connection of its own or on a host's channel.
///
/// The methods that are not async only queue their work. It is done during
/// [`receive`](Self::receive), which the consumer calls whenever it has nothing else to do.
#[async_trait]
pub(crate) trait Link: Send {
    /// Keeps the connection alive. Given `arrivals`, it also reads, and returns once it has added
    /// a delivery or the subscription has ended. It is safe to cancel. An error ends the link.
    async fn receive(
        &mut self,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError>;

    fn settle(&mut self, settlement: Settlement);

    /// Changes how many unsettled deliveries the broker may send, as far as [`Resizing`] allows.
    fn set_prefetch(&mut self, _prefetch: u16) {}

    /// Whether the broker keeps a message until it is settled.
    fn keeps_unsettled(&self) -> bool {
        true
    }

    /// Whether its stream can be looked at with a [`Probe`](super::topology::stream_probe::Probe).
    /// An event hub's partition has no last chunk, and allows only a few readers.
    fn can_be_probed(&self) -> bool {
        true
    }

    /// How many messages a stream's retention has removed unread since the last call, if this
    /// link can tell.
    fn take_removed(&mut self) -> u64 {
        0
    }

    /// Asks the broker to send no more. What is on its way still arrives.
    fn unsubscribe(&mut self);

    /// Returns once the broker has every settlement, or the URL's timeout has passed.
    async fn close(self: Box<Self>) -> Result<(), BrokerError>;
}

/// Whether more deliveries can arrive. Those that have arrived can be settled in any of these
/// states.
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
    pub envelope: Envelope,
    /// The memory that the body and the metadata keep.
    pub size: usize,
}

/// The bytes that a delivery's headers and properties were read from, for an exact copy.
#[derive(Clone, Debug)]
pub(crate) enum Envelope {
    /// The property flags and the property list.
    Amqp091(Bytes),
    /// The whole message.
    #[cfg(feature = "amqp10")]
    Amqp10(Bytes),
}

impl Delivery {
    /// How often the broker says that it has delivered this message before.
    #[inline]
    pub(crate) fn earlier_deliveries(&self) -> u64 {
        let Metadata { redelivered, headers, properties, .. } = &*self.metadata;
        if !redelivered {
            return 0;
        }
        // Over AMQP 1.0, RabbitMQ's own count is an annotation, and the standard one is lower.
        let annotated = match properties.get("message_annotations") {
            Some(Value::Object(annotations)) => annotations.get(DELIVERY_COUNT),
            _ => None,
        };
        let counts = [headers.get(DELIVERY_COUNT), annotated, properties.get("delivery_count")];
        counts.into_iter().flatten().filter_map(Value::as_u64).max().unwrap_or(0)
    }

    /// Copies the message out of its read buffer, so that it does not keep the whole buffer alive.
    pub(crate) fn unshare(&mut self) {
        let (Body::Bytes(body) | Body::Wrapped(body, _) | Body::Structured(body, _)) =
            &mut self.body;
        let envelope = match &mut self.envelope {
            Envelope::Amqp091(bytes) => bytes,
            #[cfg(feature = "amqp10")]
            Envelope::Amqp10(bytes) => bytes,
        };
        (*body, *envelope) = (Bytes::copy_from_slice(body), Bytes::copy_from_slice(envelope));
        self.metadata = Arc::new(self.metadata.unshared());
    }
}

/// What a queue has turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueKind {
    Classic,
    Stream,
    /// A quorum queue, or one of unknown type. It may drop a message after some deliveries.
    Other,
}

/// After how many deliveries the broker drops a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeliveryLimit {
    /// The queue's own limit, if the broker tells.
    pub declared: Option<u64>,
    /// The broker's limit for a queue that has none of its own.
    pub default: u64,
}

/// What a broker has said about a queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FoundQueue {
    pub kind: QueueKind,
    pub delivery_limit: DeliveryLimit,
}

impl FoundQueue {
    /// A queue of which only the kind is known.
    pub(crate) fn of_kind(kind: QueueKind, dialect: &Dialect) -> Self {
        Self {
            kind,
            delivery_limit: DeliveryLimit { declared: None, default: dialect.delivery_limit },
        }
    }
}

/// When a link can change its prefetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resizing {
    Never,
    #[cfg_attr(not(feature = "amqp10"), allow(dead_code, reason = "only AMQP 1.0 has credit"))]
    Freely,
    /// A change starts a new consumer, which may make another process the single active consumer.
    BestWhenFull,
    /// A change starts a new consumer, and the broker would requeue deliveries on their way to the
    /// old one.
    OnlyWhenFull,
}

impl QueueKind {
    /// Whether a link subscribes with [`LinkOptions::first_prefetch`].
    pub(crate) fn starts_small(self, resizing: Resizing) -> bool {
        self == Self::Other && resizing != Resizing::Never
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Settlement {
    Accept(u64),
    /// Accepts this delivery and every unsettled one before it.
    AcceptThrough(u64),
    /// Rejects the delivery, which sends it to the queue's dead-letter exchange. A stream has none,
    /// and keeps the message.
    Reject(u64),
}

/// What to open.
#[derive(Clone, Copy)]
pub(crate) struct LinkOptions<'a> {
    pub endpoint: &'a Endpoint,
    pub subscription: &'a Subscription,
    pub prefetch: u16,
    /// The prefetch for a queue that [starts small](QueueKind::starts_small).
    pub first_prefetch: u16,
    /// The bytes that may arrive beyond the prefetch, where the broker does not count messages.
    #[cfg_attr(
        not(feature = "amqp10"),
        allow(dead_code, reason = "it is for the stream protocol")
    )]
    pub read_ahead_bytes: usize,
    /// Where to start, if the queue turns out to be a stream.
    pub start: StreamOffset,
}

impl<'a> LinkOptions<'a> {
    pub(crate) fn new(
        endpoint: &'a Endpoint,
        subscription: &'a Subscription,
        prefetch: u16,
        start: StreamOffset,
    ) -> Self {
        const READ_AHEAD_BYTES: usize = 2 << 20;
        let (first_prefetch, read_ahead_bytes) = (prefetch, READ_AHEAD_BYTES);
        Self { endpoint, subscription, prefetch, first_prefetch, read_ahead_bytes, start }
    }
}

pub(crate) struct Opened {
    pub link: Box<dyn Link>,
    pub kind: QueueKind,
    pub delivery_limit: DeliveryLimit,
    pub resizing: Resizing,
    /// How many messages were waiting, if the broker says.
    pub ready_messages: Option<u64>,
}

impl Opened {
    /// A link to messages in this process, which stand in for a classic queue.
    pub(crate) fn local(link: impl Link + 'static) -> Self {
        let FoundQueue { kind, delivery_limit } =
            FoundQueue::of_kind(QueueKind::Classic, &RABBITMQ);
        let (link, resizing) = (Box::new(link), Resizing::Never);
        Self { link, kind, delivery_limit, resizing, ready_messages: None }
    }
}

/// How much [`Source::inspect`](crate::Source::inspect) could check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checked {
    /// The login, and all that the source needs at the broker.
    Everything,
    /// Only the login. Checking the node would create it or a subscription, or would prove nothing.
    OnlyLogin,
}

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
    if has_topology(endpoint).await? {
        admin::briefly(endpoint, async |admin| admin.find_queue(queue).await).await?;
    }
    Ok(())
}

/// Whether the broker says that this is a classic queue, which has no delivery limit.
#[cfg_attr(not(feature = "amqp10"), expect(unused_variables, reason = "it cannot ask"))]
pub(crate) async fn is_classic(endpoints: &[Endpoint], broker: Broker, queue: &str) -> bool {
    #[cfg(feature = "amqp10")]
    for endpoint in endpoints.iter().filter(|_| broker.has_management_node()) {
        if let Ok(Some((kind, _))) = amqp10::describe_queue(endpoint, queue).await {
            return kind == QueueKind::Classic;
        }
    }
    false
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

/// AMQP 1.0 has no topology, but RabbitMQ also speaks 0-9-1 on the same port.
pub(super) async fn has_topology(endpoint: &Endpoint) -> Result<bool, BrokerError> {
    match endpoint.protocol {
        #[cfg(feature = "amqp10")]
        Protocol::Amqp10 => amqp10::is_rabbitmq(endpoint).await,
        _ => Ok(true),
    }
}
