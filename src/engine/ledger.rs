//! Turns the sinks' answers into acknowledgements. It has no I/O and reads no clock.
//!
//! A delivery is decided once nothing depends on it any more. It is settled once its
//! acknowledgement or rejection has been passed to the link.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Downstream,
    quarantine::{Blame, Owed, Undelivered},
};
use crate::{
    broker::link::{Delivery, Settlement},
    process::Message,
    sink::Origin,
};

/// The longest that a decided delivery waits, so that one acknowledgement can cover several.
pub(super) const SETTLE_DELAY: Duration = Duration::from_millis(20);

/// Quorum queues cap the prefetch at 2000, so the threshold never exceeds a quarter of that.
const MAX_THRESHOLD: usize = 500;

/// The unsettled deliveries of one connection, in the order of their tags.
#[derive(Debug)]
pub(super) struct Ledger {
    entries: VecDeque<Entry>,
    decided: usize,
    /// Once this many deliveries are decided, they are settled without further delay.
    threshold: usize,
    deadline: Option<Instant>,
    bytes: usize,
    next_offset: Option<u64>,
    /// The deliveries that wait only for their copies in the quarantine.
    to_quarantine: Vec<Undelivered>,
    /// How many unsettled deliveries arrived close to their delivery limit.
    near_limit: usize,
    has_settled: bool,
    /// Deliveries up to this tag went to an earlier consumer, and do not count against the prefetch.
    last_tag_of_old_consumer: u64,
}

#[derive(Debug)]
struct Entry {
    tag: u64,
    offset: u64,
    /// The message, from its decoding for as long as it may have to go to the quarantine.
    delivery: Option<Delivery>,
    /// How many things still depend on the delivery, such as its unconfirmed events. At zero it is
    /// decided.
    dependants: usize,
    fate: Fate,
    bytes: usize,
    /// How many events it was decoded to, unless it is one of several that make a frame.
    events: Option<u32>,
    owed: Option<Box<Owed>>,
    /// The deliveries that were joined into one frame with this one, and are settled the same way.
    followers: Vec<u64>,
}

/// What becomes of a delivery once nothing depends on it.
#[derive(Clone, Debug)]
pub(super) enum Fate {
    Accept,
    Reject,
    Quarantine(Arc<Blame>),
}

impl Ledger {
    pub(super) fn new(window: u16) -> Self {
        Self {
            entries: VecDeque::new(),
            decided: 0,
            threshold: threshold(window),
            deadline: None,
            bytes: 0,
            next_offset: None,
            to_quarantine: Vec::new(),
            near_limit: 0,
            has_settled: false,
            last_tag_of_old_consumer: 0,
        }
    }

    pub(super) fn set_window(&mut self, window: u16, is_new_consumer: bool) {
        self.threshold = threshold(window);
        if is_new_consumer && let Some(last) = self.entries.back() {
            self.last_tag_of_old_consumer = last.tag;
        }
    }

    /// Records a delivery. It starts with one dependant, which stands for the work of decoding it.
    pub(super) fn open(&mut self, delivery: &Delivery) {
        let (tag, offset) = (delivery.tag, delivery.metadata.offset);
        debug_assert!(self.entries.back().is_none_or(|last| last.tag < tag));
        self.entries.push_back(Entry {
            tag,
            offset,
            delivery: None,
            dependants: 1,
            fate: Fate::Accept,
            bytes: 0,
            events: None,
            owed: None,
            followers: Vec::new(),
        });
        self.next_offset = Some(offset.saturating_add(1));
    }

    /// Records a delivery that goes straight to the quarantine, before the broker drops it.
    pub(super) fn open_near_limit(&mut self, delivery: Delivery, blame: Blame, now: Instant) {
        let (tag, size) = (delivery.tag, delivery.size);
        self.near_limit += 1;
        self.open(&delivery);
        self.hold(delivery);
        self.add_bytes(tag, size);
        self.set_fate(tag, Fate::Quarantine(blame.into()));
        self.release(tag, 1, now);
    }

