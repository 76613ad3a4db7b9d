//! The drain benchmark: what each consumer spends on a backlog.

mod round;

use std::{env, num::NonZero, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use fastrand::Rng;
use round::Round;

use crate::{
    consumer::{Consumer, Sink},
    queue::Client,
    receiver::Receiver,
    registry::Registry,
    report::{self, median},
    workload::{WORKLOADS, Workload},
};

const QUEUE: &str = "amqp-source-bench.drain";
const DEFAULT_PREFETCH: u16 = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// Other consumers to measure; `{}` in the command stands for a Vector-style pipeline file.
    #[arg(value_name = "NAME[:blackhole]=COMMAND")]
    others: Vec<Consumer>,
    /// Run only this workload. May be repeated.
    #[arg(long, value_parser = PossibleValuesParser::new(WORKLOADS.map(|workload| workload.name)))]
    workload: Vec<String>,
    /// How often each consumer drains each workload.
    #[arg(long, default_value = "3")]
    rounds: NonZero<usize>,
    /// Multiplies the number of messages.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Multiplies the size of a message.
    #[arg(long, default_value = "1")]
    size: NonZero<usize>,
    /// 0 leaves each consumer its default, and bare lapin 1000.
    #[arg(long, default_value_t = DEFAULT_PREFETCH)]
    prefetch: u16,
    /// Also measure the `otlp` sink.
    #[arg(long)]
    otlp: bool,
    /// Also measure the `otlp` sink with a receiver that takes this many seconds to answer.
    #[arg(long, requires = "otlp")]
    delay: Option<f64>,
    /// Decides the records.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The amqp-source binary.
    #[arg(long, env = "AMQP_SOURCE")]
    binary: String,
    /// The broker.
    #[arg(long, env = "AMQP_URL", hide_env_values = true)]
    url: String,
}

/// What a queue is filled with.
struct Backlog {
    bodies: Vec<Vec<u8>>,
    messages: usize,
    events: usize,
}

/// One row of the table: a consumer, and its rounds on one workload.
struct Entrant {
    name: String,
    /// `None` for bare lapin.
    consumer: Option<Consumer>,
    /// Where an `otlp` sink sends to.
    receiver: Option<Receiver>,
    rounds: Vec<Round>,
}

pub async fn run(options: Options) -> Result<()> {
    let client = Client::connect(&options.url).await?;
    let folder = tempfile::tempdir()?;
    print_head(&options.others);
    for workload in WORKLOADS {
        if options.workload.is_empty() || options.workload.iter().any(|name| name == workload.name)
        {
            let result = measure(&workload, &options, &client, folder.path()).await;
            client.delete(QUEUE).await?;
            result.context(workload.name)?;
        }
    }
    Ok(())
}

async fn measure(
    workload: &Workload,
    options: &Options,
    client: &Client,
    folder: &Path,
) -> Result<()> {
    let messages = (workload.messages as f64 * options.scale) as usize;
    ensure!(messages > 0, "--scale {} leaves no messages", options.scale);
    let backlog = Backlog {
        bodies: workload.bodies(options.size.get(), &mut Rng::with_seed(options.seed))?,
        events: messages * workload.events_per_message(options.size.get()),
        messages,
    };
    let mut source = workload.source(folder)?;
    let registry = Registry::start().await?;
    if workload.has_registry {
        source["decoding"] = registry.decoding();
    }
    source["connection_string"] = options.url.as_str().into();
    source["queue"] = QUEUE.into();
    if options.prefetch > 0 {
        source["prefetch_count"] = options.prefetch.into();
    }
    let sources = [source];

    let mut entrants = entrants(workload, options).await?;
    // Taking turns spreads a machine's slow spells over all consumers.
    for _ in 0..options.rounds.get() {
        for Entrant { name, consumer, receiver, rounds } in &mut entrants {
            let (command, lines) = match consumer {
                None => (baseline_command(options, messages)?, None),
                Some(consumer) => (
                    consumer.prepare_with_remap(&sources, workload.remap, folder)?,
                    (consumer.sink == Sink::Pipe).then_some(backlog.events),
                ),
            };
            client.fill(QUEUE, &backlog.bodies, messages).await?;
            let round = round::run(client, &command, lines, receiver.as_ref());
            rounds.push(round.await.context(name.clone())?);
            if let Some(receiver) = receiver {
                let requests = receiver.take();
                let counts = requests.iter().map(|request| Ok(request.records()?.len()));
                let sent = counts.sum::<Result<usize>>()?;
                ensure!(sent == backlog.events, "{name} sent {sent} of {} events", backlog.events);
            }
        }
    }
    for entrant in &entrants {
        print_row(workload, &backlog, entrant, &entrants, &options.others);
    }
    Ok(())
}

