//! Vector's metrics in Protocol Buffers, in each version that it has written.

use super::binary::{FORMAT, full_metadata, list, map_entry, timestamp, value};
use crate::{
    decoder::DecodeError,
    event::{
        Distribution, Histogram, Metric, MetricValue, Quantile, Sample, Sketch, Statistic, Summary,
        Value,
    },
    protobuf_wire::{
        FrameReader, Reader,
        Wire::{Fixed64, Sized, Varint},
        zigzag,
    },
};

const STATISTICS: [Statistic; 2] = [Statistic::Histogram, Statistic::Summary];

pub(super) fn read(
    frame: &mut FrameReader,
    mut message: Reader,
    metadata: &mut Value,
) -> Result<Metric, DecodeError> {
    let mut metric = Metric::default();
    let (mut old_tags, mut tags) = (Vec::new(), Vec::new());
    let (mut measured, mut is_absolute) = (None, false);
    while let Some(field) = message.field()? {
        match field {
            (1, Sized(text)) => metric.name = frame.text(text),
            (2, Sized(time)) => metric.timestamp = Some(timestamp(frame, time)?),
            (3, Sized(tag)) => map_entry(frame, tag, &mut old_tags, |f, v| Ok(f.text(v).into()))?,
            (4, Varint(kind)) => is_absolute = frame.variant(&[false, true], kind),
            (11, Sized(text)) => metric.namespace = frame.text(text),
            (number @ 5..=17, Sized(inner)) => measured = Some(measurement(frame, number, inner)?),
            (18, Varint(interval)) => metric.interval_ms = interval as u32,
            (19, Sized(inner)) => *metadata = value(frame, inner, 0)?,
            (20, Sized(tag)) => map_entry(frame, tag, &mut tags, tag_values)?,
            (21, Sized(inner)) => full_metadata(frame, inner, metadata)?,
            _ => frame.other(field, 21, message)?,
        }
    }
    metric.value = measured.ok_or_else(|| DecodeError::content(FORMAT, "a metric has no value"))?;
    // Vector writes its tags in both forms. The newer one may have more values, so it wins.
    metric.attributes = old_tags.into_iter().chain(tags).collect();
    Ok(super::finish(metric, is_absolute))
}

fn tag_values(frame: &mut FrameReader, message: Reader) -> Result<Value, DecodeError> {
    let one = |frame: &mut FrameReader, tag: Reader| {
        Ok(list(frame, tag, |f, text| Ok(f.text(text)))?.pop().map_or(Value::Null, Value::Text))
    };
    list(frame, message, one).map(super::tag)
}

/// Reads the field `number` of the metric's `value`.
fn measurement(
    frame: &mut FrameReader,
    number: u32,
    inner: Reader,
) -> Result<MetricValue, DecodeError> {
    Ok(match number {
        5 => super::counter(pair(frame, inner, Second::None)?.0.into()),
        6 => MetricValue::Gauge(pair(frame, inner, Second::None)?.0.into()),
        7 => MetricValue::Set(list(frame, inner, |f, text| Ok(f.text(text)))?),
        8 | 12 => {
            let Table { rows, count, .. } = table(frame, inner, number == 8, Second::Count)?;
            let sample = |(value, rate)| Sample { value, rate: rate as u32 };
            let samples = rows.into_iter().map(sample).collect();
            let statistic = frame.variant(&STATISTICS, count);
            MetricValue::Distribution(Distribution { samples, statistic })
        }
        9 | 13 | 16 => {
            let Table { rows, count, sum } = table(frame, inner, number == 9, Second::Count)?;
            let ((explicit_bounds, bucket_counts), sum) = (rows.into_iter().unzip(), Some(sum));
            let (min, max) = (None, None);
            MetricValue::Histogram(Histogram {
                count,
                sum,
                min,
                max,
                explicit_bounds,
                bucket_counts,
            })
        }
        10 | 14 | 17 => {
            let Table { rows, count, sum } = table(frame, inner, number == 10, Second::Float)?;
            let quantile = |(quantile, bits)| Quantile { quantile, value: f64::from_bits(bits) };
            let quantiles = rows.into_iter().map(quantile).collect();
            MetricValue::Summary(Summary { count, sum, quantiles })
        }
        _ => {
            let sketch = list(frame, inner, sketch)?.pop();
            MetricValue::Sketch(sketch.ok_or_else(|| inner.error("an unknown kind of sketch"))?)
        }
    })
}

