//! The spellings that Protocol Buffers' JSON mapping, and OTLP's changes to it, allow for a value.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};

use crate::otlp::decode::schema::Kind;
use crate::protobuf_wire::Writer;

#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(&'a str),
}

impl Scalar<'_> {
    /// Writes this as the field `number`, or returns `None` if it is no value of that `kind`.
    pub(super) fn write(self, number: u32, kind: Kind, out: &mut Writer) -> Option<()> {
        match (kind, self) {
            (Kind::Text, Self::Text(text)) => out.bytes(number, text.as_bytes()),
            (Kind::Base64, Self::Text(text)) => out.bytes(number, &from_base64(text)?),
            // Protocol Buffers' own JSON writers use base64, which ends in `=` for these sizes.
            (Kind::Id, Self::Text(text)) if text.ends_with('=') => {
                out.bytes(number, &from_base64(text)?);
            }
            (Kind::Id, Self::Text(text)) => out.bytes(number, &const_hex::decode(text).ok()?),
            (Kind::Bool, Self::Bool(flag)) => out.varint(number, flag.into()),
            (Kind::Double, _) => out.double(number, self.float()?),
            (Kind::U32, _) => out.varint(number, self.integer::<u32>()?.into()),
            (Kind::U64, _) => out.varint(number, self.integer()?),
            (Kind::I64, _) => out.varint(number, self.integer::<i64>()?.cast_unsigned()),
            (Kind::S32, _) => out.zigzag(number, self.integer()?),
            (Kind::Fixed32, _) => out.fixed32(number, self.integer()?),
            (Kind::Fixed64, _) => out.fixed64(number, self.integer()?),
            (Kind::SFixed64, _) => out.fixed64(number, self.integer::<i64>()?.cast_unsigned()),
            (Kind::Enum(names), _) => out.varint(number, self.variant(names)?),
            _ => return None,
        }
        Some(())
    }

    fn float(self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            Self::Text(text) => text.parse().ok(),
            Self::Bool(_) => None,
        }
    }

    fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        let exact = match self {
            Self::Integer(number) => Some(number),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        };
        let whole = || self.float().filter(|number| number.fract() == 0.0);
        exact.or_else(|| whole().map(|number| number as i128))?.try_into().ok()
    }

    fn variant(self, names: &[&str]) -> Option<u64> {
        if let Some(number) = self.integer::<i32>() {
            return Some(i64::from(number).cast_unsigned());
        }
        let Self::Text(text) = self else { return None };
        let end = text.rsplit('_').next()?;
        names.iter().position(|name| name.eq_ignore_ascii_case(end)).map(|index| index as u64)
    }
}

/// Either alphabet is allowed, padded or not.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    let engine = if text.contains(['-', '_']) { URL_SAFE_NO_PAD } else { STANDARD_NO_PAD };
    engine.decode(text.trim_end_matches('=')).ok()
}
