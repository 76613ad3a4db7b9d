use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};

use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest,
    metrics::v1::{
        self as proto, ResourceMetrics, ScopeMetrics, exemplar, exponential_histogram_data_point,
        metric::Data, number_data_point, summary_data_point::ValueAtQuantile,
    },
};
use prost::Message;

use super::{
    Inexpressible,
    added::{Added, add_notes},
    common::{attributes, id, time},
    groups::{Groups, ScopeGroup, ScopeId},
    room::{LeftOut, Room},
};
use crate::event::{
    Buckets, Event, Exemplar, Histogram, Metric, MetricValue, Origin, Temporality, Value,
};

/// Points, grouped by resource, scope and metric.
#[derive(Debug, Default)]
pub(super) struct Metrics {
    groups: Groups<proto::Metric>,
    /// The place of each metric in its scope, by its encoded form without points.
    positions: HashMap<(ScopeId, Vec<u8>), usize>,
    /// The size of the metrics without their points.
    described_bytes: usize,
}

impl Metrics {
    pub(super) fn add(
        &mut self,
        event: &Event,
        metric: &Metric,
        added: &mut Added,
        room: &mut Room,
    ) -> Result<(), LeftOut> {
        let point = with_one_point(event, metric, added)?;
        let empty = proto::Metric { data: Some(without_points(&point)), ..describe(event, metric) };

        let scope =
            self.groups.scope(metric.origin.as_ref().unwrap_or(&Origin::default()), added, room)?;
        let metrics = self.groups.records(scope);
        let position = match self.positions.entry((scope, empty.encode_to_vec())) {
            Entry::Occupied(entry) => {
                room.take(point.encoded_len())?;
                *entry.get()
            }
            Entry::Vacant(entry) => {
                room.take(entry.key().1.len() + point.encoded_len())?;
                self.described_bytes += entry.key().1.len();
                metrics.push(empty);
                *entry.insert(metrics.len() - 1)
            }
        };
        if let Some(data) = &mut metrics[position].data {
            move_points(point, data);
        }
        Ok(())
    }

    pub(super) fn shared_bytes(&self) -> usize {
        self.groups.shared_bytes() + self.described_bytes
    }

    pub(super) fn into_request(self) -> ExportMetricsServiceRequest {
        let scope = |ScopeGroup { scope, schema_url, records }| ScopeMetrics {
            scope,
            schema_url,
            metrics: records,
        };
        let resources = self.groups.into_resources().map(|group| ResourceMetrics {
            resource: group.resource,
            schema_url: group.schema_url,
            scope_metrics: group.scopes.into_iter().map(scope).collect(),
        });
        ExportMetricsServiceRequest { resource_metrics: resources.collect() }
    }
}

/// The metric without its data.
fn describe(event: &Event, metric: &Metric) -> proto::Metric {
    // As attributes these would start a series each, so they go with the metric's metadata.
    let mut notes = event.note_fields();
    if let MetricValue::Gauge(value @ Value::UInt(_))
    | MetricValue::Sum { value: value @ Value::UInt(_), .. } = &metric.value
    {
        notes.push(("exact_value".into(), value.clone()));
    }
    let mut metadata = attributes(&metric.metadata);
    add_notes(notes, &mut metadata);
    proto::Metric {
        name: match metric.namespace.as_str() {
            "" => metric.name.to_string(),
            namespace => format!("{namespace}.{}", metric.name),
        },
        description: metric.description.to_string(),
        unit: metric.unit.to_string(),
        metadata,
        data: None,
    }
}

fn with_one_point(
    event: &Event,
    metric: &Metric,
    added: &mut Added,
) -> Result<Data, Inexpressible> {
    let (start_time_unix_nano, time_unix_nano) = times(event, metric)?;
    let mut attributes = attributes(&metric.attributes);
    added.extend_point(event, &mut attributes);
    let exemplars = metric.exemplars.iter().map(to_exemplar).collect::<Result<_, _>>()?;
    let (flags, aggregation_temporality) = (metric.flags, metric.temporality as i32);
    Ok(match &metric.value {
        MetricValue::Gauge(value) | MetricValue::Sum { value, .. } => {
            use number_data_point::Value::{AsDouble, AsInt};
            let data_points = vec![proto::NumberDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                exemplars,
                flags,
                value: number(value, AsInt, AsDouble)?,
            }];
            let is_monotonic = matches!(metric.value, MetricValue::Sum { is_monotonic: true, .. });
            // A gauge that gives changes is what OTLP calls a sum that is not monotonic.
            if matches!(metric.value, MetricValue::Gauge(_))
                && metric.temporality != Temporality::Delta
            {
                Data::Gauge(proto::Gauge { data_points })
            } else {
                Data::Sum(proto::Sum { data_points, aggregation_temporality, is_monotonic })
            }
        }
        MetricValue::Histogram(histogram) => {
            let data_points = vec![proto::HistogramDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                exemplars,
                flags,
                count: histogram.count,
                sum: histogram.sum,
                bucket_counts: bucket_counts(histogram, metric.origin.is_none()),
                explicit_bounds: histogram.explicit_bounds.clone(),
                min: histogram.min,
                max: histogram.max,
            }];
            Data::Histogram(proto::Histogram { data_points, aggregation_temporality })
        }
        MetricValue::ExponentialHistogram(histogram) => {
            let data_points = vec![proto::ExponentialHistogramDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                exemplars,
                flags,
                count: histogram.count,
                sum: histogram.sum,
                scale: histogram.scale,
                zero_count: histogram.zero_count,
                zero_threshold: histogram.zero_threshold,
                positive: histogram.positive.as_ref().map(to_buckets),
                negative: histogram.negative.as_ref().map(to_buckets),
                min: histogram.min,
                max: histogram.max,
            }];
            Data::ExponentialHistogram(proto::ExponentialHistogram {
                data_points,
                aggregation_temporality,
            })
        }
        MetricValue::Summary(summary) => {
            let quantiles = summary.quantiles.iter();
            let data_points = vec![proto::SummaryDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                flags,
                count: summary.count,
                sum: summary.sum,
                quantile_values: quantiles
                    .map(|at| ValueAtQuantile { quantile: at.quantile, value: at.value })
                    .collect(),
            }];
            Data::Summary(proto::Summary { data_points })
        }
        other => return Err(Inexpressible::MetricType(other.type_name())),
    })
}

