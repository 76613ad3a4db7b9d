//! Three processes of one group share a super stream on three nodes, while nodes and processes are
//! killed. No message may be lost, and each partition must keep its order.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Read,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lapin::{
    ExchangeKind,
    options::ExchangeDeclareOptions,
    types::{AMQPValue, FieldTable},
};
use memchr::{memmem, memrchr};
use nix::sys::signal::Signal;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use super::{Options, producer::Producer, seconds, tally::SharedTally};
use crate::{
    consumer::{Consumer, Sink},
    process::Process,
    queue::Client,
    report,
};

pub const NAME: &str = "Three nodes, three processes on a super stream";

const SUPER_STREAM: &str = "chaos";
const PARTITIONS: [&str; 6] = ["chaos-0", "chaos-1", "chaos-2", "chaos-3", "chaos-4", "chaos-5"];
const PROCESSES: usize = 3;

/// The broker may wait a minute for a member that was on a lost node.
const PATIENCE: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillNode,
    KillProcess,
    StopProcess,
}

#[derive(Deserialize)]
struct Line {
    n: usize,
    partition: String,
    offset: u64,
}

struct Rig<'a> {
    commands: Vec<Vec<String>>,
    processes: Vec<Process>,
    log: &'a File,
    /// All the processes append to this file, so it has their lines in the order of writing.
    output: File,
    unread: Vec<u8>,
    tally: SharedTally,
    /// For each partition, the offset and the number of its latest new message.
    newest: HashMap<String, (u64, usize)>,
    peak_mib: f64,
}

pub async fn play(options: &Options, folder: &Path, log: &File) -> Result<()> {
    let (started, mut rng, broker) =
        (Instant::now(), Rng::with_seed(options.seed), &options.broker);
    let mut faults =
        [Fault::KillNode, Fault::KillProcess, Fault::StopProcess].repeat(options.repeats.get());
    rng.shuffle(&mut faults);
    let client = Client::connect(&broker.urls()[0]).await?;
    read_through_every_node(&client, options, folder, log).await?;
    declare(&client).await?;

    let mut rig = Rig::start(options, folder, log)?;
    let producer = Producer::start(broker.urls().into(), PARTITIONS.into(), rig.tally.clone());
    rig.recover().await?;
    let share = options.messages.get().div_ceil(faults.len());
    for fault in faults {
        let (sent, victim) = (rig.tally.lock().sent, rng.usize(..PROCESSES));
        eprintln!("{:4.0} s, {sent} sent: {fault:?}", started.elapsed().as_secs_f64());
        producer.allow(sent + share);
        let strike_at = sent + share * rng.usize(10..50) / 100;
        rig.wait_until(|rig| rig.tally.lock().written >= strike_at).await?;
        match fault {
            Fault::KillProcess => rig.restart(victim, Signal::SIGKILL).await?,
            Fault::StopProcess => rig.restart(victim, Signal::SIGTERM).await?,
            Fault::KillNode => {
                let node = broker.folder().join((victim + 1).to_string());
                broker.kill(&node).await?;
                let (restarted, read) = tokio::join!(broker.start(&node), rig.recover());
                restarted.and(read)?;
            }
        }
        rig.recover().await.with_context(|| format!("{fault:?}"))?;
        rig.wait_until(|rig| rig.tally.lock().sent >= sent + share).await?;
    }
    producer.stop().await?;
    let complete = rig.wait_until(|rig| rig.tally.lock().missing == 0).await;
    for index in 0..PROCESSES {
        rig.end(index, Signal::SIGTERM).await?;
    }

    let mut tally = rig.tally.lock();
    let aftermath = tally.take_aftermath();
    println!("### {NAME}\n");
    report::head(&["Sent", "Lost", "Duplicated", "Longest pause", "Peak memory", "Time"], 0);
    report::row(&[
        tally.sent.to_string(),
        tally.missing.to_string(),
        aftermath.duplicated.to_string(),
        seconds(aftermath.longest_pause),
        format!("{:.1} MiB", rig.peak_mib),
        seconds(started.elapsed()),
    ]);
    complete.with_context(|| format!("{} messages were lost", tally.missing))
}

/// A stream with one replica is on one node, so the other two must lead a reader to it.
async fn read_through_every_node(
    client: &Client,
    options: &Options,
    folder: &Path,
    log: &File,
) -> Result<()> {
    const STREAM: &str = "chaos-alone";
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("stream".into()));
    arguments.insert("x-initial-cluster-size".into(), AMQPValue::LongInt(1));
    let durable = lapin::options::QueueDeclareOptions::durable();
    client.channel().queue_declare(STREAM.into(), durable, arguments).await?;
    client.channel().confirm_select(Default::default()).await?;
    ensure!(client.publish_persistent(STREAM, b"alone").await?, "the broker refused a message");
    for url in options.broker.stream_urls() {
        let source = json!({"connection_string": url, "queue": STREAM});
        let mut command = Consumer::ours(&options.binary, Sink::Pipe).prepare(&[source], folder)?;
        command.extend(["--from", "0"].map(String::from));
        let (mut process, mut output) = Process::spawn(&command, log.try_clone()?.into())?;
        let (status, mut text) = (process.exit().await?, String::new());
        tokio::io::AsyncReadExt::read_to_string(&mut output, &mut text).await?;
        ensure!(
            status.success() && text.contains(r#""message":"alone""#),
            "a node did not lead to the stream"
        );
    }
    client.delete(STREAM).await
}

