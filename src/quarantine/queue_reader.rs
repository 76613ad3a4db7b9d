//! Makes one pass through the quarantine's queue, and spends none of its messages' deliveries.
//!
//! A policy may give the queue a delivery limit, and each message that is returned to it uses that
//! up. So a message that stays is published to the back of the queue, and then acknowledged. After
//! a whole pass the queue is in its old order. If the queue does not take one back, it goes to
//! the file. Only a classic queue, which has no such limit, has its messages returned.
//!
//! Each batch has a consumer of its own, whose prefetch is exactly that batch. So no message arrives
//! that the pass will not read. The latest consumer stays subscribed, which keeps other commands out.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::Duration,
};

use bytes::Bytes;
use futures_util::StreamExt;
use lapin::{
    Channel, Consumer,
    options::{BasicAckOptions, BasicNackOptions, QueueDeclareOptions},
    protocol::constants::REPLY_SUCCESS,
};
use tokio::time::sleep;

use super::{
    contents::{Purpose, Verdict},
    headers,
    record::Record,
    republisher::{Copy, Republisher},
    store::Location,
};
use crate::broker::{BrokerError, BrokerErrorKind, Client, admin};

/// Batches start at one message, and grow by this factor up to these limits.
const GROWTH: usize = 8;
pub(super) const MAX_BATCH: usize = 500;
pub(super) const MAX_BATCH_BYTES: usize = 16 << 20;

/// Copies with a priority, as version 1 wrote them, make the broker mix the pass's own copies in among
/// the others. This many of those in a row show that no others are left.
const MAX_OWN_IN_A_ROW: usize = 8;

pub(super) struct QueueReader {
    client: Client,
    channel: Channel,
    queue: String,
    republisher: Republisher,
    is_classic: bool,
    purpose: Purpose,
    own_in_a_row: usize,
    /// How many messages are still to be fetched. Those that arrive during the pass do not count.
    unfetched: u64,
    batch_size: usize,
    consumer: Option<Consumer>,
    /// The tags of the latest consumer start here. Acknowledging one would bring another message.
    first_tag_of_batch: u64,
    unread: VecDeque<(u64, Result<Record, String>)>,
    /// The messages that were read or wait to be, and have no verdict.
    undecided: BTreeMap<u64, Copy>,
    to_acknowledge: BTreeSet<u64>,
    unacknowledged: BTreeSet<u64>,
}

impl QueueReader {
    /// Waits until no other consumer reads the queue. Returns `None` if there is no such queue.
    pub(super) async fn open(
        location: &Location,
        purpose: Purpose,
    ) -> Result<Option<Self>, BrokerError> {
        loop {
            let Some(mut reader) = Self::connect(location, purpose).await? else { return Ok(None) };
            if reader.take_turn().await? {
                return Ok(Some(reader));
            }
            // Two commands began at the same moment.
            reader.client.close().await;
            sleep(Duration::from_millis(fastrand::u64(..500))).await;
        }
    }

    /// The next message's tag and record. It must be given a [verdict](Self::decide).
    pub(super) async fn next(
        &mut self,
    ) -> Result<Option<(u64, Result<Record, String>)>, BrokerError> {
        while self.unread.is_empty() {
            self.to_acknowledge.extend(self.republisher.flush(false).await?);
            let ready = self.count().await?.message_count().into();
            if self.republisher.outage.is_some()
                || !self.subscribe(self.unfetched.min(ready)).await?
            {
                break;
            }
            self.acknowledge().await?;
            self.receive().await?;
        }
        Ok(self.unread.pop_front())
    }

    /// How many messages the pass has yet to give.
    pub(super) fn remaining(&self) -> u64 {
        self.unfetched + self.unread.len() as u64
    }

    pub(super) fn decide(&mut self, tag: u64, verdict: Verdict) {
        let Some(copy) = self.undecided.remove(&tag) else { return };
        match verdict {
            Verdict::Remove => drop(self.to_acknowledge.insert(tag)),
            Verdict::Keep if self.is_classic && !copy.is_changed => {}
            Verdict::Keep => self.republisher.push(tag, copy),
            Verdict::Update(owed) => {
                self.republisher.push(tag, copy.with_owed(owed, self.client.frame_max() as usize));
            }
        }
    }

