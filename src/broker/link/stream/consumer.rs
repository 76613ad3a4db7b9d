//! The [`Link`] over the stream protocol.

use std::future::pending;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::select;

use super::{
    connection::Connection,
    credit::FIRST_CREDIT,
    group::Member,
    inbox::Inbox,
    route,
    unsettled::Unsettled,
    wire::{Command, Frame, SUBSCRIPTION},
};
use crate::{
    BrokerError,
    broker::link::{
        Delivery, DeliveryLimit, Link, LinkOptions, Opened, QueueKind, Resizing, Settlement,
        Subscribed, amqp10::stored::StoredReader,
    },
    config::StreamOffset,
};

/// One call delivers about this many bytes, so that they are still in the processor's cache when
/// they are decoded.
const MAX_HANDED_BYTES: usize = 512 << 10;

/// The first version of RabbitMQ with single active consumers on streams.
const GROUPS_SINCE: (u32, u32) = (3, 11);

struct Consumer {
    connection: Connection,
    inbox: Inbox,
    reader: StoredReader,
    unsettled: Unsettled,
    prefetch: usize,
    /// With this much waiting, the socket is left unread. The credit normally keeps well below it.
    max_waiting_bytes: usize,
    member: Option<Member>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Consuming,
    /// It has asked the broker to send no more.
    Unsubscribing,
    /// It hands over what has arrived, as far as the prefetch allows.
    Unsubscribed,
    /// It has reported the end.
    Ended,
}

pub(in crate::broker::link) async fn open(
    options: &LinkOptions<'_>,
) -> Result<Opened, BrokerError> {
    let LinkOptions { endpoint, subscription, prefetch, read_ahead_bytes, start, .. } = *options;
    super::declare(subscription).await?;
    let stream = &subscription.topology.queue;
    let connection = route::subscribe(endpoint, stream, |node| subscribe(node, options)).await?;
    let mut inbox = Inbox::new(read_ahead_bytes, subscription.max_inflated_bytes);
    inbox.start_at(start);
    let consumer = Consumer {
        connection,
        inbox,
        reader: StoredReader::new(stream, subscription.link_layout(true)),
        unsettled: Unsettled::default(),
        prefetch: prefetch.into(),
        max_waiting_bytes: 2 * read_ahead_bytes,
        member: subscription.group().map(|group| Member::new(group, options)),
        stage: Stage::Consuming,
    };
    Ok(Opened {
        link: Box::new(consumer),
        kind: QueueKind::Stream,
        delivery_limit: DeliveryLimit { declared: None, default: u64::MAX },
        resizing: Resizing::Freely,
        ready_messages: None,
    })
}

fn subscribe(connection: &Connection, options: &LinkOptions<'_>) -> Result<Frame, BrokerError> {
    let subscription = options.subscription;
    // Also receiving the chunks of stored offsets means that only retention leaves gaps. A probe
    // leaves them out, since they could use up its credit before the first message.
    let mut properties =
        Vec::from_iter((!subscription.is_probe).then_some(("chunk_selector", "all")));
    if let Some(group) = subscription.group() {
        if connection.version < GROUPS_SINCE {
            return Err(BrokerError::refused("`stream.group` needs RabbitMQ 3.11 or later"));
        }
        properties.extend([("single-active-consumer", "true"), ("name", group)]);
        properties.extend(subscription.super_stream.as_deref().map(|name| ("super-stream", name)));
    }
    let request = Frame::request(Command::Subscribe).u8(SUBSCRIPTION);
    let request = request.string(&subscription.topology.queue).offset(options.start);
    Ok(request.u16(FIRST_CREDIT).properties(&properties))
}

impl Consumer {
    fn read_frames(&mut self) -> Result<(), BrokerError> {
        while let Some(mut frame) = self.connection.next_frame()? {
            if frame.is(Command::Deliver) {
                frame.u8()?; // The subscription.
                self.inbox.push(frame.rest);
            } else if frame.is(Command::MetadataUpdate) {
                return Err(BrokerError::unavailable(
                    "the stream was deleted, or has left this node",
                ));
            } else if frame.answers(Command::Unsubscribe) && self.stage != Stage::Ended {
                self.stage = Stage::Unsubscribed;
            } else if frame.is(Command::ConsumerUpdate)
                && let Some(member) = &mut self.member
            {
                member.handle_update(frame)?;
            }
        }
        Ok(())
    }

