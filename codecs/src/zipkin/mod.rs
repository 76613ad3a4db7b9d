//! The `zipkin` codec: Zipkin's JSON, version 2, mapped as OpenTelemetry's specification says.
//!
//! The local service is the resource's `service.name`, tags and endpoints are attributes,
//! annotations are the span's events, and the tag `error` sets its status. Any other field keeps
//! its name.

use bytes::Bytes;
use jiff::SignedDuration;

use crate::{
    decoder::{DecodeError, Decoder, Events, TextOptions},
    event::{
        Data, Metadata, Object, Origin, Remaining, Signal, SpanEvent, SpanKind, SpanStatus,
        StatusCode, Text, Timestamp, Trace, Value,
    },
    json::for_each_object,
};

/// The members of an endpoint, with their names among the attributes: for the local one, and then
/// for the remote one. The local service goes in the resource.
const ENDPOINT_MEMBERS: [(&str, [&str; 2]); 4] = [
    ("serviceName", ["", "peer.service"]),
    ("ipv4", ["network.local.address", "network.peer.address"]),
    ("ipv6", ["network.local.address", "network.peer.address"]),
    ("port", ["network.local.port", "network.peer.port"]),
];

/// The `zipkin` codec: each element of a JSON array is a span.
#[derive(Clone, Debug, Default)]
pub struct ZipkinDecoder {
    options: TextOptions,
}

impl ZipkinDecoder {
    /// A decoder with these options.
    pub fn new(options: TextOptions) -> Self {
        Self { options }
    }
}

impl Decoder for ZipkinDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        for_each_object("Zipkin span", &frame, self.options.lossy, events, |fields| {
            Ok(vec![Data::from(span(fields)?)])
        })
    }

    fn signals(&self) -> &[Signal] {
        &[Signal::Traces]
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}

/// What has no place in a span, such as `shared`, stays under its own name.
fn span(fields: Object) -> Result<Trace, &'static str> {
    if fields.get("binaryAnnotations").is_some() {
        return Err("it is in version 1; have the producer send version 2");
    }
    let mut fields = Remaining(fields);
    let start = fields.take("timestamp", instant);
    let end =
        |micros: &Value| start?.checked_add(SignedDuration::from_micros(micros.as_i64()?)).ok();
    let kind = |name: &Value| {
        let name = name.as_str()?.to_ascii_lowercase();
        SpanKind::ALL.into_iter().find(|kind| kind.name() == Some(&name))
    };
    let annotation = |fields: &mut Remaining| SpanEvent {
        name: fields.text("value"),
        timestamp: fields.take("timestamp", instant),
        ..SpanEvent::default()
    };
    let mut attributes = fields.object("tags");
    let error = attributes.get("error").map(Value::to_text).filter(|error| error != "false");
    let has_failed = attributes.get("otel.status_code").and_then(Value::as_str) == Some("ERROR");
    let error = error.or(has_failed.then(Default::default));
    let service = take_endpoints(&mut fields, &mut attributes);
    Ok(Trace {
        trace_id: fields
            .take("traceId", |it| id(it, 32))
            .ok_or("expected a `traceId` of up to 32 hex digits")?,
        span_id: fields
            .take("id", |it| id(it, 16))
            .ok_or("expected an `id` of up to 16 hex digits")?,
        parent_span_id: fields.take("parentId", |it| id(it, 16)).unwrap_or_default(),
        name: fields.text("name"),
        kind: fields.take("kind", kind).unwrap_or_default(),
        start_timestamp: start,
        end_timestamp: fields.take("duration", end).or(start),
        status: error.map(|message| SpanStatus { code: StatusCode::Error, message }),
        attributes,
        events: fields.list("annotations", |it| Remaining::whole(it, annotation)),
        origin: Some(Origin {
            resources: service.map(|name| ("service.name", name)).into_iter().collect(),
            ..Origin::default()
        }),
        extra: fields.0,
        ..Trace::default()
    })
}

/// Moves the endpoints' members to the `attributes` that are free, and returns the local service.
fn take_endpoints(fields: &mut Remaining, attributes: &mut Object) -> Option<Value> {
    let mut service = None;
    for (side, name) in ["localEndpoint", "remoteEndpoint"].into_iter().enumerate() {
        let mut endpoint = fields.object(name);
        for (member, names) in ENDPOINT_MEMBERS {
            match names[side] {
                "" => service = endpoint.remove(member),
                name if attributes.get(name).is_none() => {
                    attributes.extend(endpoint.remove(member).map(|it| (name, it)))
                }
                _ => {}
            }
        }
        if !endpoint.is_empty() {
            fields.0.insert(name, endpoint);
        }
    }
    service
}

fn instant(micros: &Value) -> Option<Timestamp> {
    Timestamp::from_microsecond(micros.as_i64()?).ok()
}

fn id(hex: &Value, digits: usize) -> Option<Text> {
    let hex = hex.as_str().filter(|hex| (1..=digits).contains(&hex.len()))?;
    hex.bytes()
        .all(|byte| byte.is_ascii_hexdigit())
        .then(|| format!("{:0>digits$}", hex.to_ascii_lowercase()).into())
}
