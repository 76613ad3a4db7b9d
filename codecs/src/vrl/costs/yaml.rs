//! The cost of `parse_yaml`. An alias stands for a copy of a whole node, which may have aliases.

use std::{cell::Cell, fmt};

use memchr::memmem;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{count, within_copies, within_steps};
use crate::vrl::{
    BYTE_ORDER_MARK,
    budget::{Limit, OBJECT_BYTES, VALUE_BYTES, within_memory},
};

/// The parser keeps an event of about this size for each node, before any value is built.
const EVENT_BYTES: usize = 256;

pub(super) fn check(text: &[u8]) -> Result<(), Limit> {
    let text = text.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(text);
    let tokens = count(text, b",:-?[{\n\r");
    within_copies(tokens, EVENT_BYTES)?;
    // Each `!` may stand for a copy of the prefix that a directive gives it.
    let directives = text
        .split(|byte| b"\r\n".contains(byte))
        .filter(|line| memmem::find(line, b"%TAG").is_some());
    within_copies(count(text, b"!"), directives.map(<[u8]>::len).sum())?;
    // At each token, the scanner looks at every bracket that is open.
    within_steps(tokens, count(text, b"[{"))?;
    if !text.contains(&b'*') {
        return Ok(());
    }
    // The same parser reads the text and builds nothing. Any other fault is left for VRL to report.
    let digits = text.split(|byte| !byte.is_ascii_hexdigit() && !b"._".contains(byte));
    let scalar_bytes = digits.map(<[u8]>::len).fold(VALUE_BYTES, usize::max);
    let bytes = Cell::new(0);
    let _ = Counter { bytes: &bytes, scalar_bytes }
        .deserialize(serde_yaml_ng::Deserializer::from_slice(text));
    within_memory(bytes.get())
}

#[derive(Clone, Copy)]
struct Counter<'a> {
    bytes: &'a Cell<usize>,
    /// A number is parsed again for each alias, so each counts as the longest one in the text.
    scalar_bytes: usize,
}

impl Counter<'_> {
    fn add<E: Error>(self, bytes: usize) -> Result<(), E> {
        self.bytes.set(self.bytes.get() + bytes);
        within_memory(self.bytes.get()).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! count_scalars {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E: Error>(self $(, _: $kind)?) -> Result<(), E> {
            self.add(self.scalar_bytes)
        }
    )*};
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    count_scalars! {
        visit_unit(), visit_none(), visit_bool(bool), visit_f64(f64),
        visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.add(VALUE_BYTES + text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while elements.next_element_seed(self)?.is_some() {}
        self.add(2 * VALUE_BYTES)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        // VRL reads a name as text, whatever its tag.
        while let Some(name) = members.next_key::<String>()? {
            self.add(name.len())?;
            members.next_value_seed(self)?;
        }
        self.add(OBJECT_BYTES)
    }
}
