//! A connection over AMQP 1.0, on `fe2o3_amqp_types`' performatives.
//!
//! That crate's deserializer has no limit on depth or allocation. So it only writes our frames, and
//! everything that arrives goes through [`item`].

pub(crate) mod connection;
pub(crate) mod destination;
pub(crate) mod frames;
pub(crate) mod incoming;
pub(crate) mod item;
mod login;
pub(crate) mod management;
mod queue_type;
pub(crate) mod section;

use destination::Destination;
pub(crate) use queue_type::describe_queue;

use crate::{BrokerError, broker::Endpoint};

pub(crate) async fn is_rabbitmq(endpoint: &Endpoint) -> Result<bool, BrokerError> {
    let connection = Destination::new(endpoint).connect(0).await?;
    let is_rabbitmq = connection.broker.is_rabbitmq();
    connection.close().await.map(|()| is_rabbitmq)
}

pub(crate) fn protocol_error(what: impl std::fmt::Display) -> BrokerError {
    BrokerError::unavailable(format_args!("the peer does not keep to AMQP 1.0: {what}"))
}
