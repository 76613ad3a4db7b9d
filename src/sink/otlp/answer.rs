use std::time::Duration;

use super::response::PartialSuccess;

/// What a receiver's response says about a request, over either protocol.
///
/// The events are blamed only if the receiver says in OTLP's own terms that they are at fault. Any
/// other failure could affect every message, so it is retried, even where OTLP says to drop the
/// request.
pub(super) enum Answer {
    Accepted(PartialSuccess),
    /// OTLP itself says that the events are at fault.
    Refused(Fault, String),
    /// The request was refused with an error that any web server might give, so it may never have
    /// reached an OTLP receiver.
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
    /// The answer for a rate limit. It always has a delay, which tells the source that the events
    /// are not at fault.
    pub(super) fn throttled(reason: String, delay: Option<Duration>) -> Self {
        Self::Failed { reason, delay: delay.unwrap_or_default().max(Duration::from_millis(1)) }
    }

    pub(super) fn failed(reason: String) -> Self {
        Self::Failed { reason, delay: Duration::ZERO }
    }

    /// For a request with no events, returns why it did not reach a working receiver, if it did
    /// not. Some receivers refuse an empty request, and that also shows that they are working.
    pub(super) fn into_failure(self) -> Option<String> {
        match self {
            Self::Accepted(_) | Self::Refused(..) => None,
            Self::Doubtful(_, reason) | Self::Unknown(reason) | Self::Failed { reason, .. } => {
                Some(reason)
            }
        }
    }
}
