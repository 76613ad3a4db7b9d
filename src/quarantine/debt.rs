//! Works out what a replayed message still owes its sinks. It has no I/O.
//!
//! A sink gets only what it lacks. What was owed stays owed until it is stored, so an event that a
//! filter drops keeps its copy in the quarantine.

use std::collections::{BTreeMap, BTreeSet};

use super::contents::Verdict;
use crate::{engine::quarantine::Owed, sink::EventId};

pub(super) struct Debt {
    before: Owed,
    /// For each sink, the events that it was given, and whether it has stored each.
    given: BTreeMap<String, BTreeMap<EventId, bool>>,
    /// The events that came as far as any sink, whether or not it lacked them.
    arrived: BTreeSet<EventId>,
}

impl Debt {
    /// `recorded` counts only if the message still has that many events, and those sinks.
    pub(super) fn new<'a>(
        recorded: Option<Owed>,
        events: u32,
        sinks: impl Iterator<Item = &'a str>,
    ) -> Self {
        let given = BTreeMap::from_iter(sinks.map(|sink| (sink.to_owned(), BTreeMap::new())));
        let everything = || {
            let all = BTreeSet::from_iter((0..events).map(EventId::all_of));
            Owed { events, sinks: given.keys().map(|sink| (sink.clone(), all.clone())).collect() }
        };
        let still_holds = |owed: &Owed| owed.events == events && owed.sinks.keys().eq(given.keys());
        Self {
            before: recorded.filter(still_holds).unwrap_or_else(everything),
            given,
            arrived: BTreeSet::new(),
        }
    }

    /// Whether `sink` is to get this event. If the transforms now make another number of parts, it
    /// gets them all.
    pub(super) fn give(&mut self, sink: &str, id: EventId) -> bool {
        self.arrived.insert(id);
        let Some((lacking, given)) = self.before.sinks.get(sink).zip(self.given.get_mut(sink))
        else {
            return true;
        };
        let has_changed =
            || lacking.range(id.siblings()).next().is_some_and(|it| it.parts != id.parts);
        let is_owed = lacking.contains(&id) || has_changed();
        given.extend(is_owed.then_some((id, false)));
        is_owed
    }

    pub(super) fn stored(&mut self, sink: &str, id: EventId) {
        if let Some(given) = self.given.get_mut(sink) {
            given.insert(id, true);
        }
    }

    pub(super) fn verdict(&self) -> Verdict {
        let mut owed = self.before.clone();
        for (lacking, given) in owed.sinks.values_mut().zip(self.given.values()) {
            lacking.retain(|id| !self.is_replaced(*id, given));
            lacking.extend(given.iter().filter(|(_, is_stored)| !**is_stored).map(|(id, _)| id));
        }
        if owed.sinks.values().all(BTreeSet::is_empty) {
            Verdict::Remove
        } else if self.given.values().flat_map(BTreeMap::values).any(|is_stored| *is_stored) {
            Verdict::Update(owed)
        } else {
            Verdict::Keep
        }
    }

    /// Whether the events that a sink was `given` take the place of one that it lacked.
    fn is_replaced(&self, lacked: EventId, given: &BTreeMap<EventId, bool>) -> bool {
        let has_changed =
            given.range(lacked.siblings()).next().is_some_and(|(it, _)| it.parts != lacked.parts);
        // An event that had not come as far as the sinks is owed only to those that now take it.
        let is_unrouted = lacked == EventId::all_of(lacked.index);
        given.contains_key(&lacked)
            || (has_changed || is_unrouted) && self.has_arrived_whole(lacked)
    }

    /// Part 0 is the event as it was decoded, which no sink needs to take.
    fn has_arrived_whole(&self, id: EventId) -> bool {
        let last = self.arrived.range(id.siblings()).next_back();
        let made = self.arrived.range(id.siblings()).filter(|it| it.part > 0);
        last.is_some_and(|last| made.count() + 1 == last.parts as usize)
    }
}
