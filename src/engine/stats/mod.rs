//! Counts what sources and sinks do, for the [`metrics`] facade and for a [`Monitor`].

mod meters;
mod monitor;
mod sink;
mod source;
mod status;

pub use monitor::Monitor;
pub(crate) use sink::{Pause, SinkStats};
pub(crate) use source::{Phase, Share, Stats};
pub use status::{LastError, SinkStatus, Snapshot, SourceState, SourceStatus, Status};
