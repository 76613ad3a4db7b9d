//! The built-in sinks, and the examples' own.

mod concurrent;
mod examples;
mod file;
#[cfg(feature = "otlp")]
mod otlp;
mod stdout;
#[cfg(all(feature = "elasticsearch", feature = "http", feature = "prometheus"))]
mod stores;

use std::{fs, path::Path};

use amqp_source::BoxError;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};

use crate::support::{block_on, runtime, wait_for};

/// A run through the library, which is given the future that ends it.
struct Host(DropGuard, JoinHandle<Result<(), BoxError>>);

impl Host {
    fn start<F>(run: impl FnOnce(WaitForCancellationFutureOwned) -> F) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let stop = CancellationToken::new();
        Self(stop.clone().drop_guard(), runtime().spawn(run(stop.cancelled_owned())))
    }

    fn stop(self) {
        drop(self.0);
        block_on(self.1).unwrap().unwrap();
    }
}

/// The file's lines so far, without one that is still being written.
fn lines(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
}

#[track_caller]
fn wait_for_events(file: &Path, count: usize) -> Vec<Value> {
    wait_for(&format!("{count} lines in {}", file.display()), || lines(file).len() >= count);
    lines(file).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}
