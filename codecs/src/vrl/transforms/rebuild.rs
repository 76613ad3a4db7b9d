//! A metric or a trace, from the fields that a program made.

use crate::{
    event::{
        Histogram, Metric, MetricValue, Object, Origin, Quantile, Remaining, SpanEvent, SpanKind,
        SpanLink, SpanStatus, StatusCode, Summary, Temporality, Trace, Value, from_decimal_epoch,
    },
    vrl::failure::Failure,
};

/// A metric has no place for other fields, so one that is left over is an error and is not ignored.
/// `original` is the metric that the program was given, if it was given one.
pub(super) fn metric(original: Option<&Metric>, fields: Object) -> Result<Metric, Failure> {
    let (mut before, mut after) =
        (Remaining(original.map(Metric::fields).unwrap_or_default()), Remaining(fields));
    let (_, mut metric) = (without_value(&mut before), without_value(&mut after));
    // NaN differs from itself, but its JSON does not.
    let is_same = |a: &Value, b: &Value| a == b || a.to_string() == b.to_string();
    if let Some((original, exemplars)) = original.zip(before.0.remove("exemplars"))
        && after.take("exemplars", |it| is_same(it, &exemplars).then_some(())).is_some()
    {
        metric.exemplars.clone_from(&original.exemplars);
    }
    metric.value = match original {
        _ if metric.name.is_empty() => return Err(Failure::Metric("it needs a `name`")),
        Some(original) if is_same(&before.0.into(), &after.0.clone().into()) => {
            original.value.clone()
        }
        _ => value(&mut after, &mut metric.temporality).map_err(Failure::Metric)?,
    };
    Ok(metric)
}

fn without_value(fields: &mut Remaining) -> Metric {
    fields.take("signal", |signal| (signal.as_str()? == "metric").then_some(()));
    let temporality = |name: &Value| {
        let all = [Temporality::Delta, Temporality::Cumulative];
        all.into_iter().find(|temporality| temporality.name() == name.as_str())
    };
    let time = |time: &Value| match time {
        Value::Null => Some(None),
        _ => time.to_timestamp().or_else(|| from_decimal_epoch(&time.to_text())).map(Some),
    };
    let attributes = if fields.0.get("attributes").is_some() { "attributes" } else { "tags" };
    Metric {
        name: fields.text("name"),
        namespace: fields.text("namespace"),
        description: fields.text("description"),
        unit: fields.text("unit"),
        temporality: fields.take("temporality", temporality).unwrap_or_default(),
        timestamp: fields.take("timestamp", time).flatten(),
        start_timestamp: fields.take("start_timestamp", time).flatten(),
        interval_ms: fields.number("interval_ms"),
        flags: fields.number("flags"),
        attributes: fields.object(attributes),
        metadata: fields.object("metadata"),
        origin: ["resources", "scope"]
            .iter()
            .any(|it| fields.0.get(it).is_some())
            .then(|| origin(fields)),
        ..Metric::default()
    }
}

