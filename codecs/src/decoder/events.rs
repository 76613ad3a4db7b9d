use std::sync::{Arc, OnceLock};

use bytes::Bytes;

#[cfg(feature = "vrl")]
use super::time_budget::TimeBudget;
use super::{DecodeError, Decoder, MAX_EVENTS, raw_copies::RawCopies};
use crate::event::{Data, Event, InHeaders, Metadata, Text};

/// The most memory that the events of one message may take, however large it is.
pub const MAX_DECODED_BYTES: usize = 512 << 20;

/// Any message may take this much, and [`GROWTH`] more for each of its bytes.
const BASE_ALLOWANCE: usize = 16 << 20;

/// A field of two bytes on the wire is 72 in memory, and a short Influx line some hundreds.
const GROWTH: usize = 256;

/// Shared parts cost no memory, only output, so their allowance is this many times larger.
const REPEAT_FACTOR: usize = 8;

/// The most values that a JSON log may have and still be parsed into a tree.
pub const MAX_LOG_VALUES: usize = 2_000_000;

/// The same for all the JSON logs of one message together.
const MAX_MESSAGE_VALUES: usize = MAX_DECODED_BYTES / TREE_BYTES_PER_VALUE;

/// About what one value takes in a tree, with its name.
const TREE_BYTES_PER_VALUE: usize = 96;

/// A tree of up to this many times the size of its text does not count against the memory limit.
/// Only a host's sink keeps trees, and counting ordinary ones would shrink every pipeline's
/// batches.
const ORDINARY_TREE_GROWTH: usize = 4;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Collects the events of one message, and keeps them in proportion to its size.
#[derive(Debug)]
pub struct Events<'a> {
    events: &'a mut Vec<Event>,
    first: usize,
    metadata: Arc<Metadata>,
    metadata_bytes: usize,
    in_headers: OnceLock<Option<InHeaders>>,
    allowance: usize,
    /// The allowance is never raised past this.
    ceiling: usize,
    footprint: usize,
    /// Memory that a decoder has announced for events that it has not added yet.
    reserved: usize,
    repeated: usize,
    trees: Trees,
    #[cfg(feature = "vrl")]
    pub(crate) time_budget: TimeBudget,
    waits: u32,
}

/// The trees that the message's JSON logs would make, if a sink asked for their fields.
#[derive(Clone, Copy, Debug, Default)]
struct Trees {
    values: usize,
    /// Their memory beyond [`ORDINARY_TREE_GROWTH`].
    excess_bytes: usize,
    /// At most what the frames that were only checked take once they are decoded.
    #[cfg(feature = "otlp")]
    deferred_bytes: usize,
}

/// A state of [`Events`] to go back to.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    len: usize,
    footprint: usize,
    trees: Trees,
}

impl<'a> Events<'a> {
    /// Collects one message's events into `events`. `body_len` is its body's size after
    /// decompression.
    #[inline]
    pub fn new(events: &'a mut Vec<Event>, metadata: Arc<Metadata>, body_len: usize) -> Self {
        Self {
            first: events.len(),
            events,
            metadata_bytes: metadata.footprint(),
            metadata,
            in_headers: OnceLock::new(),
            allowance: allowance(BASE_ALLOWANCE, body_len),
            ceiling: MAX_DECODED_BYTES,
            footprint: 0,
            reserved: 0,
            repeated: 0,
            trees: Trees::default(),
            #[cfg(feature = "vrl")]
            time_budget: TimeBudget::new(),
            waits: 0,
        }
    }

    /// Lowers the memory that the message's events may take to at most `bytes`.
    #[inline]
    pub fn limit_to(&mut self, bytes: usize) {
        (self.allowance, self.ceiling) = (self.allowance.min(bytes), bytes);
    }

    /// For the caller of a decoder: notes that the message has already waited this many times.
    #[inline]
    #[must_use]
    pub fn after_waits(self, waits: u32) -> Self {
        Self { waits, ..self }
    }

    /// How many times the message has waited. A decoder whose frames can each ask for something
    /// else should give up at some count, so that one message cannot hold up its queue.
    #[inline]
    pub fn waits(&self) -> u32 {
        self.waits
    }

    /// The metadata of the message.
    #[inline]
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    /// The message's latest event.
    pub fn last(&self) -> Option<&Event> {
        self.events[self.first..].last()
    }

