use std::time::Duration;

use super::response::PartialSuccess;

/// What a receiver's response says about a request, over either protocol.
///
/// Only an answer that OTLP itself gives about the events blames them. Any other failure may hit
/// every message alike, so it is tried again, even where OTLP would have the request dropped.
pub(super) enum Answer {
    Accepted(PartialSuccess),
    /// OTLP itself says that the events are at fault.
    Refused(Fault, String),
    /// Refused in words that any web server might use, so the request may never have reached OTLP.
    Doubtful(Fault, String),
    /// The receiver has no such path or method.
    Unknown(String),
    Failed {
        reason: String,
        delay: Duration,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Content,
    Size,
}

impl Answer {
    /// A rate limit says nothing about the events, and naming a delay tells the source so.
    pub(super) fn throttled(reason: String, delay: Option<Duration>) -> Self {
        Self::Failed { reason, delay: delay.unwrap_or_default().max(Duration::from_millis(1)) }
    }

    pub(super) fn failed(reason: String) -> Self {
        Self::Failed { reason, delay: Duration::ZERO }
    }

    /// For a request with no events: why it did not reach a working receiver, if it did not.
    /// Some receivers refuse such a request, which shows that they work just as well.
    pub(super) fn into_failure(self) -> Option<String> {
        match self {
            Self::Accepted(_) | Self::Refused(..) => None,
            Self::Doubtful(_, reason) | Self::Unknown(reason) | Self::Failed { reason, .. } => {
                Some(reason)
            }
        }
    }
}
