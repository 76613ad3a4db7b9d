//! Follows messages through a pipeline, as far as some of its outputs.

use amqp_source_codecs::event::{Event, Metadata};
use bytes::Bytes;

use crate::{
    BodyDecoder, Source,
    config::ConfigError,
    engine::routing::{Router, Taken, Transformed},
    pipeline::{Pipeline, inputs},
    process::Message,
};

/// Takes one source's messages, and gives the events that reach one place in the pipeline.
pub struct Tap {
    decoder: BodyDecoder,
    course: Option<Course>,
}

/// What came of some input.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Tapped {
    /// The events that reached the tap.
    pub events: Vec<Event>,
    /// Why others got nowhere: their input was undecodable, or a transform failed on them.
    pub failures: Vec<String>,
}

/// The way from where events enter to the tap, which is the router's last sink.
pub(super) struct Course {
    pub router: Router,
    pub emits_undecodable: bool,
}

impl Tap {
    pub(super) fn new(
        pipeline: &Pipeline,
        source: &Source,
        outputs: &[String],
    ) -> Result<Self, ConfigError> {
        let has_program = inputs::resolve_one(pipeline, source)?.has_program;
        let course = Course {
            router: inputs::tapped_router(pipeline, source.name(), outputs)?,
            emits_undecodable: source.parts.policy.emits_undecodable(has_program),
        };
        Ok(Self { decoder: source.decoder(), course: Some(course) })
    }

    pub(super) fn of_decoder(source: &Source) -> Self {
        Self { decoder: source.decoder(), course: None }
    }

    /// Puts in one more message, with the routing key, headers and properties of `metadata`.
    pub fn message(&mut self, body: Bytes, metadata: Metadata) -> Tapped {
        follow(self.course.as_ref(), self.decoder.decode_message(body, metadata))
    }

    /// Ends the input. Each frame that is still incomplete is undecodable.
    pub fn finish(self) -> Tapped {
        follow(self.course.as_ref(), self.decoder.finish())
    }
}

fn follow(course: Option<&Course>, events: Vec<Event>) -> Tapped {
    match course {
        Some(course) => course.follow(events),
        None => Tapped { events, failures: Vec::new() },
    }
}

impl Course {
    /// `events` are those of one message.
    pub(super) fn follow(&self, mut events: Vec<Event>) -> Tapped {
        let Self { router, emits_undecodable } = self;
        let bytes = events.iter().map(Event::footprint).sum();
        let mut message = Message { tag: 0, events: events.len(), bytes, followers: Vec::new() };
        let (mut transformed, mut tapped) = (Transformed::default(), Tapped::default());
        router
            .transform(&mut message, &events, *emits_undecodable, None, &mut transformed)
            .expect("only a limit stalls a transform");
        events.retain(|event| match event.decode_error() {
            Some(error) if !emits_undecodable || error.is_passing() => {
                tapped.failures.push(format!("undecodable input: {}", error.without_input()));
                false
            }
            _ => true,
        });
        let failures = transformed.failures.iter();
        tapped
            .failures
            .extend(failures.map(|it| format!("transform `{}`: {}", it.transform, it.error)));
        let made = transformed.outputs.into_iter().enumerate();
        let made = made.map(|(step, (events, _))| (Some(step), events));
        for (step, events) in [(None, events)].into_iter().chain(made) {
            match router.route(step, &events).pop().expect("the tap is a sink") {
                Taken::Only(indices) => {
                    tapped.events.extend(indices.iter().map(|at| events[*at].clone()))
                }
                Taken::All => tapped.events.extend(events),
            }
        }
        tapped
    }
}
