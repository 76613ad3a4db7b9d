//! Tells which of the batches that a sink holds must be offered again, since an earlier one is back.

use parking_lot::Mutex;

/// The recalls on one lane, each with its number and the lowest rank that it concerns. One that a
/// later recall covers is left out, so both rise.
#[derive(Debug, Default)]
pub(crate) struct Recalls(Mutex<Vec<(u64, u64)>>);

impl Recalls {
    /// Recalls the batches of this rank or later that have been offered so far.
    pub(crate) fn add(&self, rank: u64) {
        let mut recalls = self.0.lock();
        let number = recalls.last().map_or(1, |(last, _)| last + 1);
        let kept = recalls.partition_point(|(_, earlier)| *earlier < rank);
        recalls.truncate(kept);
        recalls.push((number, rank));
    }

    /// Whether a batch is recalled that was offered when `known` recalls had been seen.
    pub(super) fn concern(&self, rank: u64, known: u64) -> bool {
        let recalls = self.0.lock();
        let unknown = recalls.get(recalls.partition_point(|(number, _)| *number <= known));
        unknown.is_some_and(|(_, lowest)| *lowest <= rank)
    }
}
