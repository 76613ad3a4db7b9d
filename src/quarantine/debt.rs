//! Works out what a replayed message still owes its sinks. It has no I/O.
//!
//! A sink gets only what it lacks, and lacks an event until it has stored it. So an event that a
//! filter drops keeps its copy in the quarantine.

use std::collections::{BTreeMap, BTreeSet};

use super::contents::Verdict;
use crate::{
    engine::quarantine::Owed,
    sink::{EventId, Origin},
};

pub(super) struct Debt {
    events: u32,
    accounts: BTreeMap<String, Account>,
}

/// What one sink lacks, and what this replay has made for it.
struct Account {
    lacking: BTreeSet<EventId>,
    /// The lacking ids that this replay has not made, as when the transforms have changed.
    unmatched: BTreeSet<EventId>,
    /// Each event that set out for the sink, and how many sinks have yet to store it. That is
    /// more than one if it was refused, and several sinks take refused events.
    made: BTreeMap<Origin, usize>,
}

impl Debt {
    /// `recorded` counts only if the message still has that many events, and those sinks.
    pub(super) fn new<'a>(
        recorded: Option<Owed>,
        events: u32,
        sinks: impl Iterator<Item = &'a str>,
    ) -> Self {
        let sinks = BTreeSet::from_iter(sinks.map(str::to_owned));
        let lacking = match recorded {
            Some(owed) if owed.events == events && owed.sinks.keys().eq(&sinks) => owed.sinks,
            _ => {
                let all = BTreeSet::from_iter((0..events).map(EventId::all_of));
                sinks.into_iter().map(|sink| (sink, all.clone())).collect()
            }
        };
        let accounts = lacking.into_iter().map(|(sink, lacking)| {
            (sink, Account { unmatched: lacking.clone(), lacking, made: BTreeMap::new() })
        });
        Self { events, accounts: accounts.collect() }
    }

    /// Notes an event that has set out for `sink`, and returns whether it is owed. `change` is applied
    /// to the number of stores that it awaits.
    pub(super) fn note(
        &mut self,
        sink: &str,
        event: Origin,
        change: impl Fn(usize) -> usize,
    ) -> bool {
        self.accounts.get_mut(sink).is_none_or(|account| {
            account.unmatched.remove(&event.id);
            let awaited = account.made.entry(event).or_insert(1);
            *awaited = change(*awaited);
            account.is_owed(event.id)
        })
    }

    pub(super) fn verdict(&self) -> Verdict {
        let made = || self.accounts.values().flat_map(|account| &account.made);
        let routed = made().map(|(event, _)| event.id.index).collect();
        let sinks =
            self.accounts.iter().map(|(sink, it)| (sink.clone(), it.still_lacking(&routed)));
        let owed = Owed { events: self.events, sinks: sinks.collect() };
        if owed.sinks.values().all(BTreeSet::is_empty) {
            Verdict::Remove
        } else if made().any(|(_, awaited)| *awaited == 0) {
            Verdict::Update(owed)
        } else {
            Verdict::Keep
        }
    }
}

impl Account {
    /// If a lacking id is not made again, anything made of the same event may take its place.
    fn is_owed(&self, id: EventId) -> bool {
        self.lacking.contains(&id) || self.unmatched.range(id.siblings()).next().is_some()
    }

    /// `routed` has the index of each event that set out for any sink.
    fn still_lacking(&self, routed: &BTreeSet<u32>) -> BTreeSet<EventId> {
        let own = BTreeSet::from_iter(self.made.keys().map(|event| event.id.index));
        // An event that had never been routed was owed to every sink, but is meant only for some.
        let is_replaced = |id: &EventId| {
            if *id == EventId::all_of(id.index) { routed } else { &own }.contains(&id.index)
        };
        let unstored =
            self.made.iter().filter(|(it, awaited)| **awaited > 0 && self.is_owed(it.id));
        let unreplaced = self.lacking.iter().copied().filter(|id| !is_replaced(id));
        unstored.map(|(event, _)| event.id).chain(unreplaced).collect()
    }
}
