use amqp_source_codecs::{
    decoding::influxdb::{InfluxdbDecoder, InfluxdbOptions},
    event::{EpochUnit, Metric, MetricValue, Timestamp, Value},
};
use fastrand::Rng;
use influxdb_line_protocol::{FieldValue, ParsedLine, parse_lines};

use crate::{decode, float, for_each_seed, integer, list, word};

const BOOLEANS: [&str; 10] =
    ["t", "T", "true", "True", "TRUE", "f", "F", "false", "False", "FALSE"];

/// A word that may hold the `special` characters, each with a backslash before it.
fn escaped(rng: &mut Rng, special: &str, plain: &str) -> String {
    let word = word(rng, &format!("{special}{plain}_-./é日"));
    word.chars()
        .flat_map(|it| special.contains(it).then_some('\\').into_iter().chain([it]))
        .collect()
}

fn key(rng: &mut Rng, index: usize) -> String {
    format!("{}_{index}", escaped(rng, ", =", ""))
}

fn field_value(rng: &mut Rng) -> String {
    match rng.u8(..7) {
        0 => format!("{}i", integer(rng)),
        1 => format!("{}u", integer(rng).cast_unsigned()),
        2 => integer(rng).to_string(),
        3 => float(rng).to_string(),
        4 => format!("{:e}", float(rng)),
        5 => rng.choice(BOOLEANS).unwrap().into(),
        _ => format!("\"{}\"", escaped(rng, "\"\\", ", =#\n")),
    }
}

fn line(rng: &mut Rng) -> String {
    if rng.u8(..10) == 0 {
        return format!("# {}", word(rng, " "));
    }
    let tag = |rng: &mut Rng, index| format!(",{}={}", key(rng, index), escaped(rng, ", =", ""));
    let field = |rng: &mut Rng, index| format!("{}={}", key(rng, index), field_value(rng));
    let (tags, fields) = (list(rng, 0..4, tag).concat(), list(rng, 1..5, field).join(","));
    let time = if rng.bool() { format!(" {}", integer(rng)) } else { String::new() };
    format!("{}{tags} {fields}{time}", escaped(rng, ", ", ""))
}

fn gauges(line: &ParsedLine) -> Vec<Metric> {
    let tags = line.series.tag_set.iter().flatten();
    let gauge = |(name, value): &(_, FieldValue)| Metric {
        name: format!("{}_{name}", line.series.measurement).into(),
        value: MetricValue::Gauge(match value {
            FieldValue::I64(number) => Value::from(*number),
            FieldValue::U64(number) => Value::from(*number),
            FieldValue::F64(number) => Value::from(*number),
            FieldValue::Boolean(flag) => Value::from(f64::from(*flag)),
            FieldValue::String(text) => Value::from(text.as_str()),
        }),
        attributes: tags.clone().map(|(key, value)| (key.as_str(), value.as_str())).collect(),
        timestamp: line.timestamp.map(|nanos| Timestamp::from_nanosecond(nanos.into()).unwrap()),
        ..Metric::default()
    };
    line.field_set.iter().map(gauge).collect()
}

#[test]
fn lines_are_read_as_influxdb_line_protocol_reads_them() {
    for_each_seed(|rng| {
        let body = list(rng, 1..5, |rng, _| line(rng)).join("\n");
        let expected: Vec<_> = parse_lines(&body).flat_map(|line| gauges(&line.unwrap())).collect();
        let options =
            InfluxdbOptions { precision: Some(EpochUnit::Nanoseconds), ..Default::default() };
        let events = decode(&InfluxdbDecoder::new(options), &body);
        let read: Vec<_> = events.iter().map(|event| event.as_metric().unwrap().clone()).collect();
        assert_eq!(read, expected, "{body}");
    });
}
