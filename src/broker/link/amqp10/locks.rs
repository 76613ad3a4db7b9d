//! Tracks the locks that Azure Service Bus puts on unsettled messages. It has no I/O and reads no
//! clock.
//!
//! A lock's time starts at the delivery, whether or not the message has been processed. Each expiry
//! counts against the delivery limit, so without renewals a sink's outage would dead-letter good
//! messages.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use amqp_source_codecs::event::{Metadata, Timestamp, Value};
use tokio::time::Instant;

/// From the shortest lock duration of Service Bus to its default. A longer lock is renewed as often
/// as the default, so that a slow local clock cannot let it expire.
const DURATIONS: RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(60);

pub(super) type Token = [u8; 16];

pub(super) struct Locks {
    /// By delivery id.
    held: BTreeMap<u32, Lock>,
    duration: Duration,
    has_settled_since_renewal: bool,
}

struct Lock {
    token: Token,
    renewed_at: Instant,
    /// Whether we have sent an outcome, which the broker has yet to confirm.
    has_outcome: bool,
}

impl Locks {
    pub(super) fn new() -> Self {
        Self {
            held: BTreeMap::new(),
            duration: *DURATIONS.start(),
            has_settled_since_renewal: false,
        }
    }

    /// The delivery tag is the token as a .NET GUID, whose first three fields are little-endian.
    pub(super) fn add(&mut self, id: u32, mut tag: Token, now: Instant) {
        [0..4, 4..6, 6..8].into_iter().for_each(|field| tag[field].reverse());
        self.held.insert(id, Lock { token: tag, renewed_at: now, has_outcome: false });
    }

    /// Learns how long locks last from a message that has just arrived.
    pub(super) fn observe(&mut self, message: &Metadata, now: Timestamp) {
        let annotations = message.properties.get("message_annotations").and_then(Value::as_object);
        if let Some(Value::Timestamp(end)) =
            annotations.and_then(|all| all.get("x-opt-locked-until"))
        {
            let left = Duration::try_from(end.duration_since(now)).unwrap_or_default();
            self.duration = left.clamp(*DURATIONS.start(), *DURATIONS.end());
        }
    }

    pub(super) fn note_outcome(&mut self, ids: RangeInclusive<u32>) {
        self.held.range_mut(ids).for_each(|(_, lock)| lock.has_outcome = true);
        self.has_settled_since_renewal = true;
    }

    /// Forgets what the broker has settled. The range may wrap around.
    pub(super) fn remove(&mut self, ids: RangeInclusive<u32>) {
        let (first, last) = ids.into_inner();
        if first == last {
            self.held.remove(&first);
        } else {
            self.held.retain(|id, _| id.wrapping_sub(first) > last.wrapping_sub(first));
        }
    }

    pub(super) fn awaits_confirmation(&self) -> bool {
        self.held.values().any(|lock| lock.has_outcome)
    }

    pub(super) fn has_due(&self, now: Instant) -> bool {
        self.held.values().any(|lock| lock.is_due(self.duration, now))
    }

    /// Up to `limit` tokens to renew now.
    pub(super) fn take_due(&mut self, limit: usize, now: Instant) -> Vec<Token> {
        self.has_settled_since_renewal = false;
        let due = self.held.values_mut().filter(|lock| lock.is_due(self.duration, now));
        let renew = |lock: &mut Lock| {
            lock.renewed_at = now;
            lock.token
        };
        due.take(limit).map(renew).collect()
    }

    /// Whether a renewal may have failed only because one of its messages was settled meanwhile.
    pub(super) fn has_settled_since_renewal(&self) -> bool {
        self.has_settled_since_renewal
    }

    /// Makes every lock due, after a renewal has failed.
    pub(super) fn renew_again(&mut self) {
        for lock in self.held.values_mut() {
            lock.renewed_at = lock.renewed_at.checked_sub(self.duration).unwrap_or(lock.renewed_at);
        }
    }
}

impl Lock {
    /// A lock is due after a third of its duration, which leaves time to retry a failed renewal.
    fn is_due(&self, duration: Duration, now: Instant) -> bool {
        !self.has_outcome && self.renewed_at + duration / 3 <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_locks_with_no_outcome_are_renewed() {
        let (mut locks, start) = (Locks::new(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        for (id, byte) in [(u32::MAX, 1), (0, 2), (1, 3), (2, 4)] {
            locks.add(id, [byte; 16], start);
        }
        assert!(!locks.has_due(after(1)));
        locks.note_outcome(1..=1);
        locks.remove(RangeInclusive::new(u32::MAX, 0));
        assert_eq!(locks.take_due(10, after(2)), [[4; 16]]);
        assert!(!locks.has_due(after(3)) && locks.awaits_confirmation());
        locks.remove(1..=1);
        locks.renew_again();
        assert!(locks.has_due(after(3)) && !locks.awaits_confirmation());
    }
}
