//! Logged-in connections of our own, in each version of AMQP. They know nothing of consuming.

pub(super) mod amqp091;
#[cfg(feature = "amqp10")]
pub(super) mod amqp10;
pub(super) mod pipe;
mod spool;
