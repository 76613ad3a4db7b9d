//! A compiled program, and one run of it within the limits.

use std::{
    cell::Cell,
    collections::BTreeSet,
    fs,
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use vrl::{
    compiler::{
        self, CompileConfig, ProgramInfo, Target, TargetValue, TimeZone,
        runtime::{Runtime, Terminate},
    },
    owned_value_path,
    path::{OwnedSegment, OwnedTargetPath, PathPrefix},
    value::{Secrets, Value},
};

use super::{
    BYTE_ORDER_MARK, budget::METER, compile, failure::Failure, metadata::MetadataUse,
    tags::WithTags, workers::Workers,
};
use crate::{
    decoder::{BuildError, DecodeError, time_budget::TimeBudget},
    event::{self, Text},
};

/// Below this size, even a call that takes the square of its input ends within a second or so.
const LARGE_INPUT_BYTES: usize = 8 << 10;

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a program. A panic there costs only its input, and its message
/// may quote that input, so a panic hook should not print it.
pub fn is_program_running() -> bool {
    IS_RUNNING.get()
}

/// Clones share the compiled program. A copy for each thread would have its own regex caches, which
/// can take hundreds of megabytes.
#[derive(Clone, Debug)]
pub(super) struct Program {
    pub compiled: Arc<compiler::Program>,
    pub metadata: MetadataUse,
    /// The top-level fields that it reads or sets by name.
    pub names: Arc<[Text]>,
    /// Whether it uses `.` as a whole.
    pub uses_whole: bool,
    pub sets_signal: bool,
    source: Arc<str>,
    zone: TimeZone,
    workers: Arc<Workers>,
}

/// How a run ended, if it did not fail.
pub(super) enum Outcome {
    Ended {
        /// The value of the last expression.
        result: Value,
        target: TargetValue,
    },
    /// The failure is what a caller reports that has no other use for `abort`.
    Aborted(Failure),
}

impl Program {
    /// Compiles `source` or `file`, which starts at `folder`. An error's key is that of the option.
    pub(super) fn load(
        source: Option<&str>,
        file: Option<&Path>,
        timezone: Option<&str>,
        folder: &Path,
    ) -> Result<Self, BuildError> {
        let compile = |source: &str| Self::compile(source, CompileConfig::default);
        let program = match (source, file.map(|file| folder.join(file))) {
            (Some(source), None) => {
                compile(source).map_err(|cause| BuildError::new("source", cause))?
            }
            (None, Some(path)) => {
                let source = fs::read_to_string(&path).map_err(|error| error.to_string());
                source.and_then(|source| compile(&source)).map_err(|cause| {
                    BuildError::new("file", format_args!("{}: {cause}", path.display()))
                })?
            }
            _ => return Err(BuildError::new("", "give the program in either `source` or `file`")),
        };
        Ok(Self { zone: time_zone(timezone.unwrap_or_default())?, ..program })
    }

    pub(super) fn compile(source: &str, config: fn() -> CompileConfig) -> Result<Self, String> {
        let source = source.strip_prefix(BYTE_ORDER_MARK).unwrap_or(source).replace("\r\n", "\n");
        let compiled = catch_unwind(|| compile::program(&source, config))
            .unwrap_or_else(|_| Err("VRL's compiler panicked".into()))?;
        let metadata = MetadataUse::of(compiled.info())?;
        let names = top_level_names(compiled.info());
        Ok(Self {
            sets_signal: compiled
                .info()
                .target_assignments
                .contains(&OwnedTargetPath::event(owned_value_path!("signal"))),
            uses_whole: names.contains(&None),
            names: names.into_iter().flatten().collect(),
            compiled: compiled.into(),
            metadata,
            source: source.into(),
            zone: TimeZone::default(),
            workers: Arc::default(),
        })
    }

    /// Whether it may read or set the top-level field with this name.
    #[inline]
    pub(super) fn sees(&self, name: &str) -> bool {
        self.uses_whole || self.names.iter().any(|own| own == name)
    }

    /// Runs the program on `.` and `%`, which were made from about `input_bytes` bytes.
    pub(super) fn run(
        &self,
        (value, metadata): (Value, Value),
        is_metric: bool,
        input_bytes: usize,
        budget: &mut TimeBudget,
    ) -> Result<Outcome, DecodeError> {
        let target = TargetValue { value, metadata, secrets: Secrets::new() };
        budget.allow_another_run();
        if input_bytes < LARGE_INPUT_BYTES {
            return self.run_here(target, is_metric, budget);
        }
        let (program, mut moved) = (self.clone(), budget.handed_over());
        let run = self.workers.run(budget.left, move || {
            let outcome = program.run_here(target, is_metric, &mut moved);
            moved.has_time();
            (outcome, moved)
        });
        let (outcome, used) = run.map_err(DecodeError::other)?.ok_or(DecodeError::TooSlow)?;
        *budget = used.handed_over();
        outcome
    }

    fn run_here(
        &self,
        mut target: TargetValue,
        is_metric: bool,
        budget: &mut TimeBudget,
    ) -> Result<Outcome, DecodeError> {
        let mut clock = || match budget.has_time() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        IS_RUNNING.set(true);
        // A fault in VRL's many parsers must cost only the input that met it.
        let end = catch_unwind(AssertUnwindSafe(|| {
            let target: &mut dyn Target =
                if is_metric { &mut WithTags(&mut target) } else { &mut target };
            Runtime::default().resolve_with_control(target, &self.compiled, &self.zone, &mut clock)
        }));
        IS_RUNNING.set(false);
        let failure = match (end, METER.take().passed) {
            (Err(_), _) => Failure::Panicked,
            (_, Some((limit, span))) => Failure::at(&self.source, span, limit),
            (Ok(Ok(result)), _) => return Ok(Outcome::Ended { result, target }),
            (Ok(Err(Terminate::Interrupted)), _) => return Err(DecodeError::TooSlow),
            (Ok(Err(Terminate::Abort(error))), _) => {
                return Ok(Outcome::Aborted(Failure::of(&self.source, &error)));
            }
            (Ok(Err(Terminate::Error(error))), _) => Failure::of(&self.source, &error),
        };
        Err(DecodeError::other(failure))
    }
}

/// `None` stands for the whole event.
fn top_level_names(program: &ProgramInfo) -> BTreeSet<Option<Text>> {
    let paths = program.target_queries.iter().chain(&program.target_assignments);
    let names = paths.filter(|path| path.prefix == PathPrefix::Event).map(|path| {
        match path.path.segments.first()? {
            OwnedSegment::Field(name) => Some(Text::from(name.as_str())),
            OwnedSegment::Index(_) => None,
        }
    });
    names.collect()
}

fn time_zone(name: &str) -> Result<TimeZone, BuildError> {
    let known = event::time_zone(name).map_err(|cause| BuildError::new("timezone", cause))?;
    // VRL knows a zone only in its proper letter case.
    let is_local = name.is_empty() || name.eq_ignore_ascii_case("local");
    let proper = if is_local { "local" } else { known.iana_name().unwrap_or(name) };
    TimeZone::parse(proper)
        .ok_or_else(|| BuildError::new("timezone", format_args!("VRL does not know `{name}`")))
}
