//! The scenario with a supervisor: default settings on a default quorum queue, poison messages, and
//! a receiver that says no. Every message must end in the receiver or in the quarantine.

mod receiver;

use std::{
    fs::{self, File},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use nix::sys::signal::Signal;
use receiver::{Mood, Receiver};
use serde_json::json;
use tokio::{select, time::sleep};

use super::{
    Options,
    producer::Producer,
    seconds,
    tally::{SharedTally, Tally},
};
use crate::{process::Process, queue::Client, report};

pub const NAME: &str = "One node, a supervisor, poison messages and a receiver that says no";

const QUEUE: &str = "amqp-source-chaos.supervised";

/// More than the 20 deliveries that a quorum queue allows.
const KILLS_IN_A_LOOP: usize = 25;

/// Longer than the 30 s after which RabbitMQ drops a peer that does not read.
const LONG_PAUSE: Duration = Duration::from_secs(40);
const SHORT_PAUSE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Outage,
    Silence,
    KillLoop,
}

/// Starts the process again whenever it has been killed.
struct Supervisor<'a> {
    command: Vec<String>,
    log: &'a File,
    receiver: &'a Receiver,
    process: Process,
    restarts: usize,
    peak_mib: f64,
}

pub async fn play(options: &Options, folder: &Path, log: &File) -> Result<()> {
    let (started, url, tally) = (Instant::now(), &options.broker.urls()[0], SharedTally::default());
    let client = Client::connect(url).await?;
    client.recreate(QUEUE, "quorum").await?;
    client.delete(&format!("{QUEUE}.quarantine")).await?;
    let (messages, repeats) = (options.messages.get(), options.repeats.get());
    let receiver = Receiver::start(tally.clone(), messages.div_ceil(repeats)).await?;
    let pipeline = json!({
        "data_dir": folder,
        "sources": {"in": {"connection_string": url, "queue": QUEUE}},
        "sinks": {"out": {"type": "otlp", "inputs": ["in"], "endpoint": format!("http://127.0.0.1:{}", receiver.port)}},
    });
    let path = folder.join("supervised.yaml");
    fs::write(&path, pipeline.to_string())?;
    let command = |words: &[&str]| {
        let (binary, path) = (options.binary.as_str(), path.to_string_lossy());
        Vec::from_iter([&[binary], words, &["-c", &path]].concat().into_iter().map(String::from))
    };

    let producer = Producer::start(vec![url.clone()], vec![QUEUE], tally.clone());
    let mut supervisor = Supervisor::start(command(&["run"]), log, &receiver)?;
    let mut faults = [Fault::Outage, Fault::Silence, Fault::KillLoop].repeat(repeats);
    Rng::with_seed(options.seed).shuffle(&mut faults);
    for (count, fault) in (1..).zip(&faults) {
        let total = messages * count / faults.len();
        eprintln!(
            "{:4.0} s, {} sent: {fault:?}",
            started.elapsed().as_secs_f64(),
            tally.lock().sent
        );
        producer.allow(total);
        supervisor.suffer(*fault, if options.short { SHORT_PAUSE } else { LONG_PAUSE }).await?;
        // The producer keeps up a trickle, so a later message always follows.
        let is_through = |tally: &Tally| tally.sent >= total && tally.newest_written >= Some(total);
        supervisor.run_until(|| is_through(&tally.lock())).await?;
    }
    producer.stop().await?;

    // From here on nothing is refused, so that the replay shows what the quarantine has.
    receiver.set_mood(Mood::Kind);
    let (restarts, peak_mib) = supervisor.stop().await?;
    run_to_end(&command(&["run", "--exit-when-idle", "2s"]), log).await?;
    let delivered = tally.lock().written;
    let duplicated = tally.lock().take_aftermath().duplicated;
    run_to_end(&command(&["quarantine", "replay"]), log).await?;

    let mut tally = tally.lock();
    println!("### {NAME}\n");
    let columns = [
        "Sent",
        "Lost",
        "Only in the quarantine",
        "In both",
        "Duplicated",
        "Restarts",
        "Peak memory",
        "Time",
    ];
    report::head(&columns, 0);
    report::row(&[
        tally.sent.to_string(),
        tally.missing.to_string(),
        (tally.written - delivered).to_string(),
        tally.take_aftermath().duplicated.to_string(),
        duplicated.to_string(),
        restarts.to_string(),
        format!("{peak_mib:.1} MiB"),
        seconds(started.elapsed()),
    ]);
    println!();
    ensure!(tally.missing == 0, "{} messages were lost", tally.missing);
    ensure!(tally.written > delivered, "no message went to the quarantine, so it was not tested");
    Ok(())
}

async fn run_to_end(command: &[String], log: &File) -> Result<()> {
    let (program, arguments) = (&command[0], &command[1..]);
    let mut command = tokio::process::Command::new(program);
    let status =
        command.args(arguments).stderr(log.try_clone()?).kill_on_drop(true).status().await?;
    ensure!(status.success(), "`{}` ended with {status}", arguments.join(" "));
    Ok(())
}

impl<'a> Supervisor<'a> {
    fn start(command: Vec<String>, log: &'a File, receiver: &'a Receiver) -> Result<Self> {
        let (process, _) = Process::spawn(&command, log.try_clone()?.into())?;
        Ok(Self { command, log, receiver, process, restarts: 0, peak_mib: 0.0 })
    }

    async fn suffer(&mut self, fault: Fault, pause: Duration) -> Result<()> {
        self.run_for(Duration::from_millis(500)).await?;
        self.receiver.set_mood(if let Fault::Silence = fault { Mood::Silent } else { Mood::Down });
        if let Fault::KillLoop = fault {
            for _ in 0..KILLS_IN_A_LOOP {
                self.run_for(Duration::from_millis(400)).await?;
                self.kill_and_restart().await?;
            }
        } else {
            self.run_for(pause).await?;
        }
        self.receiver.set_mood(Mood::Picky);
        Ok(())
    }

    async fn run_for(&mut self, time: Duration) -> Result<()> {
        let until = Instant::now() + time;
        self.run_until(|| Instant::now() >= until).await
    }

    /// No message may end the run, so a process that exits by itself fails the scenario.
    async fn run_until(&mut self, is_done: impl Fn() -> bool) -> Result<()> {
        while !is_done() {
            select! {
                () = self.receiver.crashed() => self.kill_and_restart().await?,
                () = sleep(Duration::from_millis(10)) => self.process.ensure_running()?,
            }
        }
        Ok(())
    }

    async fn kill_and_restart(&mut self) -> Result<()> {
        self.peak_mib = self.peak_mib.max(self.process.peak_mib()?);
        self.process.end(Signal::SIGKILL).await?;
        (self.process, _) = Process::spawn(&self.command, self.log.try_clone()?.into())?;
        self.restarts += 1;
        Ok(())
    }

    /// Returns the number of restarts, and the peak memory of any process in MiB.
    async fn stop(mut self) -> Result<(usize, f64)> {
        let peak_mib = self.peak_mib.max(self.process.peak_mib()?);
        self.process.end(Signal::SIGTERM).await?;
        Ok((self.restarts, peak_mib))
    }
}
