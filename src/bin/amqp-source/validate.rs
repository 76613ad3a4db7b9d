use std::path::PathBuf;

use amqp_source::{Checked, Error, Pipeline, Registry, Source, config::Protocol};

use crate::{print, shutdown};

const EXAMPLES: &str = "\
Examples:
  amqp-source validate -c pipeline.yaml
  amqp-source validate -c pipeline.yaml --connect";

/// Checks a pipeline file and compiles its schemas and programs, with no broker
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The pipeline file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Also log in, look for each queue and try each schema registry and sink, without consuming, declaring or sending an event
    #[arg(long)]
    connect: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let pipeline = Pipeline::load(&args.config, &Registry::default())?;
    print(format!("{} is valid\n", args.config.display()))?;
    if args.connect { shutdown::block_on(1, connect(pipeline)) } else { Ok(()) }
}

/// Tries every source and sink, so that one run shows all that is wrong.
async fn connect(mut pipeline: Pipeline) -> anyhow::Result<()> {
    let mut result = Ok(());
    let mut report = |found: Result<String, Error>| match found {
        Ok(findings) => print(findings),
        Err(error) => {
            if let Err(earlier) = std::mem::replace(&mut result, Err(error)) {
                tracing::error!("{earlier}");
            }
            Ok(())
        }
    };
    for source in pipeline.sources() {
        report(source.inspect().await.map(|checked| findings(source, checked)))?;
        for found in source.check_decoders().await {
            report(found.map(|found| format!("source `{}`: {found}\n", source.name())))?;
        }
    }
    for (name, found) in pipeline.check_sinks().await {
        if let Some(found) = found.transpose() {
            report(found.map(|found| format!("sink `{name}`: {found}\n")))?;
        }
    }
    Ok(result?)
}

fn findings(source: &Source, checked: Checked) -> String {
    let (config, name) = (source.config(), source.queue());
    let brokers: Vec<_> = config.connection_string.0.iter().map(ToString::to_string).collect();
    let queue = if checked == Checked::OnlyLogin {
        format!(
            "this broker cannot be asked about `{name}` without side effects, so check its spelling"
        )
    } else if let Some(node) = source.raw_node() {
        format!("a run reads the node `{node}`")
    } else if source.has_private_queue() && config.protocol == Protocol::Amqp10 {
        "on RabbitMQ, a run makes a private queue".into()
    } else if source.has_private_queue() {
        "a run makes a private queue".into()
    } else if config.declare.queue.is_some() || config.address.is_some() {
        format!("a run declares the queue `{name}`")
    } else {
        format!("found the queue `{name}`")
    };
    format!("source `{}`: logged in at {}; {queue}\n", source.name(), brokers.join(", "))
}
