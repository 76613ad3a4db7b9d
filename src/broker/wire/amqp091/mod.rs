//! A connection over AMQP 0-9-1, on `amq_protocol`'s methods.

pub(crate) mod connection;
pub(crate) mod frames;

use connection::Connection;

use crate::{BrokerError, broker::Endpoint};

/// RabbitMQ's reason, if it keeps this user out of the URL's virtual host.
#[cfg(feature = "amqp10")]
pub(crate) async fn virtual_host_refusal(endpoint: &Endpoint) -> Option<BrokerError> {
    let error = briefly(endpoint, async |_| Ok(())).await.err()?;
    (error.cause() == Some(crate::broker::Cause::NotAllowed))
        .then(|| error.during("over AMQP 0-9-1"))
}

/// Does `work` on a connection of its own.
pub(crate) async fn briefly<T>(
    endpoint: &Endpoint,
    work: impl AsyncFnOnce(&mut Connection) -> Result<T, BrokerError>,
) -> Result<T, BrokerError> {
    let mut connection = Connection::open(endpoint, 0).await?;
    let result = work(&mut connection).await;
    let closed = connection.close().await;
    result.and_then(|answer| closed.map(|()| answer))
}

pub(crate) fn protocol_error(what: &str) -> BrokerError {
    BrokerError::unavailable(format_args!("the peer does not keep to AMQP 0-9-1: {what}"))
}
