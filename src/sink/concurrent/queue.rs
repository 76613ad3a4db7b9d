//! Decides which batches share a request, and which request goes next. It has no I/O.

use std::{collections::VecDeque, num::NonZero};

use amqp_source_codecs::event::{Event, Signal};

use super::{ExportRequest, Outcome};
use crate::sink::Receipt;

/// Batches are joined up to this much memory. Encoded, that is within the 4 MiB that receivers take.
const MAX_JOINED_BYTES: usize = 2 << 20;

/// Once this much is waiting, further messages stay undecoded in the source.
const MAX_WAITING_BYTES: usize = 4 * MAX_JOINED_BYTES;

pub(super) struct RequestQueue {
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    free_slots: usize,
    are_metrics_in_flight: bool,
    /// It shrinks if the receiver finds a joined request too large.
    max_joined_bytes: usize,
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
        Self {
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            free_slots: max_in_flight.get(),
            are_metrics_in_flight: false,
            max_joined_bytes: MAX_JOINED_BYTES,
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.waiting_bytes < MAX_WAITING_BYTES
    }

    pub(super) fn push(&mut self, signal: Signal, receipt: Receipt) {
        // A retried batch is sent alone, since the source is finding out whether it is at fault.
        let (bytes, is_open) = (footprint(&receipt), receipt.attempt() == 1);
        self.waiting_bytes += bytes;
        match self.waiting.iter_mut().rfind(|waiting| waiting.signal == signal) {
            Some(last)
                if is_open && last.is_open && last.bytes + bytes <= self.max_joined_bytes =>
            {
                last.receipts.push(receipt);
                last.bytes += bytes;
            }
            _ => {
                self.waiting.push_back(Waiting { signal, receipts: vec![receipt], bytes, is_open })
            }
        }
    }

    /// The oldest request that may be sent now. The caller must later pass it to
    /// [`finish`](Self::finish).
    pub(super) fn start_next(&mut self) -> Option<ExportRequest> {
        while self.free_slots > 0 {
            let may_start = |waiting: &Waiting| {
                waiting.signal != Signal::Metrics || !self.are_metrics_in_flight
            };
            let position = self.waiting.iter().position(may_start)?;
            let Waiting { signal, mut receipts, bytes, .. } = self.waiting.remove(position)?;
            self.waiting_bytes -= bytes;
            // These batches were offered before their source knew of a failure, and would overtake
            // the failed events.
            receipts.extract_if(.., |receipt| receipt.is_stale()).for_each(Receipt::give_back);
            if !receipts.is_empty() {
                self.free_slots -= 1;
                self.are_metrics_in_flight |= signal == Signal::Metrics;
                return Some(ExportRequest { signal, receipts, rest: Vec::new() });
            }
        }
        None
    }

    pub(super) fn finish(&mut self, request: ExportRequest, outcome: Outcome) {
        let ExportRequest { signal, mut receipts, rest } = request;
        self.free_slots += 1;
        self.are_metrics_in_flight &= signal != Signal::Metrics;
        self.push_front(signal, rest);

        // A joined request is split here to find the batch at fault, since no single source can do
        // that.
        if receipts.len() > 1 && matches!(outcome, Outcome::Refused(_) | Outcome::TooLarge(_)) {
            if let Outcome::TooLarge(_) = outcome {
                let bytes: usize = receipts.iter().map(footprint).sum();
                self.max_joined_bytes = self.max_joined_bytes.min(bytes / 2);
            }
            self.push_front(signal, receipts.split_off(receipts.len() / 2));
            return self.push_front(signal, receipts);
        }
        for receipt in receipts {
            match &outcome {
                Outcome::Stored => receipt.confirm(),
                Outcome::Retry { reason, delay } => receipt.retry_after(*delay, reason),
                Outcome::Refused(reason) | Outcome::TooLarge(reason) => receipt.refuse(reason),
                Outcome::RefusedAll(reason) => receipt.refuse_all(reason),
            }
        }
    }

    fn push_front(&mut self, signal: Signal, receipts: Vec<Receipt>) {
        if !receipts.is_empty() {
            let bytes = receipts.iter().map(footprint).sum();
            self.waiting_bytes += bytes;
            self.waiting.push_front(Waiting { signal, receipts, bytes, is_open: false });
        }
    }
}

fn footprint(receipt: &Receipt) -> usize {
    receipt.events().iter().map(Event::footprint).sum()
}
