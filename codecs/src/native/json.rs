//! The `native_json` codec: `{"log": …}`, `{"metric": …}` or `{"trace": …}`, or an array of them.

use bytes::Bytes;

use crate::{
    decoder::{DecodeError, Decoder, Events, TextOptions},
    event::{
        Data, Distribution, Histogram, Log, Metadata, Metric, MetricValue, Object, Parsed,
        Quantile, Sample, Signal, Sketch, Statistic, Summary, Text, Trace, Value,
    },
    json::has_wide_integer,
};

const FORMAT: &str = "native JSON";

type ReadValue = fn(&Value) -> Result<MetricValue, DecodeError>;

/// The names of the types of metric, with the reader of each.
const TYPES: [(&str, ReadValue); 7] = [
    ("counter", |value| number(value).map(super::counter)),
    ("gauge", |value| number(value).map(MetricValue::Gauge)),
    ("set", |value| list(value, "values", |item| text(item, "values")).map(MetricValue::Set)),
    ("distribution", distribution),
    ("aggregated_histogram", histogram),
    ("aggregated_summary", summary),
    ("sketch", sketch),
];

/// The `native_json` codec: Vector's logs, metrics and traces in JSON.
#[derive(Clone, Debug, Default)]
pub struct NativeJsonDecoder {
    options: TextOptions,
}

impl NativeJsonDecoder {
    /// A decoder with these options.
    pub fn new(options: TextOptions) -> Self {
        Self { options }
    }
}

impl Decoder for NativeJsonDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.with_text(frame.clone(), self.options.lossy, |text, events| {
            // Each value in a tree follows one of these characters.
            let values = text.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
            events.reserve(values.saturating_mul(2 * size_of::<(Text, Value)>()))?;
            let (before, mut lossy) = (events.checkpoint(), has_wide_integer(&text));
            for parsed in serde_json::Deserializer::from_str(&text).into_iter::<Parsed>() {
                let parsed = parsed.map_err(|error| DecodeError::from_json(FORMAT, &error))?;
                lossy |= parsed.has_repeats;
                match parsed.value {
                    Value::Array(elements) => {
                        elements.iter().try_for_each(|element| push_element(element, events))?;
                    }
                    single => events.push(event(&single)?)?,
                }
            }
            if lossy {
                events.attach_raw(before, &frame);
            }
            Ok(())
        })
    }

    fn signals(&self) -> &[Signal] {
        &Signal::ALL
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}

/// A bad element of an array costs only itself.
fn push_element(element: &Value, events: &mut Events) -> Result<(), DecodeError> {
    match event(element) {
        Ok(data) => events.push(data),
        Err(error) => events.push_undecodable(element.to_string().into(), error),
    }
}

fn event(value: &Value) -> Result<Data, DecodeError> {
    match value.as_object().map(Object::entries) {
        Some([(signal, log)]) if signal == "log" => Ok(Log::from_value(log.clone()).into()),
        Some([(signal, Value::Object(fields))]) if signal == "metric" => {
            metric(fields.clone()).map(Data::from)
        }
        Some([(signal, Value::Object(fields))]) if signal == "trace" => {
            Ok(Trace::from_fields(fields.clone()).into())
        }
        _ => Err(DecodeError::content(
            FORMAT,
            "expected an object whose one field is a `log`, `metric` or `trace`",
        )),
    }
}

fn metric(mut fields: Object) -> Result<Metric, DecodeError> {
    let mut take = |name| fields.remove(name).filter(|value| *value != Value::Null);
    let mut metric =
        Metric { name: text(&take("name").unwrap_or_default(), "name")?, ..Metric::default() };
    if let Some(namespace) = take("namespace") {
        metric.namespace = text(&namespace, "namespace")?;
    }
    if let Some(tags) = take("tags") {
        let tags = tags.as_object().ok_or_else(|| invalid("tags", "an object"))?;
        metric.attributes = tags.iter().map(|(name, value)| (name.clone(), tag(value))).collect();
    }
    if let Some(time) = take("timestamp") {
        let time = time.as_str().and_then(|text| text.parse().ok());
        metric.timestamp = Some(time.ok_or_else(|| invalid("timestamp", "an RFC 3339 time"))?);
    }
    if let Some(interval) = take("interval_ms") {
        metric.interval_ms = integer(&interval, "interval_ms")?;
    }
    let is_absolute = match take("kind").as_ref().and_then(Value::as_str) {
        Some("absolute") => true,
        Some("incremental") => false,
        _ => return Err(invalid("kind", "`incremental` or `absolute`")),
    };
    let value = TYPES.iter().find_map(|(name, read)| take(name).map(|value| read(&value)));
    let cause = "a metric has no value, such as `counter` or `gauge`";
    metric.value = value.ok_or_else(|| DecodeError::content(FORMAT, cause))??;
    metric.metadata = fields;
    Ok(super::finish(metric, is_absolute))
}

