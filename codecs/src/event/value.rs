use bytes::Bytes;

use super::{Object, Text, Timestamp};

/// The value of a field. `Display` gives it as JSON.
#[derive(Clone, Debug, Default, PartialEq)]
// A tag of a whole word keeps every move of a value aligned, which is measurably quicker.
#[repr(u64)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// An integer that fits in an `i64`.
    Int(i64),
    /// An integer above `i64::MAX`. `Value::from(u64)` picks the variant.
    UInt(u64),
    /// A floating-point number, which may be NaN or infinite.
    Float(f64),
    /// Text.
    Text(Text),
    /// Binary data.
    Bytes(Bytes),
    /// An instant.
    Timestamp(Timestamp),
    /// A list.
    Array(Vec<Value>),
    /// Named values, in order.
    Object(Object),
}

impl Value {
    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The bytes, if this is text or binary data. Several clients write a header's text as the latter.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            other => other.as_str().map(str::as_bytes),
        }
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        match *self {
            Self::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// The integer, if this is one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Int(value) => Some(value),
            _ => None,
        }
    }

    /// The integer, if this is one that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Int(value) => value.try_into().ok(),
            Self::UInt(value) => Some(value),
            _ => None,
        }
    }

    /// The nearest float, if this is a number.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::UInt(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    /// The elements, if this is an array.
    pub fn as_array(&self) -> Option<&[Value]> {
        match self {
            Self::Array(elements) => Some(elements),
            _ => None,
        }
    }

    /// The object, if this is one.
    pub fn as_object(&self) -> Option<&Object> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    /// About how many bytes of memory the value keeps alive outside itself.
    #[inline]
    pub fn footprint(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Array(elements) => {
                let inner: usize = elements.iter().map(Self::footprint).sum();
                elements.capacity() * size_of::<Self>() + inner
            }
            Self::Object(object) => object.footprint(),
            _ => 0,
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float,
    Text => Text, String => Text, &str => Text, Bytes => Bytes,
    Timestamp => Timestamp, Vec<Value> => Array, Object => Object,
}

impl From<u64> for Value {
    #[inline]
    fn from(value: u64) -> Self {
        value.try_into().map_or(Self::UInt(value), Self::Int)
    }
}
