use std::{fmt, io};

use crate::tls;

/// A failure in talking to a broker.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BrokerError {
    kind: BrokerErrorKind,
    message: String,
}

/// What a [`BrokerError`] means for trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BrokerErrorKind {
    /// The broker is out of reach, or the connection ended. Another try may work.
    Unavailable,
    /// A queue or exchange does not exist, yet.
    Missing,
    /// The login, a certificate or a request was refused, or the broker cannot do what is asked.
    Refused,
    /// A request conflicts with what exists, such as a queue of another type.
    Conflict,
}

impl BrokerError {
    pub(crate) fn new(kind: BrokerErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(BrokerErrorKind::Unavailable, message)
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(BrokerErrorKind::Refused, message)
    }

    /// Says what was being done.
    pub(crate) fn during(self, action: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{action}: {}", self.message))
    }

    /// Whether RabbitMQ says that the queue is missing, and not an exchange or a cluster's node.
    pub(crate) fn is_missing_queue(&self) -> bool {
        self.kind == BrokerErrorKind::Missing && self.message.contains("no queue '")
    }

    /// What the error means for trying again.
    pub fn kind(&self) -> BrokerErrorKind {
        self.kind
    }

    /// Whether it takes a change of settings to mend this.
    pub fn is_permanent(&self) -> bool {
        matches!(self.kind, BrokerErrorKind::Refused | BrokerErrorKind::Conflict)
    }
}

impl From<io::Error> for BrokerError {
    fn from(error: io::Error) -> Self {
        match tls::refusal(&error) {
            Some(rustls::Error::InvalidMessage(_)) => {
                Self::refused("TLS failed: the port does not speak TLS")
            }
            Some(
                refusal
                @ rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer),
            ) => Self::refused(format_args!(
                "TLS failed: {refusal}; name the CA in `ca_file` or `--ca-file`"
            )),
            Some(refusal) => Self::refused(format_args!("TLS failed: {refusal}")),
            None => Self::unavailable(error),
        }
    }
}
