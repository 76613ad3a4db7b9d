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

use async_trait::async_trait;
pub use file::FileStore;
pub(crate) use follower::{Follower, OpenError};
pub(super) use marker::Marker;
pub(crate) use recorder::Recorder;

use crate::BoxError;
pub use crate::checkpoint::{Checkpoint, Position, SeenMessage, StreamKey};

/// A guard, such as a lock, that keeps other readers from using a key. It is dropped after the last
/// save.
pub type Claim = Box<dyn Send>;

/// Keeps stream positions across runs. [`FileStore`] is the default.
///
/// A sink can also commit each [batch's position](crate::sink::Batch::checkpoint) with its events.
/// The store then loads that, and saves nothing.
#[async_trait]
pub trait PositionStore: Send + Sync + 'static {
    /// Returns the stored position, if there is one. It should create nothing, since it is called
    /// before the source knows whether the queue is a stream.
    async fn load(&self, key: &StreamKey) -> Result<Option<Position>, BoxError>;

    /// Called once the queue is known to be a stream. Return an error to end the run, as when
    /// another process is reading under the same key.
    async fn claim(&self, _key: &StreamKey) -> Result<Claim, BoxError> {
        Ok(Box::new(()))
    }

    /// Stores a position: a few times a second while it moves, and at the end of the run.
    async fn save(&self, key: &StreamKey, position: Position) -> Result<(), BoxError>;

    /// Loads the position, together with the message by which the source recognises the stream.
    ///
    /// Override this and `save_checkpoint` to keep that message. Without it, the source cannot tell
    /// that a stream was recreated once the new stream has grown past the position.
    async fn load_checkpoint(&self, key: &StreamKey) -> Result<Option<Checkpoint>, BoxError> {
        Ok(self.load(key).await?.map(Checkpoint::from))
    }

    /// Stores the position, together with that message. By default it stores only the position.
    async fn save_checkpoint(
        &self,
        key: &StreamKey,
        checkpoint: Checkpoint,
    ) -> Result<(), BoxError> {
        self.save(key, checkpoint.position).await
    }
}
