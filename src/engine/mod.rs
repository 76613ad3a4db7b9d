//! Connects a broker, a processor and the sinks, none of which knows about the others.

mod consumer;
mod dispatcher;
mod intake;
mod lag;
mod lane;
mod ledger;
pub(crate) mod memory;
mod partitions;
pub mod position;
pub(crate) mod quarantine;
pub(crate) mod routing;
mod session;
pub(crate) mod stats;
mod triage;
mod window;
mod wiring;

use std::{future::pending, panic::resume_unwind, pin::pin, sync::Arc};

use consumer::Consumer;
use tokio::{
    select,
    task::{JoinError, JoinSet},
};
use tracing::{Instrument, Span};
pub(crate) use wiring::{Policy, SourceParts, Wiring};

use crate::{Error, broker::topology::private_queue};

/// Runs a source's consumers as tasks, and stops them all when one fails.
pub(crate) async fn run_source(wiring: Arc<Wiring>) -> Result<(), Error> {
    if let Some(queue) = wiring.source.memory_queue.clone() {
        return queue.run(wiring).await;
    }
    let mut consumers = JoinSet::new();
    let subscriptions = wiring.stop.run_until_cancelled(partitions::subscriptions(&wiring)).await;
    let subscriptions = subscriptions.transpose()?.unwrap_or_default();
    for (index, subscription) in subscriptions.into_iter().enumerate() {
        let span = match subscription.super_stream {
            Some(_) => tracing::error_span!("partition", partition = subscription.topology.queue),
            None => Span::current(),
        };
        consumers.spawn(Consumer::new(wiring.clone(), subscription, index).run().instrument(span));
    }
    let mut private_queue = pin!(tend_private_queue(&wiring));
    let (mut result, mut is_settled) = (Ok(()), true);
    while let Some(ended) =
        select! { ended = consumers.join_next() => ended, never = &mut private_queue => never }
    {
        let ended = ended.unwrap_or_else(propagate);
        // A consumer that ends without an error has finished its range, or was told to stop.
        if ended.is_err() {
            wiring.abort();
        }
        is_settled &= ended.as_ref().is_ok_and(|stopped| !stopped.left_messages);
        result = result.and(ended.map(drop));
    }
    wiring.quarantine.close().await;
    if !wiring.hands_over_queue() {
        private_queue::remove(&wiring.source.connector, wiring.private_record.as_ref(), is_settled)
            .await;
    }
    result
}

/// Keeps a private queue from expiring, and drains it when the source stops. This never returns.
async fn tend_private_queue<T>(wiring: &Wiring) -> T {
    let (connector, has_consumer) = (&wiring.source.connector, || wiring.stats.has_consumer());
    wiring.stop.run_until_cancelled(private_queue::keep_alive(connector, has_consumer)).await;
    if has_consumer() {
        wiring.stop_consuming.run_until_cancelled(private_queue::work_off(connector)).await;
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
