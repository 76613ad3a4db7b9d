//! Goes through the quarantines of a pipeline's sources, with progress on a terminal.

use std::future::pending;

use amqp_source::{
    QuarantinePass, QuarantineReader, QuarantineSelection, QuarantinedMessage, Source,
};
use anyhow::{Context, ensure};
use tokio::{select, task::spawn_blocking, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    log,
    run::progress::{REFRESH, bar},
    text::compact,
};

const INTERRUPTED: &str = "a signal ended the command early";

pub struct Reading<'a> {
    pub sources: &'a [Source],
    pub selection: QuarantineSelection,
    pub stop: CancellationToken,
}

impl Reading<'_> {
    /// Gives `take` each chosen message with its source's name, and logs how many were `done`.
    pub async fn each(
        &self,
        open: fn(&Source) -> QuarantineReader,
        done: &str,
        mut take: impl FnMut(&str, QuarantinedMessage) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for source in self.sources {
            let mut reader = open(source).with_selection(self.selection.clone());
            let (pass, mut messages, mut taken) = (reader.pass(), 0, Ok(()));
            let read = async {
                while let Some(message) = reader.next_message().await? {
                    messages += 1;
                    taken = take(source.name(), message).inspect_err(|_| pass.stop());
                }
                anyhow::Ok(())
            };
            let read = select! { read = read => read, never = self.watch(&pass) => never };
            log::clear_status();
            read.and(taken)?;
            tracing::info!(source = source.name(), messages, "{done}");
            report_others(reader.others());
            ensure!(!self.stop.is_cancelled(), INTERRUPTED);
        }
        Ok(())
    }

    /// Does work that may wait for a person, unless a signal comes first.
    pub async fn wait_for<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        self.stop.run_until_cancelled(spawn_blocking(work)).await.context(INTERRUPTED)??
    }

    /// Shows the progress, and passes on a signal. This never returns.
    async fn watch<T>(&self, pass: &QuarantinePass) -> T {
        while self.stop.run_until_cancelled(sleep(REFRESH)).await.is_some() {
            if let (seen @ 1.., found) = pass.progress()
                && log::wants_status_line()
            {
                log::show_status(format!(
                    "{}  {} messages",
                    bar(seen, found),
                    compact(seen as f64)
                ));
            }
        }
        pass.stop();
        pending().await
    }
}

pub fn report_others(others: u64) {
    if others > 0 {
        tracing::warn!(
            "{others} messages of other readers were left; `--any-reader` takes them too"
        );
    }
}
