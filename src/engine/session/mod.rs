//! Runs one connection: it receives deliveries, sends batches to the sinks, and settles the
//! deliveries as the sinks answer.

mod feed;

use std::{pin::pin, sync::Arc, time::Duration};

use feed::Feed;
use tokio::{
    select,
    time::{Instant, sleep_until},
};

use super::{
    Wiring,
    budget::Budget,
    copier::Copier,
    dispatcher::Dispatcher,
    intake::Intake,
    ledger::Ledger,
    position::Recorder,
    quarantine::Quarantine,
    stats::Share,
    window::{Load, Window},
};
use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Opened, QueueKind},
};

/// For this long after a stop, the messages that have arrived are processed as usual.
pub(super) const STOP_GRACE: Duration = Duration::from_secs(5);

/// How often a session that is past its grace looks whether a failing sink is worth waiting for.
const FINISHING_POLL: Duration = Duration::from_millis(100);

/// Once the subscription has ended, how long to wait for a sink that is in doubt. Only the later
/// messages of a new subscription can show that an event is at fault.
pub(super) const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(60);

/// Quorum queues cap the prefetch at 2000, so a flush never waits for more than half of that.
const MAX_UNFLUSHED_MESSAGES: usize = 1000;

/// How a session ended, if not in failure.
#[derive(Debug)]
pub(crate) enum Ending {
    /// `is_kept` says whether the broker keeps the unsettled messages.
    Stopped {
        unsettled: usize,
        is_kept: bool,
        error: Option<BrokerError>,
    },
    Lost {
        error: BrokerError,
        made_progress: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Consuming,
    /// The subscription has ended by itself. The session lasts until the sinks have answered, since
    /// each new subscription spends one of the messages' deliveries.
    Ended {
        resubscribe_at: Option<Instant>,
    },
    /// It was told to stop, and processes what it has.
    Stopping {
        grace_ends: Instant,
        deadline: Instant,
    },
    /// The grace is over, and it finishes only the messages that a sink has begun to store.
    Finishing {
        deadline: Instant,
    },
}

/// The state of one link. Its ledger and its channel for receipts are dropped with it, so a late
/// receipt can never settle a delivery of a newer connection.
pub(super) struct Session<'a> {
    wiring: Arc<Wiring>,
    phase: Phase,
    feed: Feed,
    window: &'a mut Window,
    budget: Budget,
    position: Option<&'a Recorder>,
    intake: Intake,
    ledger: Ledger,
    dispatcher: Dispatcher,
    copier: Copier,
    share: Share,
}

impl<'a> Session<'a> {
    /// `window` has been started for this link.
    pub(super) fn new(
        wiring: Arc<Wiring>,
        Opened { link, kind, delivery_limit, .. }: Opened,
        quarantine: Arc<dyn Quarantine>,
        window: &'a mut Window,
        position: Option<&'a Recorder>,
    ) -> Self {
        let max_deliveries = match kind {
            QueueKind::Quorum | QueueKind::Unknown => {
                wiring.source.policy.max_deliveries(delivery_limit)
            }
            QueueKind::Classic | QueueKind::Stream => u64::MAX,
        };
        let dispatcher = Dispatcher::new(wiring.clone(), quarantine.clone(), position);
        Self {
            phase: Phase::Consuming,
            feed: Feed::new(link),
            ledger: Ledger::new(window.messages()),
            window,
            budget: wiring.budget(),
            position,
            intake: Intake::new(wiring.clone(), dispatcher.downstream(), max_deliveries),
            dispatcher,
            copier: Copier::new(wiring.clone(), quarantine, kind),
            share: Share::new(wiring.stats.clone()),
            wiring,
        }
    }

