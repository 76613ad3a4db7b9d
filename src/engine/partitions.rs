//! What each of a source's consumers reads: the same queue, or one partition of a super stream.

use std::{collections::HashSet, future::ready, time::Duration};

use futures_util::{Stream, StreamExt, stream};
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

/// How often a super stream is asked for new partitions.
const LIST_INTERVAL: Duration = Duration::from_secs(10);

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
                    if endpoint.is_misconfigured(&error) && !wiring.has_run_before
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

/// The partitions that a super stream gains beside the `first` ones.
pub(super) fn added<'a>(
    wiring: &'a Wiring,
    first: &[Subscription],
) -> impl Stream<Item = Subscription> + use<'a> {
    let Connector { endpoints, subscription } = &wiring.source.connector;
    let can_grow = subscription.is_super_stream() && subscription.range.is_none();
    let mut known: HashSet<_> = first.iter().map(|it| it.topology.queue.clone()).collect();
    let lists =
        stream::iter(endpoints.iter().filter(move |_| can_grow).cycle()).then(async |endpoint| {
            sleep(LIST_INTERVAL).await;
            // The consumers report a broker that is out of reach.
            stream::iter(link::partitions(endpoint, subscription).await.unwrap_or_default())
        });
    lists.flatten().filter(move |name| ready(known.insert(name.clone()))).map(|name| {
        tracing::info!(partition = name, "the super stream has a new partition");
        wiring.stats.set_consumers(wiring.stats.consumers() + 1);
        subscription.for_partition(&name)
    })
}