    /// How many events the message has so far.
    pub fn len(&self) -> usize {
        self.events.len() - self.first
    }

    /// Whether the message has no events so far.
    pub fn is_empty(&self) -> bool {
        self.events.len() == self.first
    }

    /// Adds a log, metric or trace. It fails once the message is past a limit.
    #[inline]
    pub fn push(&mut self, data: impl Into<Data>) -> Result<(), DecodeError> {
        self.push_event(Event::new(data, self.metadata.clone()))
    }

    /// Adds a part of the frame that could not be decoded.
    pub fn push_undecodable(
        &mut self,
        input: Bytes,
        error: DecodeError,
    ) -> Result<(), DecodeError> {
        self.push_event(Event::undecodable(input, error, self.metadata.clone()))
    }

    /// Announces memory that the decoder is about to take for its next event, so that a huge
    /// one is refused before it is built. Adding an event ends the reservation.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.reserved = self.reserved.saturating_add(bytes);
        within(self.footprint.saturating_add(self.reserved), self.allowance)
    }

    /// Counts bytes that events share in memory but that are written with each event, such as a
    /// resource.
    #[inline]
    pub fn repeat(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.repeated = self.repeated.saturating_add(bytes);
        within(self.repeated, self.allowance.saturating_mul(REPEAT_FACTOR))
    }

    /// Raises the limits to allow for `bytes` that the decoder decompressed from the frame.
    pub fn allow_inflated(&mut self, bytes: usize) {
        self.allowance = allowance(self.allowance, bytes).min(self.ceiling);
    }

    /// Calls `decode` with the frame as text, without a byte-order mark. If the frame is not UTF-8
    /// and `lossy` is set, the text is repaired, and the events also carry the exact frame.
    #[inline]
    pub fn with_text(
        &mut self,
        frame: Bytes,
        lossy: bool,
        decode: impl FnOnce(Text, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let (mut text, raw) = Text::repair(frame);
        if text.as_bytes().starts_with(BYTE_ORDER_MARK) {
            text = text.slice_ref(&text[BYTE_ORDER_MARK.len()..]);
        }
        let Some(raw) = raw else {
            return decode(text, self);
        };
        if !lossy {
            let offset = raw.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
            return Err(DecodeError::NotUtf8 { offset });
        }
        let before = self.checkpoint();
        decode(text, self)?;
        self.attach_raw(before, &raw);
        Ok(())
    }

    /// Runs `decoder` on `frame`; a frame that it cannot decode becomes an undecodable event.
    /// It fails only if the message is past a limit, or has to wait.
    #[inline]
    pub fn decode(&mut self, decoder: &dyn Decoder, frame: Bytes) -> Result<(), DecodeError> {
        let checkpoint = self.checkpoint();
        let result = decoder.decode(frame.clone(), self);
        match result.and_then(|()| check_signals(decoder, &self.events[checkpoint.len..])) {
            Err(error) if !error.ends_message() => {
                self.roll_back(checkpoint);
                self.push_undecodable(frame, error)
            }
            Ok(()) => {
                Event::share_frame(&mut self.events[checkpoint.len..], frame, decoder.may_redact());
                // A program reads the headers itself, and nothing may get past it.
                if decoder.may_redact() {
                    self.events[checkpoint.len..]
                        .iter_mut()
                        .for_each(Event::hide_displaced_metadata);
                } else if self.has_log_in_headers() {
                    self.add_header_fields(checkpoint)?;
                }
                Ok(())
            }
            result => result,
        }
    }

    /// Whether the message is from a producer that puts its log, or a part of it, in headers.
    #[inline]
    pub fn has_log_in_headers(&self) -> bool {
        self.in_headers().is_some()
    }

    /// If the message's body is an array of this many elements, it is one log with these fields.
    #[inline]
    pub(crate) fn element_names(&self) -> &'static [&'static str] {
        self.in_headers().map_or(&[], |producer| producer.elements)
    }

    #[inline]
    fn in_headers(&self) -> Option<&InHeaders> {
        if self.metadata.headers.is_empty() {
            return None;
        }
        self.in_headers.get_or_init(|| InHeaders::of(&self.metadata)).as_ref()
    }

    fn add_header_fields(&mut self, since: Checkpoint) -> Result<(), DecodeError> {
        let fields = self.in_headers().map(|producer| producer.fields.clone()).unwrap_or_default();
        for event in &mut self.events[since.len..] {
            event.add_fields(&fields);
            self.footprint += fields.footprint();
            within(self.footprint, self.allowance)?;
        }
        Ok(())
    }

    /// Replaces all the message's events with one that keeps its `body` beside the cause.
    pub fn give_up(&mut self, body: Bytes, error: DecodeError) {
        let event = Event::undecodable(body, error, self.metadata.clone());
        let (footprint, trees) = (event.footprint(), Trees::default());
        self.roll_back(Checkpoint { len: self.first, footprint, trees });
        self.events.push(event);
    }

    /// The present state, for a decoder that tries one reading of a frame after another.
    #[inline]
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { len: self.events.len(), footprint: self.footprint, trees: self.trees }
    }

    /// Takes back what was added since `checkpoint`.
    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.events.truncate(checkpoint.len);
        (self.footprint, self.trees, self.reserved) = (checkpoint.footprint, checkpoint.trees, 0);
    }

    /// About how many bytes of memory the message's events and metadata keep alive. That includes
    /// what a dense JSON log would take if a sink asked for its fields.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.footprint + self.metadata_bytes + self.trees.excess_bytes
    }

    /// Whether the next log, JSON text with this many values, may ever be parsed into a tree.
    #[inline]
    pub(crate) fn allow_tree(&mut self, values: usize, text_len: usize) -> bool {
        if values > MAX_LOG_VALUES || self.trees.values + values > MAX_MESSAGE_VALUES {
            return false;
        }
        self.trees.values += values;
        self.trees.excess_bytes += (values * TREE_BYTES_PER_VALUE)
            .saturating_sub(text_len.saturating_mul(ORDINARY_TREE_GROWTH));
        true
    }

    /// Whether decoding a frame may be deferred, given that it will take at most `decoded_bytes`. A
    /// message's deferred frames must together fit in its allowance and in `limit`. Any memory
    /// beyond `ordinary_bytes` counts in the footprint at once.
    #[cfg(feature = "otlp")]
    pub(crate) fn allow_deferred(
        &mut self,
        decoded_bytes: usize,
        ordinary_bytes: usize,
        limit: usize,
    ) -> bool {
        let total = self.trees.deferred_bytes + decoded_bytes;
        if total > limit.min(self.allowance.saturating_sub(self.footprint)) {
            return false;
        }
        self.trees.deferred_bytes = total;
        self.trees.excess_bytes += decoded_bytes.saturating_sub(ordinary_bytes);
        true
    }

    /// Gives the exact `frame` to the events that were added `since`.
    pub(crate) fn attach_raw(&mut self, since: Checkpoint, frame: &Bytes) {
        let mut copies = RawCopies::of(frame);
        for event in &mut self.events[since.len..] {
            copies.attach(event);
        }
    }

    /// Adds an event as it is, such as one that a transform passes on.
    #[inline]
    pub fn push_event(&mut self, event: Event) -> Result<(), DecodeError> {
        if self.events.len() - self.first == MAX_EVENTS {
            return Err(DecodeError::TooManyEvents);
        }
        (self.footprint, self.reserved) = (self.footprint + event.footprint(), 0);
        within(self.footprint, self.allowance)?;
        self.repeat(self.metadata_bytes)?;
        self.events.push(event);
        Ok(())
    }
}

#[inline]
fn check_signals(decoder: &dyn Decoder, added: &[Event]) -> Result<(), DecodeError> {
    let declared = decoder.signals();
    let is_stray =
        |event: &&Event| !declared.contains(&event.signal()) && event.decode_error().is_none();
    added.iter().find(is_stray).map_or(Ok(()), |stray| {
        let signal = stray.signal();
        Err(DecodeError::other(format!(
            "the decoder made {signal}, which its `signals` leaves out"
        )))
    })
}

#[inline]
fn allowance(base: usize, input_len: usize) -> usize {
    base.saturating_add(input_len.saturating_mul(GROWTH)).min(MAX_DECODED_BYTES)
}

#[inline]
fn within(used: usize, limit: usize) -> Result<(), DecodeError> {
    if used > limit { Err(DecodeError::TooLarge { limit }) } else { Ok(()) }
}
