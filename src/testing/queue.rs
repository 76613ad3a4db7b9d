//! A queue in memory, which takes the place of a broker and a quarantine.

use std::{future::pending, io, mem, sync::Arc};

use amqp_source_codecs::event::Metadata;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;

use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Envelope, Link, Opened, QueueKind, Settlement, Subscribed},
    engine::{
        Recorder, Wiring,
        quarantine::{Quarantine, Undelivered},
        run_link,
    },
    message::Body,
};

/// What became of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// Each of its events was confirmed, or dropped on purpose, or it lies before the stored position.
    Acknowledged,
    /// It would be in the quarantine, with this cause.
    Quarantined(String),
    /// It was rejected, as the source's `on_refused` or `on_undecodable` asks.
    Rejected,
    /// It would still be at the broker.
    Unsettled,
}

/// The tag of a message is its index plus one.
#[derive(Debug)]
pub(super) struct MemoryQueue {
    messages: Vec<(Bytes, Metadata)>,
    fates: Mutex<Vec<Fate>>,
}

/// It delivers everything at once, so that a test's batches are the same in every run.
struct MemoryLink {
    queue: Arc<MemoryQueue>,
    undelivered: Option<Vec<Delivery>>,
    /// Every message up to this tag is settled.
    settled: u64,
}

impl MemoryQueue {
    pub(super) fn new(messages: Vec<(Bytes, Metadata)>) -> Self {
        Self { fates: Mutex::new(vec![Fate::Unsettled; messages.len()]), messages }
    }

    pub(super) fn fates(&self) -> Vec<Fate> {
        self.fates.lock().clone()
    }

    /// The first fate stands, since a message is also acknowledged after it is quarantined.
    fn settle(&self, tag: u64, fate: Fate) {
        let present = &mut self.fates.lock()[tag as usize - 1];
        if *present == Fate::Unsettled {
            *present = fate;
        }
    }

    /// Runs the messages through the source's sinks, until all are settled or the source stops.
    pub(super) async fn run(self: Arc<Self>, wiring: Arc<Wiring>) -> Result<(), Error> {
        let recorder = Recorder::for_local_link(&wiring.source).await?;
        let start = recorder.as_ref().and_then(Recorder::next_offset).unwrap_or(0);
        let layout = &wiring.source.connector.subscription.layout;
        let deliveries = self.messages.iter().zip(1..).map(|((body, metadata), tag)| Delivery {
            tag,
            size: body.len() + metadata.footprint(),
            body: Body::Bytes(body.clone()),
            metadata: Metadata { layout: layout.clone(), ..metadata.clone() }.into(),
            envelope: Envelope::Amqp091(Bytes::new()),
        });
        let (read, unread): (Vec<_>, _) = deliveries.partition(|it| it.metadata.offset < start);
        read.iter().for_each(|delivery| self.settle(delivery.tag, Fate::Acknowledged));
        let link = MemoryLink { undelivered: Some(unread), queue: self.clone(), settled: 0 };
        let ending = run_link(wiring, Opened::local(link), self, recorder.as_ref()).await;
        let saved = OptionFuture::from(recorder.map(Recorder::finish)).await;
        ending.and(saved.unwrap_or(Ok(())))
    }
}

#[async_trait]
impl Quarantine for MemoryQueue {
    async fn keep(&self, messages: &[Undelivered], _: QueueKind) -> io::Result<()> {
        for Undelivered { delivery, blame, .. } in messages {
            self.settle(delivery.tag, Fate::Quarantined(blame.cause.clone()));
        }
        Ok(())
    }
}

#[async_trait]
impl Link for MemoryLink {
    async fn receive(
        &mut self,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        let Some(arrivals) = arrivals else { return pending().await };
        let Some(deliveries) = self.undelivered.take() else { return pending().await };
        arrivals.extend(deliveries);
        Ok(Subscribed::No)
    }

    fn settle(&mut self, settlement: Settlement) {
        match settlement {
            Settlement::Accept(tag) => self.queue.settle(tag, Fate::Acknowledged),
            Settlement::Reject(tag) => self.queue.settle(tag, Fate::Rejected),
            Settlement::AcceptThrough(last) => {
                for tag in mem::replace(&mut self.settled, last) + 1..=last {
                    self.queue.settle(tag, Fate::Acknowledged);
                }
            }
        }
    }

    fn unsubscribe(&mut self) {}

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        Ok(())
    }
}
