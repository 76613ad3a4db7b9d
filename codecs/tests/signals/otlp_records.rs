//! The log records that producers other than OTLP's get.

use amqp_source_codecs::{
    decoding::{BytesDecoder, Decoder, JsonDecoder},
    encoding::otlp::{RecordOptions, encode_request},
    gelf::GelfDecoder,
    syslog::{SyslogDecoder, SyslogOptions},
};
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList, any_value::Value},
    logs::v1::{LogRecord, LogsData},
};
use prost::Message;
use serde_json::json;

use crate::{
    otlp_export::{records, without_messaging},
    otlp_samples::{any, pair, text},
    support,
};

/// 2025-03-04T10:11:12Z
const WHEN: u64 = 1_741_083_072_000_000_000;

fn record(json: &str) -> LogRecord {
    records(without_messaging(&support::events(&JsonDecoder::default(), json)).0).remove(0)
}

/// The body, the nanoseconds after [`WHEN`], the severity, the resource and the attributes' names.
fn summary(decoder: &dyn Decoder, body: &str) -> String {
    let logs = without_messaging(&support::events(decoder, body)).0;
    let string = |any: &Option<AnyValue>| match any.clone().unwrap().value {
        Some(Value::StringValue(text)) => text,
        other => panic!("{other:?} is not text"),
    };
    let resource = logs.resource_logs[0].resource.clone().unwrap_or_default().attributes;
    let resource = resource.iter().map(|pair| format!("{}={}", pair.key, string(&pair.value)));
    let [record] = records(logs.clone()).try_into().unwrap();
    format!(
        "{} +{} {}={} [{}] [{}]",
        string(&record.body),
        record.time_unix_nano - WHEN,
        record.severity_text,
        record.severity_number,
        Vec::from_iter(resource).join(" "),
        Vec::from_iter(record.attributes.into_iter().map(|pair| pair.key)).join(" "),
    )
}

