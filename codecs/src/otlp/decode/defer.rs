//! Puts off decoding a binary request, for as long as nothing reads the events' fields.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;

use super::{ExportReader, check::check, no_records};
use crate::{
    decoder::{DecodeError, Events},
    event::{CheckedFrame, Deferred, Event, Signal},
    otlp::layers::census,
};

/// Once events have been read, this many requests are decoded at once, with no check before.
/// A pipeline that reads every event thus pays for a check only now and then.
const UNCHECKED_AFTER_A_READ: usize = 1024;

/// A request that may take more memory than this is decoded at once, where that memory is counted.
const MAX_DECODED_BYTES: usize = 128 << 20;

/// At most what an event takes beside its attributes and lists.
const DECODED_EVENT_BYTES: usize = 1024;

/// Even at six times the size, as JSON's escapes can make it, this is within any message's limit.
const MAX_REPEATED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Deferrer {
    unchecked_requests: Arc<AtomicUsize>,
}

impl Deferrer {
    /// The frame with its signal, if it is plainly valid and its events are unlikely to be read.
    pub(super) fn check(&self, frame: &Bytes, events: &mut Events) -> Option<CheckedFrame> {
        let count_down = |left: usize| left.checked_sub(1);
        if self.unchecked_requests.try_update(Relaxed, Relaxed, count_down).is_ok() {
            return None;
        }
        let passes = |signal| Some((signal, check(signal, frame)?));
        let (signal, value_bytes) = Signal::ALL.into_iter().find_map(passes)?;
        let census = census(signal, frame).ok()?;
        let decoded_bytes = value_bytes + census.records * DECODED_EVENT_BYTES;
        let start = events.checkpoint();
        let fits = decoded_bytes <= MAX_DECODED_BYTES && events.reserve(decoded_bytes).is_ok();
        events.roll_back(start);
        if !fits || census.records == 0 || census.repeated_bytes > MAX_REPEATED_BYTES {
            return None;
        }
        let unchecked_requests = self.unchecked_requests.clone();
        Some(CheckedFrame::new(frame.clone(), signal, census.records, move |frame| {
            unchecked_requests.store(UNCHECKED_AFTER_A_READ, Relaxed);
            decode(frame)
        }))
    }
}

/// Adds an event for each record of the frame.
pub(super) fn push(frame: CheckedFrame, events: &mut Events) -> Result<(), DecodeError> {
    let frame = Arc::new(frame);
    (0..frame.count).try_for_each(|index| {
        let deferred = Deferred { frame: frame.clone(), index };
        events.push_event(Event::from_deferred(deferred, events.metadata().clone()))
    })
}

fn decode(frame: &CheckedFrame) -> Vec<Event> {
    let mut decoded = Vec::with_capacity(frame.count);
    // The limits were applied with the check.
    let mut events = Events::new(&mut decoded, Arc::default(), usize::MAX);
    let result = ExportReader::new(frame.signal, true, &frame.bytes, &frame.bytes, &mut events)
        .read_binary();
    debug_assert!(result.is_ok() && decoded.len() == frame.count, "the check passed too much");
    // Should the check ever pass too much, the frame is kept rather than lost.
    if decoded.len() < frame.count {
        let error = result.err().unwrap_or_else(no_records);
        decoded.resize(frame.count, Event::undecodable(frame.bytes.clone(), error, Arc::default()));
    }
    decoded
}
