//! The `cbor` codec.
//!
//! It and `msgpack` map values in the same way.
//!
//! | Sent | Value | Also has `raw_base64` |
//! | --- | --- | --- |
//! | Binary | Binary, written as base64 | |
//! | A MessagePack timestamp, Fluentd's time, or CBOR's tag 1 | `"2023-11-14T22:13:20Z"` | |
//! | CBOR's tags 0 (date and time), 32 (URI) and 55799 (self-described) | The tag's content | |
//! | A CBOR integer or bignum | The number. Beyond 64 bits and up to 127, its digits as text. | If it is text |
//! | Any other extension or tag | `{"ext": 7, "data": "Kg=="}` or `{"tag": 4, "value": [-2, 27315]}` | Yes |
//! | CBOR's `undefined`, or an unassigned simple value | `null`, or `{"simple": 16}` | Yes |
//! | A key that is a number, a boolean or binary | The key as text | Yes |
//! | A key that repeats | The last value | Yes |
//! | Text that is not UTF-8 | The repaired text | Yes |
//!
//! A frame is undecodable if a key is a map or an array, or if a declared length runs past the end
//! of the frame.

use bytes::Bytes;
use ciborium_ll::{Error, Header, simple, tag};
use jiff::SignedDuration;

use crate::{
    decoder::{
        DecodeError, Decoder, Events,
        schema_support::instant,
        tree_reader::{Count, TreeReader, deeper},
    },
    event::Value,
};

/// The byte that ends an item of indefinite length.
const BREAK: u8 = 0xff;

const TAG_DATE_TIME: u64 = 0;
const TAG_EPOCH_TIME: u64 = 1;
const TAG_URI: u64 = 32;
const TAG_SELF_DESCRIBED: u64 = 55799;

/// The `cbor` codec: a map is a log, an array is one for each element, and any other value is a
/// log's `message`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CborDecoder;

impl Decoder for CborDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        TreeReader::decode("CBOR", &frame, events, value)
    }
}

fn value(reader: &mut TreeReader, depth: usize) -> Result<Value, DecodeError> {
    let count = |len: Option<usize>| len.map_or(Count::Until(BREAK), Count::Declared);
    Ok(match header(reader)? {
        Header::Positive(number) => number.into(),
        Header::Negative(complement) => integer(reader, !i128::from(complement)),
        Header::Float(number) => number.into(),
        Header::Simple(simple::FALSE) => false.into(),
        Header::Simple(simple::TRUE) => true.into(),
        Header::Simple(simple::NULL) => Value::Null,
        Header::Simple(simple::UNDEFINED) => {
            reader.lossy = true;
            Value::Null
        }
        Header::Simple(number) => reader.stand_in([("simple", u32::from(number).into())])?,
        Header::Bytes(Some(len)) => reader.bytes(len)?.into(),
        Header::Text(Some(len)) => {
            let bytes = reader.bytes(len)?;
            reader.text(bytes)
        }
        start @ Header::Bytes(None) => chunks(reader, start)?.into(),
        start @ Header::Text(None) => {
            let bytes = chunks(reader, start)?;
            reader.text(bytes)
        }
        Header::Array(len) => reader.array(count(len), depth, value)?,
        Header::Map(len) => reader.map(count(len), depth, value)?,
        Header::Tag(number) => {
            let content = value(reader, deeper(depth)?)?;
            tagged(reader, number, content)?
        }
        Header::Break => return Err(reader.error("a break stands where a value belongs")),
    })
}

#[inline]
fn header(reader: &mut TreeReader) -> Result<Header, DecodeError> {
    let mut rest = reader.rest;
    let header = ciborium_ll::Decoder::from(&mut rest).pull().map_err(|error| match error {
        Error::Io(_) => reader.cut_short(),
        Error::Syntax(_) => reader.error("no value begins with this byte"),
    })?;
    reader.rest = rest;
    Ok(header)
}

/// Joins the chunks of a string of indefinite length.
fn chunks(reader: &mut TreeReader, start: Header) -> Result<Bytes, DecodeError> {
    let mut joined = Vec::new();
    while !reader.skip(BREAK) {
        match (start, header(reader)?) {
            (Header::Bytes(_), Header::Bytes(Some(len)))
            | (Header::Text(_), Header::Text(Some(len))) => joined.extend(reader.bytes(len)?),
            _ => return Err(reader.error("a chunk is not of its string's type")),
        }
    }
    Ok(joined.into())
}

fn tagged(reader: &mut TreeReader, number: u64, content: Value) -> Result<Value, DecodeError> {
    let meaning = match (number, &content) {
        (TAG_SELF_DESCRIBED, _) | (TAG_DATE_TIME | TAG_URI, Value::Text(_)) => return Ok(content),
        (TAG_EPOCH_TIME, Value::Int(seconds)) => instant(SignedDuration::from_secs(*seconds)),
        // Going through its decimal digits keeps .123 from becoming .123000145.
        (TAG_EPOCH_TIME, Value::Float(seconds)) => {
            format!("{seconds}s").parse().ok().and_then(instant)
        }
        (tag::BIGPOS, Value::Bytes(digits)) => bignum(digits).map(|it| integer(reader, it)),
        (tag::BIGNEG, Value::Bytes(digits)) => bignum(digits).map(|it| integer(reader, !it)),
        _ => None,
    };
    meaning.map_or_else(|| reader.stand_in([("tag", number.into()), ("value", content)]), Ok)
}

fn bignum(digits: &[u8]) -> Option<i128> {
    digits
        .iter()
        .try_fold(0_i128, |number, &digit| Some(number.checked_mul(256)? | i128::from(digit)))
}

/// An integer beyond 64 bits becomes its decimal digits, as text.
fn integer(reader: &mut TreeReader, number: i128) -> Value {
    let fitting = i64::try_from(number).map(Value::Int);
    fitting.or_else(|_| u64::try_from(number).map(Value::UInt)).unwrap_or_else(|_| {
        reader.lossy = true;
        number.to_string().into()
    })
}
