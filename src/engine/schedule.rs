//! The order in which one sink is offered its events, and the rule for its failures. It has no I/O
//! and reads no clock. The simulation in `src/simulation/` tests the rule and its constants.
//!
//! - **Unavailable:** wait, and try again in order.
//! - **Refused:** halve the parcel, until single events are refused.
//! - **Doubtful:** try again in order. If the parcel goes on failing, let other signals pass it, and
//!   send single events of its own ahead. If it fails once another event has got past it, set it
//!   aside, and halve it at each further failure. An event that has failed often enough there is
//!   refused, as far as the events offered and accepted meanwhile show that the sink works.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::Duration,
};

use amqp_source_codecs::event::Signal;
use tokio::time::Instant;

use crate::{
    backoff::Backoff,
    sink::{Doubt, FailureKind, History, Parcel, Turn},
};

const MAX_BACKOFF: Duration = Duration::from_secs(10);
const MAX_REQUESTED_WAIT: Duration = Duration::from_secs(60 * 60);

/// Nothing passes a doubtful parcel for this long, so that a hiccup does not disturb the order.
/// While others are set aside, there is no order to keep.
const PATIENCE: Duration = Duration::from_secs(2);

/// How many events may go ahead after each failure: the newest, and then some at random, since the
/// newest may be bad too.
const EVENTS_AHEAD: u32 = 4;

/// An event that is set aside is refused after this many failures, the last few of them alone.
const FAILURES_TO_REFUSE: u32 = 12;
const FAILURES_ALONE: u32 = 3;

/// The wait between the tries of a single event, so that a short outage cannot explain them all.
const WAIT_ALONE: Duration = Duration::from_millis(500);

/// Each accepted event allows this many refusals of events that had failed before it. So a stray
/// success in an outage cannot condemn a whole backlog.
const REFUSALS_PER_ACCEPTED: i64 = 8;

/// How many parcels that are set aside the sink may have at once.
const MAX_TRIES_ASIDE: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// Sorted by rank.
    in_order: VecDeque<Parcel>,
    /// Keyed by the time of the next try, and a serial number.
    aside: BTreeMap<(Instant, u64), Parcel>,
    serial: u64,
    /// The ranks of the parcels that are set aside and that the sink has now.
    tries_aside: Vec<u64>,
    /// The parcels in order and those set aside take turns, so that neither starves.
    is_turn_of_aside: bool,
    /// How many events the sink is retrying in order. The others wait until it answers.
    retrying: usize,
    /// The signal of a parcel that goes on failing, and how many events may still go ahead of it.
    sending_ahead: Option<(Signal, u32)>,
    /// Whether the latest event sent ahead found the sink unavailable, and the front went next.
    ahead_has_yielded: bool,
    unavailable_until: Option<Instant>,
    /// Whether the latest failure in order was doubtful.
    has_doubt: bool,
    /// The most failures alone that an event has had and then been accepted, while others were set
    /// aside. A sink that fails at random must fail an event several times as often.
    failures_forgiven: u32,
    signals: [Track; Signal::ALL.len()],
}

/// How the sink fares with one signal, which may have a destination of its own.
#[derive(Debug)]
struct Track {
    paused_until: Option<Instant>,
    backoff: Backoff,
    /// The rank of the latest parcel that it has accepted.
    latest_accepted: u64,
    /// The latest time at which it was offered a parcel that it then accepted.
    worked_at: Option<Instant>,
    /// The refusals that its accepted events allow, less those that were made.
    credit: i64,
}

/// What follows from a failure.
#[derive(Debug)]
pub(super) enum Outcome {
    /// The events wait for this long.
    Paused(Duration),
    /// As `Paused`, and later events are needed to tell an outage from a bad event.
    InDoubt(Duration),
    /// The events will be tried again, with no pause.
    Narrowing,
    /// These events are at fault.
    Refused(Parcel),
}

impl Schedule {
    /// Adds a parcel that is new, or that the sink has not stored.
    pub(super) fn push(&mut self, parcel: Parcel, due: Instant) {
        match parcel.history.turn {
            Turn::InOrder => {
                let place = self.in_order.partition_point(|earlier| earlier.rank < parcel.rank);
                self.in_order.insert(place, parcel);
            }
            // It was a copy, and the event is still in its place.
            Turn::Ahead => {}
            Turn::Aside { .. } => {
                self.serial += 1;
                self.aside.insert((due, self.serial), parcel);
            }
        }
    }

