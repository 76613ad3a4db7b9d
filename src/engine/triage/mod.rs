//! The order in which one sink is offered its events, and whom to blame when it fails them. It has
//! no I/O and reads no clock.
//!
//! A failure is an outage until there is evidence against that:
//!
//! 1. The failed parcel is offered again, in order, after a backoff.
//! 2. If it keeps failing, each further failure is followed by probes: single events from behind it.
//! 3. If the sink accepts a probe, sifting begins. A failing parcel is then halved, and an event
//!    that fails by itself is set aside while the others go on.
//! 4. An event is blamed once it has gone on failing while the sink accepted others.

mod probes;

use std::{collections::VecDeque, mem, time::Duration};

use amqp_source_codecs::event::Signal;
use tokio::time::Instant;

use crate::backoff::Backoff;
use crate::sink::{History, Parcel};

const MAX_BACKOFF: Duration = Duration::from_secs(10);
const MAX_REQUESTED_DELAY: Duration = Duration::from_secs(60 * 60);

/// A parcel becomes a suspect after this many failures. The backoff spreads them over about 2 s.
const PATIENCE: u32 = 6;

/// A parcel also becomes a suspect after failing for this long, since each timeout is slow.
const PATIENCE_IN_TIME: Duration = Duration::from_secs(20);

/// A sink that asks for a delay is saying that it is down or busy. Its events are not suspected
/// until it has accepted nothing for this long.
const PATIENCE_WITH_DELAY: Duration = Duration::from_secs(60);

/// Sifting sends events out of order, so it ends if no event is blamed within this time.
const SIFTING_TIME: Duration = Duration::from_secs(30);

/// This many new failures with nothing accepted between them mean that an outage has begun.
const MAX_FAILURES_IN_A_ROW: u32 = 64;

/// An event is blamed after this many strikes. A strike is a failure after the sink has accepted a
/// later event, so a sink that fails at random almost never gives this many.
const STRIKES: u32 = 8;

/// With little traffic, an event can be blamed once it has failed this often and for this long.
const LASTING_FAILURE: (u32, Duration) = (4, Duration::from_secs(3));

/// A lasting failure also needs this many strikes, or at most this many failing events for each one
/// accepted meanwhile. Otherwise one lucky request in an outage would get the rest blamed.
const LITTLE_EVIDENCE: u32 = 3;

/// The most events that can be blamed when the sink has accepted only earlier events.
const FEW_EVENTS: usize = 2;

/// Once this many events of a signal have each failed alone, with none accepted, the sink is
/// assumed to fail the whole signal. Only one event of each parcel is then tried.
const FAILS_EVERYTHING_AFTER: u32 = 16;

#[derive(Debug)]
pub(super) struct Triage {
    /// The parcels still to be offered, sorted by rank.
    waiting: VecDeque<Parcel>,
    /// Probes are offered first, even during a pause.
    probes: VecDeque<Parcel>,
    /// Parcels that cannot be narrowed down further, each with the time of its next try.
    set_aside: Vec<(Parcel, Instant)>,
    /// How many events the sink is retrying now. Nothing else is offered until it has answered.
    on_trial: usize,
    paused_until: Option<Instant>,
    backoff: Backoff,
    sifting_until: Option<Instant>,
    /// How many events the sink has accepted, and when it last did.
    confirmations: u64,
    confirmed_at: Option<Instant>,
    /// For each signal, the value of `confirmations` when the sink last accepted an event of that
    /// signal. It is updated only while something is failing.
    confirmations_by_signal: [u64; Signal::ALL.len()],
    failures_in_a_row: u32,
    /// For each signal, the events that have failed alone since one was accepted.
    failed_alone: [u32; Signal::ALL.len()],
    /// Whether a whole parcel may be blamed at once. That is safe only if its events are then kept.
    may_blame_together: bool,
}

/// What follows from a failure.
#[derive(Debug)]
pub(super) enum Outcome {
    /// The sink is taken to be down, and gets nothing but probes for this long.
    Paused(Duration),
    /// The events will be tried again, while others go on.
    Sifting,
    /// The sink fails these events, and not others.
    Blamed(Parcel),
}

impl Triage {
    pub(super) fn new(may_blame_together: bool) -> Self {
        Self {
            waiting: VecDeque::new(),
            probes: VecDeque::new(),
            set_aside: Vec::new(),
            on_trial: 0,
            paused_until: None,
            backoff: Backoff::new(MAX_BACKOFF),
            sifting_until: None,
            confirmations: 0,
            confirmed_at: None,
            confirmations_by_signal: Default::default(),
            failures_in_a_row: 0,
            failed_alone: Default::default(),
            may_blame_together,
        }
    }

    pub(super) fn push(&mut self, parcel: Parcel) {
        let position = self.waiting.partition_point(|earlier| earlier.rank < parcel.rank);
        self.waiting.insert(position, parcel);
    }

    /// Ends a pause, and sifting, once their time is up.
    pub(super) fn advance(&mut self, now: Instant) {
        self.paused_until.take_if(|until| *until <= now);
        if self.sifting_until.is_some_and(|until| until <= now) {
            self.end_sifting();
        }
    }

