//! Consumes from AMQP brokers, frames and decodes the messages, and hands typed logs, metrics and
//! traces to a sink. A message is acknowledged only after the sink has confirmed all its events.
//!
//! ```no_run
//! use amqp_source::{Source, config::SourceConfig, sink};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let config = SourceConfig::from_yaml(
//!         "{connection_string: 'amqp://localhost', queue: logs, decoding: {codec: json}}",
//!     )?;
//!     let sink = sink::from_fn(|batch| async move {
//!         for event in &batch {
//!             let level = event.as_log().and_then(|log| log.get("level"));
//!             println!("{}: {level:?}", event.metadata().routing_key);
//!         }
//!         Ok(()) // The batch is stored. An error would have it offered again.
//!     });
//!     Ok(Source::new("rabbit", config)?.run(sink, tokio::signal::ctrl_c()).await?)
//! }
//! ```
//!
//! The source reconnects and retries by itself, on the host's tokio runtime. It logs through
//! [`tracing`] and counts through [`metrics`].
//!
//! | To | See |
//! | --- | --- |
//! | configure a source in code, or inside your own config | [`config::SourceConfig`] |
//! | read logs, metrics, traces and their metadata | [`event`] |
//! | buffer, retry or refuse events | [`sink`] |
//! | change or drop events on their way | [`Pipeline::with_transform`], [`transform`] |
//! | test a sink, decoder or framer with no broker | [`testing`] |
//! | try a pipeline file with no broker, or look at a queue | [`OfflinePipeline`], [`Source::sample`] |
//! | use a framer or decoder of your own | [`Source::with_framer`], [`Source::with_decoder`] |
//! | get credentials for each connection | [`Source::with_credentials`] |
//! | run several sources and sinks, or a pipeline file | [`Pipeline`] |
//! | see lag, state and errors, or start, stop and reload sources | [`Monitor`], [`Control`] |
//! | add a framer, codec or sink that YAML can name | [`Registry`] |
//! | list, replay or delete what could not be delivered | [`Source::quarantine`], [`Pipeline::replay_quarantine`] |
//! | keep stream positions yourself | [`position::PositionStore`], [`sink::Batch::checkpoint`] |
//! | consume on a `lapin::Channel` of your own | [`Source::with_channel`] |
//! | publish with confirms | [`Publisher`] |
//!
//! # Features
//! All are on by default. With `default-features = false` the library needs no C compiler and at
//! most 145 crates, and has AMQP 0-9-1, every framing method, gzip, zlib, deflate, and the codecs
//! that need no schema or program.
//!
//! | Feature | Adds | Needs a C compiler |
//! | --- | --- | --- |
//! | `tls` | `amqps://` and `https://`, with keys in PEM or DER | No |
//! | `aws-lc-rs` | rustls's crypto provider, for a host that has installed none | Yes |
//! | `key-formats` | Encrypted keys and PKCS#12 files; implies `tls` | No |
//! | `brotli`, `bzip2`, `lz4`, `snappy`, `xz` | That compression of bodies | No |
//! | `zstd` | That compression of bodies | Yes |
//! | `compression` | All six | Yes |
//! | `protobuf` | The codec | No |
//! | `avro` | The codec | Yes |
//! | `schema-registry` | Schemas from a registry; implies `tls` | No |
//! | `otlp` | The codec and the sink; implies `tls` | No |
//! | `elasticsearch`, `prometheus`, `http` | That sink; implies `tls` | No |
//! | `vrl` | The codec, `remap` and `filter` | Yes |
//! | `amqp10` | AMQP 1.0 and RabbitMQ's stream protocol | No |
//! | `cli` | The binary; implies `aws-lc-rs` | Yes |
//!
//! A configuration that needs a missing feature is an error that names it. A body in a missing
//! compression is undecodable input, which keeps its bytes, and its error names the feature.
//!
//! TLS uses the crypto provider that the host has installed in rustls, or else aws-lc-rs. A host
//! that uses `ring` or a FIPS provider leaves out `aws-lc-rs` and `cli`, and calls
//! `CryptoProvider::install_default` before it builds a source.
//!
//! No feature turns on serde_json's `preserve_order`. serde_json's `float_roundtrip` is on, so the
//! host's floats are parsed exactly too, and the features `vrl` and `elasticsearch` turn on its
//! `raw_value`.
//!
//! # Other crates in the API
//! The API has types or traits of `lapin`, `bytes`, `bytesize`, `jiff`, `tokio-util`, `async-trait`,
//! `futures-core`, `serde`, `serde_json` and `schemars`, and with their features `prost` and
//! `apache-avro`. An incompatible release of one of these is a breaking change here too.

pub mod config;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod sink;
pub mod testing;

mod backoff;
mod broker;
mod checkpoint;
mod data_dir;
#[cfg(doctest)]
mod doc_samples;
mod engine;
mod error;
mod escape;
#[cfg(feature = "http-client")]
mod http;
mod message;
mod pipeline;
mod process;
mod quarantine;
mod sample;
#[cfg(test)]
mod simulation;
mod source;
mod tls;
mod topic;

pub use amqp_source_codecs::{decoding, encoding, event, transform};
pub use amqp_source_framing as framing;
pub use async_trait::async_trait;
pub use broker::{
    BrokerError, BrokerErrorKind, Checked, Credentials, Properties, PublishError, Publisher,
};
pub use bytes::Bytes;
pub use engine::{
    position,
    stats::{LastError, Monitor, SinkStatus, Snapshot, SourceState, SourceStatus, Status},
};
pub use error::Error;
pub use lapin;
pub use message::SampledMessage;
#[cfg(feature = "vrl")]
pub use pipeline::TestOutcome;
pub use pipeline::{Control, ControlError, OfflinePipeline, Pipeline, Registry, Tap, Tapped};
pub use process::BodyDecoder;
pub use quarantine::{
    QuarantinePass, QuarantineReader, QuarantineSelection, QuarantinedMessage, Replayed,
};
pub use source::Source;
pub use topic::TopicPattern;

/// Any error of a host's own.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
