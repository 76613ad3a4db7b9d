use super::{ExportReader, common::time};
use crate::{
    decoder::DecodeError,
    event::{
        Buckets, Event, Exemplar, Histogram, Metric, MetricValue, Origin, Quantile, Summary,
        Temporality, Value,
    },
    protobuf_wire::{
        Reader,
        Wire::{self, Fixed64, Sized, Varint},
        zigzag,
    },
};

const TEMPORALITIES: [Temporality; 3] =
    [Temporality::Unspecified, Temporality::Delta, Temporality::Cumulative];

/// The fields that every type of data point has, each at a number of its own.
struct PointNumbers {
    attributes: u32,
    exemplars: Option<u32>,
    flags: u32,
    last: u32,
}

impl PointNumbers {
    fn of(value: &MetricValue) -> Self {
        let (attributes, exemplars, flags, last) = match value {
            MetricValue::Histogram(_) => (9, Some(8), 10, 12),
            MetricValue::ExponentialHistogram(_) => (1, Some(11), 10, 14),
            MetricValue::Summary(_) => (7, None, 8, 8),
            _ => (7, Some(5), 8, 8),
        };
        Self { attributes, exemplars, flags, last }
    }
}

impl ExportReader<'_, '_> {
    pub(super) fn metric(&mut self, record: Reader, origin: &Origin) -> Result<(), DecodeError> {
        // What the points have in common.
        let mut metric = Metric { origin: Some(origin.clone()), ..Metric::default() };
        let (mut message, mut metadata, mut data) = (record, Vec::new(), None);
        while let Some(field) = message.field()? {
            match field {
                (1, Sized(text)) => metric.name = self.frame.text(text),
                (2, Sized(text)) => metric.description = self.frame.text(text),
                (3, Sized(text)) => metric.unit = self.frame.text(text),
                (number @ (5 | 7 | 9..=11), Sized(points)) => {
                    if data.replace(points).is_some() {
                        self.frame.skip();
                    }
                    metric.value = match number {
                        5 => MetricValue::Gauge(Value::Null),
                        7 => MetricValue::Sum { value: Value::Null, is_monotonic: false },
                        9 => MetricValue::Histogram(Histogram::default()),
                        10 => MetricValue::ExponentialHistogram(Box::default()),
                        _ => MetricValue::Summary(Summary::default()),
                    };
                }
                (12, Sized(pair)) => self.attribute(pair, &mut metadata, 0)?,
                _ => self.frame.other(field, 12, message)?,
            }
        }
        if metric.name.is_empty() {
            self.unmarked(record, "a metric has no name")?;
        }
        let Some(points) = data else {
            self.frame.flaws += 1;
            return Ok(());
        };
        let metadata = self.frame.object(metadata);
        metric.metadata = self.share(metadata)?;
        self.aggregation(points, &mut metric)?;
        self.members(points, 1, |this, point| {
            let point = this.point(point, metric.clone())?;
            let event = Event::new(point, this.frame.events.metadata().clone());
            this.push(event, origin, &metric.metadata)
        })
    }

    /// Reads what stands beside the points.
    fn aggregation(&mut self, mut message: Reader, metric: &mut Metric) -> Result<(), DecodeError> {
        let last = match metric.value {
            MetricValue::Gauge(_) | MetricValue::Summary(_) => 1,
            MetricValue::Sum { .. } => 3,
            _ => 2,
        };
        while let Some(field) = message.field()? {
            match (field, &mut metric.value) {
                ((1, Sized(_)), _) => {}
                ((2, Varint(number)), _) if last >= 2 => {
                    metric.temporality = self.frame.variant(&TEMPORALITIES, number);
                }
                ((3, Varint(flag)), MetricValue::Sum { is_monotonic, .. }) => {
                    *is_monotonic = flag != 0;
                }
                _ => self.frame.other(field, last, message)?,
            }
        }
        Ok(())
    }

    fn point(&mut self, mut message: Reader, mut point: Metric) -> Result<Metric, DecodeError> {
        let (numbers, mut attributes) = (PointNumbers::of(&point.value), Vec::new());
        while let Some(field) = message.field()? {
            match field {
                (2, Fixed64(nanos)) => point.start_timestamp = time(nanos),
                (3, Fixed64(nanos)) => point.timestamp = time(nanos),
                (number, Sized(pair)) if number == numbers.attributes => {
                    self.attribute(pair, &mut attributes, 0)?;
                }
                (number, Sized(exemplar)) if Some(number) == numbers.exemplars => {
                    let exemplar = self.exemplar(exemplar)?;
                    self.frame.append(&mut point.exemplars, exemplar)?;
                }
                (number, Varint(bits)) if number == numbers.flags => point.flags = bits as u32,
                _ if self.measurement(field, &mut point.value)? => {}
                _ => self.frame.other(field, numbers.last, message)?,
            }
        }
        Ok(Metric { attributes: self.frame.object(attributes), ..point })
    }

