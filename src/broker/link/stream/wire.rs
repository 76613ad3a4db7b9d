//! The stream protocol's frames: a length, a command, a version, and big-endian fields.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::protocol_error;
use crate::{BrokerError, broker::wire::pipe::Pipe, config::StreamOffset};

/// The broker sends a chunk in one frame, whatever size was agreed.
const MAX_FRAME_BYTES: usize = 1 << 30;

/// More than this is allocated only as the bytes really arrive.
const MAX_RESERVED_BYTES: usize = 16 << 20;

/// Room after a frame, so that the buffer is not moved again for the frame's last bytes.
const SPARE_BYTES: usize = 256 << 10;

const LENGTH_BYTES: usize = size_of::<u32>();
const VERSION: u16 = 1;

/// The bit in a frame's key that marks an answer.
const ANSWER: u16 = 0x8000;

pub(super) const HEARTBEAT: &[u8] = &[0, 0, 0, 4, 0, Command::Heartbeat as u8, 0, VERSION as u8];

/// The response code of a request that succeeded.
pub(super) const OK: u16 = 1;

/// The one subscription of each connection.
pub(super) const SUBSCRIPTION: u8 = 0;

/// Only one request waits for its answer at a time, so they can all have the same number.
const CORRELATION_ID: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    Subscribe = 0x07,
    Deliver = 0x08,
    Credit = 0x09,
    StoreOffset = 0x0a,
    QueryOffset = 0x0b,
    Unsubscribe = 0x0c,
    Metadata = 0x0f,
    MetadataUpdate = 0x10,
    PeerProperties = 0x11,
    SaslHandshake = 0x12,
    SaslAuthenticate = 0x13,
    Tune = 0x14,
    Open = 0x15,
    Close = 0x16,
    Heartbeat = 0x17,
    Partitions = 0x19,
    ConsumerUpdate = 0x1a,
}

/// A frame that is being written.
pub(super) struct Frame {
    pub command: Command,
    bytes: Vec<u8>,
}

/// A frame from the broker, and the fields that are still to be read from it.
#[derive(Debug)]
pub(super) struct Incoming {
    key: u16,
    pub rest: Bytes,
}

impl Frame {
    /// A command that gets no answer.
    pub(super) fn notice(command: Command) -> Self {
        Self { command, bytes: Vec::new() }.u16(command as u16).u16(VERSION)
    }

    pub(super) fn request(command: Command) -> Self {
        Self::notice(command).u32(CORRELATION_ID)
    }

    /// Our answer to a request of the broker's.
    pub(super) fn answer(command: Command, correlation_id: u32) -> Self {
        let frame = Self { command, bytes: Vec::new() }.u16(command as u16 | ANSWER);
        frame.u16(VERSION).u32(correlation_id).u16(OK)
    }

    pub(super) fn u8(self, number: u8) -> Self {
        self.raw(&[number])
    }

    pub(super) fn u16(self, number: u16) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub(super) fn u32(self, number: u32) -> Self {
        self.raw(&number.to_be_bytes())
    }

    pub(super) fn u64(self, number: u64) -> Self {
        self.raw(&number.to_be_bytes())
    }

    /// Names are checked when they are configured, so the length fits.
    pub(super) fn string(self, text: &str) -> Self {
        self.u16(text.len() as u16).raw(text.as_bytes())
    }

    pub(super) fn bytes(self, bytes: &[u8]) -> Self {
        self.u32(bytes.len() as u32).raw(bytes)
    }

    pub(super) fn properties(self, properties: &[(&str, &str)]) -> Self {
        let frame = self.u32(properties.len() as u32);
        properties.iter().fold(frame, |frame, (key, value)| frame.string(key).string(value))
    }

    pub(super) fn offset(self, offset: StreamOffset) -> Self {
        match offset {
            StreamOffset::First => self.u16(1),
            StreamOffset::Last => self.u16(2),
            StreamOffset::Next => self.u16(3),
            StreamOffset::Number(number) => self.u16(4).u64(number),
            StreamOffset::Time(time) => self.u16(5).raw(&time.as_millisecond().to_be_bytes()),
        }
    }

    pub(super) fn write_to(&self, output: &mut BytesMut) {
        output.put_u32(self.bytes.len() as u32);
        output.put_slice(&self.bytes);
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend_from_slice(bytes);
        self
    }
}

impl Incoming {
    /// The next frame among those that have been read.
    pub(super) fn cut(pipe: &mut Pipe) -> Result<Option<Self>, BrokerError> {
        let Some(length) = pipe.input.first_chunk().copied().map(u32::from_be_bytes) else {
            return Ok(None);
        };
        let length = (length as usize).saturating_add(LENGTH_BYTES);
        if length > MAX_FRAME_BYTES {
            return Err(protocol_error(format_args!("a frame of {length} bytes")));
        }
        if let Some(missing @ 1..) = length.checked_sub(pipe.input.len()) {
            if pipe.input.capacity() < length.min(pipe.input.len() + SPARE_BYTES) {
                pipe.input.reserve(missing.min(MAX_RESERVED_BYTES) + SPARE_BYTES);
            }
            return Ok(None);
        }
        let mut frame = Self { key: 0, rest: pipe.input.split_to(length).freeze() };
        frame.rest.advance(LENGTH_BYTES);
        frame.key = frame.u16()?;
        frame.u16()?; // The version, which is 1 unless we ask for another.
        Ok(Some(frame))
    }

    pub(super) fn is(&self, command: Command) -> bool {
        self.key == command as u16
    }

    pub(super) fn answers(&self, command: Command) -> bool {
        self.key == command as u16 | ANSWER
    }

    pub(super) fn u8(&mut self) -> Result<u8, BrokerError> {
        self.rest.try_get_u8().map_err(cut_short)
    }

    pub(super) fn u16(&mut self) -> Result<u16, BrokerError> {
        self.rest.try_get_u16().map_err(cut_short)
    }

    pub(super) fn u32(&mut self) -> Result<u32, BrokerError> {
        self.rest.try_get_u32().map_err(cut_short)
    }

    pub(super) fn u64(&mut self) -> Result<u64, BrokerError> {
        self.rest.try_get_u64().map_err(cut_short)
    }

    pub(super) fn string(&mut self) -> Result<String, BrokerError> {
        // A length of -1 stands for no string.
        let length = usize::try_from(self.u16()?.cast_signed()).unwrap_or(0);
        let text = String::from_utf8_lossy(self.rest.get(..length).ok_or_else(|| cut_short(()))?);
        let text = text.into_owned();
        self.rest.advance(length);
        Ok(text)
    }

    pub(super) fn strings(&mut self) -> Result<Vec<String>, BrokerError> {
        self.list(Self::string)
    }

    /// The value of each of these properties, or an empty one.
    pub(super) fn properties<const N: usize>(
        &mut self,
        keys: [&str; N],
    ) -> Result<[String; N], BrokerError> {
        let all = self.list(|frame| Ok((frame.string()?, frame.string()?)))?;
        let value = |key| all.iter().find(|(name, _)| name == key).map(|(_, value)| value.clone());
        Ok(keys.map(|key| value(key).unwrap_or_default()))
    }

    pub(super) fn list<T>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<T, BrokerError>,
    ) -> Result<Vec<T>, BrokerError> {
        (0..self.u32()?).map(|_| element(self)).collect()
    }
}

fn cut_short(_: impl Sized) -> BrokerError {
    protocol_error("a frame is cut short")
}
