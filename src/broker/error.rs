//! A broker's errors. This is the only module that interprets the text of a broker's replies.

use std::{fmt, io};

use lapin::ErrorKind;

use super::QueueKind;
use crate::{BoxError, tls};

/// The texts with which RabbitMQ and LavinMQ (first) and Qpid Broker-J (second) refuse a consumer
/// because another one is exclusive. The reply code alone would mean a missing permission.
const IN_EXCLUSIVE_USE: [&str; 2] = ["in exclusive use", "as it already has a"];

/// The texts with which RabbitMQ, LavinMQ and Qpid Broker-J report a missing queue.
const NO_QUEUE: [&str; 3] = ["no queue '", "Queue '", "Queue: '"];

/// A failure in talking to a broker.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BrokerError {
    kind: BrokerErrorKind,
    cause: Option<Cause>,
    #[cfg_attr(not(feature = "amqp10"), allow(dead_code, reason = "only AMQP 1.0 redirects"))]
    redirect: Option<Box<Redirect>>,
    message: String,
    source: Option<BoxError>,
}

/// Where an AMQP 1.0 broker sends a client.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "amqp10"), allow(dead_code, reason = "only AMQP 1.0 redirects"))]
pub(super) struct Redirect {
    pub host: String,
    pub port: Option<u16>,
    /// The virtual host to ask for there.
    pub hostname: Option<String>,
    /// The node's address there.
    pub address: Option<String>,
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
    /// Another client has exclusive use of the queue or subscription, for now.
    InUse,
}

/// The causes that a caller acts on, where the kind does not say enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// It came while logging in.
    Login,
    /// The broker lacks the queue, as opposed to an exchange or a cluster's node.
    MissingQueue,
    /// The queue is another connection's exclusive one.
    ExclusiveQueue,
    /// RabbitMQ's answer to a user who may not use the virtual host, or to one that is missing.
    NotAllowed,
    /// RabbitMQ refused a stream's consumer argument. The reason ends with the queue's kind, which
    /// is cut off after a long name.
    NoStream(QueueKind),
    /// RabbitMQ refused a `basic.get`, since the queue is a stream.
    GetFromStream,
    /// The stream exists, but this node has no running replica of it.
    NoReplica,
    /// The stream has no offset stored under this name.
    #[cfg(feature = "amqp10")]
    NoStoredOffset,
    /// The exchange exists, with another type than the declared one.
    OtherExchangeType,
    /// The host's own channel has closed, and only the host can open another.
    HostChannelClosed,
}

