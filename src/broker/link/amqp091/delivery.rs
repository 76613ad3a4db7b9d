//! Joins a `basic.deliver`, its content header and its body frames into a [`Delivery`].

use std::{mem, sync::Arc};

use amqp_source_codecs::{
    Layout,
    event::{Metadata, Object, RawText, Text, Timestamp, Value},
};
use bytes::{Buf, Bytes, BytesMut};

use super::{
    STREAM_OFFSET,
    content::{self, read_properties, short_string},
};
use crate::{
    BrokerError,
    broker::{
        link::{Delivery, Envelope},
        wire::{
            amqp091::{
                frames::{DELIVER, FrameKind, RawFrame},
                protocol_error,
            },
            pipe::bytes_left_in_buffers,
        },
    },
};

const NO_PROPERTIES: &[u8] = &[0, 0];

/// More than this is allocated only as the bytes really arrive.
const MAX_RESERVED_BYTES: usize = 16 << 20;

/// On a stream, the offset in the headers takes the place of the delivery tag.
pub(in crate::broker::link) fn read_stream_offset(metadata: &mut Metadata) {
    if let Some(offset) = metadata.headers.get(STREAM_OFFSET).and_then(Value::as_u64) {
        metadata.offset = offset;
    }
}

pub(super) struct Assembler {
    layout: Arc<Layout>,
    broker_product: Text,
    is_stream: bool,
    /// The tag and metadata of the delivery whose content is arriving.
    current: Option<(u64, Metadata)>,
    properties: Bytes,
    body_size: usize,
    /// The body so far, if it takes more than one frame.
    body: BytesMut,
}

impl Assembler {
    pub(super) fn new(layout: Arc<Layout>, broker_product: Text, is_stream: bool) -> Self {
        Self {
            layout,
            broker_product,
            is_stream,
            current: None,
            properties: Bytes::new(),
            body_size: 0,
            body: BytesMut::new(),
        }
    }

    /// Takes the next frame of a delivery, and returns the delivery once it is whole.
    pub(super) fn push(
        &mut self,
        frame: RawFrame,
        now: Timestamp,
    ) -> Result<Option<Delivery>, BrokerError> {
        let (kind, payload) = (frame.kind, frame.into_payload());
        let is_joined = !self.body.is_empty();
        let body = match (kind, self.current.is_some(), self.body_size) {
            (FrameKind::Heartbeat, ..) => Some(None),
            (FrameKind::Method, false, _) => self.start(payload, now).map(|()| None),
            (FrameKind::Header, true, 0) => {
                self.read_header(payload).map(|()| (self.body_size == 0).then(Bytes::new))
            }
            (FrameKind::Body, true, 1..) => Some(self.read_body(payload)),
            _ => None,
        };
        let body = body.ok_or_else(|| protocol_error("a malformed delivery"))?;
        Ok(body.and_then(|body| self.finish(body, is_joined)))
    }

    fn start(&mut self, mut input: Bytes, now: Timestamp) -> Option<()> {
        if input.try_get_u32().ok()?.to_be_bytes() == DELIVER {
            short_string(&mut input)?; // The consumer tag.
        }
        let tag = input.try_get_u64().ok()?;
        let metadata = Metadata {
            redelivered: input.try_get_u8().ok()? & 1 == 1,
            exchange: RawText(short_string(&mut input)?),
            routing_key: RawText(short_string(&mut input)?),
            offset: tag,
            timestamp: now,
            headers: Object::new(),
            properties: Object::new(),
            broker_product: self.broker_product.clone(),
            layout: self.layout.clone(),
        };
        self.current = Some((tag, metadata));
        Some(())
    }

    fn read_header(&mut self, mut input: Bytes) -> Option<()> {
        let (_, metadata) = self.current.as_mut()?;
        input.try_get_u32().ok()?; // The class and the weight.
        self.body_size = input.try_get_u64().ok()?.try_into().ok()?;
        if input != NO_PROPERTIES {
            read_properties(input.clone(), metadata);
            self.properties = input;
        }
        if self.is_stream {
            read_stream_offset(metadata);
        }
        Some(())
    }

    /// Returns the body once it is whole. One that fits in a frame is not copied.
    fn read_body(&mut self, part: Bytes) -> Option<Bytes> {
        if self.body.is_empty() {
            if part.len() >= self.body_size {
                return Some(part);
            }
            self.body.reserve(self.body_size.min(MAX_RESERVED_BYTES));
        }
        self.body.extend_from_slice(&part);
        (self.body.len() >= self.body_size).then(|| mem::take(&mut self.body).freeze())
    }

    fn finish(&mut self, body: Bytes, is_joined: bool) -> Option<Delivery> {
        let (tag, metadata) = self.current.take()?;
        self.body_size = 0;
        let original = if is_joined { bytes_left_in_buffers(body.len()) } else { 0 };
        Some(Delivery {
            tag,
            size: body.len() + original + metadata.footprint(),
            body: content::body(body, &metadata),
            metadata: Arc::new(metadata),
            envelope: Envelope::Amqp091(mem::take(&mut self.properties)),
        })
    }
}
