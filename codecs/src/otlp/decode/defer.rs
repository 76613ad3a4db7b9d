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
    otlp::layers::{Census, census},
};

/// Once events have been read, this many requests are decoded at once, with no check before.
/// A pipeline that reads every event thus pays for a check only now and then.
const UNCHECKED_AFTER_A_READ: usize = 1024;

/// What a message has beyond this is decoded at once, where its memory is counted exactly.
const MAX_DECODED_BYTES: usize = 128 << 20;

/// The check's estimate for an ordinary request is up to this many times its size. Counting that
/// would shrink the prefetch of pipelines that never decode it.
const ORDINARY_GROWTH: usize = 32;

/// At most what an event takes beside its attributes and lists.
const DECODED_EVENT_BYTES: usize = 1024;

/// Even at six times the size, as JSON's escapes can make it, this is within any message's limit.
const MAX_REPEATED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Deferrer {
    unchecked_requests: Arc<AtomicUsize>,
}

/// A request that has passed the check.
pub(super) struct Valid {
    pub signal: Signal,
    census: Census,
    decoded_bytes: usize,
}

impl Deferrer {
    /// Checks the frame, unless its events are likely to be read.
    pub(super) fn check(&self, frame: &Bytes) -> Option<Valid> {
        let count_down = |left: usize| left.checked_sub(1);
        if self.unchecked_requests.try_update(Relaxed, Relaxed, count_down).is_ok() {
            return None;
        }
        let passes = |signal| Some((signal, check(signal, frame)?));
        let (signal, value_bytes) = Signal::ALL.into_iter().find_map(passes)?;
        let census = census(signal, frame).ok()?;
        let decoded_bytes = value_bytes + census.records * DECODED_EVENT_BYTES;
        (census.records > 0 && census.repeated_bytes <= MAX_REPEATED_BYTES).then_some(Valid {
            signal,
            census,
            decoded_bytes,
        })
    }

    /// Adds an event for each record of the frame. Returns false, and adds none, if decoding them
    /// later could take more memory than the message has left.
    pub(super) fn push(
        &self,
        frame: &Bytes,
        valid: &Valid,
        events: &mut Events,
    ) -> Result<bool, DecodeError> {
        let Valid { signal, census, decoded_bytes } = valid;
        if !events.allow_deferred(*decoded_bytes, frame.len() * ORDINARY_GROWTH, MAX_DECODED_BYTES)
        {
            return Ok(false);
        }
        events.repeat(census.repeated_bytes)?;
        let unchecked_requests = self.unchecked_requests.clone();
        let frame =
            Arc::new(CheckedFrame::new(frame.clone(), *signal, census.records, move |frame| {
                unchecked_requests.store(UNCHECKED_AFTER_A_READ, Relaxed);
                decode(frame)
            }));
        for index in 0..frame.count {
            let deferred = Deferred { frame: frame.clone(), index };
            events.push_event(Event::from_deferred(deferred, events.metadata().clone()))?;
        }
        Ok(true)
    }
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
