//! How large a request may be. It has no I/O and reads no clock.

use std::time::Duration;

use tokio::time::Instant;

/// Most rate limits are for each second, so one that passes nothing for longer may find the
/// requests too large.
const PATIENCE: Duration = Duration::from_secs(1);

/// How long an accepted request shows that its size can pass. It outlasts a quota for each minute.
const PROOF_LASTS: Duration = Duration::from_secs(70);

/// Each success adds this fraction to the limit, so about one request in twelve finds it too high.
const GROWTH_DIVISOR: usize = 16;

/// A limit that halves when a request was too much for the receiver, and grows back with successes.
pub(super) struct SizeLimit {
    bytes: usize,
    /// The largest recent request that was accepted, and when one of about that size last was.
    proven: Option<(usize, Instant)>,
    accepted_at: Option<Instant>,
}

impl SizeLimit {
    pub(super) fn new() -> Self {
        Self { bytes: usize::MAX, proven: None, accepted_at: None }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn accepted(&mut self, bytes: usize, now: Instant) {
        self.bytes = self.bytes.saturating_add(self.bytes.div_ceil(GROWTH_DIVISOR));
        self.accepted_at = Some(now);
        let proven = self.proven(now);
        if bytes >= proven / 2 {
            self.proven = Some((proven.max(bytes), now));
        }
    }

    pub(super) fn too_large(&mut self, bytes: usize) {
        self.bytes = self.bytes.min(bytes.div_ceil(2));
    }

    /// A rate limit may count requests, and smaller ones would then only get less through. So the
    /// size falls only while nothing passes, and not far below one that did.
    pub(super) fn throttled(&mut self, bytes: usize, now: Instant) {
        if self.accepted_at.is_none_or(|at| at + PATIENCE <= now) {
            self.too_large(bytes.max(self.proven(now)));
        }
    }

    fn proven(&self, now: Instant) -> usize {
        self.proven.filter(|(_, at)| now < *at + PROOF_LASTS).map_or(0, |(bytes, _)| bytes)
    }
}
