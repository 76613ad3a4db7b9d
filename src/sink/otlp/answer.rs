use super::response::PartialSuccess;
use crate::sink::Failure;

/// What a receiver's response says about a request, over either protocol.
///
/// The events are refused only if the status is about them. Any other failure could affect every
/// message, so it is retried, even where OTLP says to drop the request.
pub(super) enum Answer {
    Accepted(PartialSuccess),
    /// A refusal in OTLP's own terms, which no other web server would give.
    Invalid(String),
    Failed(Failure),
    /// A failure that a smaller request might not have had.
    TooMuch(Failure),
    /// The receiver has no such path or method.
    NotFound(String),
}

impl Answer {
    pub(super) fn into_result(self) -> Result<PartialSuccess, Failure> {
        match self {
            Self::Accepted(partial) => Ok(partial),
            Self::Failed(failure) | Self::TooMuch(failure) => Err(failure),
            Self::Invalid(reason) => Err(Failure::Refuse(reason)),
            Self::NotFound(reason) => Err(Failure::Retry(reason)),
        }
    }
}
