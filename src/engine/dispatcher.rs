//! Routes events into lanes, and acts on the sinks' answers. It has no I/O and reads no clock.

use std::{sync::Arc, time::Duration};

use amqp_source_codecs::event::Event;
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{
    Wiring,
    lane::Lane,
    ledger::{Fate, Ledger},
    position::Recorder,
    quarantine::Blame,
    routing::{Output, Taken},
    stats::Pause,
    triage::{Outcome, Triage},
};
use crate::{
    Error,
    config::OnRefused,
    sink::{Parcel, Reply, Verdict},
};

/// The most events that a sink gets in one batch.
const MAX_BATCH_EVENTS: usize = 4096;

#[derive(Debug)]
pub(super) struct Dispatcher {
    wiring: Arc<Wiring>,
    lanes: Vec<Lane>,
    /// For each lane, whether its sink's latest answer caused a pause.
    pauses: Vec<Option<Pause>>,
    next_rank: u64,
    retries: bool,
    /// Whether some event was given up on, so that its message goes back to the broker.
    has_abandoned: bool,
    /// The age of a suspect batch, if a sink has failed it again since the session last asked.
    stuck_for: Option<Duration>,
    refusal: Option<Error>,
}

impl Dispatcher {
    pub(super) fn new(wiring: Arc<Wiring>, replies: &UnboundedSender<Reply>) -> Self {
        let keeps_refused = wiring.source.policy.on_refused == OnRefused::Quarantine;
        let lane = |(index, sink)| {
            Lane::new(Clone::clone(sink), Triage::new(keeps_refused), index, replies.clone())
        };
        Self {
            lanes: wiring.sinks.iter().enumerate().map(lane).collect(),
            pauses: wiring.sinks.iter().map(|_| None).collect(),
            wiring,
            next_rank: 0,
            retries: true,
            has_abandoned: false,
            stuck_for: None,
            refusal: None,
        }
    }

