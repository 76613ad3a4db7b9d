//! Counts what sources and sinks do, for the [`metrics`] facade and for a [`Monitor`].

mod meters;
mod monitor;
mod sink;
mod source;
mod status;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use monitor::Monitor;
pub(crate) use sink::{Pause, SinkStats};
pub(crate) use source::{Phase, Share, Stats};
pub use status::{LastError, SinkStatus, Snapshot, SourceState, SourceStatus, Status};

/// A panic cannot leave these numbers in a state that is unsafe to read.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
