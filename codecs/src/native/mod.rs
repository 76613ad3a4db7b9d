//! The `native` and `native_json` codecs: Vector's own event formats.
//!
//! The binary reader is our own because prost's types copy every string, with no limit on their
//! memory. The tests give it random events that prost wrote.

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