    /// Gives each batch its stream position, if the host has a store from which it could be loaded.
    pub(super) fn with_positions(mut self, recorder: Option<&Recorder>) -> Self {
        let recorder = recorder.filter(|_| self.wiring.source.positions.is_some());
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.marker =
                recorder.filter(|_| lane.sink.acknowledges).and_then(|it| it.marker(index));
        }
        self
    }

    /// Queues each event for the sinks that take it. `tags` has each event's delivery tag, and
    /// `step` is the transform that made the events, if any.
    pub(super) fn dispatch(
        &mut self,
        step: Option<usize>,
        events: Vec<Event>,
        tags: Vec<u64>,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        if events.len() > MAX_BATCH_EVENTS {
            let mut events = events.into_iter();
            for tags in tags.chunks(MAX_BATCH_EVENTS) {
                self.dispatch(
                    step,
                    events.by_ref().take(tags.len()).collect(),
                    tags.into(),
                    ledger,
                    now,
                );
            }
            return;
        }
        if events.is_empty() {
            return;
        }
        let all = self.parcel(events, tags, now);
        for (lane, taken) in self.wiring.router.route(step, &all.events).into_iter().enumerate() {
            match taken {
                Taken::All => self.enqueue(Parcel { lane, ..all.clone() }, ledger),
                Taken::Only(indices) if indices.is_empty() => {}
                Taken::Only(indices) => {
                    self.enqueue(Parcel { lane, ..all.select(&indices) }, ledger)
                }
            }
        }
    }

    pub(super) fn handle_reply(&mut self, reply: Reply, ledger: &mut Ledger, now: Instant) {
        let (parcel, verdict) = match reply {
            Reply::Ready(lane) => return self.lanes[lane].handle_ready(),
            Reply::Answer(parcel, verdict) => (*parcel, verdict),
        };
        let (lane, stats) = (&mut self.lanes[parcel.lane], &self.wiring.stats);
        lane.handle_answer(&parcel, &verdict);
        let (sink, events) = (&*lane.sink.name, parcel.events.len());
        let (sink_stats, pause) =
            (&self.wiring.sink_stats[parcel.lane], &mut self.pauses[parcel.lane]);
        if !matches!(verdict, Verdict::Retry { .. } | Verdict::Untried) {
            *pause = None;
        }
        match verdict {
            Verdict::Stored => {
                sink_stats.events.add(events);
                if lane.triage.accepted(&parcel, now) {
                    tracing::warn!(
                        sink,
                        "the sink accepts other events, so those that it fails are being picked out"
                    );
                }
                tracing::debug!(sink, events, "confirmed");
                stats.time_to_confirm.record(now - parcel.made_at);
                if lane.sink.acknowledges {
                    parcel.deliveries().for_each(|(tag, events)| ledger.release(tag, events, now));
                }
            }
            Verdict::Untried => lane.triage.push(parcel),
            Verdict::Retry { reason, .. }
            | Verdict::Refused { reason }
            | Verdict::AllRefused { reason }
                if !lane.sink.acknowledges =>
            {
                sink_stats.note_error(&reason);
                tracing::warn!(
                    sink,
                    events,
                    "events are lost, since acknowledgements are off: {reason}"
                );
            }
            Verdict::Retry { .. } if lane.sink.has_failed() => self.has_abandoned = true,
            Verdict::Retry { reason, at_least } => {
                stats.retries.add(1);
                sink_stats.retries.add(1);
                sink_stats.note_error(&reason);
                let (was_probe, age) = (parcel.history.is_probe, now - parcel.made_at);
                let outcome = lane.triage.failed(parcel, at_least, now);
                *pause =
                    matches!(outcome, Outcome::Paused(_)).then(|| Pause::new(stats, sink_stats));
                match outcome {
                    Outcome::Paused(wait) if !was_probe => {
                        tracing::warn!(sink, "paused, and trying again in {wait:.1?}: {reason}");
                        self.stuck_for =
                            self.stuck_for.max(lane.triage.is_probing().then_some(age));
                    }
                    Outcome::Paused(_) | Outcome::Sifting => {
                        tracing::debug!(sink, events, "failed: {reason}")
                    }
                    Outcome::Blamed(parcel) => self.handle_refused(&parcel, reason, ledger, now),
                }
            }
            Verdict::Refused { reason } => {
                if let Some(parcel) = lane.triage.refused(parcel) {
                    self.handle_refused(&parcel, reason, ledger, now);
                }
            }
            Verdict::AllRefused { reason } => self.handle_refused(&parcel, reason, ledger, now),
        }
    }

    /// Lets each lane give its sink the next command.
    pub(super) fn poll(&mut self, ledger: &Ledger, now: Instant, is_urgent: bool) {
        for lane in &mut self.lanes {
            if lane.sink.has_failed() || !self.retries && lane.triage.is_failing() {
                self.has_abandoned |= lane.triage.abandon();
            }
            lane.poll(ledger, now, is_urgent);
        }
    }

    /// From now on, events that a sink fails are left to the broker.
    pub(super) fn stop_retrying(&mut self) {
        self.retries = false;
    }

    /// Forgets the events that wait for another try. The broker will deliver their messages again.
    pub(super) fn drop_failing(&mut self) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.triage.is_failing()) {
            lane.triage.abandon();
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.lanes.iter().all(|lane| lane.triage.has_room())
    }

    /// Whether every sink is ready for a batch, and no batch is queued.
    pub(super) fn sinks_are_waiting(&self) -> bool {
        self.lanes.iter().all(Lane::is_waiting)
    }

    /// Returns the age of a suspect batch, once each time that a sink fails it without having
    /// accepted a probe.
    pub(super) fn take_stuck_for(&mut self) -> Option<Duration> {
        self.stuck_for.take()
    }

    /// Whether taking more messages would only make duplicates, since the run is failing.
    pub(super) fn is_broken(&self) -> bool {
        self.has_abandoned || self.lanes.iter().any(|lane| lane.sink.has_failed())
    }

    /// The name of a sink that has unanswered receipts, if there is one.
    pub(super) fn awaited_sink(&self) -> Option<&str> {
        self.lanes.iter().find(|lane| !lane.is_idle()).map(|lane| &*lane.sink.name)
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.lanes.iter().filter_map(|lane| lane.deadline(now)).min()
    }

    /// The refusal that ends the run, if there was one.
    pub(super) fn take_refusal(&mut self) -> Option<Error> {
        self.refusal.take()
    }

    /// The sink will never store these events, so they go to `.refused` or follow `on_refused`.
    fn handle_refused(
        &mut self,
        parcel: &Parcel,
        reason: String,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        let wiring = self.wiring.clone();
        let (sink, offset) = (&wiring.sinks[parcel.lane].name, parcel.events[0].metadata().offset);
        wiring.stats.refused.add(parcel.events.len());
        wiring.sink_stats[parcel.lane].refused.add(parcel.events.len());
        wiring.sink_stats[parcel.lane].note_error(&reason);
        tracing::warn!(sink = &**sink, offset, events = parcel.events.len(), "refused: {reason}");

        let takers =
            (0..self.lanes.len()).filter(|&lane| wiring.router.takes(lane, Output::Refused));
        let takers: Vec<_> = takers.collect();
        let blame = Arc::new(Blame::new(&reason, Some(sink)));
        let (mut passed_on, mut tags) = (Vec::new(), Vec::new());
        for (event, &tag) in parcel.events.iter().zip(&parcel.tags) {
            // If a sink that takes `.refused` also refuses the event, no other sink gets it.
            if !takers.is_empty() && event.refusal().is_none() {
                let mut event = event.clone();
                event.set_refusal(format!("sink `{sink}`: {reason}").into());
                passed_on.push(event);
                tags.push(tag);
                continue;
            }
            match wiring.source.policy.on_refused {
                OnRefused::Quarantine => ledger.set_fate(tag, Fate::Quarantine(blame.clone())),
                OnRefused::Reject => ledger.set_fate(tag, wiring.rejection()),
                OnRefused::Stop => {
                    let (name, sink) = (wiring.source.name.clone(), sink.to_string());
                    self.refusal.get_or_insert(Error::Refused { name, sink, offset, reason });
                    self.has_abandoned = true;
                    return;
                }
            }
        }
        if !passed_on.is_empty() {
            let refused = self.parcel(passed_on, tags, now);
            takers
                .into_iter()
                .for_each(|lane| self.enqueue(Parcel { lane, ..refused.clone() }, ledger));
        }
        parcel.deliveries().for_each(|(tag, events)| ledger.release(tag, events, now));
    }

    fn parcel(&mut self, events: Vec<Event>, tags: Vec<u64>, now: Instant) -> Parcel {
        let rank = self.next_rank;
        self.next_rank += events.len() as u64;
        Parcel::new(events, tags, rank, now)
    }

    fn enqueue(&mut self, parcel: Parcel, ledger: &mut Ledger) {
        let lane = &mut self.lanes[parcel.lane];
        if lane.sink.acknowledges {
            parcel.deliveries().for_each(|(tag, events)| ledger.retain(tag, events));
        }
        match lane.sink.max_batch_events {
            max if parcel.events.len() <= max => lane.triage.push(parcel),
            max => parcel.parts_of_at_most(max).for_each(|part| lane.triage.push(part)),
        }
    }
}
