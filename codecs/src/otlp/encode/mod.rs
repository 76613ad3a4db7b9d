//! Events to OTLP's binary export requests, through the official message types.

mod added;
mod common;
mod field;
mod groups;
mod json;
mod logs;
mod metrics;
mod plain_logs;
mod record;
mod request;
mod room;
mod traces;
mod unclaimed;

pub use request::{encode_request, signal_of};

use crate::event::Object;

/// What is added to the records. By default, what came from OTLP leaves as it came.
#[derive(Clone, Debug, Default)]
pub struct RecordOptions {
    /// Whether records get their message's metadata as attributes. With `None`, those do that did
    /// not come from OTLP.
    pub amqp_attributes: Option<bool>,
    /// Attributes for every resource that does not have them.
    pub resource: Object,
}

impl RecordOptions {
    fn leaves_otlp_unchanged(&self) -> bool {
        self.amqp_attributes != Some(true) && self.resource.is_empty()
    }
}

/// What [`encode_request`] made of some events.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EncodedRequest {
    /// The request, in Protocol Buffers. It is empty if no event is in it.
    pub body: Vec<u8>,
    /// How many of the events are in the request or inexpressible. The rest found no room.
    pub taken: usize,
    /// The index of each event that OTLP cannot express, with the reason.
    pub inexpressible: Vec<(usize, Inexpressible)>,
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
    /// The event is part of a request that cannot be taken apart.
    #[error("the request that the event came in is malformed")]
    Malformed,
}