    /// The parcel to offer now, if there is one. It has only events of the deliveries up to
    /// `last_tag`.
    pub(super) fn pop(&mut self, last_tag: u64, now: Instant) -> Option<Parcel> {
        self.signals.iter_mut().for_each(|it| _ = it.paused_until.take_if(|until| *until <= now));
        self.unavailable_until.take_if(|until| *until <= now);
        let mut parcel = self.copy_ahead(last_tag).or_else(|| self.take_next(last_tag, now))?;
        parcel.history.offered_at = Some(now);
        if parcel.is_aside() {
            self.tries_aside.push(parcel.rank);
        } else if parcel.history.attempts > 0 {
            self.retrying += parcel.events.len();
        }
        Some(parcel)
    }

    /// The sink has answered for `parcel`. Call this first, whatever the answer is.
    pub(super) fn answered(&mut self, parcel: &Parcel) {
        if parcel.is_aside() {
            // If the sink has split the parcel, its first part stands for it.
            self.tries_aside.retain(|rank| *rank != parcel.rank);
        } else if parcel.history.attempts > 0 {
            self.retrying -= parcel.events.len();
        }
    }

    /// The sink has stored `parcel`.
    pub(super) fn accepted(&mut self, parcel: &Parcel) {
        for signal in parcel.signals_as_sent() {
            let track = &mut self.signals[signal as usize];
            track.backoff.reset();
            track.latest_accepted = track.latest_accepted.max(parcel.rank);
            track.worked_at = track.worked_at.max(parcel.history.offered_at);
            track.credit += REFUSALS_PER_ACCEPTED * parcel.events.len() as i64;
        }
        match parcel.history.turn {
            Turn::InOrder => {}
            Turn::Ahead => {
                self.remove_original(parcel);
                self.sending_ahead = None;
                self.signals[parcel.events[0].signal() as usize].paused_until = None;
            }
            Turn::Aside { alone, .. } => self.failures_forgiven = self.failures_forgiven.max(alone),
        }
    }

    pub(super) fn failed(
        &mut self,
        mut parcel: Parcel,
        kind: FailureKind,
        now: Instant,
    ) -> Outcome {
        parcel.history.attempts += 1;
        let (signal, was_ahead) = (parcel.events[0].signal(), parcel.history.turn == Turn::Ahead);
        let outcome = match kind {
            FailureKind::Unavailable(wait) => {
                self.has_doubt = false;
                // After an outage the front must go first. But if it then fails doubtfully again,
                // it may be using up a rate limit, so an event sent ahead goes first the next time.
                match parcel.history.turn {
                    Turn::Ahead if mem::take(&mut self.ahead_has_yielded) => {
                        self.sending_ahead.get_or_insert((signal, 0)).1 += 1;
                    }
                    Turn::Aside { .. } => {}
                    _ => (self.sending_ahead, self.ahead_has_yielded) = (None, was_ahead),
                }
                let wait = self.pause(parcel, &Signal::ALL, wait.min(MAX_REQUESTED_WAIT), now);
                self.unavailable_until = Some(now + wait);
                Outcome::Paused(wait)
            }
            FailureKind::Refused if parcel.events.len() > 1 => self.halve(&parcel, now),
            FailureKind::Refused | FailureKind::AllRefused => {
                if was_ahead {
                    self.remove_original(&parcel);
                }
                Outcome::Refused(parcel)
            }
            FailureKind::Doubtful => self.doubt(parcel, now),
        };
        // Narrowing down is progress, which a rate limit must not slow ever further.
        if !was_ahead && matches!(outcome, Outcome::Narrowing | Outcome::Refused(_)) {
            self.signals.iter_mut().for_each(|track| track.backoff.reset());
        }
        outcome
    }

    /// Takes out every parcel that waits to be offered.
    pub(super) fn take_all(&mut self) -> Vec<Parcel> {
        (self.sending_ahead, self.unavailable_until) = (None, None);
        self.signals.iter_mut().for_each(|track| track.paused_until = None);
        mem::take(&mut self.in_order).into_iter().chain(self.take_aside()).collect()
    }

