use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{Phase, SinkStats, Snapshot, Stats, Status};
use crate::broker::QueueCounters;

/// Watches a pipeline from outside: before, during and after its run, and across reloads.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    watched: Arc<Mutex<Watched>>,
    /// Cancelling this token tells the sources to start measuring the lag.
    lag_demand: CancellationToken,
    pub(crate) queue_counters: QueueCounters,
}

#[derive(Debug, Default)]
struct Watched {
    has_started: bool,
    sources: BTreeMap<String, Arc<Stats>>,
    /// The sources that a reload or the host has removed, which still count in the totals.
    former_sources: BTreeMap<String, Arc<Stats>>,
    sinks: BTreeMap<String, Arc<SinkStats>>,
}

impl Monitor {
    /// The numbers now, summed over the sources.
    pub fn snapshot(&self) -> Snapshot {
        let watched = self.watched.lock();
        if !watched.has_started {
            return Snapshot::default();
        }
        let sources = watched.sources.values().chain(watched.former_sources.values());
        Snapshot::of(&Vec::from_iter(sources.map(Arc::as_ref)))
    }

    /// Each source and sink now. The first call also starts to [measure the lag](Self::measure_lag).
    pub fn status(&self) -> Status {
        self.measure_lag();
        let watched = self.watched.lock();
        let sources: Vec<_> = watched.sources.values().map(|stats| stats.status()).collect();
        Status {
            is_ready: watched.has_started && sources.iter().all(|source| source.totals.is_ready),
            sources,
            sinks: watched.sinks.values().map(|stats| stats.status()).collect(),
        }
    }

    /// From now on, has each source ask its broker for the lag every few seconds. That takes another
    /// connection to each broker, so it is off by default. Call this if you read the lag only through the
    /// metrics.
    pub fn measure_lag(&self) {
        self.lag_demand.cancel();
    }

    /// Completes once every consumer has been subscribed for `quiet`, with nothing arriving and
    /// nothing unsettled. Pass it as the `shutdown` of a run to drain the queues and stop.
    pub async fn idle_for(self, quiet: Duration) {
        let interval = (quiet / 10).clamp(Duration::from_millis(10), Duration::from_secs(1));
        let (mut last, mut since) = (self.snapshot(), Instant::now());
        loop {
            sleep(interval).await;
            let now = self.snapshot();
            if now != last || !now.is_ready || now.in_flight > 0 {
                (last, since) = (now, Instant::now());
            } else if since.elapsed() >= quiet {
                return;
            }
        }
    }

    pub(crate) async fn lag_is_wanted(&self) {
        self.lag_demand.cancelled().await;
    }

    /// Returns the counters that the source is to use: those of an earlier source with the same
    /// name, or else `new`.
    pub(crate) fn watch_source(&self, new: Stats) -> Arc<Stats> {
        let mut watched = self.watched.lock();
        let earlier =
            watched.sources.remove(&new.name).or_else(|| watched.former_sources.remove(&new.name));
        let stats =
            earlier.inspect(|earlier| earlier.restart(new.consumers())).unwrap_or(new.into());
        stats.refresh_gauges();
        watched.sources.insert(stats.name.clone(), stats.clone());
        stats
    }

    /// Like [`watch_source`](Self::watch_source).
    pub(crate) fn watch_sink(&self, name: &str) -> Arc<SinkStats> {
        let new = || SinkStats::new(name).into();
        self.watched.lock().sinks.entry(name.into()).or_insert_with(new).clone()
    }

    /// Takes a source out of the status. It still counts in the totals.
    pub(crate) fn withdraw(&self, source: &str) {
        let mut watched = self.watched.lock();
        if let Some((name, stats)) = watched.sources.remove_entry(source) {
            stats.set_phase(Phase::Withdrawn);
            stats.refresh_gauges();
            watched.former_sources.insert(name, stats);
        }
    }

    /// Notes that the pipeline now has exactly these sources and sinks.
    pub(crate) fn note_start(&self, sources: &[&str], sinks: &[&str]) {
        let known = Vec::from_iter(self.watched.lock().sources.keys().cloned());
        known
            .iter()
            .filter(|name| !sources.contains(&name.as_str()))
            .for_each(|it| self.withdraw(it));
        let mut watched = self.watched.lock();
        watched.sinks.retain(|name, _| sinks.contains(&&**name));
        watched.has_started = true;
    }

    /// Keeps the gauges that change with time up to date. This never returns.
    pub(crate) async fn refresh_gauges<T>(&self) -> T {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.watched.lock().sources.values().for_each(|stats| stats.refresh_gauges());
        }
    }
}
