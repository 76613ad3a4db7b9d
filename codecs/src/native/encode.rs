//! The `native_json` encoding: Vector's own JSON form.

use crate::{
    event::{
        Data, Event, Fields, Histogram, Metric, MetricValue, Object, Origin, Quantile, Sample,
        Sketch, Temporality, Text, Value, array, object,
    },
    json::{self, EventWriter},
};

pub(crate) fn write(event: &Event, flat: &mut EventWriter, out: &mut Vec<u8>) {
    let typed = match event.data() {
        Data::Log(_) => None,
        Data::Metric(metric) => metric_fields(event, metric).map(|fields| ("metric", fields)),
        Data::Trace(trace) => {
            let mut fields = trace.own_fields();
            fields.extend(event.note_fields());
            event.metadata().layout.add_missing(event.metadata(), &mut fields);
            Some(("trace", fields))
        }
    };
    match typed {
        Some((signal, fields)) => json::write_object(&object([(signal, fields.into())]), out),
        // A metric whose value Vector cannot hold is kept whole, as a log.
        None => {
            out.extend_from_slice(b"{\"log\":");
            flat.write(event, out);
            out.push(b'}');
        }
    }
}

fn metric_fields(event: &Event, metric: &Metric) -> Option<Object> {
    let (type_name, value) = typed_value(&metric.value)?;
    let kind = if metric.temporality == Temporality::Delta { "incremental" } else { "absolute" };
    let mut fields = Fields::with_capacity(8);
    fields.put("name", metric.name.clone());
    fields.put_set("namespace", metric.namespace.clone());
    fields.put_set("tags", tags(metric));
    fields.put_some("timestamp", metric.timestamp);
    fields.put_set("interval_ms", metric.interval_ms);
    fields.put("kind", Text::from_static(kind));
    fields.put(type_name, value);
    fields.put_set("details", details(event, metric));
    Some(fields.finish())
}

/// Vector's name for the type, and its value; or `None` if Vector could not read it.
fn typed_value(value: &MetricValue) -> Option<(&'static str, Object)> {
    let (name, fields) = match value {
        MetricValue::Gauge(value) | MetricValue::Sum { value, is_monotonic: false } => {
            value.as_f64()?;
            ("gauge", object([("value", value.clone())]))
        }
        MetricValue::Sum { value, .. } => {
            value.as_f64()?;
            ("counter", object([("value", value.clone())]))
        }
        MetricValue::Histogram(histogram) => ("aggregated_histogram", histogram_fields(histogram)?),
        MetricValue::ExponentialHistogram(_) => return None,
        MetricValue::Summary(summary) => {
            let quantiles = ("quantiles", array(&summary.quantiles, Quantile::fields));
            let fields = [quantiles, ("count", summary.count.into()), ("sum", summary.sum.into())];
            ("aggregated_summary", object(fields))
        }
        MetricValue::Set(values) => ("set", object([("values", array(values, Text::clone))])),
        MetricValue::Distribution(distribution) => {
            let samples = ("samples", array(&distribution.samples, Sample::fields));
            ("distribution", object([samples, ("statistic", distribution.statistic.name().into())]))
        }
        MetricValue::Sketch(sketch) => ("sketch", sketch_fields(sketch)),
    };
    let is_readable = fields.iter().all(|(_, value)| is_finite(value));
    is_readable.then_some((name, fields))
}

fn histogram_fields(histogram: &Histogram) -> Option<Object> {
    let Histogram { explicit_bounds: bounds, bucket_counts: counts, .. } = histogram;
    if !matches!(counts.len().checked_sub(bounds.len()), Some(0 | 1)) {
        return None;
    }
    // Only here can Vector read a number that is not finite.
    let limits = bounds.iter().chain(&[f64::INFINITY]).map(|&bound| match bound {
        _ if bound.is_finite() => Value::Float(bound),
        _ => bound.to_string().into(),
    });
    let bucket = |(limit, &count): (Value, &u64)| {
        Value::from(object([("upper_limit", limit), ("count", count.into())]))
    };
    Some(object([
        ("buckets", Value::Array(limits.zip(counts).map(bucket).collect())),
        ("count", histogram.count.into()),
        ("sum", histogram.sum?.into()),
    ]))
}

fn sketch_fields(sketch: &Sketch) -> Object {
    let keys = ("k", array(&sketch.bin_keys, i32::clone));
    let fields = object([
        ("bins", object([keys, ("n", array(&sketch.bin_counts, u32::clone))]).into()),
        ("count", sketch.count.into()),
        ("min", sketch.min.into()),
        ("max", sketch.max.into()),
        ("sum", sketch.sum.into()),
        ("avg", sketch.avg.into()),
    ]);
    object([("sketch", object([("AgentDDSketch", fields.into())]).into())])
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::Array(elements) => elements.iter().all(is_finite),
        Value::Object(fields) => fields.iter().all(|(_, value)| is_finite(value)),
        _ => true,
    }
}

/// The attributes as tags, which are text or lists of it. The resource and scope tell series
/// apart too, so they become the tags that Vector's `opentelemetry` source would make.
fn tags(metric: &Metric) -> Object {
    let mut tags = Vec::new();
    let mut add = |prefix: &str, (name, value): (&Text, &Value)| {
        let text = |value: &Value| match value {
            Value::Null => Value::Null,
            other => other.to_text().into(),
        };
        let value = match value {
            Value::Array(values) => array(values, text),
            // Vector reads a tag with no value only in a list.
            Value::Null => vec![Value::Null].into(),
            other => text(other),
        };
        tags.push((format!("{prefix}{name}").into(), value));
    };
    if let Some(Origin { resources, scope, .. }) = &metric.origin {
        resources.iter().for_each(|entry| add("resource.", entry));
        for (name, value) in scope.iter() {
            match value {
                Value::Object(attributes) => {
                    attributes.iter().for_each(|entry| add("scope.", entry))
                }
                _ if name == "name" || name == "version" => add("scope.", (name, value)),
                _ => {}
            }
        }
    }
    metric.attributes.iter().for_each(|entry| add("", entry));
    Object::from_entries(tags)
}

/// What Vector's metrics have no place for. Vector reads past it.
fn details(event: &Event, metric: &Metric) -> Object {
    let mut fields = Fields::with_capacity(0);
    metric.add_details_to(&mut fields);
    match &metric.value {
        MetricValue::Sum { is_monotonic: false, .. } => fields.put("is_monotonic", false),
        MetricValue::Histogram(histogram) => {
            fields.put_some("min", histogram.min);
            fields.put_some("max", histogram.max);
        }
        _ => {}
    }
    // Tags do not keep types, nor where each came from.
    if let Some(origin) = &metric.origin {
        fields.put("attributes", metric.attributes.clone());
        origin.add_to(&mut fields);
    }
    let mut fields = fields.finish();
    fields.extend(event.note_fields());
    fields
}
