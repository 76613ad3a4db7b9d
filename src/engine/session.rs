//! Runs one connection: it receives deliveries, sends batches to the sinks, and settles the
//! deliveries as the sinks answer.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use tokio::{
    select,
    sync::mpsc::{self, UnboundedReceiver},
    time::{Instant, sleep_until},
};

use super::{
    Wiring,
    dispatcher::Dispatcher,
    intake::{BATCH_BYTES, Intake},
    ledger::{Fate, Ledger},
    position::Recorder,
    quarantine::{Blame, Copier},
    stats::Share,
    window::{LONG_STUCK, Load, Window},
};
use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Link, Opened, QueueKind, Resizing, Subscribed},
    process::Unpacker,
    sink::Reply,
};

/// For this long after a stop, the backlog is still processed and failed batches are still retried.
pub(super) const STOP_GRACE: Duration = Duration::from_secs(5);

/// After a stop, a sink that has not answered in this time has failed.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// After a lost connection, how long to wait for a failing sink before subscribing again, if the
/// prefetch limit had not been reached. The sink's events may be at fault, and only later messages
/// can show that.
pub(super) const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(60);

/// While the sinks keep up, deliveries wait in the socket, which costs nothing. Once the sinks have
/// taken nothing for this long, the session reads ahead, since a broker drops a peer that does not
/// read.
const READ_AHEAD_AFTER: Duration = Duration::from_millis(500);

/// Quorum queues cap the prefetch at 2000, so a flush never waits for more than half of that.
const MAX_UNFLUSHED_MESSAGES: usize = 1000;

/// How a session ended, if not in failure.
#[derive(Debug)]
pub(super) enum Ending {
    Stopped { left_messages: bool },
    Lost { error: BrokerError, made_progress: bool },
}

