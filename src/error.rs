use crate::{BoxError, BrokerError, broker::Endpoint, config::ConfigError};

/// Why a run failed. What had been confirmed is acknowledged, and the rest is still at the broker.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The broker refused the first connection, in a way that trying again cannot mend, or the
    /// host's own channel has closed.
    #[error("source `{name}`: {broker}: {error}")]
    Broker {
        /// The source.
        name: String,
        /// The broker's URL, with no login.
        broker: String,
        /// The cause.
        #[source]
        error: BrokerError,
    },
    /// A sink returned an error or panicked.
    #[error("sink `{name}` failed: {error}")]
    Sink {
        /// The sink.
        name: String,
        /// The cause.
        #[source]
        error: BoxError,
    },
    /// A decoder's [check](crate::Source::check_decoders) failed.
    #[error("source `{name}`: {error}")]
    Decoder {
        /// The source.
        name: String,
        /// The cause.
        #[source]
        error: BoxError,
    },
    /// A sink refused an event for good, and `on_refused` is `stop`.
    #[error(
        "sink `{sink}` refused an event of the message at offset {offset}, which stays in its queue: {reason}; \
         to go on, remove `on_refused: stop` or give `{name}.refused` a sink"
    )]
    Refused {
        /// The source.
        name: String,
        /// The sink.
        sink: String,
        /// The stream offset or delivery tag.
        offset: u64,
        /// The sink's reason.
        reason: String,
    },
    /// The quarantine could not be listed or replayed.
    #[error("the quarantine of source `{name}`: {error}")]
    Quarantine {
        /// The source.
        name: String,
        /// The cause.
        #[source]
        error: BoxError,
    },
    /// A stream position could not be read, locked or stored.
    #[error("source `{name}`: {error}")]
    Position {
        /// The source.
        name: String,
        /// The cause.
        #[source]
        error: BoxError,
    },
}

impl Error {
    pub(crate) fn broker(source: &str, endpoint: &Endpoint, error: BrokerError) -> Self {
        Self::Broker { name: source.into(), broker: endpoint.url.to_string(), error }
    }
}
