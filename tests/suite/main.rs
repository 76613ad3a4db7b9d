//! The product from outside, against a real broker. `scripts/test` starts one and runs these.
#![allow(clippy::unwrap_used, missing_docs)]

mod support;

mod brokers;
mod commands;
mod config;
mod contract;
mod faults;
mod hosts;
mod losses;
mod operating;
mod payloads;
mod publisher;
mod routing;
#[cfg(all(feature = "avro", feature = "schema-registry"))]
mod schema_registry;
mod sinks;
mod streams;
mod tls;
#[cfg(feature = "vrl")]
mod transforms;

#[cfg(feature = "amqp10")]
mod amqp10;
