//! Finds or declares the quarantine's queue, and publishes to it.

use bytes::Bytes;
use lapin::{BasicProperties, Channel, Confirmation, options::BasicPublishOptions};

use crate::{
    broker::{BrokerError, BrokerErrorKind, Client, Endpoint, admin::Admin},
    config::{MAX_NAME_BYTES, QueueConfig},
};

/// From this version on, a quorum queue has a delivery limit unless it is declared with none.
const DELIVERY_LIMIT_SINCE: (u32, u32) = (4, 0);

#[derive(Clone)]
pub(super) struct QuarantineQueue {
    pub endpoints: Vec<Endpoint>,
    pub name: String,
}

/// Publishes on a connection of its own. During an alarm the broker stops reading from publishers,
/// which on a consumer's connection would hold up acknowledgements.
pub(super) struct QueueWriter {
    queue: QuarantineQueue,
    connected: Option<(Client, Channel)>,
}

impl QuarantineQueue {
    /// Returns `None` if the broker cannot have the queue.
    pub(super) async fn admin(&self) -> Result<Option<Admin>, BrokerError> {
        if self.name.len() > MAX_NAME_BYTES {
            Ok(None)
        } else {
            Admin::at_any(&self.endpoints).await
        }
    }
}

impl QueueWriter {
    pub(super) fn new(queue: QuarantineQueue) -> Self {
        Self { queue, connected: None }
    }

    /// Publishes a copy for each index of `is_queued`, and marks those that the broker confirms.
    /// `copy` makes one for a size of frame, if its properties fit in that.
    pub(super) async fn publish(
        &mut self,
        copy: impl Fn(usize, usize) -> Option<(BasicProperties, Bytes)>,
        is_replicated: bool,
        is_queued: &mut [bool],
    ) -> Result<(), BrokerError> {
        let had_connection = self.connected.is_some();
        let result = self.try_publish(&copy, is_replicated, is_queued).await;
        if had_connection && self.connected.is_none() {
            // The connection may have ended, or the queue been deleted, since the last copy.
            return self.try_publish(&copy, is_replicated, is_queued).await;
        }
        result
    }

    /// Finds out whether the broker takes this user's messages, with some that go to no queue. An
    /// alarm blocks a connection only after its first.
    pub(super) async fn check(&mut self) -> Result<(), BrokerError> {
        let (client, channel) = self.connect(true).await?;
        for _ in 0..2 {
            let (nowhere, options, properties) = Default::default();
            let publish = channel.basic_publish("".into(), nowhere, options, &[], properties);
            client.request("publishing", client.request("publishing", publish).await?).await?;
        }
        self.connected = Some((client, channel));
        Ok(())
    }

    pub(super) async fn close(&mut self) {
        if let Some((client, _)) = self.connected.take() {
            client.close().await;
        }
    }

    /// The connection is out of its slot during the call, so an error or a cancellation closes it.
    async fn try_publish(
        &mut self,
        copy: &impl Fn(usize, usize) -> Option<(BasicProperties, Bytes)>,
        is_replicated: bool,
        is_queued: &mut [bool],
    ) -> Result<(), BrokerError> {
        let (client, channel) = match self.connected.take() {
            Some(connected) => connected,
            None => self.connect(is_replicated).await?,
        };
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let (queue, mut confirms) = (self.queue.name.as_str(), Vec::new());
        for index in 0..is_queued.len() {
            let Some((properties, body)) = copy(index, client.frame_max() as usize) else {
                continue;
            };
            let publish =
                channel.basic_publish("".into(), queue.into(), options, &body, properties);
            confirms.push((index, client.request("publishing a copy", publish).await?));
        }
        // lapin may attach a returned message to another one's confirm, so a return fails them all.
        let (mut confirmed, mut result) = (Vec::new(), Ok(()));
        for (index, confirm) in confirms {
            match client.request("publishing a copy", confirm).await? {
                Confirmation::Ack(None) => confirmed.push(index),
                Confirmation::Nack(None) => {
                    result = Err(BrokerError::refused(
                        "the broker refused a copy, as when the queue is full",
                    ));
                }
                _ => return Err(BrokerError::unavailable("the queue has gone")),
            }
        }
        confirmed.into_iter().for_each(|index| is_queued[index] = true);
        self.connected = Some((client, channel));
        result
    }

    /// A queue that exists is used as it is.
    async fn connect(&self, is_replicated: bool) -> Result<(Client, Channel), BrokerError> {
        let Some(mut admin) = self.queue.admin().await? else {
            return Err(BrokerError::refused("this broker cannot have such a queue"));
        };
        match admin.find_queue(&self.queue.name).await {
            Err(error) if error.kind() == BrokerErrorKind::Missing => {
                let config = declaration(admin.client().broker().rabbitmq_version(), is_replicated);
                admin.declare_queue(&self.queue.name, &config).await?;
            }
            found => drop(found?),
        }
        let (client, channel) = admin.into_parts();
        client.request("asking for confirms", channel.confirm_select(Default::default())).await?;
        Ok((client, channel))
    }
}

fn declaration(rabbitmq: Option<(u32, u32)>, is_replicated: bool) -> QueueConfig {
    let mut config = QueueConfig::default();
    if let Some(version) = rabbitmq {
        // The type is always named, since a virtual host can make any type the default.
        let kind = if is_replicated { "quorum" } else { "classic" };
        config.arguments.insert("x-queue-type".into(), kind.into());
        // Otherwise a policy's `max-length` would drop the oldest copies.
        config.arguments.insert("x-overflow".into(), "reject-publish".into());
        if is_replicated && version >= DELIVERY_LIMIT_SINCE {
            config.arguments.insert("x-delivery-limit".into(), (-1).into());
        }
    }
    config
}
