//! Turns a message's body into events: it chooses the format, then decompresses, frames and
//! decodes.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use amqp_source_codecs::{
    decoding::{BytesDecoder, DecodeError, Decoder, Events},
    event::Metadata,
};
use amqp_source_framing::{Frame, FrameError, Frames, Hold};
use bytes::Bytes;

use super::{Processor, Selector, Stall, Unpacked, labels, reader::Reader};
use crate::message::Body;

/// Runs messages through a source's framing and codec. Each connection has its own.
pub(crate) struct Unpacker {
    selectors: Arc<[Selector]>,
    /// One for each selector, and then the source's own.
    readers: Vec<Reader>,
    frames: Frames,
    held: HashMap<u64, Arc<Metadata>>,
    /// Frames that were joined from held messages and are not decoded yet, with their reader's index.
    joined: VecDeque<(usize, Frame)>,
    /// How many times the next message has waited.
    waits: u32,
}

impl Unpacker {
    pub(crate) fn new(processor: &Processor) -> Self {
        let limit = processor.max_inflated_bytes;
        Self {
            selectors: processor.selectors.clone(),
            readers: processor.formats.iter().map(|format| Reader::new(format, limit)).collect(),
            frames: Frames::new(limit),
            held: HashMap::new(),
            joined: VecDeque::new(),
            waits: 0,
        }
    }

    /// Adds the message's events to `out`. Any joined frame that it completes or displaces is left
    /// for [`unpack_joined`](Self::unpack_joined).
    ///
    /// Give a `limit` only if the framer holds no messages, since only then can a message be
    /// decoded again.
    pub(crate) fn unpack(
        &mut self,
        tag: u64,
        body: &Body,
        metadata: &Arc<Metadata>,
        limit: Option<usize>,
        now: Duration,
        out: &mut Unpacked,
    ) -> Result<(), Stall> {
        let chosen = self.selectors.iter().position(|selector| selector.matches(metadata));
        let index = chosen.unwrap_or(self.selectors.len());
        let reader = &mut self.readers[index];
        let body = match body {
            Body::Bytes(bytes) => bytes,
            Body::Wrapped(wrapped, unwrap) => &unwrap(wrapped),
            Body::Structured(encoded, decode) => {
                let decode = |events: &mut Events| decode(encoded, &*reader.decoder, events);
                return out.add(tag, encoded, metadata.clone(), limit, &mut self.waits, decode);
            }
        };
        let (inflated, mut charset) = match reader.inflate(body.clone(), metadata, limit) {
            Ok(inflated) => inflated,
            Err(error) => {
                return out
                    .add(tag, body, metadata.clone(), limit, &mut self.waits, |_| Err(error));
            }
        };
        let headers_are_content = inflated.is_empty() && has_producer_headers(metadata);
        let metadata = if headers_are_content { &writing_headers(metadata) } else { metadata };
        self.frames.begin(tag, now);
        reader.split(inflated.clone(), metadata, &mut charset, &mut self.frames);
        if self.frames.is_held() {
            self.held.insert(tag, Arc::new(metadata.unshared()));
            self.joined.extend(self.frames.drain().map(|frame| (index, frame)));
            return Ok(());
        }
        let overflowed = self.frames.overflowed();
        out.add(tag, &inflated, metadata.clone(), limit, &mut self.waits, |events| {
            if headers_are_content && events.has_log_in_headers() && !reader.decoder.may_redact() {
                return events.decode(&BytesDecoder, Bytes::new());
            }
            let mut result = if overflowed {
                Err(DecodeError::other(FrameError::TooManyFrames))
            } else {
                Ok(())
            };
            for frame in self.frames.drain() {
                if !frame.holds.is_empty() {
                    self.joined.push_back((index, frame));
                } else if result.is_ok() {
                    result = decode(&*reader.decoder, labels::convert(frame, charset), events);
                }
            }
            if headers_are_content && events.is_empty() {
                let cause = DecodeError::other("the body is empty, so the headers are the content");
                return result.and_then(|()| events.push_undecodable(Bytes::new(), cause));
            }
            result
        })
    }

    /// Adds the events of the joined frames to `out`. The events belong to each frame's last
    /// message, and the frame's other messages are settled with that one.
    #[inline]
    pub(crate) fn unpack_joined(&mut self, out: &mut Unpacked) -> Result<(), Stall> {
        while let Some((index, frame)) = self.joined.front_mut() {
            let mut tags: Vec<_> = frame.holds.iter().map(Hold::message).collect();
            let metadata = tags.iter().rev().find_map(|tag| self.held.get(tag)).cloned();
            let (leader, metadata) = tags
                .pop()
                .zip(metadata)
                .expect("a framer that holds a message makes only joined frames of it");
            // A frame with an error reaches no decoder, so it never waits and is tried only once.
            let attempt =
                Frame { bytes: frame.bytes.clone(), error: frame.error.take(), holds: Vec::new() };
            let decoder = &*self.readers[*index].decoder;
            let charset =
                labels::of(&metadata).and_then(|it| labels::charset(&it, decoder, &metadata));
            let decode =
                |events: &mut Events| decode(decoder, labels::convert(attempt, charset), events);
            out.add(leader, &frame.bytes, metadata, None, &mut self.waits, decode)?;
            for tag in tags.iter().chain([&leader]) {
                self.held.remove(tag);
            }
            if let Some(message) = out.messages.last_mut() {
                message.followers = tags;
            }
            self.joined.pop_front();
        }
        Ok(())
    }

    pub(crate) fn has_joined(&self) -> bool {
        !self.joined.is_empty()
    }

    /// Gives up on the frames that have been incomplete for too long. They are left for
    /// [`unpack_joined`](Self::unpack_joined).
    pub(crate) fn expire(&mut self, now: Duration) {
        for (index, reader) in self.readers.iter_mut().enumerate() {
            self.frames.begin(0, now);
            reader.framer.expire(&mut self.frames);
            self.joined.extend(self.frames.drain().map(|frame| (index, frame)));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.readers.iter().filter_map(|reader| reader.framer.deadline()).min()
    }

    /// Whether this message waits for the rest of its frame.
    pub(crate) fn is_holding(&self, tag: u64) -> bool {
        !self.held.is_empty() && self.held.contains_key(&tag)
    }

    /// The messages that wait for the rest of their frames, in order.
    pub(crate) fn held_tags(&self) -> BTreeSet<u64> {
        self.held.keys().copied().collect()
    }

    /// How many messages wait for the rest of their frames.
    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }
}

/// Whether the message has a header that the broker did not add on delivery.
fn has_producer_headers(metadata: &Metadata) -> bool {
    const BROKERS: [&str; 3] = ["x-acquired-count", "x-delivery-count", "x-stream-offset"];
    metadata.headers.iter().any(|(name, _)| !BROKERS.contains(&name.as_str()))
}

fn writing_headers(metadata: &Metadata) -> Arc<Metadata> {
    let layout = metadata.layout.with_headers().map_or_else(|| metadata.layout.clone(), Arc::new);
    Metadata { layout, ..metadata.clone() }.into()
}

#[inline]
fn decode(decoder: &dyn Decoder, frame: Frame, events: &mut Events) -> Result<(), DecodeError> {
    match frame.error {
        None => events.decode(decoder, frame.bytes),
        Some(error) => events.push_undecodable(frame.bytes, DecodeError::Other(error)),
    }
}
