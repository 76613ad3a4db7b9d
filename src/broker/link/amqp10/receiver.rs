//! The [`Link`] over AMQP 1.0.

use std::{mem, ops::RangeInclusive};

use amqp_source_codecs::event::Timestamp;
use async_trait::async_trait;
use bytes::Bytes;
use fe2o3_amqp_types::{
    definitions::{self, ErrorCondition, Role},
    messaging::{Accepted, DeliveryState, Modified, Rejected},
    performatives::Disposition,
};
use tokio::time::Instant;

use super::{
    credit::Credit, locks::Locks, message::MessageReader, node, rabbitmq, renewal::Renewal,
    terminus::Attached,
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::{
        dialect::Rejection,
        link::{
            Delivery, FoundQueue, Link, LinkOptions, Opened, QueueKind, Resizing, Settlement,
            Subscribed,
        },
        transport::step,
        wire::{
            amqp10::{
                connection::{Connection, HANDLE},
                destination::Destination,
                frames::Transfer,
                incoming::Incoming,
                protocol_error,
            },
            pipe::bytes_left_in_buffers,
        },
    },
};

/// A link with locks reads even when the consumer has no room, since it cannot renew a lock that
/// it has not seen. This bounds the messages that can then arrive.
const MAX_CREDIT_WITH_LOCKS: u32 = 100;

struct Receiver {
    connection: Connection,
    credit: Credit,
    reader: MessageReader,
    /// The tag of the delivery whose frames are arriving.
    current: Option<u64>,
    /// Its frames so far, if it takes more than one.
    parts: Vec<Bytes>,
    renewal: Option<Renewal>,
    /// What a link with locks has read while the consumer had no room.
    read_ahead: Vec<Delivery>,
    is_volatile: bool,
    has_had_settled: bool,
    is_leaving: bool,
    subscribed: Subscribed,
}

pub(in crate::broker::link) async fn open(
    options: &LinkOptions<'_>,
) -> Result<Opened, BrokerError> {
    let LinkOptions { endpoint, subscription, prefetch, first_prefetch, .. } = *options;
    let mut destination = Destination::new(endpoint);
    // A broker keeps a subscription that is not shared under its client's container id.
    let durable = subscription.topology.durable_subscription.as_ref();
    destination.container_id = durable.filter(|one| !one.shared).map(|one| one.name.clone());
    let (mut connection, Attached { delivery_count, queue, is_volatile, has_locks }) =
        subscribe(&mut destination, options).await?;
    let (is_rabbitmq, broker_product) =
        (connection.broker.is_rabbitmq(), connection.product.as_str().into());
    let FoundQueue { kind, delivery_limit } = queue;
    let is_stream = kind == QueueKind::Stream;
    let prefetch = if kind.starts_small(Resizing::Freely) { first_prefetch } else { prefetch };
    connection.wire.pipe.spool_under(&subscription.data_dir);
    let mut credit = Credit::new(prefetch, delivery_count);
    let address = destination.address.as_ref().unwrap_or(&subscription.topology.node);
    let renewal = if has_locks {
        credit.max_outstanding = MAX_CREDIT_WITH_LOCKS;
        Some(Renewal::of_locks(address, &subscription.consumer_tag))
    } else {
        Renewal::of_token(&mut connection, &destination.endpoint)
    };
    if renewal.is_some() {
        connection.wire.pipe.start_ticks();
    }
    if is_volatile {
        tracing::warn!(
            "`{address}` may be a topic, whose messages are lost while the source is not connected; set `subscription`, or if it is a queue, name it in `queue`"
        );
    }
    let receiver = Receiver {
        connection,
        credit,
        reader: MessageReader {
            layout: subscription.link_layout(is_stream),
            broker_product,
            is_rabbitmq,
            is_stream,
        },
        current: None,
        parts: Vec::new(),
        renewal,
        read_ahead: Vec::new(),
        is_volatile,
        has_had_settled: false,
        is_leaving: false,
        subscribed: Subscribed::Yes,
    };
    Ok(Opened {
        link: Box::new(receiver),
        kind,
        delivery_limit,
        resizing: Resizing::Freely,
        ready_messages: None,
    })
}