    /// Runs until no more deliveries can arrive and the sinks have answered for every event.
    pub(super) async fn run(mut self) -> Result<Ending, Error> {
        let stop = self.wiring.stop_consuming.clone();
        let mut stop = pin!(stop.cancelled());
        let mut timer = pin!(sleep_until(Instant::now()));
        let mut arrivals = Vec::new();
        loop {
            let now = Instant::now();
            self.advance(now);
            if self.is_over(now) {
                return self.finish(now).await;
            }
            let reads = self.budget.may_read(self.bytes()) && self.intake.wants_deliveries(now);
            let (is_starved, deadline) = (self.is_starved(), self.deadline(now));
            if let Some(deadline) = deadline.filter(|deadline| *deadline != timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            select! {
                biased;
                () = &mut stop, if !self.is_stopping() => self.stop(),
                () = self.dispatcher.handle_news(&mut self.ledger) => {}
                tags = self.copier.copied() => self.ledger.quarantined(&tags, Instant::now()),
                progress = self.intake.progress() => {
                    let (ledger, dispatcher) = (&mut self.ledger, &mut self.dispatcher);
                    self.intake.handle_progress(progress, ledger, dispatcher, Instant::now());
                }
                () = &mut timer, if deadline.is_some() => {}
                lost = self.feed.receive(reads.then_some(&mut arrivals)) => {
                    self.handle_arrivals(&mut arrivals, lost);
                }
            }
            if is_starved {
                self.intake.age(Instant::now() - now);
            }
        }
    }

    /// Does all that is possible without waiting.
    fn advance(&mut self, now: Instant) {
        self.follow_phase(now);
        if !self.intake.is_decoding() && self.dispatcher.switch_if_reloaded(self.position, now) {
            self.intake.switch_to(self.dispatcher.downstream(), &mut self.ledger);
        }
        let is_stuck = self.dispatcher.take_stuck();
        self.budget.update_overdraft(self.ledger.bytes(), is_stuck);
        loop {
            self.dispatcher.poll(&self.ledger, self.needs_receipts(), now);
            if self.dispatcher.is_broken() {
                self.wiring.abort();
                self.intake.discard_backlog();
            }
            self.copier.poll(&mut self.ledger);
            if !self.has_room() {
                break;
            }
            if !self.budget.is_overdrawn() {
                self.intake.end_turn();
            }
            // Messages near their delivery limit must reach the quarantine before anything is
            // decoded, since another message might crash the process first.
            if !self.intake.is_ready() || self.ledger.has_near_limit() && self.copier.is_busy() {
                break;
            }
            self.intake.take_batch(&mut self.ledger, &mut self.dispatcher, now);
        }
        self.resize(is_stuck, now);
        if self.holds_until().is_none() {
            let delivered = self.ledger.poll(now, |settlement| self.feed.settle(settlement));
            self.window.note_settled(delivered);
        }
        self.report();
    }

    fn follow_phase(&mut self, now: Instant) {
        match self.phase {
            Phase::Ended { resubscribe_at: Some(at) } if at <= now => {
                self.dispatcher.drop_doubted()
            }
            Phase::Stopping { grace_ends, deadline } if grace_ends <= now => {
                self.phase = Phase::Finishing { deadline };
                self.intake.discard_backlog();
                self.dispatcher.finish_only_begun();
                self.dispatcher.drop_failing(STOP_GRACE, now);
            }
            Phase::Finishing { .. } => self.dispatcher.drop_failing(STOP_GRACE, now),
            _ => {}
        }
        if self.feed.link().is_none() {
            // The broker will deliver these messages again, so nothing is gained by working on them.
            self.intake.discard_backlog();
            self.dispatcher.drop_aside();
            self.copier.abandon();
        }
    }

    fn handle_arrivals(&mut self, arrivals: &mut Vec<Delivery>, lost: Option<String>) {
        self.wiring.stats.note_deliveries(arrivals);
        for delivery in arrivals.drain(..) {
            self.window.observe(delivery.size);
            self.intake.admit(delivery, &mut self.ledger);
        }
        if self.phase == Phase::Consuming && !self.feed.is_subscribed() {
            let could_take_more =
                self.budget.may_read(self.bytes()) && self.window.has_room(self.load());
            let resubscribe_at = could_take_more.then(|| Instant::now() + RESUBSCRIBE_AFTER);
            self.phase = Phase::Ended { resubscribe_at };
        }
        let Some(error) = lost else { return };
        self.wiring.stats.note_error(&error);
        if let Some(sink) = self.dispatcher.awaited_sink() {
            tracing::warn!(
                "the connection is lost, and is made again once sink `{sink}` has answered: {error}"
            );
        }
    }

    fn load(&self) -> Load {
        Load {
            unsettled: self.ledger.unsettled(),
            is_full: self.ledger.fills(self.window.prefetch()),
            is_decided: self.ledger.undecided() <= self.intake.held(),
            starves_sinks: self.intake.backlog() == 0 && self.dispatcher.sinks_are_starved(),
            is_failing: self.dispatcher.is_narrowing(),
            is_stuck: false,
        }
    }

    fn resize(&mut self, is_stuck: bool, now: Instant) {
        let load = Load { is_stuck: is_stuck && self.budget.may_read(self.bytes()), ..self.load() };
        if self.phase == Phase::Consuming
            && let Some(prefetch) = self.window.poll(load, now)
            && let Some(link) = self.feed.link()
        {
            tracing::debug!(prefetch, "the prefetch changes");
            link.set_prefetch(prefetch);
            self.ledger.set_window(self.window.messages(), self.window.changes_consumer());
        }
    }

    fn stop(&mut self) {
        if self.feed.is_subscribed() {
            self.feed.link().into_iter().for_each(|link| link.unsubscribe());
        }
        let (now, timeout) = (Instant::now(), self.wiring.stop_timeout);
        let grace_ends = now + STOP_GRACE.min(timeout / 2);
        self.phase = Phase::Stopping { grace_ends, deadline: now + timeout };
    }

    async fn finish(mut self, now: Instant) -> Result<Ending, Error> {
        self.ledger.flush(|settlement| self.feed.settle(settlement));
        self.report();
        let is_kept = self.feed.link().is_some_and(|link| link.keeps_unsettled());
        let is_stopping = self.is_stopping();
        let error = self.feed.close().await.err();
        self.dispatcher.finish(now)?;
        if is_stopping {
            return Ok(Ending::Stopped { unsettled: self.ledger.unsettled(), is_kept, error });
        }
        let error =
            error.unwrap_or_else(|| BrokerError::unavailable("the broker cancelled the consumer"));
        Ok(Ending::Lost { error, made_progress: self.ledger.has_settled() })
    }

    fn report(&mut self) {
        self.share.set(self.phase == Phase::Consuming, self.ledger.unsettled(), self.bytes());
        if let Some((position, offset)) = self.position.zip(self.ledger.resume_offset()) {
            position.record(offset);
        }
    }

    fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping { .. } | Phase::Finishing { .. })
    }

    fn is_over(&self, now: Instant) -> bool {
        let is_idle = || self.dispatcher.awaited_sink().is_none() && !self.copier.is_busy();
        match self.phase {
            Phase::Finishing { deadline } => deadline <= now || is_idle(),
            _ => !self.feed.is_subscribed() && self.intake.backlog() == 0 && is_idle(),
        }
    }

    fn bytes(&self) -> usize {
        self.intake.backlog_bytes() + self.ledger.bytes()
    }

    fn has_room(&self) -> bool {
        self.dispatcher.has_room() && self.budget.may_decode(self.ledger.bytes())
    }

    /// Whether the sinks must flush now, because the prefetch limit is near or the session is
    /// ending.
    fn needs_receipts(&self) -> bool {
        let half_window =
            usize::from(self.window.messages()).div_ceil(2).min(MAX_UNFLUSHED_MESSAGES);
        self.ledger.undecided() >= self.intake.backlog() + self.intake.held() + half_window
            || self.budget.needs_flush(self.ledger.bytes())
            || self.window.holds_until().is_some()
            || self.phase != Phase::Consuming
    }

    /// Whether the session waits only because the broker has nothing to send.
    fn is_starved(&self) -> bool {
        self.phase == Phase::Consuming
            && self.intake.backlog() == 0
            && self.has_room()
            && !self.ledger.fills(self.window.prefetch())
    }

    /// The time until which acknowledgements are held back for a change of the prefetch.
    fn holds_until(&self) -> Option<Instant> {
        self.window.holds_until().filter(|_| self.phase == Phase::Consuming)
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let next_phase = match self.phase {
            Phase::Consuming => None,
            Phase::Ended { resubscribe_at } => resubscribe_at.filter(|at| *at > now),
            Phase::Stopping { grace_ends, .. } => Some(grace_ends),
            Phase::Finishing { deadline } => Some(deadline.min(now + FINISHING_POLL)),
        };
        let work = [
            self.holds_until().or(self.ledger.deadline()),
            self.dispatcher.deadline(now),
            self.intake.deadline(self.is_starved(), now),
        ];
        work.into_iter().flatten().chain(next_phase).min()
    }
}

#[cfg(test)]
mod tests;
