//! The samples that follow one `# TYPE` line.

use std::collections::HashMap;

use super::sample::Sample;
use crate::{
    decoder::{DecodeError, Events},
    event::{
        Histogram, Metric, MetricValue, Object, Quantile, Summary, Temporality, Text, Timestamp,
        Value,
    },
};

#[derive(Default)]
pub(super) struct Family {
    pub name: Text,
    kind: Text,
    description: Text,
    unit: Text,
    /// The samples of each histogram or summary, in the order that each was first seen.
    points: Vec<Vec<Sample>>,
    positions: HashMap<PointKey, usize>,
}

/// The labels that the samples of one point share, in the order of their names, and their time.
type PointKey = (Vec<(Text, Text)>, Option<Timestamp>);

impl Family {
    pub(super) fn named(name: Text) -> Self {
        Self { name, ..Self::default() }
    }

    pub(super) fn describe(&mut self, keyword: &str, text: Text) {
        match keyword {
            "TYPE" => self.kind = text.to_ascii_lowercase().into(),
            "UNIT" => self.unit = text,
            _ => {
                self.description =
                    Vec::from_iter(text.split(r"\\").map(|it| it.replace(r"\n", "\n")))
                        .join(r"\")
                        .into()
            }
        }
    }

    pub(super) fn has(&self, sample: &Sample) -> bool {
        matches!(
            self.suffix(sample),
            Some("" | "_total" | "_bucket" | "_sum" | "_count" | "_created")
        )
    }

    pub(super) fn add(&mut self, sample: Sample, events: &mut Events) -> Result<(), DecodeError> {
        let Some(bound) = self.bound_label().filter(|_| self.suffix(&sample) != Some("_created"))
        else {
            return events.push(self.single(sample));
        };
        events.reserve(size_of::<Sample>() + sample.labels.footprint())?;
        let shared = sample.labels.iter().filter(|(name, _)| *name != bound);
        let mut labels =
            Vec::from_iter(shared.map(|(name, value)| (name.clone(), value.to_text())));
        labels.sort_unstable();
        let position =
            *self.positions.entry((labels, sample.timestamp)).or_insert(self.points.len());
        match self.points.get_mut(position) {
            Some(samples) => samples.push(sample),
            None => self.points.push(vec![sample]),
        }
        Ok(())
    }

    /// Samples that make no whole histogram or summary stay single ones, as they do in Prometheus.
    pub(super) fn finish(mut self, events: &mut Events) -> Result<(), DecodeError> {
        for mut samples in std::mem::take(&mut self.points) {
            let Some((value, temporality)) = self.joined(&samples) else {
                samples.into_iter().try_for_each(|sample| events.push(self.single(sample)))?;
                continue;
            };
            let Sample { mut labels, timestamp, .. } = samples.swap_remove(0);
            labels.remove(self.bound_label().unwrap_or_default());
            events.push(Metric {
                value,
                temporality,
                ..self.metric(self.name.clone(), labels, timestamp)
            })?;
        }
        Ok(())
    }

    fn suffix<'a>(&self, sample: &'a Sample) -> Option<&'a str> {
        sample.name.strip_prefix(self.name.as_str()).filter(|_| !self.name.is_empty())
    }

    fn bound_label(&self) -> Option<&'static str> {
        match self.kind.as_str() {
            "histogram" => Some("le"),
            "summary" => Some("quantile"),
            _ => None,
        }
    }

    fn single(&self, sample: Sample) -> Metric {
        let (value, temporality) = match (self.kind.as_str(), self.suffix(&sample)) {
            ("counter", Some("" | "_total")) => (
                MetricValue::Sum { value: sample.value, is_monotonic: true },
                Temporality::Cumulative,
            ),
            _ => (MetricValue::Gauge(sample.value), Temporality::Unspecified),
        };
        Metric { value, temporality, ..self.metric(sample.name, sample.labels, sample.timestamp) }
    }

    fn metric(&self, name: Text, attributes: Object, timestamp: Option<Timestamp>) -> Metric {
        let (description, unit) = (self.description.clone(), self.unit.clone());
        Metric { name, description, unit, attributes, timestamp, ..Metric::default() }
    }

    fn joined(&self, samples: &[Sample]) -> Option<(MetricValue, Temporality)> {
        let (mut count, mut sum, mut bounded) = (None, None, Vec::new());
        for sample in samples {
            let bound = sample.labels.get(self.bound_label()?).and_then(Value::as_str);
            match (self.suffix(sample)?, bound, self.kind.as_str()) {
                ("_count", None, _) if count.is_none() => count = Some(whole(&sample.value)?),
                ("_sum", None, _) if sum.is_none() => sum = sample.value.as_f64(),
                ("_bucket", Some(bound), "histogram") | ("", Some(bound), "summary") => {
                    bounded.push((bound.parse::<f64>().ok()?, &sample.value));
                }
                _ => return None,
            }
        }
        bounded.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        bounded.is_sorted_by(|(a, _), (b, _)| a < b).then_some(())?;
        if self.kind == "summary" {
            let quantile = |(quantile, value): (f64, &Value)| {
                Some(Quantile { quantile, value: value.as_f64()? })
            };
            let quantiles = bounded.into_iter().map(quantile).collect::<Option<_>>()?;
            return Some((
                MetricValue::Summary(Summary { count: count?, sum: sum?, quantiles }),
                Temporality::Unspecified,
            ));
        }
        // Each of Prometheus's buckets includes those below it, and the last includes all.
        let mut below = 0;
        let own = |(_, value): &(f64, &Value)| {
            whole(value)?.checked_sub(std::mem::replace(&mut below, whole(value)?))
        };
        let bucket_counts = bounded.iter().map(own).collect::<Option<_>>()?;
        bounded.pop().filter(|(bound, _)| {
            *bound == f64::INFINITY && count.is_none_or(|count| count == below)
        })?;
        let explicit_bounds = bounded.into_iter().map(|(bound, _)| bound).collect();
        let histogram =
            Histogram { count: below, sum, explicit_bounds, bucket_counts, ..Histogram::default() };
        Some((MetricValue::Histogram(histogram), Temporality::Cumulative))
    }
}

/// Clients write a count as `3`, `3.0` or `3e+06`.
fn whole(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| value.as_f64().filter(|it| *it == (*it as u64) as f64).map(|it| it as u64))
}