    fn is_active(&self) -> bool {
        match &self.member {
            Some(member) => member.is_active() && self.stage == Stage::Consuming,
            None => self.stage != Stage::Ended,
        }
    }

    /// Returns whether it added a delivery.
    fn hand_over(&mut self, arrivals: &mut Vec<Delivery>) -> Result<bool, BrokerError> {
        let (before, mut bytes) = (arrivals.len(), 0);
        while self.unsettled.count() < self.prefetch
            && bytes < MAX_HANDED_BYTES
            && let Some(record) = self.inbox.next()?
        {
            let tag = self.unsettled.push(record.offset);
            let delivery = record.into_delivery(&self.reader, tag);
            bytes += delivery.size;
            arrivals.push(delivery);
        }
        Ok(arrivals.len() > before)
    }

    fn grant_credit(&mut self) {
        if self.is_active()
            && self.stage == Stage::Consuming
            && let Some(credit) = self.inbox.credit.top_up()
        {
            self.connection.send(&Frame::notice(Command::Credit).u8(SUBSCRIPTION).u16(credit));
        }
    }
}

#[async_trait]
impl Link for Consumer {
    async fn receive(
        &mut self,
        mut arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        loop {
            self.read_frames()?;
            if let Some(member) = &mut self.member {
                member.advance(&mut self.connection, &mut self.unsettled, &self.inbox);
            }
            let has_news = match &mut arrivals {
                Some(arrivals) if self.is_active() => self.hand_over(arrivals)?,
                _ => false,
            };
            self.grant_credit();
            // The broker's requests come between the chunks, so the socket is read whenever it can be.
            let has_room =
                self.inbox.waiting_bytes() <= self.max_waiting_bytes || !self.is_active();
            if has_news {
                // Flushing the credit now lets the broker send while these are decoded. Any failure
                // will recur at the next call.
                self.connection.pipe.transfer(false).now_or_never();
                return Ok(Subscribed::Yes);
            }
            let is_over = self.stage == Stage::Unsubscribed
                || self.stage == Stage::Unsubscribing && !has_room;
            if arrivals.is_some() && is_over {
                self.stage = Stage::Ended;
                return Ok(Subscribed::No);
            }
            let has_confirmed = self.unsettled.has_confirmed();
            select! {
                biased;
                start = wait(&mut self.member, has_confirmed) => {
                    if let Some((member, start)) = self.member.as_mut().zip(start?) {
                        member.activate(start, &mut self.inbox);
                    }
                }
                result = self.connection.pipe.transfer(has_room) => result?,
            }
        }
    }

    fn settle(&mut self, settlement: Settlement) {
        self.unsettled.settle(settlement);
    }

    fn set_prefetch(&mut self, prefetch: u16) {
        self.prefetch = prefetch.into();
    }

    fn take_removed(&mut self) -> u64 {
        self.inbox.take_removed()
    }

    /// A group's member stays subscribed until it closes, or the next member would start too early.
    fn unsubscribe(&mut self) {
        self.stage = Stage::Unsubscribed;
        if self.member.is_none() {
            self.connection.send(&Frame::request(Command::Unsubscribe).u8(SUBSCRIPTION));
            self.stage = Stage::Unsubscribing;
        }
    }

    async fn close(mut self: Box<Self>) -> Result<(), BrokerError> {
        if let Some(member) = self.member.take() {
            member.leave(&mut self.connection, &mut self.unsettled).await?;
        }
        self.connection.close().await
    }
}

async fn wait(
    member: &mut Option<Member>,
    has_confirmed: bool,
) -> Result<Option<StreamOffset>, BrokerError> {
    match member {
        Some(member) => member.wait(has_confirmed).await,
        None => pending().await,
    }
}
