//! What a broker says about a queue.

use super::dialect::Dialect;

/// What a queue has turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueKind {
    Classic,
    Stream,
    Quorum,
    /// The broker has not told, so it may be a quorum queue.
    Unknown,
}

impl QueueKind {
    /// Whether the queue may drop a message after some deliveries.
    pub(crate) fn may_be_quorum(self) -> bool {
        matches!(self, Self::Quorum | Self::Unknown)
    }
}

/// After how many deliveries the broker drops a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeliveryLimit {
    /// The queue's own limit, if the broker tells.
    pub declared: Option<u64>,
    /// The broker's limit for a queue that has none of its own.
    pub default: u64,
}

/// What a broker has said about a queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FoundQueue {
    pub kind: QueueKind,
    pub delivery_limit: DeliveryLimit,
}

impl FoundQueue {
    /// A queue of which only the kind is known.
    pub(crate) fn of_kind(kind: QueueKind, dialect: &Dialect) -> Self {
        Self {
            kind,
            delivery_limit: DeliveryLimit { declared: None, default: dialect.delivery_limit },
        }
    }
}
