//! The [`Link`] over a host's channel.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    mem,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use amqp_source_codecs::event::{Metadata, Timestamp};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream::FuturesUnordered,
};
use lapin::{
    Acker, Consumer,
    options::{BasicNackOptions, BasicRejectOptions},
    protocol::basic::gen_properties,
};
use tokio::runtime::Handle;

use super::{HostChannel, join};
use crate::broker::{
    BrokerError,
    link::{Delivery, Envelope, Link, Settlement, Subscribed, amqp091},
    transport::step,
};

/// About how much one call of `receive` takes from lapin, as one read does from a socket.
const READ_BYTES: usize = 256 << 10;

pub(super) struct HostConsumer {
    /// It is taken when the link ends.
    holdings: Option<Holdings>,
    /// The metadata that is the same for every message.
    shared: Metadata,
    timeout: Duration,
}

/// What the link holds on the channel, and must give back.
struct Holdings {
    host: Arc<HostChannel>,
    deliveries: Consumer,
    is_stream: bool,
    is_cancelled: bool,
    subscribed: Subscribed,
    unsettled: BTreeSet<u64>,
    /// The first delivery's acker. lapin marks it when the channel fails, which is before any tag
    /// is reused.
    acker: Option<Acker>,
    requests: FuturesUnordered<BoxFuture<'static, lapin::Result<()>>>,
}

#[derive(Clone, Copy)]
enum Outcome {
    Ack,
    Reject,
    Requeue,
}

impl HostConsumer {
    pub(super) fn new(
        host: Arc<HostChannel>,
        deliveries: Consumer,
        shared: Metadata,
        is_stream: bool,
        timeout: Duration,
    ) -> Self {
        let holdings = Holdings {
            host,
            deliveries,
            is_stream,
            is_cancelled: false,
            subscribed: Subscribed::Yes,
            unsettled: BTreeSet::new(),
            acker: None,
            requests: FuturesUnordered::new(),
        };
        Self { holdings: Some(holdings), shared, timeout }
    }

    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Poll<Result<Subscribed, BrokerError>> {
        let Some(held) = &mut self.holdings else { return Poll::Pending };
        while let Poll::Ready(Some(sent)) = held.requests.poll_next_unpin(cx) {
            sent.map_err(|error| held.host.fail(&error))?;
        }
        let Some(arrivals) = arrivals.filter(|_| held.subscribed == Subscribed::Yes) else {
            return Poll::Pending;
        };
        let (now, before, mut bytes) = (Timestamp::now(), arrivals.len(), 0);
        while bytes < READ_BYTES
            && let Poll::Ready(next) = held.deliveries.poll_next_unpin(cx)
        {
            let Some(delivery) = next.transpose().map_err(|error| held.host.fail(&error))? else {
                held.subscribed = Subscribed::No;
                return Poll::Ready(Ok(Subscribed::No));
            };
            held.hold(&delivery);
            let delivery = convert(delivery, &self.shared, held.is_stream, now)?;
            bytes += delivery.size;
            arrivals.push(delivery);
        }
        if arrivals.len() > before { Poll::Ready(Ok(Subscribed::Yes)) } else { Poll::Pending }
    }
}

#[async_trait]
impl Link for HostConsumer {
    async fn receive(
        &mut self,
        mut arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        poll_fn(|cx| self.poll_receive(cx, arrivals.as_deref_mut())).await
    }

    /// A cumulative acknowledgement would also cover the deliveries of the channel's other users,
    /// so each delivery gets its own.
    fn settle(&mut self, settlement: Settlement) {
        let Some(held) = &mut self.holdings else { return };
        let (tags, outcome) = match settlement {
            Settlement::Accept(tag) => (tag..=tag, Outcome::Ack),
            Settlement::AcceptThrough(tag) => (0..=tag, Outcome::Ack),
            Settlement::Reject(tag) => (tag..=tag, Outcome::Reject),
        };
        for tag in Vec::from_iter(held.unsettled.extract_if(tags, |_| true)) {
            held.send(tag, outcome);
        }
    }

