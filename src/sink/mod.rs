//! Where events go: the [`Sink`] trait, adapters for it, and the built-in sinks.
//!
//! A sink answers each batch through its [`Receipt`]. A [closure](from_fn) or an [`Exporter`]
//! returns the same answers as `Ok` or a [`Failure`].
//!
//! | When | Answer | The source |
//! | --- | --- | --- |
//! | The events are stored | [`confirm`](Receipt::confirm) | acknowledges, once all of a message's events are confirmed |
//! | The destination is down or busy | [`unavailable`](Receipt::unavailable) | waits, tries again in order, and never blames an event |
//! | Some event can never be stored | [`refuse`](Receipt::refuse) | halves the batch until it has the events at fault |
//! | The same, and you know which | [`confirm_except`](Receipt::confirm_except) | takes those as refused, and the rest as stored |
//! | You cannot tell | [`retry`](Receipt::retry), or drop the receipt | tries again, and refuses only events that go on failing while others are stored |
//!
//! Refused events go to the source's output `refused`, or else follow `on_refused`, which by
//! default is the quarantine. If a sink returns an error or panics, the source settles what was
//! confirmed, leaves the rest with the broker, and fails the run.
//!
//! To test a sink with no broker, see [`testing`](crate::testing).

mod adapters;
mod batch;
mod blackhole;
mod capped;
mod concurrent;
#[cfg(feature = "elasticsearch")]
mod elasticsearch;
mod failure;
mod file;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "otlp")]
mod otlp;
mod parcel;
#[cfg(feature = "prometheus")]
mod prometheus;
mod recalls;
mod receipt;
#[cfg(feature = "remote-sinks")]
mod remote;
mod stdout;
pub(crate) mod worker;

pub use adapters::{Batches, from_fn, stream};
pub use amqp_source_codecs::encoding::Encoding;
use async_trait::async_trait;
pub(crate) use batch::StreamPlace;
pub use batch::{Batch, EventIndex};
pub use blackhole::Blackhole;
pub use capped::capped;
pub use concurrent::{Concurrent, ExportRequest, Exporter};
#[cfg(feature = "elasticsearch")]
pub use elasticsearch::Elasticsearch;
pub use failure::Failure;
pub(crate) use file::lines::LineFile;
pub use file::{File, Reopener};
#[cfg(feature = "http")]
pub use http::Http;
#[cfg(feature = "otlp")]
pub use otlp::Otlp;
pub(crate) use parcel::{
    Doubt, EventId, FailureKind, History, Observer, Origin, Parcel, Reply, ReturnPath, Turn,
    Verdict,
};
#[cfg(feature = "prometheus")]
pub use prometheus::PrometheusRemoteWrite;
pub use receipt::Receipt;
pub use stdout::Stdout;
pub use tokio_util::sync::CancellationToken;

#[cfg(feature = "elasticsearch")]
pub use crate::config::sink::elasticsearch::*;
#[cfg(feature = "http")]
pub use crate::config::sink::http::*;
#[cfg(feature = "otlp")]
pub use crate::config::sink::otlp::{OnPartialSuccess, OtlpOptions, OtlpProtocol};
#[cfg(feature = "prometheus")]
pub use crate::config::sink::prometheus::*;
#[cfg(feature = "remote-sinks")]
pub use crate::config::sink::remote::*;
pub use crate::config::sink::{
    BlackholeOptions, EncodingOptions, FileOptions, StdoutOptions, Target,
};

/// An error that ends the run. A failure that may pass is an answer of the [`Receipt`].
pub type SinkError = crate::BoxError;

/// Takes batches of events, and says through each batch's [`Receipt`] what became of it.
///
/// A sink runs on a task of its own, and its methods are called one at a time. It needs no retry
/// loop: the source keeps every batch until it is confirmed.
#[async_trait]
pub trait Sink: Send + 'static {
    /// Called once, before anything is consumed. An error here leaves the queue untouched.
    async fn start(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    /// Takes a batch. Returning only means that the sink is ready for the next one. The batch is
    /// confirmed through its receipt, which may be answered later, from any task and in any order.
    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError>;

    /// The source is waiting on receipts, so write out what is buffered and answer them. It is
    /// called before the prefetch limit is reached, on a timer, and at a stop.
    async fn flush(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    /// Tries the sink's destination without storing an event, for `validate --connect`. It is called
    /// in place of a run, with no [`start`](Self::start). It returns what it found, for the user to
    /// read, or `None` if there is nothing to try.
    async fn check(&mut self) -> Result<Option<String>, SinkError> {
        Ok(None)
    }

    /// The most events that one batch may have, from 1. It is asked once, after
    /// [`start`](Self::start). No batch has more than 4,096 in any case.
    ///
    /// A message's events stay in one batch, unless they alone are more than this.
    fn max_batch_events(&self) -> usize {
        usize::MAX
    }

    /// A token that the sink cancels to stop the run cleanly, even while it gets no batch. A sink
    /// that wraps another passes this on, since [`stream`] depends on it.
    fn close_signal(&self) -> Option<CancellationToken> {
        None
    }
}

#[async_trait]
impl Sink for Box<dyn Sink> {
    async fn start(&mut self) -> Result<(), SinkError> {
        self.as_mut().start().await
    }

    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.as_mut().send(batch, receipt).await
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        self.as_mut().flush().await
    }

    async fn check(&mut self) -> Result<Option<String>, SinkError> {
        self.as_mut().check().await
    }

    fn max_batch_events(&self) -> usize {
        self.as_ref().max_batch_events()
    }

    fn close_signal(&self) -> Option<CancellationToken> {
        self.as_ref().close_signal()
    }
}
