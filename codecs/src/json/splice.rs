//! Reads and replaces a few members of a log that is still JSON text. The others are only copied,
//! which is several times quicker than a tree of them all, and keeps their text exact.

use super::{
    lookup::for_each_member,
    validator::Validator,
    write::{close, write_member, write_str},
};
use crate::{
    decoder::{DecodeError, Events},
    event::{Log, Names, Object, Text, Value},
};

impl Log {
    /// The fields, or if `names` are given and the log is JSON text, only those. An integer beyond
    /// 64 bits is text, where a tree would round it.
    pub(crate) fn exact_fields(&self, names: Option<&[Text]>) -> Object {
        let (Some(text), Some(names)) = (self.json(), names) else {
            let exact = self.json().and_then(quote_wide_integers);
            return exact
                .map_or_else(|| self.to_fields(), |it| Self::from_json(it.into()).to_fields());
        };
        let mut found = vec![None; names.len()];
        for_each_member(text, |name, json| {
            if let Some(position) = names.iter().position(|wanted| wanted == name) {
                found[position] = Some(json);
            }
        });
        let read = |json: &[u8]| {
            let value =
                serde_json::from_slice(quote_wide_integers(json).as_deref().unwrap_or(json));
            value.expect("the decoder accepts only what serde_json does")
        };
        let entries =
            names.iter().zip(found).filter_map(|(name, json)| Some((name.clone(), read(json?))));
        Object::from_unique(entries.collect())
    }

    /// This log with `fields` in place of those called `names`. If the result is JSON text too, it
    /// comes with its names.
    pub(crate) fn with_replaced(
        &self,
        names: &[Text],
        fields: Object,
        events: &mut Events,
    ) -> Result<(Self, Option<Names>), DecodeError> {
        let Some(text) = self.json().filter(|_| fields.iter().all(|(_, value)| is_json(value)))
        else {
            let mut all = self.exact_fields(None);
            for name in names.iter().filter(|name| fields.get(name).is_none()) {
                all.remove(name);
            }
            all.extend(fields.into_entries());
            return Ok((all.into(), None));
        };
        let (mut unwritten, mut out) = (fields.into_entries(), Vec::with_capacity(text.len() + 64));
        out.push(b'{');
        for_each_member(text, |name, json| {
            if !names.iter().any(|replaced| replaced == name) {
                write_str(name, &mut out);
                [b":", json, b","].iter().for_each(|part| out.extend_from_slice(part));
            } else if let Some(position) = unwritten.iter().position(|(new, _)| new == name) {
                write_member(name, &unwritten.remove(position).1, &mut out);
            }
        });
        unwritten.iter().for_each(|(name, value)| write_member(name, value, &mut out));
        close(b'}', &mut out);

        let item = Validator::new(&out).item(&events.metadata().layout, 0)?;
        let log = match events.allow_tree(item.values, out.len()) {
            true => Self::from_json(out.into()),
            false => Self::from_oversized_json(out.into()),
        };
        Ok((log, Some(item.names)))
    }
}

/// Whether `value` has the same type when it is read back from its JSON.
fn is_json(value: &Value) -> bool {
    match value {
        Value::Bytes(_) | Value::Timestamp(_) => false,
        Value::Float(number) => number.is_finite(),
        Value::Array(elements) => elements.iter().all(is_json),
        Value::Object(object) => object.iter().all(|(_, value)| is_json(value)),
        _ => true,
    }
}

/// Returns `None` if the valid JSON `text` has no integer beyond 64 bits.
fn quote_wide_integers(text: &[u8]) -> Option<Vec<u8>> {
    const FEWEST_DIGITS: usize = 19;
    text.split(|byte| !byte.is_ascii_digit()).find(|digits| digits.len() >= FEWEST_DIGITS)?;
    let (mut quoted, mut in_string, mut escaped) = (Vec::with_capacity(text.len()), false, false);
    let is_numeric = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    for token in text.chunk_by(|a, b| is_numeric(a) && is_numeric(b)) {
        if !in_string && str::from_utf8(token).is_ok_and(super::is_wide_integer) {
            quoted.extend([b"\"", token, b"\""].concat());
        } else {
            quoted.extend_from_slice(token);
        }
        in_string ^= token == b"\"" && !escaped;
        escaped = token == b"\\" && !escaped;
    }
    (quoted.len() > text.len()).then_some(quoted)
}
