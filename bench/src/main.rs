//! Benchmarks and the chaos run. `scripts/bench` and `scripts/chaos` give them a broker.
//!
//! All but `decode` drive the `amqp-source` binary from outside, with lapin as an independent
//! client, and read its CPU time and memory as Linux reports them.

mod baseline;
mod chaos;
mod consumer;
mod decode;
mod drain;
mod fan_in;
mod latency;
mod process;
mod queue;
mod receiver;
mod registry;
mod report;
mod samples;
mod stream;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
#[command(about)]
enum Mode {
    /// Fill a queue, let each consumer drain it in turn, and print medians.
    Drain(drain::Options),
    /// Time messages from publish to output at a low rate, then measure an idle source.
    Latency(latency::Options),
    /// Time messages from many sources to one distant OTLP receiver.
    FanIn(fan_in::Options),
    /// Read a stream over AMQP 0-9-1 and over the stream protocol.
    Stream(stream::Options),
    /// Measure each framer and codec, with no broker.
    Decode(decode::Options),
    /// Send numbered messages through faults, and fail if one is lost.
    Chaos(chaos::Options),
    /// The bare-lapin consumer, which `drain` starts as a process of its own.
    #[command(hide = true)]
    Baseline(baseline::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Mode::parse() {
        Mode::Drain(options) => until_terminated(drain::run(options)).await,
        Mode::Latency(options) => until_terminated(latency::run(options)).await,
        Mode::FanIn(options) => until_terminated(fan_in::run(options)).await,
        Mode::Stream(options) => until_terminated(stream::run(options)).await,
        Mode::Chaos(options) => until_terminated(chaos::run(options)).await,
        Mode::Decode(options) => decode::run(&options),
        Mode::Baseline(options) => baseline::run(options).await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Drops `work` on a signal, which ends the processes that it started.
async fn until_terminated(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = work => result,
        _ = terminate.recv() => bail!("terminated"),
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}
