//! Events to OTLP's binary export requests, and what a receiver answers to them.

mod common;
mod groups;
mod logs;
mod loose;
mod messaging;
mod metrics;
mod response;
mod traces;

use groups::Groups;
pub use response::{PartialSuccess, partial_success, status_message};

use crate::event::{Data, Event, Signal};

/// What [`encode`] made of some events. Each is in one request, or is inexpressible.
#[derive(Clone, Debug, Default)]
pub struct Export {
    /// At most one for each signal.
    pub requests: Vec<Request>,
    /// The index of each event that is in no request, with the reason.
    pub inexpressible: Vec<(usize, Inexpressible)>,
}

/// One export request.
#[derive(Clone, Debug)]
pub struct Request {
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
    let mut inexpressible = Vec::new();
    let mut drafts = Signal::ALL.map(|signal| (signal, Groups::default(), Vec::new()));
    for (index, event) in events.iter().enumerate() {
        let reading = event.as_metric().and_then(logs::from_text_reading);
        let (_, groups, held) = match (event.data(), &mut drafts) {
            (Data::Metric(_), [_, metrics, _]) if reading.is_none() => metrics,
            (Data::Trace(_), [_, _, traces]) => traces,
            (_, [logs, _, _]) => logs,
        };
        match add(event, reading.as_ref().unwrap_or(event.data()), groups) {
            Ok(()) => held.push(index),
            Err(reason) => inexpressible.push((index, reason)),
        }
    }
    let requests = drafts
        .into_iter()
        .filter(|(.., events)| !events.is_empty())
        .map(|(signal, groups, events)| Request { signal, body: groups.into_request(), events });
    Export { requests: requests.collect(), inexpressible }
}

fn add(event: &Event, data: &Data, groups: &mut Groups) -> Result<(), Inexpressible> {
    match data {
        Data::Log(log) => logs::add(event, log, groups),
        Data::Metric(metric) => metrics::add(event, metric, groups)?,
        Data::Trace(trace) => traces::add(event, trace, groups)?,
    }
    Ok(())
}