    pub(super) fn take_aside(&mut self) -> impl Iterator<Item = Parcel> + use<> {
        mem::take(&mut self.aside).into_values()
    }

    /// Whether some event of the deliveries up to `last_tag` waits to be offered.
    pub(super) fn has_waiting(&self, last_tag: u64) -> bool {
        self.in_order.iter().chain(self.aside.values()).any(|it| it.origins[0].tag <= last_tag)
    }

    pub(super) fn has_in_order(&self) -> bool {
        !self.in_order.is_empty()
    }

    pub(super) fn has_aside(&self) -> bool {
        !self.aside.is_empty() || !self.tries_aside.is_empty()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.signals.iter().any(|track| track.paused_until.is_some())
    }

    /// Whether the next parcel in order has had a doubtful failure.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.has_doubt && self.in_order.front().is_some_and(|first| first.history.doubt.is_some())
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let next_aside = self.aside.range((now, u64::MAX)..).next().map(|((due, _), _)| *due);
        let pauses = self.signals.iter().filter_map(|track| track.paused_until);
        pauses.chain(next_aside).filter(|at| *at > now).min()
    }

    fn doubt(&mut self, mut parcel: Parcel, now: Instant) -> Outcome {
        let (signal, sent_as, is_alone) =
            (parcel.events[0].signal(), parcel.signal_as_sent(), parcel.events.len() == 1);
        let judged_from = if self.has_aside() { now } else { now + PATIENCE };
        let was_slow = parcel.history.offered_at.is_some_and(|at| at + PATIENCE <= now);
        let History { doubt, turn, .. } = &mut parcel.history;
        let credits = self.signals.each_ref().map(|track| track.credit);
        let doubt = doubt.get_or_insert(Doubt { judged_from, credits });
        // Some requests still succeed while an outage begins, which shows nothing.
        if self.signals[sent_as as usize].worked_at < Some(doubt.judged_from) {
            doubt.credits = credits;
        }
        let has_credit = credits[sent_as as usize] > doubt.credits[sent_as as usize];
        let is_overtaken = self.signals[sent_as as usize].latest_accepted > parcel.rank;
        match turn {
            Turn::Ahead => Outcome::Narrowing,
            // A parcel that hung while others passed it has had its patience.
            Turn::InOrder if now < doubt.judged_from && !(was_slow && is_overtaken) => {
                self.has_doubt = true;
                Outcome::Paused(self.pause(parcel, &Signal::ALL, Duration::ZERO, now))
            }
            Turn::InOrder if is_overtaken || has_credit => {
                self.failures_forgiven *= u32::from(self.has_aside());
                *turn = Turn::Aside { failures: 0, alone: 0 };
                self.push(parcel, now);
                Outcome::Narrowing
            }
            Turn::InOrder => {
                (self.has_doubt, self.sending_ahead) = (true, Some((signal, EVENTS_AHEAD)));
                Outcome::InDoubt(self.pause(parcel, &[signal], Duration::ZERO, now))
            }
            Turn::Aside { .. } if is_alone && !has_credit => {
                Outcome::InDoubt(self.pause(parcel, &[signal], Duration::ZERO, now))
            }
            Turn::Aside { failures, alone } => {
                (*failures, *alone) = (*failures + 1, *alone + u32::from(is_alone));
                if !is_alone {
                    return self.halve(&parcel, now);
                }
                if *failures < FAILURES_TO_REFUSE
                    || *alone < FAILURES_ALONE * (1 + self.failures_forgiven)
                {
                    self.push(parcel, now + WAIT_ALONE);
                    return Outcome::Narrowing;
                }
                self.signals[sent_as as usize].credit -= 1;
                Outcome::Refused(parcel)
            }
        }
    }

    /// Takes the next parcel that is due. Its events that must still wait are left.
    fn take_next(&mut self, last_tag: u64, now: Instant) -> Option<Parcel> {
        let is_open = self.signals.each_ref().map(|track| track.paused_until.is_none());
        let is_allowed = |parcel: &Parcel, at: usize| {
            parcel.origins[at].tag <= last_tag && is_open[parcel.events[at].signal() as usize]
        };
        let has_allowed = |parcel: &Parcel| {
            parcel.origins[0].tag <= last_tag
                && parcel.signals().any(|signal| is_open[signal as usize])
                && (0..parcel.events.len()).any(|at| is_allowed(parcel, at))
        };
        let next =
            (self.retrying == 0).then(|| self.in_order.iter().position(has_allowed)).flatten();
        let is_turn =
            self.tries_aside.len() < MAX_TRIES_ASIDE && (next.is_none() || self.is_turn_of_aside);
        let mut due = self.aside.iter().take_while(|((due, _), _)| is_turn && *due <= now);
        let aside = due.find(|(_, parcel)| has_allowed(parcel)).map(|(key, _)| *key);
        let parcel = match aside {
            Some(key) => self.aside.remove(&key)?,
            None => self.in_order.remove(next?)?,
        };
        self.is_turn_of_aside = aside.is_none();
        let indices = 0..parcel.events.len();
        if last_tag == u64::MAX && !self.is_paused()
            || indices.clone().all(|at| is_allowed(&parcel, at))
        {
            return Some(parcel);
        }
        let (allowed, rest): (Vec<_>, Vec<_>) = indices.partition(|at| is_allowed(&parcel, *at));
        self.push(parcel.select(&rest), now);
        Some(parcel.select(&allowed))
    }

    /// The next event to send ahead of a failing parcel, if one is due. It also stays in its place,
    /// so that its failure disturbs nothing.
    fn copy_ahead(&mut self, last_tag: u64) -> Option<Parcel> {
        let is_due = self.retrying == 0 && self.unavailable_until.is_none();
        let (signal, left) = self.sending_ahead.take_if(|_| is_due)?;
        let events = self
            .in_order
            .iter()
            .flat_map(|parcel| (0..parcel.events.len()).map(move |at| (parcel, at)));
        let fits = |&(parcel, at): &(&Parcel, usize)| {
            parcel.events[at].signal() == signal && parcel.origins[at].tag <= last_tag
        };
        // The first event is at the front, and so would be ahead of nothing.
        let mut later = events.filter(fits).skip(1);
        let last = later.clone().count().checked_sub(1)?;
        let (parcel, at) =
            later.nth(if left == EVENTS_AHEAD { last } else { fastrand::usize(..=last) })?;
        // It counts as a later attempt, so that the sink sends it by itself.
        let history = History { attempts: 1, turn: Turn::Ahead, ..parcel.history };
        let ahead = Parcel { history, ..parcel.select(&[at]) };
        self.sending_ahead = (left > 1 && last > 0).then_some((signal, left - 1));
        Some(ahead)
    }

    fn remove_original(&mut self, ahead: &Parcel) {
        let find = |parcel: &Parcel| parcel.origins.iter().position(|it| *it == ahead.origins[0]);
        let places =
            self.in_order.iter().enumerate().filter(|(_, it)| it.refused_by == ahead.refused_by);
        let Some((index, at)) = places.rev().find_map(|(index, it)| Some((index, find(it)?)))
        else {
            return;
        };
        let rest = Vec::from_iter((0..self.in_order[index].events.len()).filter(|it| *it != at));
        match rest[..] {
            [] => drop(self.in_order.remove(index)),
            _ => self.in_order[index] = self.in_order[index].select(&rest),
        }
    }

    fn halve(&mut self, parcel: &Parcel, now: Instant) -> Outcome {
        let (middle, end) = (parcel.events.len().div_ceil(2), parcel.events.len());
        self.push(parcel.part(0..middle), now);
        self.push(parcel.part(middle..end), now);
        Outcome::Narrowing
    }

    /// Has `parcel` and the other events of these signals wait. Failures during one pause count as
    /// one.
    fn pause(
        &mut self,
        parcel: Parcel,
        signals: &[Signal],
        at_least: Duration,
        now: Instant,
    ) -> Duration {
        let own = &mut self.signals[parcel.events[0].signal() as usize];
        let until =
            own.paused_until.unwrap_or_else(|| now + own.backoff.next()).max(now + at_least);
        for &signal in signals {
            let paused_until = &mut self.signals[signal as usize].paused_until;
            *paused_until = Some(until).max(*paused_until);
        }
        self.push(parcel, now);
        until - now
    }
}

impl Default for Track {
    fn default() -> Self {
        Self {
            paused_until: None,
            backoff: Backoff::new(MAX_BACKOFF),
            latest_accepted: 0,
            worked_at: None,
            credit: 0,
        }
    }
}
