//! The [`Link`] over AMQP 1.0.

use std::{mem, ops::RangeInclusive};

use amqp_source_codecs::event::Timestamp;
use async_trait::async_trait;
use bytes::Bytes;
use fe2o3_amqp_types::{
    definitions::Role,
    messaging::{Accepted, DeliveryState, Rejected},
    performatives::Disposition,
};

use super::{
    connection::Connection, credit::Credit, incoming::Incoming, message::MessageReader,
    protocol_error, terminus, wire::Transfer,
};
use crate::{
    BrokerError, BrokerErrorKind,
    broker::link::{
        Delivery, Link, LinkOptions, Opened, QueueKind, Resizing, Settlement, Subscribed,
        pipe::bytes_left_in_buffers,
    },
};

struct Receiver {
    connection: Connection,
    credit: Credit,
    reader: MessageReader,
    /// The tag of the delivery whose frames are arriving.
    current: Option<u64>,
    /// Its frames so far, if it takes more than one.
    parts: Vec<Bytes>,
    has_had_settled: bool,
    is_leaving: bool,
    subscribed: Subscribed,
}

pub(in crate::broker::link) async fn open(
    options: &LinkOptions<'_>,
) -> Result<Opened, BrokerError> {
    let LinkOptions { endpoint, subscription, prefetch, first_prefetch, .. } = *options;
    let mut connection = Connection::open(endpoint, prefetch).await?;
    let terminus::Attached { delivery_count, is_stream } =
        match terminus::subscribe(&mut connection, options).await {
            Ok(attached) => attached,
            Err(error) if error.kind() == BrokerErrorKind::Unavailable => return Err(error),
            Err(error) => {
                // Only so that the broker does not log a connection that ended abruptly.
                let _ = connection.close().await;
                return Err(error);
            }
        };
    let (is_rabbitmq, broker_product) =
        (connection.rabbitmq.is_some(), connection.product.as_str().into());
    let kind = if is_stream { QueueKind::Stream } else { QueueKind::Other };
    let prefetch = if kind.starts_small(Resizing::Freely) { first_prefetch } else { prefetch };
    connection.wire.pipe.spool_under(&subscription.data_dir);
    let receiver = Receiver {
        connection,
        credit: Credit::new(prefetch, delivery_count),
        reader: MessageReader {
            layout: subscription.layout.clone(),
            broker_product,
            is_rabbitmq,
            is_stream,
        },
        current: None,
        parts: Vec::new(),
        has_had_settled: false,
        is_leaving: false,
        subscribed: Subscribed::Yes,
    };
    Ok(Opened { link: Box::new(receiver), kind, resizing: Resizing::Freely, ready_messages: None })
}

impl Receiver {
    /// Takes the deliveries out of what has been read.
    fn read_frames(&mut self, arrivals: &mut Vec<Delivery>) -> Result<(), BrokerError> {
        let now = Timestamp::now();
        while let Some(frame) = self.connection.wire.next_frame()? {
            match Transfer::read(frame) {
                Ok(transfer) => arrivals.extend(self.join(transfer, now)?),
                Err(frame) => {
                    if let Incoming::Flow { delivery_count, wants_echo } =
                        self.connection.read(&frame)?
                    {
                        delivery_count.into_iter().for_each(|count| self.credit.skip_to(count));
                        if wants_echo {
                            self.flow();
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the delivery once it is whole. One that fits in a frame is not copied.
    #[inline]
    fn join(
        &mut self,
        Transfer { delivery_id, settled, more, aborted, payload }: Transfer,
        now: Timestamp,
    ) -> Result<Option<Delivery>, BrokerError> {
        self.connection.next_incoming_id = self.connection.next_incoming_id.wrapping_add(1);
        let tag = match (self.current.take(), delivery_id) {
            (Some(tag), _) => tag,
            (None, Some(id)) => self.credit.begin(id),
            (None, None) => return Err(protocol_error("a delivery with no id")),
        };
        if aborted {
            self.credit.abort();
            self.parts.clear();
            return Ok(None);
        }
        if settled && !mem::replace(&mut self.has_had_settled, true) {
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
        self.connection.wire.send(&Disposition {
            role: Role::Receiver,
            first: *ids.start(),
            last: Some(*ids.end()),
            settled: true,
            state: Some(state),
            batchable: false,
        });
    }

    fn flow(&mut self) {
        self.connection.flow(self.credit.delivery_count, self.credit.outstanding, self.is_leaving);
    }
}

#[async_trait]
impl Link for Receiver {
    async fn receive(
        &mut self,
        mut arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        loop {
            if let Some(arrivals) = &mut arrivals {
                let before = (arrivals.len(), self.subscribed);
                self.read_frames(arrivals)?;
                if self.is_leaving && self.credit.outstanding == 0 && self.current.is_none() {
                    self.subscribed = Subscribed::No;
                }
                if (arrivals.len(), self.subscribed) != before {
                    return Ok(self.subscribed);
                }
            }
            if !self.is_leaving && self.credit.top_up() {
                self.flow();
            }
            self.connection.wire.pipe.transfer(arrivals.is_some()).await?;
        }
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
                (tag, Rejected { error: None }.into())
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
        !self.has_had_settled
    }

    /// Drains the link. Every broker answers that, while many ignore a request to echo a flow.
    fn unsubscribe(&mut self) {
        self.is_leaving = true;
        if self.credit.outstanding > 0 {
            self.flow();
        }
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        self.connection.close().await
    }
}
