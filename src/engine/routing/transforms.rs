//! Runs a message's events through the source's transforms. It is called off the connection's task.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use amqp_source_codecs::{
    decoding::{DecodeError, Events, MAX_DECODED_BYTES},
    event::Event,
    transform::Transform,
};

use super::{Output, Router, Taken};
use crate::{
    process::{Message, Stall},
    sink::{EventId, Origin},
};

/// A transform, with those of its inputs that carry one source's events.
#[derive(Clone)]
pub(crate) struct Step {
    pub name: Arc<str>,
    pub inputs: Vec<Output>,
    pub transform: Arc<dyn Transform>,
}

/// What the transforms made of a batch.
#[derive(Debug, Default)]
pub(crate) struct Transformed {
    /// For each step that a sink takes, its events and their origins.
    pub outputs: Vec<(Vec<Event>, Vec<Origin>)>,
    /// For each step, the events that would have come out of it but for a failure or a drop.
    pub missing: Vec<Vec<(Origin, Missing)>>,
    /// How many events were dropped on purpose.
    pub dropped: usize,
    pub failures: Vec<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Missing {
    Dropped,
    Failed,
}

/// The events of one message that one transform failed on.
#[derive(Debug)]
pub(crate) struct Failure {
    pub tag: u64,
    pub offset: u64,
    pub transform: Arc<str>,
    pub events: usize,
    /// The error for the first failed event, or for the limit that later stopped the whole message.
    pub error: DecodeError,
}

/// What one step made of one message.
#[derive(Default)]
struct Made {
    events: Vec<Event>,
    ids: Vec<EventId>,
    bytes: usize,
    /// For each input that it made nothing of, the id that a single event would have had.
    missing: Vec<(EventId, Missing)>,
    error: Option<DecodeError>,
}

impl Router {
    pub(crate) fn has_transforms(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Runs one message's `events` through the transforms, adds the results to `out`, and counts
    /// their memory against the message. The transforms share `limit`, or without it the usual
    /// limit for a message.
    pub(crate) fn transform(
        &self,
        message: &mut Message,
        events: &[Event],
        takes_undecodable: bool,
        limit: Option<usize>,
        out: &mut Transformed,
    ) -> Result<(), Stall> {
        let Some(metadata) = events.first().map(Event::metadata) else {
            return Ok(());
        };
        let taken = self.share_out(events, self.steps.iter().map(|step| &step.inputs[..]));
        let (mut made, mut room) = (Vec::<Made>::new(), limit.unwrap_or(MAX_DECODED_BYTES));
        for (step, taken) in self.steps.iter().zip(taken) {
            let input = |index: usize| (&events[index], EventId::decoded(index as u32));
            let mut inputs: Vec<_> = match taken {
                Taken::All => (0..events.len()).map(input).collect(),
                Taken::Only(indices) => indices.into_iter().map(input).collect(),
            };
            let is_withheld = |event: &Event| !takes_undecodable && event.decode_error().is_some();
            inputs.retain(|(event, _)| !is_withheld(event));
            for Made { events, ids, .. } in step.earlier_steps().map(|index| &made[index]) {
                inputs.extend(events.iter().zip(ids.iter().copied()));
            }
            let mut result = step.run(&inputs, message.bytes, room);
            let stopped = result.missing.iter().map(|(id, _)| &events[id.index as usize]);
            let withheld = events.iter().filter(|event| is_withheld(event));
            Event::hide_dropped(&mut result.events, stopped.chain(withheld));
            if limit.is_some() && matches!(result.error, Some(DecodeError::TooLarge { .. })) {
                return Err(Stall::OverLimit);
            }
            room = room.saturating_sub(result.bytes);
            made.push(result);
        }

        self.collect(message, metadata.offset, made, out);
        Ok(())
    }

    /// Adds what the steps made of one message to `out`.
    fn collect(&self, message: &mut Message, offset: u64, made: Vec<Made>, out: &mut Transformed) {
        let tag = message.tag;
        out.outputs.resize_with(self.steps.len(), Default::default);
        out.missing.resize_with(self.steps.len(), Default::default);
        for (index, (step, mut made)) in self.steps.iter().zip(made).enumerate() {
            if self.sinks.iter().flatten().any(|input| *input == Output::Transform(index)) {
                message.bytes += made.bytes;
                out.outputs[index].0.extend(made.events);
                out.outputs[index].1.extend(made.ids.into_iter().map(|id| Origin { tag, id }));
            }
            let events = made.missing.iter().filter(|(_, why)| *why == Missing::Failed).count();
            out.dropped += made.missing.len() - events;
            if let Some(error) = made.error {
                let transform = step.name.clone();
                out.failures.push(Failure { tag, offset, transform, events, error });
            }
            // An earlier step's missing event gets the id that it would have here, so that a replay
            // knows it once that step is mended.
            for earlier in step.earlier_steps() {
                let own = out.missing[earlier].iter().rev().take_while(|(it, _)| it.tag == tag);
                made.missing.extend(own.map(|(it, why)| (step.id_of_one(it.id), *why)));
            }
            out.missing[index]
                .extend(made.missing.iter().map(|&(id, why)| (Origin { tag, id }, why)));
        }
    }
}

impl Step {
    fn earlier_steps(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| match input {
            Output::Transform(index) => Some(*index),
            _ => None,
        })
    }

    /// The id of what it makes of `input`, if that is one event.
    fn id_of_one(&self, input: EventId) -> EventId {
        input.through(&self.name, 1).next().expect("one was asked for")
    }

    /// Runs the transform on `inputs`, which come from one message that already uses
    /// `message_bytes`.
    fn run(&self, inputs: &[(&Event, EventId)], message_bytes: usize, room: usize) -> Made {
        let mut made = Made::default();
        let Some((first, _)) = inputs.first() else {
            return made;
        };
        let mut output = Events::new(&mut made.events, first.metadata().clone(), message_bytes);
        output.limit_to(room);
        for &(event, id) in inputs {
            let (checkpoint, before) = (output.checkpoint(), output.len());
            // A panic is caught, since the event would otherwise end the process at every
            // redelivery.
            let outcome =
                catch_unwind(AssertUnwindSafe(|| self.transform.apply(event, &mut output)));
            match outcome.unwrap_or_else(|_| Err(DecodeError::other("the transform panicked"))) {
                Ok(()) if output.len() == before => {
                    made.missing.push((self.id_of_one(id), Missing::Dropped))
                }
                Ok(()) => made.ids.extend(id.through(&self.name, (output.len() - before) as u32)),
                Err(error) if error.is_message_limit() => {
                    let failed = inputs.iter().map(|it| (self.id_of_one(it.1), Missing::Failed));
                    return Made {
                        missing: failed.collect(),
                        error: Some(error),
                        ..Made::default()
                    };
                }
                Err(error) => {
                    output.roll_back(checkpoint);
                    made.missing.push((self.id_of_one(id), Missing::Failed));
                    made.error.get_or_insert(error);
                }
            }
        }
        made.bytes = output.footprint();
        made
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("name", &self.name).field("inputs", &self.inputs).finish()
    }
}
