//! The conditions that a `formats` rule could have.

use std::collections::{BTreeMap, BTreeSet};

use amqp_source::event::{Metadata, Value};

/// A pattern names at most this many of a key's words, from either end.
const MAX_WORDS: usize = 4;

/// The most bytes in a pattern, as in a routing key.
const MAX_PATTERN_BYTES: usize = 255;

/// Only a header whose name ends in one of these gets into the file, since any other may hold a credential.
const HEADER_ENDINGS: [&str; 12] = [
    "app", "codec", "device", "encoding", "format", "kind", "producer", "schema", "service",
    "source", "type", "version",
];

/// A longer value of a header is more likely an id than the name of a format.
const MAX_VALUE_BYTES: usize = 64;

/// All that a rule can see of a message.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels {
    /// The routing key's words. One that no pattern can or should name is `None`.
    pub words: Vec<Option<String>>,
    media_type: Option<String>,
    pub headers: BTreeMap<String, String>,
}

/// Of two conditions that do as much in the sample, the one that sorts first is the likelier to be
/// right for other messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    pub header: Option<(String, String)>,
    form: Form,
    pub topic: Option<String>,
    pub media_type: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// So many words from the key's start, and whether others may follow.
    Start(usize, bool),
    #[default]
    Label,
    End(usize),
    Word,
    KeyAndMediaType,
}

impl Labels {
    pub fn of(metadata: &Metadata) -> Self {
        let literal = |word| {
            str::from_utf8(word).ok().filter(|word| !matches!(*word, "*" | "#")).map(String::from)
        };
        let key = metadata.routing_key.as_bytes();
        let words = key.split(|byte| *byte == b'.').skip(key.is_empty().into());
        let headers = metadata
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), usable_header(name, value)?)));
        let media_type =
            metadata.media_type().filter(|it| !it.is_empty() && !it.contains(['*', '\u{fffd}']));
        Self {
            words: words.map(literal).collect(),
            media_type: media_type.map(str::to_ascii_lowercase),
            headers: headers.collect(),
        }
    }

    /// Every condition that these labels meet, of the forms that a rule is given.
    pub fn conditions(&self) -> BTreeSet<Condition> {
        let words = Vec::from_iter(self.words.iter().map(Option::as_deref));
        let join = |words: &[Option<&str>]| {
            Some(words.iter().copied().collect::<Option<Vec<_>>>()?.join("."))
        };
        let mut topics = vec![(Form::Start(words.len(), false), join(&words))];
        for count in 1..=words.len().min(MAX_WORDS) {
            let (start, end) = (join(&words[..count]), join(&words[words.len() - count..]));
            topics.push((Form::Start(count, true), start.map(|start| format!("{start}.#"))));
            topics.push((Form::End(count), end.map(|end| format!("#.{end}"))));
        }
        topics
            .extend(words.iter().map(|word| (Form::Word, word.map(|word| format!("#.{word}.#")))));
        topics.retain(|(_, topic)| topic.as_ref().is_some_and(|it| it.len() <= MAX_PATTERN_BYTES));
        let by_topic = topics.into_iter().map(|(form, topic)| Condition {
            form,
            topic,
            ..Condition::default()
        });
        let by_header = self
            .headers
            .clone()
            .into_iter()
            .map(|it| Condition { header: Some(it), ..Condition::default() });
        let mut all = BTreeSet::from_iter(by_topic.chain(by_header));
        if self.media_type.is_some() {
            let by_type = Condition { media_type: self.media_type.clone(), ..Condition::default() };
            all.extend(join(&words).map(|key| Condition {
                form: Form::KeyAndMediaType,
                topic: Some(key),
                ..by_type.clone()
            }));
            all.insert(by_type);
        }
        all
    }
}

/// The header's value as a rule compares it, if the file may show it.
fn usable_header(name: &str, value: &Value) -> Option<String> {
    let text = match value {
        Value::Bool(_) | Value::Int(_) => value.to_text().to_string(),
        _ => str::from_utf8(value.as_bytes()?).ok()?.into(),
    };
    let is_plain =
        |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || " +-./_".contains(c));
    let is_about_format =
        HEADER_ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending));
    (is_about_format && is_plain(name) && is_plain(&text) && text.len() <= MAX_VALUE_BYTES)
        .then_some(text)
}
