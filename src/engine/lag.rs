//! Asks the broker how far a source is behind.
//!
//! A failure only makes the lag unknown. The consumer reports a broker that is out of reach.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::Wiring;
use crate::{
    BrokerError,
    broker::{Endpoint, Subscription, link},
    config::StreamOffset,
};

const QUEUE_INTERVAL: Duration = Duration::from_secs(2);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(5);

/// Each check of a stream opens a new connection, so streams are checked less often than queues.
const STREAM_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct LagWatch {
    pub wiring: Arc<Wiring>,
    pub endpoint: Endpoint,
    pub subscription: Subscription,
    /// Tells the partitions of a super stream apart.
    pub part: usize,
}

impl LagWatch {
    /// Measures a queue's lag: the messages that are ready at the broker, plus those in flight
    /// here.
    pub(super) async fn follow_queue(self) {
        self.wait(self.wiring.monitor.lag_is_wanted()).await;
        let Wiring { stats, stop, monitor, .. } = &*self.wiring;
        let counter = monitor.queue_counters.at(&self.endpoint).await;
        while !stop.is_cancelled()
            && let Some(ready) = counter.count(&self.subscription.topology.queue).await.transpose()
        {
            // With the connection lost, the broker has taken back what is still in flight here.
            let in_flight = if stats.has_consumer() { stats.in_flight() } else { 0 };
            let interval = if ready.is_ok() { QUEUE_INTERVAL } else { RECONNECT_INTERVAL };
            self.report(ready.map(|ready| Some(ready + in_flight)));
            self.wait(sleep(interval)).await;
        }
        counter.release().await;
    }

    /// Measures a stream's lag: the distance from `next_offset` to the end of the stream.
    pub(super) async fn follow_stream(self, next_offset: impl Fn() -> Option<u64>) {
        let probe = link::probe(&self.endpoint, &self.subscription);
        // With a filter, the position stays at the last matching message, so the distance to the
        // end is not the lag.
        if probe.is_filtered() {
            return;
        }
        self.report(Ok(None));
        self.wait(self.wiring.monitor.lag_is_wanted()).await;
        while !self.wiring.stop.is_cancelled() {
            let lag = async {
                let Some(last) = probe.end().await?.last else { return Ok(Some(0)) };
                // A member that stands by knows nothing of the group's position.
                let next = match self.subscription.group() {
                    Some(_) => link::group_position(&self.endpoint, &self.subscription).await?,
                    None => next_offset(),
                };
                let next = match next {
                    Some(next) => Some(next),
                    None => {
                        probe.first_from(self.configured_start()).await?.map(|seen| seen.offset)
                    }
                };
                Ok(Some(next.map_or(0, |next| (last.offset + 1).saturating_sub(next))))
            };
            self.report(lag.await);
            self.wait(sleep(STREAM_INTERVAL)).await;
        }
    }

    /// Waits for `event`, or for the source to stop.
    async fn wait(&self, event: impl Future<Output = ()>) {
        self.wiring.stop.run_until_cancelled(event).await;
    }

    fn configured_start(&self) -> StreamOffset {
        self.subscription.stream.as_ref().map(|stream| stream.offset).unwrap_or_default()
    }

    fn report(&self, lag: Result<Option<u64>, BrokerError>) {
        let lag = lag.inspect_err(|error| tracing::debug!("the lag is unknown: {error}"));
        self.wiring.stats.set_lag(self.part, lag.ok().flatten());
    }
}
