//! Resolves the sinks' `inputs`, and refuses a pipeline in which an event could reach no sink.

use std::collections::HashSet;

use super::SinkEntry;
use crate::{
    Source,
    config::ConfigError,
    engine::routing::{Output, Router},
};

/// For one source: its router, and the index of each sink that the router knows.
pub(super) struct Outlets {
    pub router: Router,
    pub sinks: Vec<usize>,
}

pub(super) fn resolve(
    sources: &[Source],
    sinks: &[SinkEntry],
) -> Result<Vec<Outlets>, ConfigError> {
    check_names("sources", sources.iter().map(Source::name))?;
    check_names("sinks", sinks.iter().map(|sink| sink.name.as_str()))?;
    let outputs: Vec<_> = sources
        .iter()
        .map(|source| Output::of_source(source.name(), &source.parts.routes))
        .collect();
    let names: Vec<_> = outputs.iter().flatten().map(|(name, _)| name).collect();
    for sink in sinks {
        check_inputs(&sink.inputs, &names)
            .map_err(|error| error.inside(&sink.name).under("sinks"))?;
    }
    sources
        .iter()
        .zip(&outputs)
        .map(|(source, outputs)| resolve_source(source, outputs, sinks))
        .collect()
}

fn resolve_source(
    source: &Source,
    outputs: &[(String, Output)],
    sinks: &[SinkEntry],
) -> Result<Outlets, ConfigError> {
    let taken_by = |sink: &SinkEntry| -> Vec<Output> {
        let taken =
            outputs.iter().filter(|(name, _)| sink.inputs.iter().any(|input| names(input, name)));
        taken.map(|(_, output)| *output).collect()
    };
    let (sinks, taken) =
        sinks.iter().map(taken_by).enumerate().filter(|(_, taken)| !taken.is_empty()).unzip();
    let router = Router::new(source.parts.routes.clone(), taken);

    let gaps =
        router.gaps(source.parts.processor.signals(), source.parts.policy.emits_undecodable());
    let gaps: Vec<_> = outputs
        .iter()
        .filter(|(_, output)| gaps.contains(output))
        .map(|(name, _)| name.as_str())
        .collect();
    if gaps.is_empty() {
        return Ok(Outlets { router, sinks });
    }
    let remedy =
        "add it to a sink's `inputs`, or to those of a `blackhole` sink to discard its events";
    let message = format!("no sink takes `{}`; {remedy}", gaps.join("` or `"));
    Err(ConfigError::new("", message).inside(source.name()).under("sources"))
}

fn check_names<'a>(key: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), ConfigError> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(ConfigError::new("", "this name is given twice; rename one")
            .inside(name)
            .under(key)),
        None if seen.is_empty() => Err(ConfigError::new(key, "there are none; add at least one")),
        None => Ok(()),
    }
}

fn check_inputs(inputs: &[String], outputs: &[&String]) -> Result<(), ConfigError> {
    if inputs.is_empty() {
        return Err(ConfigError::new("inputs", "the list is empty; name a source"));
    }
    match inputs.iter().position(|input| !outputs.iter().any(|output| names(input, output))) {
        Some(index) => {
            Err(ConfigError::unknown(&format!("inputs.{index}"), "input", &inputs[index], outputs))
        }
        None => Ok(()),
    }
}

/// Whether `input` names `output`. A `*` stands for any part of the source's name.
fn names(input: &str, output: &str) -> bool {
    let (pattern, wanted_part) =
        input.split_once('.').map_or((input, None), |(source, part)| (source, Some(part)));
    let (source, part) =
        output.split_once('.').map_or((output, None), |(source, part)| (source, Some(part)));
    wanted_part == part && wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(source)
}
