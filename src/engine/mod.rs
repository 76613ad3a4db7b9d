//! Where a broker, a processor and the sinks meet. Those three do not know each other.

mod backoff;
mod consumer;
mod dispatcher;
mod intake;
mod lane;
mod ledger;
pub mod position;
pub(crate) mod routing;
mod session;
pub(crate) mod stats;
mod window;
mod wiring;

use std::{panic::resume_unwind, pin::pin, sync::Arc};

use consumer::Consumer;
use tokio::{
    select,
    task::{JoinError, JoinSet},
};
use tracing::Instrument;
pub(crate) use wiring::{Policy, SourceParts, Wiring};

use crate::{Error, broker::topology::private_queue};

/// Runs a source's consumers as tasks, and stops them all when one fails.
pub(crate) async fn run_source(wiring: Arc<Wiring>) -> Result<(), Error> {
    let mut consumers = JoinSet::new();
    for index in 0..wiring.source.policy.consumers {
        consumers.spawn(Consumer::new(wiring.clone(), index.into()).run().in_current_span());
    }
    let mut keep_alive =
        pin!(private_queue::keep_alive(&wiring.source.connector, || wiring.stats.has_consumer()));
    let (mut result, mut is_clean) = (Ok(()), true);
    while let Some(ended) =
        select! { ended = consumers.join_next() => ended, () = &mut keep_alive => None }
    {
        let ended = ended.unwrap_or_else(propagate);
        wiring.stop.cancel();
        is_clean &= ended.as_ref().is_ok_and(|stopped| !stopped.left_messages);
        result = result.and(ended.map(drop));
    }
    private_queue::remove(&wiring.source.connector, is_clean).await;
    result
}

/// A panic in a consumer is a bug here or in a host's framer, so it goes on to the host.
pub(crate) fn propagate<T>(error: JoinError) -> Result<T, Error> {
    resume_unwind(
        error.try_into_panic().unwrap_or_else(|cancelled| Box::new(cancelled.to_string())),
    )
}
