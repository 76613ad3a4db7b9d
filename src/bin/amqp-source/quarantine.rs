use std::path::{Path, PathBuf};

use amqp_source::{
    Pipeline, QuarantinedMessage, Registry, Replayed,
    event::{Object, Text, Value},
    sink::escape_controls,
};
use anyhow::ensure;
use bytes::Bytes;

use crate::{print, shutdown};

const EXAMPLES: &str = "\
Examples:
  amqp-source quarantine show -c pipeline.yaml
  amqp-source quarantine replay -c pipeline.yaml";

/// Lists or replays the messages that a pipeline could not deliver
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Prints a line of JSON for each message, with its cause, and changes nothing
    Show {
        /// The pipeline file
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
        /// Also print each body, as its producer sent it
        #[arg(long)]
        bodies: bool,
    },
    /// Runs the messages through the pipeline's sinks, and exits. What fails again stays
    Replay {
        /// The pipeline file
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
    },
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    match &args.action {
        Action::Show { config, bodies } => shutdown::block_on(1, show(config, *bodies)),
        Action::Replay { config } => shutdown::block_on(1, replay(config)),
    }
}

async fn show(config: &Path, with_bodies: bool) -> anyhow::Result<()> {
    for source in Pipeline::load(config, &Registry::default())?.sources() {
        let (mut reader, mut messages) = (source.quarantine(), 0);
        while let Some(message) = reader.next_message().await? {
            let line = describe(source.name(), message, with_bodies).to_string();
            // A pager may keep this waiting, and the connection's heartbeats must go on.
            tokio::task::spawn_blocking(move || print(escape_controls(&line, &[]) + "\n"))
                .await??;
            messages += 1;
        }
        tracing::info!(source = source.name(), messages, "in the quarantine");
    }
    Ok(())
}

async fn replay(config: &Path) -> anyhow::Result<()> {
    let pipeline = Pipeline::load(config, &Registry::default())?;
    let Replayed { delivered, kept, .. } =
        pipeline.replay_quarantine(shutdown::signalled()?).await?;
    tracing::info!(delivered, kept, "replayed");
    ensure!(kept == 0, "{kept} of the messages could not be delivered, and stay in the quarantine");
    Ok(())
}

fn describe(source: &str, message: QuarantinedMessage, with_body: bool) -> Value {
    let mut line = Object::from_iter([
        ("source", Value::from(source)),
        ("quarantined_at", message.quarantined_at.into()),
        ("cause", message.cause.into()),
        ("sink", message.sink.map_or(Value::Null, Value::from)),
        ("place", message.place.into()),
        ("offset", message.offset.into()),
        ("bytes", (message.body.len() as u64).into()),
    ]);
    let mut add_text = |name: &str, bytes: Bytes| {
        let (text, exact) = Text::repair(bytes);
        line.insert(name, text);
        line.extend(exact.map(|exact| (format!("{name}_base64"), exact)));
    };
    add_text("exchange", message.exchange.0);
    add_text("routing", message.routing_key.0);
    if with_body {
        add_text("body", message.body);
    }
    line.into()
}
