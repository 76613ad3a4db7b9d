//! Connects a broker, a processor and the sinks, none of which knows about the others.

mod budget;
mod consumer;
mod copier;
mod dispatcher;
mod downstream;
mod intake;
mod lag;
mod lane;
mod ledger;
mod partitions;
pub mod position;
pub(crate) mod quarantine;
pub(crate) mod routing;
mod schedule;
mod session;
pub(crate) mod stats;
mod window;
mod wiring;

use std::{future::pending, panic::resume_unwind, pin::pin, sync::Arc};

use consumer::Consumer;
pub(crate) use downstream::Downstream;
use futures_util::StreamExt;
pub(crate) use position::Recorder;
use quarantine::Quarantine;
pub(crate) use session::Ending;
use session::Session;
use tokio::{
    select,
    task::{JoinError, JoinSet},
    time::Instant,
};
use tracing::{Instrument, Span};
use window::Window;
pub(crate) use wiring::{Policy, SourceParts, Wiring};

use crate::{
    Error,
    broker::{Subscription, link::Opened, private_queue},
};

/// Runs a source's consumers as tasks, and stops them all when one fails.
pub(crate) async fn run_source(
    wiring: Arc<Wiring>,
    quarantine: Arc<dyn Quarantine>,
) -> Result<(), Error> {
    let mut consumers = JoinSet::new();
    let spawn = |consumers: &mut JoinSet<_>, subscription: Subscription, is_new| {
        let span = match subscription.super_stream {
            Some(_) => tracing::error_span!("partition", partition = subscription.topology.queue),
            None => Span::current(),
        };
        let consumer = Consumer::new(
            wiring.clone(),
            quarantine.clone(),
            subscription,
            consumers.len(),
            is_new,
        );
        consumers.spawn(consumer.run().instrument(span));
    };
    let first = wiring.stop.run_until_cancelled(partitions::subscriptions(&wiring)).await;
    let first = first.transpose()?.unwrap_or_default();
    let mut added = pin!(partitions::added(&wiring, &first));
    first.iter().for_each(|subscription| spawn(&mut consumers, subscription.clone(), false));
    let mut private_queue = pin!(tend_private_queue(&wiring));
    let (mut result, mut is_settled) = (Ok(()), true);
    loop {
        let ended = select! {
            ended = consumers.join_next() => ended,
            Some(partition) = added.next(), if !wiring.stop.is_cancelled() => {
                spawn(&mut consumers, partition, true);
                continue;
            }
            never = &mut private_queue => never,
        };
        let Some(ended) = ended else { break };
        let ended = ended.unwrap_or_else(propagate);
        // A consumer that ends without an error has finished its range, or was told to stop.
        if ended.is_err() {
            wiring.abort();
        }
        is_settled &= ended.as_ref().is_ok_and(|stopped| !stopped.left_messages);
        result = result.and(ended.map(drop));
    }
    if !wiring.hands_over_queue() {
        private_queue::remove(&wiring.source.connector, wiring.private_record.as_ref(), is_settled)
            .await;
    }
    result
}

/// Runs one link that the caller has opened, in place of the source's own.
pub(crate) async fn run_link(
    wiring: Arc<Wiring>,
    mut opened: Opened,
    quarantine: Arc<dyn Quarantine>,
    position: Option<&Recorder>,
) -> Result<Ending, Error> {
    let mut window = Window::new(&wiring.source, wiring.budget(), Instant::now());
    window.start(opened.kind, opened.resizing, Instant::now());
    opened.link.set_prefetch(window.initial(opened.kind.starts_small(opened.resizing)));
    Session::new(wiring, opened, quarantine, &mut window, position).run().await
}

/// Keeps a private queue from expiring, and drains it when the source stops. This never returns.
async fn tend_private_queue<T>(wiring: &Wiring) -> T {
    let (connector, has_consumer) = (&wiring.source.connector, || wiring.stats.has_consumer());
    wiring.stop.run_until_cancelled(private_queue::keep_alive(connector, has_consumer)).await;
    if has_consumer() {
        wiring.stop_consuming.run_until_cancelled(private_queue::drain(connector)).await;
    }
    wiring.stop_consuming.cancel();
    pending().await
}

/// A panic in a consumer is a bug in this crate or in a host's framer, so it is passed to the host.
pub(crate) fn propagate<T>(error: JoinError) -> T {
    resume_unwind(
        error.try_into_panic().unwrap_or_else(|cancelled| Box::new(cancelled.to_string())),
    )
}
