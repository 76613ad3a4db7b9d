//! Tracks the unsettled deliveries. The stream protocol has no acknowledgements, so the link itself
//! enforces the prefetch and computes how far the stream is confirmed. This has no I/O.

use std::collections::VecDeque;

use crate::broker::link::Settlement;

#[derive(Debug, Default)]
pub(super) struct Unsettled {
    /// From the oldest unsettled delivery on: its offset, and whether it is settled.
    deliveries: VecDeque<(u64, bool)>,
    /// How many deliveries came before those.
    passed: u64,
    count: usize,
    /// The last offset up to which everything is settled, if that has moved.
    confirmed: Option<u64>,
}

impl Unsettled {
    /// Returns the new delivery's tag.
    #[inline]
    pub(super) fn push(&mut self, offset: u64) -> u64 {
        self.deliveries.push_back((offset, false));
        self.count += 1;
        self.passed + self.deliveries.len() as u64
    }

    pub(super) fn settle(&mut self, settlement: Settlement) {
        let (Settlement::Accept(tag) | Settlement::Reject(tag) | Settlement::AcceptThrough(tag)) =
            settlement;
        let end = (tag.saturating_sub(self.passed) as usize).min(self.deliveries.len());
        let start = match settlement {
            Settlement::AcceptThrough(_) => 0,
            _ => end.saturating_sub(1),
        };
        for (_, is_settled) in self.deliveries.range_mut(start..end) {
            self.count -= usize::from(!*is_settled);
            *is_settled = true;
        }
        while let Some((offset, _)) = self.deliveries.pop_front_if(|(_, is_settled)| *is_settled) {
            (self.passed, self.confirmed) = (self.passed + 1, Some(offset));
        }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn has_confirmed(&self) -> bool {
        self.confirmed.is_some()
    }

    /// The last offset up to which everything is settled, if that has moved since the last call.
    pub(super) fn take_confirmed(&mut self) -> Option<u64> {
        self.confirmed.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_confirmed_offset_never_passes_an_unsettled_delivery() {
        let mut unsettled = Unsettled::default();
        assert_eq!([10, 11, 15, 16].map(|offset| unsettled.push(offset)), [1, 2, 3, 4]);
        for (settlement, count, confirmed) in [
            (Settlement::Accept(2), 3, None),
            (Settlement::Reject(1), 2, Some(11)),
            (Settlement::Accept(4), 1, None),
            (Settlement::AcceptThrough(3), 0, Some(16)),
        ] {
            unsettled.settle(settlement);
            assert_eq!((unsettled.count(), unsettled.take_confirmed()), (count, confirmed));
        }
        assert_eq!(unsettled.push(17), 5);
    }
}
