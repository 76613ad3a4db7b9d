//! The [`Link`] over AMQP 0-9-1.

use std::time::Duration;

use amq_protocol::{
    protocol::{
        AMQPClass::{self, Basic, Queue},
        basic::{self, AMQPMethod},
        queue,
    },
    types::{AMQPValue, FieldTable},
};
use amqp_source_codecs::event::Timestamp;
use async_trait::async_trait;
use tokio::time::Instant;

use super::{Finding, STREAM_OFFSET, delivery::Assembler};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::{
        Cause, Subscription, admin,
        arguments::field_table,
        dialect::Rejection,
        link::{
            Delivery, FoundQueue, Link, LinkOptions, Opened, QueueKind, Resizing, Settlement,
            Subscribed,
        },
        wire::amqp091::{connection::Connection, frames::FrameKind, protocol_error},
    },
    config::{MAX_NAME_BYTES, StreamOffset},
};

/// How often to look for the queue, on a broker that does not say when it is deleted.
const LOOK_FOR_QUEUE_EVERY: Duration = Duration::from_secs(5);

/// RabbitMQ 3.9 drops the connection if a quorum queue's delivery crosses a cancellation, and the
/// acknowledgements for what is being processed are then lost. Version 3.13 does not.
const SAFE_CANCEL_SINCE: (u32, u32) = (3, 13);

struct Consumer {
    connection: Connection,
    assembler: Assembler,
    queue: String,
    kind: QueueKind,
    arguments: FieldTable,
    /// When to look for the queue again, if the broker would not say that it is gone.
    next_look: Option<Instant>,
    first_tag: String,
    /// Each change of prefetch moves to a new consumer, and this counts them from 1.
    consumers: u32,
    /// The cancellations that the broker has yet to confirm.
    pending_cancels: usize,
    is_leaving: bool,
    /// Whether the consumer stops without cancelling. It then ignores further deliveries, and the
    /// close requeues them.
    leaves_silently: bool,
    subscribed: Subscribed,
}

pub(in crate::broker::link) async fn open(
    options: &LinkOptions<'_>,
) -> Result<Opened, BrokerError> {
    let LinkOptions { endpoint, subscription, prefetch, .. } = *options;
    admin::declare(endpoint, &subscription.topology).await?;
    let mut connection = Connection::open(endpoint, prefetch).await?;
    let (tag, ready_messages, FoundQueue { kind, delivery_limit }) =
        match subscribe(&mut connection, options).await {
            Ok(subscribed) => subscribed,
            Err(error) if error.kind() == BrokerErrorKind::Unavailable => return Err(error),
            Err(error) => {
                // This only keeps the broker from logging a connection that ended abruptly.
                let _ = connection.close().await;
                return Err(error);
            }
        };
    let is_stream = kind == QueueKind::Stream;
    connection.wire.pipe.spool_under(&subscription.data_dir);
    // The periodic check needs the same permission as counting the queue's messages.
    let must_look = !connection.notifies_of_cancel && ready_messages.is_some();
    if must_look || connection.password.is_some() {
        connection.wire.pipe.start_ticks();
    }
    let leaves_silently = kind.may_be_quorum()
        && connection.broker.rabbitmq_version().is_some_and(|version| version < SAFE_CANCEL_SINCE);
    let consumer = Consumer {
        assembler: Assembler::new(
            subscription.link_layout(is_stream),
            connection.product.clone(),
            is_stream,
        ),
        connection,
        queue: subscription.topology.queue.clone(),
        kind,
        arguments: field_table(&subscription.consumer_arguments),
        next_look: must_look.then(|| Instant::now() + LOOK_FOR_QUEUE_EVERY),
        first_tag: tag,
        consumers: 1,
        pending_cancels: 0,
        is_leaving: false,
        leaves_silently,
        subscribed: Subscribed::Yes,
    };
    Ok(Opened {
        link: Box::new(consumer),
        kind,
        delivery_limit,
        resizing: resizing(kind, subscription),
        ready_messages,
    })
}