    pub(super) fn has_near_limit(&self) -> bool {
        self.near_limit > 0
    }

    /// Keeps the message until its delivery is decided.
    pub(super) fn hold(&mut self, delivery: Delivery) {
        let entry = self.entry(delivery.tag);
        entry.delivery = Some(delivery);
    }

    /// Gives back a message that is to be decoded again.
    pub(super) fn take_back(&mut self, tag: u64) -> Option<Delivery> {
        self.entry(tag).delivery.take()
    }

    /// Counts memory that is kept until the delivery is decided.
    pub(super) fn add_bytes(&mut self, tag: u64, bytes: usize) {
        self.entry(tag).bytes += bytes;
        self.bytes += bytes;
    }

    /// Notes what a delivery was decoded to. Its followers wait for it, and share its fate.
    pub(super) fn note_decoded(&mut self, Message { tag, events, bytes, followers }: &Message) {
        self.add_bytes(*tag, *bytes);
        followers.iter().for_each(|follower| self.settle_with(*follower, *tag));
        self.entry(*tag).events = followers.is_empty().then_some(*events as u32);
    }

    /// Notes that `sink` will not store this event, in case the delivery goes to the quarantine.
    pub(super) fn owe(
        &mut self,
        Origin { tag, id, .. }: Origin,
        sink: &str,
        downstream: &Downstream,
    ) {
        let Entry { events: Some(events), owed, .. } = self.entry(tag) else { return };
        let owed = owed.get_or_insert_with(|| {
            let sinks = downstream.sink_names().map(|sink| (sink.into(), Default::default()));
            Box::new(Owed { events: *events, sinks: sinks.collect() })
        });
        owed.sinks.entry(sink.into()).or_default().insert(id);
    }

    pub(super) fn retain(&mut self, tag: u64, dependants: usize) {
        self.entry(tag).dependants += dependants;
    }

    /// Sets the delivery's fate. A delivery that is marked for the quarantine stays so, since that
    /// loses nothing.
    pub(super) fn set_fate(&mut self, tag: u64, fate: Fate) {
        let entry = self.entry(tag);
        if !matches!(entry.fate, Fate::Quarantine(_)) && !matches!(fate, Fate::Accept) {
            entry.fate = fate;
        }
    }

    /// Makes `follower` wait for `leader` in place of one of its dependants, and share its fate.
    pub(super) fn settle_with(&mut self, follower: u64, leader: u64) {
        self.entry(leader).followers.push(follower);
    }

    pub(super) fn release(&mut self, tag: u64, dependants: usize, now: Instant) {
        let entry = self.entry(tag);
        entry.dependants -= dependants;
        if entry.dependants > 0 {
            return;
        }
        let (delivery, fate, bytes) = (entry.delivery.take(), entry.fate.clone(), entry.bytes);
        for follower in mem::take(&mut entry.followers) {
            self.set_fate(follower, fate.clone());
            self.release(follower, 1, now);
        }
        if let (Some(delivery), Fate::Quarantine(blame)) = (delivery, fate) {
            self.entry(tag).dependants = 1;
            let owed = self.entry(tag).owed.take().map(|owed| *owed);
            return self.to_quarantine.push(Undelivered { delivery, blame, owed });
        }
        self.bytes -= bytes;
        self.decided += 1;
        self.deadline.get_or_insert(now + SETTLE_DELAY);
    }

    /// Takes the deliveries that need a copy. Each stays undecided until [`Self::quarantined`].
    pub(super) fn take_to_quarantine(&mut self) -> Option<Vec<Undelivered>> {
        (!self.to_quarantine.is_empty()).then(|| mem::take(&mut self.to_quarantine))
    }

    /// Notes that the copies of these deliveries are in the quarantine.
    pub(super) fn quarantined(&mut self, tags: &[u64], now: Instant) {
        for &tag in tags {
            self.entry(tag).fate = Fate::Accept;
            self.release(tag, 1, now);
        }
    }

