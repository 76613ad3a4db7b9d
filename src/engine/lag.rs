//! Asks the broker how far a source is behind, on a connection of its own.
//!
//! A failure only makes the lag unknown. The consumer reports a broker that is out of reach.

use std::{slice, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::Wiring;
use crate::{
    BrokerError,
    broker::{Endpoint, Subscription, admin::Admin, link, topology::stream_probe::Probe},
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
        while !self.wiring.stop.is_cancelled() {
            match self.poll_queue().await {
                Ok(()) => return,
                Err(error) => self.report(Err(error)),
            }
            self.wait(sleep(RECONNECT_INTERVAL)).await;
        }
    }

    /// Measures a stream's lag: the distance from `next_offset` to the end of the stream.
    pub(super) async fn follow_stream(self, next_offset: impl Fn() -> Option<u64>) {
        let probe = Probe::new(&self.endpoint, &self.subscription);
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

    /// Returns `Ok` when the source stops, or if the broker has no AMQP 0-9-1 and so cannot be
    /// asked.
    async fn poll_queue(&self) -> Result<(), BrokerError> {
        let Some(mut admin) = Admin::at_any(slice::from_ref(&self.endpoint)).await? else {
            return Ok(());
        };
        let (stats, stop) = (&self.wiring.stats, &self.wiring.stop);
        while !stop.is_cancelled() {
            let ready = admin.find_queue(&self.subscription.topology.queue).await?;
            // With the connection lost, the broker has taken back what is still in flight here.
            let in_flight = if stats.has_consumer() { stats.in_flight() } else { 0 };
            self.report(Ok(Some(ready + in_flight)));
            self.wait(sleep(QUEUE_INTERVAL)).await;
        }
        admin.close().await;
        Ok(())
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
