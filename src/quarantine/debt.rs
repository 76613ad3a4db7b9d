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
    /// The lacking ids that this replay has not made, as when an event is now split in another way.
    unmatched: BTreeSet<EventId>,
    made: BTreeMap<Origin, Progress>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Dropped,
    Unstored,
    Stored,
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

    /// Notes how far an event has come on its way to `sink`, and returns whether it is owed.
    pub(super) fn note(&mut self, sink: &str, event: Origin, progress: Progress) -> bool {
        self.accounts.get_mut(sink).is_none_or(|account| {
            account.unmatched.remove(&event.id);
            account.made.insert(event, progress);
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
        } else if made().any(|(_, progress)| *progress == Progress::Stored) {
            Verdict::Update(owed)
        } else {
            Verdict::Keep
        }
    }
}

impl Account {
    /// If a lacking piece cannot be found, any other piece of its event may be the one.
    fn is_owed(&self, id: EventId) -> bool {
        self.lacking.contains(&id) || self.unmatched.range(id.siblings()).next().is_some()
    }

    /// `routed` has the index of each event that set out for any sink.
    fn still_lacking(&self, routed: &BTreeSet<u32>) -> BTreeSet<EventId> {
        let owed = |wanted: Progress| {
            let made = self.made.iter().filter(move |(_, progress)| **progress == wanted);
            BTreeSet::from_iter(made.map(|(event, _)| event.id).filter(|id| self.is_owed(*id)))
        };
        let own = BTreeSet::from_iter(self.made.keys().map(|event| event.id.index));
        // An event that had never been routed was owed to every sink, but is meant only for some.
        let is_replaced =
            |id: &EventId| if id.pieces == 0 { routed } else { &own }.contains(&id.index);
        // One way to the sink may drop what another stores.
        let mut lacking = &owed(Progress::Dropped) - &owed(Progress::Stored);
        lacking.extend(owed(Progress::Unstored));
        lacking.extend(self.lacking.iter().filter(|id| !is_replaced(id)));
        lacking
    }
}
