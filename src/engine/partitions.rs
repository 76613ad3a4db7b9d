//! What each of a source's consumers reads: the same queue, or one partition of a super stream.

use tokio::time::sleep;

use super::{
    Wiring,
    consumer::{MAX_RECONNECT_BACKOFF, report},
};
use crate::{
    BrokerErrorKind, Error,
    backoff::Backoff,
    broker::{Connector, Subscription, link},
};

/// A subscription for each consumer. A super stream is waited for like a missing queue.
pub(super) async fn subscriptions(wiring: &Wiring) -> Result<Vec<Subscription>, Error> {
    let Connector { endpoints, subscription } = &wiring.source.connector;
    if !subscription.is_super_stream() {
        return Ok(vec![subscription.clone(); wiring.source.policy.consumers.into()]);
    }
    let mut backoff = Backoff::new(MAX_RECONNECT_BACKOFF);
    loop {
        for endpoint in endpoints {
            match link::partitions(endpoint, subscription).await {
                Ok(names) => {
                    tracing::info!("the super stream has {} partitions", names.len());
                    wiring.stats.set_consumers(names.len());
                    return Ok(names.iter().map(|name| subscription.for_partition(name)).collect());
                }
                Err(error)
                    if error.is_permanent() && !wiring.has_run_before
                        || subscription.range.is_some()
                            && error.kind() == BrokerErrorKind::Missing =>
                {
                    return Err(Error::broker(&wiring.source.name, endpoint, error));
                }
                Err(error) => report(wiring, endpoint, &error),
            }
        }
        sleep(backoff.next()).await;
    }
}