    /// The parcel to offer now, if there is one.
    pub(super) fn pop(&mut self, now: Instant) -> Option<Parcel> {
        if self.on_trial > 0 || self.paused_until.is_some() && self.probes.is_empty() {
            return None;
        }
        let is_due = |(parcel, at): &(Parcel, Instant)| parcel.history.is_overtaken || *at <= now;
        let parcel = match (self.probes.pop_front(), self.set_aside.iter().position(is_due)) {
            (Some(probe), _) => probe,
            (None, Some(index)) => self.set_aside.remove(index).0,
            (None, None) => self.waiting.pop_front()?,
        };
        if parcel.history.attempts > 0 {
            self.on_trial += parcel.events.len();
        }
        Some(parcel)
    }

    /// The sink has answered for `parcel`. Call this first, whatever the answer is.
    pub(super) fn answered(&mut self, parcel: &Parcel) {
        if parcel.history.attempts > 0 {
            self.on_trial -= parcel.events.len();
        }
    }

    /// Notes that the sink has stored `parcel`. Returns whether sifting begins as a result.
    pub(super) fn accepted(&mut self, parcel: &Parcel, now: Instant) -> bool {
        self.backoff.reset();
        self.confirmations += parcel.events.len() as u64;
        (self.confirmed_at, self.failures_in_a_row) = (Some(now), 0);
        if self.failed_alone != [0; _] || self.sifting_until.is_some() || self.has_suspect() {
            for signal in parcel.events.iter().map(|event| event.signal() as usize) {
                (self.failed_alone[signal], self.confirmations_by_signal[signal]) =
                    (0, self.confirmations);
            }
        }
        if parcel.history.own_failures > 0 && parcel.history.suspected_at.is_some() {
            self.acquit_all();
            return false;
        }
        let is_earlier = |other: &&mut Parcel| other.rank < parcel.rank;
        let set_aside = self.set_aside.iter_mut().map(|(parcel, _)| parcel).filter(is_earlier);
        for earlier in self.waiting.iter_mut().take_while(is_earlier).chain(set_aside) {
            earlier.history.is_overtaken = earlier.history.own_failures > 0;
            // An accepted sample shows that the parcel before it is not all bad.
            earlier.history.is_sampled &= !parcel.history.is_probe;
        }
        let begins = parcel.history.is_probe && self.has_suspect() && self.sifting_until.is_none();
        if begins {
            (self.sifting_until, self.paused_until) = (Some(now + SIFTING_TIME), None);
        }
        begins
    }

    /// Notes that the sink refused `parcel`. Returns it if it cannot be narrowed down any further.
    pub(super) fn refused(&mut self, mut parcel: Parcel) -> Option<Parcel> {
        self.note_attempt(&mut parcel);
        self.narrow(parcel)
    }

    /// Notes that the sink failed `parcel` for now, and asked for a wait of at least `delay`.
    pub(super) fn failed(&mut self, mut parcel: Parcel, delay: Duration, now: Instant) -> Outcome {
        let was_probe = parcel.history.is_probe;
        self.note_attempt(&mut parcel);
        let history = &mut parcel.history;
        (history.failures, history.own_failures) = (history.failures + 1, history.own_failures + 1);
        let failing_since = *history.failing_since.get_or_insert(now);
        self.failures_in_a_row += u32::from(history.own_failures == 1);
        let was_overtaken = mem::take(&mut history.is_overtaken);

        let stuck_since = self.confirmed_at.map_or(parcel.made_at, |at| at.max(parcel.made_at));
        let is_believed = !delay.is_zero()
            && now < stuck_since + PATIENCE_WITH_DELAY
            && parcel.history.suspected_at.is_none();
        if is_believed || self.failures_in_a_row > MAX_FAILURES_IN_A_ROW {
            self.end_sifting();
        }
        let is_sifting = self.sifting_until.is_some();
        let has_lasted =
            parcel.history.failures >= PATIENCE || now >= failing_since + PATIENCE_IN_TIME;
        let is_suspect = is_sifting || !is_believed && has_lasted;
        if is_suspect {
            parcel.history.suspected_at.get_or_insert(self.confirmations);
            parcel.history.strikes += u32::from(was_overtaken && self.is_narrowest(&parcel));
            if self.is_to_blame(&parcel, now) {
                self.sifting_until = Some(now + SIFTING_TIME);
                return Outcome::Blamed(parcel);
            }
        }
        if is_sifting {
            if let Some(parcel) = self.narrow(parcel) {
                let wait = Duration::from_millis(100) * (1 << parcel.history.own_failures.min(7));
                self.set_aside.push((parcel, now + wait.min(MAX_BACKOFF)));
            }
            return Outcome::Sifting;
        }
        self.push(parcel);
        if is_suspect && !was_probe && self.probes.is_empty() {
            self.probes = probes::take(&mut self.waiting);
        }
        // Failures during one pause count as one.
        let until = self.paused_until.unwrap_or_else(|| now + self.backoff.next());
        let until = until.max(now + delay.min(MAX_REQUESTED_DELAY));
        self.paused_until = Some(until);
        Outcome::Paused(until - now)
    }

