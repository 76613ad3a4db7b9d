//! The `otlp` sink: OTLP over HTTP, in Protocol Buffers.

mod answer;
mod client;
mod connector;
mod endpoint;
mod requests;
mod response;

use std::{io, path::Path, time::Duration};

use amqp_source_codecs::event::Signal;
use answer::Answer;
use async_trait::async_trait;
use client::Client;
use endpoint::Endpoint;
use requests::PendingRequest;
use response::PartialSuccess;

use super::{Batch, Compression, OtlpOptions, Receipt, Sink, SinkError};
use crate::config::ConfigError;

const REJECTED: &str = "amqp_source_otlp_rejected_total";

/// Sends events to an OTLP receiver, one request at a time, and confirms what it accepts.
#[derive(Debug)]
pub struct Otlp {
    client: Client,
    compression: Compression,
}

impl Otlp {
    /// A sink whose certificates' paths start at `folder`. It connects when it has events to send.
    pub fn new(options: OtlpOptions, folder: &Path) -> Result<Self, ConfigError> {
        let client = Client::new(Endpoint::new(&options, folder)?);
        Ok(Self { client, compression: options.compression })
    }

    async fn export(&mut self, signal: Signal, body: Vec<u8>, events: usize) -> Answer {
        let response = self.client.post(signal, body).await;
        let endpoint = self.client.endpoint();
        match response {
            Ok(response) => Answer::read(&response, events, endpoint, signal),
            Err(error) => {
                let reason = format!("cannot send to {}: {error}", endpoint.name(signal));
                Answer::Retry { reason, delay: Duration::ZERO }
            }
        }
    }

    /// A receiver that takes a request with no events is set up right, so the events were at fault.
    async fn probe_with_empty_request(
        &mut self,
        signal: Signal,
        reason: String,
    ) -> io::Result<Answer> {
        Ok(match self.export(signal, requests::empty(self.compression)?, 1).await {
            Answer::Accepted(_) => Answer::Refused(reason),
            _ => Answer::Retry {
                reason: format!(
                    "{reason}; a request with no events fails too, so check `endpoint` and `headers`"
                ),
                delay: Duration::ZERO,
            },
        })
    }
}

#[async_trait]
impl Sink for Otlp {
    async fn start(&mut self) -> Result<(), SinkError> {
        metrics::describe_counter!(REJECTED, "Events that a receiver dropped in a partial success");
        for signal in Signal::ALL {
            metrics::counter!(REJECTED, "signal" => signal.name()).increment(0);
        }
        Ok(())
    }

    async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
        let compression = self.compression;
        let requests = tokio::task::spawn_blocking(move || requests::prepare(receipt, compression));
        let mut requests = requests.await??.into_iter();
        while let Some(PendingRequest { signal, body, receipt }) = requests.next() {
            let mut answer = self.export(signal, body, receipt.events().len()).await;
            if let Answer::Doubtful(reason) = answer {
                answer = self.probe_with_empty_request(signal, reason).await?;
            }
            match answer {
                Answer::Accepted(partial) => {
                    partial.iter().for_each(|partial| report(partial, signal));
                    receipt.confirm();
                }
                Answer::Refused(reason) | Answer::Doubtful(reason) => receipt.refuse(reason),
                // The receiver is down or wants a pause, so the requests after this one wait too.
                Answer::Retry { reason, delay } => {
                    receipt.retry_after(delay, &reason);
                    requests.by_ref().for_each(|unsent| unsent.receipt.retry_after(delay, &reason));
                }
            }
        }
        Ok(())
    }
}

/// OTLP does not say which events were rejected, and forbids sending the request again.
fn report(PartialSuccess { rejected, message }: &PartialSuccess, signal: Signal) {
    let signal = signal.name();
    metrics::counter!(REJECTED, "signal" => signal).increment(*rejected);
    match rejected {
        0 => tracing::warn!(signal, "the receiver took every event, and warns: {message}"),
        _ => tracing::warn!(signal, rejected, "the receiver dropped some events: {message}"),
    }
}
