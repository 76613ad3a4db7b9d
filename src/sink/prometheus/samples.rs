//! The samples that stand for one data point.

use amqp_source_codecs::event::{Histogram, Metric, MetricValue, Temporality, Value};

/// The NaN by which Prometheus marks that a series has no value.
const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

pub(super) struct Sample {
    /// What follows the metric's name.
    pub suffix: &'static str,
    /// The value of `le` or `quantile`.
    pub bound: Option<f64>,
    pub value: f64,
}

/// Sets `samples` to those of `metric`, and returns the name of the label for their bounds.
pub(super) fn of(metric: &Metric, samples: &mut Vec<Sample>) -> Result<&'static str, String> {
    if metric.temporality == Temporality::Delta {
        let kind = metric.value.type_name();
        return Err(format!(
            "Prometheus cannot hold a delta {kind}; have the producer send cumulative ones"
        ));
    }
    samples.clear();
    let mut add = |suffix, bound, value| samples.push(Sample { suffix, bound, value });
    match &metric.value {
        MetricValue::Gauge(value) | MetricValue::Sum { value, .. } => {
            let number = if *value == Value::Null { Some(STALE) } else { value.as_f64() };
            add(
                "",
                None,
                number
                    .or(value.as_bool().map(f64::from))
                    .ok_or("the metric's value is not a number")?,
            );
            Ok("")
        }
        MetricValue::Histogram(Histogram {
            count, sum, explicit_bounds, bucket_counts, ..
        }) => {
            let mut up_to_here = 0.0;
            for (bound, own) in
                explicit_bounds.iter().zip(bucket_counts).filter(|(it, _)| **it != f64::INFINITY)
            {
                up_to_here += *own as f64;
                add("_bucket", Some(*bound), up_to_here);
            }
            add("_bucket", Some(f64::INFINITY), *count as f64);
            add("_count", None, *count as f64);
            sum.iter().for_each(|sum| add("_sum", None, *sum));
            Ok("le")
        }
        MetricValue::Summary(summary) => {
            summary.quantiles.iter().for_each(|it| add("", Some(it.quantile), it.value));
            add("_count", None, summary.count as f64);
            add("_sum", None, summary.sum);
            Ok("quantile")
        }
        other => Err(format!(
            "Prometheus's remote write has no metric of the type `{}`",
            other.type_name()
        )),
    }
}
