//! Finds a short list of rules that gives each kind of message a format that reads it.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    condition::Condition,
    guess::{Format, Guess},
    kinds::Kind,
};

/// Nobody would read a longer list. The kinds that it leaves out are named in a comment.
const MAX_RULES: usize = 32;

/// Only so many formats, the most common ones, are tried as the source's own.
const MAX_DEFAULTS: usize = 8;

pub struct Plan<'a> {
    pub rules: Vec<(Condition, Share<'a>)>,
    /// What the source's own settings read.
    pub rest: Share<'a>,
}

/// A format, and the messages that it is given.
pub struct Share<'a> {
    pub format: Format,
    pub guesses: Vec<&'a Guess>,
}

/// Each condition, with the indices of the kinds that meet it.
type Candidates = BTreeMap<Condition, Vec<usize>>;

/// The search is greedy, and is made once for each format that the source itself could have.
pub fn plan<'a>(kinds: &[Kind<'a>]) -> Plan<'a> {
    let mut candidates = Candidates::new();
    for (index, kind) in kinds.iter().enumerate() {
        for condition in kind.labels.conditions() {
            candidates.entry(condition).or_default().push(index);
        }
    }
    let formats = common_formats(kinds);
    let plans = formats
        .iter()
        .take(MAX_DEFAULTS)
        .map(|default| search(kinds, &candidates, &formats, *default));
    let best =
        plans.min_by_key(|plan| (plan.shares().flat_map(Share::misfits).count(), plan.rules.len()));
    best.expect("a sample has a message")
}

impl<'a> Plan<'a> {
    /// Those of the rules, and then the rest.
    pub fn shares(&self) -> impl Iterator<Item = &Share<'a>> {
        self.rules.iter().map(|(_, share)| share).chain([&self.rest])
    }
}

impl Share<'_> {
    /// The messages that the format does not read.
    pub fn misfits(&self) -> impl Iterator<Item = &Guess> {
        let fits = |guess: &Guess| guess.readings.iter().any(|it| it.format == self.format);
        self.guesses.iter().copied().filter(move |guess| !fits(guess))
    }
}

/// The kinds' best formats, with that of the most messages first.
fn common_formats(kinds: &[Kind]) -> Vec<Format> {
    let mut formats = Vec::new();
    for kind in kinds {
        if !formats.contains(&kind.formats[0]) {
            formats.push(kind.formats[0]);
        }
    }
    let messages = |format: &Format| -> usize {
        kinds.iter().filter(|kind| kind.formats[0] == *format).map(|kind| kind.guesses.len()).sum()
    };
    formats.sort_by_cached_key(|format| Reverse(messages(format)));
    formats
}

fn search<'a>(
    kinds: &[Kind<'a>],
    candidates: &Candidates,
    formats: &[Format],
    default: Format,
) -> Plan<'a> {
    let (mut is_unassigned, mut rules) = (vec![true; kinds.len()], Vec::new());
    let share = |format, indices: &[usize]| Share {
        format,
        guesses: indices.iter().flat_map(|index| &kinds[*index].guesses).copied().collect(),
    };
    while rules.len() < MAX_RULES
        && let Some((condition, format, taken)) =
            next_rule(kinds, &is_unassigned, candidates, formats, default)
    {
        taken.iter().for_each(|index| is_unassigned[*index] = false);
        rules.push((condition.clone(), share(format, &taken)));
    }
    Plan {
        rules,
        rest: share(
            default,
            &Vec::from_iter((0..kinds.len()).filter(|index| is_unassigned[*index])),
        ),
    }
}

/// The rule that misreads no unassigned kind, and does the most for those that the `default` format
/// does not read. One that takes all that is left of its format comes first, since it may be the
/// exception that keeps a wider rule from being used.
fn next_rule<'c>(
    kinds: &[Kind],
    is_unassigned: &[bool],
    candidates: &'c Candidates,
    formats: &[Format],
    default: Format,
) -> Option<(&'c Condition, Format, Vec<usize>)> {
    let needs_rule =
        |index: &usize| is_unassigned[*index] && !kinds[*index].formats.contains(&default);
    let left = |format| {
        (0..kinds.len()).filter(needs_rule).filter(|at| kinds[*at].formats.contains(format)).count()
    };
    let formats = Vec::from_iter(formats.iter().map(|format| (*format, left(format))));
    let rules = candidates.iter().filter_map(|(condition, met)| {
        let taken = Vec::from_iter(met.iter().copied().filter(|index| is_unassigned[*index]));
        let gain = taken.iter().copied().filter(needs_rule).count();
        let first = &kinds[*taken.first().filter(|_| gain > 0)?];
        let reads_all = |format| taken.iter().all(|index| kinds[*index].formats.contains(format));
        let usable = first.formats.iter().filter(|format| reads_all(*format));
        let (format, left) =
            usable.filter_map(|it| formats.iter().find(|(format, _)| format == it)).next()?;
        Some((Reverse((gain == *left, gain)), (condition, *format, taken)))
    });
    rules.min_by_key(|(merit, _)| *merit).map(|(_, rule)| rule)
}
