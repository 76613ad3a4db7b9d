//! One consumer of a queue. One task owns its connection, framer and ledger, with no locks.

use std::{sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tracing::Instrument;

use super::{
    Wiring,
    lag::LagWatch,
    position::{Follower, OpenError},
    quarantine::Quarantine,
    session::{Ending, Session},
    window::Window,
};
use crate::{
    BrokerError, BrokerErrorKind, Error,
    backoff::Backoff,
    broker::{
        Endpoint, Subscription,
        link::{LinkOptions, Opened, QueueKind},
        private_queue,
    },
    config::StreamOffset,
};

pub(super) const MAX_RECONNECT_BACKOFF: Duration = Duration::from_secs(5);

/// How long a stop waits for the connection that measures the lag to close cleanly.
const LAG_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

/// What a consumer left behind when it stopped.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stopped {
    /// Whether messages that it had taken may still be in the queue.
    pub left_messages: bool,
}

pub(super) struct Consumer {
    wiring: Arc<Wiring>,
    quarantine: Arc<dyn Quarantine>,
    window: Window,
    subscription: Subscription,
    follower: Follower,
    backoff: Backoff,
    /// The index of the URL to try first.
    next_endpoint: usize,
    has_consumed: bool,
    index: usize,
    lag_watch: JoinSet<()>,
}

impl Consumer {
    /// The consumer tries the URL at `index` first, so that consumers spread over a cluster.
    /// `is_new` means that the queue appeared while the source was running.
    pub(super) fn new(
        wiring: Arc<Wiring>,
        quarantine: Arc<dyn Quarantine>,
        subscription: Subscription,
        index: usize,
        is_new: bool,
    ) -> Self {
        Self {
            quarantine,
            window: Window::new(&wiring.source, wiring.budget(), Instant::now()),
            follower: Follower::new(wiring.clone(), &subscription, is_new),
            subscription,
            backoff: Backoff::new(MAX_RECONNECT_BACKOFF),
            next_endpoint: index,
            has_consumed: false,
            index,
            lag_watch: JoinSet::new(),
            wiring,
        }
    }

    /// Consumes until the pipeline stops, and connects again whenever the link is lost.
    pub(super) async fn run(mut self) -> Result<Stopped, Error> {
        let result = self.consume().await;
        let stored = self.follower.finish().await;
        let _ = timeout(LAG_CLOSE_TIMEOUT, self.lag_watch.join_next()).await;
        self.lag_watch.shutdown().await;
        result.and_then(|stopped| stored.map(|()| stopped))
    }