fn tag(value: &Value) -> Value {
    value.as_array().map_or_else(|| value.clone(), |values| super::tag(values.to_vec()))
}

/// A counter's or gauge's value. An integer stays exact.
fn number(parent: &Value) -> Result<Value, DecodeError> {
    match member(parent, "value")? {
        exact @ (Value::Int(_) | Value::UInt(_)) => Ok(exact.clone()),
        _ => float(parent, "value").map(Value::Float),
    }
}

fn distribution(value: &Value) -> Result<MetricValue, DecodeError> {
    let sample =
        |item: &Value| Ok(Sample { value: float(item, "value")?, rate: count(item, "rate")? });
    let statistic = match member(value, "statistic")?.as_str() {
        Some("histogram") => Statistic::Histogram,
        Some("summary") => Statistic::Summary,
        _ => return Err(invalid("statistic", "`histogram` or `summary`")),
    };
    Ok(MetricValue::Distribution(Distribution {
        samples: list(value, "samples", sample)?,
        statistic,
    }))
}

fn histogram(value: &Value) -> Result<MetricValue, DecodeError> {
    Ok(MetricValue::Histogram(Histogram {
        count: count(value, "count")?,
        sum: Some(float(value, "sum")?),
        explicit_bounds: list(value, "buckets", |bucket| float(bucket, "upper_limit"))?,
        bucket_counts: list(value, "buckets", |bucket| count(bucket, "count"))?,
        ..Histogram::default()
    }))
}

fn summary(value: &Value) -> Result<MetricValue, DecodeError> {
    let quantile = |item: &Value| {
        Ok(Quantile { quantile: float(item, "quantile")?, value: float(item, "value")? })
    };
    Ok(MetricValue::Summary(Summary {
        count: count(value, "count")?,
        sum: float(value, "sum")?,
        quantiles: list(value, "quantiles", quantile)?,
    }))
}

fn sketch(value: &Value) -> Result<MetricValue, DecodeError> {
    let value = member(member(value, "sketch")?, "AgentDDSketch")?;
    let bins = member(value, "bins")?;
    let sketch = Sketch {
        count: count(value, "count")?,
        sum: float(value, "sum")?,
        min: float(value, "min")?,
        max: float(value, "max")?,
        avg: float(value, "avg")?,
        bin_keys: list(bins, "k", |key| integer(key, "k"))?,
        bin_counts: list(bins, "n", |count| integer(count, "n"))?,
    };
    if sketch.bin_keys.len() != sketch.bin_counts.len() {
        return Err(invalid("n", "as long as `k`"));
    }
    Ok(MetricValue::Sketch(sketch))
}

fn member<'a>(parent: &'a Value, name: &str) -> Result<&'a Value, DecodeError> {
    parent.as_object().and_then(|fields| fields.get(name)).ok_or_else(|| invalid(name, "present"))
}

fn list<T>(
    parent: &Value,
    name: &str,
    read: impl Fn(&Value) -> Result<T, DecodeError>,
) -> Result<Vec<T>, DecodeError> {
    let items = member(parent, name)?.as_array().ok_or_else(|| invalid(name, "an array"))?;
    items.iter().map(read).collect()
}

/// Vector writes a float that is not finite as null, or in a bucket's limit as text.
fn float(parent: &Value, name: &str) -> Result<f64, DecodeError> {
    let number = match member(parent, name)? {
        Value::Null => Some(f64::NAN),
        Value::Text(text) => text.parse().ok(),
        other => other.as_f64(),
    };
    number.ok_or_else(|| invalid(name, "a number"))
}

fn count<T: TryFrom<i128>>(parent: &Value, name: &str) -> Result<T, DecodeError> {
    integer(member(parent, name)?, name)
}

fn integer<T: TryFrom<i128>>(value: &Value, name: &str) -> Result<T, DecodeError> {
    let wide = value.as_i64().map(i128::from).or(value.as_u64().map(i128::from));
    let number = wide.and_then(|number| number.try_into().ok());
    number.ok_or_else(|| invalid(name, "an integer within its range"))
}

fn text(value: &Value, name: &str) -> Result<Text, DecodeError> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        _ => Err(invalid(name, "text")),
    }
}

fn invalid(name: &str, expected: &str) -> DecodeError {
    DecodeError::content(FORMAT, format!("a metric's `{name}` must be {expected}"))
}
