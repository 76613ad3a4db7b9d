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
    /// For each step, the events that it dropped on purpose.
    pub dropped: Vec<Vec<Origin>>,
    pub failures: Vec<Failure>,
}

/// The events of one message that one transform failed on.
#[derive(Debug)]
pub(crate) struct Failure {
    pub offset: u64,
    pub transform: Arc<str>,
    pub step: usize,
    pub events: Vec<Origin>,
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
    dropped: Vec<EventId>,
    failed: Vec<EventId>,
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
            for input in &step.inputs {
                if let Output::Transform(earlier) = *input {
                    inputs
                        .extend(made[earlier].events.iter().zip(made[earlier].ids.iter().copied()));
                }
            }
            let mut result = step.run(&inputs, message.bytes, room);
            let stopped =
                result.dropped.iter().chain(&result.failed).map(|id| &events[id.index as usize]);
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

    /// Adds what the steps made of one message to `out`, and numbers the parts of its events.
    fn collect(&self, message: &mut Message, offset: u64, made: Vec<Made>, out: &mut Transformed) {
        let (tag, mut parts) = (message.tag, vec![0; message.events]);
        let mut origin = |id: EventId| {
            parts[id.index as usize] += 1;
            Origin { tag, id, part: parts[id.index as usize] }
        };
        out.outputs.resize_with(self.steps.len(), Default::default);
        out.dropped.resize_with(self.steps.len(), Default::default);
        for (step, made) in made.into_iter().enumerate() {
            if self.sinks.iter().flatten().any(|input| *input == Output::Transform(step)) {
                message.bytes += made.bytes;
                out.outputs[step].0.extend(made.events);
                out.outputs[step].1.extend(made.ids.into_iter().map(&mut origin));
            }
            out.dropped[step].extend(made.dropped.into_iter().map(&mut origin));
            if let Some(error) = made.error {
                let transform = self.steps[step].name.clone();
                let events = made.failed.into_iter().map(&mut origin).collect();
                out.failures.push(Failure { offset, transform, step, events, error });
            }
        }
    }
}

impl Step {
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
                Ok(()) if output.len() == before => made.dropped.extend(id.through(&self.name, 1)),
                Ok(()) => made.ids.extend(id.through(&self.name, (output.len() - before) as u32)),
                Err(error) if error.is_message_limit() => {
                    let failed =
                        inputs.iter().flat_map(|(_, id)| id.through(&self.name, 1)).collect();
                    return Made { failed, error: Some(error), ..Made::default() };
                }
                Err(error) => {
                    output.roll_back(checkpoint);
                    made.failed.extend(id.through(&self.name, 1));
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
