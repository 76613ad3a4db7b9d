use super::response::PartialSuccess;
use crate::sink::{Failure, remote::Fault};

/// What a receiver's response says about a request, over either protocol.
pub(super) enum Answer {
    Accepted(PartialSuccess),
    /// A refusal in OTLP's own terms, which no other web server would give.
    Invalid(String),
    Failed(Fault),
    /// The receiver has no such path or method.
    NotFound(String),
}

impl Answer {
    pub(super) fn into_result(self) -> Result<PartialSuccess, Failure> {
        match self {
            Self::Accepted(partial) => Ok(partial),
            Self::Failed(fault) => Err(fault.failure),
            Self::Invalid(reason) => Err(Failure::Refuse(reason)),
            Self::NotFound(reason) => Err(Failure::Retry(reason)),
        }
    }
}
