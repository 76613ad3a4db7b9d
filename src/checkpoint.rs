//! A place in a stream. The broker finds it, the engine stores it, and a sink may commit it.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::BoxError;

/// A guard, such as a lock, that keeps other readers from using a key. It is dropped after the last
/// save.
pub type Claim = Box<dyn Send>;

/// Keeps stream positions across runs. [`FileStore`](crate::position::FileStore) is the default.
///
/// Keep the whole [`Checkpoint`], as through serde. With only its position, the source cannot tell
/// that a stream was made anew, and would skip messages.
///
/// A sink can also commit each [batch's checkpoint](crate::sink::Batch::checkpoint) with its events.
/// The store then loads that, and saves nothing.
#[async_trait]
pub trait PositionStore: Send + Sync + 'static {
    /// Returns the stored checkpoint, if there is one. It should create nothing, since it is called
    /// before the source knows whether the queue is a stream.
    async fn load_checkpoint(&self, key: &StreamKey) -> Result<Option<Checkpoint>, BoxError>;

    /// Called once the queue is known to be a stream. Return an error to end the run, as when
    /// another process is reading under the same key.
    async fn claim(&self, _key: &StreamKey) -> Result<Claim, BoxError> {
        Ok(Box::new(()))
    }

    /// Stores a checkpoint: a few times a second while it moves, and at the end of the run.
    async fn save_checkpoint(
        &self,
        key: &StreamKey,
        checkpoint: Checkpoint,
    ) -> Result<(), BoxError>;
}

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
#[non_exhaustive]
pub enum Position {
    /// The offset of the first message that is not confirmed.
    NextOffset(u64),
    /// When the source began to wait at the stream's end. It is stored only where the broker cannot
    /// give an offset for that, as on an event hub.
    WaitingSince(Timestamp),
}

/// A position, with what is needed to recognise the stream that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Where to resume.
    #[serde(flatten)]
    pub position: Position,
    /// The latest message that came from the stream, which need not be confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<SeenMessage>,
    /// Whether a member of a group has saved it, in case its source leaves the group.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_group: bool,
}

impl From<Position> for Checkpoint {
    fn from(position: Position) -> Self {
        Self { position, last_seen: None, in_group: false }
    }
}

/// A message that was seen in a stream. If that offset later holds a different message, the stream
/// has been replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenMessage {
    /// The message's offset.
    pub offset: u64,
    /// The encoding that the message came in, a colon, and a hash of its body, id and timestamp.
    pub digest: String,
}
