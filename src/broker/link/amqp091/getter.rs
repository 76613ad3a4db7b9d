//! Takes messages one at a time with `basic.get`, and then returns them all.
//!
//! It is no consumer, so no message arrives that was not asked for, and an auto-delete queue is not
//! deleted when it leaves.

use std::{mem, time::Duration};

use amq_protocol::protocol::{
    AMQPClass::Basic,
    basic::{self, AMQPMethod},
};
use amqp_source_codecs::event::Timestamp;
use tokio::time::{Instant, sleep};

use super::{consumer::count_ready, delivery::Assembler, queue_kind::describe};
use crate::{
    BrokerError,
    broker::{
        Endpoint, Subscription,
        link::{Delivery, FoundQueue, QueueKind},
        transport::step,
        wire::amqp091::{connection::Connection, frames::FrameKind},
    },
};

/// A quorum queue loses the order of the returns once more than 32 are under way.
const RETURNED_AT_ONCE: usize = 16;

/// The count of ready messages shows when returns are done, unless consumers or expiry take them.
const MAX_RETURN_WAIT: Duration = Duration::from_millis(100);

pub(crate) struct Getter {
    /// Only RabbitMQ 4 tells the kind and the limit.
    pub found: FoundQueue,
    connection: Connection,
    assembler: Assembler,
    queue: String,
    tags: Vec<u64>,
}

impl Getter {
    pub(crate) async fn open(
        endpoint: &Endpoint,
        subscription: &Subscription,
    ) -> Result<Self, BrokerError> {
        let (connection, queue) =
            (Connection::open(endpoint, 0).await?, &subscription.topology.queue);
        let mut found = FoundQueue::of_kind(QueueKind::Other, connection.broker.dialect);
        if connection.broker.has_management_node()
            && let Some(described) = describe(endpoint, queue).await
        {
            (found.kind, found.delivery_limit.declared) = described;
        }
        let assembler =
            Assembler::new(subscription.layout.clone(), connection.product.clone(), false);
        Ok(Self { found, connection, assembler, queue: queue.clone(), tags: Vec::new() })
    }

    /// The next message that is ready, if there is one.
    pub(crate) async fn get(&mut self) -> Result<Option<Delivery>, BrokerError> {
        let action = format!("sampling the queue `{}`", self.queue);
        let delivery = step(self.connection.timeout, &action, self.exchange()).await?;
        self.tags.extend(delivery.as_ref().map(|delivery| delivery.tag));
        Ok(delivery)
    }

    /// Returns once the queue has the messages again.
    pub(crate) async fn close(mut self) -> Result<(), BrokerError> {
        for tags in mem::take(&mut self.tags).chunks(RETURNED_AT_ONCE) {
            let (before, deadline) = (self.count().await?, Instant::now() + MAX_RETURN_WAIT);
            let delivery_tag = tags[tags.len() - 1];
            let nack = basic::Nack { delivery_tag, multiple: true, requeue: true };
            self.connection.send(Basic(AMQPMethod::Nack(nack)));
            while let Some((before, now)) = before.zip(self.count().await?)
                && now < before + tags.len() as u64
                && Instant::now() < deadline
            {
                sleep(Duration::from_millis(1)).await;
            }
        }
        self.connection.close().await
    }

    async fn count(&mut self) -> Result<Option<u64>, BrokerError> {
        count_ready(&mut self.connection, &self.queue).await
    }

    async fn exchange(&mut self) -> Result<Option<Delivery>, BrokerError> {
        self.connection.open_channel().await?;
        let get = basic::Get { queue: self.queue.as_str().into(), no_ack: false };
        self.connection.send(Basic(AMQPMethod::Get(get)));
        loop {
            let Some(frame) = self.connection.wire.next_frame()? else {
                self.connection.wire.pipe.transfer(true).await?;
                continue;
            };
            if frame.kind != FrameKind::Method || frame.is_deliver() {
                if let whole @ Some(_) = self.assembler.push(frame, Timestamp::now())? {
                    return Ok(whole);
                }
            } else if let Some(Basic(AMQPMethod::GetEmpty(_))) =
                self.connection.read_method(&frame)?
            {
                return Ok(None);
            }
        }
    }
}
