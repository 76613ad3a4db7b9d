//! The ledger on random schedules, against a model of the broker's rules.

use std::collections::{BTreeMap, BTreeSet};

use amqp_source_codecs::event::Metadata;

use super::*;
use crate::{broker::link::Envelope, message::Body};

const MESSAGES: u64 = 300;

/// A broker's view, and what the sinks have really said.
#[derive(Default)]
struct Model {
    unsettled: BTreeSet<u64>,
    /// Whether each settled delivery was rejected.
    outcomes: BTreeMap<u64, bool>,
    /// One item for each event that a sink has not answered.
    open_events: Vec<u64>,
    held: Vec<u64>,
    leaders: BTreeMap<u64, u64>,
    rejected: BTreeSet<u64>,
    blamed: BTreeSet<u64>,
    copying: Vec<u64>,
    copied: BTreeSet<u64>,
}

impl Model {
    fn settle(&mut self, settlement: Settlement) {
        let (Settlement::Accept(named)
        | Settlement::AcceptThrough(named)
        | Settlement::Reject(named)) = settlement;
        assert!(self.unsettled.contains(&named), "{settlement:?} would close the channel");
        let first = if let Settlement::AcceptThrough(_) = settlement { 0 } else { named };
        for tag in self.unsettled.range(first..=named).copied().collect::<Vec<_>>() {
            assert!(self.is_decided(tag), "{tag} was settled early");
            self.unsettled.remove(&tag);
            self.outcomes.insert(tag, matches!(settlement, Settlement::Reject(_)));
        }
    }

    fn leader(&self, tag: u64) -> u64 {
        self.leaders.get(&tag).copied().unwrap_or(tag)
    }

    fn is_decided(&self, tag: u64) -> bool {
        let awaits_copy = self.blamed.contains(&self.leader(tag)) && !self.copied.contains(&tag);
        !awaits_copy && !self.held.contains(&tag) && !self.open_events.contains(&self.leader(tag))
    }
}

fn delivery(tag: u64, offset: u64) -> Delivery {
    let (body, envelope) = (Body::Bytes(Default::default()), Envelope::Amqp091(Default::default()));
    Delivery {
        tag,
        body,
        metadata: Metadata { offset, ..Metadata::default() }.into(),
        envelope,
        size: 0,
    }
}

fn run_schedule(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let window = [1, 2, 5, 16, 100][rng.usize(..5)];
    let (mut ledger, mut model) = (Ledger::new(window), Model::default());
    let (mut now, mut tag) = (Instant::now(), 0);
    while (model.outcomes.len() as u64) < MESSAGES {
        let has_credit = model.unsettled.len() < usize::from(window) + model.held.len();
        match rng.u8(..10) {
            0..5 if has_credit && tag < MESSAGES => {
                tag += 1;
                model.unsettled.insert(tag);
                ledger.open(&delivery(tag, tag + 1000));
                ledger.hold(delivery(tag, tag + 1000));
                if tag < MESSAGES && rng.u8(..8) == 0 {
                    model.held.push(tag);
                    continue;
                }
                for follower in model.held.extract_if(.., |_| tag == MESSAGES || rng.bool()) {
                    ledger.settle_with(follower, tag);
                    model.leaders.insert(follower, tag);
                }
                let events = rng.usize(..4);
                model.open_events.extend(vec![tag; events]);
                ledger.add_bytes(tag, 10);
                ledger.retain(tag, events);
                ledger.release(tag, 1, now);
            }
            5..9 if !model.open_events.is_empty() => {
                let answered = model.open_events.swap_remove(rng.usize(..model.open_events.len()));
                if rng.u8(..10) == 0 {
                    ledger.set_fate(answered, Fate::Reject);
                    model.rejected.insert(answered);
                } else if rng.u8(..10) == 0 {
                    ledger.set_fate(answered, Fate::Quarantine(Blame::new("no", None).into()));
                    model.blamed.insert(answered);
                }
                ledger.release(answered, 1, now);
            }
            8 | 9 if !model.copying.is_empty() => {
                let copied = model.copying.swap_remove(rng.usize(..model.copying.len()));
                model.copied.insert(copied);
                ledger.quarantined(&[copied], now);
            }
            9 => now += SETTLE_DELAY / 3,
            _ => {}
        }
        model
            .copying
            .extend(ledger.take_to_quarantine().iter().flatten().map(|it| it.delivery.tag));
        ledger.poll(now, |settlement| model.settle(settlement));

        let waiting = model.unsettled.iter().filter(|&&tag| model.is_decided(tag)).count();
        assert!(waiting < threshold(window), "a window of {window} waits on a timer");
        assert_eq!(ledger.deadline().is_some(), waiting > 0);
        assert!(
            ledger
                .deadline()
                .is_none_or(|deadline| now < deadline && deadline <= now + SETTLE_DELAY)
        );
        assert_eq!(ledger.unsettled(), model.unsettled.len());
        let resume = model.unsettled.first().copied().or((tag > 0).then_some(tag + 1));
        assert_eq!(ledger.resume_offset(), resume.map(|tag| tag + 1000));
    }
    for (&tag, &rejected) in &model.outcomes {
        let is_blamed = model.blamed.contains(&model.leader(tag));
        assert_eq!(
            rejected,
            model.rejected.contains(&model.leader(tag)) && !is_blamed,
            "the fate of {tag}"
        );
        assert_eq!(model.copied.contains(&tag), is_blamed, "the copy of {tag}");
    }
    assert_eq!(ledger.bytes(), 0);
}

#[test]
fn every_delivery_is_settled_once_rightly_and_never_early() {
    (0..100).for_each(run_schedule);
}

#[test]
fn a_decided_run_at_the_front_is_one_acknowledgement() {
    let (mut ledger, now, mut settlements) = (Ledger::new(1000), Instant::now(), Vec::new());
    for tag in 1..=500 {
        ledger.open(&delivery(tag, tag));
        ledger.release(tag, 1, now);
        ledger.poll(now, |settlement| settlements.push(settlement));
    }
    assert_eq!(settlements, [Settlement::AcceptThrough(250), Settlement::AcceptThrough(500)]);
}
