use schemars::JsonSchema;
use serde::Deserialize;
use vrl::compiler::CompileConfig;

use super::Input;
use crate::{
    decoder::{BuildError, DecodeError, Events, transform::Transform},
    event::{Event, Signal},
    vrl::program::{Outcome, Program},
};

/// Options of the `filter` transform.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilterOptions {
    /// A VRL expression that is true for the events to keep. It may also be written as
    /// `{type: vrl, source: EXPRESSION}`, or be `{type: is_log}`, `is_metric` or `is_trace`.
    #[schemars(with = "serde_json::Value")]
    pub condition: Condition,
}

/// Which events a filter keeps.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenCondition")]
#[non_exhaustive]
pub enum Condition {
    /// Those for which this VRL expression is true.
    Vrl(String),
    /// Those of this signal.
    Signal(Signal),
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a VRL expression, or `type` and `source`")]
enum WrittenCondition {
    Text(String),
    Constant(bool),
    Typed { r#type: String, source: Option<String> },
}

impl TryFrom<WrittenCondition> for Condition {
    type Error = &'static str;

    fn try_from(written: WrittenCondition) -> Result<Self, Self::Error> {
        let (kind, source) = match written {
            WrittenCondition::Text(source) => return Ok(Self::Vrl(source)),
            WrittenCondition::Constant(keeps) => return Ok(Self::Vrl(keeps.to_string())),
            WrittenCondition::Typed { r#type, source } => (r#type.to_ascii_lowercase(), source),
        };
        match (kind.as_str(), source) {
            ("vrl", Some(source)) => Ok(Self::Vrl(source)),
            ("is_log", None) => Ok(Self::Signal(Signal::Logs)),
            ("is_metric", None) => Ok(Self::Signal(Signal::Metrics)),
            ("is_trace", None) => Ok(Self::Signal(Signal::Traces)),
            _ => {
                Err("the `type` is `vrl`, with a `source`, or `is_log`, `is_metric` or `is_trace`")
            }
        }
    }
}

/// The `filter` transform: it keeps the events that meet a condition, and drops the others.
///
/// Outside a pipeline, call [`Event::hide_dropped`] on what it keeps of a message.
#[derive(Clone, Debug)]
pub struct Filter(Test);

#[derive(Clone, Debug)]
enum Test {
    Program(Program),
    Signal(Signal),
}

impl Filter {
    /// Compiles the condition.
    pub fn new(options: &FilterOptions) -> Result<Self, BuildError> {
        let source = match &options.condition {
            Condition::Vrl(source) => source,
            Condition::Signal(signal) => return Ok(Self(Test::Signal(*signal))),
        };
        let read_only = || {
            let mut config = CompileConfig::default();
            config.set_read_only();
            config
        };
        let program = Program::compile(source, read_only)
            .map_err(|cause| BuildError::new("condition", cause))?;
        if !program.compiled.final_type_info().result.is_boolean() {
            let remedy = "it must give true or false; compare a field, as in `.keep == true`";
            return Err(BuildError::new("condition", remedy));
        }
        Ok(Self(Test::Program(program)))
    }
}

impl Transform for Filter {
    fn apply(&self, event: &Event, output: &mut Events) -> Result<(), DecodeError> {
        let is_kept = match &self.0 {
            Test::Signal(signal) => event.signal() == *signal,
            Test::Program(program) => match Input::new(program, event)?.run(output)? {
                Outcome::Ended { result, .. } => result.as_boolean() == Some(true),
                Outcome::Aborted(_) => false,
            },
        };
        if is_kept { output.push_event(event.behind_program()) } else { Ok(()) }
    }
}
