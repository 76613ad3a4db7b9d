//! What a link must keep renewing through the broker's management node: an OAuth 2 token on
//! RabbitMQ, or the locks on its messages on Azure Service Bus.

use fe2o3_amqp_types::primitives::{Uuid, Value};
use tokio::time::Instant;

use super::locks::Locks;
use crate::{
    BrokerError,
    broker::{
        Endpoint, PasswordWatch,
        wire::amqp10::{
            connection::Connection,
            frames::Transfer,
            management::{Management, Reply, Request},
        },
    },
};

/// RabbitMQ takes a new token over AMQP 1.0 from this version on.
const TOKENS_SINCE: (u32, u32) = (4, 1);

/// This keeps a request and its reply within Azure's smallest frame.
const MAX_LOCKS_IN_REQUEST: usize = 500;

/// The status of a lock that has expired, or whose message is settled.
const GONE: u64 = 410;

pub(super) struct Renewal {
    pub management: Management,
    subject: Subject,
}

enum Subject {
    Token(PasswordWatch),
    Locks { locks: Locks, link_name: String },
}

impl Renewal {
    /// Returns `None` if the password is not from a file, or the broker cannot take a new one.
    pub(super) fn of_token(connection: &mut Connection, endpoint: &Endpoint) -> Option<Self> {
        connection.broker.rabbitmq_version().filter(|version| *version >= TOKENS_SINCE)?;
        let watch = PasswordWatch::new(endpoint, connection.broker, connection.password.take()?)?;
        let mut management = Management::new("/management".into(), true);
        // Attaching now puts the broker's replies ahead of any message, where a stalled sink cannot
        // delay them.
        management.prepare(connection);
        Some(Self { management, subject: Subject::Token(watch) })
    }

    pub(super) fn of_locks(address: &str, link_name: &str) -> Self {
        Self {
            management: Management::new(format!("{address}/$management"), false),
            subject: Subject::Locks { locks: Locks::new(), link_name: link_name.into() },
        }
    }

    #[inline]
    pub(super) fn locks(&mut self) -> Option<&mut Locks> {
        match &mut self.subject {
            Subject::Locks { locks, .. } => Some(locks),
            Subject::Token(_) => None,
        }
    }

    /// Sends the requests that are due.
    pub(super) fn tick(&mut self, connection: &mut Connection, now: Instant) {
        let management = &mut self.management;
        match &mut self.subject {
            Subject::Token(watch) => {
                if management.prepare(connection)
                    && let Some(token) = watch.poll()
                {
                    let body = Value::Binary(token.reveal().as_bytes().to_vec().into());
                    let resource = Some(("/auth/tokens", "PUT"));
                    management.send(connection, Request { resource, headers: Vec::new(), body });
                }
            }
            Subject::Locks { locks, link_name } => {
                while locks.has_due(now) && management.prepare(connection) {
                    let tokens = locks.take_due(MAX_LOCKS_IN_REQUEST, now).into_iter();
                    let tokens = Vec::from_iter(tokens.map(|token| Value::Uuid(Uuid::from(token))));
                    let body = [("lock-tokens".into(), Value::Array(tokens.into()))];
                    let headers = vec![
                        ("operation", "com.microsoft:renew-lock".into()),
                        ("associated-link-name", link_name.clone()),
                    ];
                    let body = Value::Map(body.into_iter().collect());
                    management.send(connection, Request { resource: None, headers, body });
                }
            }
        }
    }

    /// Reads a reply, and ends the link if a lock was lost. On an open link, the message would be
    /// redelivered repeatedly while a sink is failing. The engine opens a new link only once the
    /// sink has answered.
    pub(super) fn read_reply(&mut self, transfer: &Transfer) -> Result<(), BrokerError> {
        let Some(Reply { status, reason }) = self.management.read_reply(transfer) else {
            return Ok(());
        };
        let failure = |what| BrokerError::unavailable(format_args!("{what}: {reason} ({status})"));
        match (status, self.locks()) {
            (200..300, _) => {}
            (_, None) => return Err(failure("the broker refused the new token")),
            (GONE, Some(locks)) if locks.has_settled_since_renewal() => locks.renew_again(),
            (GONE, Some(_)) => return Err(failure("a message's lock is lost")),
            (_, Some(locks)) => {
                tracing::warn!("{}", failure("locks were not renewed, and are tried again"));
                locks.renew_again();
            }
        }
        Ok(())
    }
}
