//! The `msgpack` codec.

use bytes::Bytes;
use jiff::SignedDuration;
use rmp::{Marker, decode};

use crate::{
    decoder::{
        DecodeError, Decoder, Events,
        schema_support::{instant, widen},
        tree_reader::{Count, TreeReader},
    },
    event::Value,
};

/// The one extension type that the specification defines.
const TIMESTAMP: i8 = -1;

/// Fluentd's time: seconds and then nanoseconds, in four bytes each.
const EVENT_TIME: i8 = 0;

/// The `msgpack` codec: a map is a log, an array is one for each element, and any other value is
/// a log's `message`.
#[derive(Clone, Copy, Debug, Default)]
pub struct MsgpackDecoder;

impl Decoder for MsgpackDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        TreeReader::decode("MessagePack", &frame, events, value)
    }
}

fn value(reader: &mut TreeReader, depth: usize) -> Result<Value, DecodeError> {
    use Marker::*;
    let first = *reader.rest.first().ok_or_else(|| reader.cut_short())?;
    Ok(match Marker::from_u8(first) {
        Null => header(reader, decode::read_nil).map(|()| Value::Null)?,
        True | False => header(reader, decode::read_bool)?.into(),
        U64 => header(reader, decode::read_u64)?.into(),
        FixPos(_) | FixNeg(_) | U8 | U16 | U32 | I8 | I16 | I32 | I64 => {
            Value::Int(header(reader, decode::read_int)?)
        }
        F32 => widen(header(reader, decode::read_f32)?),
        F64 => header(reader, decode::read_f64)?.into(),
        FixStr(_) | Str8 | Str16 | Str32 => {
            let len = header(reader, decode::read_str_len)?;
            let bytes = reader.bytes(len as usize)?;
            reader.text(bytes)
        }
        Bin8 | Bin16 | Bin32 => {
            let len = header(reader, decode::read_bin_len)?;
            reader.bytes(len as usize)?.into()
        }
        FixArray(_) | Array16 | Array32 => {
            let count = header(reader, decode::read_array_len)?;
            reader.array(Count::Declared(count as usize), depth, value)?
        }
        FixMap(_) | Map16 | Map32 => {
            let count = header(reader, decode::read_map_len)?;
            reader.map(Count::Declared(count as usize), depth, value)?
        }
        FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
            extension(reader)?
        }
        Reserved => return Err(reader.error("no value begins with the byte 0xc1")),
    })
}

/// The caller has matched the marker, so `read` can fail only at the end of the frame.
#[inline]
fn header<'a, T, E>(
    reader: &mut TreeReader<'a, '_>,
    read: impl FnOnce(&mut &'a [u8]) -> Result<T, E>,
) -> Result<T, DecodeError> {
    read(&mut reader.rest).map_err(|_| reader.cut_short())
}

fn extension(reader: &mut TreeReader) -> Result<Value, DecodeError> {
    let decode::ExtMeta { typeid, size } = header(reader, decode::read_ext_meta)?;
    let data = reader.bytes(size as usize)?;
    match timestamp(typeid, &data) {
        Some(time) => Ok(time),
        None => reader.stand_in([("ext", i32::from(typeid).into()), ("data", data.into())]),
    }
}

fn timestamp(kind: i8, data: &[u8]) -> Option<Value> {
    let first = u32::from_be_bytes(*data.first_chunk()?);
    let (seconds, nanos) = match (kind, data.len()) {
        (TIMESTAMP, 4) => (first.into(), 0),
        (TIMESTAMP, 8) => {
            let packed = u64::from_be_bytes(*data.first_chunk()?);
            ((packed & ((1 << 34) - 1)) as i64, (packed >> 34) as u32)
        }
        (TIMESTAMP, 12) => (i64::from_be_bytes(*data.last_chunk()?), first),
        (EVENT_TIME, 8) => (first.into(), u32::from_be_bytes(*data.last_chunk()?)),
        _ => return None,
    };
    (nanos < 1_000_000_000).then(|| instant(SignedDuration::new(seconds, nanos as i32)))?
}
