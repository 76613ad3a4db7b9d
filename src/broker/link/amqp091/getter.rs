//! Takes messages one at a time with `basic.get`, and then returns them all.
//!
//! It is no consumer, so no message arrives that was not asked for, and an auto-delete queue is not
//! deleted when it leaves.

use std::time::Duration;

use amq_protocol::protocol::{
    AMQPClass::{Basic, Queue},
    basic::{self, AMQPMethod},
    queue,
};
use amqp_source_codecs::event::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    consumer::look_for,
    delivery::Assembler,
    queue_kind::{REFUSALS_SINCE, by_asking},
};
use crate::{
    BrokerError,
    broker::{
        Endpoint, Subscription,
        link::{Delivery, FoundQueue, QueueKind},
        transport::step,
        wire::amqp091::{connection::Connection, frames::FrameKind, protocol_error},
    },
};

/// Past this wait for one group, the rest is left for the close to return.
const MAX_RETURN_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Getter {
    /// What the broker has told of the queue.
    pub found: FoundQueue,
    held: usize,
    consumers_at_start: usize,
    connection: Connection,
    assembler: Assembler,
    queue: String,
}

struct Counts {
    ready: usize,
    /// A quorum queue also counts one for each message that is held.
    consumers: usize,
}

impl Getter {
    pub(crate) async fn open(
        endpoint: &Endpoint,
        subscription: &Subscription,
    ) -> Result<Self, BrokerError> {
        let connection = Connection::open(endpoint, 0).await?;
        let broker = connection.broker;
        let mut found = FoundQueue::of_kind(QueueKind::Unknown, broker.dialect);
        // A sample is safe without the answer, and a missing or forbidden queue fails at the next request.
        if broker.rabbitmq_version() >= Some(REFUSALS_SINCE)
            && let Ok(told) = by_asking(endpoint, subscription, broker).await
        {
            (found.kind, found.delivery_limit.declared) = told;
        }
        let assembler =
            Assembler::new(subscription.layout.clone(), connection.product.clone(), false);
        let queue = subscription.topology.queue.clone();
        Ok(Self { found, held: 0, consumers_at_start: 0, connection, assembler, queue })
    }

    /// Counts the queue before any message is taken, and returns its backlog.
    pub(crate) async fn start(&mut self) -> Result<usize, BrokerError> {
        let Counts { ready, consumers } = self.count().await?;
        self.consumers_at_start = consumers;
        Ok(ready)
    }

    /// The next message that is ready, if there is one.
    pub(crate) async fn get(&mut self) -> Result<Option<Delivery>, BrokerError> {
        let action = format!("sampling the queue `{}`", self.queue);
        let delivery = step(self.connection.timeout, &action, self.request_one()).await?;
        self.held += usize::from(delivery.is_some());
        Ok(delivery)
    }

    /// A queue of unknown kind is taken for a quorum queue if its consumer count has grown by more
    /// than half of the held messages. That leaves room for real consumers to come and go.
    pub(crate) async fn seems_quorum_queue(&mut self) -> Result<bool, BrokerError> {
        Ok(self.found.kind == QueueKind::Quorum
            || self.count().await?.consumers > self.consumers_at_start + self.held / 2)
    }

    /// Returns to a quorum queue the oldest `group` of the held messages, and gives how many of them
    /// it is seen to lack afterwards, which is 0 beside another consumer. It gives `None` if the
    /// consumer count does not show that they are back; the close then returns the rest.
    pub(crate) async fn put_back(
        &mut self,
        group: &[Delivery],
    ) -> Result<Option<usize>, BrokerError> {
        let before = self.count().await?;
        let Some((others, last)) = before.consumers.checked_sub(self.held).zip(group.last()) else {
            return Ok(None);
        };
        let nack = basic::Nack { delivery_tag: last.tag, multiple: true, requeue: true };
        self.connection.send(Basic(AMQPMethod::Nack(nack)));
        self.held -= group.len();
        let ready = self.ready_once_consumers_are(others + self.held).await?;
        let missing = |ready| (before.ready + group.len()).saturating_sub(ready);
        Ok(ready.map(|ready| if others == 0 { missing(ready) } else { 0 }))
    }

    /// On a queue of unknown kind, every consumer is taken to be another's, so that none is starved.
    pub(crate) async fn has_other_consumers(&mut self) -> Result<bool, BrokerError> {
        let own = if self.found.kind == QueueKind::Quorum { self.held } else { 0 };
        Ok(self.count().await?.consumers > own)
    }

    /// The broker takes back whatever has not been returned.
    pub(crate) async fn close(self) -> Result<(), BrokerError> {
        self.connection.close().await
    }

    async fn ready_once_consumers_are(
        &mut self,
        at_most: usize,
    ) -> Result<Option<usize>, BrokerError> {
        let deadline = Instant::now() + MAX_RETURN_WAIT;
        while Instant::now() < deadline {
            let Counts { ready, consumers } = self.count().await?;
            if consumers <= at_most {
                return Ok(Some(ready));
            }
            sleep(Duration::from_millis(1)).await;
        }
        Ok(None)
    }

    async fn count(&mut self) -> Result<Counts, BrokerError> {
        match self.connection.request("counting the queue", look_for(&self.queue)).await? {
            Queue(queue::AMQPMethod::DeclareOk(found)) => Ok(Counts {
                ready: found.message_count as usize,
                consumers: found.consumer_count as usize,
            }),
            _ => Err(protocol_error("a wrong answer")),
        }
    }

    async fn request_one(&mut self) -> Result<Option<Delivery>, BrokerError> {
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