    /// Returns once the broker has acted on every verdict. A message that has none stays.
    pub(super) async fn close(mut self) -> Result<(), BrokerError> {
        for tag in Vec::from_iter(self.undecided.keys().copied()) {
            self.decide(tag, Verdict::Keep);
        }
        let flushed =
            self.republisher.flush(true).await.map(|safe| self.to_acknowledge.extend(safe));
        self.republisher.close().await;
        if self.is_classic {
            self.first_tag_of_batch = u64::MAX;
            self.acknowledge().await?;
        } else {
            // A quorum queue drops settlements that still wait when the channel closes. It answers the
            // cancellation only after the earlier ones, and so few follow that none has to wait.
            self.settle_all(self.first_tag_of_batch).await?;
            self.replace_consumer(None).await?;
            self.settle_all(u64::MAX).await?;
        }
        self.client.request("closing", self.channel.close(REPLY_SUCCESS, "".into())).await?;
        self.client.close().await;
        self.republisher.outage.map_or(flushed, Err)
    }

    async fn connect(location: &Location, purpose: Purpose) -> Result<Option<Self>, BrokerError> {
        let queue = &location.queue;
        let Some(mut admin) = queue.admin().await? else { return Ok(None) };
        match admin.find_queue(&queue.name).await {
            Ok(_) => {}
            Err(error) if error.kind() == BrokerErrorKind::Unavailable => return Err(error),
            Err(error) => {
                if error.is_permanent() {
                    tracing::warn!("only the quarantine's file is read: {error}");
                }
                admin.close().await;
                return Ok(None);
            }
        }
        let (client, channel) = admin.into_parts();
        let is_classic = admin::is_classic(&queue.endpoints, client.broker(), &queue.name).await;
        Ok(Some(Self {
            is_classic,
            client,
            channel,
            queue: queue.name.clone(),
            republisher: Republisher::new(location, !is_classic),
            purpose,
            own_in_a_row: 0,
            unfetched: 0,
            batch_size: 1,
            consumer: None,
            first_tag_of_batch: 1,
            unread: VecDeque::new(),
            undecided: BTreeMap::new(),
            to_acknowledge: BTreeSet::new(),
            unacknowledged: BTreeSet::new(),
        }))
    }

    /// Fetches the first batch once the queue has no consumer. Returns whether it still has no other.
    async fn take_turn(&mut self) -> Result<bool, BrokerError> {
        let mut found = self.count().await?;
        if found.consumer_count() > 0 {
            tracing::warn!(queue = self.queue, "waiting for another command or consumer to leave");
        }
        while found.consumer_count() > 0 {
            sleep(Duration::from_millis(fastrand::u64(100..300))).await;
            found = self.count().await?;
        }
        self.unfetched = found.message_count().into();
        if self.unfetched > 0 && !self.is_classic {
            self.republisher.check().await?;
        }
        if self.subscribe(self.unfetched).await? {
            if self.count().await?.consumer_count() > 1 {
                return Ok(false);
            }
            self.receive().await?;
        }
        Ok(true)
    }

