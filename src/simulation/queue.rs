//! A model of a quorum queue with one consumer, and of its quarantine.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use amqp_source_codecs::event::Metadata;
use async_trait::async_trait;
use bytes::Bytes;
use tokio::{
    select,
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    BrokerError, Error,
    broker::{
        dialect::RABBITMQ,
        link::{
            Delivery, Envelope, FoundQueue, Link, Opened, QueueKind, Resizing, Settlement,
            Subscribed,
        },
    },
    engine::{
        Ending, Wiring,
        quarantine::{Quarantine, Undelivered},
        run_link,
    },
    message::Body,
};

const CONSUMER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// One read of the socket gives about this much.
const READ_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub messages: Vec<Message>,
    /// A message that is returned takes its old place.
    ready: BTreeSet<usize>,
    is_cut: bool,
    pub timeouts: usize,
    /// The most memory that the source has counted for its messages.
    pub peak_bytes: u64,
}

pub(super) struct Message {
    routing_key: &'static str,
    body: Bytes,
    pub deliveries: u64,
    pub is_acknowledged: bool,
    pub is_quarantined: bool,
}

struct ModelLink {
    queue: Arc<Queue>,
    wiring: Arc<Wiring>,
    resizing: Resizing,
    prefetch: usize,
    last_tag: u64,
    /// Deliveries from this tag on count against the prefetch.
    first_tag_of_consumer: u64,
    /// For each tag, the message and when it was delivered.
    unsettled: BTreeMap<u64, (usize, Instant)>,
    is_leaving: bool,
    subscribed: Subscribed,
}

impl Queue {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn publish(&self, routing_key: &'static str, body: String) {
        let State { messages, ready, .. } = &mut *self.lock();
        ready.insert(messages.len());
        let body = body.into();
        messages.push(Message {
            routing_key,
            body,
            deliveries: 0,
            is_acknowledged: false,
            is_quarantined: false,
        });
        self.changed.notify_one();
    }

    pub(super) fn cut_connection(&self) {
        self.lock().is_cut = true;
        self.changed.notify_one();
    }

    /// Subscribes again after each lost connection, until the source stops.
    pub(super) async fn consume(
        self: Arc<Self>,
        wiring: Arc<Wiring>,
        resizing: Resizing,
    ) -> Result<(), Error> {
        while !wiring.stop.is_cancelled() {
            self.lock().is_cut = false;
            let link = Box::new(ModelLink {
                queue: self.clone(),
                wiring: wiring.clone(),
                resizing,
                prefetch: 0,
                last_tag: 0,
                first_tag_of_consumer: 0,
                unsettled: BTreeMap::new(),
                is_leaving: false,
                subscribed: Subscribed::Yes,
            });
            let FoundQueue { kind, delivery_limit } =
                FoundQueue::of_kind(QueueKind::Quorum, &RABBITMQ);
            let opened = Opened { link, kind, delivery_limit, resizing, ready_messages: None };
            if let Ending::Lost { .. } =
                run_link(wiring.clone(), opened, self.clone(), None).await?
            {
                sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Quarantine for Queue {
    async fn keep(&self, messages: &[Undelivered], _: QueueKind) -> io::Result<()> {
        sleep(Duration::from_millis(5)).await;
        for Undelivered { delivery, .. } in messages {
            self.lock().messages[delivery.metadata.offset as usize].is_quarantined = true;
        }
        Ok(())
    }
}

impl ModelLink {
    fn has_room(&self) -> bool {
        self.unsettled.range(self.first_tag_of_consumer..).nth(self.prefetch - 1).is_none()
    }

    fn deliver(&mut self, arrivals: &mut Vec<Delivery>) {
        let (mut state, mut bytes) = (self.queue.lock(), 0);
        let mut held = self.unsettled.range(self.first_tag_of_consumer..).count();
        while bytes < READ_BYTES
            && held < self.prefetch
            && let Some(index) = state.ready.pop_first()
        {
            let Message { routing_key, body, deliveries, .. } = &mut state.messages[index];
            let metadata = Metadata {
                offset: index as u64,
                routing_key: (*routing_key).into(),
                redelivered: *deliveries > 0,
                headers: [("x-delivery-count", *deliveries)].into_iter().collect(),
                layout: self.wiring.source.connector.subscription.layout.clone(),
                ..Metadata::default()
            };
            (*deliveries, self.last_tag, held, bytes) =
                (*deliveries + 1, self.last_tag + 1, held + 1, bytes + body.len());
            self.unsettled.insert(self.last_tag, (index, Instant::now()));
            arrivals.push(Delivery {
                tag: self.last_tag,
                body: Body::Bytes(body.clone()),
                metadata: metadata.into(),
                envelope: Envelope::Amqp091(Bytes::new()),
                size: body.len(),
            });
        }
    }
}

#[async_trait]
impl Link for ModelLink {
    async fn receive(
        &mut self,
        mut arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        loop {
            let timeout_at = self.unsettled.values().next().map(|(_, at)| *at + CONSUMER_TIMEOUT);
            let has_timed_out = timeout_at.is_some_and(|at| at <= Instant::now());
            {
                let mut state = self.queue.lock();
                state.peak_bytes = state.peak_bytes.max(self.wiring.stats.in_flight_bytes());
                state.timeouts += usize::from(has_timed_out);
                if state.is_cut || has_timed_out {
                    return Err(BrokerError::unavailable("the connection is lost"));
                }
            }
            if let Some(arrivals) = &mut arrivals
                && self.subscribed == Subscribed::Yes
            {
                if self.is_leaving {
                    self.subscribed = Subscribed::No;
                } else {
                    self.deliver(arrivals);
                }
                if self.is_leaving || !arrivals.is_empty() {
                    return Ok(self.subscribed);
                }
            }
            let timeout = async {
                match timeout_at {
                    Some(at) => sleep_until(at).await,
                    None => pending().await,
                }
            };
            select! { biased; () = self.queue.changed.notified() => {}, () = timeout => {} }
        }
    }

    fn settle(&mut self, settlement: Settlement) {
        let tags = match settlement {
            Settlement::Accept(tag) => tag..=tag,
            Settlement::AcceptThrough(tag) => 0..=tag,
            Settlement::Reject(_) => panic!("nothing is rejected by default"),
        };
        assert!(self.unsettled.contains_key(tags.end()), "the broker would close the channel");
        for (_, (index, _)) in self.unsettled.extract_if(tags, |_, _| true) {
            self.queue.lock().messages[index].is_acknowledged = true;
        }
    }

    fn set_prefetch(&mut self, prefetch: u16) {
        if self.resizing != Resizing::Freely {
            assert!(
                self.last_tag == 0 || !self.has_room(),
                "deliveries on their way would be returned"
            );
            self.first_tag_of_consumer = self.last_tag + 1;
        }
        self.prefetch = prefetch.into();
    }

    fn unsubscribe(&mut self) {
        self.is_leaving = true;
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        Ok(())
    }
}

/// Returns the unsettled messages to the queue, and drops those that have reached its limit.
impl Drop for ModelLink {
    fn drop(&mut self) {
        let Ok(mut state) = self.queue.state.lock() else { return };
        for (index, _) in self.unsettled.values() {
            if state.messages[*index].deliveries <= RABBITMQ.delivery_limit {
                state.ready.insert(*index);
            }
        }
    }
}
