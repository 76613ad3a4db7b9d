//! Where a source has got to in a RabbitMQ stream. Outside a group, the broker keeps no position.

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

/// Whatever keeps other readers away from a key, such as a lock. It is dropped after the last save.
pub type Claim = Box<dyn Send>;

/// Keeps stream positions across runs. [`FileStore`] is the default.
///
/// A sink can also commit each [batch's position](crate::sink::Batch::checkpoint) with its events.
/// The store then loads that, and saves nothing.
#[async_trait]
pub trait PositionStore: Send + Sync + 'static {
    /// The stored position, if there is one. It is called before the first subscription, when
    /// the queue may yet turn out to be no stream, so it should create nothing.
    async fn load(&self, key: &StreamKey) -> Result<Option<Position>, BoxError>;

    /// Called once the queue is known to be a stream. An error, such as that another process
    /// reads under the same key, ends the run.
    async fn claim(&self, _key: &StreamKey) -> Result<Claim, BoxError> {
        Ok(Box::new(()))
    }

    /// Stores a position: a few times a second while it moves, and at the end of the run.
    async fn save(&self, key: &StreamKey, position: Position) -> Result<(), BoxError>;

    /// What the source calls to load. A store that keeps only positions cannot tell when a stream
    /// was made anew and has grown past the position; one that overrides this pair of methods can.
    async fn load_checkpoint(&self, key: &StreamKey) -> Result<Option<Checkpoint>, BoxError> {
        Ok(self.load(key).await?.map(Checkpoint::from))
    }

    /// What the source calls to save.
    async fn save_checkpoint(
        &self,
        key: &StreamKey,
        checkpoint: Checkpoint,
    ) -> Result<(), BoxError> {
        self.save(key, checkpoint.position).await
    }
}
