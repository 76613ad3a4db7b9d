//! Where a source has got to in a RabbitMQ stream. The broker keeps no position, so we must.

mod file;
mod recorder;

use async_trait::async_trait;
pub use file::FileStore;
use jiff::Timestamp;
pub(crate) use recorder::Recorder;
use serde::{Deserialize, Serialize};

use crate::BoxError;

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
    /// When the source began to wait at the stream's end. No message has come since.
    WaitingSince(Timestamp),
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
}
