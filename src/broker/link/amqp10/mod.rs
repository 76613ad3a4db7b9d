//! Consuming over AMQP 1.0, on the consumer's own task.
//!
//! `fe2o3_amqp`'s client reads ahead on tasks of its own, bounded by frames and not by bytes.

mod credit;
mod filters;
mod locks;
pub(crate) mod message;
mod node;
mod rabbitmq;
mod receiver;
mod renewal;
mod selector;
pub(crate) mod stored;
mod terminus;

pub(super) use receiver::open;

use crate::{
    BrokerError,
    broker::{Checked, Endpoint, Subscription, wire::amqp10::destination::Destination},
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
