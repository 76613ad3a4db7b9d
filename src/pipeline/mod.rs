//! Sources, transforms and sinks, joined by their `inputs`.

mod control;
mod inputs;
mod load;
mod offline;
mod registry;
mod run;
mod shared_queues;
mod sinks;

use std::{sync::Arc, time::Duration};

pub use control::{Control, ControlError};
#[cfg(feature = "vrl")]
pub use offline::TestOutcome;
pub use offline::{OfflinePipeline, Tap, Tapped};
pub use registry::Registry;

use crate::{
    Error, Monitor, QuarantineSelection, Replayed, Source,
    config::{ConfigError, OnRefused, OnUndecodable, StatusConfig, StreamRange},
    engine::Wiring,
    quarantine::{replay_source, run_with_store},
    sink::Sink,
    transform::Transform,
};

const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// A longer timeout could overflow the clock.
const MAX_STOP_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Any number of sources, transforms and sinks. Build one in code, or [`load`](Self::load) it from YAML.
#[derive(Default)]
pub struct Pipeline {
    sources: Vec<Source>,
    transforms: Vec<TransformEntry>,
    sinks: Vec<SinkEntry>,
    status: Option<StatusConfig>,
    stop_timeout: Option<Duration>,
    monitor: Monitor,
    requests: control::Requests,
}

struct TransformEntry {
    name: String,
    inputs: Vec<String>,
    transform: Arc<dyn Transform>,
}

struct SinkEntry {
    name: String,
    inputs: Vec<String>,
    acknowledges: bool,
    sink: Box<dyn Sink>,
}

impl Pipeline {
    /// An empty pipeline. It may run with no source, and get them through its [`Control`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a source.
    #[must_use]
    pub fn with_source(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    /// Adds a transform. Its `inputs` are as for a [sink](Self::with_sink), except that it cannot
    /// take `refused`. A source that feeds a transform sends undecodable input to the quarantine by
    /// default.
    #[must_use]
    pub fn with_transform(
        mut self,
        name: &str,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        transform: impl Transform,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        self.transforms.push(TransformEntry {
            name: name.into(),
            inputs,
            transform: Arc::new(transform),
        });
        self
    }

    /// Adds a sink. Each of its `inputs` is the name of a transform or a source, or
    /// `SOURCE.OUTPUT`. The outputs are `logs`, `metrics`, `traces`, `undecodable`, `refused`,
    /// `unmatched` and the source's routes.
    #[must_use]
    pub fn with_sink(
        mut self,
        name: &str,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        sink: impl Sink,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        self.sinks.push(SinkEntry {
            name: name.into(),
            inputs,
            acknowledges: true,
            sink: Box::new(sink),
        });
        self
    }

    /// Has every source read only this part of its stream, so that the run ends by itself.
    /// See [`Source::with_range`].
    pub fn with_range(mut self, range: StreamRange) -> Result<Self, ConfigError> {
        let ranged = self.sources.into_iter().map(|source| {
            let key = format!("sources.{}", source.name());
            source.with_range(range).map_err(|error| error.under(&key))
        });
        self.sources = ranged.collect::<Result<_, _>>()?;
        Ok(self)
    }

    /// Sets how long a source waits for its sinks when it stops, which by default is 30 seconds. What
    /// is unconfirmed by then stays with the broker. A reload keeps the run's timeout.
    #[must_use]
    pub fn with_stop_timeout(self, timeout: Duration) -> Self {
        Self { stop_timeout: Some(timeout.min(MAX_STOP_TIMEOUT)), ..self }
    }

    /// The sources.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The file's `status` section. Serving it is up to the host.
    pub fn status(&self) -> Option<&StatusConfig> {
        self.status.as_ref()
    }

    /// A view of the run's numbers.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// A handle that starts and stops sources, or reloads the pipeline, during the run.
    pub fn control(&self) -> Control {
        self.requests.control.clone()
    }

    /// Checks that every input exists, and that every event would reach a sink. It warns of sources
    /// that share a queue and differ in their codecs.
    pub fn validate(&self) -> Result<(), ConfigError> {
        shared_queues::warn_of_different_codecs(&self.sources);
        inputs::resolve(self).map(drop)
    }

    /// Has each sink [try its destination](Sink::check), and returns its name with what it found.
    pub async fn check_sinks(&mut self) -> Vec<(String, Result<Option<String>, Error>)> {
        let mut findings = Vec::new();
        for SinkEntry { name, sink, .. } in &mut self.sinks {
            let found =
                sink.check().await.map_err(|error| Error::Sink { name: name.clone(), error });
            findings.push((name.clone(), found));
        }
        findings
    }

    /// Consumes until `shutdown` completes. Then it stops the consumers, flushes the sinks,
    /// settles what they confirm and closes, which makes no duplicates.
    ///
    /// Lost connections are made again for ever. Dropping this future stops everything at once,
    /// and the broker delivers again what was not yet acknowledged.
    ///
    /// # Errors
    /// A failure anywhere stops the whole pipeline in the same orderly way. See [`Error`].
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        self.run_each(run_with_store, shutdown).await.map(drop)
    }

