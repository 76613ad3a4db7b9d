//! Hands a decoded batch to the dispatcher, and decides on the events that reach no sink.

use amqp_source_codecs::event::{Event, Signal};
use tokio::time::Instant;

use crate::{
    config::OnUndecodable,
    engine::{
        Downstream, Wiring,
        dispatcher::Dispatcher,
        ledger::{Fate, Ledger},
        quarantine::Blame,
        routing::{Failure, Missing, Transformed},
    },
    process::Unpacked,
    sink::{EventId, Origin},
};

pub(super) struct Handover<'a> {
    pub wiring: &'a Wiring,
    pub downstream: &'a Downstream,
    pub ledger: &'a mut Ledger,
    pub dispatcher: &'a mut Dispatcher,
}

impl Handover<'_> {
    pub(super) fn run(mut self, batch: Unpacked, transformed: Transformed, now: Instant) {
        let Unpacked { mut events, messages } = batch;
        let mut origins = Vec::with_capacity(events.len());
        for message in &messages {
            let own = |index| Origin { tag: message.tag, id: EventId::decoded(index) };
            origins.extend((0..message.events as u32).map(own));
            self.ledger.note_decoded(message);
        }
        self.dispatcher.announce(&messages, &transformed);
        if events.iter().any(|event| event.decode_error().is_some()) {
            let goes_on = |(event, origin): &(Event, Origin)| self.goes_on(event, *origin);
            (events, origins) = events.into_iter().zip(origins).filter(goes_on).unzip();
        }
        for (signal, counter) in Signal::ALL.iter().zip(&self.wiring.stats.events) {
            counter.add(events.iter().filter(|event| event.signal() == *signal).count());
        }
        self.dispatcher.dispatch(None, events, origins, self.ledger, now);
        transformed.failures.iter().for_each(|failure| self.quarantine(failure));
        self.wiring.stats.dropped.add(transformed.dropped);
        for (step, missing) in transformed.missing.iter().enumerate() {
            for (event, _) in missing.iter().filter(|(_, why)| *why == Missing::Failed) {
                for sink in self.downstream.sinks_of(step) {
                    self.ledger.owe(*event, sink, self.downstream);
                }
            }
        }
        for (step, (events, origins)) in transformed.outputs.into_iter().enumerate() {
            self.dispatcher.dispatch(Some(step), events, origins, self.ledger, now);
        }
        messages.iter().for_each(|message| self.ledger.release(message.tag, 1, now));
    }

    /// Marks a message for the quarantine, since a transform has failed on some of its events.
    fn quarantine(&mut self, Failure { tag, offset, transform, events, error }: &Failure) {
        self.wiring.stats.transform_failures.add(*events);
        tracing::warn!(transform = &**transform, offset, events, "{error}");
        let blame = Blame::new(&format!("transform `{transform}`: {error}"), None);
        self.ledger.set_fate(*tag, Fate::Quarantine(blame.into()));
    }

    /// Applies `on_undecodable`, and returns whether the event goes on to the sinks.
    fn goes_on(&mut self, event: &Event, origin: Origin) -> bool {
        let Some(error) = event.decode_error() else { return true };
        let (policy, has_program) = (&self.wiring.source.policy, self.downstream.has_program);
        // The input is good and a replay may decode it, so it is neither passed on nor dropped.
        let fate =
            if error.is_passing() { OnUndecodable::Quarantine } else { policy.on_undecodable };
        let error = if has_program { error.without_input() } else { error.to_string() };
        self.wiring.stats.undecodable.add(1);
        tracing::warn!(offset = event.metadata().offset, "undecodable input: {error}");
        match fate {
            OnUndecodable::Auto if !has_program => return true,
            OnUndecodable::Emit => return true,
            OnUndecodable::Drop => {}
            OnUndecodable::Reject => self.ledger.set_fate(origin.tag, self.wiring.rejection()),
            OnUndecodable::Auto | OnUndecodable::Quarantine => {
                let blame = Blame::new(&format!("undecodable input: {error}"), None);
                self.ledger.set_fate(origin.tag, Fate::Quarantine(blame.into()));
                let all = Origin { id: EventId::all_of(origin.id.index), ..origin };
                for sink in self.downstream.sink_names() {
                    self.ledger.owe(all, sink, self.downstream);
                }
            }
        }
        false
    }
}