/// Returns the consumer tag, the number of waiting messages, and what is known of the queue.
async fn subscribe(
    connection: &mut Connection,
    &LinkOptions { endpoint, subscription, prefetch, first_prefetch, start, .. }: &LinkOptions<'_>,
) -> Result<(String, Option<u64>, FoundQueue), BrokerError> {
    let queue = &subscription.topology.queue;
    let ready_messages = count_ready(connection, queue).await?;
    let finding = Finding::find(endpoint, subscription, connection.broker).await?;
    let (kind, action) = (finding.queue.kind, format!("consuming from the queue `{queue}`"));
    let prefetch =
        if kind.starts_small(resizing(kind, subscription)) { first_prefetch } else { prefetch };
    let arguments = consumer_arguments(subscription, (kind == QueueKind::Stream).then_some(start));
    let consume = consume(queue, &subscription.consumer_tag, arguments, subscription.is_exclusive);
    connection.request(&action, qos(prefetch)).await?;
    let answer = connection.request(&action, consume).await;
    let found = finding.release().await;
    match answer {
        Ok(Basic(AMQPMethod::ConsumeOk(ok))) => {
            Ok((ok.consumer_tag.to_string(), ready_messages, found))
        }
        Ok(_) => Err(protocol_error("a wrong answer")),
        Err(error) if matches!(error.cause(), Some(Cause::NoStream(_))) => {
            Err(BrokerError::unavailable(error).during("the queue seemed to be a stream"))
        }
        Err(error) => Err(error),
    }
}

/// When the prefetch can change, which takes a new consumer. On a stream it cannot, since both
/// consumers would get every message. Nor can it for an exclusive consumer, which would have to
/// leave first and could lose its place to a standby.
fn resizing(kind: QueueKind, subscription: &Subscription) -> Resizing {
    match kind {
        _ if subscription.is_exclusive => Resizing::Never,
        QueueKind::Classic => Resizing::BestWhenFull,
        QueueKind::Stream => Resizing::Never,
        QueueKind::Quorum | QueueKind::Unknown => Resizing::OnlyWhenFull,
    }
}

/// How many messages wait in the queue. The link asks this itself, so that a source that declares
/// nothing needs only one connection.
pub(super) async fn count_ready(
    connection: &mut Connection,
    name: &str,
) -> Result<Option<u64>, BrokerError> {
    let action = format!("looking for the queue `{name}`");
    match connection.request(&action, look_for(name)).await {
        Ok(Queue(queue::AMQPMethod::DeclareOk(found))) => Ok(Some(found.message_count.into())),
        Ok(_) => Err(protocol_error("a wrong answer")),
        // Some brokers need more than read permission for this request, but not for consuming.
        Err(error) if error.kind() == BrokerErrorKind::Refused => Ok(None),
        // It may be the exclusive queue of the host's connection.
        Err(error) if error.kind() == BrokerErrorKind::InUse => Ok(None),
        Err(error) => Err(error),
    }
}

impl Consumer {
    /// Moves the deliveries that have been read to `arrivals`. Returns whether the caller has
    /// anything new to handle.
    fn read_frames(&mut self, arrivals: &mut Vec<Delivery>) -> Result<bool, BrokerError> {
        let (now, before) = (Timestamp::now(), (arrivals.len(), self.subscribed));
        while let Some(frame) = self.connection.wire.next_frame()? {
            if frame.kind != FrameKind::Method || frame.is_deliver() {
                arrivals.extend(self.assembler.push(frame, now)?);
                continue;
            }
            match self.connection.read_method(&frame)? {
                Some(Basic(AMQPMethod::Cancel(_))) => self.subscribed = Subscribed::No,
                // The queue was deleted, and another was made under its name.
                Some(Queue(queue::AMQPMethod::DeclareOk(found))) if found.consumer_count == 0 => {
                    self.subscribed = Subscribed::No
                }
                Some(Basic(AMQPMethod::CancelOk(_))) => {
                    self.pending_cancels = self.pending_cancels.saturating_sub(1)
                }
                _ => {}
            }
            if self.is_leaving && self.pending_cancels == 0 {
                self.subscribed = Subscribed::No;
            }
        }
        if self.is_leaving && self.leaves_silently {
            arrivals.truncate(before.0);
            self.subscribed = Subscribed::No;
        }
        Ok((arrivals.len(), self.subscribed) != before)
    }

    /// Checks that the queue still exists, when that is due. If it does not, the broker closes the
    /// channel.
    fn tick(&mut self) {
        self.connection.update_token();
        let now = Instant::now();
        if !self.is_leaving && self.next_look.is_some_and(|at| at <= now) {
            self.connection.send(look_for(&self.queue));
            self.next_look = Some(now + LOOK_FOR_QUEUE_EVERY);
        }
    }

