//! The cost of `parse_key_value`. For each key that stands alone, VRL searches all the rest of
//! the text for a delimiter, so a long text of plain words takes the square of its length.

use memchr::memmem;
use vrl::value::{ObjectMap, Value};

use super::{bytes_of, input, within_steps, within_values};
use crate::vrl::budget::Limit;

pub(super) fn check(call: &ObjectMap) -> Result<(), Limit> {
    let text = input(call);
    if within_steps(text.len(), text.len()).is_ok() {
        return Ok(());
    }
    let grammar = Grammar {
        after_key: bytes_of(call, "key_value_delimiter").unwrap_or(b"="),
        after_field: bytes_of(call, "field_delimiter").unwrap_or(b" "),
        is_lenient: bytes_of(call, "whitespace") != Some(b"strict"),
    };
    if grammar.after_key.is_empty() || grammar.after_field.is_empty() {
        return Err(Limit::Work);
    }
    within_values(2 * memmem::find_iter(text, grammar.after_field).count())?;
    match call.get("accept_standalone_key") {
        Some(Value::Boolean(false)) => Ok(()),
        _ => within_steps(grammar.searched_bytes(text), 1),
    }
}

/// Follows VRL's parser from field to field, so that the words of a quoted value do not count.
struct Grammar<'a> {
    after_key: &'a [u8],
    after_field: &'a [u8],
    is_lenient: bool,
}

impl Grammar<'_> {
    fn searched_bytes(&self, mut rest: &[u8]) -> usize {
        // What follows the next `after_key` is remembered by its length, to search only once.
        let (mut searched, mut beyond) = (0_usize, usize::MAX);
        while !rest.is_empty() {
            rest = skip_blanks(rest);
            let quoted =
                after_quoted(rest, self.after_key).or(after_quoted(rest, self.after_field));
            rest = quoted.unwrap_or_else(|| {
                if beyond > rest.len() {
                    beyond = up_to(rest, self.after_key).len();
                }
                searched = searched.saturating_add(rest.len() - beyond);
                let (key, after) = rest.split_at(rest.len() - beyond);
                match up_to(key, self.after_field).trim_ascii() {
                    [] => after,
                    _ => up_to(rest, self.after_field),
                }
            });
            let blanks = |text| if self.is_lenient { skip_blanks(text) } else { text };
            rest = blanks(rest).strip_prefix(self.after_key).map_or(rest, blanks);
            rest = after_quoted(rest, self.after_field).unwrap_or(rest);
            rest = up_to(rest, self.after_field).get(self.after_field.len()..).unwrap_or_default();
        }
        searched
    }
}

/// The rest of `text`, from the first `delimiter` on.
fn up_to<'t>(text: &'t [u8], delimiter: &[u8]) -> &'t [u8] {
    &text[memmem::find(text, delimiter).unwrap_or(text.len())..]
}

fn skip_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()..]
}

/// What follows the quoted string that `text` starts with, if `delimiter` or the end does.
fn after_quoted<'t>(text: &'t [u8], delimiter: &[u8]) -> Option<&'t [u8]> {
    let [quote @ (b'"' | b'\''), inside @ ..] = text else {
        return None;
    };
    let mut escaped = false;
    let end = inside.iter().position(|byte| {
        let is_end = !escaped && byte == quote;
        escaped = !escaped && *byte == b'\\';
        is_end
    })?;
    let rest = &inside[end + 1..];
    let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
    let is_delimited = rest.starts_with(delimiter) || rest[spaces..].starts_with(delimiter);
    (is_delimited || skip_blanks(rest).is_empty()).then_some(rest)
}
