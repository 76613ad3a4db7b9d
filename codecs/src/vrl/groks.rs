//! Limits for `parse_grok` and `parse_groks`. Their patterns must be literals, so these apply at compile time.

use vrl::{compiler::function, prelude::*};

pub(super) const FUNCTION: &str = "parse_groks";
pub(super) const ONE_PATTERN: &str = "parse_grok";

/// These nest as deep as the payload does, inside the function, where no check can reach.
const RECURSIVE_FILTERS: [&str; 3] = ["xml", "rubyhash", "keyvalue"];

pub(super) fn check_arguments(
    list: &ArgumentList,
    state: &TypeState,
) -> Result<(), function::Error> {
    let refuse = |keyword, error| {
        Err(function::Error::InvalidArgument { keyword, value: Value::Null, error })
    };
    if list.optional("alias_sources").is_some() {
        return refuse(
            "alias_sources",
            "a program may not read files; put the aliases in `aliases`",
        );
    }
    for keyword in ["patterns", "aliases"] {
        let rules = list.optional(keyword).and_then(|rules| rules.resolve_constant(state));
        if rules.is_some_and(|rules| has_recursive_filter(&rules.to_string())) {
            return refuse(
                keyword,
                "a deep payload would overflow the stack in the filters xml, rubyhash and keyvalue; \
                 capture the text, and give it to parse_xml, parse_ruby_hash or parse_key_value",
            );
        }
    }
    Ok(())
}

/// The pattern of `parse_grok`, with the same matches. The regex engine limits the backtracking
/// of each attempt, and makes one at every position. This form makes only one attempt.
pub(super) fn bounded(pattern: &Value) -> Value {
    let pattern = pattern.to_str_lossy().unwrap_or_default();
    // In extended mode, a comment at the end would swallow the closing bracket.
    let end_of_comment = if pattern.contains("(?x)") { "\n" } else { "" };
    format!(r"\A(?m:.*?)(?:{pattern}{end_of_comment})").into()
}

/// A filter is the third part of `%{matcher:field:filter}`.
fn has_recursive_filter(rules: &str) -> bool {
    let captures = rules.split("%{").skip(1).filter_map(|rest| Some(rest.rsplit_once('}')?.0));
    let filters = captures.filter_map(|capture| capture.splitn(3, ':').nth(2));
    filters
        .flat_map(|filter| filter.split(|c: char| !c.is_alphanumeric()))
        .any(|word| RECURSIVE_FILTERS.contains(&word))
}
