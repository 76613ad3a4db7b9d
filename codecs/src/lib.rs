//! The event model of amqp-source, frames to events, and events to bytes.
//! No I/O once a codec is built, no runtime, no AMQP.
//!
//! Each format has one module, for both directions. [`decoding`] and [`encoding`] choose among them.

pub mod auto;
#[cfg(feature = "avro")]
pub mod avro;
pub mod cbor;
pub mod client_options;
pub mod collectd;
pub mod decoding;
pub mod encoding;
pub mod event;
pub mod gelf;
pub mod graphite;
pub mod influxdb;
pub mod json;
pub mod msgpack;
pub mod native;
#[cfg(feature = "otlp")]
pub mod otlp;
pub mod prometheus;
#[cfg(feature = "protobuf")]
pub mod protobuf;
pub mod syslog;
pub mod text;
pub mod transform;
#[cfg(feature = "vrl")]
pub mod vrl;
pub mod zipkin;

pub use event::layout::{Layout, LayoutConflict, MetadataField};

mod decoder;
mod protobuf_wire;
mod scan;