async fn declare(client: &Client) -> Result<()> {
    let (channel, durable) =
        (client.channel(), ExchangeDeclareOptions { durable: true, ..Default::default() });
    channel
        .exchange_declare(SUPER_STREAM.into(), ExchangeKind::Direct, durable, Default::default())
        .await?;
    for (index, partition) in (0..).zip(PARTITIONS) {
        client.recreate(partition, "stream").await?;
        let mut order = FieldTable::default();
        order.insert("x-stream-partition-order".into(), AMQPValue::LongInt(index));
        let key = index.to_string().into();
        channel
            .queue_bind(partition.into(), SUPER_STREAM.into(), key, Default::default(), order)
            .await?;
    }
    Ok(())
}

impl<'a> Rig<'a> {
    fn start(options: &Options, folder: &Path, log: &'a File) -> Result<Self> {
        let path = folder.join("output");
        File::create(&path)?;
        let mut rig = Self {
            commands: Vec::new(),
            processes: Vec::new(),
            log,
            output: File::open(&path)?,
            unread: Vec::new(),
            tally: SharedTally::default(),
            newest: HashMap::new(),
            peak_mib: 0.0,
        };
        for index in 0..PROCESSES {
            let mut urls = options.broker.stream_urls().to_vec();
            urls.rotate_left(index);
            let source = json!({
                "connection_string": urls,
                "queue": SUPER_STREAM,
                "stream": {"group": "chaos", "super_stream": true, "offset": "first"},
                "decoding": {"codec": "json"},
            });
            let folder = folder.join(index.to_string());
            fs::create_dir(&folder)?;
            let mut command = Vec::from(
                ["sh", "-c", r#"exec "$@" >>"$0""#, &path.to_string_lossy()].map(String::from),
            );
            command
                .extend(Consumer::ours(&options.binary, Sink::Pipe).prepare(&[source], &folder)?);
            rig.commands.push(command);
            rig.processes.push(rig.spawn(index)?);
        }
        Ok(rig)
    }

    fn spawn(&self, index: usize) -> Result<Process> {
        Ok(Process::spawn(&self.commands[index], self.log.try_clone()?.into())?.0)
    }

    async fn end(&mut self, index: usize, signal: Signal) -> Result<()> {
        self.peak_mib = self.peak_mib.max(self.processes[index].peak_mib()?);
        let status = self.processes[index].end(signal).await?;
        ensure!(
            signal == Signal::SIGKILL || status.success(),
            "a process did not stop cleanly ({status})"
        );
        Ok(())
    }

    /// The others must take over its partitions before it comes back.
    async fn restart(&mut self, index: usize, signal: Signal) -> Result<()> {
        self.end(index, signal).await?;
        let ended = self.processes.remove(index);
        self.recover().await?;
        self.processes.insert(index, self.spawn(index)?);
        drop(ended);
        Ok(())
    }

    /// Waits until every partition has had a message that was published after now.
    async fn recover(&mut self) -> Result<()> {
        let published = self.tally.lock().published();
        let is_flowing =
            |rig: &Self, name: &str| rig.newest.get(name).is_some_and(|(_, n)| *n >= published);
        self.wait_until(|rig| PARTITIONS.iter().all(|name| is_flowing(rig, name))).await
    }

    async fn wait_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        while !done(self) {
            sleep(Duration::from_millis(10)).await;
            self.processes.iter_mut().try_for_each(Process::ensure_running)?;
            self.read_output()?;
            ensure!(self.tally.lock().current_pause() < PATIENCE, "nothing new for {PATIENCE:?}");
        }
        Ok(())
    }

    /// Fails if a message is written for the first time after a later one of its partition.
    fn read_output(&mut self) -> Result<()> {
        self.output.read_to_end(&mut self.unread)?;
        let whole = memrchr(b'\n', &self.unread).map_or(0, |newline| newline + 1);
        let (mut tally, now) = (self.tally.lock(), Instant::now());
        for line in self.unread[..whole].split(|byte| *byte == b'\n') {
            // A killed process may leave half a line, which was not stored and has to come again.
            let last_object = memmem::rfind(line, br#"{"n":"#).map(|start| &line[start..]);
            let Some(Ok(Line { n, partition, offset })) = last_object.map(serde_json::from_slice)
            else {
                continue;
            };
            let written = tally.written;
            tally.write(n, now)?;
            if tally.written > written {
                ensure!(
                    partition == PARTITIONS[n % PARTITIONS.len()],
                    "message {n} is not of {partition}"
                );
                let before = self.newest.insert(partition, (offset, n));
                ensure!(
                    before.is_none_or(|(last, _)| last < offset),
                    "message {n} is out of order"
                );
            }
        }
        self.unread.drain(..whole);
        Ok(())
    }
}
