//! A queue in memory, which the test kit puts in the place of a broker and a quarantine.

use std::{
    future::pending,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use amqp_source_codecs::event::Metadata;
use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::Instant;

use super::{Wiring, session::Session, window::Window};
use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Envelope, Link, Opened, QueueKind, Resizing, Settlement, Subscribed},
    message::Body,
    process::Unpacker,
};

/// What became of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// Each of its events was confirmed, or dropped on purpose.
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
pub(crate) struct MemoryQueue {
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
    pub(crate) fn new(messages: Vec<(Bytes, Metadata)>) -> Self {
        Self { fates: Mutex::new(vec![Fate::Unsettled; messages.len()]), messages }
    }

    pub(crate) fn fates(&self) -> Vec<Fate> {
        self.lock().clone()
    }

    /// The first fate stands, since a message is also acknowledged after it is quarantined.
    pub(super) fn settle(&self, tag: u64, fate: Fate) {
        let present = &mut self.lock()[tag as usize - 1];
        if *present == Fate::Unsettled {
            *present = fate;
        }
    }

    /// Runs the messages through the source's sinks, until all are settled or the source stops.
    pub(super) async fn run(self: Arc<Self>, wiring: Arc<Wiring>) -> Result<(), Error> {
        let layout = &wiring.source.connector.subscription.layout;
        let deliveries = self.messages.iter().zip(1..).map(|((body, metadata), tag)| Delivery {
            tag,
            size: body.len() + metadata.footprint(),
            body: Body::Bytes(body.clone()),
            metadata: Metadata { offset: tag, layout: layout.clone(), ..metadata.clone() }.into(),
            envelope: Envelope::Amqp091(Bytes::new()),
        });
        let link =
            MemoryLink { undelivered: Some(deliveries.collect()), queue: self.clone(), settled: 0 };
        let opened = Opened {
            link: Box::new(link),
            kind: QueueKind::Classic,
            resizing: Resizing::Never,
            ready_messages: None,
        };
        let mut window = Window::new(None, wiring.max_bytes(), Instant::now());
        let unpacker = Unpacker::new(&wiring.source.processor);
        let session = Session::new(wiring.clone(), opened, unpacker, &mut window, None);
        // A queue in memory has no bindings, so it does not need draining at a stop.
        let stop = async {
            wiring.stop.cancelled().await;
            wiring.stop_consuming.cancel();
            pending().await
        };
        tokio::select! { ending = session.run() => ending.map(drop), never = stop => never }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Fate>> {
        self.fates.lock().unwrap_or_else(PoisonError::into_inner)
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
