//! Resolves the `inputs` of sinks and transforms, and refuses a pipeline in which an event could
//! reach no sink.

use std::collections::HashSet;

use super::{Pipeline, SinkEntry, TransformEntry};
use crate::{
    Source,
    config::ConfigError,
    engine::routing::{Output, Router, Step},
    source::check_component_name,
};

const NO_TAKER_REMEDY: &str =
    "add it to a sink's `inputs`, or to those of a `blackhole` sink to discard its events";

/// For one source: its router, and the index of each sink that the router knows.
pub(super) struct Outlets {
    pub router: Router,
    pub sinks: Vec<usize>,
    /// Whether the source has a program of its own, or a transform takes its events.
    pub has_program: bool,
}

pub(super) fn resolve(pipeline: &Pipeline) -> Result<Vec<Outlets>, ConfigError> {
    let Pipeline { sources, transforms, sinks, .. } = pipeline;
    require_some("sinks", sinks.len())?;
    check_names("sources", sources.iter().map(Source::name))?;
    check_names("sinks", sinks.iter().map(|sink| sink.name.as_str()))?;
    let transform_names = transforms.iter().map(|transform| &transform.name);
    // A source and a transform may not share a name, since `inputs` could not tell them apart.
    check_names(
        "transforms",
        sources.iter().map(Source::name).chain(transform_names.clone().map(String::as_str)),
    )?;

    let outputs: Vec<_> = sources
        .iter()
        .map(|source| Output::of_source(source.name(), &source.parts.routes))
        .collect();
    // With no source yet, any input may name a later one.
    let takers = sinks.iter().map(|it| &it.inputs).chain(transforms.iter().map(|it| &it.inputs));
    let later = takers.flatten().filter(|_| sources.is_empty());
    let names = Vec::from_iter(
        outputs.iter().flatten().map(|(name, _)| name).chain(transform_names).chain(later),
    );
    for sink in sinks {
        check_inputs(&sink.inputs, &names)
            .map_err(|error| error.inside(&sink.name).under("sinks"))?;
    }
    for transform in transforms {
        check_transform(transform, &names, pipeline).map_err(|error| transform.locate(error))?;
    }
    let transforms = in_order(transforms)?;
    let resolve = |(source, outputs)| resolve_source(source, outputs, &transforms, sinks);
    sources.iter().zip(outputs).map(resolve).collect()
}

/// Resolves the inputs for one source. [`resolve`] must have checked the pipeline, which may not
/// have had this source then.
pub(super) fn resolve_one(pipeline: &Pipeline, source: &Source) -> Result<Outlets, ConfigError> {
    let transform_names = pipeline.transforms.iter().map(|transform| transform.name.as_str());
    check_names("sources", transform_names.chain([source.name()]))?;
    let outputs = Output::of_source(source.name(), &source.parts.routes);
    resolve_source(source, outputs, &in_order(&pipeline.transforms)?, &pipeline.sinks)
}

fn resolve_source(
    source: &Source,
    mut outputs: Vec<(String, Output)>,
    transforms: &[&TransformEntry],
    sinks: &[SinkEntry],
) -> Result<Outlets, ConfigError> {
    let steps = steps(transforms, None, &mut outputs);
    let has_program = source.parts.processor.may_redact() || !steps.is_empty();
    let by_sink = sinks.iter().map(|sink| taken(&sink.inputs, &outputs));
    let (sinks, by_sink) = by_sink.enumerate().filter(|(_, taken)| !taken.is_empty()).unzip();
    let router = Router::new(source.parts.routes.clone(), by_sink, steps);

    let emits_undecodable = source.parts.policy.emits_undecodable(has_program);
    let gaps = router.gaps(source.parts.processor.signals(), emits_undecodable);
    let gaps: Vec<_> = outputs
        .iter()
        .filter(|(_, output)| gaps.contains(output))
        .map(|(name, _)| name.as_str())
        .collect();
    if gaps.is_empty() {
        return Ok(Outlets { router, sinks, has_program });
    }
    let message = format!("no sink takes `{}`; {NO_TAKER_REMEDY}", gaps.join("` or `"));
    Err(ConfigError::new("", message).inside(source.name()).under("sources"))
}

/// A router for the events that enter at a source or a transform. Its last sink takes `tapped`.
pub(super) fn tapped_router(
    pipeline: &Pipeline,
    entry: &str,
    tapped: &[String],
) -> Result<Router, ConfigError> {
    let source = pipeline.sources.iter().find(|source| source.name() == entry);
    let routes = source.map(|source| source.parts.routes.clone()).unwrap_or_default();
    let mut outputs = source.map(|_| Output::of_source(entry, &routes)).unwrap_or_default();
    let steps = steps(&in_order(&pipeline.transforms)?, Some(entry), &mut outputs);
    let sinks = pipeline.sinks.iter().map(|sink| &sink.inputs[..]).chain([tapped]);
    Ok(Router::new(routes, sinks.map(|inputs| taken(inputs, &outputs)).collect(), steps))
}