/// What follows the float in a row.
#[derive(Clone, Copy, PartialEq)]
enum Second {
    None,
    Count,
    Float,
}

/// The shape that distributions, histograms and summaries share.
#[derive(Default)]
struct Table {
    /// A float, and a count or the bits of a second float.
    rows: Vec<(f64, u64)>,
    /// A distribution has its statistic here.
    count: u64,
    sum: f64,
}

/// The first version of each type has two columns, where later ones have one list of rows.
fn table(
    frame: &mut FrameReader,
    mut message: Reader,
    has_columns: bool,
    second: Second,
) -> Result<Table, DecodeError> {
    let (mut table, mut left, mut right) = (Table::default(), Vec::new(), Vec::new());
    let count_number = if has_columns { 3 } else { 2 };
    while let Some(field) = message.field()? {
        match field {
            (1, Sized(row)) if !has_columns => {
                let row = pair(frame, row, second)?;
                frame.append(&mut table.rows, row)?;
            }
            (1, column) if has_columns => frame.append_fixed(&mut left, column, f64::from_bits)?,
            (2, column) if has_columns => match second {
                Second::Float => frame.append_fixed(&mut right, column, u64::from)?,
                _ => frame.append_varints(&mut right, column, u64::from)?,
            },
            (number, Varint(count)) if number == count_number => table.count = count,
            (number, Fixed64(bits)) if number == count_number + 1 => {
                table.sum = f64::from_bits(bits);
            }
            _ => frame.other(field, count_number + 1, message)?,
        }
    }
    if left.len() != right.len() {
        return Err(message.error("a metric's two lists differ in length"));
    }
    table.rows.extend(left.into_iter().zip(right));
    Ok(table)
}

fn pair(
    frame: &mut FrameReader,
    mut message: Reader,
    second: Second,
) -> Result<(f64, u64), DecodeError> {
    let mut pair = (0.0, 0);
    while let Some(field) = message.field()? {
        match (field, second) {
            ((1, Fixed64(bits)), _) => pair.0 = f64::from_bits(bits),
            ((2, Varint(raw)), Second::Count) | ((2, Fixed64(raw)), Second::Float) => pair.1 = raw,
            _ => frame.other(field, 2, message)?,
        }
    }
    Ok(pair)
}

fn sketch(frame: &mut FrameReader, mut message: Reader) -> Result<Sketch, DecodeError> {
    let mut sketch = Sketch::default();
    while let Some(field) = message.field()? {
        match field {
            (1, Varint(count)) => sketch.count = count,
            (2, Fixed64(bits)) => sketch.min = f64::from_bits(bits),
            (3, Fixed64(bits)) => sketch.max = f64::from_bits(bits),
            (4, Fixed64(bits)) => sketch.sum = f64::from_bits(bits),
            (5, Fixed64(bits)) => sketch.avg = f64::from_bits(bits),
            (6, keys) => frame.append_varints(&mut sketch.bin_keys, keys, zigzag)?,
            (7, counts) => frame.append_varints(&mut sketch.bin_counts, counts, |n| n as u32)?,
            _ => frame.other(field, 7, message)?,
        }
    }
    if sketch.bin_keys.len() != sketch.bin_counts.len() {
        return Err(message.error("a sketch's keys and counts differ in number"));
    }
    Ok(sketch)
}