    /// Drops every parcel that is waiting to be offered. Returns whether there were any.
    pub(super) fn abandon(&mut self) -> bool {
        let had_parcels = !self.is_empty();
        self.paused_until = None;
        self.waiting.clear();
        self.probes.clear();
        self.set_aside.clear();
        had_parcels
    }

    /// Whether to decode more. The events behind a suspect are needed as probes.
    pub(super) fn has_room(&self) -> bool {
        self.waiting.is_empty() || self.is_probing()
    }

    /// Whether the sink keeps failing a parcel, and has accepted no probe.
    pub(super) fn is_probing(&self) -> bool {
        self.paused_until.is_some() && self.has_suspect()
    }

    /// Whether some parcel waits for another try.
    pub(super) fn is_failing(&self) -> bool {
        self.paused_until.is_some() || !self.set_aside.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.probes.is_empty() && self.set_aside.is_empty()
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let tries = self.set_aside.iter().map(|(_, at)| *at).filter(|at| *at > now);
        self.paused_until.or(tries.min())
    }

    fn has_suspect(&self) -> bool {
        self.waiting.front().is_some_and(|first| first.history.suspected_at.is_some())
    }

    fn note_attempt(&mut self, parcel: &mut Parcel) {
        if let ([event], 0) = (&*parcel.events, parcel.history.own_failures) {
            self.failed_alone[event.signal() as usize] += 1;
        }
        parcel.history.attempts += 1;
        parcel.history.is_probe = false;
    }

    /// Queues the parts of `parcel`, or returns it if it is not to be divided.
    fn narrow(&mut self, parcel: Parcel) -> Option<Parcel> {
        if self.is_narrowest(&parcel) {
            return Some(parcel);
        }
        let length = parcel.events.len();
        if self.fails_everything_like(&parcel) {
            // The last event is tried alone, which shows whether the bad events end within this
            // parcel.
            let mut rest = parcel.part(0..length - 1);
            rest.history.is_sampled = true;
            self.probes.push_back(parcel.part(length - 1..length).into_probe());
            self.push(rest);
        } else {
            self.push(parcel.part(0..length.div_ceil(2)));
            self.push(parcel.part(length.div_ceil(2)..length));
        }
        None
    }

    fn is_narrowest(&self, parcel: &Parcel) -> bool {
        parcel.events.len() == 1 || parcel.history.is_sampled && self.fails_everything_like(parcel)
    }

    fn fails_everything_like(&self, parcel: &Parcel) -> bool {
        let fails_all =
            |signal: Signal| self.failed_alone[signal as usize] >= FAILS_EVERYTHING_AFTER;
        self.may_blame_together && parcel.events.iter().all(|event| fails_all(event.signal()))
    }

    fn is_to_blame(&self, parcel: &Parcel, now: Instant) -> bool {
        let History { strikes, own_failures, failing_since, suspected_at, .. } = parcel.history;
        let (failures, time) = LASTING_FAILURE;
        let has_lasted =
            own_failures >= failures && failing_since.is_some_and(|at| at + time <= now);
        if !self.is_narrowest(parcel) || !has_lasted && strikes < STRIKES {
            return false;
        }
        let suspected_at = suspected_at.unwrap_or(self.confirmations);
        let accepted = self.confirmations - suspected_at;
        let others = self.waiting.iter().chain(self.set_aside.iter().map(|(parcel, _)| parcel));
        let failed = others.filter(|other| other.history.failures > 0).chain([parcel]);
        let failed: usize = failed.map(|parcel| parcel.events.len()).sum();
        let is_outnumbered = failed as u64 <= accepted * u64::from(LITTLE_EVIDENCE);
        let is_lacking =
            |signal: Signal| self.confirmations_by_signal[signal as usize] <= suspected_at;
        let lacks_its_signal = accepted > 0
            && self.sifting_until.is_some()
            && parcel.events.iter().all(|event| is_lacking(event.signal()));
        // No later event can overtake the last events of a queue. If they are few, an accepted
        // earlier event counts as evidence instead.
        let is_left_over = self.waiting.iter().all(|other| other.history.failures > 0);
        match strikes {
            LITTLE_EVIDENCE.. => true,
            1.. => is_outnumbered || lacks_its_signal,
            0 => is_left_over && (accepted > 0 && failed <= FEW_EVENTS || lacks_its_signal),
        }
    }

    /// Clears all suspicion. The sink has accepted events that it failed before, so they were not
    /// at fault.
    fn acquit_all(&mut self) {
        self.end_sifting();
        for Parcel { history, .. } in &mut self.waiting {
            *history = History { attempts: history.attempts, ..History::default() };
        }
    }

    fn end_sifting(&mut self) {
        self.sifting_until = None;
        mem::take(&mut self.set_aside).into_iter().for_each(|(parcel, _)| self.push(parcel));
    }
}

#[cfg(test)]
mod tests;