/// The transforms that `outputs` lead to, whose own outputs are added. The one named `entry` takes
/// all the events that are put in.
fn steps(
    transforms: &[&TransformEntry],
    entry: Option<&str>,
    outputs: &mut Vec<(String, Output)>,
) -> Vec<Step> {
    let mut steps = Vec::new();
    for TransformEntry { name, inputs, transform } in transforms {
        let inputs = if entry == Some(name) { vec![Output::All] } else { taken(inputs, outputs) };
        if !inputs.is_empty() {
            outputs.push((name.clone(), Output::Transform(steps.len())));
            steps.push(Step { name: name.as_str().into(), inputs, transform: transform.clone() });
        }
    }
    steps
}

/// Those of `outputs` that `inputs` name.
fn taken(inputs: &[String], outputs: &[(String, Output)]) -> Vec<Output> {
    outputs.iter().filter(|(name, _)| takes(inputs, name)).map(|(_, output)| *output).collect()
}

fn takes(inputs: &[String], output: &str) -> bool {
    inputs.iter().any(|input| names(input, output))
}

impl TransformEntry {
    /// A `*` in a transform's inputs never stands for the transform itself.
    fn follows(&self, other: &Self) -> bool {
        self.name != other.name && takes(&self.inputs, &other.name)
    }

    fn locate(&self, error: ConfigError) -> ConfigError {
        error.inside(&self.name).under("transforms")
    }
}

fn check_transform(
    transform: &TransformEntry,
    outputs: &[&String],
    pipeline: &Pipeline,
) -> Result<(), ConfigError> {
    let TransformEntry { name, inputs, .. } = transform;
    check_component_name(name)?;
    let others: Vec<_> = outputs.iter().copied().filter(|output| *output != name).collect();
    check_inputs(inputs, &others)?;
    if let Some(index) = inputs.iter().position(|input| input.ends_with(".refused")) {
        let remedy =
            "only a sink can take refused events, which have been through their transforms";
        return Err(ConfigError::new(&format!("inputs.{index}"), remedy));
    }
    let is_taken = pipeline.sinks.iter().any(|sink| takes(&sink.inputs, name))
        || pipeline.transforms.iter().any(|other| other.follows(transform));
    if !is_taken {
        return Err(ConfigError::new(
            "",
            format_args!("no sink takes `{name}`; {NO_TAKER_REMEDY}"),
        ));
    }
    Ok(())
}

/// Puts each transform after those that it takes events from.
fn in_order(transforms: &[TransformEntry]) -> Result<Vec<&TransformEntry>, ConfigError> {
    let (mut ordered, mut waiting) = (Vec::new(), Vec::from_iter(transforms));
    while let Some(&first) = waiting.first() {
        let earlier = |transform: &TransformEntry| {
            waiting.iter().copied().find(|other| transform.follows(other))
        };
        let Some(ready) = waiting.iter().position(|transform| earlier(transform).is_none()) else {
            // Following one input for each unsorted transform is sure to end inside the cycle.
            let in_circle =
                waiting.iter().fold(first, |transform, _| earlier(transform).unwrap_or(transform));
            let remedy =
                "its own events would come back to it; take it out of the inputs before it";
            return Err(in_circle.locate(ConfigError::new("inputs", remedy)));
        };
        ordered.push(waiting.remove(ready));
    }
    Ok(ordered)
}

pub(super) fn require_some(key: &str, count: usize) -> Result<(), ConfigError> {
    if count == 0 { Err(ConfigError::new(key, "there are none; add at least one")) } else { Ok(()) }
}

fn check_names<'a>(key: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), ConfigError> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(ConfigError::new("", "this name is given twice; rename one")
            .inside(name)
            .under(key)),
        None => Ok(()),
    }
}

fn check_inputs(inputs: &[String], outputs: &[&String]) -> Result<(), ConfigError> {
    if inputs.is_empty() {
        return Err(ConfigError::new("inputs", "the list is empty; name a source or a transform"));
    }
    match inputs.iter().position(|input| !outputs.iter().any(|output| names(input, output))) {
        Some(index) => {
            Err(ConfigError::unknown(&format!("inputs.{index}"), "input", &inputs[index], outputs))
        }
        None => Ok(()),
    }
}

/// Whether `input` names `output`. A `*` stands for any part of a source's or transform's name.
pub(super) fn names(input: &str, output: &str) -> bool {
    let (pattern, wanted_part) =
        input.split_once('.').map_or((input, None), |(source, part)| (source, Some(part)));
    let (source, part) =
        output.split_once('.').map_or((output, None), |(source, part)| (source, Some(part)));
    wanted_part == part && wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(source)
}
