//! How one consumer's part of `max_in_flight_bytes` is spent. It has no I/O.
//!
//! Half is for decoded messages, and the rest for those that wait to be decoded. So a full backlog
//! never blocks decoding.

/// However many consumers there are, each may decode a message of this size without waiting.
const MIN_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    limit: usize,
    /// What is allowed beyond the limit, while failing messages fill their half of it.
    overdraft: Option<usize>,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, overdraft: None }
    }

    pub(super) fn may_read(&self, held: usize) -> bool {
        held < self.limit + self.overdraft.unwrap_or(0)
    }

    pub(super) fn may_decode(&self, decoded: usize) -> bool {
        decoded < self.half() + self.overdraft.unwrap_or(0)
    }

    /// Whether the sinks must flush, so that decoding will not have to wait for them.
    pub(super) fn needs_flush(&self, decoded: usize) -> bool {
        decoded >= self.half() / 2
    }

    /// If failing messages fill the decoded half, allows a little more, once, for later messages.
    pub(super) fn update_overdraft(&mut self, decoded: usize, is_stuck: bool) {
        let excess = decoded.checked_sub(self.half());
        self.overdraft =
            excess.and_then(|excess| self.overdraft.or(is_stuck.then_some(excess + self.margin())));
    }

    pub(super) fn is_overdrawn(&self) -> bool {
        self.overdraft.is_some()
    }

    /// What the messages of an automatic prefetch should add up to.
    pub(super) fn for_prefetch(&self) -> usize {
        self.half()
    }

    /// What a message may take when decoded, in one of `jobs` that decode at once.
    pub(super) fn for_message(&self, jobs: usize) -> usize {
        (self.half() / jobs).max(MIN_MESSAGE_BYTES)
    }

    /// The size of an overdraft, and of what a link may read beyond the prefetch.
    pub(super) fn margin(&self) -> usize {
        self.limit / 8
    }

    fn half(&self) -> usize {
        self.limit / 2
    }
}