    /// The current consumer tag. Tags are never reused, since a quorum queue uses the tag to find a
    /// delivery's consumer.
    fn tag(&self) -> String {
        let suffix =
            if self.consumers == 1 { String::new() } else { format!(".{}", self.consumers) };
        let end = self.first_tag.floor_char_boundary(MAX_NAME_BYTES - suffix.len());
        format!("{}{suffix}", &self.first_tag[..end])
    }

    fn cancel(&mut self, tag: String) {
        let cancel = basic::Cancel { consumer_tag: tag.into(), nowait: false };
        self.connection.send(Basic(AMQPMethod::Cancel(cancel)));
        self.pending_cancels += 1;
    }
}

#[async_trait]
impl Link for Consumer {
    async fn receive(
        &mut self,
        mut arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        loop {
            if let Some(arrivals) = &mut arrivals
                && self.read_frames(arrivals)?
            {
                return Ok(self.subscribed);
            }
            if self.connection.wire.pipe.take_tick() {
                self.tick();
            }
            self.connection.wire.pipe.transfer(arrivals.is_some()).await?;
        }
    }

    fn settle(&mut self, settlement: Settlement) {
        let ack = |delivery_tag, multiple| AMQPMethod::Ack(basic::Ack { delivery_tag, multiple });
        let rejection = self.connection.broker.dialect.rejection;
        self.connection.send(Basic(match settlement {
            Settlement::Accept(tag) => ack(tag, false),
            Settlement::AcceptThrough(tag) => ack(tag, true),
            Settlement::Reject(tag) if self.kind == QueueKind::Stream => ack(tag, false),
            Settlement::Reject(tag) if rejection == Rejection::UndeliverableHere => {
                AMQPMethod::Nack(basic::Nack { delivery_tag: tag, multiple: false, requeue: false })
            }
            Settlement::Reject(tag) => {
                AMQPMethod::Reject(basic::Reject { delivery_tag: tag, requeue: false })
            }
        }));
    }

    /// A new prefetch applies only to later consumers, so this starts a new consumer. It subscribes
    /// before the old one is cancelled, since an auto-delete queue would otherwise be deleted.
    fn set_prefetch(&mut self, prefetch: u16) {
        let old_tag = self.tag();
        self.consumers += 1;
        self.connection.send(qos(prefetch));
        self.connection.send(consume(&self.queue, &self.tag(), self.arguments.clone(), false));
        self.cancel(old_tag);
    }

    fn unsubscribe(&mut self) {
        if !self.leaves_silently {
            self.cancel(self.tag());
        }
        self.is_leaving = true;
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        self.connection.close().await
    }
}

pub(super) fn qos(prefetch_count: u16) -> AMQPClass {
    Basic(AMQPMethod::Qos(basic::Qos { prefetch_count, global: false }))
}

pub(super) fn look_for(name: &str) -> AMQPClass {
    let passive = queue::Declare { queue: name.into(), passive: true, ..Default::default() };
    Queue(queue::AMQPMethod::Declare(passive))
}

pub(super) fn consume(queue: &str, tag: &str, arguments: FieldTable, exclusive: bool) -> AMQPClass {
    Basic(AMQPMethod::Consume(basic::Consume {
        queue: queue.into(),
        consumer_tag: tag.into(),
        arguments,
        exclusive,
        ..Default::default()
    }))
}

/// The user's arguments, and on a stream where to start.
pub(in crate::broker::link) fn consumer_arguments(
    subscription: &Subscription,
    start: Option<StreamOffset>,
) -> FieldTable {
    let mut arguments = start.map(stream_arguments).unwrap_or_default();
    for (name, value) in &field_table(&subscription.consumer_arguments) {
        arguments.insert(name.clone(), value.clone());
    }
    arguments
}

pub(super) fn stream_arguments(start: StreamOffset) -> FieldTable {
    let offset = match start {
        StreamOffset::First => AMQPValue::LongString("first".into()),
        StreamOffset::Last => AMQPValue::LongString("last".into()),
        StreamOffset::Next => AMQPValue::LongString("next".into()),
        StreamOffset::Number(offset) => {
            AMQPValue::LongLongInt(offset.try_into().unwrap_or(i64::MAX))
        }
        StreamOffset::Time(time) => AMQPValue::Timestamp(time.as_second().try_into().unwrap_or(0)),
    };
    let mut arguments = FieldTable::default();
    arguments.insert(STREAM_OFFSET.into(), offset);
    arguments
}
