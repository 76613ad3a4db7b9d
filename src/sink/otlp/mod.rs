//! The `otlp` sink: OTLP in Protocol Buffers, over HTTP or gRPC.

mod answer;
mod endpoint;
mod exporter;
mod grpc;
mod http;
mod receiver;
mod response;

use std::path::Path;

use async_trait::async_trait;
use exporter::OtlpExporter;

use super::{Batch, Concurrent, OtlpOptions, Receipt, Sink, SinkError, remote::in_flight};
use crate::config::ConfigError;

/// Sends events to an OTLP receiver, and confirms what it accepts.
#[derive(Debug)]
pub struct Otlp(Concurrent<OtlpExporter>);

impl Otlp {
    /// A sink whose certificates' paths start at `folder`. It connects when it has events to send.
    pub fn new(options: OtlpOptions, folder: &Path) -> Result<Self, ConfigError> {
        let max_in_flight = in_flight("max_in_flight", options.max_in_flight)?;
        Ok(Self(Concurrent::new(OtlpExporter::new(&options, folder)?, max_in_flight)))
    }
}

#[async_trait]
impl Sink for Otlp {
    async fn start(&mut self) -> Result<(), SinkError> {
        exporter::describe_metrics();
        Ok(())
    }

    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.0.send(batch, receipt).await
    }

    async fn check(&mut self) -> Result<Option<String>, SinkError> {
        self.0.check().await
    }
}
