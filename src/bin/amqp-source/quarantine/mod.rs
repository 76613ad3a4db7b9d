//! `amqp-source quarantine`.

mod choice;
mod reading;
mod show;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use amqp_source::{Pipeline, QuarantineSelection, QuarantinedMessage, Registry, Replayed, Source};
use anyhow::ensure;
use choice::Choice;
use futures_util::FutureExt;
use reading::Reading;
use tokio_util::sync::CancellationToken;

use crate::{exit::UsageError, log, run::progress, shutdown};

const EXAMPLES: &str = "\
Examples:
  amqp-source quarantine show -c pipeline.yaml --summary
  amqp-source quarantine show -c pipeline.yaml --cause 'too old' --bodies
  amqp-source quarantine replay -c pipeline.yaml --routing-key '*.error' --since 2h
  amqp-source quarantine purge -c pipeline.yaml --until 30d";

/// Lists, replays or deletes the messages that a pipeline could not deliver
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Prints a line of JSON for each message, with its cause, and removes nothing
    Show {
        #[command(flatten)]
        target: Target,
        /// Also print each body, as its producer sent it
        #[arg(long, conflicts_with = "summary")]
        bodies: bool,
        /// Print only a count for each cause and sink
        #[arg(long)]
        summary: bool,
    },
    /// Gives each sink the events that it lacks, and exits. What is not stored stays
    Replay {
        #[command(flatten)]
        target: Target,
    },
    /// Deletes the messages for good, after asking
    Purge {
        #[command(flatten)]
        target: Target,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Target {
    /// The pipeline file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    choice: Choice,
}

pub fn main(Args { action }: &Args) -> anyhow::Result<()> {
    let (Action::Show { target, .. } | Action::Replay { target } | Action::Purge { target, .. }) =
        action;
    let selection = target.choice.selection()?;
    let pipeline = Pipeline::load(&target.config, &Registry::default())?;
    shutdown::block_on(1, async {
        let (signalled, stop) = (shutdown::signalled()?, CancellationToken::new());
        let guard = stop.clone().drop_guard();
        tokio::spawn(signalled.map(|()| drop(guard)));
        let reading = Reading { sources: pipeline.sources(), selection, stop };
        match *action {
            Action::Show { summary: true, .. } => show::summary(&reading).await,
            Action::Show { bodies, .. } => show::lines(&reading, bodies).await,
            Action::Purge { yes, .. } => purge(reading, yes).await,
            Action::Replay { .. } => {
                let Reading { selection, stop, .. } = reading;
                replay(pipeline, selection, stop).await
            }
        }
    })
}

async fn replay(
    pipeline: Pipeline,
    selection: QuarantineSelection,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    if log::wants_status_line() {
        tokio::spawn(progress::show(pipeline.monitor(), true));
    }
    let Replayed { delivered, kept, others, .. } =
        pipeline.replay_selected(selection, stop.cancelled()).await?;
    tracing::info!(delivered, kept, "replayed");
    reading::report_others(others);
    ensure!(kept == 0, "{kept} of the messages could not be delivered, and stay in the quarantine");
    Ok(())
}

async fn purge(mut reading: Reading<'_>, is_confirmed: bool) -> anyhow::Result<()> {
    if !is_confirmed {
        ensure!(
            io::stdin().is_terminal(),
            UsageError("there is no terminal to ask at; add `--yes`".into())
        );
        let (mut count, mut newest) = (0, None);
        let note = |_: &str, message: QuarantinedMessage| {
            (count, newest) = (count + 1, newest.max(Some(message.quarantined_at)));
            Ok(())
        };
        reading.each(Source::quarantine, "in the quarantine", note).await?;
        if count == 0 {
            return Ok(());
        }
        log::ask(format!("Delete {count} messages for good? [y/N] "));
        let answer = reading.wait_for(|| Ok(io::stdin().lines().next().transpose()?)).await?;
        let is_yes = |answer: String| ["y", "yes"].contains(&&*answer.trim().to_lowercase());
        ensure!(answer.is_some_and(is_yes), "nothing was deleted");
        // Messages that have arrived since were not asked about.
        reading.selection.until = newest;
    }
    reading.each(Source::purge_quarantine, "deleted", |_, _| Ok(())).await
}
