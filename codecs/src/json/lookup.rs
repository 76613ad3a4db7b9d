//! Reads single fields of a log that is still JSON text, with no tree for its other fields.

use std::{borrow::Cow, ops::Range};

use super::validator::{Validator, unescape};
use crate::event::{Clue, Log, Object, Text, Value};

impl Log {
    /// An object that has the same value at `path` as the log, and perhaps nothing else.
    pub(crate) fn fields_along(&self, path: &[Text]) -> Object {
        match self.json() {
            Some(text) => members_along(text, path, self.is_oversized()),
            None => self.to_fields(),
        }
    }

    /// An object with at least the fields whose names, but for leading underscores, are in `names`.
    pub(crate) fn fields_named_like(&self, names: &[&str]) -> Object {
        let Some(text) = self.json() else {
            return self.to_fields();
        };
        let mut found = Vec::new();
        for_each_member(text, |name, json| {
            if names.iter().any(|it| it.trim_start_matches('_') == name.trim_start_matches('_')) {
                found.push((name.into(), read(json, self.is_oversized())));
            }
        });
        Object::from_entries(found)
    }
}

impl<'a> Clue<'a> {
    pub(crate) fn for_each_in_json(object: &'a [u8], mut on_member: impl FnMut(&str, Self)) {
        for_each_member(object, |name, json| on_member(name, Self::Json(json)));
    }

    /// The member with this name. `object` may be any text.
    pub(crate) fn in_json(object: &'a [u8], name: &str) -> Option<Self> {
        Some(Self::Json(&object[find_member(object, name)?]))
    }
}

/// Where the value of the last member with this name is.
pub(super) fn find_member(object: &[u8], name: &str) -> Option<Range<usize>> {
    let mut found = None;
    walk(object, |own, value| found = (own == name).then_some(value).or(found.take()));
    found
}

/// `object` is the validated text of one. As in a tree, the last value of a repeated name wins.
fn members_along(object: &[u8], path: &[Text], is_oversized: bool) -> Object {
    let Some((first, rest)) = path.split_first() else {
        return Object::new();
    };
    // The whole path may also be one name with dots in it.
    let dotted = (!rest.is_empty()).then(|| path.join("."));
    let (mut under_first, mut under_dotted) = (None, None);
    for_each_member(object, |name, json| {
        if first == name {
            under_first = Some(json);
        } else if dotted.as_deref() == Some(name) {
            under_dotted = Some(json);
        }
    });

    let under_first = under_first.map(|json| match json {
        _ if rest.is_empty() => read(json, is_oversized),
        [b'{', ..] => members_along(json, rest, is_oversized).into(),
        _ => Value::Null,
    });
    let under_dotted = under_dotted.map(|json| read(json, is_oversized));
    let entries =
        [under_first.map(|value| (first.clone(), value)), dotted.map(Text::from).zip(under_dotted)];
    Object::from_unique(entries.into_iter().flatten().collect())
}

/// Gives `on_member` each name, unescaped, and the JSON of its value.
fn for_each_member<'a>(object: &'a [u8], mut on_member: impl FnMut(&str, &'a [u8])) {
    let is_valid = walk(object, |name, value| on_member(name, &object[value]));
    debug_assert!(is_valid, "the decoder has validated this text");
}

/// Returns false if it met something that is not JSON.
#[inline]
fn walk(object: &[u8], mut on_member: impl FnMut(&str, Range<usize>)) -> bool {
    let walk = Validator::new(object).members(|member| {
        let quoted = &object[member.name];
        let name = match str::from_utf8(&quoted[1..quoted.len() - 1]) {
            Ok(plain) if !member.has_escaped_name => Cow::Borrowed(plain),
            _ => Cow::Owned(unescape(quoted)),
        };
        on_member(&name, member.value);
        Ok(())
    });
    walk.is_ok()
}

fn read(json: &[u8], is_oversized: bool) -> Value {
    match json {
        [b'{' | b'[', ..] if is_oversized => String::from_utf8_lossy(json).into_owned().into(),
        _ => serde_json::from_slice(json).expect("the decoder accepts only what serde_json does"),
    }
}
