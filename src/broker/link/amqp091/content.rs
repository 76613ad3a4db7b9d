//! Reads what producers wrote: properties and header tables.
//!
//! `amq_protocol` fails on a short string that is not UTF-8, and no broker checks them, so one
//! such message would stall its queue. Nothing here can fail: what cannot be read is kept as bytes.

use amqp_source_codecs::{
    decoding::MAX_DEPTH,
    event::{Metadata, Object, Text, Value},
};
use bytes::{Buf, Bytes};

use crate::{
    broker::link::properties::{Fields, UNREADABLE, instant, use_time_of_receipt},
    message::Body,
};

enum Property {
    Text(&'static str),
    Octet(&'static str),
    Headers,
    Timestamp,
}

/// In the order of their flags, from the highest bit down.
const PROPERTIES: [Property; 14] = [
    Property::Text("content_type"),
    Property::Text("content_encoding"),
    Property::Headers,
    Property::Octet("delivery_mode"),
    Property::Octet("priority"),
    Property::Text("correlation_id"),
    Property::Text("reply_to"),
    Property::Text("expiration"),
    Property::Text("message_id"),
    Property::Timestamp,
    Property::Text("type"),
    Property::Text("user_id"),
    Property::Text("app_id"),
    Property::Text("cluster_id"),
];

/// Fills in `metadata` from the property flags and the list that follows them.
pub(crate) fn read_properties(mut input: Bytes, metadata: &mut Metadata) {
    let flags = input.try_get_u16().unwrap_or(0);
    let mut fields = Fields::default();
    for (_, property) in
        PROPERTIES.iter().enumerate().filter(|(index, _)| flags & 0x8000 >> index != 0)
    {
        if read_property(property, &mut input, &mut fields, metadata).is_none() {
            fields.push(UNREADABLE, input.into());
            break;
        }
    }
    metadata.properties = fields.finish();
    use_time_of_receipt(metadata);
}

/// RabbitMQ cannot convert every AMQP 1.0 body, so it hands some over still encoded, and says so
/// in the property `type`.
#[inline]
#[cfg_attr(not(feature = "amqp10"), expect(unused_variables))]
pub(crate) fn body(bytes: Bytes, metadata: &Metadata) -> Body {
    #[cfg(feature = "amqp10")]
    if metadata.properties.get("type").and_then(Value::as_str) == Some("amqp-1.0") {
        return crate::broker::link::values::body::encoded_body(bytes);
    }
    Body::Bytes(bytes)
}

fn read_property(
    property: &Property,
    input: &mut Bytes,
    fields: &mut Fields,
    metadata: &mut Metadata,
) -> Option<()> {
    match *property {
        Property::Text(name) => fields.push_text(Text::from_static(name), short_string(input)?),
        Property::Octet(name) => {
            fields.push(Text::from_static(name), Value::Int(input.try_get_u8().ok()?.into()))
        }
        Property::Headers => metadata.headers = table(long_string(input)?, 1),
        Property::Timestamp => {
            let number = input.try_get_u64().ok()?;
            metadata.timestamp = instant(number).unwrap_or(metadata.timestamp);
            fields.push(Text::from_static("timestamp"), timestamp(number));
        }
    }
    Some(())
}

fn table(mut input: Bytes, depth: usize) -> Object {
    let mut fields = Fields::default();
    while !input.is_empty() {
        let rest = input.clone();
        if read_entry(&mut input, &mut fields, depth).is_none() {
            fields.push(UNREADABLE, rest.into());
            break;
        }
    }
    fields.finish()
}

fn read_entry(input: &mut Bytes, fields: &mut Fields, depth: usize) -> Option<()> {
    let name = fields.name(short_string(input)?);
    match input.try_get_u8().ok()? {
        b'S' => fields.push_text(name, long_string(input)?),
        kind => fields.push(name, value(kind, input, depth)?),
    }
    Some(())
}

/// The type codes are RabbitMQ's, which differ from the specification's.
fn value(kind: u8, input: &mut Bytes, depth: usize) -> Option<Value> {
    Some(match kind {
        b'V' => Value::Null,
        b't' => Value::Bool(input.try_get_u8().ok()? != 0),
        b'b' => Value::Int(input.try_get_i8().ok()?.into()),
        b'B' => Value::Int(input.try_get_u8().ok()?.into()),
        b's' | b'U' => Value::Int(input.try_get_i16().ok()?.into()),
        b'u' => Value::Int(input.try_get_u16().ok()?.into()),
        b'I' => input.try_get_i32().ok()?.into(),
        b'i' => input.try_get_u32().ok()?.into(),
        b'l' | b'L' => input.try_get_i64().ok()?.into(),
        // The float is converted through its text, so that 0.1 does not become 0.10000000149.
        b'f' => Value::Float(input.try_get_f32().ok()?.to_string().parse().ok()?),
        b'd' => input.try_get_f64().ok()?.into(),
        b'D' => decimal(input.try_get_u8().ok()?, input.try_get_i32().ok()?),
        b'T' => timestamp(input.try_get_u64().ok()?),
        b'S' => match Text::repair(long_string(input)?) {
            (text, None) => text.into(),
            (_, Some(bytes)) => bytes.into(),
        },
        b'F' if depth < MAX_DEPTH => table(long_string(input)?, depth + 1).into(),
        b'A' if depth < MAX_DEPTH => array(long_string(input)?, depth + 1)?,
        b'x' | b'F' | b'A' => long_string(input)?.into(),
        _ => return None,
    })
}

fn array(mut input: Bytes, depth: usize) -> Option<Value> {
    let mut items = Vec::new();
    while let Ok(kind) = input.try_get_u8() {
        items.push(value(kind, &mut input, depth)?);
    }
    Some(items.into())
}

fn timestamp(number: u64) -> Value {
    instant(number).map_or(number.into(), Value::Timestamp)
}

fn decimal(scale: u8, unscaled: i32) -> Value {
    let scale = usize::from(scale);
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if unscaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
    format!("{sign}{whole}{point}{fraction}").into()
}

#[inline]
pub(super) fn short_string(input: &mut Bytes) -> Option<Bytes> {
    let length = input.try_get_u8().ok()?.into();
    (length <= input.len()).then(|| input.split_to(length))
}

fn long_string(input: &mut Bytes) -> Option<Bytes> {
    let length = input.try_get_u32().ok()? as usize;
    (length <= input.len()).then(|| input.split_to(length))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sized(kind: u8, content: &[u8]) -> Vec<u8> {
        [&[kind][..], &(content.len() as u32).to_be_bytes(), content].concat()
    }

    fn json(entries: &[(&[u8], &[u8])]) -> String {
        let bytes =
            entries.iter().flat_map(|(name, value)| [&[name.len() as u8], *name, *value].concat());
        Value::from(table(bytes.collect(), 1)).to_string()
    }

    #[test]
    fn values_keep_their_types() {
        let entries: [(&[u8], &[u8]); 5] = [
            (b"b", b"b\xff"),
            (b"f", b"f\x3d\xcc\xcc\xcd"),
            (b"d", b"D\x03\xff\xff\xff\xf4"),
            (b"t", b"T\0\0\0\0\x68\x4e\xe1\x80"),
            (b"a", &sized(b'A', b"Vt\x01")),
        ];
        assert_eq!(
            json(&entries),
            r#"{"b":-1,"f":0.1,"d":"-0.012","t":"2025-06-15T15:06:40Z","a":[null,true]}"#
        );
    }

    #[test]
    fn text_that_is_not_utf8_keeps_its_bytes() {
        let entries: [(&[u8], &[u8]); 3] =
            [(b"\xe9", b"B\x01"), (b"\xe8", b"B\x02"), (b"v", &sized(b'S', b"\xff"))];
        let want = r#"{"?":1,"?#1":2,"v":"?","?_name_base64":"6Q==","?#1_name_base64":"6A==","v_base64":"/w=="}"#;
        assert_eq!(json(&entries), want.replace('?', "\u{fffd}"));
    }

    #[test]
    fn a_repeated_name_keeps_every_value() {
        let nested = sized(b'F', b"\x01kB\x01\x01kB\x02");
        let entries: [(&[u8], &[u8]); 4] =
            [(b"a", b"B\x01"), (b"a#1", b"B\x02"), (b"a", b"B\x03"), (b"a", &nested)];
        assert_eq!(json(&entries), r#"{"a#2":1,"a#1":2,"a#3":3,"a":{"k#1":1,"k":2}}"#);
    }

    #[test]
    fn what_follows_an_unknown_type_is_kept() {
        assert_eq!(
            json(&[(b"a", b"B\x01"), (b"b", b"?")]),
            r#"{"a":1,"unreadable_base64":"AWI/"}"#
        );
    }

    #[test]
    fn nesting_past_the_limit_is_kept_as_bytes() {
        let deep = (0..10_000).fold(b"V".to_vec(), |inner, _| sized(b'A', &inner));
        assert_eq!(json(&[(b"a", &deep)]).matches('[').count(), MAX_DEPTH - 1);
    }

    #[test]
    fn any_bytes_are_read_without_a_panic() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Bytes = (0..rng.usize(..40))
                .map(|_| *rng.choice(b"\0\0\0\x01\x02\x07SFADTfx\xff").unwrap())
                .collect();
            let mut metadata = Metadata::default();
            read_properties(
                [&rng.u16(..).to_be_bytes()[..], &bytes].concat().into(),
                &mut metadata,
            );
            assert!(
                serde_json::from_str::<serde_json::Value>(
                    &Value::from(metadata.properties).to_string()
                )
                .is_ok()
            );
        }
    }
}