    /// Calls `settle` for the settlements that are due. Returns how many deliveries that settled,
    /// apart from those near their limit, which reach no sink.
    pub(super) fn poll(&mut self, now: Instant, mut settle: impl FnMut(Settlement)) -> usize {
        let before = self.entries.len();
        if self.decided >= self.threshold {
            self.settle_front(&mut settle);
        }
        if self.decided >= self.threshold || self.deadline.is_some_and(|at| at <= now) {
            self.flush(settle);
        }
        let settled = before - self.entries.len();
        let near_limit = settled.min(self.near_limit);
        self.near_limit -= near_limit;
        self.has_settled |= settled > 0;
        settled - near_limit
    }

    pub(super) fn has_settled(&self) -> bool {
        self.has_settled
    }

    /// Calls `settle` for every decided delivery, whether or not it is due.
    pub(super) fn flush(&mut self, mut settle: impl FnMut(Settlement)) {
        self.settle_front(&mut settle);
        if self.decided > 0 {
            self.entries.retain(|entry| {
                match entry {
                    Entry { dependants: 1.., .. } => return true,
                    Entry { fate: Fate::Accept, .. } => settle(Settlement::Accept(entry.tag)),
                    _ => settle(Settlement::Reject(entry.tag)),
                }
                false
            });
            (self.decided, self.deadline) = (0, None);
        }
    }

    /// When [`poll`](Self::poll) next has work, if nothing else happens.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn unsettled(&self) -> usize {
        self.entries.len()
    }

    /// Whether the present consumer has as many unsettled deliveries as `prefetch` allows.
    pub(super) fn fills(&self, prefetch: u16) -> bool {
        let old = self.entries.partition_point(|entry| entry.tag <= self.last_tag_of_old_consumer);
        self.entries.len() - old >= prefetch.into()
    }

    pub(super) fn undecided(&self) -> usize {
        self.entries.len() - self.decided
    }

    /// The memory that the undecided deliveries keep, once they are decoded.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// On a stream, the offset before which everything is settled.
    pub(super) fn resume_offset(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.offset).or(self.next_offset)
    }

    /// What the resume offset will be once the events in `confirming` are confirmed. `confirming`
    /// counts them for each delivery.
    pub(super) fn resume_offset_after(&self, confirming: impl Fn(u64) -> usize) -> Option<u64> {
        let stays = |entry: &&Entry| {
            entry.dependants > confirming(entry.tag) || matches!(entry.fate, Fate::Quarantine(_))
        };
        self.entries.iter().find(stays).map(|entry| entry.offset).or(self.next_offset)
    }

    /// Settles the decided deliveries at the front. A cumulative acknowledgement must name an
    /// unsettled tag, so it names the last accepted delivery. Rejections are sent first, since it
    /// would otherwise acknowledge those deliveries too.
    fn settle_front(&mut self, settle: &mut impl FnMut(Settlement)) {
        let mut last_accepted = None;
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.dependants == 0) {
            self.decided -= 1;
            match entry.fate {
                Fate::Accept => last_accepted = Some(entry.tag),
                _ => settle(Settlement::Reject(entry.tag)),
            }
        }
        if let Some(tag) = last_accepted {
            settle(Settlement::AcceptThrough(tag));
        }
        if self.decided == 0 {
            self.deadline = None;
        }
    }

    fn entry(&mut self, tag: u64) -> &mut Entry {
        let index = self.index_of(tag);
        &mut self.entries[index]
    }

    fn index_of(&self, tag: u64) -> usize {
        // Tags are consecutive, unless some behind the front were settled singly.
        let guess =
            self.entries.front().and_then(|front| tag.checked_sub(front.tag)).unwrap_or(0) as usize;
        match self.entries.get(guess) {
            Some(entry) if entry.tag == tag => guess,
            _ => self
                .entries
                .binary_search_by_key(&tag, |entry| entry.tag)
                .expect("only unsettled tags are named"),
        }
    }
}

fn threshold(window: u16) -> usize {
    (usize::from(window) / 4).clamp(1, MAX_THRESHOLD)
}

#[cfg(test)]
mod tests;