    /// Runs `work` for each source, and returns the results once every source has ended.
    pub(crate) async fn run_each<T, W>(
        self,
        work: impl Fn(Arc<Wiring>) -> W,
        shutdown: impl Future,
    ) -> Result<Vec<T>, Error>
    where
        T: Send + 'static,
        W: Future<Output = Result<T, Error>> + Send + 'static,
    {
        // Unboxed, this future's type would bring a host close to the compiler's recursion limit.
        Box::pin(run::run(self, work, shutdown)).await
    }

    /// Runs each source's quarantine through the sinks, and returns when that is done or `shutdown`
    /// completes. The events have their messages' original metadata.
    ///
    /// Each sink gets only the events that it lacks. A message leaves the quarantine once those are
    /// stored, so it stays if one fails again or a transform drops it. If a sink fails and accepts
    /// nothing for several seconds, the replay ends and the remaining messages stay too.
    pub async fn replay_quarantine(self, shutdown: impl Future) -> Result<Replayed, Error> {
        self.replay_selected(QuarantineSelection::default(), shutdown).await
    }

    /// As [`replay_quarantine`](Self::replay_quarantine), for the messages that `selection` chooses.
    pub async fn replay_selected(
        mut self,
        selection: QuarantineSelection,
        shutdown: impl Future,
    ) -> Result<Replayed, Error> {
        inputs::require_some("sources", self.sources.len())?;
        self.sinks.iter_mut().for_each(|sink| sink.acknowledges = true);
        for Source { parts, .. } in &mut self.sources {
            // Whatever fails again stays in the quarantine, and no private queue is read.
            (parts.policy.consumers, parts.policy.on_refused) = (1, OnRefused::Quarantine);
            if parts.policy.on_undecodable == OnUndecodable::Reject {
                parts.policy.on_undecodable = OnUndecodable::Quarantine;
            }
            parts.connector.subscription.topology.is_disposable = true;
        }
        let each =
            self.run_each(|wiring| replay_source(wiring, selection.clone()), shutdown).await?;
        Ok(Replayed {
            delivered: each.iter().map(|replayed| replayed.delivered).sum(),
            kept: each.iter().map(|replayed| replayed.kept).sum(),
            others: each.iter().map(|replayed| replayed.others).sum(),
        })
    }
}

impl Source {
    /// Hands every event to `sink` until `shutdown` completes. See [`Pipeline::run`].
    pub async fn run(self, sink: impl Sink, shutdown: impl Future) -> Result<(), Error> {
        self.into_pipeline(sink).run(shutdown).await
    }

    pub(crate) fn into_pipeline(self, sink: impl Sink) -> Pipeline {
        let (input, monitor) = (self.name().to_owned(), self.monitor());
        Pipeline { monitor, ..Pipeline::new() }.with_source(self).with_sink("sink", [input], sink)
    }
}
