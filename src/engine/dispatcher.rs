//! Routes events into lanes, and acts on the sinks' answers.

use std::{mem, sync::Arc, time::Duration};

use amqp_source_codecs::event::Event;
use tokio::{
    select,
    sync::{mpsc, watch},
    time::Instant,
};

use super::{
    Downstream, Wiring,
    lane::Lane,
    ledger::{Fate, Ledger},
    position::Recorder,
    quarantine::{Blame, Quarantine},
    routing::{Output, Taken, Transformed},
    schedule::Outcome,
    stats::Pause,
};
use crate::{
    Error,
    config::OnRefused,
    process::Message,
    sink::{FailureKind, Origin, Parcel, Reply, ReturnPath, Verdict},
};

/// The most events that a sink gets in one batch.
const MAX_BATCH_EVENTS: usize = 4096;

/// A sink that has given no answer for this long when a stop ends has failed.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Dispatcher {
    wiring: Arc<Wiring>,
    quarantine: Arc<dyn Quarantine>,
    downstream: Arc<Downstream>,
    reloads: watch::Receiver<Arc<Downstream>>,
    lanes: Vec<Lane>,
    replies: mpsc::UnboundedReceiver<Reply>,
    next_rank: u64,
    /// The last delivery of which a sink has stored something. A stop finishes those up to it.
    last_begun: u64,
    is_finishing: bool,
    /// Whether it waits for the sinks' answers, in order to switch to those of a reload.
    is_switching: bool,
    /// Whether failing events have needed later messages since the session last asked.
    is_stuck: bool,
    refusal: Option<Error>,
}

impl Dispatcher {
    /// With a `recorder`, each batch gets its stream position, if the host has a store for it.
    pub(super) fn new(
        wiring: Arc<Wiring>,
        quarantine: Arc<dyn Quarantine>,
        recorder: Option<&Recorder>,
    ) -> Self {
        let (mut reloads, (sender, replies)) =
            (wiring.downstream.subscribe(), mpsc::unbounded_channel());
        let downstream = reloads.borrow_and_update().clone();
        let recorder = recorder.filter(|_| wiring.source.positions.is_some());
        let lanes = downstream.sinks.iter().enumerate().map(|(index, (sink, stats))| {
            let mut lane = Lane::new(
                sink.clone(),
                stats.clone(),
                ReturnPath::new(sender.clone(), &wiring.source.name, index),
            );
            lane.marker =
                recorder.filter(|_| sink.acknowledges).and_then(|it| it.marker(&sink.name));
            lane
        });
        Self {
            lanes: lanes.collect(),
            wiring,
            quarantine,
            downstream,
            reloads,
            replies,
            next_rank: 0,
            last_begun: 0,
            is_finishing: false,
            is_switching: false,
            is_stuck: false,
            refusal: None,
        }
    }

    pub(super) fn downstream(&self) -> Arc<Downstream> {
        self.downstream.clone()
    }

    /// Called before the events of these messages are dispatched.
    pub(super) fn announce(&self, messages: &[Message], transformed: &Transformed) {
        let (quarantine, downstream) = (&self.quarantine, &self.downstream);
        quarantine.decoded(messages, downstream);
        for (step, (_, made)) in transformed.outputs.iter().enumerate() {
            for sink in downstream.sinks_of(step) {
                let missing = transformed.missing[step].iter().map(|(event, _)| *event);
                quarantine.expect(sink, &mut made.iter().copied().chain(missing), 1);
            }
        }
    }

    /// Queues each event for the sinks that take it. `step` is the transform that made the events,
    /// if any.
    pub(super) fn dispatch(
        &mut self,
        step: Option<usize>,
        events: Vec<Event>,
        origins: Vec<Origin>,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        if events.len() > MAX_BATCH_EVENTS {
            let mut events = events.into_iter();
            for origins in origins.chunks(MAX_BATCH_EVENTS) {
                let events = events.by_ref().take(origins.len()).collect();
                self.dispatch(step, events, origins.into(), ledger, now);
            }
        } else if !events.is_empty() {
            let all = self.parcel(events, origins, now);
            for (lane, taken) in self.downstream.router.route(step, &all.events).iter().enumerate()
            {
                let routed = match taken {
                    Taken::All => all.clone(),
                    Taken::Only(indices) if indices.is_empty() => continue,
                    Taken::Only(indices) => all.select(indices),
                };
                match self.quarantine.select(&self.lanes[lane].sink.name, &routed.origins) {
                    None => self.enqueue(lane, routed, ledger, now),
                    Some(indices) if indices.is_empty() => {}
                    Some(indices) => self.enqueue(lane, routed.select(&indices), ledger, now),
                }
            }
        }
    }

