//! The interface between a consumer and a protocol: receive, settle, stop and close.

pub(crate) mod amqp091;
#[cfg(feature = "amqp10")]
pub(crate) mod amqp10;
mod delivery;
mod host;
mod original;
pub(crate) mod probe;
mod properties;
mod protocols;
#[cfg(feature = "amqp10")]
pub(crate) mod stream;
#[cfg(feature = "amqp10")]
pub(crate) mod values;

use async_trait::async_trait;
pub(crate) use delivery::{Delivery, Envelope};
pub(crate) use original::{EnvelopeFormat, Original};
pub(crate) use protocols::{check, find_queue, group_position, open, partitions, probe};

pub(crate) use super::queue::{DeliveryLimit, FoundQueue, QueueKind};
use crate::{
    BrokerError,
    broker::{Endpoint, Subscription, dialect::RABBITMQ},
    config::StreamOffset,
};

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

    /// Whether its stream can be looked at with a [`Probe`](probe::Probe).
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
        self.may_be_quorum() && resizing != Resizing::Never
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
