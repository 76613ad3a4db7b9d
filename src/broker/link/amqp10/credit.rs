//! A link's unsettled deliveries, and the credit that keeps them within the prefetch. It has no I/O.

use std::{collections::VecDeque, ops::RangeInclusive};

/// The credit of one link. Its counts wrap around, as AMQP 1.0's do.
#[derive(Debug)]
pub(super) struct Credit {
    pub prefetch: u16,
    /// The most that is granted at one time.
    pub max_outstanding: u32,
    /// The deliveries that have begun, counted on from the broker's first number.
    pub delivery_count: u32,
    /// What is left of the last grant.
    pub outstanding: u32,
    /// Our tag and the broker's id for each, in order.
    unsettled: VecDeque<(u64, u32)>,
    last_tag: u64,
}

impl Credit {
    pub(super) fn new(prefetch: u16, delivery_count: u32) -> Self {
        Self {
            prefetch,
            max_outstanding: u32::MAX,
            delivery_count,
            outstanding: 0,
            unsettled: VecDeque::new(),
            last_tag: 0,
        }
    }

    /// Counts a delivery at its first frame, and returns its tag.
    #[inline]
    pub(super) fn begin(&mut self, delivery_id: u32) -> u64 {
        self.delivery_count = self.delivery_count.wrapping_add(1);
        self.outstanding = self.outstanding.saturating_sub(1);
        self.last_tag += 1;
        self.unsettled.push_back((self.last_tag, delivery_id));
        self.last_tag
    }

    /// Forgets the latest delivery, which its sender gave up, and returns its id.
    pub(super) fn abort(&mut self) -> Option<u32> {
        self.last_tag -= 1;
        self.unsettled.pop_back().map(|(_, id)| id)
    }

    /// Follows the broker's delivery count, which it advances without sending when it gives up
    /// credit.
    pub(super) fn skip_to(&mut self, delivery_count: u32) {
        let skipped = delivery_count.wrapping_sub(self.delivery_count);
        if skipped <= self.outstanding {
            (self.delivery_count, self.outstanding) = (delivery_count, self.outstanding - skipped);
        }
    }

    /// Grants more credit if there is room, and returns whether the broker must be told. Credit is
    /// never taken back, since deliveries may be on their way.
    pub(super) fn top_up(&mut self) -> bool {
        let room = usize::from(self.prefetch).saturating_sub(self.unsettled.len()) as u32;
        let room = room.min(self.max_outstanding);
        let has_grown = room > self.outstanding;
        self.outstanding = self.outstanding.max(room);
        has_grown
    }

    /// Settles one delivery, and returns its id.
    pub(super) fn settle(&mut self, tag: u64) -> Option<u32> {
        let index = self.unsettled.binary_search_by_key(&tag, |(tag, _)| *tag).ok()?;
        self.unsettled.remove(index).map(|(_, id)| id)
    }

    /// Settles the next run of consecutive ids among the deliveries up to `last_tag`.
    pub(super) fn settle_run(&mut self, last_tag: u64) -> Option<RangeInclusive<u32>> {
        let (_, first) = self.unsettled.pop_front_if(|(tag, _)| *tag <= last_tag)?;
        let mut last = first;
        while let Some((_, id)) = self
            .unsettled
            .pop_front_if(|(tag, id)| *tag <= last_tag && last.checked_add(1) == Some(*id))
        {
            last = id;
        }
        Some(first..=last)
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use super::*;

    #[test]
    fn a_run_leaves_out_what_is_settled_and_breaks_where_ids_wrap() {
        let mut credit = Credit::new(10, 0);
        (0..8).for_each(|n| _ = credit.begin((u32::MAX - 1).wrapping_add(n)));
        assert_eq!(credit.settle(5), Some(2));
        let runs = Vec::from_iter(from_fn(|| credit.settle_run(7)));
        assert_eq!(runs, [u32::MAX - 1..=u32::MAX, 0..=1, 3..=4]);
        assert_eq!(credit.settle(8), Some(5));
    }

    #[test]
    fn credit_is_the_prefetch_less_the_unsettled_and_is_never_taken_back() {
        let mut credit = Credit::new(4, u32::MAX);
        assert!(credit.top_up());
        (0..3).for_each(|id| _ = credit.begin(id));
        assert_eq!((credit.top_up(), credit.outstanding, credit.delivery_count), (false, 1, 2));
        credit.settle_run(2);
        assert_eq!((credit.top_up(), credit.outstanding), (true, 3));
        credit.prefetch = 1;
        assert_eq!((credit.top_up(), credit.outstanding), (false, 3));
        credit.skip_to(5);
        assert_eq!(credit.outstanding, 0);
    }
}
