//! Frames to events: the [`Decoder`] trait, and one module for each codec.

mod built_in;
mod declare;
mod registry_options;
pub mod schema_registry;
mod section;

pub use built_in::Decoding;

#[cfg(feature = "avro")]
pub use crate::avro;
#[cfg(feature = "otlp")]
pub use crate::otlp::decode as otlp;
#[cfg(feature = "protobuf")]
pub use crate::protobuf;
#[cfg(feature = "vrl")]
pub use crate::vrl;
pub use crate::{
    auto::AutoDecoder, cbor::CborDecoder, collectd, decoder::*, gelf, graphite::GraphiteDecoder,
    influxdb, json::JsonDecoder, msgpack::MsgpackDecoder, native, prometheus::PrometheusDecoder,
    syslog, text::BytesDecoder, zipkin::ZipkinDecoder,
};