fn value(
    fields: &mut Remaining,
    temporality: &mut Temporality,
) -> Result<MetricValue, &'static str> {
    let number = |fields: &mut Remaining| {
        fields
            .take("value", |value| value.as_f64().map(|_| value.clone()))
            .ok_or("its `value` must be a number")
    };
    let count = |fields: &mut Remaining| {
        fields.take("count", Value::as_u64).ok_or("its `count` must be a whole number")
    };
    let quantile = |fields: &mut Remaining| {
        Some(Quantile {
            quantile: fields.take("quantile", Value::as_f64)?,
            value: fields.take("value", Value::as_f64)?,
        })
    };
    let value = match fields.text("type").as_str() {
        "gauge" => MetricValue::Gauge(number(fields)?),
        "sum" => MetricValue::Sum {
            value: number(fields)?,
            is_monotonic: fields.take("is_monotonic", Value::as_bool).unwrap_or(true),
        },
        "histogram" => {
            let histogram = Histogram {
                count: count(fields)?,
                sum: fields.take("sum", Value::as_f64),
                min: fields.take("min", Value::as_f64),
                max: fields.take("max", Value::as_f64),
                explicit_bounds: fields.list("explicit_bounds", Value::as_f64),
                bucket_counts: fields.list("bucket_counts", Value::as_u64),
            };
            let Histogram { explicit_bounds: bounds, bucket_counts: counts, .. } = &histogram;
            if !bounds.is_sorted_by(|a, b| a < b)
                || !matches!(counts.len().checked_sub(bounds.len()), Some(0 | 1))
            {
                return Err(
                    "its `explicit_bounds` must rise, and each needs one of the `bucket_counts`",
                );
            }
            if counts.iter().fold(0, |sum, it| it.saturating_add(sum)) > histogram.count {
                return Err("its `bucket_counts` add up to more than its `count`");
            }
            MetricValue::Histogram(histogram)
        }
        "summary" => MetricValue::Summary(Summary {
            count: count(fields)?,
            sum: fields.take("sum", Value::as_f64).ok_or("its `sum` must be a number")?,
            quantiles: fields.list("quantiles", |it| Remaining::whole(it, quantile)?),
        }),
        _ => return Err("a new value needs the `type` `gauge`, `sum`, `histogram` or `summary`"),
    };
    if matches!(value, MetricValue::Sum { .. } | MetricValue::Histogram(_))
        && *temporality == Temporality::Unspecified
    {
        *temporality = Temporality::Cumulative;
    }
    if fields.0.get("timestamp").is_some() {
        return Err("its `timestamp` must be a time, or a number since 1970");
    }
    let left_over =
        "it has a field that a metric lacks, or one of the wrong type; put labels in `attributes`";
    fields.0.is_empty().then_some(value).ok_or(left_over)
}

/// A field that a span does not have, or that has another type there, is kept in `extra`.
pub(super) fn trace(original: &Trace, fields: Object) -> Trace {
    let mut fields = Remaining(fields);
    fields.take("signal", |signal| (signal.as_str()? == "trace").then_some(()));
    if original.origin.is_none() && !original.extra.is_empty() {
        return Trace::from_fields(fields.0);
    }
    // This only repeats the start.
    fields.take("timestamp", |time| (*time == original.start_timestamp?.into()).then_some(()));
    let kind = |name: &Value| {
        SpanKind::ALL
            .into_iter()
            .find(|kind| kind.name().is_some_and(|it| Some(it) == name.as_str()))
    };
    Trace {
        name: fields.text("name"),
        trace_id: fields.text("trace_id"),
        span_id: fields.text("span_id"),
        parent_span_id: fields.text("parent_span_id"),
        trace_state: fields.text("trace_state"),
        flags: fields.number("flags"),
        kind: fields.take("kind", kind).unwrap_or_default(),
        start_timestamp: fields.time("start_timestamp"),
        end_timestamp: fields.time("end_timestamp"),
        status: fields.take("status", |value| Remaining::whole(value, status)),
        attributes: fields.object("attributes"),
        events: fields.list("events", |it| Remaining::whole(it, span_event)),
        links: fields.list("links", |it| Remaining::whole(it, span_link)),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
        dropped_events_count: fields.number("dropped_events_count"),
        dropped_links_count: fields.number("dropped_links_count"),
        origin: original.origin.as_ref().map(|_| origin(&mut fields)),
        extra: fields.0,
    }
}

fn status(fields: &mut Remaining) -> SpanStatus {
    let code =
        |name: &Value| StatusCode::ALL.into_iter().find(|code| Some(code.name()) == name.as_str());
    SpanStatus {
        code: fields.take("code", code).unwrap_or_default(),
        message: fields.text("message"),
    }
}

fn span_event(fields: &mut Remaining) -> SpanEvent {
    SpanEvent {
        name: fields.text("name"),
        timestamp: fields.time("timestamp"),
        attributes: fields.object("attributes"),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
    }
}

fn span_link(fields: &mut Remaining) -> SpanLink {
    SpanLink {
        trace_id: fields.text("trace_id"),
        span_id: fields.text("span_id"),
        trace_state: fields.text("trace_state"),
        flags: fields.number("flags"),
        attributes: fields.object("attributes"),
        dropped_attributes_count: fields.number("dropped_attributes_count"),
    }
}

fn origin(fields: &mut Remaining) -> Origin {
    Origin {
        resources: fields.object("resources"),
        resource_info: fields.object("resource_info"),
        scope: fields.object("scope"),
    }
}
