//! Checks a binary request against the schema, and builds nothing.
//!
//! What passes is sure to decode, and is valid for any receiver. What does not pass is not thereby
//! wrong: the full reader decides that, and words the error.

use std::{ptr, slice};

use super::schema::{self, Field, Kind};
use crate::{
    event::Signal,
    otlp::layers::METRIC_DATA,
    protobuf_wire::{Reader, Wire},
};

/// Well within the full reader's limit, and within the 100 levels that receivers take.
const MAX_MESSAGE_DEPTH: usize = 64;

/// At most what a message, such as an attribute, or an element of a list takes once it is decoded.
const DECODED_MESSAGE_BYTES: usize = 320;
const DECODED_NUMBER_BYTES: usize = 16;

/// If `request` is a valid one of this signal: at most how much memory its values take as events.
pub(super) fn check(signal: Signal, request: &[u8]) -> Option<usize> {
    let fields = slice::from_ref(&schema::REQUESTS[signal as usize]);
    let mut checker = Checker { decoded_bytes: 0 };
    checker.message(Reader::new(request), fields, 0)?;
    Some(checker.decoded_bytes)
}

struct Checker {
    decoded_bytes: usize,
}

impl Checker {
    fn message(
        &mut self,
        mut message: Reader,
        fields: &'static [Field],
        depth: usize,
    ) -> Option<()> {
        let is_plain = if ptr::eq(fields, &schema::SPAN) {
            is_plain_span(message)?
        } else {
            !ptr::eq(fields, &schema::METRIC) || is_plain_metric(message)?
        };
        require(is_plain && depth < MAX_MESSAGE_DEPTH)?;
        self.decoded_bytes += DECODED_MESSAGE_BYTES;
        while let Some((number, value)) = message.field().ok()? {
            // The fields are in order, so a number's place is no further than the number itself.
            let candidates = &fields[..fields.len().min(number as usize)];
            match candidates.iter().rfind(|(_, known, _)| *known == number) {
                Some((.., kind)) => self.value(value, kind, depth)?,
                None => require(is_from_later_version(number, value, fields))?,
            }
        }
        Some(())
    }

    #[inline(always)]
    fn value(&mut self, value: Wire, kind: &'static Kind, depth: usize) -> Option<()> {
        let (kind, is_list) = match kind {
            Kind::List(element) => (*element, true),
            other => (other, false),
        };
        if is_list {
            self.decoded_bytes += DECODED_MESSAGE_BYTES;
        }
        match (kind, value) {
            (Kind::Message(fields), Wire::Sized(inner)) => {
                if ptr::eq(*fields, &schema::KEY_VALUE) && is_usual_attribute(inner.bytes()) {
                    return Some(());
                }
                self.message(inner, fields, depth + 1)
            }
            (Kind::Text, Wire::Sized(text)) => require(is_utf8(text.bytes())),
            (Kind::Base64 | Kind::Id, Wire::Sized(_))
            | (Kind::Double | Kind::Fixed64 | Kind::SFixed64, Wire::Fixed64(_))
            | (Kind::Fixed32, Wire::Fixed32(_))
            | (
                Kind::Bool | Kind::U32 | Kind::U64 | Kind::I64 | Kind::S32 | Kind::Enum(_),
                Wire::Varint(_),
            ) => Some(()),
            (_, Wire::Sized(packed)) if is_list => self.packed(packed, kind),
            _ => None,
        }
    }

    fn packed(&mut self, mut numbers: Reader, kind: &Kind) -> Option<()> {
        while !numbers.bytes().is_empty() {
            self.decoded_bytes += DECODED_NUMBER_BYTES;
            match kind {
                Kind::U64 => numbers.varint().map(drop).ok()?,
                _ => numbers.fixed::<8>().map(drop).ok()?,
            }
        }
        Some(())
    }
}

/// Whether `pair` is a short key and then a short, valid scalar. Most of a request is these, and
/// this takes a fraction of the time that the schema's tables do.
#[inline(always)]
fn is_usual_attribute(pair: &[u8]) -> bool {
    const KEY: u8 = 1 << 3 | 2;
    const VALUE: u8 = 2 << 3 | 2;
    const STRING: u8 = 1 << 3 | 2;
    const BOOL: u8 = 2 << 3;
    const INT: u8 = 3 << 3;
    const DOUBLE: u8 = 4 << 3 | 1;
    let is_whole = |length: &u8, content: &[u8]| usize::from(*length) == content.len();
    let [KEY, key_length @ ..0x80, rest @ ..] = pair else {
        return false;
    };
    let Some((key, [VALUE, length @ ..0x80, value @ ..])) =
        rest.split_at_checked((*key_length).into())
    else {
        return false;
    };
    let is_scalar = match value {
        [STRING, length @ ..0x80, text @ ..] => is_whole(length, text) && is_utf8(text),
        [BOOL | INT, more @ .., ..0x80] => more.len() < 9 && more.iter().all(|byte| *byte >= 0x80),
        [DOUBLE, number @ ..] => number.len() == 8,
        _ => false,
    };
    is_scalar && is_whole(length, value) && is_utf8(key)
}

/// Whether the span has both its ids, at their right sizes.
fn is_plain_span(mut span: Reader) -> Option<bool> {
    let [(_, trace_id, _), (_, span_id, _), ..] = schema::SPAN;
    let (mut has_trace_id, mut has_span_id) = (false, false);
    while let Some(field) = span.field().ok()? {
        let (number, Wire::Sized(id)) = field else { continue };
        if number == trace_id {
            has_trace_id = (id.bytes().len() == 16).then_some(true)?;
        } else if number == span_id {
            has_span_id = (id.bytes().len() == 8).then_some(true)?;
        }
    }
    Some(has_trace_id && has_span_id)
}

/// Whether the metric has a name, and data of no more than one type.
fn is_plain_metric(mut metric: Reader) -> Option<bool> {
    let [(_, name, _), ..] = schema::METRIC;
    let (mut has_name, mut data_fields) = (false, 0);
    while let Some(field) = metric.field().ok()? {
        match field {
            (number, Wire::Sized(text)) if number == name => has_name = !text.bytes().is_empty(),
            (number, _) => data_fields += usize::from(METRIC_DATA.contains(&number)),
        }
    }
    Some(has_name && data_fields <= 1)
}

fn is_from_later_version(number: u32, value: Wire, fields: &[Field]) -> bool {
    fields.iter().all(|(_, known, _)| *known < number)
        && !matches!(value, Wire::GroupStart | Wire::GroupEnd)
}

#[inline(always)]
fn is_utf8(text: &[u8]) -> bool {
    text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok()
}

#[inline(always)]
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
