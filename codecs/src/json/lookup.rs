//! Reads single fields of a log that is still JSON text, with no tree for its other fields.

use std::{borrow::Cow, collections::BTreeSet};

use super::validator::Validator;
use crate::event::{Log, Object, Text, Value};

impl Log {
    /// An object that has the same value at `path` as the log, and perhaps nothing else.
    pub(crate) fn fields_along(&self, path: &[Text]) -> Object {
        match self.json() {
            Some(text) => members_along(text, path, self.is_oversized()),
            None => self.to_fields(),
        }
    }

    /// An object that has at least those of the log's names that are one of `names` after any
    /// underscores. Its values mean nothing.
    pub(crate) fn fields_named_like(&self, names: &[&str]) -> Object {
        let Some(text) = self.json() else {
            return self.to_fields();
        };
        let mut found = BTreeSet::new();
        for_each_member(text, |name, _| {
            if names.contains(&name.trim_start_matches('_')) {
                found.insert(Text::from(name));
            }
        });
        Object::from_unique(found.into_iter().map(|name| (name, Value::Null)).collect())
    }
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
pub(super) fn for_each_member<'a>(object: &'a [u8], mut on_member: impl FnMut(&str, &'a [u8])) {
    let walk = Validator::new(object).members(|name, value| {
        let quoted = &object[name];
        let name = match str::from_utf8(&quoted[1..quoted.len() - 1]) {
            Ok(plain) if !plain.contains('\\') => Cow::Borrowed(plain),
            _ => Cow::Owned(serde_json::from_slice(quoted).unwrap_or_default()),
        };
        on_member(&name, &object[value]);
        Ok(())
    });
    debug_assert!(walk.is_ok(), "the decoder has validated this text");
}

fn read(json: &[u8], is_oversized: bool) -> Value {
    match json {
        [b'{' | b'[', ..] if is_oversized => String::from_utf8_lossy(json).into_owned().into(),
        _ => serde_json::from_slice(json).expect("the decoder accepts only what serde_json does"),
    }
}
