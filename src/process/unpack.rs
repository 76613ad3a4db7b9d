//! From a message's body to its events: inflate, frame, decode.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder, Events},
    event::{Event, Metadata},
};
use amqp_source_framing::{Charset, Frame, FrameError, Framer, Frames, Hold};
use bytes::Bytes;

use super::{Processor, labels};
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
    /// Whether each event keeps its exact frame, for a transform that reads it.
    pub keeps_frames: bool,
}

/// Why a message cannot be decoded yet. Nothing of it was kept, so it can be tried again.
#[derive(Debug)]
pub(crate) enum Stall {
    /// It may need more memory than the limit that it was given.
    OverLimit,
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
    ///
    /// `limit` is for a framer that holds no messages, since only then can one be tried again.
    pub(crate) fn unpack(
        &mut self,
        tag: u64,
        body: &Body,
        metadata: &Arc<Metadata>,
        limit: Option<usize>,
        now: Duration,
        out: &mut Unpacked,
    ) -> Result<(), Stall> {
        let body = match body {
            Body::Bytes(bytes) => bytes,
            Body::Wrapped(wrapped, unwrap) => &unwrap(wrapped),
            Body::Structured(encoded, decoder) => {
                let decode = |events: &mut Events| events.decode(*decoder, encoded.clone());
                return out.add(tag, encoded, metadata.clone(), limit, decode);
            }
        };
        let (inflated, charset) = match self.inflate(body.clone(), metadata, limit) {
            Ok(inflated) => inflated,
            Err(error) => return out.add(tag, body, metadata.clone(), limit, |_| Err(error)),
        };
        let headers_are_content = inflated.is_empty() && has_producer_headers(metadata);
        let metadata = if headers_are_content { &writing_headers(metadata) } else { metadata };
        self.frames.begin(tag, now);
        if inflated.is_empty() && self.keeps_empty_bodies {
            // Whatever the framing, since the headers may be the content.
            self.frames.push(Bytes::new());
        } else {
            self.framer.split(inflated.clone(), &mut self.frames);
        }
        if self.frames.is_held() {
            self.held.insert(tag, Arc::new(metadata.unshared()));
            self.unpack_joined(out);
            return Ok(());
        }
        let overflowed = self.frames.overflowed();
        let mut joined = Vec::new();
        out.add(tag, &inflated, metadata.clone(), limit, |events| {
            let mut result = if overflowed {
                Err(DecodeError::other(FrameError::TooManyFrames))
            } else {
                Ok(())
            };
            for frame in self.frames.drain() {
                if !frame.holds.is_empty() {
                    joined.push(frame);
                } else if result.is_ok() {
                    result = decode(&*self.decoder, labels::convert(frame, charset), events);
                }
            }
            if headers_are_content && events.is_empty() {
                let cause = DecodeError::other("the body is empty, so the headers are the content");
                return result.and_then(|()| events.push_undecodable(Bytes::new(), cause));
            }
            result
        })?;
        joined.into_iter().for_each(|frame| add_joined(frame, &*self.decoder, &mut self.held, out));
        Ok(())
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

    pub(crate) fn may_block(&self) -> bool {
        self.decoder.may_block()
    }

    /// Whether this message waits for the rest of its frame.
    pub(crate) fn is_holding(&self, tag: u64) -> bool {
        !self.held.is_empty() && self.held.contains_key(&tag)
    }

    /// How many messages wait for the rest of their frames.
    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }

    /// Also returns the charset that each frame is still to be converted from.
    fn inflate(
        &self,
        mut body: Bytes,
        metadata: &Metadata,
        limit: Option<usize>,
    ) -> Result<(Bytes, Option<Charset>), DecodeError> {
        let limit = self.max_inflated_bytes.min(limit.unwrap_or(usize::MAX));
        let mut charset = None;
        if let Some(labels) = labels::of(metadata) {
            body = without_panic(|| labels.inflate(body, limit).map_err(DecodeError::other))?;
            charset = labels::charset(&labels, &*self.decoder);
        }
        if self.has_whole_bodies {
            body = without_panic(|| self.decoder.decompress(body, limit))?;
        }
        if let Some(charset) = charset.take_if(|_| self.framer.splits_text()) {
            body = charset.to_utf8(&body).map_err(DecodeError::other)?;
        }
        Ok((body, charset))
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
        body: &Bytes,
        metadata: Arc<Metadata>,
        limit: Option<usize>,
        decode: impl FnOnce(&mut Events) -> Result<(), DecodeError>,
    ) -> Result<(), Stall> {
        let (before, body_len) = (self.events.len(), body.len());
        let mut events = Events::new(&mut self.events, metadata, body_len);
        limit.into_iter().for_each(|limit| events.limit_to(limit));
        if self.keeps_frames {
            events.keep_frames();
        }
        match without_panic(|| decode(&mut events)) {
            Ok(()) => {}
            // A whole body seldom fails, and a try with no limit shows whether the limit was why.
            Err(_) if limit.is_some() => {
                self.events.truncate(before);
                return Err(Stall::OverLimit);
            }
            Err(error) => events.give_up(body.clone(), error),
        }
        let bytes = body_len + events.footprint();
        labels::name_unknown(&mut self.events[before..]);
        self.messages.push(Message {
            tag,
            events: self.events.len() - before,
            bytes,
            followers: Vec::new(),
        });
        Ok(())
    }
}

/// Whether the message has a header that the broker did not add on delivery.
fn has_producer_headers(metadata: &Metadata) -> bool {
    const BROKERS: [&str; 3] = ["x-acquired-count", "x-delivery-count", "x-stream-offset"];
    metadata.headers.iter().any(|(name, _)| !BROKERS.contains(&name.as_str()))
}

fn writing_headers(metadata: &Metadata) -> Arc<Metadata> {
    let layout = metadata.layout.with_headers().unwrap_or(&metadata.layout).clone();
    Metadata { layout, ..metadata.clone() }.into()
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
    let charset = labels::of(&metadata).and_then(|labels| labels::charset(&labels, decoder));
    let (bytes, frame) = (frame.bytes.clone(), labels::convert(frame, charset));
    let added = out.add(leader, &bytes, metadata, None, |events| decode(decoder, frame, events));
    if let (Ok(()), Some(message)) = (added, out.messages.last_mut()) {
        message.followers = tags;
    }
}
