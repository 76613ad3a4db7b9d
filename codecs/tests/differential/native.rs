use std::collections::BTreeMap;

use amqp_source_codecs::{
    decoding::native::NativeDecoder,
    event::{Event, Histogram, MetricValue, Object, Timestamp, Value},
};
use fastrand::Rng;
use prost::Message;

use crate::{decode, float, for_each_seed, integer, list, text};

/// The parts of Vector's schema that these tests write.
mod proto {
    use std::collections::BTreeMap;

    use prost::{Message, Oneof};

    #[derive(Clone, PartialEq, Message)]
    pub struct EventArray {
        #[prost(message, tag = 1)]
        pub logs: Option<Maps>,
        #[prost(message, tag = 2)]
        pub metrics: Option<Metrics>,
        #[prost(message, tag = 3)]
        pub traces: Option<Maps>,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Maps {
        #[prost(message, repeated, tag = 1)]
        pub items: Vec<Map>,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Map {
        #[prost(btree_map = "string, message", tag = 1)]
        pub fields: BTreeMap<String, Value>,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Array {
        #[prost(message, repeated, tag = 1)]
        pub items: Vec<Value>,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Value {
        #[prost(oneof = "Kind", tags = "1, 2, 4, 5, 6, 7, 8, 9")]
        pub kind: Option<Kind>,
    }

    #[derive(Clone, PartialEq, Oneof)]
    pub enum Kind {
        #[prost(string, tag = 1)]
        Text(String),
        #[prost(message, tag = 2)]
        Time(Time),
        #[prost(int64, tag = 4)]
        Integer(i64),
        #[prost(double, tag = 5)]
        Float(f64),
        #[prost(bool, tag = 6)]
        Boolean(bool),
        #[prost(message, tag = 7)]
        Map(Map),
        #[prost(message, tag = 8)]
        Array(Array),
        #[prost(int32, tag = 9)]
        Null(i32),
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Time {
        #[prost(int64, tag = 1)]
        pub seconds: i64,
        #[prost(int32, tag = 2)]
        pub nanos: i32,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Metrics {
        #[prost(message, repeated, tag = 1)]
        pub items: Vec<Metric>,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Metric {
        #[prost(string, tag = 1)]
        pub name: String,
        #[prost(message, tag = 2)]
        pub time: Option<Time>,
        #[prost(btree_map = "string, string", tag = 3)]
        pub tags: BTreeMap<String, String>,
        #[prost(string, tag = 11)]
        pub namespace: String,
        #[prost(message, tag = 16)]
        pub histogram: Option<Histogram>,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Histogram {
        #[prost(message, repeated, tag = 1)]
        pub buckets: Vec<Bucket>,
        #[prost(uint64, tag = 2)]
        pub count: u64,
        #[prost(double, tag = 3)]
        pub sum: f64,
    }

    #[derive(Clone, PartialEq, Message)]
    pub struct Bucket {
        #[prost(double, tag = 1)]
        pub upper_limit: f64,
        #[prost(uint64, tag = 2)]
        pub count: u64,
    }
}

fn time(rng: &mut Rng) -> (proto::Time, Timestamp) {
    let (seconds, nanos) = (rng.i64(-9_000_000_000..9_000_000_000), rng.i32(0..1_000_000_000));
    let since_epoch = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
    (proto::Time { seconds, nanos }, Timestamp::from_nanosecond(since_epoch).unwrap())
}

/// A value to write, and what it should be read as.
fn value(rng: &mut Rng, depth: u8) -> (proto::Value, Value) {
    use proto::Kind;
    fn both<T: Clone + Into<Value>>(kind: fn(T) -> Kind, value: T) -> (Kind, Value) {
        (kind(value.clone()), value.into())
    }
    let (kind, expected) = match rng.u8(..if depth == 0 { 6 } else { 8 }) {
        0 => both(Kind::Text, text(rng)),
        1 => both(Kind::Integer, integer(rng)),
        2 => both(Kind::Float, float(rng)),
        3 => both(Kind::Boolean, rng.bool()),
        4 => (Kind::Null(0), Value::Null),
        5 => {
            let (time, expected) = time(rng);
            (Kind::Time(time), expected.into())
        }
        6 => {
            let (map, expected) = map(rng, depth - 1);
            (Kind::Map(map), expected.into())
        }
        _ => {
            let (items, expected) =
                list(rng, 0..4, |rng, _| value(rng, depth - 1)).into_iter().unzip();
            (Kind::Array(proto::Array { items }), Value::Array(expected))
        }
    };
    (proto::Value { kind: Some(kind) }, expected)
}

fn map(rng: &mut Rng, depth: u8) -> (proto::Map, Object) {
    let (mut map, mut expected) = (proto::Map::default(), Object::new());
    for name in list(rng, 0..5, |rng, _| text(rng)) {
        let (sent, read) = value(rng, depth);
        map.fields.insert(name.clone(), sent);
        expected.insert(name, read);
    }
    (map, expected)
}

fn read(array: proto::EventArray) -> Vec<Event> {
    decode(&NativeDecoder, array.encode_to_vec())
}

#[test]
fn logs_and_traces_that_prost_wrote_keep_every_value() {
    for_each_seed(|rng| {
        let (items, expected): (_, Vec<_>) =
            list(rng, 1..4, |rng, _| map(rng, 3)).into_iter().unzip();
        let maps = Some(proto::Maps { items });
        let logs = read(proto::EventArray { logs: maps.clone(), ..Default::default() });
        assert_eq!(logs.iter().map(|log| log.data().fields()).collect::<Vec<_>>(), expected);

        let traces = read(proto::EventArray { traces: maps, ..Default::default() });
        assert_eq!(traces.len(), expected.len());
        for (trace, mut expected) in traces.iter().zip(expected) {
            expected.insert("signal", "trace");
            assert_eq!(trace.data().fields(), expected);
        }
    });
}

#[test]
fn histograms_that_prost_wrote_keep_every_value() {
    for_each_seed(|rng| {
        let bucket = |rng: &mut Rng, _| (float(rng), integer(rng).cast_unsigned());
        let rows = list(rng, 0..6, bucket);
        let buckets = rows.iter().map(|&(upper_limit, count)| proto::Bucket { upper_limit, count });
        let (count, sum, (time, timestamp)) = (rng.u64(..), float(rng), time(rng));
        let sent = proto::Metric {
            name: text(rng),
            namespace: text(rng),
            time: Some(time),
            tags: BTreeMap::from_iter(list(rng, 0..4, |rng, _| (text(rng), text(rng)))),
            histogram: Some(proto::Histogram { buckets: buckets.collect(), count, sum }),
        };
        let metrics = Some(proto::Metrics { items: vec![sent.clone()] });
        let [event] = read(proto::EventArray { metrics, ..Default::default() }).try_into().unwrap();

        let metric = event.as_metric().unwrap();
        assert_eq!((&*metric.name, &*metric.namespace), (&*sent.name, &*sent.namespace));
        assert_eq!(metric.timestamp, Some(timestamp));
        assert_eq!(metric.attributes, sent.tags.into_iter().collect());
        let (explicit_bounds, bucket_counts) = rows.into_iter().unzip();
        let (sum, min, max) = (Some(sum), None, None);
        let histogram = Histogram { count, sum, min, max, explicit_bounds, bucket_counts };
        assert_eq!(metric.value, MetricValue::Histogram(histogram));
    });
}
