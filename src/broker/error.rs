//! A broker's errors. This is the only place that reads a broker's own words.

use std::{fmt, io};

use lapin::ErrorKind;

use crate::tls;

/// A failure in talking to a broker.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BrokerError {
    kind: BrokerErrorKind,
    cause: Option<Cause>,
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

/// The causes that a caller acts on, where the kind does not say enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// RabbitMQ lacks the queue, as opposed to an exchange or a cluster's node.
    MissingQueue,
    /// The queue is another connection's exclusive one.
    ExclusiveQueue,
    /// RabbitMQ's answer to a user who may not use the virtual host, or to one that is missing.
    NotAllowed,
    /// RabbitMQ refused a consumer's argument, and said that the queue is a classic one.
    ClassicQueue,
    /// The exchange exists, with another type than the declared one.
    OtherExchangeType,
    /// The host's own channel has closed, and only the host can open another.
    HostChannelClosed,
}

impl BrokerError {
    pub(crate) fn new(kind: BrokerErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, cause: None, message: message.to_string() }
    }

    /// The reply with which an AMQP 0-9-1 broker closed a channel or the connection.
    pub(super) fn from_reply(code: u16, reason: &str, is_rabbitmq: bool) -> Self {
        use BrokerErrorKind::{Conflict, Missing, Refused, Unavailable};
        let kind = match code {
            // RabbitMQ gives this code also for a queue that exists, on a node that is down.
            404 if !is_rabbitmq || reason.starts_with("NOT_FOUND - no ") => Missing,
            406 => Conflict,
            // Access refused, resource locked, command invalid, not allowed, not implemented.
            403 | 405 | 503 | 530 | 540 => Refused,
            _ => Unavailable,
        };
        Self::from_broker(kind, reason, code)
    }

    /// A refusal in either protocol. `code` is its reply code or its error condition.
    pub(super) fn from_broker(
        kind: BrokerErrorKind,
        reason: &str,
        code: impl fmt::Display,
    ) -> Self {
        use BrokerErrorKind::{Conflict, Missing, Refused};
        let cause = match kind {
            Missing if reason.contains("no queue '") => Some(Cause::MissingQueue),
            Refused if reason.starts_with("RESOURCE_LOCKED") => Some(Cause::ExclusiveQueue),
            Refused if reason.starts_with("NOT_ALLOWED") => Some(Cause::NotAllowed),
            Conflict if reason.contains("arg 'type'") => Some(Cause::OtherExchangeType),
            Conflict if reason.contains("rabbit_classic_queue") => Some(Cause::ClassicQueue),
            _ => None,
        };
        Self { kind, cause, message: format!("the broker says: {reason} ({code})") }
    }

    pub(super) fn from_lapin(error: &lapin::Error, is_rabbitmq: bool) -> Self {
        match error.kind() {
            ErrorKind::ProtocolError(reply) => {
                Self::from_reply(reply.get_id(), reply.get_message().as_str(), is_rabbitmq)
            }
            ErrorKind::AuthProviderError(_) => {
                Self::refused("the broker asks for more than the login")
            }
            ErrorKind::IOError(_) | ErrorKind::InvalidConnectionState(_) => {
                Self::unavailable("the connection was closed")
            }
            _ => Self::unavailable(error),
        }
    }

    pub(super) fn host_channel_closed(reason: Option<&str>) -> Self {
        let what = "the host's channel is closed";
        let message = reason.map_or(what.into(), |reason| format!("{what}: {reason}"));
        Self { kind: BrokerErrorKind::Unavailable, cause: Some(Cause::HostChannelClosed), message }
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(BrokerErrorKind::Unavailable, message)
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(BrokerErrorKind::Refused, message)
    }

    /// Says what was being done.
    pub(crate) fn during(self, action: impl fmt::Display) -> Self {
        Self { message: format!("{action}: {}", self.message), ..self }
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        self.cause
    }

    /// Whether this source can never consume again, however long it waits.
    pub(crate) fn is_final(&self) -> bool {
        self.cause == Some(Cause::HostChannelClosed)
    }

    /// Whether RabbitMQ says that the queue is missing, and not an exchange or a cluster's node.
    pub(crate) fn is_missing_queue(&self) -> bool {
        self.cause == Some(Cause::MissingQueue)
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

#[cfg(test)]
mod tests {
    use super::{BrokerErrorKind::*, Cause::*, *};

    #[test]
    fn a_reply_keeps_its_kind_and_cause_when_context_is_added() {
        for (code, reason, kind, cause) in [
            (404, "NOT_FOUND - no queue 'q' in vhost '/'", Missing, Some(MissingQueue)),
            (404, "NOT_FOUND - no exchange 'e' in vhost '/'", Missing, None),
            (404, "NOT_FOUND - home node 'n' of durable queue 'q' is down", Unavailable, None),
            (
                405,
                "RESOURCE_LOCKED - cannot obtain exclusive access",
                Refused,
                Some(ExclusiveQueue),
            ),
            (530, "NOT_ALLOWED - vhost v not found", Refused, Some(NotAllowed)),
            (403, "ACCESS_REFUSED - access to queue 'NOT_ALLOWED' refused", Refused, None),
            (406, "inequivalent arg 'type' for exchange 'e'", Conflict, Some(OtherExchangeType)),
            (406, "inequivalent arg 'durable' for exchange 'e'", Conflict, None),
            (406, "invalid arg of queue type rabbit_classic_queue", Conflict, Some(ClassicQueue)),
        ] {
            let error = BrokerError::from_reply(code, reason, true).during("no queue 'x'");
            assert_eq!((error.kind(), error.cause()), (kind, cause), "{reason}");
        }
    }
}
