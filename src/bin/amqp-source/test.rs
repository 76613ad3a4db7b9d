use std::{fmt::Write, path::PathBuf};

use amqp_source::{OfflinePipeline, Registry, TestOutcome};
use anyhow::ensure;

use crate::{escape::escape_controls, print};

/// Runs a pipeline file's `tests` through its formats, routes and transforms, with no broker or sink
#[derive(clap::Args)]
#[command(after_help = "Example:\n  amqp-source test -c pipeline.yaml")]
pub struct Args {
    /// The pipeline file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let outcomes = OfflinePipeline::load(&args.config, &Registry::default())?.run_tests()?;
    let mut report = String::new();
    for TestOutcome { name, failures, notes, .. } in &outcomes {
        let verdict = if failures.is_empty() { "passed" } else { "FAILED" };
        writeln!(report, "{verdict}  {name}")?;
        for line in failures.iter().flat_map(|failure| failure.lines()) {
            writeln!(report, "        {line}")?;
        }
        notes.iter().try_for_each(|note| writeln!(report, "        note: {note}"))?;
    }
    // The verdict counts even if nobody reads the report.
    let printed = print(escape_controls(&report, &['\n']));
    let failed = outcomes.iter().filter(|outcome| !outcome.failures.is_empty()).count();
    ensure!(failed == 0, "{failed} of {} tests failed", outcomes.len());
    printed
}
