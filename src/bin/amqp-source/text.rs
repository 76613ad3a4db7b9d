//! Text for people to read.

use std::fmt::Write;

use amqp_source::event::{Event, Text, Value};
use unicode_width::UnicodeWidthChar;

/// An event's own content: its `message`, then its other fields as `name=value`.
/// Control characters are still in it.
pub fn describe(event: &Event) -> String {
    let mut fields = event.data().fields();
    let message = fields.remove("message");
    let text = message.map(|message| message.to_text().trim_end().to_owned()).unwrap_or_default();
    with_fields(text, fields.into_entries().into_iter().chain(event.note_fields()))
}

/// `text`, followed by each field as `name=value`.
pub fn with_fields(mut text: String, fields: impl IntoIterator<Item = (Text, Value)>) -> String {
    for (name, value) in fields {
        let (gap, name) = (if text.is_empty() { "" } else { " " }, name.as_str());
        let _ = match &value {
            Value::Text(word) if !word.is_empty() && !word.contains([' ', '"']) => {
                write!(text, "{gap}{name}={}", word.as_str())
            }
            _ => write!(text, "{gap}{name}={value}"),
        };
    }
    text
}

/// A number in at most five characters: `7`, `0.5`, `1234`, `12.3k`, `123M`.
pub fn compact(number: f64) -> String {
    let (mut scaled, mut unit) = (number, "");
    for larger in ["k", "M", "G", "T", "P", "E"] {
        if scaled >= if unit.is_empty() { 9999.5 } else { 999.5 } {
            (scaled, unit) = (scaled / 1000.0, larger);
        }
    }
    let digits = format!("{scaled:.*}", usize::from(scaled < 99.95));
    format!("{}{unit}", digits.trim_end_matches(".0"))
}

/// The columns that `text` takes on a terminal.
pub fn width(text: &str) -> usize {
    text.chars().filter_map(char::width).sum()
}

/// `text` padded or cut to exactly `columns`.
pub fn fit(text: &str, columns: usize) -> String {
    let mut fitted = String::from(text);
    if width(text) > columns {
        let mut used = 0;
        let has_room = |c: &char| {
            used += c.width().unwrap_or(0);
            used < columns
        };
        fitted = text.chars().take_while(has_room).chain((columns > 0).then_some('…')).collect();
    }
    let padding = " ".repeat(columns - width(&fitted));
    fitted + &padding
}

/// Hides the login of every URL in `text`.
pub fn without_logins(text: &str) -> String {
    let hide = |word: &str| match (word.find("://"), word.rfind('@')) {
        (Some(scheme), Some(at)) if scheme < at && word[scheme + 3..at].contains(':') => {
            format!("{}://***{}", &word[..scheme], &word[at..])
        }
        _ => word.into(),
    };
    text.split_inclusive([' ', '\n']).map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_take_five_characters_at_most() {
        let numbers = [0.0, 0.5, 70.0, 99.96, 9999.0, 9999.6, 12_345.0, 999_999.0, 1.234e8];
        assert_eq!(numbers.map(compact).join(" "), "0 0.5 70 100 9999 10k 12.3k 1M 123M");
    }

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(
            [0, 1, 4, 6, 7].map(|n| fit("日本語", n)),
            ["", "…", "日… ", "日本語", "日本語 "]
        );
    }
}
