//! Finds out what a stream holds, in any protocol, by subscribing for a moment.
//!
//! No AMQP request tells where a stream begins or ends, and the broker stays silent when asked for
//! an offset that the stream has not reached. Silence could also be a slow network. So a probe
//! reports no message only after the broker has confirmed the end of the subscription.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};

use super::{Delivery, Envelope, Link, LinkOptions, Opened, Subscribed};
use crate::{
    BrokerError,
    broker::{Endpoint, Subscription, transport::step},
    checkpoint::SeenMessage,
    config::{Protocol, StreamOffset},
};

/// Over AMQP 0-9-1, the broker may confirm a cancellation before it has looked at the stream. So a
/// probe first waits this much longer than it took to subscribe.
const FIRST_MESSAGE_WAIT: Duration = Duration::from_millis(200);

/// The most subscriptions in one search for the end. They cover 16 million messages, and the limit
/// ends the search if producers are faster than the probe.
const MAX_LOOKS_AT_END: usize = 256;

/// A digest covers the length of a body and this much of it.
const MAX_DIGESTED_BYTES: usize = 16 << 10;

/// Looks at one stream through one endpoint.
#[derive(Clone)]
pub(crate) struct Probe {
    target: Arc<(Endpoint, Subscription)>,
    is_filtered: bool,
    open: Open,
}

/// Opens a link in the endpoint's protocol.
type Open = for<'a> fn(&'a LinkOptions<'a>) -> BoxFuture<'a, Result<Opened, BrokerError>>;

/// A relative start, such as `next`, resolved to the offset that it means now.
pub(crate) struct Pinned {
    pub offset: u64,
    /// The stream's last message.
    pub last: Option<SeenMessage>,
}

/// What one subscription showed.
#[derive(Default)]
pub(crate) struct Sighting {
    pub first: Option<SeenMessage>,
    pub last: Option<SeenMessage>,
    /// How many messages the stream's leader counted a few seconds ago, if the broker says.
    pub counted: u64,
    received: usize,
}

impl SeenMessage {
    pub(crate) fn of(Delivery { body, metadata, envelope, .. }: &Delivery) -> Self {
        let body = body.bytes();
        let mut hash = Sha256::new_with_prefix((body.len() as u64).to_be_bytes());
        hash.update(&body[..body.len().min(MAX_DIGESTED_BYTES)]);
        for value in ["message_id", "timestamp"].map(|name| metadata.properties.get(name)) {
            hash.update([0]);
            value.into_iter().for_each(|value| hash.update(value.to_text().as_bytes()));
        }
        let encoding = if matches!(envelope, Envelope::Amqp091(_)) { "0-9-1" } else { "1.0" };
        let digest = format!("{encoding}:{}", const_hex::encode(&hash.finalize()[..8]));
        Self { offset: metadata.offset, digest }
    }

    /// The broker converts messages for AMQP 0-9-1, so their digests differ from those of other
    /// protocols.
    pub(crate) fn is_comparable(&self, other: &Self) -> bool {
        self.digest.split(':').next() == other.digest.split(':').next()
    }
}

impl Probe {
    pub(super) fn new(endpoint: &Endpoint, subscription: &Subscription, open: Open) -> Self {
        Self {
            target: Arc::new((endpoint.clone(), subscription.for_probe())),
            is_filtered: subscription.filtering_key().is_some(),
            open,
        }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.target.0
    }

    /// Whether the source has filters. The probe itself sees every message.
    pub(crate) fn is_filtered(&self) -> bool {
        self.is_filtered
    }

    /// The first message that a reader from `start` would get now.
    pub(crate) async fn first_from(
        &self,
        start: StreamOffset,
    ) -> Result<Option<SeenMessage>, BrokerError> {
        Ok(self.look(start, 1).await?.first)
    }

    /// The stream's last chunk, and whatever follows it meanwhile.
    pub(crate) async fn end(&self) -> Result<Sighting, BrokerError> {
        let mut end = self.look(StreamOffset::Last, u16::MAX).await?;
        // A chunk of sub-entry batches can hold more messages than any prefetch.
        for _ in 1..MAX_LOOKS_AT_END {
            let Some(last) = end.last.as_ref().filter(|_| end.received >= u16::MAX.into()) else {
                break;
            };
            let more = self.look(StreamOffset::Number(last.offset + 1), u16::MAX).await?;
            end = Sighting { first: end.first, last: more.last.or(end.last), ..more };
        }
        Ok(end)
    }

    /// Returns `None` for a start that does not move with the stream.
    pub(crate) async fn pin(&self, start: StreamOffset) -> Result<Option<Pinned>, BrokerError> {
        if matches!(start, StreamOffset::First | StreamOffset::Number(0)) {
            return Ok(None);
        }
        let Sighting { first, last, .. } = self.end().await?;
        let next = last.as_ref().map_or(0, |last| last.offset + 1);
        let found = match start {
            StreamOffset::Number(offset) => {
                if offset > next {
                    tracing::warn!(
                        "`stream.offset` is {offset}, past the stream's end at {next}, so the messages in between will be skipped"
                    );
                }
                return Ok(None);
            }
            StreamOffset::Time(_) if next > 0 => self.first_from(start).await?,
            StreamOffset::Last => first,
            _ => None,
        };
        Ok(Some(Pinned { offset: found.map_or(next, |found| found.offset), last }))
    }

    /// Reads up to `prefetch` of the messages that are there now.
    async fn look(&self, start: StreamOffset, prefetch: u16) -> Result<Sighting, BrokerError> {
        let ((endpoint, subscription), began) = (&*self.target, Instant::now());
        let options = LinkOptions::new(endpoint, subscription, prefetch, start);
        let Opened { mut link, ready_messages, .. } = (self.open)(&options).await?;
        let mut sighting = Sighting { counted: ready_messages.unwrap_or(0), ..Sighting::default() };
        let limit = endpoint.url.timeout;
        let must_come =
            sighting.counted > 0 && matches!(start, StreamOffset::First | StreamOffset::Last);
        let wait = match endpoint.protocol {
            // It sends what it has before it answers anything else.
            Protocol::Stream => Duration::ZERO,
            _ if must_come => limit / 2,
            _ => FIRST_MESSAGE_WAIT + began.elapsed(),
        };
        if let Ok(subscribed) = timeout(wait, sighting.receive(&mut *link)).await
            && subscribed? == Subscribed::No
        {
            return Err(BrokerError::unavailable("the broker cancelled the consumer"));
        }
        if sighting.first.is_none() || prefetch > 1 {
            link.unsubscribe();
            let action = "looking at the stream";
            while step(limit, action, sighting.receive(&mut *link)).await? == Subscribed::Yes {}
        }
        link.close().await?;
        Ok(sighting)
    }
}

impl Sighting {
    async fn receive(&mut self, link: &mut dyn Link) -> Result<Subscribed, BrokerError> {
        let mut arrivals = Vec::new();
        let subscribed = link.receive(Some(&mut arrivals)).await?;
        if let Some((first, last)) = arrivals.first().zip(arrivals.last()) {
            self.first.get_or_insert_with(|| SeenMessage::of(first));
            self.last = Some(SeenMessage::of(last));
        }
        self.received += arrivals.len();
        Ok(subscribed)
    }
}
