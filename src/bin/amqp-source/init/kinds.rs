//! Groups the messages that no rule could tell apart, and picks one format for each group.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use super::{
    condition::Labels,
    guess::{Format, Guess},
};

/// A label's value that fewer messages share may be an id, and a rule on it would fit only the sample.
const MESSAGES_PER_VALUE: usize = 3;

/// Rare words with a digit in them are taken for ids once there are more than this many.
const MAX_RARE_WORDS: usize = 32;

pub struct Kind<'a> {
    pub labels: Labels,
    pub guesses: Vec<&'a Guess>,
    /// The best format, and then any that differ from it only in a framing that does as well.
    pub formats: Vec<Format>,
}

/// How well a format reads a kind. More is better, and the first field counts the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    messages: usize,
    codec: Reverse<usize>,
    exact: usize,
    frames: usize,
}

pub fn of(guesses: &[Guess]) -> Vec<Kind<'_>> {
    let all = Vec::from_iter(guesses.iter().map(|guess| Labels::of(guess.message.metadata())));
    let formats = HashSet::<_>::from_iter(guesses.iter().map(|guess| guess.readings[0].format));
    let (id_words, id_headers) = (id_words(&all), id_headers(&all, formats.len()));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (mut labels, guess) in all.into_iter().zip(guesses) {
        labels.words.iter_mut().for_each(|word| drop(word.take_if(|word| id_words.contains(word))));
        labels.headers.retain(|name, _| !id_headers.contains(name));
        groups.entry(labels).or_default().push(guess);
    }
    let kind =
        |(labels, guesses): (_, Vec<_>)| Kind { labels, formats: best_formats(&guesses), guesses };
    groups.into_iter().map(kind).collect()
}

fn id_words(all: &[Labels]) -> HashSet<String> {
    let mut counts = HashMap::<_, usize>::new();
    let words = all.iter().flat_map(|labels| labels.words.iter().flatten());
    for word in words.filter(|word| word.contains(|c: char| c.is_ascii_digit())) {
        *counts.entry(word).or_default() += 1;
    }
    counts.retain(|_, count| *count < MESSAGES_PER_VALUE);
    if counts.len() > MAX_RARE_WORDS {
        counts.into_keys().cloned().collect()
    } else {
        HashSet::new()
    }
}

/// A header with no more values than there are `formats` is no id, however small the sample.
fn id_headers(all: &[Labels], formats: usize) -> HashSet<String> {
    let mut seen = HashMap::<_, (usize, BTreeSet<_>)>::new();
    for (name, value) in all.iter().flat_map(|labels| &labels.headers) {
        let (messages, values) = seen.entry(name).or_default();
        *messages += 1;
        values.insert(value);
    }
    seen.retain(|_, (messages, values)| values.len() > formats.max(*messages / MESSAGES_PER_VALUE));
    seen.into_keys().cloned().collect()
}

fn best_formats(guesses: &[&Guess]) -> Vec<Format> {
    let mut scores = Vec::<(Format, Score)>::new();
    for reading in guesses.iter().flat_map(|guess| &guess.readings) {
        let index =
            scores.iter().position(|(format, _)| *format == reading.format).unwrap_or_else(|| {
                let codec = Reverse(reading.format.rank());
                scores.push((reading.format, Score { messages: 0, codec, exact: 0, frames: 0 }));
                scores.len() - 1
            });
        let score = &mut scores[index].1;
        score.messages += 1;
        score.exact += usize::from(reading.is_exact);
        score.frames += reading.frames;
    }
    scores.sort_by_key(|(_, score)| Reverse(*score));
    let (best, top) = scores[0];
    scores.retain(|(format, score)| {
        Format { framing: best.framing, ..*format } == best
            && Score { frames: top.frames, ..*score } == top
    });
    scores.into_iter().map(|(format, _)| format).collect()
}
