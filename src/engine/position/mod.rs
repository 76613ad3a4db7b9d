//! Where a source has got to in a RabbitMQ stream. Outside a group, the broker keeps no position.

mod file;
mod follower;
mod gaps;
mod identity;
mod range;
mod recorder;
mod watched;

use async_trait::async_trait;
pub use file::FileStore;
pub(crate) use follower::{Follower, OpenError};
use jiff::Timestamp;
pub(crate) use recorder::Recorder;
use serde::{Deserialize, Serialize};

use crate::BoxError;
pub use crate::broker::topology::stream_probe::SeenMessage;

/// Names one reader of one stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamKey {
    /// The source's name.
    pub source: String,
    /// The stream's virtual host.
    pub virtual_host: String,
    /// The stream's name.
    pub stream: String,
}

/// Where to resume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// The offset of the first message that is not confirmed.
    NextOffset(u64),
    /// When the source began to wait at the stream's end. It is stored only where the broker cannot
    /// give an offset for that, as on an event hub.
    WaitingSince(Timestamp),
}

/// A position, with what it takes to tell whether a stream is still the one that it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Where to resume.
    #[serde(flatten)]
    pub position: Position,
    /// The latest message that came from the stream, which need not be confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<SeenMessage>,
}

impl From<Position> for Checkpoint {
    fn from(position: Position) -> Self {
        Self { position, last_seen: None }
    }
}

/// Whatever keeps other readers away from a key, such as a lock. It is dropped after the last save.
pub type Claim = Box<dyn Send>;

/// Keeps stream positions across runs. [`FileStore`] is the default.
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
