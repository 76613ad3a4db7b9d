//! Decides which batches share a request, and which request goes next. It has no I/O.

use std::{collections::VecDeque, num::NonZero};

use amqp_source_codecs::event::{Event, Signal};
use tokio::time::Instant;

use super::{ExportRequest, size::SizeLimit};
use crate::sink::{Failure, Receipt, SinkError};

/// Batches are joined up to this much memory. Encoded, that is within the 4 MiB that receivers take.
const MAX_JOINED_BYTES: usize = 2 << 20;

/// Once this much is waiting, further messages stay undecoded in the source.
const MAX_WAITING_BYTES: usize = 4 * MAX_JOINED_BYTES;

pub(super) struct RequestQueue {
    in_order: Line,
    /// Batches that the source has set aside may hang, so they take no slot from the others.
    aside: Line,
    are_metrics_in_flight: bool,
    limit: SizeLimit,
}

struct Line {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    free_slots: usize,
}

struct Waiting {
    signal: Signal,
    receipts: Vec<Receipt>,
    bytes: usize,
    /// Whether more batches may join.
    is_open: bool,
}

impl RequestQueue {
    pub(super) fn new(max_in_flight: NonZero<usize>) -> Self {
        let line = || Line { waiting: VecDeque::new(), bytes: 0, free_slots: max_in_flight.get() };
        Self {
            in_order: line(),
            aside: line(),
            are_metrics_in_flight: false,
            limit: SizeLimit::new(),
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.in_order.bytes < MAX_WAITING_BYTES
    }

    pub(super) fn push(&mut self, signal: Signal, mut receipt: Receipt) {
        receipt.note_sent_as(signal);
        // A retried batch is sent alone, since the source is finding out whether it is at fault.
        let (bytes, is_open) = (footprint(receipt.events()), receipt.attempt() == 1);
        let max_bytes = MAX_JOINED_BYTES.min(self.limit.bytes());
        let line = self.line(receipt.is_aside());
        line.bytes += bytes;
        match line.waiting.iter_mut().rfind(|waiting| waiting.signal == signal) {
            Some(last) if is_open && last.is_open && last.bytes + bytes <= max_bytes => {
                last.receipts.push(receipt);
                last.bytes += bytes;
            }
            _ => {
                line.waiting.push_back(Waiting { signal, receipts: vec![receipt], bytes, is_open })
            }
        }
    }

    /// The oldest request that may be sent now. The caller must later pass it to
    /// [`finish`](Self::finish).
    pub(super) fn start_next(&mut self) -> Option<ExportRequest> {
        let in_order = self.in_order.start_next(self.are_metrics_in_flight);
        self.are_metrics_in_flight |=
            matches!(in_order, Some(Waiting { signal: Signal::Metrics, .. }));
        let Waiting { signal, receipts, bytes, .. } =
            in_order.or_else(|| self.aside.start_next(false))?;
        let mut request = ExportRequest::new(signal, receipts, bytes);
        if bytes > self.limit.bytes() {
            let sums = request.events().scan(0, |sum, event| {
                *sum += event.footprint();
                Some(*sum)
            });
            request.truncate(sums.take_while(|sum| *sum <= self.limit.bytes()).count());
        }
        Some(request)
    }

    /// Answers the request's receipts. An error ends the run.
    pub(super) fn finish(
        &mut self,
        mut request: ExportRequest,
        mut result: Result<(), Failure>,
        now: Instant,
    ) -> Result<(), SinkError> {
        if let Err(Failure::StoredExcept(refused)) = result {
            request.refuse(refused);
            result = Ok(());
        }
        let ExportRequest { signal, mut receipts, rest, bytes, is_aside, was_too_much } = request;
        self.are_metrics_in_flight &= is_aside || signal != Signal::Metrics;
        let line = self.line(is_aside);
        line.free_slots += 1;
        let bytes = bytes.saturating_sub(line.push_front(signal, rest));
        match result {
            Ok(()) => self.limit.accepted(bytes, now),
            Err(_) if !was_too_much => {}
            Err(Failure::Unavailable(..)) => self.limit.throttled(bytes, now),
            Err(_) => self.limit.too_large(bytes),
        }
        match result {
            Ok(()) | Err(Failure::StoredExcept(_)) => {
                receipts.into_iter().for_each(Receipt::confirm)
            }
            // A joined request is split here to find the batch at fault, since no single source can
            // do that.
            Err(Failure::Refuse(_)) if receipts.len() > 1 => {
                self.line(is_aside).push_front(signal, receipts.split_off(receipts.len() / 2));
                self.line(is_aside).push_front(signal, receipts);
            }
            Err(Failure::Refuse(reason)) => receipts.into_iter().for_each(|it| it.refuse(&reason)),
            Err(Failure::Retry(reason)) => receipts.into_iter().for_each(|it| it.retry(&reason)),
            Err(Failure::Unavailable(reason, wait)) => {
                receipts.into_iter().for_each(|it| it.unavailable(&reason, wait));
            }
            Err(Failure::Fatal(error)) => return Err(error),
        }
        Ok(())
    }

    fn line(&mut self, is_aside: bool) -> &mut Line {
        if is_aside { &mut self.aside } else { &mut self.in_order }
    }
}

impl Line {
    fn start_next(&mut self, holds_metrics: bool) -> Option<Waiting> {
        while self.free_slots > 0 {
            let may_start = |waiting: &Waiting| waiting.signal != Signal::Metrics || !holds_metrics;
            let mut next = self.waiting.remove(self.waiting.iter().position(may_start)?)?;
            self.bytes -= next.bytes;
            for stale in next.receipts.extract_if(.., |receipt| receipt.is_stale()) {
                next.bytes = next.bytes.saturating_sub(footprint(stale.events()));
                stale.give_back();
            }
            if !next.receipts.is_empty() {
                self.free_slots -= 1;
                return Some(next);
            }
        }
        None
    }

    /// Returns the size of the receipts' events.
    fn push_front(&mut self, signal: Signal, receipts: Vec<Receipt>) -> usize {
        let bytes = receipts.iter().map(|receipt| footprint(receipt.events())).sum();
        if !receipts.is_empty() {
            self.bytes += bytes;
            self.waiting.push_front(Waiting { signal, receipts, bytes, is_open: false });
        }
        bytes
    }
}

fn footprint(events: &[Event]) -> usize {
    events.iter().map(Event::footprint).sum()
}
