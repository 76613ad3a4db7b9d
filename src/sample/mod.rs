//! Looks at a source's messages, and takes none away.

mod allowance;

use std::{sync::Arc, time::Duration};

use allowance::Allowance;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    BrokerError, Error, SampledMessage, Source,
    broker::{
        Cause, Endpoint, Subscription,
        link::{
            self, Delivery, DeliveryLimit, FoundQueue, LinkOptions, QueueKind, Settlement,
            Subscribed, amqp091::Getter,
        },
        private_queue,
    },
    config::{Protocol, StreamOffset},
    engine::{
        SourceParts,
        quarantine::{Blame, Undelivered},
    },
    quarantine::keep_copies,
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A held message is kept from the queue's consumers, and may expire or lose its place meanwhile.
const MAX_HOLD_BESIDE_CONSUMERS: Duration = Duration::from_secs(1);

/// A stream that has sent nothing for this long has been read to its end.
const STREAM_PAUSE: Duration = Duration::from_millis(500);
const PREFETCH: u16 = 100;

/// A quorum queue loses the order of the returns once more than 32 are under way.
const RETURNED_AT_ONCE: usize = 16;

struct Sampler<'a, F> {
    source: &'a SourceParts,
    endpoint: &'a Endpoint,
    messages: Vec<SampledMessage>,
    wants_more: F,
}

impl Source {
    /// Looks at messages for as long as `wants_more` says so. That is given the sample so far,
    /// before each message and twice a second or more while there is none.
    ///
    /// - A queue's messages are taken one by one, and then all returned, which spends one delivery of
    ///   each. Samples spend one delivery in all, or up to half of `delivery_limit` if that is set; a
    ///   file in `data_dir` keeps count. A message that may be on its last delivery is copied to the
    ///   quarantine. Beside a consumer, the sample ends after a second, or once it is as large as
    ///   the backlog was.
    /// - A stream is read from its first message, and no position is stored.
    /// - A source with a private queue gets a new one, which is deleted afterwards.
    ///
    /// # Errors
    /// If the broker refuses or is lost, or the queue's delivery limit leaves no room for a sample.
    pub async fn sample(
        &self,
        wants_more: impl FnMut(&[SampledMessage]) -> bool,
    ) -> Result<Vec<SampledMessage>, Error> {
        let source = self.clone().with_disposable_queue().parts;
        let endpoint = &source.connector.endpoints[0];
        let mut sampler = Sampler { source: &source, endpoint, messages: Vec::new(), wants_more };
        sampler.run().await.map_err(|error| Error::broker(self.name(), endpoint, error))?;
        Ok(sampler.messages)
    }
}

