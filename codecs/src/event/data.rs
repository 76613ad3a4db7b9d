use std::sync::Arc;

use super::{Log, Metric, Object, Text, Trace};

/// What an [`Event`](super::Event) says.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Data {
    /// A log record.
    Log(Log),
    /// One data point.
    Metric(Arc<Metric>),
    /// One span.
    Trace(Arc<Trace>),
}

impl Data {
    /// The fields that the `json` encoding writes for this data, without the metadata.
    pub fn fields(&self) -> Object {
        match self {
            Self::Log(log) => log.to_fields(),
            Self::Metric(metric) => metric.fields(),
            Self::Trace(trace) => trace.fields(),
        }
    }

    /// An object with at least the fields whose names, but for leading underscores, are in `names`.
    pub(super) fn fields_named_like(&self, names: &[&str]) -> Object {
        match self {
            Self::Log(log) => log.fields_named_like(names),
            other => other.fields(),
        }
    }

    /// An object that has the same value at `path` as [`fields`](Self::fields).
    pub(super) fn fields_along(&self, path: &[Text]) -> Object {
        match self {
            Self::Log(log) => log.fields_along(path),
            other => other.fields(),
        }
    }
}

impl From<Log> for Data {
    #[inline]
    fn from(log: Log) -> Self {
        Self::Log(log)
    }
}

impl From<Metric> for Data {
    fn from(metric: Metric) -> Self {
        Self::Metric(Arc::new(metric))
    }
}

impl From<Trace> for Data {
    fn from(trace: Trace) -> Self {
        Self::Trace(Arc::new(trace))
    }
}
