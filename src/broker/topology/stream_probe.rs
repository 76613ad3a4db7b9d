//! Finds out whether a stream was made anew since its position was stored.
//!
//! Offsets then count from 0 again, and the broker silently holds back every message before the
//! one that is asked for. No request tells where a stream ends, so this asks for the last message
//! that was read. The stream that had it still has it, or a later one.

use tokio::time::timeout;

use crate::{
    BrokerError,
    broker::link::{self, LinkOptions, Opened, QueueKind, Subscribed},
    broker::{Endpoint, Subscription},
    config::StreamOffset,
};

/// A broker that is only slow costs duplicates here, and never a message.
pub(crate) async fn is_new(
    endpoint: &Endpoint,
    subscription: &Subscription,
    next_offset: u64,
) -> Result<bool, BrokerError> {
    let Some(last_read) = next_offset.checked_sub(1) else {
        return Ok(false);
    };
    // Subscribing would declare a missing stream, and new messages could then pass for old ones.
    if subscription.topology.declare_queue.is_some() {
        match link::find_queue(endpoint, subscription).await {
            Err(error) if error.is_missing_queue() => return Ok(true),
            found => found?,
        }
    }
    let options = LinkOptions {
        endpoint,
        subscription,
        prefetch: 1,
        first_prefetch: 1,
        start: StreamOffset::Number(last_read),
    };
    let Opened { mut link, kind, .. } = link::open(&options).await?;
    let is_stream = kind == QueueKind::Stream;
    let mut arrivals = Vec::new();
    if is_stream
        && let Ok(received) =
            timeout(endpoint.url.timeout / 2, link.receive(Some(&mut arrivals))).await
        && received? == Subscribed::No
    {
        return Err(BrokerError::unavailable("the broker cancelled the consumer"));
    }
    // An orderly close shows that the silence was not that of a dead connection.
    link.close().await?;
    Ok(is_stream && arrivals.is_empty())
}
