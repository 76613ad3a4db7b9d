//! Keeps a source's private queue alive during the run, and deletes it after a clean one.

use std::{future::pending, time::Duration};

use tokio::time::{sleep, timeout};

use crate::broker::{Connector, link};

/// A stop must be prompt even if the broker is out of reach. The queue then expires by itself.
const DELETE_TIMEOUT: Duration = Duration::from_secs(5);

/// The queue expires while it has no consumer, and there is none while a sink is failing after a
/// lost connection. Declaring it starts the expiry again. This never returns.
pub(crate) async fn keep_alive(
    Connector { endpoints, subscription }: &Connector,
    has_consumer: impl Fn() -> bool,
) {
    let Some(expiry) = subscription.topology.private_expiry() else {
        return pending().await;
    };
    loop {
        sleep(expiry / 3).await;
        for endpoint in endpoints {
            if has_consumer() || link::declare(endpoint, subscription).await.is_ok() {
                break;
            }
        }
    }
}

/// Deletes the queue, unless it may still have messages that were taken and not confirmed.
pub(crate) async fn remove(Connector { endpoints, subscription }: &Connector, is_clean: bool) {
    if !subscription.topology.is_private {
        return;
    }
    let delete = async {
        for endpoint in endpoints {
            if link::delete_queue(endpoint, subscription).await.is_ok() {
                return true;
            }
        }
        false
    };
    if !(is_clean && timeout(DELETE_TIMEOUT, delete).await == Ok(true)) {
        tracing::info!(
            queue = subscription.topology.queue,
            "the private queue, if it was made, is left to expire"
        );
    }
}
