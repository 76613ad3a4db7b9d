//! The order in which one sink is offered its events, and the rule for its failures. It has no I/O
//! and reads no clock. The simulation in `src/simulation/` tests the rule and its constants.
//!
//! - **Unavailable:** wait, and try again in order.
//! - **Refused:** halve the parcel, until single events are refused.
//! - **Doubtful:** try again in order. If the parcel goes on failing, send single events ahead of
//!   it. Once the sink accepts one, set the parcel aside and halve it at each further failure. An
//!   event that has failed often enough there is refused.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::Duration,
};

use amqp_source_codecs::event::Signal;
use tokio::time::Instant;

use crate::{
    backoff::Backoff,
    sink::{FailureKind, History, Parcel, Turn},
};

const MAX_BACKOFF: Duration = Duration::from_secs(10);
const MAX_REQUESTED_WAIT: Duration = Duration::from_secs(60 * 60);

/// A doubtful parcel keeps its place for this long, so that a hiccup does not disturb the order.
const PATIENCE: Duration = Duration::from_secs(2);

/// After an event was refused for failing, there is no patience for this long. Otherwise each batch
/// with such an event would hold up the queue.
const IMPATIENCE: Duration = Duration::from_secs(60);

/// How many events may go ahead after each failure: the newest, and then some at random, since the
/// newest may be bad too.
const EVENTS_AHEAD: u32 = 4;

/// An event that is set aside is refused after this many failures, the last few of them alone. A
/// sink that fails half its calls at random does that to one such event in 4,096.
const FAILURES_TO_REFUSE: u32 = 12;
const FAILURES_ALONE: u32 = 3;

/// The wait between the tries of a single event, so that a short outage cannot explain them all.
const WAIT_ALONE: Duration = Duration::from_millis(500);

/// How many parcels that are set aside the sink may have at once.
const MAX_TRIES_ASIDE: usize = 8;

#[derive(Debug)]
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
    /// How many events the sink is retrying in order. Nothing else is offered until it answers.
    retrying: usize,
    /// The signal of a parcel that goes on failing, and how many events may still go ahead of it.
    sending_ahead: Option<(Signal, u32)>,
    paused_until: Option<Instant>,
    backoff: Backoff,
    impatient_until: Option<Instant>,
}

/// What follows from a failure.
#[derive(Debug)]
pub(super) enum Outcome {
    /// The sink gets nothing in order for this long.
    Paused(Duration),
    /// As `Paused`, and later events are needed to tell an outage from a bad event.
    InDoubt(Duration),
    /// The events will be tried again, with no pause.
    Narrowing,
    /// These events are at fault.
    Refused(Parcel),
}

impl Schedule {
    pub(super) fn new() -> Self {
        Self {
            in_order: VecDeque::new(),
            aside: BTreeMap::new(),
            serial: 0,
            tries_aside: Vec::new(),
            is_turn_of_aside: false,
            retrying: 0,
            sending_ahead: None,
            paused_until: None,
            backoff: Backoff::new(MAX_BACKOFF),
            impatient_until: None,
        }
    }

    /// Adds a parcel that is new, or that the sink has not stored.
    pub(super) fn push(&mut self, mut parcel: Parcel, due: Instant) {
        if parcel.is_aside() {
            self.serial += 1;
            self.aside.insert((due, self.serial), parcel);
        } else {
            parcel.history.turn = Turn::InOrder;
            let place = self.in_order.partition_point(|earlier| earlier.rank < parcel.rank);
            self.in_order.insert(place, parcel);
        }
    }

