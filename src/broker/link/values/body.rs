//! A message's body: bytes for the source's framing and codec, or values that are events already.

use amqp_source_codecs::{
    decoding::{DecodeError, Decoder, Events},
    event::{Log, Value},
};
use bytes::Bytes;

use super::{Values, malformed};
use crate::{
    broker::wire::amqp10::{
        item::{DESCRIBED, Item, Items, Members},
        section::Section,
    },
    message::Body,
};

/// The body that `sections` encode. It keeps them as they are, so that a copy of it is exact.
pub(crate) fn encoded_body(sections: Bytes) -> Body {
    // A producer may have set `type: amqp-1.0` on a body that is not in this encoding.
    if !sections.starts_with(&[DESCRIBED]) {
        return Body::Bytes(sections);
    }
    match joined_bytes(&sections) {
        Some(_) => Body::Wrapped(sections, unwrap),
        None => Body::Structured(sections, decode_values),
    }
}

fn unwrap(sections: &Bytes) -> Bytes {
    joined_bytes(sections).unwrap_or_default().into()
}

/// The joined bytes of the body sections, unless one is structured or malformed.
fn joined_bytes(sections: &[u8]) -> Option<Vec<u8>> {
    let (mut sections, mut joined) = (Items::new(sections), Vec::new());
    while !sections.rest.is_empty() {
        match Section::next(&mut sections)? {
            (Section::Body, item) => joined.extend_from_slice(plain_bytes(item)?),
            (Section::Footer, _) => {}
            _ => return None,
        }
    }
    Some(joined)
}

/// The bytes of a section that holds data, a string or a binary value.
#[inline]
pub(crate) fn plain_bytes(item: Item<'_>) -> Option<&[u8]> {
    item.binary().or(item.text()).or(item.is_null().then_some(&[]))
}

/// Makes events of each value, or of each element of a list. A string or binary one is a frame for
/// `codec`. As in JSON, a map is a log, and the rest is a log's `message`.
pub(crate) fn decode_values(
    body: &Bytes,
    codec: &dyn Decoder,
    events: &mut Events,
) -> Result<(), DecodeError> {
    let mut sections = Items::new(body);
    while !sections.rest.is_empty() {
        let fault = sections.rest;
        let item = match Section::next(&mut sections) {
            Some((Section::Body, item)) => item,
            Some((Section::Footer, _)) => continue,
            _ => return Err(malformed(body, fault)),
        };
        match item.members().filter(|_| item.is_sequence()) {
            Some(Members { count, descriptor: None, mut items }) => {
                for _ in 0..count {
                    let element = items.next().ok_or_else(|| malformed(body, items.rest))?;
                    decode_value(body, element, codec, events)?;
                }
            }
            _ => decode_value(body, item, codec, events)?,
        }
    }
    Ok(())
}

fn decode_value(
    body: &Bytes,
    item: Item<'_>,
    codec: &dyn Decoder,
    events: &mut Events,
) -> Result<(), DecodeError> {
    if let Some(frame) = item.text().or(item.binary()) {
        return events.decode(codec, body.slice_ref(frame));
    }
    let mut values = Values { message: body, reserve: |bytes| events.reserve(bytes) };
    match values.read(item, 0)? {
        // Nothing may get past a program, so it is given the value as JSON.
        value if codec.may_redact() => events.decode(codec, value.to_string().into()),
        Value::Object(fields) => events.decode(&Decoded(fields.into()), body.clone()),
        other => events.decode(&Decoded(Log::from_message(other)), body.clone()),
    }
}

/// Gives a log that is read already what any decoded one gets, such as its frame.
struct Decoded(Log);

impl Decoder for Decoded {
    fn decode(&self, _: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        events.push(self.0.clone())
    }
}
