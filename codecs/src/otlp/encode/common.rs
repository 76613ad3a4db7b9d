//! Attributes, values, ids and times.

use super::Inexpressible;
use crate::{
    event::{Object, Timestamp, Value},
    protobuf_wire::Writer,
};

pub(super) const TRACE_ID_DIGITS: usize = 32;
pub(super) const SPAN_ID_DIGITS: usize = 16;

impl Writer {
    pub(super) fn attributes(&mut self, number: u32, attributes: &Object) {
        attributes.iter().for_each(|(name, value)| self.attribute(number, name, value));
    }

    pub(super) fn attribute(&mut self, number: u32, name: &str, value: &Value) {
        self.message(number, |out| {
            out.text_set(1, name);
            out.any_value(2, value);
        });
    }

    pub(super) fn any_value(&mut self, number: u32, value: &Value) {
        self.message(number, |out| match value {
            Value::Null => {}
            Value::Text(text) => out.bytes(1, text.as_bytes()),
            // OTLP has no type that holds these exactly.
            Value::UInt(_) | Value::Timestamp(_) => out.bytes(1, value.to_text().as_bytes()),
            Value::Bool(flag) => out.varint(2, (*flag).into()),
            Value::Int(number) => out.varint(3, number.cast_unsigned()),
            Value::Float(number) => out.double(4, *number),
            Value::Array(elements) => {
                out.message(5, |out| elements.iter().for_each(|element| out.any_value(1, element)));
            }
            Value::Object(object) => out.message(6, |out| out.attributes(1, object)),
            Value::Bytes(bytes) => out.bytes(7, bytes),
        });
    }

    pub(super) fn time(
        &mut self,
        number: u32,
        time: Option<Timestamp>,
    ) -> Result<(), Inexpressible> {
        if let Some(time) = time {
            self.fixed64(number, nanos(time).ok_or(Inexpressible::Time)?);
        }
        Ok(())
    }

    /// Adds an id that is given in hex, unless it is empty.
    pub(super) fn id(
        &mut self,
        number: u32,
        field: &'static str,
        hex: &str,
    ) -> Result<(), Inexpressible> {
        let digits = if field == "trace_id" { TRACE_ID_DIGITS } else { SPAN_ID_DIGITS };
        if !hex.is_empty() {
            self.bytes(
                number,
                &const_hex::decode(hex).or(Err(Inexpressible::Id { field, digits }))?,
            );
        }
        Ok(())
    }
}

pub(super) fn nanos(time: Timestamp) -> Option<u64> {
    time.as_nanosecond().try_into().ok()
}

pub(super) fn is_id(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
