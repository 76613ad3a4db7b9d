//! The producer's side of a broker.

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::{
    BasicProperties, Channel, Connection, PublisherConfirm, Queue,
    options::{BasicPublishOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use tokio::time::sleep;

/// A publish waits for lapin's I/O thread, so many at once fill a queue several times faster.
const CONCURRENT_PUBLISHES: usize = 256;

/// A connection with one channel.
pub struct Client {
    channel: Channel,
    _connection: Connection,
}

impl Client {
    pub async fn connect(url: &str) -> Result<Self> {
        let connection = Connection::connect(url, Default::default()).await?;
        Ok(Self { channel: connection.create_channel().await?, _connection: connection })
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Makes an empty, durable queue; `kind` is `classic`, `quorum` or `stream`.
    pub async fn recreate(&self, queue: &str, kind: &str) -> Result<()> {
        self.delete(queue).await?;
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await?;
        Ok(())
    }

    pub async fn delete(&self, queue: &str) -> Result<()> {
        self.channel.queue_delete(queue.into(), Default::default()).await?;
        Ok(())
    }

    pub async fn status(&self, queue: &str) -> Result<Queue> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        Ok(self.channel.queue_declare(queue.into(), passive, Default::default()).await?)
    }

    /// The messages that no consumer has been given.
    pub async fn ready(&self, queue: &str) -> Result<usize> {
        Ok(self.status(queue).await?.message_count() as usize)
    }

    /// Waits until the queue has this many consumers.
    pub async fn await_consumers(&self, queue: &str, count: u32) -> Result<()> {
        while self.status(queue).await?.consumer_count() != count {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub async fn publish(&self, queue: &str, body: &[u8]) -> Result<()> {
        let sent = self.send(queue, body, Default::default(), Default::default()).await?;
        sent.await?;
        Ok(())
    }

    /// On a channel with confirms, says whether the broker has taken the message into its care.
    pub async fn publish_persistent(&self, queue: &str, body: &[u8]) -> Result<bool> {
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let persistent = BasicProperties::default().with_delivery_mode(2);
        let confirmation = self.send(queue, body, mandatory, persistent).await?.await?;
        Ok(confirmation.is_ack() && confirmation.take_message().is_none())
    }

    /// Replaces the queue with one that holds `count` messages, taken from `bodies` in turn.
    pub async fn fill(&self, queue: &str, bodies: &[Vec<u8>], count: usize) -> Result<()> {
        self.recreate(queue, "classic").await?;
        stream::iter(bodies.iter().cycle().take(count))
            .map(|body| self.publish(queue, body))
            .buffer_unordered(CONCURRENT_PUBLISHES)
            .try_collect::<()>()
            .await?;
        while self.ready(queue).await? < count {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    async fn send(
        &self,
        queue: &str,
        body: &[u8],
        options: BasicPublishOptions,
        properties: BasicProperties,
    ) -> Result<PublisherConfirm> {
        Ok(self.channel.basic_publish("".into(), queue.into(), options, body, properties).await?)
    }
}
