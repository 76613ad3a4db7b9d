//! AMQP 1.0, on `fe2o3_amqp_types`' performatives and the consumer's own task.
//!
//! `fe2o3_amqp`'s client reads ahead on tasks of its own, bounded by frames and not by bytes, and
//! its deserializer has no limit on depth or allocation. So it only writes our frames, and
//! everything that arrives goes through [`item`].

mod body;
mod connection;
mod credit;
mod destination;
mod filters;
mod incoming;
mod item;
mod locks;
mod login;
mod management;
pub(crate) mod message;
mod node;
mod queue_type;
mod rabbitmq;
mod receiver;
mod renewal;
mod selector;
pub(crate) mod stored;
mod terminus;
mod value;
mod wire;

pub(crate) use body::encoded_body;
use destination::Destination;
pub(super) use queue_type::describe_queue;
pub(super) use receiver::open;

use crate::{
    BrokerError,
    broker::{Checked, Endpoint, Subscription},
};

pub(super) async fn check(
    endpoint: &Endpoint,
    subscription: &Subscription,
) -> Result<Checked, BrokerError> {
    let mut destination = Destination::new(endpoint);
    loop {
        let mut connection = destination.connect(0).await?;
        let checked = if connection.broker.is_rabbitmq() {
            let checked = rabbitmq::check(&mut connection, &destination.endpoint, subscription);
            checked.await.map(|()| Checked::Everything)
        } else {
            node::check(&mut connection, &destination, subscription).await
        };
        let closed = connection.close().await;
        match checked {
            Ok(checked) => return closed.map(|()| checked),
            Err(error) => destination.follow(error)?,
        }
    }
}

pub(super) async fn is_rabbitmq(endpoint: &Endpoint) -> Result<bool, BrokerError> {
    let connection = Destination::new(endpoint).connect(0).await?;
    let is_rabbitmq = connection.broker.is_rabbitmq();
    connection.close().await.map(|()| is_rabbitmq)
}

fn protocol_error(what: impl std::fmt::Display) -> BrokerError {
    BrokerError::unavailable(format_args!("the peer does not keep to AMQP 1.0: {what}"))
}
