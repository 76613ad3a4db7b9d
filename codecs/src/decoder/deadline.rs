use std::time::Instant;

use super::{PROGRAM_TIME, PROGRAM_TIME_PER_RUN};

/// When a program must be done with a message. The clock starts at the first run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    /// The deadline for one more run.
    pub(crate) fn extend(&mut self) -> Instant {
        let deadline = self.0.unwrap_or_else(|| Instant::now() + PROGRAM_TIME);
        *self.0.insert(deadline + PROGRAM_TIME_PER_RUN)
    }
}