    async fn count(&self) -> Result<lapin::Queue, BrokerError> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let declare =
            self.channel.queue_declare(self.queue.as_str().into(), passive, Default::default());
        self.client.request(&self.action(), declare).await
    }

    /// Asks for the next batch, unless none of the pass's messages are `left`.
    async fn subscribe(&mut self, left: u64) -> Result<bool, BrokerError> {
        self.unfetched = left;
        if left == 0 {
            return Ok(false);
        }
        self.batch_size = left.min(self.batch_size as u64) as usize;
        let qos = self.channel.basic_qos(self.batch_size as u16, Default::default());
        self.client.request(&self.action(), qos).await?;
        let (queue, (tag, options, arguments)) = (self.queue.as_str().into(), Default::default());
        let consume = self.channel.basic_consume(queue, tag, options, arguments);
        let consumer = self.client.request(&self.action(), consume).await?;
        self.replace_consumer(Some(consumer)).await?;
        self.first_tag_of_batch = self.unacknowledged.last().map_or(1, |last| last + 1);
        Ok(true)
    }

    async fn replace_consumer(&mut self, new: Option<Consumer>) -> Result<(), BrokerError> {
        let Some(old) = mem::replace(&mut self.consumer, new) else { return Ok(()) };
        self.client
            .request(&self.action(), self.channel.basic_cancel(old.tag(), Default::default()))
            .await
    }

    async fn receive(&mut self) -> Result<(), BrokerError> {
        let (action, frame_max, mut largest) = (self.action(), self.client.frame_max() as usize, 1);
        let Some(consumer) = &mut self.consumer else { return Ok(()) };
        let mut returned = Vec::new();
        for _ in 0..self.batch_size {
            let delivery =
                self.client.request(&action, async { consumer.next().await.transpose() });
            let mut delivery =
                delivery.await?.ok_or_else(|| BrokerError::unavailable("the queue has gone"))?;
            let (tag, body) = (delivery.delivery_tag, Bytes::from(mem::take(&mut delivery.data)));
            largest = largest.max(body.len());
            self.unacknowledged.insert(tag);
            let (is_own, was_returned) = (self.republisher.made(&delivery), delivery.redelivered);
            let record = headers::read(&delivery, body.clone());
            let copy = Copy::new(delivery.properties, body, record.as_ref().ok(), frame_max);
            if is_own {
                self.own_in_a_row += 1;
                self.republisher.push(tag, copy);
                continue;
            }
            (self.unfetched, self.own_in_a_row) = (self.unfetched - 1, 0);
            self.undecided.insert(tag, copy);
            self.unread.push_back((tag, record));
            returned.extend(was_returned.then_some(tag));
        }
        if self.own_in_a_row >= MAX_OWN_IN_A_ROW {
            self.unfetched = 0;
        }
        self.batch_size =
            (self.batch_size * GROWTH).min(MAX_BATCH_BYTES / largest).clamp(1, MAX_BATCH);
        if self.purpose == Purpose::Replay && !self.is_classic {
            self.renew(&returned).await;
        }
        Ok(())
    }

    /// Publishes the messages that a crash has returned, and reads them at the end of the pass. A
    /// replay holds them for long, so each further crash would bring them closer to the limit.
    async fn renew(&mut self, tags: &[u64]) {
        let copies = Vec::from_iter(tags.iter().filter_map(|tag| self.undecided.remove_entry(tag)));
        let (published, refused) = self.republisher.publish(copies, None).await;
        self.unfetched += published.len() as u64;
        self.to_acknowledge.extend(published);
        self.undecided.extend(refused);
        self.unread.retain(|(tag, _)| self.undecided.contains_key(tag));
    }

    /// Those at the front share one acknowledgement.
    async fn acknowledge(&mut self) -> Result<(), BrokerError> {
        let due =
            Vec::from_iter(self.to_acknowledge.extract_if(..self.first_tag_of_batch, |_| true));
        let at_front =
            due.iter().zip(&self.unacknowledged).take_while(|(tag, front)| tag == front).count();
        for (index, &tag) in due.iter().enumerate() {
            self.unacknowledged.remove(&tag);
            if index + 1 >= at_front {
                let ack =
                    self.channel.basic_ack(tag, BasicAckOptions { multiple: index < at_front });
                self.client.request("acknowledging a copy", ack).await?;
            }
        }
        Ok(())
    }

    /// Acknowledges or returns every message before the tag `end`, with one frame for each run.
    async fn settle_all(&mut self, end: u64) -> Result<(), BrokerError> {
        let tags = Vec::from_iter(self.unacknowledged.extract_if(..end, |_| true));
        let is_done = |tag: &u64| self.to_acknowledge.contains(tag);
        for &last in
            tags.chunk_by(|one, next| is_done(one) == is_done(next)).filter_map(<[_]>::last)
        {
            let settle = async {
                match is_done(&last) {
                    true => self.channel.basic_ack(last, BasicAckOptions { multiple: true }).await,
                    false => {
                        self.channel
                            .basic_nack(last, BasicNackOptions { multiple: true, requeue: true })
                            .await
                    }
                }
            };
            self.client.request("settling the copies", settle).await?;
        }
        Ok(())
    }

    fn action(&self) -> String {
        format!("reading the queue `{}`", self.queue)
    }
}
