//! AMQP 0-9-1's frames.

use std::time::Duration;

use amq_protocol::{
    frame::{AMQPFrame, FRAME_HEADER_SIZE, FRAME_OVERHEAD, gen_frame},
    protocol::constants::{FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD},
};
use bytes::{Buf, Bytes};

use crate::{
    BrokerError,
    broker::wire::pipe::{Heartbeat, Pipe},
};

/// RabbitMQ's largest message. A frame can be this large, since headers are never split, whatever
/// frame size was agreed.
const MAX_FRAME_BYTES: usize = 512 << 20;

/// The class and method numbers of `basic.deliver`.
pub(crate) const DELIVER: [u8; 4] = [0, 60, 0, 60];

/// Those of `basic.get-ok`, which is a delivery with no consumer tag.
pub(crate) const GET_OK: [u8; 4] = [0, 60, 0, 71];

const HEARTBEAT: &[u8] = &[FRAME_HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameKind {
    Method,
    Header,
    Body,
    Heartbeat,
}

/// A frame that has been cut from the input, and not yet parsed.
#[derive(Debug)]
pub(crate) struct RawFrame {
    pub kind: FrameKind,
    /// The whole frame, as `amq_protocol` parses it.
    pub bytes: Bytes,
}

pub(crate) struct Wire {
    pub pipe: Pipe,
}

pub(crate) fn encode(frame: &AMQPFrame) -> Vec<u8> {
    let written = gen_frame(frame)(Vec::new().into());
    written.expect("names are checked when they are configured").into_inner().0
}

impl RawFrame {
    pub(crate) fn is_deliver(&self) -> bool {
        self.kind == FrameKind::Method
            && matches!(self.payload().first_chunk(), Some(&DELIVER | &GET_OK))
    }

    pub(crate) fn payload(&self) -> &[u8] {
        &self.bytes[FRAME_HEADER_SIZE..self.bytes.len() - 1]
    }

    pub(crate) fn into_payload(mut self) -> Bytes {
        self.bytes.truncate(self.bytes.len() - 1);
        self.bytes.advance(FRAME_HEADER_SIZE);
        self.bytes
    }
}

impl Wire {
    /// Heartbeats go out twice as often as agreed, and a peer is dead after two missed ones.
    pub(crate) fn start_heartbeats(&mut self, seconds: u16) {
        if seconds > 0 {
            let agreed = Duration::from_secs(seconds.into());
            self.pipe.start_heartbeat(Heartbeat {
                frame: HEARTBEAT,
                period: agreed / 2,
                max_silence: agreed * 2,
            });
        }
    }

    /// Queues a frame.
    pub(crate) fn send(&mut self, frame: &AMQPFrame) {
        self.pipe.output.extend_from_slice(&encode(frame));
    }

    /// The next frame among those that have been read.
    #[inline]
    pub(crate) fn next_frame(&mut self) -> Result<Option<RawFrame>, BrokerError> {
        let Some(&[kind, _, _, a, b, c, d]) = self.pipe.input.first_chunk() else {
            return Ok(None);
        };
        let kind = match kind {
            FRAME_METHOD => FrameKind::Method,
            FRAME_HEADER => FrameKind::Header,
            FRAME_BODY => FrameKind::Body,
            FRAME_HEARTBEAT => FrameKind::Heartbeat,
            _ => return Err(self.foreign_protocol()),
        };
        let length = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(FRAME_OVERHEAD);
        match self.pipe.input.get(length - 1) {
            Some(&FRAME_END) => {
                Ok(Some(RawFrame { kind, bytes: self.pipe.input.split_to(length).freeze() }))
            }
            None if length <= MAX_FRAME_BYTES => Ok(None),
            _ => Err(super::protocol_error("a malformed frame")),
        }
    }

    #[cold]
    fn foreign_protocol(&self) -> BrokerError {
        if self.pipe.input.starts_with(b"AMQP") {
            return BrokerError::refused(
                "the broker does not speak AMQP 0-9-1; try `protocol: \"1.0\"`",
            );
        }
        self.pipe
            .foreign_protocol()
            .unwrap_or_else(|| super::protocol_error("an unknown kind of frame"))
    }
}
