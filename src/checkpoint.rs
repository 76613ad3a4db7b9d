//! A place in a stream. The broker finds it, the engine stores it, and a sink may commit it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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

/// A position, with what is needed to recognise the stream that it belongs to.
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

/// A message that was seen in a stream. If that offset later holds a different message, the stream
/// has been replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenMessage {
    /// The message's offset.
    pub offset: u64,
    /// The encoding that the message came in, a colon, and a hash of its body, id and timestamp.
    pub digest: String,
}