impl BrokerError {
    pub(crate) fn new(kind: BrokerErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, cause: None, redirect: None, message: message.to_string(), source: None }
    }

    /// An outage with this cause.
    pub(super) fn caused_by(source: BoxError) -> Self {
        Self { message: source.to_string(), source: Some(source), ..Self::unavailable("") }
    }

    /// Marks a refusal that came in answer to a login.
    pub(super) fn at_login(self) -> Self {
        Self { cause: self.cause.or(Some(Cause::Login)), ..self }
    }

    /// The reply with which an AMQP 0-9-1 broker closed a channel or the connection.
    pub(super) fn from_reply(code: u16, reason: &str, is_rabbitmq: bool) -> Self {
        use BrokerErrorKind::{Conflict, InUse, Missing, Refused, Unavailable};
        let kind = match code {
            // RabbitMQ gives this code also for a queue that exists, on a node that is down.
            404 if !is_rabbitmq || reason.starts_with("NOT_FOUND - no ") => Missing,
            406 => Conflict,
            403 if IN_EXCLUSIVE_USE.iter().any(|words| reason.contains(words)) => InUse,
            405 if reason.starts_with("RESOURCE_LOCKED") => InUse,
            // Access refused, resource locked, command invalid, not allowed, not implemented.
            403 | 405 | 503 | 530 | 540 => Refused,
            // Qpid's own codes for an invalid argument.
            409 | 542 => Refused,
            // RabbitMQ calls it an internal error when it denies a deprecated feature.
            541 if reason.contains("is deprecated") => Refused,
            _ => Unavailable,
        };
        Self::from_broker(kind, reason, code)
    }

    /// The error with which an AMQP 1.0 broker ended a link, a session or the connection.
    #[cfg(feature = "amqp10")]
    pub(super) fn from_condition(condition: &str, reason: &str) -> Self {
        use BrokerErrorKind::{Conflict, InUse, Missing, Refused, Unavailable};
        let kind = match condition.strip_prefix("amqp:").unwrap_or_default() {
            "not-found" | "resource-deleted" => Missing,
            "precondition-failed" => Conflict,
            // Artemis was asked for a queue where it has a topic, or the other way round.
            _ if reason.contains("is not configured for") => Conflict,
            "resource-locked" => InUse,
            _ if reason.contains("Maximum Consumer Limit") => InUse,
            "unauthorized-access" | "not-allowed" | "not-implemented" | "invalid-field" => Refused,
            _ => Unavailable,
        };
        Self::from_broker(kind, reason, condition)
    }

    /// Whether this came from [`Self::from_condition`] with that condition.
    #[cfg(feature = "amqp10")]
    pub(super) fn has_condition(&self, condition: &str) -> bool {
        self.message.ends_with(&format!("({condition})"))
    }

    #[cfg(feature = "amqp10")]
    pub(super) fn redirected(redirect: Redirect) -> Self {
        let port = redirect.port.map(|port| format!(":{port}")).unwrap_or_default();
        let error =
            Self::unavailable(format_args!("the broker redirects to {}{port}", redirect.host));
        Self { redirect: Some(redirect.into()), ..error }
    }

    #[cfg(feature = "amqp10")]
    pub(super) fn redirect(&self) -> Option<&Redirect> {
        self.redirect.as_deref()
    }

    /// A refusal in either protocol. `code` is its reply code or its error condition.
    pub(super) fn from_broker(
        kind: BrokerErrorKind,
        reason: &str,
        code: impl fmt::Display,
    ) -> Self {
        use BrokerErrorKind::{Conflict, InUse, Missing, Refused, Unavailable};
        let cause = match kind {
            _ if reason.contains("does not have a running replica") => Some(Cause::NoReplica),
            Missing if NO_QUEUE.iter().any(|words| reason.contains(words)) => {
                Some(Cause::MissingQueue)
            }
            InUse if reason.starts_with("RESOURCE_LOCKED") => Some(Cause::ExclusiveQueue),
            Refused if reason.starts_with("NOT_ALLOWED") => Some(Cause::NotAllowed),
            Refused if reason.contains("supported by stream queues") => Some(Cause::GetFromStream),
            Conflict if reason.contains("arg 'type'") => Some(Cause::OtherExchangeType),
            Conflict if reason.ends_with("rabbit_classic_queue") => {
                Some(Cause::NoStream(QueueKind::Classic))
            }
            Conflict if reason.ends_with("rabbit_quorum_queue") => {
                Some(Cause::NoStream(QueueKind::Quorum))
            }
            Conflict if reason.contains("invalid arg 'x-stream-offset'") => {
                Some(Cause::NoStream(QueueKind::Unknown))
            }
            _ => None,
        };
        // A node that is still starting uses the reply code for a conflict, but the fault is
        // temporary.
        let kind = if cause == Some(Cause::NoReplica) { Unavailable } else { kind };
        Self { cause, ..Self::new(kind, format_args!("the broker says: {reason} ({code})")) }
    }

    /// A response code of the stream protocol, which comes with no text.
    #[cfg(feature = "amqp10")]
    pub(super) fn from_stream_code(code: u16) -> Self {
        use BrokerErrorKind::{Missing, Refused, Unavailable};
        let (kind, cause, reason) = match code {
            0x02 => (Missing, Some(Cause::MissingQueue), "there is no stream of that name"),
            0x06 => {
                (Unavailable, Some(Cause::NoReplica), "the stream is not available on this node")
            }
            0x07..=0x0a => (Refused, None, "the login is refused"),
            0x0b => (Refused, None, "this user may log in only from the broker's own machine"),
            0x0c => (
                Refused,
                Some(Cause::NotAllowed),
                "the virtual host is missing, or closed to this user",
            ),
            0x0d => (Refused, None, "it does not know this command"),
            0x10 => (Refused, None, "access is refused"),
            0x13 => (Missing, Some(Cause::NoStoredOffset), "no offset is stored"),
            _ => (Unavailable, None, "it cannot do that now"),
        };
        Self { cause, ..Self::new(kind, format_args!("the broker says: {reason} ({code})")) }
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
        Self { cause: Some(Cause::HostChannelClosed), ..Self::unavailable(message) }
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(BrokerErrorKind::Unavailable, message)
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(BrokerErrorKind::Refused, message)
    }

    /// Adds the action that failed to the error's text.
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

    /// Whether the broker says that the queue is missing, and not an exchange or a cluster's node.
    pub(crate) fn is_missing_queue(&self) -> bool {
        self.cause == Some(Cause::MissingQueue)
    }

    /// What the error means for trying again.
    pub fn kind(&self) -> BrokerErrorKind {
        self.kind
    }

    /// Whether only a change of settings can fix this.
    pub fn is_permanent(&self) -> bool {
        matches!(self.kind, BrokerErrorKind::Refused | BrokerErrorKind::Conflict)
    }
}

