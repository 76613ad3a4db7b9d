use std::{fmt, time::Duration};

use super::SinkError;

/// Why a [closure](super::from_fn) or an [`Exporter`](super::Exporter) did not store its events.
/// Any error converts to [`Retry`](Self::Retry) with `?`.
///
/// The [module's table](super) says which to use, and what the source then does.
#[derive(Debug)]
#[non_exhaustive]
pub enum Failure {
    /// The destination is down or busy, and has asked for this wait, if any. See
    /// [`Receipt::unavailable`](super::Receipt::unavailable).
    Unavailable(String, Option<Duration>),
    /// Some event can never be stored. See [`Receipt::refuse`](super::Receipt::refuse).
    Refuse(String),
    /// Either the destination or an event may be at fault. See
    /// [`Receipt::retry`](super::Receipt::retry).
    Retry(String),
    /// The events are stored, except those at these indices. Each of those is refused with its
    /// reason. See [`Receipt::confirm_except`](super::Receipt::confirm_except).
    StoredExcept(Vec<(usize, String)>),
    /// The run must end.
    Fatal(SinkError),
}

impl Failure {
    /// The failure of a request with no events, as the error of a [check](super::Sink::check).
    #[cfg(feature = "remote-sinks")]
    pub(super) fn into_error(self) -> SinkError {
        match self {
            Self::Unavailable(reason, _) | Self::Refuse(reason) | Self::Retry(reason) => {
                reason.into()
            }
            Self::StoredExcept(_) => "some events were refused".into(),
            Self::Fatal(error) => error,
        }
    }
}

impl<E: fmt::Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Retry(error.to_string())
    }
}
