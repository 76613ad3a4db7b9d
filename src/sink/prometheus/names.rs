//! A metric's name and labels, under the conventions that Prometheus has for OpenTelemetry's.

use std::borrow::Cow;

use amqp_source_codecs::event::{Metric, MetricValue, Text, Value};

pub(super) const NAME_LABEL: &str = "__name__";

#[rustfmt::skip]
const UNITS: [(&str, &str); 23] = [
    ("d", "days"), ("h", "hours"), ("min", "minutes"), ("s", "seconds"), ("ms", "milliseconds"),
    ("us", "microseconds"), ("ns", "nanoseconds"), ("By", "bytes"), ("KiBy", "kibibytes"),
    ("MiBy", "mebibytes"), ("GiBy", "gibibytes"), ("KBy", "kilobytes"), ("MBy", "megabytes"),
    ("GBy", "gigabytes"), ("m", "meters"), ("V", "volts"), ("A", "amperes"), ("J", "joules"),
    ("W", "watts"), ("g", "grams"), ("Cel", "celsius"), ("Hz", "hertz"), ("%", "percent"),
];

/// Sets `name` to the namespace, the name, the unit, and for a counter `total`.
pub(super) fn metric_name(metric: &Metric, default_namespace: &str, name: &mut String) {
    let is_counter = matches!(metric.value, MetricValue::Sum { is_monotonic: true, .. });
    let namespace = if metric.namespace.is_empty() { default_namespace } else { &metric.namespace };
    name.clear();
    name.extend([namespace, "_"].into_iter().filter(|_| !namespace.is_empty()));
    name.push_str(
        metric.name.strip_suffix("_total").filter(|_| is_counter).unwrap_or(&metric.name),
    );
    if let Cow::Owned(valid) = sanitized(name, true) {
        *name = valid;
    }
    let has = |unit: &str| name.ends_with(unit) || name.contains(&format!("{unit}_"));
    if let Some(unit) = unit_name(metric).filter(|unit| !has(unit)) {
        name.push_str(&unit);
    }
    if is_counter {
        name.push_str("_total");
    }
}

/// With an underscore in front. A remark in braces, such as `{request}`, is no unit.
fn unit_name(metric: &Metric) -> Option<String> {
    let spelt = |unit: &str| {
        let name = UNITS.iter().find(|(short, _)| *short == unit).map_or(unit, |(_, name)| name);
        (!name.is_empty() && name != "1" && !name.contains('{'))
            .then(|| sanitized(&format!("_{name}"), false).into_owned())
    };
    match metric.unit.split_once('/') {
        _ if metric.unit == "1" && matches!(metric.value, MetricValue::Gauge(_)) => {
            Some("_ratio".into())
        }
        None => spelt(&metric.unit),
        Some((unit, per)) => Some(format!(
            "{}_per{}",
            spelt(unit).unwrap_or_default(),
            spelt(if per == "m" { "min" } else { per })?.trim_end_matches('s')
        )),
    }
}

/// Sets `labels` to the metric's, in the order of their names. `bound` is the label that its
/// buckets or quantiles will add. An attribute that has the name of one of ours gets a prefix.
pub(super) fn labels<'a>(metric: &'a Metric, bound: &str, labels: &mut Vec<(Cow<'a, str>, Text)>) {
    labels.clear();
    if let Some(origin) = &metric.origin {
        let resource = |name| origin.resources.get(name).map(Value::to_text);
        let job =
            Vec::from_iter(["service.namespace", "service.name"].into_iter().filter_map(resource))
                .join("/");
        labels.push(("job".into(), job.into()));
        labels.extend(resource("service.instance.id").map(|id| ("instance".into(), id)));
        labels.extend(
            origin.scope.get("name").map(|name| ("otel_scope_name".into(), name.to_text())),
        );
        labels.retain(|(_, value)| !value.is_empty());
    }
    let ours = labels.len();
    let resource = metric.origin.iter().flat_map(|origin| origin.resources.iter());
    let is_placed = |name: &Text| {
        ["service.namespace", "service.name", "service.instance.id"].contains(&name.as_str())
    };
    for (name, value) in
        metric.attributes.iter().chain(resource.filter(|(name, _)| !is_placed(name)))
    {
        let mut name = sanitized(name, false);
        if name.starts_with("__")
            || name == bound
            || labels[..ours].iter().any(|(taken, _)| *taken == name)
        {
            name = format!("exported_{name}").into();
        }
        // For Prometheus an empty value is no label.
        labels.extend(
            Some(value.to_text())
                .filter(|it| *value != Value::Null && !it.is_empty())
                .map(|it| (name, it)),
        );
    }
    labels.sort_unstable();
    // Names such as `a.b` and `a_b` have become one, which keeps both values.
    labels.dedup_by(|(name, value), (first_name, first)| {
        let is_same = name == first_name;
        if is_same && value != first {
            *first = format!("{first};{value}").into();
        }
        is_same
    });
}

fn sanitized(name: &str, allows_colons: bool) -> Cow<'_, str> {
    let is_allowed =
        |it: char| it.is_ascii_alphanumeric() || it == '_' || allows_colons && it == ':';
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    if starts_well && name.chars().all(is_allowed) {
        return name.into();
    }
    let mut valid = String::from(if starts_well { "" } else { "_" });
    for character in name.chars() {
        match character {
            _ if is_allowed(character) => valid.push(character),
            _ if character.is_ascii() => valid.push('_'),
            // Names in other scripts would otherwise all be the same.
            _ => valid += &format!("_{:x}_", u32::from(character)),
        }
    }
    valid.into()
}
