//! Values from serde.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Object, Value};

/// A value, and whether reading it lost anything.
pub(crate) struct Parsed {
    pub value: Value,
    /// Whether a name repeats in some object, so that only its last value is here.
    pub has_repeats: bool,
}

impl Parsed {
    fn exact<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self { value: value.into(), has_repeats: false })
    }
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Parsed::deserialize(deserializer)?.value)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Parsed::exact(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Parsed, E> {
        Parsed::exact(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Parsed, E> {
        Parsed::exact(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Parsed, E> {
        Parsed::exact(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Parsed, E> {
        Parsed::exact(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Parsed, E> {
        Parsed::exact(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Parsed, A::Error> {
        let (mut elements, mut has_repeats) = (Vec::new(), false);
        while let Some(element) = seq.next_element::<Parsed>()? {
            has_repeats |= element.has_repeats;
            elements.push(element.value);
        }
        // The limits on memory count values, so spare capacity must not multiply their size.
        elements.shrink_to_fit();
        Ok(Parsed { value: elements.into(), has_repeats })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Parsed, A::Error> {
        let (mut entries, mut has_repeats) = (Vec::new(), false);
        while let Some((name, member)) = map.next_entry::<String, Parsed>()? {
            has_repeats |= member.has_repeats;
            entries.push((name.into(), member.value));
        }
        entries.shrink_to_fit();
        let given = entries.len();
        let object = Object::from_entries(entries);
        Ok(Parsed { has_repeats: has_repeats || object.len() < given, value: object.into() })
    }
}
