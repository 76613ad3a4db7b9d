//! Sends one request, and finds out which signals the receiver takes.

use std::{
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use amqp_source_codecs::{
    encoding::otlp::{EncodedRequest, RecordOptions, encode_request, signal_of},
    event::{Event, Signal},
};
use async_trait::async_trait;

use super::{
    answer::Answer,
    receiver::{Receiver, receivers},
    response::PartialSuccess,
};
use crate::{
    config::ConfigError,
    sink::{
        ExportRequest, Exporter, Failure, OnPartialSuccess, OtlpOptions, SinkError,
        remote::{Encoders, MAX_REQUEST_BYTES, compress, text_reading},
    },
};

const REJECTED: &str = "amqp_source_otlp_rejected_total";

/// A receiver lacks a signal if this many empty requests in a row find no such path. Fewer could all
/// reach a bad node behind a load balancer.
const REQUESTS_TO_LACK: usize = 16;

#[derive(Debug)]
pub(super) struct OtlpExporter {
    /// For each signal that has an endpoint.
    receivers: Vec<Receiver>,
    records: Arc<RecordOptions>,
    encoders: Encoders,
    on_partial_success: OnPartialSuccess,
}

impl OtlpExporter {
    pub(super) fn new(options: &OtlpOptions, folder: &Path) -> Result<Self, ConfigError> {
        let resource = options.resource.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let records = RecordOptions {
            amqp_attributes: options.amqp_attributes,
            resource: resource.collect(),
        };
        Ok(Self {
            receivers: receivers(options, folder)?,
            records: Arc::new(records),
            encoders: Encoders::new(),
            on_partial_success: options.on_partial_success,
        })
    }

    async fn encode(
        &self,
        request: &ExportRequest,
        receiver: &Receiver,
    ) -> Result<EncodedRequest, Failure> {
        let (batches, records, compression) =
            (request.batches(), self.records.clone(), receiver.body_compression);
        let encode = move || {
            let mut request = encode_request(batches.iter().flatten(), &records, MAX_REQUEST_BYTES);
            request.body = compress(request.body, compression);
            request
        };
        self.encoders.run(encode).await
    }

    /// OTLP does not say which events were rejected, and forbids sending the request again.
    fn judge_success(
        &self,
        partial: &PartialSuccess,
        request: &ExportRequest,
        receiver: &Receiver,
    ) -> Result<(), Failure> {
        let (&PartialSuccess { rejected, ref message }, endpoint) = (partial, &receiver.endpoint);
        let (signal, message) = (receiver.signal.name(), endpoint.secrets.hide_in(message));
        let events = request.events().count();
        if rejected >= events as u64 {
            return Err(Failure::Refuse(format!(
                "{} rejected every event: {message}",
                endpoint.name
            )));
        }
        metrics::counter!(REJECTED, "signal" => signal).increment(rejected);
        match (rejected, self.on_partial_success) {
            (0, _) if message.is_empty() => {}
            (0, _) => tracing::warn!(signal, "the receiver took every event, and warns: {message}"),
            (_, OnPartialSuccess::Accept) => {
                tracing::warn!(signal, rejected, "the receiver dropped some events: {message}");
            }
            (_, OnPartialSuccess::Quarantine) => {
                return refuse_all(
                    request,
                    &format!(
                        "{} dropped {rejected} of the {events} events of a request, and stored the rest: {message}",
                        endpoint.name
                    ),
                );
            }
        }
        Ok(())
    }

    /// Whether the receiver takes another signal, and not this one.
    async fn lacks_only(&self, lacking: &Receiver) -> bool {
        // Only signals with the same endpoint are compared, since another endpoint may be another
        // server.
        let is_beside = |other: &&Receiver| {
            lacking.has_shared_endpoint()
                && other.has_shared_endpoint()
                && lacking.signal != other.signal
        };
        let takes_another = async || {
            for other in self.receivers.iter().filter(is_beside) {
                if is_reached(&other.send_empty().await) {
                    return true;
                }
            }
            false
        };
        let is_never_found = async || {
            for _ in 0..REQUESTS_TO_LACK {
                if !matches!(lacking.send_empty().await, Answer::NotFound(_)) {
                    return false;
                }
            }
            true
        };
        let is_known = lacking.is_known_to_lack.load(Relaxed);
        // The others are tried before and after, to rule out an outage that ends or begins meanwhile.
        let lacks = !lacking.has_accepted.load(Relaxed)
            && (is_known
                || takes_another().await && is_never_found().await && takes_another().await);
        lacking.is_known_to_lack.fetch_or(lacks, Relaxed);
        lacks
    }

    fn receiver(&self, signal: Signal) -> Option<&Receiver> {
        self.receivers.iter().find(|receiver| receiver.signal == signal)
    }
}

#[async_trait]
impl Exporter for OtlpExporter {
    async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        let signal = request.signal();
        let Some(receiver) = self.receiver(signal) else {
            let reason =
                format!("there is no endpoint for {signal}; set `endpoint` or `{signal}_endpoint`");
            return refuse_all(request, &reason);
        };
        let EncodedRequest { body, taken, inexpressible, .. } =
            self.encode(request, receiver).await?;
        let events = taken - inexpressible.len();
        request.truncate(taken);
        request.refuse(inexpressible.iter().map(|(index, reason)| (*index, reason.to_string())));
        if events == 0 {
            return Ok(());
        }
        match receiver.send(body).await {
            Answer::Accepted(partial) => self.judge_success(&partial, request, receiver),
            Answer::Failed(fault) => Err(fault.of(request)),
            Answer::NotFound(reason) if self.lacks_only(receiver).await => {
                refuse_all(request, &reason)
            }
            failed => failed.into_result().map(drop),
        }
    }

    async fn export_empty(&self, signal: Signal) -> Result<(), Failure> {
        let Some(receiver) = self.receiver(signal) else { return Ok(()) };
        receiver.send_empty().await.into_result().map(drop)
    }

    fn signal(&self, event: &Event) -> Signal {
        signal_of(event)
    }

    /// Many receivers take only one signal, so it is no failure if `endpoint` lacks the others.
    async fn check(&self) -> Result<Option<String>, SinkError> {
        let (mut findings, mut lacking) = (Vec::new(), Vec::new());
        for receiver in &self.receivers {
            let endpoint = &receiver.endpoint;
            match receiver.send_empty().await {
                Answer::Accepted(_) => {
                    findings.push(format!("{} takes {}", endpoint.name, receiver.signal));
                }
                Answer::Invalid(reason) => findings.push(format!("with no events, {reason}")),
                Answer::NotFound(reason) if receiver.has_shared_endpoint() => {
                    lacking.push((receiver.signal, reason));
                }
                answer => drop(answer.into_result().map_err(Failure::into_error)?),
            }
        }
        if let ([], [(_, reason), ..]) = (&findings[..], &lacking[..]) {
            return Err(reason.clone().into());
        }
        findings.extend(lacking.iter().map(|(signal, _)| format!("{signal} would be refused")));
        Ok(Some(findings.join("; ")))
    }
}

pub(super) fn describe_metrics() {
    metrics::describe_counter!(REJECTED, "Events that a receiver dropped in a partial success");
    for signal in Signal::ALL {
        metrics::counter!(REJECTED, "signal" => signal.name()).increment(0);
    }
}

/// Whether a request with no events reached an OTLP receiver. Some refuse such a request.
fn is_reached(answer: &Answer) -> bool {
    matches!(answer, Answer::Accepted(_) | Answer::Invalid(_))
}

fn refuse_all(request: &ExportRequest, reason: &str) -> Result<(), Failure> {
    let reason =
        |event| text_reading(event).map_or(reason.into(), |cause| format!("{reason}; {cause}"));
    Err(Failure::StoredExcept(request.events().map(reason).enumerate().collect()))
}