impl<F: FnMut(&[SampledMessage]) -> bool> Sampler<'_, F> {
    async fn run(&mut self) -> Result<(), BrokerError> {
        let connector = &self.source.connector;
        let subscription = &connector.subscription;
        if subscription.topology.is_private {
            let consumed = self.consume(subscription).await;
            private_queue::remove(connector, None, true).await;
            return consumed;
        }
        if self.endpoint.protocol == Protocol::Stream || self.borrow(subscription).await? {
            self.consume(&subscription.for_probe()).await?;
        }
        Ok(())
    }

    /// Reads a stream or our own queue, where an acknowledgement takes nothing from anybody.
    async fn consume(&mut self, subscription: &Subscription) -> Result<(), BrokerError> {
        let options = LinkOptions::new(self.endpoint, subscription, PREFETCH, StreamOffset::First);
        let mut link = link::open(&options).await?.link;
        let mut arrivals = Vec::new();
        while (self.wants_more)(&self.messages) {
            if !arrivals.is_empty() {
                let mut delivery: Delivery = arrivals.remove(0);
                link.settle(Settlement::Accept(delivery.tag));
                delivery.unshare();
                self.add(&delivery);
                continue;
            }
            match timeout(STREAM_PAUSE, link.receive(Some(&mut arrivals))).await.ok().transpose()? {
                Some(Subscribed::No) => break,
                None if subscription.is_probe && !self.messages.is_empty() => break,
                _ => {}
            }
        }
        link.close().await
    }

    /// Returns whether the queue has turned out to be a stream, which cannot be sampled this way.
    async fn borrow(&mut self, subscription: &Subscription) -> Result<bool, BrokerError> {
        let mut getter = Getter::open(self.endpoint, subscription).await?;
        let FoundQueue { kind, delivery_limit } = getter.found;
        let borrow = async {
            match kind {
                QueueKind::Stream => Ok(()),
                QueueKind::Classic => self.get(&mut getter, |_| true).await,
                QueueKind::Quorum | QueueKind::Unknown => {
                    self.get_within_limit(&mut getter, delivery_limit).await
                }
            }
        };
        match borrow.await.and(getter.close().await) {
            Err(error) if error.cause() == Some(Cause::GetFromStream) => Ok(true),
            done => done.map(|()| kind == QueueKind::Stream),
        }
    }

    /// Takes messages until none is ready, or `goes_on` says no after one. If there was none at the
    /// start, more are waited for until a consumer comes.
    async fn get(
        &mut self,
        getter: &mut Getter,
        mut goes_on: impl FnMut(&Delivery) -> bool,
    ) -> Result<(), BrokerError> {
        let (backlog, started) = (getter.start().await?, Instant::now());
        while (self.wants_more)(&self.messages) {
            let must_give_way =
                self.messages.len() >= backlog || started.elapsed() >= MAX_HOLD_BESIDE_CONSUMERS;
            if must_give_way && getter.has_other_consumers().await? {
                break;
            }
            if let Some(mut delivery) = getter.get().await? {
                delivery.unshare();
                self.add(&delivery);
                if !goes_on(&delivery) {
                    break;
                }
            } else if backlog == 0 {
                sleep(POLL_INTERVAL).await;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Despite the allowance, a return may drop a message: others may have spent its deliveries, or a
    /// policy may allow no return at all. Such a message gets a copy in the quarantine.
    async fn get_within_limit(
        &mut self,
        getter: &mut Getter,
        limit: DeliveryLimit,
    ) -> Result<(), BrokerError> {
        let (allowance, mut held) = (Allowance::open(self.source, limit)?, Vec::new());
        let goes_on = |delivery: &Delivery| {
            held.push(delivery.clone());
            allowance.goes_on_after(deliveries(delivery))
        };
        self.get(getter, goes_on).await?;
        if let Some(spent) = held.iter().map(deliveries).max() {
            allowance.note(spent);
        }
        // The sample ends at a message that may be on its last delivery, so only the last can be one.
        if let Some(last) = held.pop_if(|last| allowance.may_be_last(deliveries(last))) {
            self.keep_copies(&[last], "it may have spent its last delivery").await?;
        }
        if !getter.seems_quorum_queue().await? {
            return Ok(());
        }
        for group in held.chunks(RETURNED_AT_ONCE) {
            let Some(missing) = getter.put_back(group).await? else { break };
            // A limit of 0 drops the whole group, but arrivals hide some of that from the count.
            if missing > group.len() / 2 {
                let cause =
                    "the queue did not take it back, as at a limit on deliveries, age or length";
                self.keep_copies(group, cause).await?;
            }
        }
        Ok(())
    }

    async fn keep_copies(&self, deliveries: &[Delivery], cause: &str) -> Result<(), BrokerError> {
        let blame = Arc::new(Blame::new(&format!("it was in a sample, and {cause}"), None));
        let copy = |delivery: &Delivery| Undelivered {
            delivery: delivery.clone(),
            blame: blame.clone(),
            owed: None,
        };
        Ok(keep_copies(self.source, &Vec::from_iter(deliveries.iter().map(copy))).await?)
    }

    fn add(&mut self, Delivery { body, metadata, .. }: &Delivery) {
        self.messages.push(SampledMessage { body: body.clone(), metadata: metadata.clone() });
    }
}

/// How often the message has been delivered, counting this time.
fn deliveries(delivery: &Delivery) -> u64 {
    delivery.earlier_deliveries() + 1
}
