//! The rules of GELF 1.1.

use crate::{
    decoder::DecodeError,
    event::{Object, Value},
};

/// A field's name is quoted in an error up to this many characters.
const QUOTED_CHARACTERS: usize = 64;

pub(super) fn check(fields: &Object) -> Result<(), DecodeError> {
    let required = ["version", "host", "short_message"];
    if let Some(name) = required.iter().find(|name| fields.get(name).is_none()) {
        return Err(DecodeError::content("GELF", format!("`{name}` is missing")));
    }
    match fields.iter().find_map(|(name, value)| Some((name, broken_rule(name, value)?))) {
        None => Ok(()),
        Some((name, rule)) => Err(DecodeError::content(
            "GELF",
            format!("`{name:.QUOTED_CHARACTERS$}` must {rule}, unless `validation` is `relaxed`"),
        )),
    }
}

fn broken_rule(name: &str, value: &Value) -> Option<&'static str> {
    let (is_text, is_number) = (value.as_str().is_some(), value.as_f64().is_some());
    let is_allowed = |character: char| character.is_alphanumeric() || "_.-@".contains(character);
    let (holds, rule) = match name {
        "version" => (value.as_str() == Some("1.1"), "be \"1.1\""),
        "host" | "short_message" | "full_message" | "facility" | "file" => (is_text, "be text"),
        "timestamp" => (matches!(value, Value::Timestamp(_)), "be seconds since 1970"),
        "level" => (value.as_u64().is_some_and(|level| level <= 255), "be from 0 to 255"),
        "line" => (is_number, "be a number"),
        _ if !name.starts_with('_') => (false, "start with `_`"),
        _ if !name.chars().all(is_allowed) => (false, "have only letters, digits and `_.-@`"),
        _ => (is_text || is_number, "be text or a number"),
    };
    (!holds).then_some(rule)
}