/// Data of the same type and aggregation, with no points.
fn without_points(data: &Data) -> Data {
    match data {
        Data::Gauge(_) => Data::Gauge(proto::Gauge::default()),
        Data::Sum(sum) => Data::Sum(proto::Sum { data_points: Vec::new(), ..*sum }),
        Data::Histogram(histogram) => {
            Data::Histogram(proto::Histogram { data_points: Vec::new(), ..*histogram })
        }
        Data::ExponentialHistogram(histogram) => {
            let data_points = Vec::new();
            Data::ExponentialHistogram(proto::ExponentialHistogram { data_points, ..*histogram })
        }
        Data::Summary(_) => Data::Summary(proto::Summary::default()),
    }
}

fn move_points(from: Data, to: &mut Data) {
    match (from, to) {
        (Data::Gauge(from), Data::Gauge(to)) => to.data_points.extend(from.data_points),
        (Data::Sum(from), Data::Sum(to)) => to.data_points.extend(from.data_points),
        (Data::Histogram(from), Data::Histogram(to)) => to.data_points.extend(from.data_points),
        (Data::ExponentialHistogram(from), Data::ExponentialHistogram(to)) => {
            to.data_points.extend(from.data_points);
        }
        (Data::Summary(from), Data::Summary(to)) => to.data_points.extend(from.data_points),
        _ => unreachable!("a metric is found by its type, among other things"),
    }
}

/// The start and the end of the period that a point covers.
fn times(event: &Event, metric: &Metric) -> Result<(u64, u64), Inexpressible> {
    let received = metric.origin.is_none().then_some(event.metadata().timestamp);
    let end = metric.timestamp.or(received);
    let interval = Duration::from_millis(metric.interval_ms.into());
    let interval_start = || end.filter(|_| !interval.is_zero())?.checked_sub(interval).ok();
    Ok((time(metric.start_timestamp.or_else(interval_start))?, time(end)?))
}

fn number<T>(
    value: &Value,
    integer: fn(i64) -> T,
    double: fn(f64) -> T,
) -> Result<Option<T>, Inexpressible> {
    Ok(match value {
        Value::Null => None,
        Value::Int(number) => Some(integer(*number)),
        other => Some(double(other.as_f64().ok_or(Inexpressible::NotANumber)?)),
    })
}

/// OTLP needs the count above the last bound, which Vector may leave implied.
fn bucket_counts(histogram: &Histogram, may_lack_last: bool) -> Vec<u64> {
    let Histogram { explicit_bounds, bucket_counts, count, .. } = histogram;
    let implied = (may_lack_last && bucket_counts.len() == explicit_bounds.len())
        .then(|| bucket_counts.iter().fold(*count, |rest, bucket| rest.saturating_sub(*bucket)));
    bucket_counts.iter().copied().chain(implied).collect()
}

fn to_buckets(buckets: &Buckets) -> exponential_histogram_data_point::Buckets {
    let Buckets { offset, bucket_counts } = buckets.clone();
    exponential_histogram_data_point::Buckets { offset, bucket_counts }
}

fn to_exemplar(exemplar: &Exemplar) -> Result<proto::Exemplar, Inexpressible> {
    Ok(proto::Exemplar {
        time_unix_nano: time(exemplar.timestamp)?,
        value: number(&exemplar.value, exemplar::Value::AsInt, exemplar::Value::AsDouble)?,
        span_id: id("span_id", &exemplar.span_id)?,
        trace_id: id("trace_id", &exemplar.trace_id)?,
        filtered_attributes: attributes(&exemplar.filtered_attributes),
    })
}
