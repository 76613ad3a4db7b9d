//! The chaos run: numbered messages through faults, with an account of every one.

mod broker;
mod producer;
mod proxy;
mod rig;
mod scenario;
mod super_stream;
mod supervised;
mod tally;
mod worker;

use std::{
    fs::{self, File},
    num::NonZero,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use broker::Broker;
use fastrand::Rng;
use rig::Rig;
use scenario::{CLUSTER, Fault, ONE_NODE, Scenario};
use tally::Aftermath;
use tokio::time::timeout;

use crate::report;

const LOG_LINES_ON_FAILURE: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    /// The form for CI: fewer messages, and each fault once.
    #[arg(long)]
    short: bool,
    /// How many messages the broker is to confirm, at least.
    #[arg(long, default_value = "1000000", default_value_if("short", "true", "30000"))]
    messages: NonZero<usize>,
    /// How often each fault strikes.
    #[arg(long, default_value = "3", default_value_if("short", "true", "1"))]
    repeats: NonZero<usize>,
    /// Seconds after which a scenario fails.
    #[arg(long, default_value = "1200", default_value_if("short", "true", "400"))]
    time_limit: u64,
    /// Decides the order of the faults, and where they strike.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Play only the scenarios whose titles have this word.
    #[arg(long)]
    only: Option<String>,
    /// The amqp-source binary.
    #[arg(long, env = "AMQP_SOURCE")]
    binary: String,
    #[command(flatten)]
    broker: Broker,
}

/// One fault, and what followed until the next.
type Episode = (Fault, Aftermath);

/// Runs the scenarios that fit the broker.
pub async fn run(options: Options) -> Result<()> {
    let scenario = if options.broker.is_cluster() { &CLUSTER } else { &ONE_NODE };
    attempt(scenario.name, &options, async |folder, log| {
        play(scenario, &options, folder, log).await
    })
    .await?;
    if options.broker.is_cluster() {
        let play =
            async |folder: &Path, log: &File| super_stream::play(&options, folder, log).await;
        attempt(super_stream::NAME, &options, play).await?;
    } else {
        let play = async |folder: &Path, log: &File| supervised::play(&options, folder, log).await;
        attempt(supervised::NAME, &options, play).await?;
    }
    Ok(())
}

/// Plays one scenario within the time limit, and shows the end of the log if it fails.
async fn attempt(
    name: &str,
    options: &Options,
    play: impl AsyncFnOnce(&Path, &File) -> Result<()>,
) -> Result<()> {
    if options.only.as_ref().is_some_and(|word| !name.contains(word)) {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let log_path = folder.path().join("log");
    let log = File::options().create(true).append(true).open(&log_path)?;
    let limit = Duration::from_secs(options.time_limit);
    let result = timeout(limit, play(folder.path(), &log)).await;
    let result = result.with_context(|| format!("not done within {limit:?}")).flatten();
    if result.is_err() {
        let log = fs::read_to_string(log_path)?;
        let skipped = log.lines().count().saturating_sub(LOG_LINES_ON_FAILURE);
        log.lines().skip(skipped).for_each(|line| eprintln!("{line}"));
    }
    result.with_context(|| format!("{name}, seed {}", options.seed))
}

async fn play(scenario: &Scenario, options: &Options, folder: &Path, log: &File) -> Result<()> {
    let started = Instant::now();
    let mut rng = Rng::with_seed(options.seed);
    let mut faults = scenario.faults.repeat(options.repeats.get());
    rng.shuffle(&mut faults);
    let share = options.messages.get().div_ceil(faults.len());

    let mut rig = Rig::start(scenario, &options.broker, &options.binary, folder, log).await?;
    let shared = rig.tally.clone();
    let mut episodes = Vec::new();
    for fault in faults {
        let sent = shared.lock().sent;
        eprintln!("{:4.0} s, {sent} sent: {}", started.elapsed().as_secs_f64(), fault.name());
        rig.survive(fault, sent + share, &mut rng).await.context(fault.name())?;
        episodes.push((fault, shared.lock().take_aftermath()));
    }
    let peak_mib = rig.finish().await?;

    let mut tally = shared.lock();
    if let Some((_, last)) = episodes.last_mut() {
        *last = last.and(tally.take_aftermath());
    }
    let whole = total(episodes.iter());
    println!("### {}\n", scenario.name);
    report::head(&["Sent", "Lost", "Duplicated", "Longest pause", "Peak memory", "Time"], 0);
    report::row(&[
        tally.sent.to_string(),
        tally.missing.to_string(),
        whole.duplicated.to_string(),
        seconds(whole.longest_pause),
        format!("{peak_mib:.1} MiB"),
        seconds(started.elapsed()),
    ]);
    print_faults(scenario, &episodes);
    ensure!(tally.missing == 0, "{} messages were lost", tally.missing);
    Ok(())
}

fn print_faults(scenario: &Scenario, episodes: &[Episode]) {
    println!();
    report::head(&["Fault", "Times", "Duplicated", "Longest pause"], 1);
    for fault in scenario.faults {
        let own = episodes.iter().filter(|(struck, _)| struck == fault);
        let Aftermath { duplicated, longest_pause } = total(own.clone());
        report::row(&[
            fault.name().into(),
            own.count().to_string(),
            duplicated.to_string(),
            seconds(longest_pause),
        ]);
    }
    println!();
}

fn total<'a>(episodes: impl Iterator<Item = &'a Episode>) -> Aftermath {
    episodes.map(|(_, aftermath)| *aftermath).fold(Aftermath::default(), Aftermath::and)
}

fn seconds(duration: Duration) -> String {
    format!("{:.1} s", duration.as_secs_f64())
}
