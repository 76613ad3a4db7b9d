//! The conditions that a `formats` rule could have.

use std::collections::{BTreeMap, BTreeSet};

use amqp_source::{
    TopicPattern,
    event::{Metadata, Value},
};

/// A pattern names at most this many of a key's words, from either end.
const MAX_WORDS: usize = 4;

/// A longer value of a header is more likely an id or a secret than the name of a format.
const MAX_VALUE_BYTES: usize = 32;

/// A header with one of these in its name may hold a credential, which must not get into the file.
const SECRET_WORDS: [&str; 10] =
    ["auth", "cookie", "cred", "jwt", "key", "pass", "secret", "session", "sign", "token"];

/// The broker's own headers say nothing of a body, and may differ at the next delivery.
const BROKERS_PREFIXES: [&str; 7] = [
    "x-acquired-",
    "x-death",
    "x-delivery-",
    "x-first-death-",
    "x-last-death-",
    "x-stream-",
    "timestamp_in_ms",
];

/// All that a rule can see of a message.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outside {
    key: Vec<u8>,
    media_type: Option<String>,
    pub headers: BTreeMap<String, String>,
}

/// Of two conditions that do as much, the one that sorts first is the safer for unseen messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    pub header: Option<(String, String)>,
    breadth: Breadth,
    pub topic: Option<String>,
    pub media_type: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Breadth {
    #[default]
    Key,
    /// The number is that of the key's words which the pattern leaves out.
    Prefix(usize),
    MediaType,
    Suffix(usize),
    Word,
    KeyAndMediaType,
}

impl Outside {
    pub fn of(metadata: &Metadata) -> Self {
        let headers = metadata
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), usable_header(name, value)?)));
        let media_type =
            metadata.media_type().filter(|it| !it.is_empty() && !it.contains(['*', '\u{fffd}']));
        Self {
            key: metadata.routing_key.as_bytes().into(),
            media_type: media_type.map(str::to_ascii_lowercase),
            headers: headers.collect(),
        }
    }

    /// The conditions that it meets.
    pub fn conditions(&self) -> BTreeSet<Condition> {
        // A word that is a wildcard or not UTF-8 cannot be written in a pattern.
        let literal = |word| str::from_utf8(word).ok().filter(|word| !matches!(*word, "*" | "#"));
        let words = Vec::from_iter(self.key.split(|byte| *byte == b'.').map(literal));
        let join = |words: &[Option<&str>]| {
            Some(words.iter().copied().collect::<Option<Vec<_>>>()?.join("."))
        };
        let mut topics = vec![(Breadth::Key, join(&words))];
        for count in 1..=words.len().min(MAX_WORDS) {
            let rest = words.len() - count;
            topics.extend([
                (Breadth::Prefix(rest), join(&words[..count]).map(|it| format!("{it}.#"))),
                (Breadth::Suffix(rest), join(&words[rest..]).map(|it| format!("#.{it}"))),
                (Breadth::Word, words[count - 1].map(|it| format!("#.{it}.#"))),
            ]);
        }
        let topics = topics
            .into_iter()
            .filter(|(_, topic)| topic.as_ref().is_some_and(|it| it.len() <= u8::MAX.into()));
        let mut all = BTreeSet::from_iter(topics.map(|(breadth, topic)| Condition {
            breadth,
            topic,
            ..Condition::default()
        }));
        if let media_type @ Some(_) = &self.media_type {
            let by_type = Condition {
                breadth: Breadth::MediaType,
                media_type: media_type.clone(),
                ..Condition::default()
            };
            all.insert(Condition {
                breadth: Breadth::KeyAndMediaType,
                topic: join(&words),
                ..by_type.clone()
            });
            all.insert(by_type);
        }
        let headers = self.headers.clone().into_iter().map(Some);
        all.extend(headers.map(|header| Condition { header, ..Condition::default() }));
        all
    }
}

impl Condition {
    /// The indices of those that meet it.
    pub fn select<'a>(&self, all: impl Iterator<Item = &'a Outside>) -> Vec<usize> {
        let topic = self.topic.as_deref().map(TopicPattern::new);
        let is_met = |it: &Outside| {
            topic.as_ref().is_none_or(|topic| topic.matches(&it.key))
                && (self.media_type.is_none() || self.media_type == it.media_type)
                && self.header.iter().all(|(name, value)| it.headers.get(name) == Some(value))
        };
        all.enumerate().filter(|(_, it)| is_met(it)).map(|(index, _)| index).collect()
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
    let lower = name.to_ascii_lowercase();
    let is_excluded = SECRET_WORDS.iter().any(|word| lower.contains(word))
        || BROKERS_PREFIXES.iter().any(|prefix| lower.starts_with(prefix));
    (is_plain(name) && is_plain(&text) && text.len() <= MAX_VALUE_BYTES && !is_excluded)
        .then_some(text)
}