/// The state of one link. Its ledger and its channel for receipts are dropped with it, so a late
/// receipt can never settle a delivery of a newer connection.
pub(super) struct Session<'a> {
    wiring: Arc<Wiring>,
    /// The link, or the error with which it was lost.
    link: Result<Box<dyn Link>, BrokerError>,
    subscribed: Subscribed,
    window: &'a mut Window,
    kind: QueueKind,
    resizing: Resizing,
    /// Deliveries up to this tag went to an earlier consumer, and do not count against the current
    /// prefetch.
    moved_after: u64,
    position: Option<&'a Recorder>,
    intake: Intake,
    ledger: Ledger,
    dispatcher: Dispatcher,
    copier: Copier,
    max_deliveries: u64,
    /// How many unsettled messages are spent, which means that they arrived close to the delivery
    /// limit.
    spent: usize,
    /// Whether a message has arrived that is half way to being spent, which suggests a restart
    /// loop.
    is_looping: bool,
    /// Extra memory for later messages, which are needed as probes when large failing messages fill
    /// the limit.
    probe_bytes: Option<usize>,
    replies: UnboundedReceiver<Reply>,
    share: Share,
    last_batch_at: Instant,
    /// When to stop waiting for failing sinks, once the subscription has ended.
    resubscribe_at: Option<Instant>,
    stopped_at: Option<Instant>,
    made_progress: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        wiring: Arc<Wiring>,
        Opened { link, kind, resizing, .. }: Opened,
        unpacker: Unpacker,
        window: &'a mut Window,
        position: Option<&'a Recorder>,
    ) -> Self {
        let (reply_sender, replies) = mpsc::unbounded_channel();
        window.start(kind, resizing, Instant::now());
        Self {
            max_deliveries: wiring.source.policy.max_deliveries(link.delivery_limit()),
            link: Ok(link),
            subscribed: Subscribed::Yes,
            ledger: Ledger::new(window.messages()),
            kind,
            resizing,
            moved_after: 0,
            window,
            position,
            intake: Intake::new(wiring.clone(), unpacker),
            dispatcher: Dispatcher::new(wiring.clone(), &reply_sender).with_positions(position),
            copier: Copier::new(wiring.clone(), kind),
            spent: 0,
            is_looping: false,
            probe_bytes: None,
            replies,
            share: Share::new(wiring.stats.clone()),
            last_batch_at: Instant::now(),
            resubscribe_at: None,
            stopped_at: None,
            made_progress: false,
            wiring,
        }
    }

    /// Runs until no more deliveries can arrive and the sinks have answered for every event. After
    /// a lost link, this delays the next subscription while a sink is failing, since each
    /// subscription counts against the messages' delivery limit.
    pub(super) async fn run(mut self) -> Result<Ending, Error> {
        let stop = self.wiring.stop_consuming.clone();
        let mut stop = pin!(stop.cancelled());
        let mut timer = pin!(sleep_until(Instant::now()));
        let mut arrivals = Vec::new();
        loop {
            let now = Instant::now();
            self.advance(now);
            if self.is_over(now) {
                return self.finish().await;
            }
            let (wants_deliveries, is_starved) = (self.wants_deliveries(now), self.is_starved());
            let deadline = self.deadline(now);
            if let Some(deadline) = deadline.filter(|deadline| *deadline != timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            select! {
                biased;
                () = &mut stop, if self.stopped_at.is_none() => self.stop(),
                Some(reply) = self.replies.recv() => self.handle_replies(reply),
                tags = self.copier.copied() => self.handle_copied(&tags),
                progress = self.intake.progress() => {
                    let (ledger, dispatcher) = (&mut self.ledger, &mut self.dispatcher);
                    self.intake.handle_progress(progress, ledger, dispatcher, Instant::now());
                }
                () = &mut timer, if deadline.is_some() => {}
                received = receive(&mut self.link, wants_deliveries, &mut arrivals) => {
                    self.handle_arrivals(&mut arrivals, received);
                }
            }
            if is_starved {
                let later = Instant::now();
                self.intake.age(later - now);
            }
        }
    }

    /// Does all that is possible without waiting.
    fn advance(&mut self, now: Instant) {
        if self.has_stopped_for(STOP_GRACE, now) {
            self.dispatcher.stop_retrying();
        }
        if self.resubscribe_at.is_some_and(|at| at <= now) {
            self.dispatcher.drop_failing();
        }
        let stuck_for = self.dispatcher.take_stuck_for();
        self.make_room_for_probes(stuck_for.is_some());
        loop {
            self.dispatcher.poll(&self.ledger, now, self.needs_receipts());
            if self.dispatcher.is_broken() {
                self.wiring.abort();
            }
            if !self.takes_backlog(now) {
                self.intake.discard_backlog(&mut self.ledger);
            }
            match self.link {
                Ok(_) => self.copier.poll(&mut self.ledger, now),
                Err(_) => self.copier.abandon(&mut self.ledger),
            }
            if !self.has_room() {
                break;
            }
            if self.probe_bytes.is_none() {
                self.intake.end_turn();
            }
            // Decoding waits until spent messages are in the quarantine, since another message
            // might crash the process first.
            if !self.intake.is_ready() || self.spent > 0 && self.copier.is_busy() {
                break;
            }
            self.intake.take_batch(&mut self.ledger, &mut self.dispatcher, now);
            self.last_batch_at = now;
        }
        self.resize(stuck_for, now);
        self.settle(now);
        self.report();
    }

    fn settle(&mut self, now: Instant) {
        if self.holds_until().is_some() {
            return;
        }
        let unsettled = self.ledger.unsettled();
        self.ledger
            .poll(now, |settlement| self.link.iter_mut().for_each(|link| link.settle(settlement)));
        let settled = unsettled - self.ledger.unsettled();
        self.made_progress |= settled > 0;
        // Spent messages reach no sink, so they are no reason to raise the prefetch.
        let spent = settled.min(self.spent);
        self.spent -= spent;
        self.window.note_settled(settled - spent);
    }

    fn handle_copied(&mut self, tags: &[u64]) {
        let now = Instant::now();
        tags.iter().for_each(|&tag| self.ledger.quarantined(tag, Fate::Accept, now));
    }

    fn handle_replies(&mut self, first: Reply) {
        let now = Instant::now();
        self.dispatcher.handle_reply(first, &mut self.ledger, now);
        while let Ok(reply) = self.replies.try_recv() {
            self.dispatcher.handle_reply(reply, &mut self.ledger, now);
        }
    }

    fn handle_arrivals(
        &mut self,
        arrivals: &mut Vec<Delivery>,
        received: Result<Subscribed, BrokerError>,
    ) {
        let stats = &self.wiring.stats;
        stats.note_messages(arrivals.len());
        stats.bytes.add(arrivals.iter().map(|delivery| delivery.body.bytes().len()).sum());
        stats
            .redeliveries
            .add(arrivals.iter().filter(|delivery| delivery.metadata.redelivered).count());
        arrivals.drain(..).for_each(|delivery| self.admit(delivery));
        match received {
            Ok(subscribed) => self.subscribed = subscribed,
            Err(error) => {
                self.wiring.stats.note_error(&error);
                if let Some(sink) = self.dispatcher.awaited_sink() {
                    tracing::warn!(
                        "the connection is lost, and is made again once sink `{sink}` has answered: {error}"
                    );
                }
                self.intake.discard_backlog(&mut self.ledger);
                (self.link, self.subscribed) = (Err(error), Subscribed::No);
            }
        }
        if self.subscribed == Subscribed::No && !self.is_window_full() {
            self.resubscribe_at.get_or_insert_with(|| Instant::now() + RESUBSCRIBE_AFTER);
        }
    }

    /// Takes in a delivery. One that is close to the delivery limit may be what keeps crashing the
    /// process, so it goes to the quarantine undecoded, before the broker drops it.
    fn admit(&mut self, delivery: Delivery) {
        let (tag, size) = (delivery.tag, delivery.size);
        self.window.observe(size);
        let earlier = if self.kind == QueueKind::Other { delivery.earlier_deliveries() } else { 0 };
        self.is_looping |= earlier > self.max_deliveries / 2;
        if earlier < self.max_deliveries {
            self.intake.push(&delivery);
            return self.ledger.open(delivery);
        }
        let cause = format!(
            "it was delivered {earlier} times and never confirmed, so the broker might soon drop it"
        );
        self.spent += 1;
        self.ledger.open(delivery);
        self.ledger.add_bytes(tag, size);
        self.ledger.set_fate(tag, Fate::Quarantine(Blame::new(&cause, None).into()));
        self.ledger.release(tag, 1, Instant::now());
    }

    fn make_room_for_probes(&mut self, is_stuck: bool) {
        let over = self.ledger.bytes().checked_sub(self.wiring.max_bytes() / 2);
        self.probe_bytes = over.and_then(|over| {
            self.probe_bytes.or(is_stuck.then(|| over + self.wiring.max_bytes() / 8))
        });
    }

    fn resize(&mut self, stuck_for: Option<Duration>, now: Instant) {
        let load = Load {
            is_full: self.is_window_full(),
            is_decided: self.ledger.undecided() <= self.intake.held(),
            sinks_are_waiting: self.intake.backlog() == 0 && self.dispatcher.sinks_are_waiting(),
            unsettled: self.ledger.unsettled(),
            // In a restart loop, a larger prefetch would only bring more messages close to their
            // delivery limit.
            stuck_for: stuck_for.filter(|time| !self.is_looping || *time >= LONG_STUCK),
        };
        if self.is_consuming()
            && let Some(window) = self.window.poll(load, now)
            && let Ok(link) = &mut self.link
        {
            tracing::debug!(window, "the prefetch changes");
            link.set_prefetch(window.saturating_add(self.intake.hold_budget()));
            if self.resizing != Resizing::Freely {
                self.moved_after = self.ledger.last_tag().unwrap_or(self.moved_after);
            }
            self.ledger.set_window(window);
        }
    }

    fn stop(&mut self) {
        if let (Ok(link), Subscribed::Yes) = (&mut self.link, self.subscribed) {
            link.unsubscribe();
        }
        self.stopped_at = Some(Instant::now());
    }

    async fn finish(mut self) -> Result<Ending, Error> {
        self.ledger
            .flush(|settlement| self.link.iter_mut().for_each(|link| link.settle(settlement)));
        self.report();
        let left = self.ledger.unsettled();
        let is_kept = self.link.as_ref().is_ok_and(|link| link.keeps_unsettled())
            && !self.wiring.source.connector.subscription.topology.is_auto_delete();
        let lost = match self.link {
            Ok(link) => link.close().await.err(),
            Err(error) => Some(error),
        };
        if let Some(refusal) = self.dispatcher.take_refusal() {
            return Err(refusal);
        }
        if let Some(name) = self.dispatcher.awaited_sink() {
            let error = format!("it had not answered {STOP_TIMEOUT:?} after the stop").into();
            return Err(Error::Sink { name: name.into(), error });
        }
        if self.stopped_at.is_none() {
            let error = lost
                .unwrap_or_else(|| BrokerError::unavailable("the broker cancelled the consumer"));
            return Ok(Ending::Lost { error, made_progress: self.made_progress });
        }
        match &lost {
            Some(error) => tracing::warn!("the last messages may be delivered again: {error}"),
            None if left == 0 || self.wiring.is_replay => {}
            None if is_kept => tracing::info!("{left} unconfirmed messages stay with the broker"),
            None => {
                tracing::warn!("{left} messages are unconfirmed, and the broker does not keep them")
            }
        }
        Ok(Ending::Stopped { left_messages: left > 0 || lost.is_some() })
    }

    fn report(&mut self) {
        self.share.set(self.is_consuming(), self.ledger.unsettled(), self.bytes());
        if let Some((position, offset)) = self.position.zip(self.ledger.resume_offset()) {
            position.record(offset);
        }
    }

    fn is_consuming(&self) -> bool {
        self.subscribed == Subscribed::Yes && self.stopped_at.is_none()
    }

    fn has_stopped_for(&self, time: Duration, now: Instant) -> bool {
        self.stopped_at.is_some_and(|stopped_at| stopped_at + time <= now)
    }

    /// Whether to decode the backlog. This goes on during a stop, since requeued messages would
    /// come closer to their delivery limit.
    fn takes_backlog(&self, now: Instant) -> bool {
        !self.dispatcher.is_broken() && !self.has_stopped_for(STOP_GRACE, now)
    }

    fn is_over(&self, now: Instant) -> bool {
        let is_drained = self.subscribed == Subscribed::No && self.intake.backlog() == 0;
        let takes_no_more = is_drained || self.has_stopped_for(STOP_GRACE, now);
        takes_no_more && self.dispatcher.awaited_sink().is_none() && !self.copier.is_busy()
            || self.has_stopped_for(STOP_TIMEOUT, now)
    }

    fn bytes(&self) -> usize {
        self.intake.backlog_bytes() + self.ledger.bytes()
    }

    /// Whether there is memory to decode more. Events may always use half of the limit, so that a
    /// full backlog cannot block decoding.
    fn has_room(&self) -> bool {
        self.dispatcher.has_room()
            && self.ledger.bytes() < self.wiring.max_bytes() / 2 + self.probe_bytes.unwrap_or(0)
    }

    fn wants_deliveries(&self, now: Instant) -> bool {
        let is_stalled = self.last_batch_at + READ_AHEAD_AFTER <= now;
        self.bytes() < self.wiring.max_bytes() + self.probe_bytes.unwrap_or(0)
            && (self.intake.backlog_bytes() < BATCH_BYTES || is_stalled)
    }

    /// Whether the sinks must flush now, because the prefetch limit is near or the session is
    /// ending.
    fn needs_receipts(&self) -> bool {
        let half_window =
            usize::from(self.window.messages()).div_ceil(2).min(MAX_UNFLUSHED_MESSAGES);
        self.ledger.undecided() >= self.intake.backlog() + self.intake.held() + half_window
            || self.ledger.bytes() >= self.wiring.max_bytes() / 4
            || self.window.holds_until().is_some()
            || !self.is_consuming()
    }

    /// Whether the session waits only because the broker has nothing to send.
    fn is_starved(&self) -> bool {
        self.is_consuming()
            && self.intake.backlog() == 0
            && self.has_room()
            && !self.is_window_full()
    }

    fn is_window_full(&self) -> bool {
        let prefetch = self.window.messages().saturating_add(self.intake.hold_budget());
        self.ledger.unsettled_after(self.moved_after) >= prefetch.into()
    }

    /// The time until which acknowledgements are held back for a change of the prefetch.
    fn holds_until(&self) -> Option<Instant> {
        self.window.holds_until().filter(|_| self.is_consuming())
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let expiry = self.intake.time_to_expiry().filter(|_| self.is_starved());
        let read_ahead = (self.intake.backlog() > 0).then(|| self.last_batch_at + READ_AHEAD_AFTER);
        let stop_steps =
            self.stopped_at.into_iter().flat_map(|at| [at + STOP_GRACE, at + STOP_TIMEOUT]);
        let steps = stop_steps.chain(read_ahead).filter(|step| *step > now);
        let work = [
            self.holds_until().or(self.ledger.deadline()),
            self.dispatcher.deadline(now),
            expiry.and_then(|wait| now.checked_add(wait)),
        ];
        work.into_iter().flatten().chain(steps).min()
    }
}

async fn receive(
    link: &mut Result<Box<dyn Link>, BrokerError>,
    wants_deliveries: bool,
    arrivals: &mut Vec<Delivery>,
) -> Result<Subscribed, BrokerError> {
    match link {
        Ok(link) => link.receive(wants_deliveries.then_some(arrivals)).await,
        Err(_) => pending().await,
    }
}

#[cfg(test)]
mod tests;
