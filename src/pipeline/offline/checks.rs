//! Runs a pipeline file's `tests`.

use std::{fmt::Write, slice};

use amqp_source_codecs::{
    decoding::Events,
    encoding::Encoder,
    event::{Event, Metadata},
    transform::Transform,
    vrl::{Condition, Filter, FilterOptions},
};
use bytes::Bytes;

use super::{OfflinePipeline, Tap, Tapped, tap::Course};
use crate::{
    config::{
        ConfigError,
        test::{TestConfig, TestInput, TestOutput},
    },
    engine::routing::Output,
    pipeline::{Pipeline, inputs},
};

/// A failure shows at most this many events.
const MAX_SHOWN_EVENTS: usize = 10;

/// How one of a file's `tests` went. Its texts are for people, and may have control characters.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TestOutcome {
    /// The test's name.
    pub name: String,
    /// Each check that failed, with the events that it was made on. If there is none, the test passed.
    pub failures: Vec<String>,
    /// Why some input got nowhere, as when a transform failed on it. That alone fails no test.
    pub notes: Vec<String>,
}

/// A test's input, with the name of what it enters.
enum Input<'a> {
    Message(&'a str, Bytes, Metadata),
    Events(&'a str, Vec<Event>),
}

impl OfflinePipeline {
    /// Runs the file's `tests`.
    ///
    /// # Errors
    /// If there are none, or one is malformed.
    pub fn run_tests(&self) -> Result<Vec<TestOutcome>, ConfigError> {
        let run_all = || {
            let tests = self.document.root.get("tests").map(|tests| tests.read());
            let tests: Vec<TestConfig> = tests.transpose()?.unwrap_or_default();
            inputs::require_some("", tests.len())?;
            each("", &tests, |test| self.run_test(test))
        };
        run_all().map_err(|error| self.document.locate(error.under("tests")))
    }

    fn run_test(&self, test: &TestConfig) -> Result<TestOutcome, ConfigError> {
        let mut inputs = each("inputs", &test.inputs, |input| self.input(input))?;
        let single = test.input.as_ref().map(|input| self.input(input)).transpose();
        inputs.extend(single.map_err(|error| error.under("input"))?);
        inputs::require_some("inputs", inputs.len())?;
        inputs::require_some("outputs", test.outputs.len() + test.no_outputs_from.len())?;

        let mut outcome = TestOutcome { name: test.name.clone(), ..TestOutcome::default() };
        each("outputs", &test.outputs, |output| {
            let names = output.extract_from.as_slice();
            let tapped =
                self.extract(&inputs, names).map_err(|error| error.under("extract_from"))?;
            outcome.add(names, unmet(output, &tapped.events)?, tapped);
            Ok(())
        })?;
        each("no_outputs_from", &test.no_outputs_from, |name| {
            let names = slice::from_ref(name);
            let tapped = self.extract(&inputs, names)?;
            outcome.add(names, Vec::from_iter(wrong_count(Some(0), &tapped.events)), tapped);
            Ok(())
        })?;
        Ok(outcome)
    }

    fn input<'a>(&self, input: &'a TestInput) -> Result<Input<'a>, ConfigError> {
        let (entry, folder) = (input.insert_at.as_str(), self.document.folder());
        if self.sources().any(|name| name == entry) {
            return input
                .message(folder)
                .map(|(body, metadata)| Input::Message(entry, body, metadata));
        }
        let transforms = self.pipeline.transforms.iter().map(|transform| transform.name.as_str());
        let known = Vec::from_iter(self.sources().chain(transforms));
        if !known.contains(&entry) {
            return Err(ConfigError::unknown("insert_at", "source or transform", entry, &known));
        }
        Ok(Input::Events(entry, input.events(folder)?))
    }

    /// What the `outputs` give for these inputs.
    fn extract(&self, inputs: &[Input], outputs: &[String]) -> Result<Tapped, ConfigError> {
        let (pipeline, mut all) = (&self.pipeline, Tapped::default());
        let outputs = &resolve_outputs(pipeline, outputs)?;
        let mut add = |Tapped { events, failures }| {
            all.events.extend(events);
            all.failures.extend(failures);
        };
        for source in &pipeline.sources {
            let mut tap = Tap::new(pipeline, source, outputs)?;
            for input in inputs {
                if let Input::Message(entry, body, metadata) = input
                    && *entry == source.name()
                {
                    add(tap.message(body.clone(), metadata.clone()));
                }
            }
            add(tap.finish());
        }
        for input in inputs {
            if let Input::Events(entry, events) = input {
                let router = inputs::tapped_router(pipeline, entry, outputs)?;
                add(Course { router, emits_undecodable: true }.follow(events.clone()));
            }
        }
        Ok(all)
    }
}

