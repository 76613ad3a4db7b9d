//! Rewrites OTLP/JSON as binary while it is parsed, with no tree in between.

mod scalar;

use std::fmt;

use scalar::Scalar;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::schema::{Field, Kind, REQUESTS};
use crate::{decoder::DecodeError, event::Signal, protobuf_wire::Writer};

const FORMAT: &str = "OTLP/JSON";

#[derive(Default)]
pub(super) struct Transcoded {
    /// Binary requests, in the order of the text.
    pub requests: Vec<(Signal, Vec<u8>)>,
    /// Whether the text has names that OTLP does not.
    pub has_unread: bool,
}

/// Rewrites one request, or several that follow one another.
pub(super) fn transcode(text: &str) -> Result<Transcoded, DecodeError> {
    let mut all = Transcoded::default();
    for next in serde_json::Deserializer::from_str(text).into_iter::<Transcoded>() {
        let next = next.map_err(|error| DecodeError::from_json(FORMAT, &error))?;
        all.has_unread |= next.has_unread;
        for (signal, request) in next.requests {
            all.add(signal, request);
        }
    }
    Ok(all)
}

impl Transcoded {
    /// Binary requests of one signal are joined by putting them end to end.
    fn add(&mut self, signal: Signal, request: Vec<u8>) {
        match self.requests.last_mut() {
            Some((last, joined)) if *last == signal => joined.extend(request),
            _ if request.is_empty() => {}
            _ => self.requests.push((signal, request)),
        }
    }
}

impl<'de> de::Deserialize<'de> for Transcoded {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let mut transcoded = Self::default();
        parser.deserialize_map(&mut transcoded).map(|()| transcoded)
    }
}

impl<'de> Visitor<'de> for &mut Transcoded {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with `resourceLogs`, `resourceMetrics` or `resourceSpans`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut is_request, mut is_empty) = (false, true);
        while let Some(position) = map.next_key_seed(Name(&REQUESTS))? {
            is_empty = false;
            let Some(position) = position else {
                self.has_unread = true;
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            let (mut out, has_unread) = (Writer::default(), &mut self.has_unread);
            map.next_value_seed(Slot { field: REQUESTS[position], out: &mut out, has_unread })?;
            self.add(Signal::ALL[position], out.into_bytes());
            is_request = true;
        }
        if is_request || is_empty {
            return Ok(());
        }
        Err(de::Error::invalid_value(de::Unexpected::Other("another object"), &self))
    }
}

/// Finds a name, in camel case or snake case, among these fields.
struct Name(&'static [Field]);

impl<'de> DeserializeSeed<'de> for Name {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for Name {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
        }
        Ok(self.0.iter().position(|(known, ..)| letters(known).eq(letters(name))))
    }
}

/// Writes the next JSON value as this field.
struct Slot<'a> {
    field: Field,
    out: &'a mut Writer,
    has_unread: &'a mut bool,
}

impl Slot<'_> {
    fn scalar<E: de::Error>(self, scalar: Scalar, found: de::Unexpected) -> Result<(), E> {
        let (_, number, kind) = self.field;
        scalar.write(number, kind, self.out).ok_or_else(|| E::invalid_value(found, &self))
    }
}

impl<'de> DeserializeSeed<'de> for Slot<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Slot<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, _, kind) = self.field;
        let expected = match kind {
            Kind::Text => "a string",
            Kind::Base64 => "base64",
            Kind::Id => "hex digits",
            Kind::Bool => "true or false",
            Kind::Double => "a number",
            Kind::Enum(_) => "a number or a known name",
            Kind::Message(_) => "an object",
            Kind::List(_) => "an array",
            _ => "an integer within its range",
        };
        write!(f, "{expected} for `{name}`")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.scalar(Scalar::Bool(value), de::Unexpected::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.scalar(Scalar::Integer(value.into()), de::Unexpected::Signed(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.scalar(Scalar::Integer(value.into()), de::Unexpected::Unsigned(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.scalar(Scalar::Float(value), de::Unexpected::Float(value))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.scalar(Scalar::Text(value), de::Unexpected::Other("this string"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        let (name, number, Kind::List(&kind)) = self.field else {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        };
        let (field, Self { out, has_unread, .. }) = ((name, number, kind), self);
        while seq.next_element_seed(Slot { field, out, has_unread })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (_, number, Kind::Message(fields)) = self.field else {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        };
        let has_unread = self.has_unread;
        self.out.message(number, |out| {
            while let Some(position) = map.next_key_seed(Name(fields))? {
                if let Some(position) = position {
                    map.next_value_seed(Slot { field: fields[position], out, has_unread })?;
                } else {
                    *has_unread = true;
                    map.next_value::<IgnoredAny>()?;
                }
            }
            Ok(())
        })
    }
}
