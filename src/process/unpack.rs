//! From a message's body to its events: inflate, frame, decode.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder, Events},
    event::{Event, Metadata, Value},
};
use amqp_source_framing::{Frame, FrameError, Framer, Frames, Hold, inflate};
use bytes::Bytes;

use super::Processor;
use crate::message::Body;

/// Runs messages through a source's framing and codec. Each connection has its own.
pub(crate) struct Unpacker {
    framer: Box<dyn Framer>,
    frames: Frames,
    decoder: Arc<dyn Decoder>,
    max_inflated_bytes: usize,
    has_whole_bodies: bool,
    keeps_empty_bodies: bool,
    held: HashMap<u64, Arc<Metadata>>,
}

/// Events, and the messages that they came from.
#[derive(Debug, Default)]
pub(crate) struct Unpacked {
    pub events: Vec<Event>,
    /// In the order of their events.
    pub messages: Vec<Message>,
}

/// A message that will make no more events.
#[derive(Debug)]
pub(crate) struct Message {
    pub tag: u64,
    /// How many events it made.
    pub events: usize,
    /// The memory that they keep.
    pub bytes: usize,
    /// The held messages that were joined to it.
    pub followers: Vec<u64>,
}

impl Unpacker {
    pub(crate) fn new(processor: &Processor) -> Self {
        let (framer, max_inflated_bytes) = ((processor.new_framer)(), processor.max_inflated_bytes);
        Self {
            // A framer that joins chunks inflates the whole, once it has it.
            has_whole_bodies: framer.hold_budget() == 0,
            keeps_empty_bodies: processor.decoder.keeps_empty_bodies(),
            framer,
            frames: Frames::new(max_inflated_bytes),
            decoder: processor.decoder.clone(),
            max_inflated_bytes,
            held: HashMap::new(),
        }
    }

    /// Adds to `out` the message's events, and those of any frame that it completes or displaces.
    pub(crate) fn unpack(
        &mut self,
        tag: u64,
        body: Body,
        metadata: Arc<Metadata>,
        now: Duration,
        out: &mut Unpacked,
    ) {
        let body = match body {
            Body::Bytes(bytes) => bytes,
            Body::Structured(encoded, decoder) => {
                return out
                    .add(tag, encoded.clone(), metadata, |events| events.decode(decoder, encoded));
            }
        };
        let inflated = match self.inflate(body.clone(), &metadata) {
            Ok(inflated) => inflated,
            Err(error) => return out.add(tag, body, metadata, |_| Err(error)),
        };
        self.frames.begin(tag, now);
        if inflated.is_empty() && self.keeps_empty_bodies {
            // Whatever the framing, since the headers may be the content.
            self.frames.push(Bytes::new());
        } else {
            self.framer.split(inflated.clone(), &mut self.frames);
        }
        if self.frames.is_held() {
            self.held.insert(tag, Arc::new(metadata.unshared()));
            return self.unpack_joined(out);
        }
        let overflowed = self.frames.overflowed();
        let mut joined = Vec::new();
        out.add(tag, inflated, metadata, |events| {
            let mut result = if overflowed {
                Err(DecodeError::other(FrameError::TooManyFrames))
            } else {
                Ok(())
            };
            for frame in self.frames.drain() {
                if !frame.holds.is_empty() {
                    joined.push(frame);
                } else if result.is_ok() {
                    result = decode(&*self.decoder, frame, events);
                }
            }
            result
        });
        joined.into_iter().for_each(|frame| add_joined(frame, &*self.decoder, &mut self.held, out));
    }

    /// Gives up on the frames that have been incomplete for too long.
    pub(crate) fn expire(&mut self, now: Duration, out: &mut Unpacked) {
        self.frames.begin(0, now);
        self.framer.expire(&mut self.frames);
        self.unpack_joined(out);
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.framer.deadline()
    }

    pub(crate) fn hold_budget(&self) -> u16 {
        self.framer.hold_budget()
    }

    /// How many messages wait for the rest of their frames.
    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }

    fn inflate(&self, mut body: Bytes, metadata: &Metadata) -> Result<Bytes, DecodeError> {
        if let Some(Value::Text(encoding)) = metadata.properties.get("content_encoding") {
            body = inflate(body, encoding.as_bytes(), self.max_inflated_bytes)
                .map_err(DecodeError::other)?;
        }
        if self.has_whole_bodies {
            body = without_panic(|| self.decoder.decompress(body, self.max_inflated_bytes))?;
        }
        Ok(body)
    }

    fn unpack_joined(&mut self, out: &mut Unpacked) {
        self.frames
            .drain()
            .for_each(|frame| add_joined(frame, &*self.decoder, &mut self.held, out));
    }
}

impl Unpacked {
    /// Adds a message with the events that `decode` makes. If that fails, `body` is undecodable.
    fn add(
        &mut self,
        tag: u64,
        body: Bytes,
        metadata: Arc<Metadata>,
        decode: impl FnOnce(&mut Events) -> Result<(), DecodeError>,
    ) {
        let (before, body_len) = (self.events.len(), body.len());
        let mut events = Events::new(&mut self.events, metadata, body_len);
        if let Err(error) = without_panic(|| decode(&mut events)) {
            events.give_up(body, error);
        }
        let bytes = body_len + events.footprint();
        self.messages.push(Message {
            tag,
            events: self.events.len() - before,
            bytes,
            followers: Vec::new(),
        });
    }
}

/// A message that ended the process would do so again at every redelivery.
#[inline]
fn without_panic<T>(decode: impl FnOnce() -> Result<T, DecodeError>) -> Result<T, DecodeError> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(DecodeError::other("the decoder panicked")))
}

#[inline]
fn decode(decoder: &dyn Decoder, frame: Frame, events: &mut Events) -> Result<(), DecodeError> {
    match frame.error {
        None => events.decode(decoder, frame.bytes),
        Some(error) => events.push_undecodable(frame.bytes, DecodeError::Other(error)),
    }
}

/// The last message of a joined frame stands for it, and the others follow that one.
fn add_joined(
    frame: Frame,
    decoder: &dyn Decoder,
    held: &mut HashMap<u64, Arc<Metadata>>,
    out: &mut Unpacked,
) {
    let mut tags: Vec<_> = frame.holds.iter().map(Hold::message).collect();
    let metadata = tags.iter().filter_map(|tag| held.remove(tag)).last();
    let (leader, metadata) = tags
        .pop()
        .zip(metadata)
        .expect("a framer that holds a message makes only joined frames of it");
    out.add(leader, frame.bytes.clone(), metadata, |events| decode(decoder, frame, events));
    if let Some(message) = out.messages.last_mut() {
        message.followers = tags;
    }
}
