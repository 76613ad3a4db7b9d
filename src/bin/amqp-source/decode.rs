use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::PathBuf,
};

use amqp_source::{
    OfflinePipeline, Registry, Tapped,
    encoding::Encoder,
    event::{Event, Metadata, Value},
};
use anyhow::ensure;
use serde::Deserialize;

use crate::{
    broker,
    escape::escape_controls,
    exit::{OutputError, UsageError},
    publish::input::read_body,
};

const EXAMPLES: &str = "\
Examples:
  amqp-source decode -c pipeline.yaml body.bin
  amqp-source decode -c pipeline.yaml --sink opensearch body.bin
  gzip < lines.json | amqp-source decode -c pipeline.yaml --content-encoding gzip -
  amqp-source decode -c pipeline.yaml --routing-key syslog.eu --strict samples/*";

/// Runs files through a source's framing and codec, with no broker, and prints the events
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The pipeline file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// The source to use, if the pipeline has several
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Print the events that this sink would get, after the routes and transforms, as JSON
    #[arg(long, value_name = "NAME")]
    sink: Option<String>,
    /// The messages' routing key
    #[arg(long, value_name = "KEY", default_value = "", hide_default_value = true)]
    routing_key: String,
    /// The bodies' media type, such as application/json
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// The bodies' content encoding, such as gzip
    #[arg(long, value_name = "LABEL")]
    content_encoding: Option<String>,
    /// A header: NAME=TEXT, or NAME:=JSON for a typed value
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = broker::header)]
    headers: Vec<(String, serde_json::Value)>,
    /// Fail if any input is undecodable or fails a transform, after printing all the events
    #[arg(long)]
    strict: bool,
    /// Files that are each one message's body; - is standard input
    #[arg(required = true, value_name = "BODY")]
    bodies: Vec<PathBuf>,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let pipeline = OfflinePipeline::load(&args.config, &Registry::default())?;
    let mut tap = pipeline.tap(pick(&pipeline, args.source.as_deref())?, args.sink.as_deref())?;
    if args.sink.is_none() && pipeline.has_transforms() {
        tracing::info!("these events have passed no transform; --sink NAME shows what a sink gets");
    }
    let (metadata, mut total, mut failed) = (args.metadata()?, 0, 0);
    let mut report = |Tapped { events, failures, .. }| {
        failures.iter().for_each(|failure| tracing::warn!("{failure}"));
        total += events.len() + failures.len();
        failed += events.iter().filter_map(Event::decode_error).count() + failures.len();
        match print(&events) {
            // The verdict on the remaining input counts even if nobody reads the events.
            Err(error) if args.strict && error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            printed => printed.map_err(OutputError),
        }
    };
    for path in &args.bodies {
        report(tap.message(read_body(path)?, metadata.clone()))?;
    }
    report(tap.finish())?;
    ensure!(
        !args.strict || failed == 0,
        "{failed} of {total} events are undecodable or failed a transform"
    );
    Ok(())
}

impl Args {
    fn metadata(&self) -> serde_json::Result<Metadata> {
        let properties =
            [("content_type", &self.content_type), ("content_encoding", &self.content_encoding)];
        let properties =
            properties.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| Ok((name.as_str(), Value::deserialize(value)?)));
        Ok(Metadata {
            routing_key: self.routing_key.as_str().into(),
            headers: headers.collect::<serde_json::Result<_>>()?,
            properties: properties.collect(),
            ..Metadata::default()
        })
    }
}

fn pick<'a>(pipeline: &'a OfflinePipeline, name: Option<&str>) -> Result<&'a str, UsageError> {
    let names = Vec::from_iter(pipeline.sources());
    match (&names[..], names.iter().find(|own| Some(**own) == name)) {
        (_, Some(name)) => Ok(name),
        ([only], _) if name.is_none() => Ok(only),
        _ => Err(UsageError(format!("pick a source with --source: {}", names.join(", ")))),
    }
}

fn print(events: &[Event]) -> io::Result<()> {
    let (mut out, is_terminal) = (BufWriter::new(io::stdout().lock()), io::stdout().is_terminal());
    let (mut encoder, mut line) = (Encoder::default(), Vec::new());
    for event in events {
        line.clear();
        encoder.encode(event, &mut line);
        if is_terminal {
            line = escape_controls(&String::from_utf8_lossy(&line), &['\n']).into();
        }
        out.write_all(&line)?;
    }
    out.flush()
}
