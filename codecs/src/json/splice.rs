//! Reads and replaces the members of a log that is still JSON text, after one scan. Those that a
//! program does not name are only copied, which is quicker than a tree and keeps their text exact.

use std::borrow::Cow;

use bytes::Bytes;

use super::{
    decode::counted_log,
    is_wide_integer,
    validator::{Member, Validator, unescape},
    write::{close, write_str_and, write_value},
};
use crate::{
    decoder::Events,
    event::{Log, Names, Object, Text, Value},
    scan::plain_prefix,
};

/// Room for the members of most logs.
const USUAL_MEMBERS: usize = 16;

/// An integer with fewer digits fits in 64 bits.
const FEWEST_WIDE_DIGITS: usize = 19;

/// A draft starts with at most this much room, since it may be a small piece of a large log.
const MAX_FIRST_CAPACITY: usize = 4096;

/// A log's JSON text, and its members with their unescaped names.
pub(crate) struct Scanned<'a> {
    text: &'a Bytes,
    members: Vec<(Cow<'a, str>, Member)>,
}

/// What becomes of a member.
pub(crate) enum Change {
    None,
    Remove,
    Set(Value),
}

/// A log's JSON text while it is being written.
struct Draft {
    text: Vec<u8>,
    names: Names,
    values: usize,
}

impl<'a> Scanned<'a> {
    pub(crate) fn of(log: &'a Log) -> Option<Self> {
        let (text, mut members) = (log.json_bytes()?, Vec::with_capacity(USUAL_MEMBERS));
        let utf8 = simdutf8::basic::from_utf8(text).ok()?;
        let scan = Validator::new(text).members(|member| {
            let quoted = &utf8[member.name.clone()];
            let name = match member.has_escaped_name {
                true => Cow::Owned(unescape(quoted.as_bytes())),
                false => Cow::Borrowed(&quoted[1..quoted.len() - 1]),
            };
            members.push((name, member));
            Ok(())
        });
        scan.is_ok().then_some(Self { text, members })
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub(crate) fn name(&self, at: usize) -> &str {
        &self.members[at].0
    }

    /// Whether the value is text, or a scalar that is too short to be a large integer.
    pub(crate) fn is_simple(&self, at: usize) -> bool {
        let json = self.json(at);
        json[0] == b'"' || !b"{[".contains(&json[0]) && json.len() < FEWEST_WIDE_DIGITS
    }

    pub(crate) fn entry(&self, at: usize) -> (Text, Value) {
        let name = match &self.members[at].0 {
            Cow::Borrowed(plain) => self.share(plain.as_bytes()),
            Cow::Owned(unescaped) => unescaped.as_str().into(),
        };
        (name, self.value(at))
    }

    /// An integer beyond 64 bits is text, where a tree would round it.
    pub(crate) fn value(&self, at: usize) -> Value {
        if let Some(text) = self.plain_text(at) {
            return self.share(text).into();
        }
        let exact = if self.is_simple(at) { None } else { quote_wide_integers(self.json(at)) };
        serde_json::from_slice(exact.as_deref().unwrap_or(self.json(at)))
            .expect("the decoder accepts only what serde_json does")
    }

    /// The value, if it is a string with no escapes.
    #[inline]
    pub(crate) fn plain_text(&self, at: usize) -> Option<&[u8]> {
        let text = self.json(at).strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        (plain_prefix(text) == text.len()).then_some(text)
    }

    /// The log with a change for each member, and the `added` fields. If the result is JSON text
    /// too, it comes with its names.
    pub(crate) fn changed(
        &self,
        changes: Vec<Change>,
        added: &[(Text, Value)],
        events: &mut Events,
    ) -> (Log, Option<Names>) {
        let is_typed = |change: &Change| matches!(change, Change::Set(value) if !is_json(value));
        if changes.iter().any(is_typed) || !added.iter().all(|(_, value)| is_json(value)) {
            let own = changes.into_iter().enumerate().filter_map(|(at, change)| match change {
                Change::None => Some(self.entry(at)),
                Change::Remove => None,
                Change::Set(value) => Some((self.name(at).into(), value)),
            });
            return (Object::from_iter(own.chain(added.iter().cloned())).into(), None);
        }
        let mut draft = Draft::new(MAX_FIRST_CAPACITY.min(self.text.len() + 64));
        for (change, (name, member)) in changes.iter().zip(&self.members) {
            match change {
                Change::None => draft.copy(name, member, self.text, events),
                Change::Remove => {}
                Change::Set(value) => draft.write(name, value, events),
            }
        }
        added.iter().for_each(|(name, value)| draft.write(name, value, events));
        let Draft { mut text, names, values } = draft;
        close(b'}', &mut text);
        (counted_log(text.into(), values, events), Some(names))
    }

    #[inline]
    fn json(&self, at: usize) -> &[u8] {
        &self.text[self.members[at].1.value.clone()]
    }

    fn share(&self, part: &[u8]) -> Text {
        Text::repair(self.text.slice_ref(part)).0
    }
}

impl Draft {
    fn new(capacity: usize) -> Self {
        let mut text = Vec::with_capacity(capacity);
        text.push(b'{');
        Self { text, names: Names::default(), values: 1 }
    }

    #[inline]
    fn copy(&mut self, name: &str, member: &Member, object: &[u8], events: &Events) {
        let json = &object[member.value.clone()];
        if member.has_escaped_name || member.name.end + 1 < member.value.start {
            write_str_and(name, b':', &mut self.text);
            self.text.extend_from_slice(json);
        } else {
            self.text.extend_from_slice(&object[member.name.start..member.value.end]);
        }
        self.end_member(name, self.text.len() - json.len(), member.values, events);
    }

    fn write(&mut self, name: &str, value: &Value, events: &Events) {
        write_str_and(name, b':', &mut self.text);
        let place = self.text.len();
        write_value(value, &mut self.text);
        self.end_member(name, place, count_values(value), events);
    }

    #[inline]
    fn end_member(&mut self, name: &str, place: usize, values: usize, events: &Events) {
        let (layout, name) = (&events.metadata().layout, name.as_bytes());
        if layout.may_concern(name) {
            self.names.note(name, place, layout);
        }
        self.values += values;
        self.text.push(b',');
    }
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(elements) => elements.iter().map(count_values).sum(),
        Value::Object(object) => object.iter().map(|(_, value)| count_values(value)).sum(),
        _ => 0,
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
    text.split(|byte| !byte.is_ascii_digit()).find(|digits| digits.len() >= FEWEST_WIDE_DIGITS)?;
    let (mut quoted, mut in_string, mut escaped) = (Vec::with_capacity(text.len()), false, false);
    let is_numeric = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    for token in text.chunk_by(|a, b| is_numeric(a) && is_numeric(b)) {
        if !in_string && str::from_utf8(token).is_ok_and(is_wide_integer) {
            quoted.extend([b"\"", token, b"\""].concat());
        } else {
            quoted.extend_from_slice(token);
        }
        in_string ^= token == b"\"" && !escaped;
        escaped = token == b"\\" && !escaped;
    }
    (quoted.len() > text.len()).then_some(quoted)
}
