//! Numbers and booleans.

use super::schema_support::widen;
use crate::{
    decoder::DecodeError,
    event::Value,
    protobuf_wire::{Reader, Wire},
};

#[derive(Clone, Copy, Debug)]
pub(super) enum Scalar {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
}

impl Scalar {
    /// The bits of `wire`, if it has this type's wire type.
    #[inline(always)]
    pub(super) fn bits(self, wire: &Wire) -> Option<u64> {
        match (self.width(), *wire) {
            (None, Wire::Varint(bits)) | (Some(8), Wire::Fixed64(bits)) => Some(bits),
            (Some(4), Wire::Fixed32(bits)) => Some(bits.into()),
            _ => None,
        }
    }

    /// The bits of the next element of a packed list.
    #[inline]
    pub(super) fn unpack(self, list: &mut Reader) -> Result<u64, DecodeError> {
        match self.width() {
            None => list.varint(),
            Some(4) => Ok(u32::from_le_bytes(list.fixed()?).into()),
            Some(_) => Ok(u64::from_le_bytes(list.fixed()?)),
        }
    }

    /// The number of elements in a packed list.
    pub(super) fn count(self, list: &[u8]) -> usize {
        match self.width() {
            None => list.iter().filter(|byte| **byte < 0x80).count(),
            Some(width) => list.len() / width,
        }
    }

    /// Whether [`value`](Self::value) keeps all of `bits`. The format has a reader cut off the
    /// rest, which are there when the producer has moved to a wider type.
    #[inline(always)]
    pub(super) fn holds(self, bits: u64) -> bool {
        match self {
            Self::Int32 => i32::try_from(bits as i64).is_ok(),
            Self::Uint32 | Self::Sint32 => u32::try_from(bits).is_ok(),
            Self::Bool => bits < 2,
            _ => true,
        }
    }

    #[inline(always)]
    pub(super) fn value(self, bits: u64) -> Value {
        match self {
            Self::Double => f64::from_bits(bits).into(),
            Self::Float => widen(f32::from_bits(bits as u32)),
            Self::Int32 | Self::Sfixed32 => (bits as i32).into(),
            Self::Int64 | Self::Sfixed64 => (bits as i64).into(),
            Self::Uint32 | Self::Fixed32 => (bits as u32).into(),
            Self::Uint64 | Self::Fixed64 => bits.into(),
            Self::Sint32 => unzigzag((bits as u32).into()).into(),
            Self::Sint64 => unzigzag(bits).into(),
            Self::Bool => (bits != 0).into(),
        }
    }

    /// The size on the wire, unless this is a varint.
    #[inline(always)]
    fn width(self) -> Option<usize> {
        match self {
            Self::Float | Self::Fixed32 | Self::Sfixed32 => Some(4),
            Self::Double | Self::Fixed64 | Self::Sfixed64 => Some(8),
            _ => None,
        }
    }
}

#[inline]
fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}