    /// The parcel to offer now, if there is one. It has only events of the deliveries up to
    /// `last_tag`.
    pub(super) fn pop(&mut self, last_tag: u64, now: Instant) -> Option<Parcel> {
        self.paused_until.take_if(|until| *until <= now);
        if self.retrying > 0 {
            return None;
        }
        let mut parcel = match self.take_ahead(last_tag) {
            None if self.paused_until.is_some() => return None,
            None => self.take_next(last_tag, now)?,
            Some(ahead) => ahead,
        };
        let (length, allowed) =
            (parcel.events.len(), parcel.origins.iter().position(|it| it.tag > last_tag));
        if let Some(allowed) = allowed {
            self.push(parcel.part(allowed..length), now);
            parcel = parcel.part(0..allowed);
        }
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

    /// The sink has stored `parcel`. Returns whether others are set aside as a result.
    pub(super) fn accepted(&mut self, parcel: &Parcel, now: Instant) -> bool {
        self.backoff.reset();
        if parcel.history.turn != Turn::Ahead {
            return false;
        }
        (self.sending_ahead, self.paused_until) = (None, None);
        for mut parcel in mem::take(&mut self.in_order) {
            if parcel.history.doubted_since.is_some() {
                parcel.history.turn = Turn::Aside { failures: 0, alone: 0 };
            }
            self.push(parcel, now);
        }
        true
    }

    pub(super) fn failed(
        &mut self,
        mut parcel: Parcel,
        kind: FailureKind,
        now: Instant,
    ) -> Outcome {
        let is_alone = parcel.events.len() == 1;
        let History { attempts, doubted_since, turn } = &mut parcel.history;
        *attempts += 1;
        match (kind, turn) {
            (FailureKind::Unavailable(wait), _) => {
                (*doubted_since, self.sending_ahead) = (None, None);
                self.push(parcel, now);
                Outcome::Paused(self.pause(wait.min(MAX_REQUESTED_WAIT), now))
            }
            (FailureKind::Refused, _) if !is_alone => self.halve(&parcel, now),
            (FailureKind::Refused | FailureKind::AllRefused, _) => Outcome::Refused(parcel),
            (FailureKind::Doubtful, Turn::Aside { failures, alone }) => {
                doubted_since.get_or_insert(now);
                (*failures, *alone) = (*failures + 1, *alone + u32::from(is_alone));
                if !is_alone {
                    return self.halve(&parcel, now);
                }
                if *failures < FAILURES_TO_REFUSE || *alone < FAILURES_ALONE {
                    self.push(parcel, now + WAIT_ALONE);
                    return Outcome::Narrowing;
                }
                self.impatient_until = Some(now + IMPATIENCE);
                Outcome::Refused(parcel)
            }
            (FailureKind::Doubtful, Turn::Ahead) => {
                doubted_since.get_or_insert(now);
                self.push(parcel, now);
                Outcome::Narrowing
            }
            (FailureKind::Doubtful, Turn::InOrder) => {
                let goes_on = *doubted_since.get_or_insert(now) + PATIENCE <= now
                    || self.impatient_until.is_some_and(|until| now < until);
                self.sending_ahead = goes_on.then(|| (parcel.events[0].signal(), EVENTS_AHEAD));
                self.push(parcel, now);
                let wait = self.pause(Duration::ZERO, now);
                if goes_on { Outcome::InDoubt(wait) } else { Outcome::Paused(wait) }
            }
        }
    }

    /// Takes out every parcel that waits to be offered.
    pub(super) fn take_all(&mut self) -> Vec<Parcel> {
        (self.paused_until, self.sending_ahead) = (None, None);
        mem::take(&mut self.in_order).into_iter().chain(self.take_aside()).collect()
    }

    pub(super) fn take_aside(&mut self) -> impl Iterator<Item = Parcel> + use<> {
        mem::take(&mut self.aside).into_values()
    }

    /// Whether some event of the deliveries up to `last_tag` waits to be offered.
    pub(super) fn has_waiting(&self, last_tag: u64) -> bool {
        self.in_order
            .iter()
            .chain(self.aside.values())
            .any(|parcel| parcel.origins[0].tag <= last_tag)
    }

    pub(super) fn has_in_order(&self) -> bool {
        !self.in_order.is_empty()
    }

    pub(super) fn has_aside(&self) -> bool {
        !self.aside.is_empty() || !self.tries_aside.is_empty()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    /// Whether the next parcel in order has had a doubtful failure.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_order.front().is_some_and(|first| first.history.doubted_since.is_some())
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let next_aside = self.aside.first_key_value().map(|((due, _), _)| *due);
        self.paused_until.or(next_aside).filter(|at| *at > now)
    }

    fn take_next(&mut self, last_tag: u64, now: Instant) -> Option<Parcel> {
        let is_allowed = |parcel: &Parcel| parcel.origins[0].tag <= last_tag;
        let next = self.in_order.iter().position(is_allowed);
        // A retry goes first, so that an outage does not count against what is set aside.
        let may_wait =
            |next: usize| self.is_turn_of_aside && self.in_order[next].history.attempts == 0;
        let mut due = self.aside.iter().take_while(|((due, _), _)| *due <= now);
        let aside = due.find(|(_, parcel)| is_allowed(parcel)).map(|(key, _)| *key);
        let aside =
            aside.filter(|_| self.tries_aside.len() < MAX_TRIES_ASIDE && next.is_none_or(may_wait));
        let parcel = match aside {
            Some(key) => self.aside.remove(&key),
            None => self.in_order.remove(next?),
        };
        self.is_turn_of_aside = aside.is_none();
        parcel
    }

    /// Cuts out the next event to send ahead of a failing parcel, if one is due.
    fn take_ahead(&mut self, last_tag: u64) -> Option<Parcel> {
        let (signal, left) = self.sending_ahead.take()?;
        let mut places = self.places_of(signal, last_tag);
        if places.is_empty() || left == 1 {
            // This looks like an outage, in which everything waits in order. Any good event that
            // was set aside can then go ahead too.
            let aside = self.take_aside().map(|parcel| Parcel {
                history: History { turn: Turn::InOrder, ..parcel.history },
                ..parcel
            });
            self.in_order.extend(aside);
            self.in_order.make_contiguous().sort_by_key(|parcel| parcel.rank);
            places = self.places_of(signal, last_tag);
        }
        let (index, event) =
            if left == EVENTS_AHEAD { places.pop() } else { fastrand::choice(places) }?;
        self.sending_ahead = (left > 1).then_some((signal, left - 1));
        let parcel = self.in_order.remove(index)?;
        for rest in [event + 1..parcel.events.len(), 0..event] {
            if !rest.is_empty() {
                self.in_order.insert(index, parcel.part(rest));
            }
        }
        // It counts as a later attempt, so that the sink sends it by itself.
        let attempts = parcel.history.attempts.max(1);
        let history = History { attempts, turn: Turn::Ahead, ..parcel.history };
        Some(Parcel { history, ..parcel.part(event..event + 1) })
    }

    /// The parcel and index of each event that could go ahead, from the oldest to the newest.
    fn places_of(&self, signal: Signal, last_tag: u64) -> Vec<(usize, usize)> {
        // A single event that has just failed would show nothing new.
        let has_failed_alone = self.in_order.front().is_some_and(|first| first.events.len() == 1);
        let parcels = self.in_order.iter().enumerate().skip(has_failed_alone.into());
        let places = parcels.flat_map(|(index, Parcel { events, origins, .. })| {
            let fits =
                move |at: &usize| events[*at].signal() == signal && origins[*at].tag <= last_tag;
            (0..events.len()).filter(fits).map(move |event| (index, event))
        });
        places.collect()
    }

    fn halve(&mut self, parcel: &Parcel, now: Instant) -> Outcome {
        let (middle, end) = (parcel.events.len().div_ceil(2), parcel.events.len());
        self.push(parcel.part(0..middle), now);
        self.push(parcel.part(middle..end), now);
        Outcome::Narrowing
    }

    /// Failures during one pause count as one.
    fn pause(&mut self, at_least: Duration, now: Instant) -> Duration {
        let until = self.paused_until.unwrap_or_else(|| now + self.backoff.next());
        *self.paused_until.insert(until.max(now + at_least)) - now
    }
}
