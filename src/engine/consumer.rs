//! One consumer of a queue. One task owns its connection, framer and ledger, with no locks.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    Wiring,
    position::Recorder,
    session::{Ending, Session},
    window::Window,
};
use crate::{
    BrokerError, BrokerErrorKind, Error,
    backoff::Backoff,
    broker::{
        Connector, Endpoint,
        link::{self, LinkOptions, Opened, QueueKind},
        topology::{private_queue, stream_probe},
    },
    config::ConfigError,
    process::Unpacker,
};

const MAX_RECONNECT_BACKOFF: Duration = Duration::from_secs(5);

/// What a consumer left behind when it stopped.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stopped {
    /// Whether messages that it had taken may still be in the queue.
    pub left_messages: bool,
}

pub(super) struct Consumer {
    wiring: Arc<Wiring>,
    window: Window,
    position: Recorder,
    backoff: Backoff,
    /// The index of the URL to try first.
    next_endpoint: usize,
    has_consumed: bool,
}

impl Consumer {
    /// Consumer `index` starts at that URL of the list, which spreads consumers over a cluster.
    pub(super) fn new(wiring: Arc<Wiring>, index: usize) -> Self {
        Self {
            window: Window::new(
                wiring.source.policy.prefetch_count,
                wiring.max_bytes() / 2,
                Instant::now(),
            ),
            position: Recorder::new(&wiring.source),
            backoff: Backoff::new(MAX_RECONNECT_BACKOFF),
            next_endpoint: index,
            has_consumed: false,
            wiring,
        }
    }

    /// Consumes until the pipeline stops, and connects again whenever the link is lost.
    pub(super) async fn run(mut self) -> Result<Stopped, Error> {
        let result = self.consume().await;
        let stored = self.position.finish().await;
        result.and_then(|stopped| stored.map(|()| stopped))
    }

    async fn consume(&mut self) -> Result<Stopped, Error> {
        let stop = self.wiring.stop_consuming.clone();
        loop {
            let unpacker = Unpacker::new(&self.wiring.source.processor);
            let Some(opened) =
                stop.run_until_cancelled(self.connect(unpacker.hold_budget())).await.transpose()?
            else {
                return Ok(Stopped { left_messages: self.has_consumed });
            };
            self.has_consumed = true;
            let (started, position) =
                (Instant::now(), (opened.kind == QueueKind::Stream).then_some(&self.position));
            let session =
                Session::new(self.wiring.clone(), opened, unpacker, &mut self.window, position);
            match session.run().await? {
                Ending::Stopped { left_messages } => return Ok(Stopped { left_messages }),
                Ending::Lost { error, made_progress } => {
                    tracing::warn!("connecting again: {error}");
                    self.wiring.stats.reconnects.add(1);
                    if made_progress || started.elapsed() > MAX_RECONNECT_BACKOFF {
                        self.backoff.reset();
                    }
                    // The node that was lost is the least likely to answer.
                    self.next_endpoint += 1;
                    stop.run_until_cancelled(sleep(self.backoff.next())).await;
                }
            }
        }
    }

    /// Tries each URL in turn, for ever. A refusal ends the run only before the first success,
    /// when it means a wrong setting; later it may be a broker that is being restored.
    async fn connect(&mut self, hold_budget: u16) -> Result<Opened, Error> {
        let wiring = self.wiring.clone();
        let Connector { endpoints, subscription } = &wiring.source.connector;
        loop {
            let mut failures = Vec::new();
            for _ in endpoints {
                let endpoint = &endpoints[self.next_endpoint % endpoints.len()];
                match self.subscribe(endpoint, hold_budget).await? {
                    Ok(opened) => {
                        failures.into_iter().for_each(|(endpoint, error)| report(endpoint, &error));
                        tracing::info!(broker = %endpoint.url, queue = subscription.topology.queue, "consuming");
                        return Ok(opened);
                    }
                    Err(error) => failures.push((endpoint, error)),
                }
                self.next_endpoint += 1;
            }
            for (endpoint, error) in failures {
                if error.is_final() || error.is_permanent() && !self.has_consumed {
                    return Err(Error::broker(&wiring.source.name, endpoint, error));
                }
                if error.is_missing_queue() {
                    self.position.note_new_stream().await?;
                }
                report(endpoint, &error);
            }
            sleep(self.backoff.next()).await;
        }
    }

    /// The outer error ends the run, and the inner one only this try.
    async fn subscribe(
        &mut self,
        endpoint: &Endpoint,
        hold_budget: u16,
    ) -> Result<Result<Opened, BrokerError>, Error> {
        let source = &self.wiring.source;
        let subscription = &source.connector.subscription;
        if subscription.topology.is_private
            && self.has_consumed
            && let Err(error) = private_queue::renew(endpoint, &subscription.topology).await
        {
            return Ok(Err(error));
        }
        let mut start = self.position.start().await;
        if let Some(next) = self.position.next_offset() {
            match stream_probe::is_new(endpoint, subscription, next).await {
                Ok(false) => {}
                Ok(true) => {
                    tracing::warn!(
                        "the stream that reached the stored offset {next} is gone, so the new one is read from its start"
                    );
                    self.position.note_new_stream().await?;
                    start = self.position.start().await;
                }
                Err(error) => return Ok(Err(error)),
            }
        }
        let [prefetch, first_prefetch] = [self.window.standard(), self.window.first()]
            .map(|size| size.saturating_add(hold_budget));
        tracing::debug!(broker = %endpoint.url, prefetch, ?start, "connecting");
        let opened =
            link::open(&LinkOptions { endpoint, subscription, prefetch, first_prefetch, start })
                .await;
        if let Ok(Opened { kind: QueueKind::Stream, .. }) = opened {
            if source.policy.consumers > 1 {
                let remedy = "the queue is a stream, and each consumer would read all of it; set `consumers: 1`";
                return Err(ConfigError::new(
                    &format!("sources.{}.consumers", source.name),
                    remedy,
                )
                .into());
            }
            self.position.follow().await?;
            tracing::info!("the queue is a stream, and reading starts at {start}");
        }
        if let (Ok(Opened { ready_messages: Some(ready), .. }), false) =
            (&opened, self.has_consumed)
        {
            self.wiring.stats.note_backlog(*ready);
        }
        Ok(opened)
    }
}

fn report(endpoint: &Endpoint, error: &BrokerError) {
    match error.kind() {
        BrokerErrorKind::Missing => {
            tracing::warn!(broker = %endpoint.url, "waiting for what is missing: {error}")
        }
        BrokerErrorKind::InUse => {
            tracing::warn!(broker = %endpoint.url, "standing by until the other consumer leaves: {error}")
        }
        _ => tracing::warn!(broker = %endpoint.url, "cannot consume, and will try again: {error}"),
    }
}
