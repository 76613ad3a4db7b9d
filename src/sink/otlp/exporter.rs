//! Sends one request, and decides whether a failure is the fault of the events or of the receiver.

use std::{num::NonZero, panic, path::Path, sync::Arc, thread, time::Duration};

use amqp_source_codecs::{
    encoding::otlp::{EncodedRequest, RecordOptions, signal_of},
    event::{Event, Signal},
};
use async_trait::async_trait;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{
    answer::{Answer, Fault},
    body,
    receiver::{Receiver, receivers},
    response::PartialSuccess,
};
use crate::{
    config::ConfigError,
    sink::{ExportRequest, Exporter, OnPartialSuccess, OtlpOptions, Outcome, SinkError},
};

const REJECTED: &str = "amqp_source_otlp_rejected_total";

#[derive(Debug)]
pub(super) struct OtlpExporter {
    /// For each signal that has an endpoint.
    receivers: Vec<Receiver>,
    records: Arc<RecordOptions>,
    /// Encoding more requests at once than there are cores would only take more memory.
    encoders: Semaphore,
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
            encoders: Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get)),
            on_partial_success: options.on_partial_success,
        })
    }

    async fn encode(
        &self,
        request: &ExportRequest,
        receiver: &Receiver,
    ) -> Result<EncodedRequest, String> {
        let (batches, records) = (request.batches(), self.records.clone());
        let compression = receiver.body_compression();
        let _turn = self.encoders.acquire().await.map_err(|error| error.to_string())?;
        match spawn_blocking(move || body::encode(&batches, &records, compression)).await {
            Ok(encoded) => encoded.map_err(|error| error.to_string()),
            Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn judge(&self, answer: Answer, events: usize, receiver: &Receiver) -> Outcome {
        match answer {
            Answer::Accepted(partial) => self.judge_success(&partial, events, receiver),
            Answer::Refused(fault, reason) => refusal(fault, reason),
            // A receiver that takes a request with no events is set up right, so the events are at fault.
            Answer::Doubtful(fault, reason) => match receiver.probe().await.into_failure() {
                None => refusal(fault, reason),
                Some(_) => retry(format!(
                    "{reason}; a request with no events fails too, so check `{}` and `headers`",
                    receiver.endpoint.key
                )),
            },
            Answer::Unknown(reason) if self.lacks_only(receiver).await => {
                Outcome::RefusedAll(reason)
            }
            Answer::Unknown(reason) => retry(reason),
            Answer::Failed { reason, delay } => Outcome::Retry { reason, delay },
        }
    }

    /// OTLP does not say which events were rejected, and forbids sending the request again.
    fn judge_success(
        &self,
        partial: &PartialSuccess,
        events: usize,
        receiver: &Receiver,
    ) -> Outcome {
        let (&PartialSuccess { rejected, ref message }, endpoint) = (partial, &receiver.endpoint);
        let (signal, message) = (endpoint.signal.name(), endpoint.secrets.hide_in(message));
        if rejected >= events as u64 {
            return Outcome::Refused(format!("{} rejected every event: {message}", endpoint.name));
        }
        metrics::counter!(REJECTED, "signal" => signal).increment(rejected);
        match (rejected, self.on_partial_success) {
            (0, _) if message.is_empty() => {}
            (0, _) => tracing::warn!(signal, "the receiver took every event, and warns: {message}"),
            (_, OnPartialSuccess::Accept) => {
                tracing::warn!(signal, rejected, "the receiver dropped some events: {message}");
            }
            (_, OnPartialSuccess::Quarantine) => {
                return Outcome::RefusedAll(format!(
                    "{} dropped {rejected} of the {events} events of a request, and stored the rest: {message}",
                    endpoint.name
                ));
            }
        }
        Outcome::Stored
    }

    /// Whether the receiver accepts another signal and still rejects this one. This signal is tried
    /// again last, to rule out an outage that has just ended.
    async fn lacks_only(&self, lacking: &Receiver) -> bool {
        // Only signals with the same endpoint are compared, since another endpoint may be another
        // server.
        let is_beside = |other: &&Receiver| {
            let (ours, theirs) = (&lacking.endpoint, &other.endpoint);
            ours.is_shared() && theirs.is_shared() && ours.signal != theirs.signal
        };
        for other in self.receivers.iter().filter(is_beside) {
            if other.probe().await.into_failure().is_none() {
                return matches!(lacking.probe().await, Answer::Unknown(_));
            }
        }
        false
    }
}

#[async_trait]
impl Exporter for OtlpExporter {
    async fn export(&self, request: &mut ExportRequest) -> Outcome {
        let signal = request.signal();
        let Some(receiver) = self.receivers.iter().find(|it| it.endpoint.signal == signal) else {
            return Outcome::RefusedAll(format!(
                "there is no endpoint for {signal}; set `endpoint` or `{signal}_endpoint`"
            ));
        };
        let EncodedRequest { body, taken, inexpressible } =
            match self.encode(request, receiver).await {
                Ok(encoded) => encoded,
                Err(reason) => return retry(reason),
            };
        let events = taken - inexpressible.len();
        request.truncate(taken);
        request.refuse(inexpressible.iter().map(|(index, reason)| (*index, reason.to_string())));
        if events == 0 {
            return Outcome::Stored;
        }
        self.judge(receiver.send(body).await, events, receiver).await
    }

    fn signal(&self, event: &Event) -> Signal {
        signal_of(event)
    }

    /// Many receivers take only one signal, so it is no failure if `endpoint` lacks the others.
    async fn check(&self) -> Result<Option<String>, SinkError> {
        let (mut findings, mut lacking) = (Vec::new(), Vec::new());
        for receiver in &self.receivers {
            let endpoint = &receiver.endpoint;
            match receiver.probe().await {
                Answer::Unknown(reason) if endpoint.is_shared() => {
                    lacking.push((endpoint.signal, reason))
                }
                answer => match answer.into_failure() {
                    None => findings.push(format!("{} takes {}", endpoint.name, endpoint.signal)),
                    Some(reason) => return Err(reason.into()),
                },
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

fn refusal(fault: Fault, reason: String) -> Outcome {
    match fault {
        Fault::Content => Outcome::Refused(reason),
        Fault::Size => Outcome::TooLarge(reason),
    }
}

fn retry(reason: String) -> Outcome {
    Outcome::Retry { reason, delay: Duration::ZERO }
}
