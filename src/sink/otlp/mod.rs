//! The `otlp` sink: OTLP in Protocol Buffers, over HTTP or gRPC.

mod answer;
mod body;
mod endpoint;
mod exporter;
mod grpc;
mod http;
mod receiver;
mod response;

use std::{num::NonZero, path::Path};

use async_trait::async_trait;
use exporter::OtlpExporter;

use super::{Batch, Concurrent, OtlpOptions, Receipt, Sink, SinkError};
use crate::config::ConfigError;

const DEFAULT_IN_FLIGHT: usize = 8;

/// Each request in flight holds up to 4 MiB and, over HTTP, a connection.
const MAX_IN_FLIGHT: usize = 256;

/// Sends events to an OTLP receiver, and confirms what it accepts.
#[derive(Debug)]
pub struct Otlp(Concurrent<OtlpExporter>);

impl Otlp {
    /// A sink whose certificates' paths start at `folder`. It connects when it has events to send.
    pub fn new(options: OtlpOptions, folder: &Path) -> Result<Self, ConfigError> {
        let max_in_flight = NonZero::new(options.max_in_flight.unwrap_or(DEFAULT_IN_FLIGHT))
            .filter(|count| count.get() <= MAX_IN_FLIGHT)
            .ok_or_else(|| {
                ConfigError::new("max_in_flight", format_args!("expected 1 to {MAX_IN_FLIGHT}"))
            })?;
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