impl From<io::Error> for BrokerError {
    fn from(error: io::Error) -> Self {
        match tls::refusal(&error) {
            Some(refusal) => Self::refused(format_args!("TLS failed: {refusal}")),
            None => Self::caused_by(error.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{BrokerErrorKind::*, Cause::*, QueueKind::*, *};

    #[test]
    fn a_reply_keeps_its_kind_and_cause_when_context_is_added() {
        for (code, reason, kind, cause) in [
            (404, "NOT_FOUND - no queue 'q' in vhost '/'", Missing, Some(MissingQueue)),
            (404, "NOT_FOUND - no exchange 'e' in vhost '/'", Missing, None),
            (404, "NOT_FOUND - home node 'n' of durable queue 'q' is down", Unavailable, None),
            (405, "RESOURCE_LOCKED - cannot obtain exclusive access", InUse, Some(ExclusiveQueue)),
            (403, "ACCESS_REFUSED - queue 'q' in vhost '/' in exclusive use", InUse, None),
            (
                403,
                "Cannot subscribe to queue 'q' exclusively as it already has a consumer",
                InUse,
                None,
            ),
            (405, "Cannot re-declare queue 'q' with different exclusivity", Refused, None),
            (
                541,
                "INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated.",
                Refused,
                None,
            ),
            (541, "INTERNAL_ERROR", Unavailable, None),
            (542, "Error creating queue 'q': Unsupported queue declare argument(s)", Refused, None),
            (530, "NOT_ALLOWED - vhost v not found", Refused, Some(NotAllowed)),
            (403, "ACCESS_REFUSED - access to queue 'NOT_ALLOWED' refused", Refused, None),
            (406, "inequivalent arg 'type' for exchange 'e'", Conflict, Some(OtherExchangeType)),
            (406, "inequivalent arg 'durable' for exchange 'e'", Conflict, None),
            (406, "stream 's' does not have a running replica", Unavailable, Some(NoReplica)),
            (406, "invalid arg 'x-stream-offset' for qu...", Conflict, Some(NoStream(Unknown))),
            (406, "of queue type rabbit_classic_queue", Conflict, Some(NoStream(Classic))),
            (
                406,
                "'rabbit_classic_queue' of queue type rabbit_quorum_queue",
                Conflict,
                Some(NoStream(Quorum)),
            ),
        ] {
            let error = BrokerError::from_reply(code, reason, true).during("no queue 'x'");
            assert_eq!((error.kind(), error.cause()), (kind, cause), "{reason}");
        }
    }
}
