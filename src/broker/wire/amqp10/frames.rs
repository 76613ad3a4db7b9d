//! AMQP 1.0's frames.

use bytes::{Buf, Bytes};
use serde::Serialize;

use super::{item::Items, protocol_error};
use crate::{BrokerError, broker::wire::pipe::Pipe};

/// A larger message comes in several frames, and is copied once to join them.
pub(crate) const MAX_FRAME_BYTES: u32 = 1 << 20;

pub(crate) const EMPTY_FRAME: &[u8] = &[0, 0, 0, 8, 2, 0, 0, 0];
const HEADER_BYTES: usize = EMPTY_FRAME.len();

const TRANSFER_CODE: u64 = 0x14;
const TRANSFER_NAME: &str = "amqp:transfer:list";

/// A connection goes through SASL and then AMQP, each with its own greeting and type of frame.
#[derive(Clone, Copy)]
pub(crate) enum Layer {
    Amqp = 0,
    Sasl = 1,
}

pub(crate) struct Wire {
    pub pipe: Pipe,
    layer: Layer,
}

/// A frame with a message, or a part of one.
pub(crate) struct Transfer {
    /// The broker's number for the link.
    pub handle: u32,
    pub delivery_id: Option<u32>,
    /// The delivery tag, if it has the size of a lock token.
    pub tag: Option<[u8; 16]>,
    pub settled: bool,
    pub more: bool,
    pub aborted: bool,
    pub payload: Bytes,
}

impl Wire {
    pub(crate) fn new(pipe: Pipe) -> Self {
        Self { pipe, layer: Layer::Sasl }
    }

    /// Queues the greeting of `layer`, whose frames may follow at once.
    pub(crate) fn greet(&mut self, layer: Layer) {
        self.layer = layer;
        self.pipe.output.extend_from_slice(self.greeting());
    }

    pub(crate) async fn await_greeting(&mut self) -> Result<(), BrokerError> {
        while self.pipe.input.len() < HEADER_BYTES && self.pipe.foreign_protocol().is_none() {
            self.pipe.transfer(true).await?;
        }
        if self.pipe.input.starts_with(self.greeting()) {
            self.pipe.input.advance(HEADER_BYTES);
            return Ok(());
        }
        Err(match self.pipe.input.strip_prefix(b"AMQP") {
            Some([0, 1, 0, 0, ..]) => BrokerError::refused("the broker offers no SASL"),
            Some([2, 1, 0, 0, ..]) => BrokerError::refused("the broker wants TLS; use `amqps://`"),
            Some(_) => {
                BrokerError::refused("the broker does not speak AMQP 1.0; try `protocol: 0-9-1`")
            }
            None => self.pipe.foreign_protocol().unwrap_or_else(|| protocol_error("no greeting")),
        })
    }

    /// Queues a frame on channel 0, the only one in use.
    pub(crate) fn send(&mut self, performative: &impl Serialize) {
        self.send_with(performative, &[]);
    }

    /// Queues a transfer and its message.
    pub(crate) fn send_with(&mut self, performative: &impl Serialize, payload: &[u8]) {
        let mut body = serde_amqp::to_vec(performative).expect("a performative has an encoding");
        body.extend_from_slice(payload);
        let output = &mut self.pipe.output;
        output.extend(((HEADER_BYTES + body.len()) as u32).to_be_bytes());
        output.extend([2, self.layer as u8, 0, 0]);
        output.extend(body);
    }

    /// The body of the next frame among those that have been read. Heartbeats are passed over.
    #[inline]
    pub(crate) fn next_frame(&mut self) -> Result<Option<Bytes>, BrokerError> {
        let input = &mut self.pipe.input;
        while let Some(&[a, b, c, d, words]) = input.first_chunk() {
            let (length, start) = (u32::from_be_bytes([a, b, c, d]) as usize, 4 * words as usize);
            if start < HEADER_BYTES || start > length || length > MAX_FRAME_BYTES as usize {
                return Err(protocol_error(format_args!("a malformed frame of {length} bytes")));
            }
            if input.len() < length {
                break;
            }
            input.advance(start);
            if length > start {
                return Ok(Some(input.split_to(length - start).freeze()));
            }
        }
        Ok(None)
    }

    pub(crate) async fn await_frame(&mut self) -> Result<Bytes, BrokerError> {
        loop {
            match self.next_frame()? {
                Some(frame) => return Ok(frame),
                None => self.pipe.transfer(true).await?,
            }
        }
    }

    fn greeting(&self) -> &'static [u8] {
        match self.layer {
            Layer::Amqp => b"AMQP\0\x01\0\0",
            Layer::Sasl => b"AMQP\x03\x01\0\0",
        }
    }
}

impl Transfer {
    /// Gives the frame back if it is no transfer.
    #[inline]
    pub(crate) fn read(mut frame: Bytes) -> Result<Self, Bytes> {
        let mut items = Items::new(&frame);
        let transfer = items
            .next_described()
            .filter(|(descriptor, _)| descriptor.names(TRANSFER_CODE, TRANSFER_NAME));
        let Some([handle, id, tag, _, settled, more, _, _, _, aborted]) =
            transfer.and_then(|(_, list)| list.fields())
        else {
            return Err(frame);
        };
        let delivery_id = id.unsigned().map(|id| id as u32);
        let handle = handle.unsigned().unwrap_or(0) as u32;
        let tag = tag.binary().and_then(|tag| tag.try_into().ok());
        let (settled, more, aborted) = (settled.is_true(), more.is_true(), aborted.is_true());
        frame.advance(frame.len() - items.rest.len());
        Ok(Self { handle, delivery_id, tag, settled, more, aborted, payload: frame })
    }
}