/// Connects and attaches, wherever the broker redirects to.
async fn subscribe(
    destination: &mut Destination,
    &LinkOptions { subscription, prefetch, start, .. }: &LinkOptions<'_>,
) -> Result<(Connection, Attached), BrokerError> {
    loop {
        let mut connection = destination.connect(prefetch).await?;
        let attached = if connection.broker.is_rabbitmq() {
            rabbitmq::subscribe(&mut connection, &destination.endpoint, subscription, start).await
        } else {
            node::subscribe(&mut connection, destination, subscription, start).await
        };
        let error = match attached {
            Ok(attached) => return Ok((connection, attached)),
            Err(error) => error,
        };
        if error.kind() != BrokerErrorKind::Unavailable {
            // This only keeps the broker from logging a connection that ended abruptly.
            let _ = connection.close().await;
        }
        destination.follow(error)?;
    }
}

impl Receiver {
    /// Takes the deliveries out of what has been read.
    fn read_frames(&mut self, arrivals: &mut Vec<Delivery>) -> Result<(), BrokerError> {
        let (now, before) = (Timestamp::now(), arrivals.len());
        while let Some(frame) = self.connection.wire.next_frame()? {
            let transfer = match Transfer::read(frame) {
                Ok(transfer) => transfer,
                Err(frame) => {
                    self.read_performative(&frame)?;
                    continue;
                }
            };
            self.connection.next_incoming_id = self.connection.next_incoming_id.wrapping_add(1);
            match &mut self.renewal {
                Some(renewal) if self.connection.is_other_link(transfer.handle) => {
                    renewal.read_reply(&transfer)?;
                }
                _ => arrivals.extend(self.join(transfer, now)?),
            }
        }
        if let Some((locks, latest)) = self.locks().zip(arrivals[before..].last()) {
            locks.observe(&latest.metadata, now);
        }
        Ok(())
    }

    fn read_performative(&mut self, frame: &[u8]) -> Result<(), BrokerError> {
        match self.connection.read(frame)? {
            Incoming::Flow { handle, delivery_count, wants_echo, .. }
                if !self.connection.is_other_link(handle) =>
            {
                delivery_count.into_iter().for_each(|count| self.credit.skip_to(count));
                if wants_echo {
                    self.flow();
                }
            }
            Incoming::Settled(ids, error) => {
                if let Some(error) = error.filter(|error| !self.is_our_rejection(error)) {
                    tracing::warn!("a message was settled too late, and comes again: {error}");
                }
                self.locks().into_iter().for_each(|locks| locks.remove(ids.clone()));
            }
            // The link gets nothing more until these are settled. Ending it does that, and the
            // source then subscribes again once its sinks have answered.
            Incoming::TakenBack => {
                return Err(BrokerError::unavailable(
                    "the broker took back unacknowledged messages, as at its consumer timeout",
                ));
            }
            incoming => {
                if let Some(renewal) = &mut self.renewal {
                    renewal.management.handle(&mut self.connection, incoming);
                }
            }
        }
        Ok(())
    }

    /// A broker confirms a rejection by repeating it.
    fn is_our_rejection(&self, error: &BrokerError) -> bool {
        let form = self.connection.broker.dialect.rejection;
        matches!(form, Rejection::RejectedWith(condition) if error.has_condition(condition))
    }

    /// Returns the delivery once it is whole. One that fits in a frame is not copied.
    #[inline]
    fn join(
        &mut self,
        Transfer { delivery_id, tag: lock, settled, more, aborted, payload, .. }: Transfer,
        now: Timestamp,
    ) -> Result<Option<Delivery>, BrokerError> {
        let tag = match (self.current.take(), delivery_id) {
            (Some(tag), _) => tag,
            (None, Some(id)) => {
                if let Some((locks, lock)) = self.locks().zip(lock).filter(|_| !settled) {
                    locks.add(id, lock, Instant::now());
                }
                self.credit.begin(id)
            }
            (None, None) => return Err(protocol_error("a delivery with no id")),
        };
        if aborted {
            if let Some((id, locks)) = self.credit.abort().zip(self.locks()) {
                locks.remove(id..=id);
            }
            self.parts.clear();
            return Ok(None);
        }
        if settled && !self.reader.is_stream && !mem::replace(&mut self.has_had_settled, true) {
            tracing::warn!(
                "the broker forgets messages as it sends them, so a failure would lose them"
            );
        }
        if more {
            self.current = Some(tag);
            self.parts.push(payload);
            return Ok(None);
        }
        if self.parts.is_empty() {
            return Ok(Some(self.reader.read(tag, &payload, now)));
        }
        self.parts.push(payload);
        let joined = Bytes::from(mem::take(&mut self.parts).concat());
        let mut delivery = self.reader.read(tag, &joined, now);
        delivery.size += bytes_left_in_buffers(joined.len());
        Ok(Some(delivery))
    }

