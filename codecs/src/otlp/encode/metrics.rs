use std::time::Duration;

use super::{Inexpressible, groups::Groups, messaging};
use crate::{
    event::{
        Event, Exemplar, ExponentialHistogram, Histogram, Metric, MetricValue, Origin, Summary,
        Temporality, Text, Value,
    },
    protobuf_wire::Writer,
};

/// The numbers of the data fields that have no temporality.
const GAUGE: u32 = 5;
const SUMMARY: u32 = 11;

pub(super) fn add(
    event: &Event,
    metric: &Metric,
    groups: &mut Groups,
) -> Result<(), Inexpressible> {
    let mut out = Writer::default();
    // As attributes these would start a series each, so they go with the metric's metadata.
    let mut notes: Vec<_> = messaging::notes(event).collect();
    // The numbers of the metric's data field, and of the point's attributes, exemplars and flags.
    let (data, attributes, exemplars, flags) = match &metric.value {
        MetricValue::Gauge(value) | MetricValue::Sum { value, .. } => {
            write_number(value, 4, &mut out)?;
            if let Value::UInt(_) = value {
                notes.push(("exact_value".into(), value.clone()));
            }
            // A gauge that gives changes is what OTLP calls a sum that is not monotonic.
            let is_gauge = matches!(metric.value, MetricValue::Gauge(_))
                && metric.temporality != Temporality::Delta;
            (if is_gauge { GAUGE } else { 7 }, 7, Some(5), 8)
        }
        MetricValue::Histogram(histogram) => {
            write_histogram(histogram, metric.origin.is_none(), &mut out);
            (9, 9, Some(8), 10)
        }
        MetricValue::ExponentialHistogram(histogram) => {
            write_exponential(histogram, &mut out);
            (10, 1, Some(11), 10)
        }
        MetricValue::Summary(summary) => {
            write_summary(summary, &mut out);
            (SUMMARY, 7, None, 8)
        }
        other => return Err(Inexpressible::MetricType(other.type_name())),
    };
    write_times(event, metric, &mut out)?;
    out.varint_set(flags, metric.flags);
    messaging::write_for_point(event, &metric.attributes, attributes, &mut out);
    if let Some(number) = exemplars {
        for exemplar in &metric.exemplars {
            out.message(number, |out| write_exemplar(exemplar, out))?;
        }
    }

    let scope = groups.scope(metric.origin.as_ref().unwrap_or(&Origin::default()));
    let (mut identity, mut aggregation) = (Writer::default(), Writer::default());
    write_identity(metric, &notes, &mut identity);
    if !matches!(data, GAUGE | SUMMARY) {
        aggregation.varint_set(2, metric.temporality as u64);
        aggregation.varint_set(3, is_monotonic(metric));
    }
    let points = groups.metric(scope, identity, data, aggregation);
    groups.add(points, 1, &out);
    Ok(())
}

fn is_monotonic(metric: &Metric) -> bool {
    matches!(metric.value, MetricValue::Sum { is_monotonic: true, .. })
}

fn write_identity(metric: &Metric, notes: &[(Text, Value)], out: &mut Writer) {
    match metric.namespace.as_str() {
        "" => out.text_set(1, &metric.name),
        namespace => out.text_set(1, &format!("{namespace}.{}", metric.name)),
    }
    out.text_set(2, &metric.description);
    out.text_set(3, &metric.unit);
    out.attributes(12, &metric.metadata);
    for (name, value) in notes.iter().filter(|(name, _)| metric.metadata.get(name).is_none()) {
        out.attribute(12, name, value);
    }
}

fn write_times(event: &Event, metric: &Metric, out: &mut Writer) -> Result<(), Inexpressible> {
    let received = metric.origin.is_none().then_some(event.metadata().timestamp);
    let time = metric.timestamp.or(received);
    let interval = Duration::from_millis(metric.interval_ms.into());
    let interval_start = || time.filter(|_| !interval.is_zero())?.checked_sub(interval).ok();
    out.time(2, metric.start_timestamp.or_else(interval_start))?;
    out.time(3, time)
}

/// Writes an integer as the field 6, and another number as the field `float`.
fn write_number(value: &Value, float: u32, out: &mut Writer) -> Result<(), Inexpressible> {
    match value {
        Value::Null => {}
        Value::Int(number) => out.fixed64(6, number.cast_unsigned()),
        other => out.double(float, other.as_f64().ok_or(Inexpressible::NotANumber)?),
    }
    Ok(())
}

fn write_histogram(histogram: &Histogram, may_lack_last: bool, out: &mut Writer) {
    let Histogram { explicit_bounds, bucket_counts, count, .. } = histogram;
    // OTLP needs the count above the last bound, which Vector may leave implied.
    let implied = (may_lack_last && bucket_counts.len() == explicit_bounds.len())
        .then(|| bucket_counts.iter().fold(*count, |rest, bucket| rest.saturating_sub(*bucket)));
    out.fixed64(4, *count);
    out.double_some(5, histogram.sum);
    out.packed_fixed64(6, bucket_counts.iter().copied().chain(implied));
    out.packed_fixed64(7, explicit_bounds.iter().map(|bound| bound.to_bits()));
    out.double_some(11, histogram.min);
    out.double_some(12, histogram.max);
}

fn write_exponential(histogram: &ExponentialHistogram, out: &mut Writer) {
    out.fixed64(4, histogram.count);
    out.double_some(5, histogram.sum);
    out.zigzag(6, histogram.scale);
    out.fixed64(7, histogram.zero_count);
    for (number, side) in [(8, &histogram.positive), (9, &histogram.negative)] {
        if let Some(buckets) = side {
            out.message(number, |out| {
                out.zigzag(1, buckets.offset);
                out.packed_varints(2, &buckets.bucket_counts);
            });
        }
    }
    out.double_some(12, histogram.min);
    out.double_some(13, histogram.max);
    out.double(14, histogram.zero_threshold);
}

fn write_summary(summary: &Summary, out: &mut Writer) {
    out.fixed64(4, summary.count);
    out.double(5, summary.sum);
    for quantile in &summary.quantiles {
        out.message(6, |out| {
            out.double(1, quantile.quantile);
            out.double(2, quantile.value);
        });
    }
}

fn write_exemplar(exemplar: &Exemplar, out: &mut Writer) -> Result<(), Inexpressible> {
    out.time(2, exemplar.timestamp)?;
    write_number(&exemplar.value, 3, out)?;
    out.id(4, "span_id", &exemplar.span_id)?;
    out.id(5, "trace_id", &exemplar.trace_id)?;
    out.attributes(7, &exemplar.filtered_attributes);
    Ok(())
}
