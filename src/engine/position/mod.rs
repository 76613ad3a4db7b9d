//! Tracks and stores a source's position in a RabbitMQ stream. The broker does that only for a
//! group.

mod file;
mod follower;
mod gaps;
mod identity;
mod marker;
mod range;
mod recorder;
mod watched;

pub use file::FileStore;
pub(crate) use follower::{Follower, OpenError};
pub(super) use marker::Marker;
pub(crate) use recorder::Recorder;

pub use crate::checkpoint::{Checkpoint, Claim, Position, PositionStore, SeenMessage, StreamKey};