    fn dispose(&mut self, ids: RangeInclusive<u32>, state: DeliveryState) {
        let locks = self.locks().map(|locks| locks.note_outcome(ids.clone()));
        self.connection.wire.send(&Disposition {
            role: Role::Receiver,
            first: *ids.start(),
            last: Some(*ids.end()),
            // With locks, the broker settles first, which tells us whether the lock was still held.
            settled: locks.is_none(),
            state: Some(state),
            batchable: false,
        });
    }

    fn flow(&mut self) {
        let Credit { delivery_count, outstanding, .. } = self.credit;
        self.connection.flow(HANDLE, delivery_count, outstanding, self.is_leaving);
    }

    #[inline]
    fn locks(&mut self) -> Option<&mut Locks> {
        self.renewal.as_mut()?.locks()
    }

    /// Waits until the broker has confirmed each outcome, which a detach could otherwise overtake.
    async fn await_confirmations(&mut self) -> Result<(), BrokerError> {
        while self.locks().is_some_and(|locks| locks.awaits_confirmation()) {
            self.connection.wire.pipe.transfer(true).await?;
            self.read_frames(&mut Vec::new())?;
        }
        Ok(())
    }
}

#[async_trait]
impl Link for Receiver {
    async fn receive(
        &mut self,
        mut arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        let reads_ahead = arrivals.is_none() && self.locks().is_some();
        loop {
            if reads_ahead {
                let mut read = mem::take(&mut self.read_ahead);
                self.read_frames(&mut read)?;
                self.read_ahead = read;
            }
            if let Some(arrivals) = &mut arrivals {
                let before = (arrivals.len(), self.subscribed);
                arrivals.append(&mut self.read_ahead);
                self.read_frames(arrivals)?;
                if self.is_leaving && self.credit.outstanding == 0 && self.current.is_none() {
                    self.subscribed = Subscribed::No;
                }
                if (arrivals.len(), self.subscribed) != before {
                    return Ok(self.subscribed);
                }
            }
            if !self.is_leaving && !reads_ahead && self.credit.top_up() {
                self.flow();
            }
            if self.connection.wire.pipe.take_tick()
                && let Some(renewal) = &mut self.renewal
            {
                renewal.tick(&mut self.connection, Instant::now());
            }
            self.connection.wire.pipe.transfer(arrivals.is_some() || reads_ahead).await?;
        }
    }

    fn can_be_probed(&self) -> bool {
        !self.connection.broker.dialect.has_partitions
    }

    fn settle(&mut self, settlement: Settlement) {
        let (tag, state) = match settlement {
            Settlement::AcceptThrough(tag) => {
                while let Some(ids) = self.credit.settle_run(tag) {
                    self.dispose(ids, Accepted {}.into());
                }
                return;
            }
            Settlement::Reject(tag) if !self.reader.is_stream => {
                (tag, rejection(self.connection.broker.dialect.rejection))
            }
            Settlement::Accept(tag) | Settlement::Reject(tag) => (tag, Accepted {}.into()),
        };
        if let Some(id) = self.credit.settle(tag) {
            self.dispose(id..=id, state);
        }
    }

    fn set_prefetch(&mut self, prefetch: u16) {
        self.credit.prefetch = prefetch;
    }

    fn keeps_unsettled(&self) -> bool {
        !self.has_had_settled && !self.is_volatile
    }

    /// Drains the link. Every broker answers that, while many ignore a request to echo a flow.
    fn unsubscribe(&mut self) {
        self.is_leaving = true;
        if self.credit.outstanding > 0 {
            self.flow();
        }
    }

    async fn close(mut self: Box<Self>) -> Result<(), BrokerError> {
        step(self.connection.timeout, "closing", self.await_confirmations()).await?;
        self.connection.close().await
    }
}

fn rejection(form: Rejection) -> DeliveryState {
    match form {
        Rejection::Rejected => Rejected { error: None }.into(),
        Rejection::RejectedWith(condition) => {
            let error =
                definitions::Error::new(ErrorCondition::Custom(condition.into()), None, None);
            Rejected { error: Some(error) }.into()
        }
        Rejection::UndeliverableHere => Modified {
            delivery_failed: Some(true),
            undeliverable_here: Some(true),
            message_annotations: None,
        }
        .into(),
    }
}
