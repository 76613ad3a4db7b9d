//! Runs a message's events through the source's transforms. It is called off the connection's task.

use std::{
    fmt, iter,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use amqp_source_codecs::{
    decoding::{DecodeError, Events, MAX_DECODED_BYTES},
    event::Event,
    transform::Transform,
};

use super::{Output, Router, Taken};
use crate::process::{Message, Stall};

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
    /// For each step that a sink takes, its events and the tag of the message of each.
    pub outputs: Vec<(Vec<Event>, Vec<u64>)>,
    pub failures: Vec<Failure>,
    /// How many events were dropped on purpose.
    pub dropped: usize,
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
    bytes: usize,
    dropped: usize,
    failed: usize,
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
            let mut inputs: Vec<&Event> = match taken {
                Taken::All => events.iter().collect(),
                Taken::Only(indices) => indices.into_iter().map(|index| &events[index]).collect(),
            };
            inputs.retain(|event| takes_undecodable || event.decode_error().is_none());
            for input in &step.inputs {
                if let Output::Transform(earlier) = *input {
                    inputs.extend(&made[earlier].events);
                }
            }
            let result = step.run(&inputs, message.bytes, room);
            if limit.is_some() && matches!(result.error, Some(DecodeError::TooLarge { .. })) {
                return Err(Stall::OverLimit);
            }
            room = room.saturating_sub(result.bytes);
            made.push(result);
        }

        out.outputs.resize_with(self.steps.len(), Default::default);
        for (index, made) in made.into_iter().enumerate() {
            out.dropped += made.dropped;
            out.failures.extend(made.error.map(|error| Failure {
                tag: message.tag,
                offset: metadata.offset,
                transform: self.steps[index].name.clone(),
                events: made.failed,
                error,
            }));
            if self.sinks.iter().flatten().any(|input| *input == Output::Transform(index)) {
                let (events, tags) = &mut out.outputs[index];
                tags.extend(iter::repeat_n(message.tag, made.events.len()));
                events.extend(made.events);
                message.bytes += made.bytes;
            }
        }
        Ok(())
    }
}

impl Step {
    /// Runs the transform on `inputs`, which come from one message that already uses
    /// `message_bytes`.
    fn run(&self, inputs: &[&Event], message_bytes: usize, room: usize) -> Made {
        let mut made = Made::default();
        let Some(first) = inputs.first() else {
            return made;
        };
        let mut output = Events::new(&mut made.events, first.metadata().clone(), message_bytes);
        output.limit_to(room);
        for event in inputs {
            let (checkpoint, before) = (output.checkpoint(), output.len());
            // A panic is caught, since the event would otherwise end the process at every
            // redelivery.
            let outcome =
                catch_unwind(AssertUnwindSafe(|| self.transform.apply(event, &mut output)));
            match outcome.unwrap_or_else(|_| Err(DecodeError::other("the transform panicked"))) {
                Ok(()) => made.dropped += usize::from(output.len() == before),
                Err(error) if error.is_message_limit() => {
                    return Made { failed: inputs.len(), error: Some(error), ..Made::default() };
                }
                Err(error) => {
                    output.roll_back(checkpoint);
                    made.failed += 1;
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
