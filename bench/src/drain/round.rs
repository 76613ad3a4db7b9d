//! One consumer empties one full queue.

use std::{
    cell::Cell,
    io::{Read, Seek},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use memchr::{memchr_iter, memmem};
use nix::sys::signal::Signal;
use tokio::{
    io::AsyncReadExt,
    process::ChildStdout,
    time::{sleep, timeout},
};

use super::QUEUE;
use crate::{process::Process, queue::Client, receiver::Receiver};

const LOOK_EVERY: Duration = Duration::from_millis(10);

/// A process that uses no more than this between two looks is idle.
const IDLE_CPU: Duration = Duration::from_millis(1);

/// Idle for this long beside an empty queue, a consumer is done.
const QUIET: Duration = Duration::from_millis(400);

/// It gets this long if lines are still missing.
const PATIENCE: Duration = Duration::from_secs(5);

const TIME_LIMIT: Duration = Duration::from_secs(600);
const PIPE_BYTES: usize = 1 << 20;

pub struct Round {
    /// From the start of the process to the end of its work.
    pub elapsed: Duration,
    pub cpu: Duration,
    pub peak_mib: f64,
}

/// Fails unless the queue ends empty and the output has the `expected` number of lines.
pub async fn run(
    client: &Client,
    command: &[String],
    expected: Option<usize>,
    receiver: Option<&Receiver>,
) -> Result<Round> {
    let mut log = tempfile::tempfile()?;
    let started = Instant::now();
    let (process, output) = Process::spawn(command, log.try_clone()?.into())?;
    let lines = Cell::new(0);
    let complete = || expected.is_none_or(|expected| lines.get() >= expected);
    let work = async {
        let watching = watch(process, started, client, receiver, complete);
        let (round, ()) = tokio::try_join!(watching, count_lines(output, &lines))?;
        let lines = lines.get();
        let expected = expected.unwrap_or(lines);
        ensure!(lines == expected, "wrote {lines} lines for {expected} events");

        client.await_consumers(QUEUE, 0).await?;
        // What was not acknowledged comes back a moment after the consumer has gone.
        sleep(Duration::from_millis(200)).await;
        let left = client.ready(QUEUE).await?;
        ensure!(left == 0, "left {left} messages unacknowledged");
        Ok(round)
    };
    let result = timeout(TIME_LIMIT, work).await.context("did not drain the queue").flatten();
    if result.is_err() {
        let mut text = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut text)?;
        eprint!("{}", String::from_utf8_lossy(&text));
    }
    result
}

/// Waits until the queue is empty and the process has gone quiet, and ends it.
async fn watch(
    mut process: Process,
    started: Instant,
    client: &Client,
    receiver: Option<&Receiver>,
    output_complete: impl Fn() -> bool,
) -> Result<Round> {
    let (mut last_busy, mut cpu) = (started, Duration::ZERO);
    while last_busy.elapsed() < if output_complete() { QUIET } else { PATIENCE } {
        sleep(LOOK_EVERY).await;
        process.ensure_running()?;
        let before = std::mem::replace(&mut cpu, process.cpu()?);
        if cpu - before > IDLE_CPU || client.ready(QUEUE).await? > 0 {
            last_busy = Instant::now();
        }
        last_busy = last_busy.max(receiver.and_then(Receiver::last_answer).unwrap_or(started));
    }
    let round = Round { elapsed: last_busy - started, cpu, peak_mib: process.peak_mib()? };
    process.end(Signal::SIGTERM).await?;
    Ok(round)
}

async fn count_lines(mut output: ChildStdout, lines: &Cell<usize>) -> Result<()> {
    #[cfg(target_os = "linux")]
    nix::fcntl::fcntl(&output, nix::fcntl::F_SETPIPE_SZ(PIPE_BYTES.try_into()?))?;
    let mut chunk = Vec::with_capacity(PIPE_BYTES);
    while output.read_buf(&mut chunk).await? > 0 {
        // Undecodable input is a line too, but not the work that is to be measured.
        let failure = memmem::find(&chunk, b"\"decode_error\"").map(|at| &chunk[at..]);
        let cause = failure.and_then(|rest| rest.split(|byte| *byte == b'\n').next());
        ensure!(cause.is_none(), "wrote {}", String::from_utf8_lossy(cause.unwrap_or_default()));
        lines.set(lines.get() + memchr_iter(b'\n', &chunk).count());
        chunk.clear();
    }
    Ok(())
}
