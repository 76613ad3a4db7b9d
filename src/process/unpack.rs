//! From a message's body to its events: inflate, frame, decode.

use std::{
    collections::{HashMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder, Events, Wait},
    event::{Event, Metadata},
};
use amqp_source_framing::{Charset, Frame, FrameError, Framer, Frames, Hold};
use bytes::Bytes;

use super::{Format, Processor, Selector, labels};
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

/// A format, with the state of its framer.
struct Reader {
    framer: Box<dyn Framer>,
    decoder: Arc<dyn Decoder>,
    max_inflated_bytes: usize,
    has_whole_bodies: bool,
    keeps_empty_bodies: bool,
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
    /// Its decoder waits for something, such as a schema.
    Wait(Wait),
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
                return out.add(tag, encoded, metadata.clone(), limit, &mut self.waits, decode);
            }
        };
        let chosen = self.selectors.iter().position(|selector| selector.matches(metadata));
        let index = chosen.unwrap_or(self.selectors.len());
        let reader = &mut self.readers[index];
        let (inflated, charset) = match reader.inflate(body.clone(), metadata, limit) {
            Ok(inflated) => inflated,
            Err(error) => {
                return out
                    .add(tag, body, metadata.clone(), limit, &mut self.waits, |_| Err(error));
            }
        };
        let headers_are_content = inflated.is_empty() && has_producer_headers(metadata);
        let metadata = if headers_are_content { &writing_headers(metadata) } else { metadata };
        self.frames.begin(tag, now);
        if inflated.is_empty() && reader.keeps_empty_bodies {
            // Whatever the framing, since the headers may be the content.
            self.frames.push(Bytes::new());
        } else {
            reader.framer.split(inflated.clone(), &mut self.frames);
        }
        if self.frames.is_held() {
            self.held.insert(tag, Arc::new(metadata.unshared()));
            self.joined.extend(self.frames.drain().map(|frame| (index, frame)));
            return Ok(());
        }
        let overflowed = self.frames.overflowed();
        out.add(tag, &inflated, metadata.clone(), limit, &mut self.waits, |events| {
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

    /// Adds the events of the joined frames to `out`. The last message of such a frame stands for
    /// it, and the others follow that one.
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

    pub(crate) fn hold_budget(&self) -> u16 {
        self.readers.iter().map(|reader| reader.framer.hold_budget()).fold(0, u16::saturating_add)
    }

    pub(crate) fn may_block(&self) -> bool {
        self.readers.iter().any(|reader| reader.decoder.may_block())
    }

    /// Whether this message waits for the rest of its frame.
    pub(crate) fn is_holding(&self, tag: u64) -> bool {
        !self.held.is_empty() && self.held.contains_key(&tag)
    }

    /// How many messages wait for the rest of their frames.
    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }
}

impl Reader {
    fn new(Format { new_framer, decoder }: &Format, max_inflated_bytes: usize) -> Self {
        let framer = new_framer();
        Self {
            // A framer that joins chunks inflates the whole, once it has it.
            has_whole_bodies: framer.hold_budget() == 0,
            keeps_empty_bodies: decoder.keeps_empty_bodies(),
            framer,
            decoder: decoder.clone(),
            max_inflated_bytes,
        }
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
            charset = labels::charset(&labels, &*self.decoder, metadata);
        }
        if self.has_whole_bodies {
            body = without_panic(|| self.decoder.decompress(body, limit))?;
        }
        if let Some(charset) = charset.take_if(|_| self.framer.splits_text()) {
            body = charset.to_utf8(&body).map_err(DecodeError::other)?;
        }
        Ok((body, charset))
    }
}

impl Unpacked {
    /// Adds a message with the events that `decode` makes. If that fails, `body` is undecodable.
    /// `waits` counts the message's waits, and is zero again once it is added.
    fn add(
        &mut self,
        tag: u64,
        body: &Bytes,
        metadata: Arc<Metadata>,
        limit: Option<usize>,
        waits: &mut u32,
        decode: impl FnOnce(&mut Events) -> Result<(), DecodeError>,
    ) -> Result<(), Stall> {
        let (before, body_len) = (self.events.len(), body.len());
        let mut events = Events::new(&mut self.events, metadata, body_len).after_waits(*waits);
        limit.into_iter().for_each(|limit| events.limit_to(limit));
        if self.keeps_frames {
            events.keep_frames();
        }
        match without_panic(|| decode(&mut events)) {
            Ok(()) => {}
            Err(DecodeError::Wait(wait)) => {
                self.events.truncate(before);
                *waits = waits.saturating_add(1);
                return Err(Stall::Wait(wait));
            }
            // A whole body seldom fails, and a try with no limit shows whether the limit was why.
            Err(_) if limit.is_some() => {
                self.events.truncate(before);
                return Err(Stall::OverLimit);
            }
            Err(error) => events.give_up(body.clone(), error),
        }
        *waits = 0;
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
