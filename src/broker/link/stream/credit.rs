//! How many chunks the broker may send. It has no I/O.
//!
//! The broker counts chunks, which hold from one message to many thousands, so the credit follows
//! their size.

/// One chunk being read, and one on its way.
const MIN_CHUNKS: usize = 2;
const MAX_CHUNKS: usize = 1024;

/// The broker sends nothing while the credit is at most half of the initial credit, so that is 1.
pub(super) const FIRST_CREDIT: u16 = 1;

#[derive(Debug)]
pub(super) struct Credit {
    /// The bytes that may be on their way, or waiting to be read.
    budget: usize,
    /// The chunks that the broker may send, or has sent and that still wait.
    outstanding: usize,
    /// The estimated size of a chunk. It rises at once with a large chunk, and falls slowly.
    chunk_bytes: usize,
}

impl Credit {
    pub(super) fn new(budget: usize) -> Self {
        Self { budget, outstanding: FIRST_CREDIT.into(), chunk_bytes: budget / 8 }
    }

    /// A chunk of this size has left the inbox.
    pub(super) fn spend(&mut self, bytes: usize) {
        self.outstanding = self.outstanding.saturating_sub(1);
        self.chunk_bytes = bytes.max(self.chunk_bytes - self.chunk_bytes / 16);
    }

    /// The credit to grant now, if it is worth a frame.
    pub(super) fn top_up(&mut self) -> Option<u16> {
        let target = (self.budget / self.chunk_bytes.max(1)).clamp(MIN_CHUNKS, MAX_CHUNKS);
        let missing = target.saturating_sub(self.outstanding);
        (missing >= target.div_ceil(4)).then(|| {
            self.outstanding = target;
            missing as u16
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(credit: &mut Credit, chunks: usize, bytes: usize) -> usize {
        for _ in 0..chunks {
            credit.top_up();
            assert!(credit.outstanding > 0, "the broker has no credit");
            credit.spend(bytes);
        }
        credit.top_up();
        credit.outstanding
    }

    #[test]
    fn the_credit_follows_the_size_of_the_chunks() {
        let mut credit = Credit::new(1 << 20);
        assert!((75..=100).contains(&after(&mut credit, 500, 10 << 10 | 240)));
        assert!(after(&mut credit, 500, 100) > MAX_CHUNKS * 3 / 4);
        assert_eq!(after(&mut credit, 2000, 8 << 20), MIN_CHUNKS);
    }
}