    /// Waits for the sinks' replies or a reload, and acts on them. It is safe to cancel.
    pub(super) async fn handle_news(&mut self, ledger: &mut Ledger) {
        select! {
            biased;
            Some(reply) = self.replies.recv() => {
                let now = Instant::now();
                self.handle_reply(reply, ledger, now);
                while let Ok(reply) = self.replies.try_recv() {
                    self.handle_reply(reply, ledger, now);
                }
            }
            _ = self.reloads.changed() => {
                self.is_switching = true;
                self.lanes.iter_mut().for_each(Lane::recall);
            }
        }
    }

    /// After a reload, once the old sinks have answered, moves the waiting events to the new sinks
    /// of the same names. Returns whether it did so.
    pub(super) fn switch_if_reloaded(&mut self, recorder: Option<&Recorder>, now: Instant) -> bool {
        if !self.is_switching || !self.lanes.iter().all(Lane::is_at_rest) {
            return false;
        }
        let old =
            mem::replace(self, Self::new(self.wiring.clone(), self.quarantine.clone(), recorder));
        (self.next_rank, self.last_begun) = (old.next_rank, old.last_begun);
        (self.is_finishing, self.refusal) = (old.is_finishing, old.refusal);
        for old in old.lanes {
            if let Some(lane) = self.lanes.iter_mut().find(|lane| lane.sink.name == old.sink.name) {
                lane.schedule = old.schedule;
                lane.schedule.take_all().into_iter().for_each(|parcel| lane.push(parcel, now));
            }
        }
        true
    }

    /// Lets each lane give its sink the next command.
    pub(super) fn poll(&mut self, ledger: &Ledger, is_urgent: bool, now: Instant) {
        for index in 0..self.lanes.len() {
            let last_tag = if self.is_switching { 0 } else { self.last_tag(&self.lanes[index]) };
            let lane = &mut self.lanes[index];
            if lane.sink.has_failed() && !self.is_switching {
                lane.schedule.take_all();
            }
            lane.poll(ledger, last_tag, is_urgent || self.is_switching, now);
        }
    }

    /// From now on, a message is offered only if a sink has stored a part of it, or of a later one.
    pub(super) fn finish_only_begun(&mut self) {
        self.is_finishing = true;
        self.lanes.iter_mut().for_each(Lane::recall);
    }

    /// Leaves to the broker what waits for a sink that fails, and has accepted nothing for `time`.
    pub(super) fn drop_failing(&mut self, time: Duration, now: Instant) {
        for Lane { schedule, accepted_at, .. } in &mut self.lanes {
            if schedule.is_paused() && accepted_at.is_none_or(|at| at + time <= now) {
                schedule.take_all();
            }
        }
    }