    /// Reads a field that only this type of point has. Returns whether it is one.
    fn measurement(
        &mut self,
        field: (u32, Wire),
        value: &mut MetricValue,
    ) -> Result<bool, DecodeError> {
        let float = f64::from_bits;
        match value {
            MetricValue::Gauge(value) | MetricValue::Sum { value, .. } => match field {
                (4, Fixed64(bits)) => *value = float(bits).into(),
                (6, Fixed64(bits)) => *value = bits.cast_signed().into(),
                _ => return Ok(false),
            },
            MetricValue::Histogram(histogram) => match field {
                (4, Fixed64(count)) => histogram.count = count,
                (5, Fixed64(bits)) => histogram.sum = Some(float(bits)),
                (6, list @ (Sized(_) | Fixed64(_))) => {
                    self.frame.append_fixed(&mut histogram.bucket_counts, list, u64::from)?;
                }
                (7, list @ (Sized(_) | Fixed64(_))) => {
                    self.frame.append_fixed(&mut histogram.explicit_bounds, list, float)?;
                }
                (11, Fixed64(bits)) => histogram.min = Some(float(bits)),
                (12, Fixed64(bits)) => histogram.max = Some(float(bits)),
                _ => return Ok(false),
            },
            MetricValue::ExponentialHistogram(histogram) => match field {
                (4, Fixed64(count)) => histogram.count = count,
                (5, Fixed64(bits)) => histogram.sum = Some(float(bits)),
                (6, Varint(scale)) => histogram.scale = zigzag(scale),
                (7, Fixed64(count)) => histogram.zero_count = count,
                (8, Sized(side)) => {
                    self.buckets(side, histogram.positive.get_or_insert_default())?
                }
                (9, Sized(side)) => {
                    self.buckets(side, histogram.negative.get_or_insert_default())?
                }
                (12, Fixed64(bits)) => histogram.min = Some(float(bits)),
                (13, Fixed64(bits)) => histogram.max = Some(float(bits)),
                (14, Fixed64(bits)) => histogram.zero_threshold = float(bits),
                _ => return Ok(false),
            },
            MetricValue::Summary(summary) => match field {
                (4, Fixed64(count)) => summary.count = count,
                (5, Fixed64(bits)) => summary.sum = float(bits),
                (6, Sized(quantile)) => {
                    let quantile = self.quantile(quantile)?;
                    self.frame.append(&mut summary.quantiles, quantile)?;
                }
                _ => return Ok(false),
            },
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn buckets(&mut self, mut message: Reader, buckets: &mut Buckets) -> Result<(), DecodeError> {
        while let Some(field) = message.field()? {
            match field {
                (1, Varint(offset)) => buckets.offset = zigzag(offset),
                (2, list @ (Sized(_) | Varint(_))) => {
                    self.frame.append_varints(&mut buckets.bucket_counts, list, u64::from)?;
                }
                _ => self.frame.other(field, 2, message)?,
            }
        }
        Ok(())
    }

    fn quantile(&mut self, mut message: Reader) -> Result<Quantile, DecodeError> {
        let mut quantile = Quantile::default();
        while let Some(field) = message.field()? {
            match field {
                (1, Fixed64(bits)) => quantile.quantile = f64::from_bits(bits),
                (2, Fixed64(bits)) => quantile.value = f64::from_bits(bits),
                _ => self.frame.other(field, 2, message)?,
            }
        }
        Ok(quantile)
    }

    fn exemplar(&mut self, mut message: Reader) -> Result<Exemplar, DecodeError> {
        let (mut exemplar, mut attributes) = (Exemplar::default(), Vec::new());
        while let Some(field) = message.field()? {
            match field {
                (2, Fixed64(nanos)) => exemplar.timestamp = time(nanos),
                (3, Fixed64(bits)) => exemplar.value = f64::from_bits(bits).into(),
                (4, Sized(id)) => exemplar.span_id = self.id(id),
                (5, Sized(id)) => exemplar.trace_id = self.id(id),
                (6, Fixed64(bits)) => exemplar.value = bits.cast_signed().into(),
                (7, Sized(pair)) => self.attribute(pair, &mut attributes, 0)?,
                _ => self.frame.other(field, 7, message)?,
            }
        }
        Ok(Exemplar { filtered_attributes: self.frame.object(attributes), ..exemplar })
    }
}
