//! Looks at a source's messages, and takes none away.

use std::{fs, io, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{
    BrokerError, Error, SampledMessage, Source,
    broker::{
        Cause, Endpoint, Subscription,
        link::{self, Delivery, LinkOptions, QueueKind, Settlement, Subscribed, amqp091::Getter},
        private_queue,
    },
    config::{Protocol, StreamOffset},
    data_dir::file_stem,
    engine::{
        SourceParts,
        quarantine::{Blame, Undelivered},
    },
    quarantine::keep_copy,
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A stream that has sent nothing for this long has been read to its end.
const STREAM_PAUSE: Duration = Duration::from_millis(500);
const PREFETCH: u16 = 100;

/// The folder with a file for each queue that must not be sampled again.
const SPENT_FOLDER: &str = "sampled";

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
    /// - A queue's messages are taken one by one until no more are ready, and then all returned. That
    ///   spends one delivery of each. The sample ends at a message that has now spent over half of the
    ///   queue's limit. Once any has spent half, a file in `data_dir` refuses further samples.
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
        if self.endpoint.protocol != Protocol::Stream {
            let mut getter = Getter::open(self.endpoint, subscription).await?;
            let is_stream = getter.found.kind == QueueKind::Stream;
            let got = if is_stream { Ok(()) } else { self.get(&mut getter).await };
            match got.and(getter.close().await) {
                Err(error) if error.cause() == Some(Cause::GetFromStream) => {}
                Ok(()) if is_stream => {}
                done => return done,
            }
        }
        self.consume(&subscription.for_probe()).await
    }

    /// Reads a stream or our own queue, where an acknowledgement takes nothing from anybody.
    async fn consume(&mut self, subscription: &Subscription) -> Result<(), BrokerError> {
        let options = LinkOptions::new(self.endpoint, subscription, PREFETCH, StreamOffset::First);
        let mut link = link::open(&options).await?.link;
        let mut arrivals = Vec::new();
        while (self.wants_more)(&self.messages) {
            if !arrivals.is_empty() {
                let delivery: Delivery = arrivals.remove(0);
                link.settle(Settlement::Accept(delivery.tag));
                self.add(delivery);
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

    async fn get(&mut self, getter: &mut Getter) -> Result<(), BrokerError> {
        let limit = match getter.found.kind {
            QueueKind::Classic => u64::MAX,
            _ => self.source.policy.delivery_limit(getter.found.delivery_limit),
        };
        self.check_room(limit)?;
        while (self.wants_more)(&self.messages) {
            let Some(delivery) = getter.get().await? else {
                if !self.messages.is_empty() {
                    break;
                }
                sleep(POLL_INTERVAL).await;
                continue;
            };
            let spent = delivery.earlier_deliveries() + 1;
            self.add(delivery.clone());
            if let Err(error) = self.protect(delivery, spent, limit).await {
                tracing::warn!("a message near the delivery limit cannot be protected: {error}");
                break;
            }
            if spent > limit / 2 {
                tracing::warn!(
                    "the sample ends at a message that has spent {spent} of its {limit} deliveries"
                );
                break;
            }
        }
        Ok(())
    }

    fn add(&mut self, mut delivery: Delivery) {
        delivery.unshare();
        self.messages.push(SampledMessage { body: delivery.body, metadata: delivery.metadata });
    }

    /// The broker tells a message's count only by delivering it, so an earlier sample's file decides.
    fn check_room(&self, limit: u64) -> Result<(), BrokerError> {
        let folder = self.source.connector.subscription.data_dir.folder(SPENT_FOLDER).ok();
        let file = folder.map(|folder| folder.join(self.spent_file())).filter(|file| file.exists());
        let refusal = match file {
            _ if limit < 2 => format!("the queue's delivery limit is {limit}"),
            None => return Ok(()),
            Some(file) => format!(
                "a message has spent half of its {limit} deliveries (once it is consumed, delete {})",
                file.display()
            ),
        };
        Err(BrokerError::refused(format_args!(
            "a sample could make the broker drop a message, since {refusal}; sample the exchange instead"
        )))
    }

    /// Keeps later samples away from a message that has spent half of its deliveries. If others have
    /// spent so many that its return may drop it, it gets a copy in the quarantine.
    async fn protect(&self, delivery: Delivery, spent: u64, limit: u64) -> io::Result<()> {
        if spent >= limit {
            let blame =
                Blame::new("a sample spent its last delivery, so the broker might drop it", None);
            keep_copy(self.source, Undelivered { delivery, blame: blame.into(), owed: None })
                .await?;
        }
        if spent >= limit / 2 {
            let folder =
                self.source.connector.subscription.data_dir.create_private_folder(SPENT_FOLDER)?;
            fs::write(folder.join(self.spent_file()), "")?;
        }
        Ok(())
    }

    fn spent_file(&self) -> String {
        let queue = &self.source.connector.subscription.topology.queue;
        file_stem("queue", &self.endpoint.url.virtual_host, queue)
    }
}