/// Bare lapin comes first. It speaks 0-9-1 on every workload, and the others sit out AMQP 1.0
/// and the schema registry.
async fn entrants(workload: &Workload, options: &Options) -> Result<Vec<Entrant>> {
    let ours = [Sink::Pipe, Sink::Blackhole].map(|sink| Consumer::ours(&options.binary, sink));
    let others =
        options.others.iter().filter(|_| !workload.amqp10 && !workload.has_registry).cloned();
    let consumers = ours.into_iter().chain(others).map(Some);
    let entrant = |consumer: Option<Consumer>| Entrant {
        name: consumer.as_ref().map_or("bare lapin", |consumer| &consumer.name).into(),
        consumer,
        receiver: None,
        rounds: Vec::new(),
    };
    let mut all: Vec<_> = [None].into_iter().chain(consumers).map(entrant).collect();
    for delay in options.otlp.then_some(0.0).into_iter().chain(options.delay) {
        let receiver = Receiver::start(Duration::try_from_secs_f64(delay)?).await?;
        let mut consumer = Consumer::ours(&options.binary, receiver.sink());
        if delay > 0.0 {
            consumer.name += &format!(", {delay} s away");
        }
        all.push(Entrant { receiver: Some(receiver), ..entrant(Some(consumer)) });
    }
    Ok(all)
}

fn baseline_command(options: &Options, messages: usize) -> Result<Vec<String>> {
    let prefetch = if options.prefetch == 0 { DEFAULT_PREFETCH } else { options.prefetch };
    Ok(vec![
        env::current_exe()?.to_string_lossy().into(),
        "baseline".into(),
        options.url.clone(),
        QUEUE.into(),
        prefetch.to_string(),
        messages.to_string(),
    ])
}

impl Entrant {
    fn cpu_seconds(&self) -> f64 {
        median(self.rounds.iter().map(|round| round.cpu.as_secs_f64()))
    }

    fn seconds(&self) -> f64 {
        median(self.rounds.iter().map(|round| round.elapsed.as_secs_f64()))
    }
}

fn print_head(others: &[Consumer]) {
    let columns = [
        "Workload",
        "Consumer",
        "CPU µs/event",
        "CPU ns/byte",
        "Events/s",
        "Peak MiB",
        "CPU, times bare lapin",
        "Rate, of bare lapin",
    ];
    let mut columns = Vec::from(columns.map(String::from));
    columns.extend(others.iter().map(|other| format!("CPU, times less than {}", other.name)));
    report::head(&columns, 2);
}

fn print_row(
    workload: &Workload,
    backlog: &Backlog,
    entrant: &Entrant,
    all: &[Entrant],
    others: &[Consumer],
) {
    let (cpu, events, bare) = (entrant.cpu_seconds(), backlog.events as f64, &all[0]);
    let bytes: usize = backlog.bodies.iter().cycle().take(backlog.messages).map(Vec::len).sum();
    let mut cells = vec![
        format!("`{}`", workload.name),
        entrant.name.clone(),
        format!("{:.2}", cpu * 1e6 / events),
        format!("{:.2}", cpu * 1e9 / bytes as f64),
        format!("{:.0}", events / entrant.seconds()),
        format!("{:.1}", median(entrant.rounds.iter().map(|round| round.peak_mib))),
        format!("{:.2}", cpu / bare.cpu_seconds()),
        format!("{:.0}%", 100.0 * bare.seconds() / entrant.seconds()),
    ];
    cells.extend(others.iter().map(|other| {
        let other = all.iter().find(|entrant| entrant.name == other.name);
        other.map_or_else(String::new, |other| format!("{:.1}", other.cpu_seconds() / cpu))
    }));
    report::row(&cells);
}
