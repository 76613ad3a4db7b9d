//! Turns verdicts into acknowledgements. It has no I/O and is told the time.

use std::{collections::VecDeque, mem, time::Duration};

use tokio::time::Instant;

use crate::broker::link::Settlement;

/// The longest that a decided delivery waits for others to share its acknowledgement.
pub(super) const SETTLE_DELAY: Duration = Duration::from_millis(20);

/// Quorum queues cap the window at 2000 whatever is asked, so a quarter is never more than this.
const MAX_THRESHOLD: usize = 500;

/// The unsettled deliveries of one connection, in the order of their tags.
#[derive(Debug)]
pub(super) struct Ledger {
    entries: VecDeque<Entry>,
    decided: usize,
    /// This many decided deliveries are settled at once.
    threshold: usize,
    deadline: Option<Instant>,
    bytes: usize,
    next_offset: Option<u64>,
}

#[derive(Debug)]
struct Entry {
    tag: u64,
    offset: u64,
    /// What still depends on the delivery. At zero it is decided.
    dependants: usize,
    rejected: bool,
    bytes: usize,
    /// The deliveries that were joined to this one, and share its fate.
    followers: Vec<u64>,
}

impl Ledger {
    pub(super) fn new(window: u16) -> Self {
        let threshold = threshold(window);
        Self {
            entries: VecDeque::new(),
            decided: 0,
            threshold,
            deadline: None,
            bytes: 0,
            next_offset: None,
        }
    }

    pub(super) fn set_window(&mut self, window: u16) {
        self.threshold = threshold(window);
    }

    /// Enters a delivery, with one dependant: whoever is making its events.
    pub(super) fn open(&mut self, tag: u64, offset: u64) {
        debug_assert!(self.entries.back().is_none_or(|last| last.tag < tag));
        self.entries.push_back(Entry {
            tag,
            offset,
            dependants: 1,
            rejected: false,
            bytes: 0,
            followers: Vec::new(),
        });
        self.next_offset = Some(offset.saturating_add(1));
    }

    /// Counts memory that is kept until the delivery is decided.
    pub(super) fn weigh(&mut self, tag: u64, bytes: usize) {
        self.entry(tag).bytes += bytes;
        self.bytes += bytes;
    }

    pub(super) fn retain(&mut self, tag: u64, dependants: usize) {
        self.entry(tag).dependants += dependants;
    }

    /// Makes the delivery end in a rejection, once nothing depends on it.
    pub(super) fn reject(&mut self, tag: u64) {
        self.entry(tag).rejected = true;
    }

    /// Hands one dependant of `follower` over to `leader`, whose fate it then shares.
    pub(super) fn follow(&mut self, follower: u64, leader: u64) {
        self.entry(leader).followers.push(follower);
    }

    pub(super) fn release(&mut self, tag: u64, dependants: usize, now: Instant) {
        let entry = self.entry(tag);
        entry.dependants -= dependants;
        if entry.dependants > 0 {
            return;
        }
        let (bytes, rejected, followers) =
            (entry.bytes, entry.rejected, mem::take(&mut entry.followers));
        self.bytes -= bytes;
        self.decided += 1;
        self.deadline.get_or_insert(now + SETTLE_DELAY);
        for follower in followers {
            self.entry(follower).rejected |= rejected;
            self.release(follower, 1, now);
        }
    }

    /// Gives `settle` what is due.
    pub(super) fn poll(&mut self, now: Instant, mut settle: impl FnMut(Settlement)) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            return self.flush(settle);
        }
        if self.decided >= self.threshold {
            self.settle_front(&mut settle);
        }
        if self.decided >= self.threshold {
            self.flush(settle);
        }
    }

    /// Gives `settle` every decided delivery.
    pub(super) fn flush(&mut self, mut settle: impl FnMut(Settlement)) {
        self.settle_front(&mut settle);
        if self.decided > 0 {
            self.entries.retain(|entry| {
                match entry {
                    Entry { dependants: 1.., .. } => return true,
                    Entry { rejected: true, .. } => settle(Settlement::Reject(entry.tag)),
                    Entry { rejected: false, .. } => settle(Settlement::Accept(entry.tag)),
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

    pub(super) fn undecided(&self) -> usize {
        self.entries.len() - self.decided
    }

    /// The memory that the undecided deliveries keep.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// On a stream, the offset before which everything is settled.
    pub(super) fn resume_offset(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.offset).or(self.next_offset)
    }

    /// A cumulative acknowledgement must name an unsettled tag, so it names the last accepted
    /// one, and comes after the rejections that it would otherwise cover.
    fn settle_front(&mut self, settle: &mut impl FnMut(Settlement)) {
        let mut last_accepted = None;
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.dependants == 0) {
            self.decided -= 1;
            if entry.rejected {
                settle(Settlement::Reject(entry.tag));
            } else {
                last_accepted = Some(entry.tag);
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
        // Tags are consecutive, unless some behind the front were settled singly.
        let guess =
            self.entries.front().and_then(|front| tag.checked_sub(front.tag)).unwrap_or(0) as usize;
        let index = match self.entries.get(guess) {
            Some(entry) if entry.tag == tag => guess,
            _ => self
                .entries
                .binary_search_by_key(&tag, |entry| entry.tag)
                .expect("only unsettled tags are named"),
        };
        &mut self.entries[index]
    }
}

fn threshold(window: u16) -> usize {
    (usize::from(window) / 4).clamp(1, MAX_THRESHOLD)
}

#[cfg(test)]
mod tests;