    /// Leaves to the broker what waits behind a doubtful failure.
    pub(super) fn drop_doubted(&mut self) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.schedule.is_in_doubt()) {
            lane.schedule.take_all();
        }
    }

    pub(super) fn drop_aside(&mut self) {
        self.lanes.iter_mut().for_each(|lane| drop(lane.schedule.take_aside()));
    }

    /// Whether to decode more. The events behind a doubtful failure are needed, to be sent ahead.
    pub(super) fn has_room(&self) -> bool {
        let has_room = |lane: &Lane| !lane.schedule.has_in_order() || lane.schedule.is_in_doubt();
        !self.is_switching && self.lanes.iter().all(has_room)
    }

    pub(super) fn sinks_are_starved(&self) -> bool {
        self.lanes.iter().all(Lane::is_starved)
    }

    /// Whether some sink's events may be at fault.
    pub(super) fn is_narrowing(&self) -> bool {
        self.lanes.iter().any(|lane| lane.schedule.is_in_doubt() || lane.schedule.has_aside())
    }

    /// Whether a sink has failed again, and has nothing else to go on with.
    pub(super) fn take_stuck(&mut self) -> bool {
        mem::take(&mut self.is_stuck)
    }

    /// Whether taking more messages would only make duplicates, since the run is failing.
    pub(super) fn is_broken(&self) -> bool {
        self.refusal.is_some()
            || !self.is_switching && self.lanes.iter().any(|lane| lane.sink.has_failed())
    }

    /// The name of a sink that still has events to answer for, if there is one.
    pub(super) fn awaited_sink(&self) -> Option<&str> {
        let lane = self.lanes.iter().find(|lane| !lane.is_done(self.last_tag(lane)));
        lane.map(|lane| &*lane.sink.name)
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.lanes.iter().filter_map(|lane| lane.deadline(now)).min()
    }

    /// Returns the error that ends the run, if there is one.
    pub(super) fn finish(&mut self, now: Instant) -> Result<(), Error> {
        self.refusal.take().map_or(Ok(()), Err)?;
        if let Some(lane) = self.lanes.iter().find(|lane| lane.silence(now) >= MAX_SILENCE) {
            let error = format!("it had not answered for {MAX_SILENCE:?} at the end of the stop");
            return Err(Error::Sink { name: lane.sink.name.to_string(), error: error.into() });
        }
        if let Some(sink) = self.awaited_sink() {
            tracing::warn!(sink, "the stop's time is up, so some events may be stored twice");
        }
        Ok(())
    }

    /// The last delivery whose events the lane may offer. No message waits for a sink with
    /// acknowledgements off, so nothing can be left to the broker there.
    fn last_tag(&self, lane: &Lane) -> u64 {
        if self.is_finishing && lane.sink.acknowledges { self.last_begun } else { u64::MAX }
    }

    fn handle_reply(&mut self, reply: Reply, ledger: &mut Ledger, now: Instant) {
        let (index, parcel, verdict) = match reply {
            Reply::Ready(index) => return self.lanes[index].handle_ready(),
            Reply::Answer(index, parcel, verdict) => (index, *parcel, verdict),
        };
        self.lanes[index].handle_answer(&parcel, &verdict, now);
        match verdict {
            Verdict::Stored => self.handle_stored(index, &parcel, ledger, now),
            Verdict::Untried => self.lanes[index].schedule.push(parcel, now),
            Verdict::Failed(kind, reason) => {
                if let Some(refused) = self.handle_failure(index, parcel, kind, &reason, now) {
                    self.handle_refused(index, &refused, reason, ledger, now);
                }
            }
        }
    }

    fn handle_stored(&mut self, index: usize, parcel: &Parcel, ledger: &mut Ledger, now: Instant) {
        let lane = &mut self.lanes[index];
        let (sink, events) = (&*lane.sink.name, parcel.events.len());
        lane.accepted_at = Some(now);
        lane.stats.events.add(events);
        self.wiring.stats.time_to_confirm.record(now - parcel.made_at);
        self.last_begun = self.last_begun.max(parcel.origins[events - 1].tag);
        self.quarantine.stored(parcel.refused_by.as_deref().unwrap_or(sink), &parcel.origins);
        tracing::debug!(sink, events, "confirmed");
        lane.schedule.accepted(parcel);
        lane.pause.take_if(|_| !lane.schedule.is_paused());
        if lane.sink.acknowledges {
            parcel.deliveries().for_each(|(tag, events)| ledger.release(tag, events, now));
        }
    }

    /// Returns the events that turn out to be at fault.
    fn handle_failure(
        &mut self,
        index: usize,
        parcel: Parcel,
        kind: FailureKind,
        reason: &str,
        now: Instant,
    ) -> Option<Parcel> {
        let (lane, stats) = (&mut self.lanes[index], &self.wiring.stats);
        let (sink, events, was_aside) = (&*lane.sink.name, parcel.events.len(), parcel.is_aside());
        if lane.sink.has_failed() {
            // The receipt was dropped with its sink. Only a reload's new sink gets the events again.
            lane.schedule.push(parcel, now);
            return None;
        }
        lane.stats.note_error(reason);
        if !lane.sink.acknowledges {
            tracing::warn!(
                sink,
                events,
                "events are lost, since acknowledgements are off: {reason}"
            );
            return None;
        }
        if matches!(kind, FailureKind::Unavailable(_) | FailureKind::Doubtful) {
            stats.retries.add(1);
            lane.stats.retries.add(1);
        } else {
            lane.pause = None;
        }
        let had_aside = was_aside || lane.schedule.has_aside();
        let outcome = lane.schedule.failed(parcel, kind, now);
        self.is_stuck |= matches!(outcome, Outcome::InDoubt(_))
            || was_aside && kind == FailureKind::Doubtful && lane.has_only_aside();
        match outcome {
            Outcome::Paused(wait) | Outcome::InDoubt(wait) => {
                lane.pause.get_or_insert_with(|| Pause::new(stats, Some(&lane.stats)));
                tracing::warn!(sink, "paused, and trying again in {wait:.1?}: {reason}");
            }
            Outcome::Narrowing if !had_aside && lane.schedule.has_aside() => {
                tracing::warn!(sink, events, "set aside, since the sink accepts others: {reason}");
            }
            Outcome::Narrowing => tracing::debug!(sink, events, "failed: {reason}"),
            Outcome::Refused(parcel) => return Some(parcel),
        }
        None
    }

    /// The sink will never store these events, so they go to `.refused` or follow `on_refused`.
    fn handle_refused(
        &mut self,
        index: usize,
        parcel: &Parcel,
        reason: String,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        let (wiring, downstream) = (self.wiring.clone(), self.downstream());
        let (sink, sink_stats) = &downstream.sinks[index];
        let (sink, offset) = (&*sink.name, parcel.events[0].metadata().offset);
        wiring.stats.refused.add(parcel.events.len());
        sink_stats.refused.add(parcel.events.len());
        tracing::warn!(sink, offset, events = parcel.events.len(), "refused: {reason}");

        let takes_refused = |lane: &usize| downstream.router.takes(*lane, Output::Refused);
        let takers = Vec::from_iter((0..self.lanes.len()).filter(takes_refused));
        let blame = Arc::new(Blame::new(&reason, Some(sink)));
        let (mut passed_on, mut origins) = (Vec::new(), Vec::new());
        for (event, &origin @ Origin { tag, .. }) in parcel.events.iter().zip(&*parcel.origins) {
            // If a sink that takes `.refused` also refuses the event, no other sink gets it.
            if !takers.is_empty() && event.refusal().is_none() {
                let mut event = event.clone();
                event.set_refusal(format!("sink `{sink}`: {reason}").into());
                passed_on.push(event);
                origins.push(origin);
                continue;
            }
            ledger.owe(origin, parcel.refused_by.as_deref().unwrap_or(sink), &downstream);
            match wiring.source.policy.on_refused {
                OnRefused::Quarantine => ledger.set_fate(tag, Fate::Quarantine(blame.clone())),
                OnRefused::Reject => ledger.set_fate(tag, wiring.rejection()),
                OnRefused::Stop => {
                    let (name, sink) = (wiring.source.name.clone(), sink.to_string());
                    self.refusal.get_or_insert(Error::Refused { name, sink, offset, reason });
                    return;
                }
            }
        }
        if !passed_on.is_empty() {
            self.quarantine.expect(sink, &mut origins.iter().copied(), takers.len());
            let refused =
                Parcel { refused_by: Some(sink.into()), ..self.parcel(passed_on, origins, now) };
            takers.into_iter().for_each(|lane| self.enqueue(lane, refused.clone(), ledger, now));
        }
        parcel.deliveries().for_each(|(tag, events)| ledger.release(tag, events, now));
    }

    fn parcel(&mut self, events: Vec<Event>, origins: Vec<Origin>, now: Instant) -> Parcel {
        let rank = self.next_rank;
        self.next_rank += events.len() as u64;
        Parcel::new(events, origins, rank, now)
    }

    fn enqueue(&mut self, lane: usize, parcel: Parcel, ledger: &mut Ledger, now: Instant) {
        if self.lanes[lane].sink.acknowledges {
            parcel.deliveries().for_each(|(tag, events)| ledger.retain(tag, events));
        }
        self.lanes[lane].push(parcel, now);
    }
}
