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
    /// For each of the batch's own events, its number of [parts](EventId::parts).
    pub parts: Vec<u32>,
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
    pub step: usize,
    /// For each event, the index of the decoded one that it came from.
    pub indices: Vec<u32>,
    /// The error for the first failed event, or for the limit that later stopped the whole message.
    pub error: DecodeError,
}

/// What one step made of one message.
#[derive(Default)]
struct Made {
    events: Vec<Event>,
    /// For each event, the index of the decoded one that it came from.
    indices: Vec<u32>,
    bytes: usize,
    dropped: usize,
    /// The same for each input that it failed on, and for each dropped piece of a split event.
    failed: Vec<u32>,
    dropped_pieces: Vec<u32>,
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
            let mut inputs: Vec<(&Event, u32)> = match taken {
                Taken::All => events.iter().zip(0..).collect(),
                Taken::Only(indices) => {
                    indices.into_iter().map(|index| (&events[index], index as u32)).collect()
                }
            };
            inputs.retain(|(event, _)| takes_undecodable || event.decode_error().is_none());
            for input in &step.inputs {
                if let Output::Transform(earlier) = *input {
                    inputs.extend(
                        made[earlier].events.iter().zip(made[earlier].indices.iter().copied()),
                    );
                }
            }
            let result = step.run(&inputs, message.bytes, room);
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
    ///
    /// A part that is lost on its way has a number too, so that a replay can tell that it is missing.
    fn collect(
        &self,
        message: &mut Message,
        offset: u64,
        mut made: Vec<Made>,
        out: &mut Transformed,
    ) {
        let (tag, first) = (message.tag, out.parts.len());
        out.parts.resize(first + message.events, 1);
        out.outputs.resize_with(self.steps.len(), Default::default);
        let parts = &mut out.parts[first..];
        for (step, made) in made.iter_mut().enumerate() {
            made.failed.iter().chain(&made.dropped_pieces).for_each(|it| parts[*it as usize] += 1);
            if !self.sinks.iter().flatten().any(|input| *input == Output::Transform(step)) {
                (made.events, made.indices, made.bytes) = Default::default();
            }
            for &index in &made.indices {
                let part = parts[index as usize];
                parts[index as usize] += 1;
                out.outputs[step].1.push(Origin { tag, id: EventId { index, part, parts: 0 } });
            }
        }
        for (step, made) in made.into_iter().enumerate() {
            let (events, origins) = &mut out.outputs[step];
            origins[events.len()..]
                .iter_mut()
                .for_each(|it| it.id.parts = parts[it.id.index as usize]);
            events.extend(made.events);
            (message.bytes, out.dropped) = (message.bytes + made.bytes, out.dropped + made.dropped);
            let (transform, indices) = (&self.steps[step].name, made.failed);
            let failure =
                |error| Failure { tag, offset, transform: transform.clone(), step, indices, error };
            out.failures.extend(made.error.map(failure));
        }
    }
}

impl Step {
    /// Runs the transform on `inputs`, which come from one message that already uses
    /// `message_bytes`.
    fn run(&self, inputs: &[(&Event, u32)], message_bytes: usize, room: usize) -> Made {
        let mut made = Made::default();
        let Some((first, _)) = inputs.first() else {
            return made;
        };
        let mut output = Events::new(&mut made.events, first.metadata().clone(), message_bytes);
        output.limit_to(room);
        for (place, &(event, index)) in inputs.iter().enumerate() {
            let (checkpoint, before) = (output.checkpoint(), output.len());
            // A panic is caught, since the event would otherwise end the process at every
            // redelivery.
            let outcome =
                catch_unwind(AssertUnwindSafe(|| self.transform.apply(event, &mut output)));
            match outcome.unwrap_or_else(|_| Err(DecodeError::other("the transform panicked"))) {
                Ok(()) if output.len() == before => {
                    let neighbours = [place.wrapping_sub(1), place + 1].map(|it| inputs.get(it));
                    made.dropped += 1;
                    made.dropped_pieces.extend(
                        neighbours.iter().flatten().find(|it| it.1 == index).map(|it| it.1),
                    );
                }
                Ok(()) => made.indices.extend(iter::repeat_n(index, output.len() - before)),
                Err(error) if error.is_message_limit() => {
                    let failed = inputs.iter().map(|(_, index)| *index).collect();
                    return Made { failed, error: Some(error), ..Made::default() };
                }
                Err(error) => {
                    output.roll_back(checkpoint);
                    made.failed.push(index);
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
