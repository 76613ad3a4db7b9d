//! The quarantine's queue, through lapin.

use std::time::Duration;

use lapin::{
    Channel, Confirmation,
    options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions},
};
use tokio::time::{sleep, timeout};

use super::{Record, headers};
use crate::{
    broker::{BrokerError, BrokerErrorKind, Client, Endpoint, admin::Admin},
    config::{MAX_NAME_BYTES, QueueConfig},
};

/// From this version on, a quorum queue has a delivery limit unless it is declared with none.
const DELIVERY_LIMIT_SINCE: (u32, u32) = (4, 0);

/// Another reader may take the returned messages at once, so they are awaited only this long.
const REQUEUE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct QueueWriter {
    client: Client,
    channel: Channel,
    queue: String,
}

/// Takes each message once. Whatever is not removed goes back to the queue when this closes.
pub(super) struct QueueReader {
    client: Client,
    channel: Channel,
    queue: String,
    /// How many messages are still to be read. Those that arrive after the reader was opened are
    /// not counted.
    unread: u64,
    /// How many messages were read and not removed.
    held: u64,
}

impl QueueWriter {
    /// A queue that exists is used as it is.
    pub(super) async fn open(
        endpoints: &[Endpoint],
        queue: &str,
        is_replicated: bool,
    ) -> Result<Self, BrokerError> {
        let Some(mut admin) = admin_for(endpoints, queue).await? else {
            return Err(BrokerError::refused("this broker cannot have such a queue"));
        };
        match admin.find_queue(queue).await {
            Err(error) if error.kind() == BrokerErrorKind::Missing => {
                let config = declaration(admin.client().broker().rabbitmq_version(), is_replicated);
                admin.declare_queue(queue, &config).await?;
            }
            found => drop(found?),
        }
        let (client, channel) = admin.into_parts();
        client.request("asking for confirms", channel.confirm_select(Default::default())).await?;
        Ok(Self { client, channel, queue: queue.into() })
    }

    /// Publishes the records, and marks them in `is_queued` once the broker has confirmed them.
    /// One whose properties are too large is passed over.
    pub(super) async fn publish(
        &self,
        records: &[Record],
        is_queued: &mut [bool],
    ) -> Result<(), BrokerError> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let frame_max = self.client.frame_max() as usize;
        let mut confirms = Vec::new();
        for (record, is_queued) in records.iter().zip(is_queued) {
            let Some(properties) = headers::write(record, frame_max) else { continue };
            let (queue, body) = (self.queue.as_str().into(), &record.original.body);
            let publish = self.channel.basic_publish("".into(), queue, options, body, properties);
            confirms.push((self.client.request("publishing a copy", publish).await?, is_queued));
        }
        // lapin may attach a returned message to another one's confirm, so all must succeed.
        let mut confirmed = Vec::new();
        for (confirm, is_queued) in confirms {
            match self.client.request("publishing a copy", confirm).await? {
                Confirmation::Ack(None) => confirmed.push(is_queued),
                Confirmation::Ack(Some(_)) => {
                    return Err(BrokerError::unavailable("the queue has gone"));
                }
                _ => return Err(BrokerError::unavailable("the broker refused a copy (nack)")),
            }
        }
        confirmed.into_iter().for_each(|is_queued| *is_queued = true);
        Ok(())
    }

    pub(super) async fn close(self) {
        self.client.close().await;
    }
}

impl QueueReader {
    /// Returns `None` if there is no such queue.
    pub(super) async fn open(
        endpoints: &[Endpoint],
        queue: &str,
    ) -> Result<Option<Self>, BrokerError> {
        let Some(mut admin) = admin_for(endpoints, queue).await? else { return Ok(None) };
        match admin.find_queue(queue).await {
            Ok(unread) => {
                let (client, channel) = admin.into_parts();
                Ok(Some(Self { client, channel, queue: queue.into(), unread, held: 0 }))
            }
            Err(error) if error.kind() == BrokerErrorKind::Unavailable => Err(error),
            Err(error) => {
                if error.is_permanent() {
                    tracing::warn!("only the quarantine's file is read: {error}");
                }
                admin.close().await;
                Ok(None)
            }
        }
    }

    /// The next message's tag and record.
    ///
    /// It fetches one message at a time. With a consumer, the messages that stay in the quarantine
    /// would fill the prefetch and block the rest.
    pub(super) async fn next(
        &mut self,
    ) -> Result<Option<(u64, Result<Record, String>)>, BrokerError> {
        if self.unread == 0 {
            return Ok(None);
        }
        let get =
            self.channel.basic_get(self.queue.as_str().into(), BasicGetOptions { no_ack: false });
        let message =
            self.client.request(&format!("reading the queue `{}`", self.queue), get).await?;
        self.unread = if message.is_some() { self.unread - 1 } else { 0 };
        self.held += u64::from(message.is_some());
        Ok(message.map(|message| (message.delivery.delivery_tag, headers::read(message.delivery))))
    }

    pub(super) async fn remove(&mut self, tag: u64) -> Result<(), BrokerError> {
        self.held -= 1;
        self.client
            .request("acknowledging a copy", self.channel.basic_ack(tag, Default::default()))
            .await
    }

    /// Closes the channel and waits for the reply, which shows that the broker has acted on every
    /// removal.
    pub(super) async fn close(self) -> Result<(), BrokerError> {
        let close = self.channel.close(lapin::protocol::constants::REPLY_SUCCESS, "".into());
        self.client.request("closing", close).await?;
        let _ = timeout(REQUEUE_TIMEOUT, self.await_requeue()).await;
        self.client.close().await;
        Ok(())
    }

    /// A quorum queue takes messages back a moment after their channel has closed. Until then, the
    /// next reader would find the quarantine empty.
    async fn await_requeue(&self) -> Result<(), BrokerError> {
        let channel = self.client.channel().await?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        loop {
            let count =
                channel.queue_declare(self.queue.as_str().into(), passive, Default::default());
            if u64::from(self.client.request("counting", count).await?.message_count()) >= self.held
            {
                return Ok(());
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Returns `None` if the broker cannot have the queue.
async fn admin_for(endpoints: &[Endpoint], queue: &str) -> Result<Option<Admin>, BrokerError> {
    if queue.len() > MAX_NAME_BYTES { Ok(None) } else { Admin::at_any(endpoints).await }
}

/// The type is always named, since a virtual host can make any type the default.
fn declaration(rabbitmq: Option<(u32, u32)>, is_replicated: bool) -> QueueConfig {
    let mut config = QueueConfig::default();
    if let Some(version) = rabbitmq {
        let kind = if is_replicated { "quorum" } else { "classic" };
        config.arguments.insert("x-queue-type".into(), kind.into());
        if is_replicated && version >= DELIVERY_LIMIT_SINCE {
            config.arguments.insert("x-delivery-limit".into(), (-1).into());
        }
    }
    config
}
