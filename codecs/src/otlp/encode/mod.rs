//! Events to OTLP's binary export requests, through the official message types.

mod common;
mod groups;
mod logs;
mod messaging;
mod metrics;
mod traces;
mod unclaimed;

use prost::Message;

use self::{logs::Logs, metrics::Metrics, traces::Spans};
use crate::event::{Data, Event, Signal};

/// What [`encode`] made of some events. Each is in one request, or is inexpressible.
#[derive(Clone, Debug, Default)]
pub struct Export {
    /// At most one for each signal.
    pub requests: Vec<EncodedRequest>,
    /// The index of each event that is in no request, with the reason.
    pub inexpressible: Vec<(usize, Inexpressible)>,
}

/// One export request.
#[derive(Clone, Debug)]
pub struct EncodedRequest {
    /// The signal. Over HTTP, the path is `/v1/` and its [name](Signal::name).
    pub signal: Signal,
    /// The request, in Protocol Buffers.
    pub body: Vec<u8>,
    /// The indices of the events that it holds, rising.
    pub events: Vec<usize>,
}

/// Why OTLP cannot express an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Inexpressible {
    /// The metric is a set, a distribution or a sketch.
    #[error("OTLP has no metric of the type `{0}`")]
    MetricType(&'static str),
    /// A value that must be a number is not.
    #[error("the metric's value is not a number")]
    NotANumber,
    /// A trace is no span, or an id is malformed.
    #[error("OTLP needs `{field}` to be {digits} hex digits")]
    Id {
        /// The field at fault.
        field: &'static str,
        /// The length of such an id.
        digits: usize,
    },
    /// A time of a metric or span is out of OTLP's range.
    #[error("OTLP has no times before 1970 or after 2554")]
    Time,
}

/// Writes `events` as requests, grouped by resource and scope, and points also by metric.
///
/// What came from OTLP is written as it was sent, with the message's metadata as more attributes.
pub fn encode(events: &[Event]) -> Export {
    let (mut logs, mut metrics, mut spans) = <(Logs, Metrics, Spans)>::default();
    let (mut held, mut inexpressible) = (<[Vec<usize>; 3]>::default(), Vec::new());
    for (index, event) in events.iter().enumerate() {
        let reading = event.as_metric().and_then(logs::from_text_reading);
        let signal = match reading.as_ref().unwrap_or(event.data()) {
            Data::Log(log) => {
                logs.add(event, log);
                Ok(Signal::Logs)
            }
            Data::Metric(metric) => metrics.add(event, metric).map(|()| Signal::Metrics),
            Data::Trace(trace) => spans.add(event, trace).map(|()| Signal::Traces),
        };
        match signal {
            Ok(signal) => held[signal as usize].push(index),
            Err(reason) => inexpressible.push((index, reason)),
        }
    }
    let bodies = [
        logs.into_request().encode_to_vec(),
        metrics.into_request().encode_to_vec(),
        spans.into_request().encode_to_vec(),
    ];
    let requests = (Signal::ALL.into_iter().zip(bodies).zip(held))
        .map(|((signal, body), events)| EncodedRequest { signal, body, events })
        .filter(|request| !request.events.is_empty());
    Export { requests: requests.collect(), inexpressible }
}
