//! Routes events into lanes, and acts on the sinks' answers. It has no I/O and is told the time.

use std::sync::Arc;

use amqp_source_codecs::event::Event;
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{
    Wiring,
    lane::Lane,
    ledger::Ledger,
    routing::{Output, Taken},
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
    next_rank: u64,
    retries: bool,
    /// Whether some event was given up on, so that its message goes back to the broker.
    has_abandoned: bool,
    refusal: Option<Error>,
}

impl Dispatcher {
    pub(super) fn new(wiring: Arc<Wiring>, replies: &UnboundedSender<Reply>) -> Self {
        let lanes = wiring.sinks.iter().enumerate();
        let lanes =
            lanes.map(|(index, sink)| Lane::new(sink.clone(), index, replies.clone())).collect();
        Self { wiring, lanes, next_rank: 0, retries: true, has_abandoned: false, refusal: None }
    }

    /// Queues each event for the sinks that take it. `tags` has the delivery of each.
    pub(super) fn dispatch(
        &mut self,
        events: Vec<Event>,
        tags: Vec<u64>,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        if events.len() > MAX_BATCH_EVENTS {
            let mut events = events.into_iter();
            for tags in tags.chunks(MAX_BATCH_EVENTS) {
                self.dispatch(events.by_ref().take(tags.len()).collect(), tags.into(), ledger, now);
            }
            return;
        }
        let all = self.parcel(events, tags, now);
        if all.events.is_empty() {
            return;
        }
        for (lane, taken) in self.wiring.router.route(&all.events).into_iter().enumerate() {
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
            Reply::Answer(parcel, verdict) => (parcel, verdict),
        };
        let (lane, stats) = (&mut self.lanes[parcel.lane], &self.wiring.stats);
        lane.handle_answer(&parcel);
        match verdict {
            Verdict::Stored => {
                lane.handle_success();
                tracing::debug!(sink = &*lane.sink.name, events = parcel.events.len(), "confirmed");
                stats.time_to_confirm.record(now - parcel.made_at);
                if lane.sink.acknowledges {
                    parcel.deliveries().for_each(|(tag, events)| ledger.release(tag, events, now));
                }
            }
            Verdict::Retry { reason, .. } | Verdict::Refused { reason }
                if !lane.sink.acknowledges =>
            {
                let events = parcel.events.len();
                tracing::warn!(
                    sink = &*lane.sink.name,
                    events,
                    "events are lost, since acknowledgements are off: {reason}"
                );
            }
            Verdict::Retry { .. } if lane.sink.has_failed() => self.has_abandoned = true,
            Verdict::Retry { reason, at_least } => {
                let wait = lane.pause(now, at_least);
                tracing::warn!(
                    sink = &*lane.sink.name,
                    "paused, and trying again in {wait:.1?}: {reason}"
                );
                stats.retries.add(1);
                lane.push(parcel);
            }
            Verdict::Refused { .. } if parcel.events.len() > 1 => {
                let indices: Vec<_> = (0..parcel.events.len()).collect();
                indices
                    .chunks(indices.len().div_ceil(2))
                    .for_each(|half| lane.push(parcel.select(half)));
            }
            Verdict::Refused { reason } => self.handle_refused_event(&parcel, reason, ledger, now),
        }
    }

    /// Lets each lane give its sink the next command.
    pub(super) fn poll(&mut self, now: Instant, is_urgent: bool) {
        for lane in &mut self.lanes {
            if lane.sink.has_failed() || !self.retries && lane.is_paused() {
                self.has_abandoned |= lane.abandon_waiting();
            }
            lane.poll(now, is_urgent);
        }
    }

    /// From now on, events that a sink fails are left to the broker.
    pub(super) fn stop_retrying(&mut self) {
        self.retries = false;
    }

    pub(super) fn has_room(&self) -> bool {
        self.lanes.iter().all(Lane::has_room)
    }

    /// Whether taking more messages would only make duplicates, since the run is failing.
    pub(super) fn is_broken(&self) -> bool {
        self.has_abandoned || self.lanes.iter().any(|lane| lane.sink.has_failed())
    }

    /// A sink that owes answers, if there is one.
    pub(super) fn awaited_sink(&self) -> Option<&str> {
        self.lanes.iter().find(|lane| !lane.is_idle()).map(|lane| &*lane.sink.name)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.lanes.iter().filter_map(Lane::deadline).min()
    }

    /// The refusal that ends the run, if there was one.
    pub(super) fn take_refusal(&mut self) -> Option<Error> {
        self.refusal.take()
    }

    fn handle_refused_event(
        &mut self,
        parcel: &Parcel,
        reason: String,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        let wiring = self.wiring.clone();
        let (mut event, tag, sink) =
            (parcel.events[0].clone(), parcel.tags[0], &*wiring.sinks[parcel.lane].name);
        let offset = event.metadata().offset;
        wiring.stats.refused.add(1);
        tracing::warn!(sink, offset, "an event was refused: {reason}");

        // What a sink of refused events refuses in turn has nowhere else to go.
        let is_first_refusal = event.refusal().is_none();
        let takers = (0..self.lanes.len())
            .filter(|&lane| is_first_refusal && wiring.router.takes(lane, Output::Refused));
        let takers: Vec<_> = takers.collect();
        if takers.is_empty() && wiring.source.policy.on_refused == OnRefused::Stop {
            let name = wiring.source.name.clone();
            self.refusal.get_or_insert(Error::Refused { name, sink: sink.into(), offset, reason });
            self.has_abandoned = true;
            return;
        }
        if takers.is_empty() {
            ledger.reject(tag);
        }
        event.set_refusal(format!("sink `{sink}`: {reason}").into());
        let refused = self.parcel(vec![event], vec![tag], now);
        takers
            .into_iter()
            .for_each(|lane| self.enqueue(Parcel { lane, ..refused.clone() }, ledger));
        ledger.release(tag, 1, now);
    }

    fn parcel(&mut self, events: Vec<Event>, tags: Vec<u64>, now: Instant) -> Parcel {
        let rank = self.next_rank;
        self.next_rank += events.len() as u64;
        Parcel { events: events.into(), tags, lane: 0, rank, made_at: now }
    }

    fn enqueue(&mut self, parcel: Parcel, ledger: &mut Ledger) {
        let lane = &mut self.lanes[parcel.lane];
        if lane.sink.acknowledges {
            parcel.deliveries().for_each(|(tag, events)| ledger.retain(tag, events));
        }
        lane.push(parcel);
    }
}
