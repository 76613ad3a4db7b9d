//! One line of the form `name{label="value"} 1.5 1741083072000`.

use crate::{
    decoder::{DecodeError, Events, lines::Line},
    event::{Object, Text, Timestamp, Value, from_decimal_epoch},
};

pub(super) struct Sample {
    pub name: Text,
    pub labels: Object,
    pub value: Value,
    pub timestamp: Option<Timestamp>,
    pub has_exemplar: bool,
}

impl Sample {
    pub(super) fn read(line: &Line, events: &mut Events) -> Result<Self, DecodeError> {
        // A name with unusual characters stands in quotes, first among the labels.
        let (name, labels, rest) = match line.text.strip_prefix('{') {
            Some(inside) => {
                let (name, rest) = name(line, inside.trim_ascii_start())?;
                let (labels, rest) = labels(line, rest.strip_prefix(',').unwrap_or(rest), events)?;
                (name, labels, rest)
            }
            None => {
                let (name, rest) = name(line, line.text)?;
                let labels = rest.strip_prefix('{').map(|inside| labels(line, inside, events));
                let (labels, rest) = labels.unwrap_or(Ok((Object::new(), rest)))?;
                (name, labels, rest)
            }
        };
        let (rest, has_exemplar) =
            rest.split_once('#').map_or((rest, false), |(rest, _)| (rest, true));
        let mut words = rest.split_ascii_whitespace();
        let value = line.number(words.next().unwrap_or(line.end()))?;
        // The unit is milliseconds, but seconds in OpenMetrics, so the size must tell.
        let time =
            |word| from_decimal_epoch(word).ok_or_else(|| line.error(word, "expected a time"));
        let timestamp = words.next().map(time).transpose()?;
        match words.next() {
            Some(extra) => Err(line.error(extra, "expected the end of the line")),
            None => Ok(Self { name, labels, value, timestamp, has_exemplar }),
        }
    }
}

/// Splits a name, which may be in quotes, from what follows it and any spaces.
pub(super) fn name<'a>(line: &Line<'a>, rest: &'a str) -> Result<(Text, &'a str), DecodeError> {
    let end = rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_' && it != ':');
    let (name, after) = match rest.split_at(end.unwrap_or(rest.len())) {
        _ if rest.starts_with('"') => line.quoted(rest)?,
        (name, after) if after.is_empty() || after.starts_with([' ', '\t', '{', '=']) => {
            (line.share(name), after)
        }
        _ => Default::default(),
    };
    match name.is_empty() || rest.starts_with(|first: char| first.is_ascii_digit()) {
        true => Err(line.error(rest, "expected a name of letters, digits, `_` and `:`")),
        false => Ok((name, after.trim_ascii_start())),
    }
}

/// Reads the labels up to the closing brace, and returns what follows that.
fn labels<'a>(
    line: &Line<'a>,
    inside: &'a str,
    events: &mut Events,
) -> Result<(Object, &'a str), DecodeError> {
    let (mut labels, mut rest) = (Vec::new(), inside.trim_ascii_start());
    while !rest.starts_with('}') {
        let (name, after) = name(line, rest)?;
        let after = after.strip_prefix('=').ok_or_else(|| line.error(after, "expected `=`"))?;
        let (value, after) = line.quoted(after.trim_ascii_start())?;
        events.reserve(size_of::<(Text, Value)>())?;
        labels.push((name, value.into()));
        let after = after.trim_ascii_start();
        rest = after.strip_prefix(',').unwrap_or(after).trim_ascii_start();
    }
    let count = labels.len();
    let labels = Some(Object::from_entries(labels)).filter(|labels| labels.len() == count);
    Ok((labels.ok_or_else(|| line.error(inside, "a label's name is given twice"))?, &rest[1..]))
}
