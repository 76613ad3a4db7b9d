use std::{collections::BTreeMap, env, fs, sync::Arc};

use serde::Deserialize;

use super::*;
use crate::{
    decoder::{Decoder, Events},
    event::{
        Layout, Metadata, Object,
        producers::{Headers, PRODUCERS, Producer},
    },
    json::JsonDecoder,
    text::BytesDecoder,
};

/// A message from a producer. Its `origin` says whether the real one wrote it.
#[derive(Deserialize)]
struct Sample {
    producer: String,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
    #[serde(default)]
    properties: BTreeMap<String, Value>,
    body: String,
    means: BTreeMap<String, String>,
}

fn samples() -> Vec<Sample> {
    include_str!("../producers/samples.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

impl Sample {
    /// The source's time zone is an hour ahead of UTC.
    fn event(&self) -> Event {
        let metadata = Metadata {
            headers: Object::from_iter(self.headers.clone()),
            properties: Object::from_iter(self.properties.clone()),
            timestamp: "2026-12-31T12:00:00Z".parse().unwrap(),
            layout: Layout::default().with_time_zone(time_zone("Europe/Paris").unwrap()).into(),
            ..Metadata::default()
        };
        let is_json = self.body.starts_with(['{', '[']);
        let decoder: &dyn Decoder = if is_json { &JsonDecoder::default() } else { &BytesDecoder };
        let mut events = Vec::new();
        Events::new(&mut events, Arc::new(metadata), 0)
            .decode(decoder, self.body.clone().into())
            .unwrap();
        assert_eq!(events.len(), 1, "{}", self.producer);
        events.remove(0)
    }
}

fn parts(event: &Event) -> BTreeMap<String, String> {
    let message_time = Value::from(event.metadata().timestamp);
    let part = |part: LogPart| {
        let value = event.field(&format!("%log.{}", part.name()).parse().unwrap());
        Some((part.name().into(), value.filter(|it| *it != message_time)?.to_text().to_string()))
    };
    LogPart::ALL.into_iter().filter_map(part).collect()
}

#[test]
fn each_sample_means_the_same_as_text_and_as_a_tree() {
    for sample in samples() {
        let mut event = sample.event();
        for _ in 0..2 {
            assert_eq!(parts(&event), sample.means, "{}", sample.producer);
            if event.as_log().unwrap().get("timestamp").is_none() {
                let written = event.to_object().remove("timestamp");
                assert_eq!(written, Some(event.meaning().unwrap().timestamp().into()));
            }
            event.as_log_mut().unwrap().fields_mut();
        }
    }
}

#[cfg(feature = "otlp")]
#[test]
fn the_otlp_record_of_each_sample_says_what_it_means() {
    use opentelemetry_proto::tonic::{common::v1::any_value::Value as Any, logs::v1::LogsData};
    use prost::Message;

    for sample in samples() {
        let event = sample.event();
        let request = crate::otlp::encode::encode_request(
            std::slice::from_ref(&event),
            &Default::default(),
            usize::MAX,
        );
        let logs = LogsData::decode(&*request.body).unwrap().resource_logs.remove(0);
        let record = logs.scope_logs[0].log_records[0].clone();
        let text =
            |value| if let Some(Any::StringValue(text)) = value { text } else { String::new() };
        let mut said = BTreeMap::from([
            ("message".into(), text(record.body.unwrap().value)),
            (
                "severity".into(),
                Severity::of_number(record.severity_number as u8).map_or("", Severity::name).into(),
            ),
            ("trace_id".into(), const_hex::encode(record.trace_id)),
            ("span_id".into(), const_hex::encode(record.span_id)),
        ]);
        for pair in logs.resource.unwrap().attributes {
            said.insert(pair.key.replace(".name", ""), text(pair.value.unwrap().value));
        }
        said.retain(|_, value| !value.is_empty());
        said.extend(sample.means.get_key_value("timestamp").map(|(a, b)| (a.clone(), b.clone())));
        assert_eq!(said, sample.means, "{}", sample.producer);
        assert_eq!(
            i128::from(record.time_unix_nano),
            event.meaning().unwrap().timestamp().as_nanosecond()
        );
    }
}

#[test]
fn every_producer_has_a_sample() {
    let samples = samples();
    for Producer { name, .. } in PRODUCERS {
        assert!(samples.iter().any(|sample| sample.producer == *name), "{name}");
    }
}

#[test]
fn the_manual_has_the_table_of_producers() {
    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/logs.md");
    const MARKER: &str = "<!-- The rest is generated from the table of producers. -->\n";
    let quoted =
        |names: &[&str]| Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(" ");
    let mut table = String::from("\n| Producer | Marks | Fields |\n| --- | --- | --- |\n");
    for producer in PRODUCERS {
        let list = |part: &LogPart| {
            let fields = producer.fields.iter().filter(|(role, _)| role.part() == *part);
            let field = |(role, name): &(Role, &str)| match role {
                Role::LevelNumber(_) => format!("`{name}` (number)"),
                Role::DefaultLevel(level) => format!("`{level}` with `{name}`"),
                _ => quoted(&[name]),
            };
            let names = Vec::from_iter(fields.map(field)).join(" ");
            (!names.is_empty()).then(|| format!("{}: {names}", part.name()))
        };
        let headers = match producer.headers {
            Headers::None => String::new(),
            Headers::Named(names) => quoted(names),
            Headers::Prefixed { only: only @ [_, ..], object, .. } => {
                format!("{}, in `{object}`", quoted(only))
            }
            Headers::Prefixed { prefixes, object, .. } => {
                format!("those after {}, in `{object}`", quoted(prefixes))
            }
        };
        let mut lists = Vec::from_iter(LogPart::ALL.iter().filter_map(list));
        lists.extend((!headers.is_empty()).then(|| format!("headers: {headers}")));
        table +=
            &format!("| {} | {} | {} |\n", producer.name, quoted(producer.marks), lists.join("; "));
    }
    let page = fs::read_to_string(PAGE).unwrap();
    let current = format!("{}{MARKER}{table}", page.split_once(MARKER).unwrap().0);
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, current).unwrap();
    }
    assert!(
        page == current,
        "docs/logs.md is stale; run `UPDATE_DOCS=1 cargo test -p amqp-source-codecs --lib`"
    );
}

#[test]
fn a_sample_is_taken_for_its_own_producer_or_for_none() {
    let likely = |sample: &Sample| {
        Some((sample.producer.clone(), sample.event().as_log()?.likely_producer()?))
    };
    let named = Vec::from_iter(samples().iter().filter_map(likely));
    let mistaken = Vec::from_iter(
        named
            .iter()
            .map(|(own, likely)| (own.as_str(), *likely))
            .filter(|(own, likely)| own != likely),
    );
    let same_family = [
        ("Logstash's syslog input", "Logstash, ECS"),
        ("CloudEvents from Knative", "CloudEvents, binary"),
    ];
    assert_eq!(mistaken, same_family);
    assert!(named.len() >= 20, "{named:?}");
}

#[test]
fn common_names_point_to_no_producer() {
    let log = Object::from_iter(["level", "message", "timestamp"].map(|name| (name, "x")));
    assert_eq!(Log::from(log).likely_producer(), None);
}
