use std::time::Duration;

use coarsetime::Instant;
use cpu_time::ThreadTime;

use super::{PROGRAM_TIME, PROGRAM_TIME_PER_RUN};

/// Reading a thread's CPU time takes a system call, so it is done at most this often, by a coarse
/// clock that is cheap enough for every expression. Most messages are done before the first reading.
const READING_INTERVAL: coarsetime::Duration = coarsetime::Duration::from_millis(10);

/// The CPU time that a program has left for a message. A process that is frozen or starved uses none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeBudget {
    pub left: Duration,
    next_reading_at: Option<Instant>,
    reading: Option<Duration>,
}

impl TimeBudget {
    pub(crate) fn new() -> Self {
        Self { left: PROGRAM_TIME, next_reading_at: None, reading: None }
    }

    pub(crate) fn allow_another_run(&mut self) {
        self.left += PROGRAM_TIME_PER_RUN;
    }

    /// The same budget for another thread, whose time it counts from the next call on.
    pub(crate) fn handed_over(self) -> Self {
        Self { next_reading_at: Some(Instant::now_without_cache_update()), reading: None, ..self }
    }

    /// Counts the time that was used since the last call, and says whether some is left.
    pub(crate) fn has_time(&mut self) -> bool {
        let now = Instant::now_without_cache_update();
        if *self.next_reading_at.get_or_insert(now + READING_INTERVAL) <= now {
            let reading = ThreadTime::now().as_duration();
            let used = reading.saturating_sub(self.reading.unwrap_or(reading));
            let (left, next_reading_at) =
                (self.left.saturating_sub(used), Some(now + READING_INTERVAL));
            *self = Self { left, next_reading_at, reading: Some(reading) };
        }
        !self.left.is_zero()
    }
}
