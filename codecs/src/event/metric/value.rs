use crate::event::{FieldTarget, Fields, Object, Text, Value, array, object};

/// The type of a [`Metric`](super::Metric), with what was measured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MetricValue {
    /// A reading: a number, the text of an Influx string field, or null if none was recorded.
    Gauge(Value),
    /// A count or total.
    Sum {
        /// A number, or null if none was recorded.
        value: Value,
        /// Whether it only ever grows, as a counter does.
        is_monotonic: bool,
    },
    /// Counts in buckets with stated bounds.
    Histogram(Histogram),
    /// Counts in buckets whose bounds are powers of one base.
    ExponentialHistogram(Box<ExponentialHistogram>),
    /// Quantiles that the producer worked out.
    Summary(Summary),
    /// The distinct values that were seen.
    Set(Vec<Text>),
    /// Samples that have not been aggregated.
    Distribution(Distribution),
    /// The Datadog Agent's DDSketch.
    Sketch(Sketch),
}

/// Counts in buckets with stated bounds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// The number of measurements.
    pub count: u64,
    /// Their sum.
    pub sum: Option<f64>,
    /// The least.
    pub min: Option<f64>,
    /// The greatest.
    pub max: Option<f64>,
    /// The upper bound of each bucket, inclusive.
    pub explicit_bounds: Vec<f64>,
    /// The count in each bucket, not cumulative. If there is one more count than there are bounds,
    /// the last is for the values above the highest bound.
    pub bucket_counts: Vec<u64>,
}

/// Counts in buckets whose bounds are the powers of `2^(2^-scale)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExponentialHistogram {
    /// The number of measurements.
    pub count: u64,
    /// Their sum.
    pub sum: Option<f64>,
    /// The least.
    pub min: Option<f64>,
    /// The greatest.
    pub max: Option<f64>,
    /// The resolution.
    pub scale: i32,
    /// The number of measurements within `zero_threshold` of zero.
    pub zero_count: u64,
    /// How far from zero a measurement still counts as zero.
    pub zero_threshold: f64,
    /// The buckets above zero.
    pub positive: Option<Buckets>,
    /// The buckets below zero.
    pub negative: Option<Buckets>,
}

/// Adjacent buckets of an [`ExponentialHistogram`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buckets {
    /// The index of the first.
    pub offset: i32,
    /// The count of each.
    pub bucket_counts: Vec<u64>,
}

/// Quantiles that the producer worked out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The number of measurements.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
    /// The quantiles.
    pub quantiles: Vec<Quantile>,
}

/// One quantile of a [`Summary`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quantile {
    /// From 0 to 1.
    pub quantile: f64,
    /// The value there.
    pub value: f64,
}

/// Samples that have not been aggregated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distribution {
    /// The samples.
    pub samples: Vec<Sample>,
    /// What they are meant to become.
    pub statistic: Statistic,
}

/// One sample of a [`Distribution`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// The measurement.
    pub value: f64,
    /// How many measurements it stands for.
    pub rate: u32,
}

/// What a [`Distribution`] is meant to be aggregated into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Statistic {
    /// Counts in buckets.
    #[default]
    Histogram,
    /// Quantiles.
    Summary,
}

/// The Datadog Agent's DDSketch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sketch {
    /// The number of measurements.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// Their mean.
    pub avg: f64,
    /// The index of each bin that is in use.
    pub bin_keys: Vec<i32>,
    /// The count of each of those bins.
    pub bin_counts: Vec<u32>,
}

