//! Converts a record to and from a message in the quarantine's queue. The headers are a stored
//! format.
//!
//! The copy keeps the original's properties so that any client can read them, except those that are
//! harmful or that lapin cannot write. One header holds the exact bytes of all of them, and a
//! replay reads that header.

use amqp_source_codecs::event::{Metadata, Object, Timestamp, Value};
use bytes::Bytes;
use lapin::{
    BasicProperties,
    message::Delivery,
    protocol::basic::{gen_properties, parse_properties},
    types::{AMQPValue, FieldTable, ShortString},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::record::{FORMAT_VERSION, Record, check_version};
use crate::{
    broker::link::{EnvelopeFormat, Original},
    engine::quarantine::{Blame, Owed},
};

const VERSION: &str = "x-quarantine-version";
const CAUSE: &str = "x-quarantine-cause";
const SINK: &str = "x-quarantine-sink";
const READER: &str = "x-quarantine-reader";
const OWED: &str = "x-quarantine-owed";
const TIME: &str = "x-quarantine-time";
const EXCHANGE: &str = "x-quarantine-exchange";
const ROUTING_KEY: &str = "x-quarantine-routing-key";
const OFFSET: &str = "x-quarantine-offset";
const TIMESTAMP: &str = "x-quarantine-timestamp";
const FORMAT: &str = "x-quarantine-format";
const ENVELOPE: &str = "x-quarantine-envelope";
const PASS: &str = "x-quarantine-pass";

/// RabbitMQ would use these headers to route the copy to other queues too.
const ROUTING_HEADERS: [&str; 2] = ["CC", "BCC"];

const PERSISTENT: u8 = 2;

/// Room for the frame around the properties, and for the headers that the broker or a pass adds.
const FRAME_MARGIN: usize = 512;

/// The copy's properties, or `None` if they do not fit in a frame.
pub(super) fn write(record: &Record, frame_max: usize) -> Option<BasicProperties> {
    let Record { original, blame, quarantined_at, reader, owed } = record;
    let ours = [
        (VERSION, Some(AMQPValue::LongLongInt(FORMAT_VERSION as i64))),
        (CAUSE, Some(text(blame.cause.as_bytes()))),
        (SINK, blame.sink.as_ref().map(|sink| text(sink.as_bytes()))),
        (READER, reader.as_ref().map(json_text)),
        (OWED, owed.as_ref().map(json_text)),
        (TIME, Some(text(quarantined_at.to_string().as_bytes()))),
        (EXCHANGE, Some(text(&original.exchange))),
        (ROUTING_KEY, Some(text(&original.routing_key))),
        (OFFSET, Some(AMQPValue::LongLongInt(original.offset as i64))),
        (TIMESTAMP, Some(text(original.timestamp.to_string().as_bytes()))),
        (FORMAT, json!(original.format).as_str().map(|name| text(name.as_bytes()))),
        (ENVELOPE, Some(AMQPValue::ByteArray(original.envelope.to_vec().into()))),
    ];
    [harmless(&theirs(original)), BasicProperties::default()].into_iter().find_map(|properties| {
        let mut headers = properties.headers().clone().unwrap_or_default().inner().clone();
        for (name, value) in ours.clone() {
            headers.remove(name);
            headers.extend(value.map(|value| (name.into(), value)));
        }
        ROUTING_HEADERS.into_iter().for_each(|name| drop(headers.remove(name)));
        if_usable(properties.with_headers(headers.into()).with_delivery_mode(PERSISTENT), frame_max)
    })
}

/// A copy's properties with another debt, or `None` if they do not fit in a frame.
pub(super) fn with_owed(
    copy: &BasicProperties,
    owed: &Owed,
    frame_max: usize,
) -> Option<BasicProperties> {
    let mut headers = copy.headers().clone()?;
    headers.insert(VERSION.into(), AMQPValue::LongLongInt(FORMAT_VERSION as i64));
    headers.insert(OWED.into(), json_text(owed));
    if_usable(copy.clone().with_headers(headers), frame_max)
}

/// Marks a copy that a pass publishes again, and keeps it from overtaking others.
pub(super) fn with_pass(copy: BasicProperties, pass: i64) -> BasicProperties {
    let mut headers = copy.headers().clone().unwrap_or_default();
    headers.insert(PASS.into(), AMQPValue::LongLongInt(pass));
    copy.with_headers(headers).with_priority(0)
}

/// The pass that published this copy, if one did.
pub(super) fn pass(copy: &BasicProperties) -> Option<i64> {
    copy.headers().as_ref()?.inner().get(PASS)?.as_long_long_int()
}

/// Whether a source wrote these properties, and not another program.
pub(super) fn is_copy(properties: &BasicProperties) -> bool {
    properties.headers().as_ref().is_some_and(|headers| headers.contains_key(VERSION))
}

/// Reads a record. A message that another program published to the queue is taken as it is,
/// and counts as quarantined when it is first read.
pub(super) fn read(delivery: &Delivery, body: Bytes) -> Result<Record, String> {
    let none = FieldTable::default();
    let headers = delivery.properties.headers().as_ref().unwrap_or(&none);
    let bytes = |name: &str| match headers.inner().get(name) {
        Some(AMQPValue::LongString(text)) => Some(Bytes::copy_from_slice(text.as_bytes())),
        Some(AMQPValue::ByteArray(bytes)) => Some(Bytes::copy_from_slice(bytes.as_slice())),
        _ => None,
    };
    let text = |name| bytes(name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let number =
        |name: &str| headers.inner().get(name)?.as_long_long_int().map(|number| number as u64);
    let own_time =
        delivery.properties.timestamp().and_then(|it| Timestamp::from_second(it as i64).ok());
    let time = |name| text(name).and_then(|time| time.parse().ok());
    let (format, envelope) = match number(VERSION) {
        None => (EnvelopeFormat::Amqp091, encode(&delivery.properties).unwrap_or_default().into()),
        Some(version) => {
            check_version(version)?;
            let format = serde_json::from_value(json!(text(FORMAT))).ok();
            format.zip(bytes(ENVELOPE)).ok_or(format!("`{FORMAT}` or `{ENVELOPE}` is damaged"))?
        }
    };
    let own = |name: &ShortString| Bytes::copy_from_slice(name.as_str().as_bytes());
    let original = Original {
        format,
        envelope,
        exchange: bytes(EXCHANGE).unwrap_or_else(|| own(&delivery.exchange)),
        routing_key: bytes(ROUTING_KEY).unwrap_or_else(|| own(&delivery.routing_key)),
        offset: number(OFFSET).unwrap_or(delivery.delivery_tag),
        timestamp: time(TIMESTAMP).or(own_time).unwrap_or_else(Timestamp::now),
        body,
    };
    let cause = text(CAUSE).unwrap_or("another program put it there".into());
    Ok(Record {
        original,
        blame: Blame { cause, sink: text(SINK) },
        quarantined_at: time(TIME).unwrap_or_else(Timestamp::now),
        reader: from_json(READER, bytes(READER))?,
        owed: from_json(OWED, bytes(OWED))?,
    })
}

fn text(bytes: &[u8]) -> AMQPValue {
    AMQPValue::LongString(bytes.into())
}

fn json_text(value: &impl Serialize) -> AMQPValue {
    text(json!(value).to_string().as_bytes())
}

fn from_json<T: DeserializeOwned>(header: &str, json: Option<Bytes>) -> Result<Option<T>, String> {
    let parsed = json.map(|json| serde_json::from_slice(&json)).transpose();
    parsed.map_err(|error| format!("`{header}` is damaged: {error}"))
}

/// Properties that lapin cannot parse would end the connection of every replay.
fn if_usable(properties: BasicProperties, frame_max: usize) -> Option<BasicProperties> {
    let written = encode(&properties)?;
    (written.len() + FRAME_MARGIN <= frame_max && parse_properties(&*written).is_ok())
        .then_some(properties)
}

fn encode(properties: &BasicProperties) -> Option<Vec<u8>> {
    Some(gen_properties(properties)(Vec::new().into()).ok()?.into_inner().0)
}

/// The original's properties, with their own types if lapin can parse them.
fn theirs(original: &Original) -> BasicProperties {
    if original.format == EnvelopeFormat::Amqp091
        && let Ok((_, properties)) = parse_properties(&*original.envelope)
    {
        return properties;
    }
    let delivery = original.to_delivery(0, Default::default());
    delivery.map(|delivery| from_metadata(&delivery.metadata)).unwrap_or_default()
}

type Getter = fn(&BasicProperties) -> &Option<ShortString>;
type Setter = fn(BasicProperties, ShortString) -> BasicProperties;

/// `expiration` is left out because the copy would expire, `priority` because it would overtake
/// others, and `user_id` because the broker refuses one that is not the publisher's.
const TEXT_PROPERTIES: [(&str, Getter, Setter); 7] = [
    ("content_type", BasicProperties::content_type, BasicProperties::with_content_type),
    ("content_encoding", BasicProperties::content_encoding, BasicProperties::with_content_encoding),
    ("correlation_id", BasicProperties::correlation_id, BasicProperties::with_correlation_id),
    ("reply_to", BasicProperties::reply_to, BasicProperties::with_reply_to),
    ("message_id", BasicProperties::message_id, BasicProperties::with_message_id),
    ("type", BasicProperties::kind, BasicProperties::with_type),
    ("app_id", BasicProperties::app_id, BasicProperties::with_app_id),
];

fn harmless(theirs: &BasicProperties) -> BasicProperties {
    let mut copy =
        BasicProperties::default().with_headers(theirs.headers().clone().unwrap_or_default());
    for (_, get, set) in TEXT_PROPERTIES {
        copy = get(theirs).iter().cloned().fold(copy, set);
    }
    theirs.timestamp().iter().copied().fold(copy, BasicProperties::with_timestamp)
}

fn from_metadata(Metadata { headers, properties, .. }: &Metadata) -> BasicProperties {
    let mut copy = BasicProperties::default().with_headers(table(headers));
    for (name, _, set) in TEXT_PROPERTIES {
        copy = properties
            .get(name)
            .and_then(|value| short(&value.to_text()))
            .into_iter()
            .fold(copy, set);
    }
    if let Some(Value::Timestamp(time)) = properties.get("timestamp") {
        copy = copy.with_timestamp(time.as_second() as u64);
    }
    copy
}

fn short(text: &str) -> Option<ShortString> {
    ShortString::try_new(text).ok()
}

fn table(object: &Object) -> FieldTable {
    let entries = object.iter().filter_map(|(name, value)| Some((short(name)?, field(value))));
    std::collections::BTreeMap::from_iter(entries).into()
}

fn field(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Int(number) => AMQPValue::LongLongInt(*number),
        Value::Float(number) if number.is_finite() => AMQPValue::Double(*number),
        Value::Bytes(bytes) => AMQPValue::ByteArray(bytes.to_vec().into()),
        Value::Array(items) => {
            AMQPValue::FieldArray(Vec::from_iter(items.iter().map(field)).into())
        }
        Value::Object(object) => AMQPValue::FieldTable(table(object)),
        other => AMQPValue::LongString(other.to_text().as_bytes().into()),
    }
}
