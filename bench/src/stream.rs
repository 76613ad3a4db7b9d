//! Reads a stream of JSON logs over AMQP 0-9-1 and over the stream protocol.
//!
//! The broker stores messages in chunks, whose size depends on the producer and sets the highest
//! rate. So the stream is filled once by each kind of producer.

#[path = "../../tests/suite/support/stream_client.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod client;

use std::{
    num::NonZero,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use client::{StreamClient, entry};
use fastrand::Rng;
use futures_util::{StreamExt, TryStreamExt, stream};
use memchr::memchr_iter;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::{io::AsyncReadExt, time::sleep};

use crate::{
    consumer::{Consumer, Sink},
    process::Process,
    queue::Client,
    report::{self, median},
    workload::JSON_1,
};

const STREAM: &str = "amqp-source-bench.stream";
const PIPE_BYTES: usize = 1 << 20;
const CONCURRENT_PUBLISHES: usize = 256;

/// For the figure of memory, nobody reads the output for this long.
const STALL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// How many messages the stream holds.
    #[arg(long, default_value = "1000000")]
    messages: NonZero<usize>,
    /// How often it is read over each protocol.
    #[arg(long, default_value = "3")]
    rounds: NonZero<usize>,
    /// The amqp-source binary.
    #[arg(long, env = "AMQP_SOURCE")]
    binary: String,
    /// The broker.
    #[arg(long, env = "AMQP_URL", hide_env_values = true)]
    url: String,
    /// The broker's port for the stream protocol.
    #[arg(long, env = "STREAM_URL", hide_env_values = true)]
    stream_url: String,
}

struct Round {
    rate: f64,
    cpu_micros: f64,
    peak_mib: f64,
}

pub async fn run(options: Options) -> Result<()> {
    let (client, bodies) =
        (Client::connect(&options.url).await?, JSON_1.bodies(1, &mut Rng::with_seed(1))?);
    let columns = [
        "Filled",
        "Protocol",
        "Events a second",
        "Times 0-9-1",
        "CPU",
        "Peak MiB",
        "With a stalled sink",
    ];
    report::head(&columns, 2);
    for is_batched in [true, false] {
        client.recreate(STREAM, "stream").await?;
        fill(&client, &options, &bodies, is_batched).await?;
        let mut rates = Vec::new();
        for (protocol, url) in [("0-9-1", &options.url), ("stream", &options.stream_url)] {
            let mut rounds = Vec::new();
            for _ in 0..options.rounds.get() {
                rounds.push(read(&options, url, Duration::ZERO).await?);
            }
            let stalled = read(&options, url, STALL).await?;
            let figure = |of: fn(&Round) -> f64| median(rounds.iter().map(of));
            rates.push(figure(|round| round.rate));
            report::row(&[
                if is_batched { "In batches" } else { "Over AMQP" }.into(),
                format!("`{protocol}`"),
                format!("{:.0}", figure(|round| round.rate)),
                format!("{:.1}", figure(|round| round.rate) / rates[0]),
                format!("{:.2}", figure(|round| round.cpu_micros)),
                format!("{:.0}", figure(|round| round.peak_mib)),
                format!("{:.0}", stalled.peak_mib),
            ]);
        }
    }
    client.delete(STREAM).await
}

async fn fill(
    client: &Client,
    options: &Options,
    bodies: &[Vec<u8>],
    is_batched: bool,
) -> Result<()> {
    let count = options.messages.get();
    if !is_batched {
        let publishes = stream::iter(bodies.iter().cycle().take(count))
            .map(|body| client.publish(STREAM, body));
        publishes.buffer_unordered(CONCURRENT_PUBLISHES).try_collect::<()>().await?;
        while client.ready(STREAM).await? < count {
            sleep(Duration::from_millis(200)).await;
        }
        return Ok(());
    }
    let address = options.stream_url.rsplit('@').next().and_then(|rest| rest.split('/').next());
    let mut producer = StreamClient::connect(address.context("the URL has no host")?, STREAM)?;
    let entries = Vec::from_iter(bodies.iter().map(|body| entry(body)));
    for sent in (0..count).step_by(entries.len()) {
        producer.publish(&entries[..entries.len().min(count - sent)])?;
    }
    Ok(())
}

/// Measures one process from its start to its last line, or only through a stall.
async fn read(options: &Options, url: &str, stall: Duration) -> Result<Round> {
    let (folder, messages) = (tempfile::tempdir()?, options.messages.get());
    let source = json!({"connection_string": url, "queue": STREAM, "stream": {"offset": "first"}, "decoding": {"codec": "json"}});
    // The position goes to the temporary folder, so each round starts at the first message.
    let mut command = vec!["env".into(), format!("XDG_STATE_HOME={}", folder.path().display())];
    command.extend(Consumer::ours(&options.binary, Sink::Pipe).prepare(&[source], folder.path())?);
    let started = Instant::now();
    let (mut process, mut output) = Process::spawn(&command, Stdio::null())?;
    #[cfg(target_os = "linux")]
    nix::fcntl::fcntl(&output, nix::fcntl::F_SETPIPE_SZ(PIPE_BYTES.try_into()?))?;
    sleep(stall).await;
    let (mut lines, mut chunk) = (0, Vec::with_capacity(PIPE_BYTES));
    while lines < messages && (stall.is_zero() || lines == 0) {
        chunk.clear();
        ensure!(output.read_buf(&mut chunk).await? > 0, "the output ended after {lines} events");
        lines += memchr_iter(b'\n', &chunk).count();
    }
    ensure!(lines <= messages, "wrote {lines} lines for {messages} events");
    let round = Round {
        rate: messages as f64 / started.elapsed().as_secs_f64(),
        cpu_micros: process.cpu()?.as_secs_f64() * 1e6 / messages as f64,
        peak_mib: process.peak_mib()?,
    };
    process.end(Signal::SIGKILL).await?;
    Ok(round)
}
