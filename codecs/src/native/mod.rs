//! The `native` and `native_json` codecs: Vector's own event formats.
//!
//! The binary reader is our own because prost's types copy every string, with no limit on their
//! memory. The tests give it random events that prost wrote.
//!
//! They read Vector's logs, metrics and traces, with every version of its metrics. A counter is a
//! monotonic `sum`; `incremental` is `temporality: delta`, and `absolute` is `cumulative` (an
//! absolute gauge has none). Tags are `attributes`, and a tag with several values is a list. A log
//! that is not an object is a `message`.
//!
//! A `native_json` frame is one event, an array, or several of those in a row. If one element of an
//! array is bad, the others are still decoded. If a name repeats or an integer is beyond 64 bits,
//! the frame's events also have `raw_base64`. Unknown fields of a metric go in its `metadata`.
//!
//! A frame of `native_json` may nest 127 deep, and hold about 3.7 million values.
//!
//! # The `native_json` encoding
//!
//! Logs and traces have the message's metadata. Metrics do not, since each offset would make a new
//! series.
//!
//! - OTLP's resource and scope become the tags `resource.*` and `scope.*`. A sum that is not
//!   monotonic is a gauge.
//! - Fields that Vector's metrics lack, such as the unit, exemplars, `min` and `max`, go under
//!   `details`. Vector ignores that field.
//! - A metric whose value Vector cannot read is written whole as a log with `signal: "metric"`: an
//!   exponential histogram, a histogram with no sum, and a value that is text, missing, NaN or
//!   infinite.

mod binary;
mod binary_metric;
pub(crate) mod encode;
mod json;

pub use binary::NativeDecoder;
pub use json::NativeJsonDecoder;

use crate::event::{Histogram, Metric, MetricValue, Temporality, Value};

/// A tag with one value is that value; any other is a list.
fn tag(values: Vec<Value>) -> Value {
    <[Value; 1]>::try_from(values).map_or_else(Value::Array, |[value]| value)
}

fn counter(value: Value) -> MetricValue {
    MetricValue::Sum { value, is_monotonic: true }
}

/// Settles where Vector's terms differ from ours.
fn finish(mut metric: Metric, is_absolute: bool) -> Metric {
    metric.temporality = match metric.value {
        _ if !is_absolute => Temporality::Delta,
        MetricValue::Gauge(_) => Temporality::Unspecified,
        _ => Temporality::Cumulative,
    };
    if let MetricValue::Histogram(Histogram { explicit_bounds, .. }) = &mut metric.value {
        explicit_bounds.pop_if(|bound| *bound == f64::INFINITY);
    }
    metric
}
