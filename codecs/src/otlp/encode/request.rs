//! Fills one export request.

use std::{borrow::Cow, iter::Peekable, mem, ops::Range, sync::Arc};

use prost::Message;

use super::{
    EncodedRequest, Inexpressible, RecordOptions,
    added::Added,
    logs::{self, Logs},
    metrics::Metrics,
    plain_logs::PlainLogs,
    room::{LeftOut, Room},
    traces::Spans,
};
use crate::{
    event::{CheckedFrame, Data, Deferred, Event, Signal},
    otlp::layers,
};

/// Requests join by concatenation, so the records so far are written out once they are this large.
/// As prost's types they take several times the memory, and would fall out of the cache.
const DRAFT_BYTES: usize = 128 << 10;

/// The signal under which OTLP carries `event`. It differs from the event's own only for a gauge
/// whose value is text, which becomes a log record.
pub fn signal_of(event: &Event) -> Signal {
    match event.signal() {
        Signal::Metrics if event.as_deferred().is_some() => Signal::Metrics,
        Signal::Metrics if event.as_metric().is_some_and(logs::is_text_reading) => Signal::Logs,
        signal => signal,
    }
}

/// Writes the first of `events` as a request of at most `max_bytes`, unless one event is larger.
/// They must all have the same [signal](signal_of).
pub fn encode_request<'a>(
    events: impl IntoIterator<Item = &'a Event>,
    options: &RecordOptions,
    max_bytes: usize,
) -> EncodedRequest {
    let mut builder = Builder {
        added: Added::new(options),
        room: Room::new(max_bytes),
        plain_logs: PlainLogs::default(),
        draft: Draft::default(),
        drafted_from: 0,
        parts: Vec::new(),
        request: EncodedRequest::default(),
    };
    let mut events = events.into_iter().peekable();
    while let Some(event) = events.next() {
        let has_room = match event.as_deferred().filter(|_| options.leaves_otlp_unchanged()) {
            Some(first) => builder.add_unchanged(&first.frame, run_of(first, &mut events)),
            None => builder.add(event),
        };
        if !has_room {
            break;
        }
    }
    builder.write_draft();
    builder.request.body = builder.parts.concat();
    builder.plain_logs.write(&mut builder.request.body);
    builder.request
}

/// Takes the events that follow `first` in its frame, and returns the places of all.
fn run_of<'a>(
    first: &Deferred,
    events: &mut Peekable<impl Iterator<Item = &'a Event>>,
) -> Range<usize> {
    let is_at = |event: &Event, index| {
        let deferred = event.as_deferred();
        deferred.is_some_and(|next| Arc::ptr_eq(&next.frame, &first.frame) && next.index == index)
    };
    let mut end = first.index + 1;
    while events.next_if(|event| is_at(event, end)).is_some() {
        end += 1;
    }
    first.index..end
}

struct Builder<'a> {
    added: Added<'a>,
    room: Room,
    plain_logs: PlainLogs,
    draft: Draft,
    /// How much room was used when the draft was begun.
    drafted_from: usize,
    /// Requests that are joined at the end, when the size of the whole is known.
    parts: Vec<Cow<'a, [u8]>>,
    request: EncodedRequest,
}

/// Records that are not written yet. Only one signal has any.
#[derive(Default)]
struct Draft {
    logs: Logs,
    metrics: Metrics,
    spans: Spans,
}

impl<'a> Builder<'a> {
    /// Returns whether there was room.
    fn add(&mut self, event: &Event) -> bool {
        let Self { added, room, plain_logs, draft, request, .. } = self;
        let reading = event.as_metric().and_then(logs::from_text_reading);
        let result = match reading.as_ref().unwrap_or(event.data()) {
            Data::Log(log) => match event.otlp_time() {
                Some(source) => draft.logs.add(event, log, source, added, room),
                None => plain_logs.add(event, log, added, room),
            },
            Data::Metric(metric) => draft.metrics.add(event, metric, added, room),
            Data::Trace(trace) => draft.spans.add(event, trace, added, room),
        };
        match result {
            Ok(()) => room.is_empty = false,
            Err(LeftOut::Inexpressible(reason)) => {
                request.inexpressible.push((request.taken, reason))
            }
            Err(LeftOut::NoRoom) => return false,
        }
        request.taken += 1;
        // Each draft repeats the resources, so large ones are not left to outweigh the records.
        let shared =
            draft.logs.shared_bytes() + draft.metrics.shared_bytes() + draft.spans.shared_bytes();
        if room.used() - self.drafted_from >= DRAFT_BYTES.max(2 * shared) {
            self.write_draft();
        }
        true
    }

    /// Copies these records of a request as it came. Returns whether there was room for all.
    fn add_unchanged(&mut self, frame: &'a CheckedFrame, run: Range<usize>) -> bool {
        self.write_draft();
        let mut part = run.clone();
        let bytes = loop {
            let Some(bytes) = records(frame, part.clone()) else {
                let places = self.request.taken..self.request.taken + run.len();
                self.request.taken = places.end;
                self.request.inexpressible.extend(places.map(|at| (at, Inexpressible::Malformed)));
                return true;
            };
            // A request is cut only if it is too large to go by itself.
            if self.room.fits(bytes.len()) || !self.room.is_empty || part.len() == 1 {
                break bytes;
            }
            part.end = part.start + part.len() / 2;
        };
        if self.room.take(bytes.len()).is_err() {
            return false;
        }
        (self.room.is_empty, self.drafted_from) = (false, self.room.used());
        self.parts.push(bytes);
        self.request.taken += part.len();
        part == run
    }

    fn write_draft(&mut self) {
        if mem::replace(&mut self.drafted_from, self.room.used()) == self.room.used() {
            return;
        }
        let (Draft { logs, metrics, spans }, mut part) = (mem::take(&mut self.draft), Vec::new());
        logs.into_request().encode_raw(&mut part);
        metrics.into_request().encode_raw(&mut part);
        spans.into_request().encode_raw(&mut part);
        self.parts.push(part.into());
    }
}

fn records(frame: &CheckedFrame, wanted: Range<usize>) -> Option<Cow<'_, [u8]>> {
    if wanted.len() == frame.count {
        return Some(Cow::Borrowed(&frame.bytes));
    }
    layers::select(frame.signal, &frame.bytes, wanted).ok().map(Cow::Owned)
}