impl TestOutcome {
    fn add(&mut self, outputs: &[String], unmet: Vec<String>, Tapped { events, failures }: Tapped) {
        for failure in failures {
            if !self.notes.contains(&failure) {
                self.notes.push(failure);
            }
        }
        if unmet.is_empty() {
            return;
        }
        let mut report = format!("from `{}`: {}", outputs.join("`, `"), unmet.join("\n"));
        for event in events.iter().take(MAX_SHOWN_EVENTS) {
            let mut line = Vec::new();
            Encoder::default().encode(event, &mut line);
            let _ = write!(report, "\nevent: {}", String::from_utf8_lossy(&line).trim_end());
        }
        if let more @ 1.. = events.len().saturating_sub(MAX_SHOWN_EVENTS) {
            let _ = write!(report, "\nand {more} more");
        }
        self.failures.push(report);
    }
}

/// Maps the items of the list at `key`, and puts an error under its item's index.
fn each<'a, T, U>(
    key: &str,
    items: &'a [T],
    mut map: impl FnMut(&'a T) -> Result<U, ConfigError>,
) -> Result<Vec<U>, ConfigError> {
    let located = |(index, item): (usize, _)| {
        map(item).map_err(|error| error.inside(&index.to_string()).under(key))
    };
    items.iter().enumerate().map(located).collect()
}

/// A sink's name stands for its inputs, unless an output has that name too.
fn resolve_outputs(pipeline: &Pipeline, wanted: &[String]) -> Result<Vec<String>, ConfigError> {
    let of_sources =
        pipeline.sources.iter().flat_map(|it| Output::of_source(it.name(), &it.parts.routes));
    // Nothing is refused without a sink, so a check of that output could never fail.
    let of_sources =
        of_sources.filter(|(_, output)| *output != Output::Refused).map(|(name, _)| name);
    let transforms = pipeline.transforms.iter().map(|transform| transform.name.clone());
    let known = Vec::from_iter(transforms.chain(of_sources));
    inputs::require_some("", wanted.len())?;
    let mut outputs = Vec::new();
    for name in wanted {
        if known.iter().any(|output| inputs::names(name, output)) {
            outputs.push(name.clone());
        } else if let Some(sink) = pipeline.sinks.iter().find(|sink| sink.name == *name) {
            outputs.extend_from_slice(&sink.inputs);
        } else {
            return Err(ConfigError::unknown("", "output or sink", name, &known));
        }
    }
    Ok(outputs)
}

/// What `output` asks for, and `events` do not give.
fn unmet(output: &TestOutput, events: &[Event]) -> Result<Vec<String>, ConfigError> {
    let conditions =
        each("conditions", &output.conditions, |condition| failure_of(condition, events))?;
    let count = wrong_count(output.expected_event_count, events);
    Ok(count.into_iter().chain(conditions.into_iter().flatten()).collect())
}

fn wrong_count(expected: Option<usize>, events: &[Event]) -> Option<String> {
    match (expected, events.len()) {
        (None, 0) => Some("no event came out".into()),
        (Some(expected), count) if count != expected => {
            Some(format!("the number of events is {count}, not {expected}"))
        }
        _ => None,
    }
}

/// As in Vector, a condition holds if it does for any one event.
fn failure_of(condition: &Condition, events: &[Event]) -> Result<Option<String>, ConfigError> {
    let filter = Filter::new(&FilterOptions { condition: condition.clone() });
    let filter = filter.map_err(|error| ConfigError::new("", error.cause))?;
    let mut cause = None;
    for event in events {
        let mut kept = Vec::new();
        let mut output = Events::new(&mut kept, event.metadata().clone(), event.footprint());
        cause = cause.or(filter.apply(event, &mut output).err());
        if !output.is_empty() {
            return Ok(None);
        }
    }
    let text = match condition {
        Condition::Vrl(source) => source.trim().replace('\n', "\n  "),
        Condition::Signal(signal) => format!("it is among the {signal}"),
        _ => String::new(),
    };
    let cause = cause.map(|cause| format!("\n{cause}")).unwrap_or_default();
    Ok(Some(format!("no event meets the condition\n  {text}{cause}")))
}
