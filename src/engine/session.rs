//! The life of one connection: deliveries in, batches out, verdicts back, settlements to the broker.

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
    ledger::Ledger,
    position::Recorder,
    stats::Share,
    window::Window,
};
use crate::{
    BrokerError, Error,
    broker::link::{Delivery, Link, Subscribed},
    process::Unpacker,
    sink::Reply,
};

/// After a stop, for this long the backlog is still worked off and failed batches are tried again.
pub(super) const STOP_GRACE: Duration = Duration::from_secs(5);

/// After a stop, a sink that has not answered in this time has failed.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// While the sinks keep up, deliveries wait in the socket, which costs nothing. Once they have
/// taken nothing for this long, we read ahead, since a broker drops a peer that does not read.
const READ_AHEAD_AFTER: Duration = Duration::from_millis(500);

/// Quorum queues cap the window at 2000 whatever is asked, so half is never more than this.
const MAX_UNFLUSHED_MESSAGES: usize = 1000;

/// How a session ended, if not in failure.
#[derive(Debug)]
pub(super) enum Ending {
    Stopped { left_messages: bool },
    Lost { error: BrokerError, made_progress: bool },
}

/// The ledger and the channel for receipts live and die with the link, so a late receipt can
/// never settle a tag of a newer connection.
pub(super) struct Session<'a> {
    wiring: Arc<Wiring>,
    /// The cause, once the link is lost.
    link: Result<Box<dyn Link>, BrokerError>,
    subscribed: Subscribed,
    window: &'a mut Window,
    /// The window that the link really has, since not every link can follow `window`.
    link_window: u16,
    position: Option<&'a Recorder>,
    intake: Intake,
    ledger: Ledger,
    dispatcher: Dispatcher,
    replies: UnboundedReceiver<Reply>,
    share: Share,
    last_batch_at: Instant,
    stopped_at: Option<Instant>,
    made_progress: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        wiring: Arc<Wiring>,
        link: Box<dyn Link>,
        unpacker: Unpacker,
        window: &'a mut Window,
        position: Option<&'a Recorder>,
    ) -> Self {
        let (reply_sender, replies) = mpsc::unbounded_channel();
        Self {
            link: Ok(link),
            subscribed: Subscribed::Yes,
            ledger: Ledger::new(window.messages()),
            link_window: window.messages(),
            window,
            position,
            intake: Intake::new(wiring.clone(), unpacker),
            dispatcher: Dispatcher::new(wiring.clone(), &reply_sender),
            replies,
            share: Share::new(wiring.stats.clone()),
            last_batch_at: Instant::now(),
            stopped_at: None,
            made_progress: false,
            wiring,
        }
    }

    /// Runs until no more can arrive and the sinks owe nothing. So after a lost link, there is no
    /// new subscription while a sink is failing: each would use up one of a message's deliveries.
    pub(super) async fn run(mut self) -> Result<Ending, Error> {
        let stop = self.wiring.stop.clone();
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
                () = &mut timer, if deadline.is_some() => {}
                received = receive(&mut self.link, wants_deliveries, &mut arrivals) => {
                    self.handle_arrivals(&mut arrivals, received);
                }
            }
            if is_starved {
                let later = Instant::now();
                self.intake.age(later - now, &mut self.ledger, &mut self.dispatcher, later);
            }
        }
    }

    /// Does all that is possible without waiting.
    fn advance(&mut self, now: Instant) {
        if self.has_stopped_for(STOP_GRACE, now) {
            self.dispatcher.stop_retrying();
        }
        loop {
            self.dispatcher.poll(now, self.needs_receipts());
            if self.dispatcher.is_broken() {
                self.wiring.stop.cancel();
            }
            if self.intake.backlog() == 0 || !self.takes_backlog(now) || !self.has_room() {
                break;
            }
            self.intake.take_batch(&mut self.ledger, &mut self.dispatcher, now);
            self.last_batch_at = now;
        }
        let unsettled = self.ledger.unsettled();
        self.ledger
            .poll(now, |settlement| self.link.iter_mut().for_each(|link| link.settle(settlement)));
        self.made_progress |= self.ledger.unsettled() < unsettled;
        self.report();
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
        stats.messages.add(arrivals.len());
        stats.bytes.add(arrivals.iter().map(|delivery| delivery.body.bytes().len()).sum());
        stats
            .redeliveries
            .add(arrivals.iter().filter(|delivery| delivery.metadata.redelivered).count());
        let mut resized = false;
        for delivery in arrivals.drain(..) {
            resized |= self.window.observe(delivery.size);
            self.intake.push(delivery);
        }
        match received {
            Ok(subscribed) => self.subscribed = subscribed,
            Err(error) => {
                if let Some(sink) = self.dispatcher.awaited_sink() {
                    tracing::warn!(
                        "the connection is lost, and is made again once sink `{sink}` has answered: {error}"
                    );
                }
                self.intake.discard_backlog();
                (self.link, self.subscribed) = (Err(error), Subscribed::No);
            }
        }
        if resized && self.is_consuming() {
            self.resize();
        }
    }

    fn resize(&mut self) {
        let window = self.window.messages();
        let prefetch = window.saturating_add(self.intake.hold_budget());
        if self.link.as_mut().is_ok_and(|link| link.set_prefetch(prefetch)) {
            tracing::debug!(window, "the window follows the size of the messages");
            self.link_window = window;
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
        let left = self.ledger.unsettled() + self.intake.backlog();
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
            None if left > 0 => tracing::info!("{left} unconfirmed messages stay with the broker"),
            None => {}
        }
        Ok(Ending::Stopped { left_messages: left > 0 || lost.is_some() })
    }

    fn report(&mut self) {
        let messages = self.ledger.unsettled() + self.intake.backlog();
        self.share.set(self.is_consuming(), messages, self.bytes());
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

    /// A stop still works off what the broker has sent, so as not to use up those deliveries.
    fn takes_backlog(&self, now: Instant) -> bool {
        !self.dispatcher.is_broken() && !self.has_stopped_for(STOP_GRACE, now)
    }

    fn is_over(&self, now: Instant) -> bool {
        let is_drained = self.subscribed == Subscribed::No && self.intake.backlog() == 0;
        let takes_no_more = is_drained || self.stopped_at.is_some() && !self.takes_backlog(now);
        takes_no_more && self.dispatcher.awaited_sink().is_none()
            || self.has_stopped_for(STOP_TIMEOUT, now)
    }

    fn bytes(&self) -> usize {
        self.intake.backlog_bytes() + self.ledger.bytes()
    }

    /// Events may take half of the bytes, so that a full backlog never keeps them from being made.
    fn has_room(&self) -> bool {
        self.dispatcher.has_room() && self.ledger.bytes() < self.wiring.max_bytes() / 2
    }

    fn wants_deliveries(&self, now: Instant) -> bool {
        let is_stalled = self.last_batch_at + READ_AHEAD_AFTER <= now;
        self.bytes() < self.wiring.max_bytes()
            && (self.intake.backlog_bytes() < BATCH_BYTES || is_stalled)
    }

    /// Whether sinks must write out their buffers now, before the window is full or the end comes.
    fn needs_receipts(&self) -> bool {
        let half_window = usize::from(self.link_window).div_ceil(2).min(MAX_UNFLUSHED_MESSAGES);
        self.ledger.undecided() >= self.intake.held() + half_window
            || self.ledger.bytes() >= self.wiring.max_bytes() / 4
            || !self.is_consuming()
    }

    /// Whether we wait only because the broker has nothing to send.
    fn is_starved(&self) -> bool {
        let prefetch = self.link_window.saturating_add(self.intake.hold_budget());
        let has_credit = self.ledger.unsettled() < prefetch.into();
        self.is_consuming() && self.intake.backlog() == 0 && self.has_room() && has_credit
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let expiry = self.intake.time_to_expiry().filter(|_| self.is_starved());
        let read_ahead = (self.intake.backlog() > 0).then(|| self.last_batch_at + READ_AHEAD_AFTER);
        let stop_steps =
            self.stopped_at.into_iter().flat_map(|at| [at + STOP_GRACE, at + STOP_TIMEOUT]);
        let steps = stop_steps.chain(read_ahead).filter(|step| *step > now);
        let work = [
            self.ledger.deadline(),
            self.dispatcher.deadline(),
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
