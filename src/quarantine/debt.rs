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
    before: Owed,
    /// For each sink, the owed events that set out for it, and whether it has stored each.
    under_way: BTreeMap<String, BTreeMap<Origin, bool>>,
}

impl Debt {
    /// `recorded` counts only if the message still has that many events, and those sinks.
    pub(super) fn new<'a>(
        recorded: Option<Owed>,
        events: u32,
        sinks: impl Iterator<Item = &'a str>,
    ) -> Self {
        let under_way = BTreeMap::from_iter(sinks.map(|sink| (sink.to_owned(), BTreeMap::new())));
        let everything = || {
            let all = BTreeSet::from_iter((0..events).map(EventId::all_of));
            let sinks = under_way.keys().map(|sink| (sink.clone(), all.clone())).collect();
            Owed { events, sinks }
        };
        let holds = |owed: &Owed| owed.events == events && owed.sinks.keys().eq(under_way.keys());
        Self { before: recorded.filter(holds).unwrap_or_else(everything), under_way }
    }

    /// Notes that an event is on its way to `sink`, and returns whether the sink lacks it. If the
    /// transforms now split an event that it lacks in another way, it lacks every piece.
    pub(super) fn set_out(&mut self, sink: &str, event: Origin) -> bool {
        let (Some(lacking), Some(under_way)) =
            (self.before.sinks.get(sink), self.under_way.get_mut(sink))
        else {
            return true;
        };
        let is_split_anew = |lacked: &EventId| lacked.pieces != event.id.pieces;
        let is_owed = lacking.contains(&event.id)
            || lacking.range(event.id.siblings()).next().is_some_and(is_split_anew);
        under_way.extend(is_owed.then_some((event, false)));
        is_owed
    }

    pub(super) fn stored(&mut self, sink: &str, event: Origin) {
        if let Some(under_way) = self.under_way.get_mut(sink) {
            under_way.insert(event, true);
        }
    }

    /// The pieces that set out for a sink take the place of those that it lacked of the same event.
    pub(super) fn verdict(&self) -> Verdict {
        let index = |event: &Origin| event.id.index;
        let routed =
            BTreeSet::from_iter(self.under_way.values().flat_map(|it| it.keys().map(index)));
        let mut owed = self.before.clone();
        for (lacking, under_way) in owed.sinks.values_mut().zip(self.under_way.values()) {
            let own = BTreeSet::from_iter(under_way.keys().map(index));
            // An event that had never been routed was owed to every sink, but is meant only for some.
            lacking.retain(|id| !if id.pieces == 0 { &routed } else { &own }.contains(&id.index));
            let unstored = under_way.iter().filter(|(_, is_stored)| !**is_stored);
            lacking.extend(unstored.map(|(event, _)| event.id));
        }
        if owed.sinks.values().all(BTreeSet::is_empty) {
            Verdict::Remove
        } else if self.under_way.values().flat_map(BTreeMap::values).any(|is_stored| *is_stored) {
            Verdict::Update(owed)
        } else {
            Verdict::Keep
        }
    }
}