impl MetricValue {
    /// The `type` that the `json` encoding writes.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Gauge(_) => "gauge",
            Self::Sum { .. } => "sum",
            Self::Histogram(_) => "histogram",
            Self::ExponentialHistogram(_) => "exponential_histogram",
            Self::Summary(_) => "summary",
            Self::Set(_) => "set",
            Self::Distribution(_) => "distribution",
            Self::Sketch(_) => "sketch",
        }
    }

    pub(super) fn add_to(&self, fields: &mut Fields<impl FieldTarget>) {
        let mut totals = |count: u64, sum: Option<f64>, min: Option<f64>, max: Option<f64>| {
            fields.put("count", count);
            fields.put_some("sum", sum);
            fields.put_some("min", min);
            fields.put_some("max", max);
        };
        match self {
            Self::Gauge(value) => fields.put("value", value.clone()),
            Self::Sum { value, is_monotonic } => {
                fields.put("value", value.clone());
                fields.put("is_monotonic", *is_monotonic);
            }
            Self::Histogram(histogram) => {
                totals(histogram.count, histogram.sum, histogram.min, histogram.max);
                fields.put("explicit_bounds", array(&histogram.explicit_bounds, f64::clone));
                fields.put("bucket_counts", array(&histogram.bucket_counts, u64::clone));
            }
            Self::ExponentialHistogram(histogram) => {
                totals(histogram.count, histogram.sum, histogram.min, histogram.max);
                fields.put("scale", histogram.scale);
                fields.put("zero_count", histogram.zero_count);
                fields.put("zero_threshold", histogram.zero_threshold);
                fields.put_some("positive", histogram.positive.as_ref().map(Buckets::fields));
                fields.put_some("negative", histogram.negative.as_ref().map(Buckets::fields));
            }
            Self::Summary(summary) => {
                totals(summary.count, Some(summary.sum), None, None);
                fields.put("quantiles", array(&summary.quantiles, Quantile::fields));
            }
            Self::Set(values) => {
                totals(values.len() as u64, None, None, None);
                fields.put("values", array(values, Text::clone));
            }
            Self::Distribution(Distribution { samples, statistic }) => {
                let count = samples.iter().map(|sample| u64::from(sample.rate)).sum();
                let weighted = samples.iter().map(|sample| sample.value * f64::from(sample.rate));
                totals(count, Some(weighted.fold(0.0, |sum, value| sum + value)), None, None);
                fields.put("samples", array(samples, Sample::fields));
                fields.put("statistic", Text::from_static(statistic.name()));
            }
            Self::Sketch(sketch) => {
                totals(sketch.count, Some(sketch.sum), Some(sketch.min), Some(sketch.max));
                fields.put("avg", sketch.avg);
                fields.put("bin_keys", array(&sketch.bin_keys, i32::clone));
                fields.put("bin_counts", array(&sketch.bin_counts, u32::clone));
            }
        }
    }

    pub(super) fn footprint(&self) -> usize {
        match self {
            Self::Gauge(value) | Self::Sum { value, .. } => value.footprint(),
            Self::Histogram(histogram) => {
                held(&histogram.explicit_bounds) + held(&histogram.bucket_counts)
            }
            Self::ExponentialHistogram(histogram) => {
                let sides = histogram.positive.iter().chain(&histogram.negative);
                let counts: usize = sides.map(|side| held(&side.bucket_counts)).sum();
                size_of::<ExponentialHistogram>() + counts
            }
            Self::Summary(summary) => held(&summary.quantiles),
            Self::Set(values) => held(values) + values.iter().map(|text| text.len()).sum::<usize>(),
            Self::Distribution(distribution) => held(&distribution.samples),
            Self::Sketch(sketch) => held(&sketch.bin_keys) + held(&sketch.bin_counts),
        }
    }
}

impl Default for MetricValue {
    /// A gauge with no reading.
    fn default() -> Self {
        Self::Gauge(Value::Null)
    }
}

impl Buckets {
    fn fields(&self) -> Object {
        let counts = array(&self.bucket_counts, u64::clone);
        object([("offset", self.offset.into()), ("bucket_counts", counts)])
    }
}

impl Quantile {
    pub(crate) fn fields(&self) -> Object {
        object([("quantile", self.quantile.into()), ("value", self.value.into())])
    }
}

impl Sample {
    pub(crate) fn fields(&self) -> Object {
        object([("value", self.value.into()), ("rate", self.rate.into())])
    }
}

impl Statistic {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Histogram => "histogram",
            Self::Summary => "summary",
        }
    }
}

fn held<T>(list: &Vec<T>) -> usize {
    list.capacity() * size_of::<T>()
}
