use std::{collections::BTreeMap, mem};

use amqp_source_codecs::event::{Event, Signal};

use crate::sink::{Batch, Receipt};

/// The events for one call of an [`Exporter`](super::Exporter), in the order that they arrived.
#[derive(Debug)]
pub struct ExportRequest {
    pub(super) signal: Signal,
    pub(super) receipts: Vec<Receipt>,
    /// What [`truncate`](Self::truncate) left for a later request.
    pub(super) rest: Vec<Receipt>,
    /// The memory that the events of both take.
    pub(super) bytes: usize,
    pub(super) is_aside: bool,
    pub(super) was_too_much: bool,
}

impl ExportRequest {
    pub(super) fn new(signal: Signal, receipts: Vec<Receipt>, bytes: usize) -> Self {
        let is_aside = receipts[0].is_aside();
        Self { signal, receipts, rest: Vec::new(), bytes, is_aside, was_too_much: false }
    }

    /// The signal of all the events.
    pub fn signal(&self) -> Signal {
        self.signal
    }

    /// The events. At first there is at least one.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.receipts.iter().flat_map(Receipt::events)
    }

    /// The same events as batches, which can go to another thread.
    pub fn batches(&self) -> Vec<Batch> {
        self.receipts.iter().map(|receipt| receipt.events().clone()).collect()
    }

    /// Keeps the first `count` events, or one if that is 0. The others go in a later request.
    pub fn truncate(&mut self, count: usize) {
        let (mut left, later) = (count.max(1), mem::take(&mut self.rest));
        for receipt in mem::take(&mut self.receipts) {
            let events = receipt.events().len();
            if events <= left {
                self.receipts.push(receipt);
            } else {
                let mut parts = receipt.split(|index, _| index < left);
                self.receipts.extend(parts.remove(&true));
                self.rest.extend(parts.remove(&false));
            }
            left = left.saturating_sub(events);
        }
        self.rest.extend(later);
    }

    /// Says that a smaller request might not have failed, as after a 413, a 429 or a timeout. Later
    /// requests are then smaller, and grow back as they succeed.
    pub fn note_too_much(&mut self) {
        self.was_too_much = true;
    }

    /// Takes out events that can never be sent, given by their index, and refuses each with its reason.
    pub fn refuse(&mut self, reasons: impl IntoIterator<Item = (usize, String)>) {
        self.settle(reasons.into_iter().map(|(index, reason)| (index, Err(reason))));
    }

    /// Takes out the events for which the destination has given an answer of their own, by their
    /// index: `Ok` if it is stored, or the reason why it is refused. The exporter's result is then for
    /// the others alone, so only those are sent again.
    pub fn settle(&mut self, answers: impl IntoIterator<Item = (usize, Result<(), String>)>) {
        let (answers, mut start) = (BTreeMap::from_iter(answers), 0);
        for receipt in mem::take(&mut self.receipts) {
            let end = start + receipt.events().len();
            if answers.range(start..end).next().is_none() {
                self.receipts.push(receipt);
            } else {
                for (answer, part) in receipt.split(|index, _| answers.get(&(start + index))) {
                    match answer {
                        Some(Ok(())) => part.confirm(),
                        Some(Err(reason)) => part.refuse_all(reason),
                        None => self.receipts.push(part),
                    }
                }
            }
            start = end;
        }
    }
}
