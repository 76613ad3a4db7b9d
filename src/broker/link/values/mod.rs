//! Encoded items as an event's values, within limits on depth and memory.

pub(crate) mod body;

use amqp_source_codecs::{
    decoding::{DecodeError, MAX_DEPTH},
    event::{Object, Text, Timestamp, Value},
};
use bytes::Bytes;

use crate::broker::{
    link::properties::Fields,
    wire::amqp10::item::{Item, Items, Members, big_endian},
};

/// The memory that one member of a list or map takes. An array can declare billions in ten bytes.
const MEMBER_BYTES: usize = size_of::<Value>();

/// Reads the items of one message. Text and binary values stay slices of it.
pub(crate) struct Values<'a, R> {
    pub message: &'a Bytes,
    /// Called with a size before that much memory is allocated. It may refuse.
    pub reserve: R,
}

impl<R: FnMut(usize) -> Result<(), DecodeError>> Values<'_, R> {
    /// `depth` is the number of lists and maps around the item.
    pub(crate) fn read(&mut self, item: Item<'_>, depth: usize) -> Result<Value, DecodeError> {
        if let Some(scalar) = self.scalar(item) {
            return Ok(scalar);
        }
        if depth >= MAX_DEPTH {
            return Err(DecodeError::TooDeep);
        }
        if let Some((descriptor, value)) = item.described() {
            let value = self.read(value, depth + 1)?;
            return self.describe(descriptor, value, depth);
        }
        let Members { count, descriptor, mut items } =
            item.members().ok_or_else(|| malformed(self.message, item.content))?;
        if item.is_map() {
            return self.map(count, items, depth).map(Value::from);
        }
        (self.reserve)(count.saturating_mul(MEMBER_BYTES))?;
        let mut elements = Vec::with_capacity(count);
        for _ in 0..count {
            let element = items.next().ok_or_else(|| malformed(self.message, items.rest))?;
            elements.push(self.read(element, depth + 1)?);
        }
        match descriptor {
            Some(descriptor) => self.describe(descriptor, elements.into(), depth),
            None => Ok(elements.into()),
        }
    }

    /// The field's name for a map's key, which may be of any type.
    pub(crate) fn name(&self, key: Item<'_>, fields: &mut Fields) -> Text {
        match key.text() {
            Some(text) => fields.name(self.message.slice_ref(text)),
            None => {
                self.scalar(key).unwrap_or(self.message.slice_ref(key.content).into()).to_text()
            }
        }
    }

    pub(crate) fn add(
        &mut self,
        fields: &mut Fields,
        name: Text,
        item: Item<'_>,
        depth: usize,
    ) -> Result<(), DecodeError> {
        match item.text() {
            Some(text) => fields.push_text(name, self.message.slice_ref(text)),
            None => fields.push(name, self.read(item, depth)?),
        }
        Ok(())
    }

    fn map(
        &mut self,
        count: usize,
        mut items: Items<'_>,
        depth: usize,
    ) -> Result<Object, DecodeError> {
        (self.reserve)(count.saturating_mul(MEMBER_BYTES))?;
        let mut fields = Fields::default();
        for _ in 0..count.div_ceil(2) {
            let entry = items.next().zip(items.next());
            let (key, value) = entry.ok_or_else(|| malformed(self.message, items.rest))?;
            let name = self.name(key, &mut fields);
            self.add(&mut fields, name, value, depth + 1)?;
        }
        Ok(fields.finish())
    }

    fn describe(
        &mut self,
        descriptor: Item<'_>,
        value: Value,
        depth: usize,
    ) -> Result<Value, DecodeError> {
        (self.reserve)(4 * MEMBER_BYTES)?;
        let descriptor = self.read(descriptor, depth + 1)?;
        Ok(Object::from_iter([("descriptor", descriptor), ("value", value)]).into())
    }

    fn scalar(&self, item: Item<'_>) -> Option<Value> {
        let (number, bytes) =
            (|| big_endian(item.content), || self.message.slice_ref(item.content));
        Some(match item.code {
            0x40 => Value::Null,
            0x41 | 0x42 | 0x56 => item.is_true().into(),
            // The float is converted through its text, so that 0.1 does not become 0.10000000149.
            0x72 => Value::Float(f32::from_bits(number() as u32).to_string().parse().ok()?),
            0x82 => f64::from_bits(number() as u64).into(),
            0x74 => decimal(number(), 32, 8, 101).into(),
            0x84 => decimal(number(), 64, 10, 398).into(),
            0x94 => decimal(number(), 128, 14, 6176).into(),
            0x73 => char::from_u32(number() as u32)?.to_string().into(),
            0x83 => {
                let millis = item.signed()?;
                Timestamp::from_millisecond(millis).map_or(millis.into(), Value::Timestamp)
            }
            0x98 => uuid(item.content).into(),
            0xa0 | 0xb0 => bytes().into(),
            0xa1 | 0xb1 | 0xa3 | 0xb3 => {
                Text::from_utf8(bytes()).map_or_else(|_| bytes().into(), Value::Text)
            }
            _ => item.unsigned().map(Value::from).or(item.signed().map(Value::from))?,
        })
    }
}

/// An error at the start of `part`, which is a part of `message`.
pub(crate) fn malformed(message: &[u8], part: &[u8]) -> DecodeError {
    let offset = part.as_ptr().addr().saturating_sub(message.as_ptr().addr());
    DecodeError::syntax("AMQP 1.0", offset, "a value is cut short or of no known type")
}

fn uuid(bytes: &[u8]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| const_hex::encode(&bytes[group])).join("-")
}

/// An IEEE 754 decimal of `width` bits, with a binary coefficient, as exact text.
fn decimal(bits: u128, width: u32, exponent_bits: u32, bias: i32) -> String {
    const MAX_PLAIN_SCALE: i32 = 40;
    let low = |number: u128, count: u32| number & ((1 << count) - 1);
    let sign = if bits >> (width - 1) == 1 { "-" } else { "" };
    let coefficient_bits = width - 1 - exponent_bits;
    let (shift, implied) = match low(bits >> (width - 6), 5) {
        0b11111 => return "NaN".into(),
        0b11110 => return format!("{sign}Infinity"),
        0b11000.. => (coefficient_bits - 2, 1 << coefficient_bits),
        _ => (coefficient_bits, 0),
    };
    let coefficient = implied | low(bits, shift);
    match bias - low(bits >> shift, exponent_bits) as i32 {
        0 => format!("{sign}{coefficient}"),
        scale @ 1..=MAX_PLAIN_SCALE => {
            let digits = format!("{coefficient:0>0$}", scale as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
            format!("{sign}{whole}.{fraction}")
        }
        scale => format!("{sign}{coefficient}E{}", -scale),
    }
}