    fn unsubscribe(&mut self) {
        self.holdings.iter_mut().for_each(Holdings::cancel);
    }

    async fn close(mut self: Box<Self>) -> Result<(), BrokerError> {
        let Some(held) = self.holdings.take() else { return Ok(()) };
        // The task goes on after a timeout, as when the broker has blocked the host's connection.
        step(self.timeout, "closing", join(tokio::spawn(held.release()))).await
    }
}

impl Drop for HostConsumer {
    fn drop(&mut self) {
        if let (Some(held), Ok(runtime)) = (self.holdings.take(), Handle::try_current()) {
            runtime.spawn(held.release());
        }
    }
}

impl Holdings {
    fn hold(&mut self, delivery: &lapin::message::Delivery) {
        self.unsettled.insert(delivery.delivery_tag);
        self.acker.get_or_insert_with(|| delivery.acker.clone());
    }

    fn send(&mut self, tag: u64, outcome: Outcome) {
        let (host, acker) = (self.host.clone(), self.acker.clone());
        // A stream keeps every message anyway, and takes only acknowledgements.
        let outcome = if self.is_stream { Outcome::Ack } else { outcome };
        let request = async move {
            if acker.is_some_and(|acker| acker.poisoned()) {
                return Err(lapin::ErrorKind::InvalidChannel(host.channel.id()).into());
            }
            match outcome {
                Outcome::Ack => host.channel.basic_ack(tag, Default::default()).await,
                Outcome::Reject => {
                    host.channel.basic_reject(tag, BasicRejectOptions { requeue: false }).await
                }
                Outcome::Requeue => {
                    let options = BasicNackOptions { multiple: false, requeue: true };
                    host.channel.basic_nack(tag, options).await
                }
            }
        };
        self.requests.push(request.boxed());
    }

    fn cancel(&mut self) {
        if self.subscribed == Subscribed::Yes && !mem::replace(&mut self.is_cancelled, true) {
            let (host, tag) = (self.host.clone(), self.deliveries.tag());
            let request = async move { host.channel.basic_cancel(tag, Default::default()).await };
            self.requests.push(request.boxed());
        }
    }

    /// Requeues the unsettled deliveries. The channel stays open, so the broker would never do that
    /// by itself.
    async fn release(mut self) -> Result<(), BrokerError> {
        let released = async {
            self.cancel();
            self.flush().await?;
            while self.subscribed == Subscribed::Yes
                && let Some(delivery) = self.deliveries.try_next().await?
            {
                self.hold(&delivery);
            }
            for tag in mem::take(&mut self.unsettled) {
                self.send(tag, Outcome::Requeue);
            }
            self.flush().await?;
            self.host.round_trip().await
        };
        released.await.map_err(|error| self.host.fail(&error))
    }

    async fn flush(&mut self) -> lapin::Result<()> {
        while self.requests.try_next().await?.is_some() {}
        Ok(())
    }
}

/// The properties are written out again and read by our own link's reader, so that both links
/// give the same metadata.
fn convert(
    delivery: lapin::message::Delivery,
    shared: &Metadata,
    is_stream: bool,
    now: Timestamp,
) -> Result<Delivery, BrokerError> {
    let mut metadata = Metadata {
        routing_key: delivery.routing_key.as_str().into(),
        exchange: delivery.exchange.as_str().into(),
        offset: delivery.delivery_tag,
        redelivered: delivery.redelivered,
        timestamp: now,
        ..shared.clone()
    };
    let written = gen_properties(&delivery.properties)(Vec::new().into());
    let properties = Bytes::from(written.map_err(BrokerError::unavailable)?.into_inner().0);
    amqp091::content::read_properties(properties.clone(), &mut metadata);
    if is_stream {
        amqp091::read_stream_offset(&mut metadata);
    }
    Ok(Delivery {
        tag: delivery.delivery_tag,
        size: delivery.data.capacity() + metadata.footprint(),
        body: amqp091::content::body(delivery.data.into(), &metadata),
        metadata: Arc::new(metadata),
        envelope: Envelope::Amqp091(properties),
    })
}