    async fn consume(&mut self) -> Result<Stopped, Error> {
        let stop = self.wiring.stop_consuming.clone();
        loop {
            let connected = stop.run_until_cancelled(self.connect()).await;
            let Some(opened) = connected.transpose()?.flatten() else {
                return Ok(Stopped { left_messages: self.has_consumed });
            };
            self.has_consumed = true;
            self.wiring.private_record.iter().for_each(|record| record.save());
            let position = (opened.kind == QueueKind::Stream).then_some(&self.follower.recorder);
            let started = Instant::now();
            self.window.start(opened.kind, opened.resizing, started);
            let (wiring, quarantine) = (self.wiring.clone(), self.quarantine.clone());
            match Session::new(wiring, opened, quarantine, &mut self.window, position).run().await?
            {
                Ending::Stopped { unsettled, is_kept, error } => {
                    let is_kept = is_kept && !self.subscription.topology.is_auto_delete();
                    report_stop(unsettled, is_kept, error.as_ref());
                    return Ok(Stopped { left_messages: unsettled > 0 || error.is_some() });
                }
                Ending::Lost { .. } if self.follower.is_done() => {
                    self.wiring.stats.note_finished();
                    return Ok(Stopped::default());
                }
                Ending::Lost { error, made_progress } => {
                    tracing::warn!("connecting again: {error}");
                    self.wiring.stats.note_error(&error);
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

    /// Tries each URL in turn, for ever. Returns `None` for a range with no message in it.
    ///
    /// A refusal before the first successful connection means a wrong setting, and ends the run. A
    /// later one is retried, since the broker may be in the middle of being restored.
    async fn connect(&mut self) -> Result<Option<Opened>, Error> {
        let wiring = self.wiring.clone();
        let endpoints = &wiring.source.connector.endpoints;
        loop {
            let mut failures = Vec::new();
            for _ in endpoints {
                let endpoint = &endpoints[self.next_endpoint % endpoints.len()];
                match self.subscribe(endpoint).await {
                    Ok(opened) => {
                        failures
                            .into_iter()
                            .for_each(|(endpoint, error)| report(&wiring, endpoint, &error));
                        tracing::info!(broker = %endpoint.url, queue = self.subscription.topology.queue, "consuming");
                        return Ok(Some(opened));
                    }
                    Err(OpenError::Broker(error)) => failures.push((endpoint, error)),
                    Err(OpenError::Fatal(error)) => return Err(error),
                    Err(OpenError::EmptyRange) => {
                        tracing::warn!("the stream has no message in the range");
                        wiring.stats.note_finished();
                        return Ok(None);
                    }
                }
                self.next_endpoint += 1;
            }
            for (endpoint, error) in failures {
                let ends_range = self.subscription.range.is_some() && error.is_missing_queue();
                let has_worked = self.has_consumed || wiring.has_run_before;
                if ends_range
                    || error.is_final()
                    || endpoint.is_misconfigured(&error) && !has_worked
                {
                    return Err(Error::broker(&wiring.source.name, endpoint, error));
                }
                if error.is_missing_queue() {
                    self.follower.recorder.note_missing_stream().await?;
                }
                report(&wiring, endpoint, &error);
            }
            sleep(self.backoff.next()).await;
        }
    }

    async fn subscribe(&mut self, endpoint: &Endpoint) -> Result<Opened, OpenError> {
        let subscription = &self.subscription;
        if subscription.topology.is_private
            && (self.has_consumed || subscription.topology.is_adopted)
        {
            private_queue::report_if_gone(endpoint, &subscription.topology.queue).await?;
        }
        let mut options = LinkOptions::new(
            endpoint,
            subscription,
            self.window.initial(false),
            StreamOffset::Next,
        );
        options.first_prefetch = self.window.initial(true);
        options.read_ahead_bytes = options.read_ahead_bytes.min(self.wiring.budget().margin());
        let opened = self.follower.open(options).await?;
        if let Some(ready) = opened.ready_messages.filter(|_| !self.has_consumed) {
            self.wiring.stats.note_backlog(ready);
        }
        self.watch_lag(endpoint, &opened);
        Ok(opened)
    }

    /// One consumer of each queue or partition measures the lag, at the node that it reads from.
    fn watch_lag(&mut self, endpoint: &Endpoint, opened: &Opened) {
        let subscription = self.subscription.clone();
        if subscription.range.is_some() || self.index > 0 && subscription.super_stream.is_none() {
            return;
        }
        let (wiring, endpoint) = (self.wiring.clone(), endpoint.clone());
        let watch = LagWatch { wiring, endpoint, subscription, part: self.index };
        self.lag_watch = JoinSet::new();
        match opened.kind {
            QueueKind::Stream if opened.link.can_be_probed() => {
                let next_offset = self.follower.recorder.watch_next_offset();
                self.lag_watch.spawn(watch.follow_stream(next_offset).in_current_span());
            }
            QueueKind::Stream => {}
            _ if watch.subscription.topology.is_raw_node => {}
            _ => {
                self.lag_watch.spawn(watch.follow_queue().in_current_span());
            }
        }
    }
}

fn report_stop(unsettled: usize, is_kept: bool, error: Option<&BrokerError>) {
    match error {
        Some(error) => tracing::warn!("the last messages may be delivered again: {error}"),
        None if unsettled == 0 => {}
        None if is_kept => tracing::info!("{unsettled} unconfirmed messages stay with the broker"),
        None => tracing::warn!(
            "{unsettled} messages are unconfirmed, and the broker does not keep them"
        ),
    }
}

pub(super) fn report(wiring: &Wiring, endpoint: &Endpoint, error: &BrokerError) {
    wiring.stats.note_error(format_args!("{}: {error}", endpoint.url));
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
