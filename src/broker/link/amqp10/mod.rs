//! AMQP 1.0, on `fe2o3_amqp_types`' performatives and the consumer's own task.
//!
//! `fe2o3_amqp`'s client reads ahead on tasks of its own, bounded by frames and not by bytes, and
//! its deserializer has no limit on depth or allocation. So it only writes our frames, and
//! everything that arrives goes through [`item`].

mod body;
mod connection;
mod credit;
mod filters;
mod incoming;
mod item;
pub(crate) mod message;
mod receiver;
mod selector;
mod terminus;
mod value;
mod wire;

use connection::Connection;
pub(super) use receiver::open;

use crate::{
    BrokerError,
    broker::{Endpoint, Subscription},
};

pub(super) async fn check(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<(), BrokerError> {
    let mut connection = Connection::open(endpoint, 0).await?;
    let result = terminus::check(&mut connection, endpoint, subscription).await;
    result.and(connection.close().await)
}

pub(super) async fn is_rabbitmq(endpoint: &Endpoint) -> Result<bool, BrokerError> {
    let connection = Connection::open(endpoint, 0).await?;
    let is_rabbitmq = connection.rabbitmq.is_some();
    connection.close().await.map(|()| is_rabbitmq)
}

fn protocol_error(what: impl std::fmt::Display) -> BrokerError {
    BrokerError::unavailable(format_args!("the peer does not keep to AMQP 1.0: {what}"))
}
