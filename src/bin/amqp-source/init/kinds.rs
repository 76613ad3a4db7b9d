//! Groups the messages that no rule could tell apart, and picks one format for each group.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use super::{
    condition::Outside,
    guess::{Format, Guess},
};

/// A header may name a format if it has this many messages for each of its values.
const MESSAGES_PER_VALUE: usize = 3;

/// Of the headers that may, only this many count, those that most messages have.
const MAX_HEADERS: usize = 16;

pub struct Kind<'a> {
    pub outside: Outside,
    pub guesses: Vec<&'a Guess>,
    /// The best format, and then any that differ from it only in a framing that gives the same events.
    pub formats: Vec<Format>,
}

/// How well a format reads a kind. More is better, and the first field counts the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    messages: usize,
    codec: Reverse<usize>,
    events: usize,
    frames: usize,
    exact: usize,
}

pub fn of(guesses: &[Guess]) -> Vec<Kind<'_>> {
    let outsides =
        Vec::from_iter(guesses.iter().map(|guess| Outside::of(guess.message.metadata())));
    let formats =
        HashSet::<_>::from_iter(guesses.iter().map(|guess| guess.readings[0].format.rank()));
    let telling = telling_headers(&outsides, formats.len());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (mut outside, guess) in outsides.into_iter().zip(guesses) {
        outside.headers.retain(|name, _| telling.contains(name));
        groups.entry(outside).or_default().push(guess);
    }
    let kind = |(outside, guesses): (_, Vec<_>)| Kind {
        outside,
        formats: best_formats(&guesses),
        guesses,
    };
    groups.into_iter().map(kind).collect()
}

/// A header that differs in nearly every message is an id, and a rule on it would fit only the sample.
fn telling_headers(outsides: &[Outside], codecs: usize) -> Vec<String> {
    let mut seen = BTreeMap::<_, (usize, BTreeSet<_>)>::new();
    for (name, value) in outsides.iter().flat_map(|outside| &outside.headers) {
        let (messages, values) = seen.entry(name).or_default();
        *messages += 1;
        values.insert(value);
    }
    let mut seen = Vec::from_iter(seen);
    seen.retain(|(_, (messages, values))| {
        values.len() <= codecs.max(messages / MESSAGES_PER_VALUE)
    });
    seen.sort_by_key(|(_, (messages, _))| Reverse(*messages));
    seen.into_iter().take(MAX_HEADERS).map(|(name, _)| name.clone()).collect()
}

fn best_formats(guesses: &[&Guess]) -> Vec<Format> {
    let mut scores = Vec::<(Format, Score)>::new();
    for reading in guesses.iter().flat_map(|guess| &guess.readings) {
        let index =
            scores.iter().position(|(format, _)| *format == reading.format).unwrap_or_else(|| {
                let codec = Reverse(reading.format.rank());
                scores.push((
                    reading.format,
                    Score { messages: 0, codec, events: 0, frames: 0, exact: 0 },
                ));
                scores.len() - 1
            });
        let score = &mut scores[index].1;
        score.messages += 1;
        score.events += reading.events;
        score.frames += reading.frames;
        score.exact += usize::from(reading.is_exact);
    }
    scores.sort_by_key(|(_, score)| Reverse(*score));
    let (best, top) = scores[0];
    scores.retain(|(format, score)| {
        Format { framing: best.framing, ..*format } == best
            && Score { frames: top.frames, ..*score } == top
    });
    scores.into_iter().map(|(format, _)| format).collect()
}