#[test]
fn each_loggers_fields_find_their_places() {
    for (line, expected) in [
        (
            r#"{"level":50,"time":1741083072005,"pid":7,"hostname":"web2","msg":"pino"}"#,
            "pino +5000000 error=17 [host.name=web2] [level pid]",
        ),
        (
            r#"{"name":"shop","hostname":"h","pid":7,"level":40,"msg":"bunyan","time":"2025-03-04T10:11:12.5Z","v":0}"#,
            "bunyan +500000000 warn=13 [service.name=shop host.name=h] [pid level v]",
        ),
        (
            r#"{"level":"dpanic","ts":1741083072.1234567,"caller":"a.go:1","msg":"zap"}"#,
            "zap +123456700 dpanic=18 [] [caller]",
        ),
        (
            r#"{"level":"info","ts":"2025-03-04T11:11:12.000+0100","msg":"zap"}"#,
            "zap +0 info=9 [] []",
        ),
        (
            r#"{"level":"warning","msg":"logrus","time":"2025-03-04T05:11:12-05:00"}"#,
            "logrus +0 warning=13 [] []",
        ),
        (
            r#"{"@t":"2025-03-04T10:11:12.0000001Z","@mt":"Serilog {N}","N":1,"MachineName":"m"}"#,
            "Serilog {N} +100 Information=9 [host.name=m] [N]",
        ),
        (
            r#"{"@t":"2025-03-04T10:11:12Z","@mt":"{N}","@m":"Serilog","@l":"Fatal"}"#,
            "Serilog +0 Fatal=21 [] [@mt]",
        ),
        (
            r#"{"@timestamp":"2025-03-04T10:11:12Z","@version":"1","message":"Logstash","level":"WARN","host":"h"}"#,
            "Logstash +0 WARN=13 [host.name=h] [@version]",
        ),
        (
            r#"{"@timestamp":"2025-03-04T10:11:12Z","log.level":"debug","message":"ECS","service.name":"s"}"#,
            "ECS +0 debug=5 [service.name=s] []",
        ),
        (
            r#"{"@timestamp":"2025-03-04T10:11:12Z","log":{"level":"error","logger":"l"},"message":"ECS","service":{"name":"s"},"host":{"name":"h"}}"#,
            "ECS +0 error=17 [service.name=s host.name=h] [log]",
        ),
        (
            r#"{"name":"app.db","msg":"Python","levelname":"CRITICAL","levelno":50,"created":1741083072.25,"host":"h"}"#,
            "Python +250000000 CRITICAL=21 [host.name=h] [name levelno]",
        ),
        (
            r#"{"message":"Python","levelno":30,"created":1741083072}"#,
            "Python +0 WARNING=13 [] [levelno]",
        ),
        (
            r#"{"log":"Fluentd","stream":"stderr","time":"2025-03-04 19:11:12 +0900"}"#,
            "Fluentd +0 =0 [] [stream]",
        ),
        (r#"{"message":"micros","timestamp":1741083072000001}"#, "micros +1000 =0 [] []"),
        (r#"{"message":"nanos","timestamp":"1741083072000000001"}"#, "nanos +1 =0 [] []"),
        (r#"{"message":"long","ts":1741083072.123456789}"#, "long +123456789 =0 [] []"),
    ] {
        assert_eq!(summary(&JsonDecoder::default(), line), expected);
    }
    let gelf =
        r#"{"version":"1.1","host":"h","short_message":"GELF","level":3,"timestamp":1741083072}"#;
    assert_eq!(
        summary(&GelfDecoder::default(), gelf),
        "GELF +0 err=17 [host.name=h] [version level]"
    );
    assert_eq!(
        summary(
            &SyslogDecoder::new(&SyslogOptions::default()).unwrap(),
            "<12>1 2025-03-04T10:11:12Z db1 store 7 - - slow"
        ),
        "slow +0 warning=13 [service.name=store host.name=db1] [facility version procid]"
    );
}

#[test]
fn a_field_whose_value_does_not_suit_its_name_stays_an_attribute() {
    let record = record(r#"{"msg":"m","time":12,"created":1741083072,"level":99,"host":7}"#);
    assert_eq!(
        (record.time_unix_nano, record.severity_number),
        (record.observed_time_unix_nano, 0)
    );
    let names = Vec::from_iter(record.attributes.iter().map(|pair| &pair.key));
    assert_eq!(names, ["time", "created", "level", "host"]);
}

#[test]
fn a_time_with_no_zone_is_local_and_is_kept() {
    let record = record(r#"{"message":"m","asctime":"2025-03-04 10:11:12,345"}"#);
    let local = jiff::civil::date(2025, 3, 4).at(10, 11, 12, 345_000_000);
    let expected = jiff::tz::TimeZone::system().to_timestamp(local).unwrap();
    assert_eq!(i128::from(record.time_unix_nano), expected.as_nanosecond());
    assert_eq!(record.attributes, [text("asctime", "2025-03-04 10:11:12,345")]);
}

#[test]
fn a_log_with_no_text_has_its_fields_as_the_body() {
    let record = record(r#"{"order":7,"level":"warn"}"#);
    let values = vec![pair("order", Value::IntValue(7)), text("level", "warn")];
    assert_eq!(record.body, any(Value::KvlistValue(KeyValueList { values })));
    assert_eq!((record.severity_number, record.attributes), (13, vec![]));
}

#[test]
fn a_number_that_no_type_holds_is_sent_as_its_text() {
    let value = |literal: &str| record(&format!(r#"{{"msg":"m","n":{literal}}}"#)).attributes;
    for literal in [
        "9223372036854775808",
        "-123456789012345678901234567890",
        "0.12345678901234567890123",
        "9007199254740993.0",
        "1e-400",
    ] {
        assert_eq!(value(literal), [text("n", literal)]);
    }
    for literal in [
        "0.1",
        "0.30000000000000004",
        "0.10000000000000001",
        "1.500000000000000000000",
        "-0.0",
        "5e-324",
        "1E3",
    ] {
        assert_eq!(value(literal), [pair("n", Value::DoubleValue(literal.parse().unwrap()))]);
    }
    assert_eq!(value("-9223372036854775808"), [pair("n", Value::IntValue(i64::MIN))]);
}

#[test]
fn a_repeated_name_keeps_every_value_at_any_depth() {
    let both = || {
        let values = [1, 2].map(|number| any(Value::IntValue(number)).unwrap()).into();
        pair("a", Value::ArrayValue(ArrayValue { values }))
    };
    let nested = pair("in", Value::KvlistValue(KeyValueList { values: vec![both()] }));
    let record = record(r#"{"msg":"m","a":1,"in":{"a":1,"\u0061":2},"a":2}"#);
    assert_eq!(record.attributes, [both(), nested]);
}

#[test]
fn a_binary_body_is_sent_once_as_bytes() {
    let body = b"\xef\xbb\xbfa\xff\x00".repeat(100);
    let [record] =
        records(without_messaging(&support::events(&BytesDecoder, &body)).0).try_into().unwrap();
    assert_eq!((record.body, record.attributes), (any(Value::BytesValue(body)), vec![]));
}

#[test]
fn a_json_log_with_too_many_values_is_sent_as_its_text() {
    let json = format!(r#"{{"a":[{}0]}}"#, "[0],".repeat(125_000));
    assert!(record(&json).body == any(Value::StringValue(json)));
}

#[test]
fn a_request_stays_within_its_limit_unless_it_has_one_event() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut log =
        |n| json!({"msg": "x".repeat(rng.usize(..3000)), "n": n, "host": rng.u8(..9).to_string()});
    let body = serde_json::Value::from_iter((0..600).map(&mut log)).to_string();
    let events = support::events(&JsonDecoder::default(), body);
    for limit in [1000, 20_000, 400_000] {
        let mut rest = &events[..];
        while !rest.is_empty() {
            let request = encode_request(rest, &RecordOptions::default(), limit);
            assert!(request.body.len() <= limit || request.taken == 1);
            let groups = LogsData::decode(&*request.body).unwrap().resource_logs;
            let counts =
                Vec::from_iter(groups.iter().map(|group| group.scope_logs[0].log_records.len()));
            assert!(counts.iter().sum::<usize>() == request.taken && !counts.contains(&0));
            rest = &rest[request.taken..];
        }
    }
}

#[test]
fn random_json_has_the_values_that_serde_json_reads() {
    use serde_json::Value as Json;

    fn random(rng: &mut fastrand::Rng, depth: u8) -> Json {
        let mut string = || {
            String::from_iter(
                (0..rng.u8(..24))
                    .flat_map(|_| rng.choice(['a', 'é', '"', '\\', '\n', ',', ':', '}', '😀'])),
            )
        };
        let (name, text) = (string(), string());
        match rng.u8(..if depth == 0 { 5 } else { 7 }) {
            0 => Json::Null,
            1 => rng.bool().into(),
            2 => (rng.i64(..) >> rng.u8(..64)).into(),
            3 => f64::from_bits(rng.u64(..)).into(),
            4 => text.into(),
            5 => (0..rng.u8(..4)).map(|_| random(rng, depth - 1)).collect(),
            _ => (0..rng.u8(..4)).map(|n| (format!("{name}{n}"), random(rng, depth - 1))).collect(),
        }
    }

    fn to_json(any: AnyValue) -> Json {
        let member = |pair: KeyValue| (pair.key, to_json(pair.value.unwrap()));
        match any.value {
            None => Json::Null,
            Some(Value::BoolValue(flag)) => flag.into(),
            Some(Value::IntValue(number)) => number.into(),
            Some(Value::DoubleValue(number)) => number.into(),
            Some(Value::StringValue(text)) => text.into(),
            Some(Value::ArrayValue(array)) => array.values.into_iter().map(to_json).collect(),
            Some(Value::KvlistValue(list)) => list.values.into_iter().map(member).collect(),
            Some(other) => panic!("{other:?}"),
        }
    }

    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..1000 {
        let log = json!({"a": random(&mut rng, 4), "b": random(&mut rng, 0)});
        let text = if rng.bool() { format!("{log:#}") } else { log.to_string() };
        assert_eq!(to_json(record(&text).body.unwrap()), log, "{text}");
    }
}
