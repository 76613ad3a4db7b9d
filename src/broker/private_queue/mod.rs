//! The life of a source's private queue: it is kept from expiring during the run, drained at a
//! stop, and deleted only if it is empty.

mod record;

use std::{future::pending, time::Duration};

use tokio::time::{Instant, sleep, timeout};

pub(crate) use record::PrivateRecord;

use super::{
    BrokerError, Connector, Endpoint,
    admin::{self, Admin},
    topology::Topology,
};

/// Supervisors kill a process that takes long to stop, so the backlog gets only this long.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// A backlog that has not shrunk in this time is waiting for a sink, so the stop goes ahead.
const STALL: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A stop must be prompt even if the broker is out of reach.
const REMOVE_TIMEOUT: Duration = Duration::from_secs(5);

/// Declares the queue periodically, which restarts its expiry. A queue expires while it has no
/// consumer, and it has none while a sink is failing after a lost connection. This never returns.
pub(crate) async fn keep_alive(connector: &Connector, has_consumer: impl Fn() -> bool) {
    let topology = &connector.subscription.topology;
    let Some(expiry) = topology.private_expiry() else {
        return pending().await;
    };
    loop {
        sleep(expiry / 3).await;
        for endpoint in &connector.endpoints {
            let renew = async {
                report_if_gone(endpoint, &topology.queue).await?;
                admin::declare(endpoint, topology).await
            };
            if has_consumer() || renew.await.is_ok() {
                break;
            }
        }
    }
}

/// Warns if a queue that was made before has gone. Declaring it again is up to the caller.
pub(crate) async fn report_if_gone(endpoint: &Endpoint, queue: &str) -> Result<(), BrokerError> {
    match admin::briefly(endpoint, async |admin| admin.find_queue(queue).await).await {
        Err(error) if error.is_missing_queue() => {
            tracing::warn!(
                queue,
                "the private queue expired or was deleted, with any messages in it, and is made again; a named `queue` outlasts any outage"
            );
            Ok(())
        }
        found => found.map(drop),
    }
}

/// Updates the bindings of a queue that is handed over. The new bindings are made before those of
/// `old` are removed, so that a message that matches both is not missed.
pub(crate) async fn rebind(old: &Topology, connector: &Connector) {
    let (new, mut obsolete) = (&connector.subscription.topology, old.clone());
    obsolete.bindings.retain(|binding| !new.bindings.contains(binding));
    if obsolete.bindings.is_empty() {
        return;
    }
    let rebind = async {
        let mut admin = first_reachable(connector).await?;
        // The source declares all this again, and reports what is wrong with it.
        let declared = admin.declare(new).await;
        if !declared.is_err_and(|error| error.is_permanent()) {
            admin.unbind(&obsolete).await?;
        }
        admin.close().await;
        Ok::<_, BrokerError>(())
    };
    if let Err(error) = rebind.await {
        tracing::warn!(queue = new.queue, "the private queue keeps its old bindings too: {error}");
    }
}

/// Stops new messages from reaching the queue, and waits while the consumers take the rest.
pub(crate) async fn drain(connector: &Connector) {
    let topology = &connector.subscription.topology;
    let watch = async {
        let mut admin = first_reachable(connector).await?;
        admin.unbind(topology).await?;
        let (mut least, mut shrank_at) = (u64::MAX, Instant::now());
        while let count @ 1.. = admin.find_queue(&topology.queue).await?
            && shrank_at.elapsed() < STALL
        {
            if count < least {
                (least, shrank_at) = (count, Instant::now());
            }
            sleep(POLL_INTERVAL).await;
        }
        admin.close().await;
        Ok::<_, BrokerError>(())
    };
    // Whatever goes wrong here, `remove` finds the messages that are left and reports them.
    let _ = timeout(DRAIN_TIMEOUT, watch).await;
}

/// Deletes the queue if it is empty, and otherwise logs how to read it. If `is_settled` is false,
/// the broker may still requeue messages that its count leaves out.
pub(crate) async fn remove(
    connector: &Connector,
    record: Option<&PrivateRecord>,
    is_settled: bool,
) {
    let topology @ Topology { queue, .. } = &connector.subscription.topology;
    if !topology.is_private {
        return;
    }
    let remove = async {
        let mut admin = first_reachable(connector).await?;
        let left = delete_if_empty(&mut admin, topology, is_settled).await;
        admin.close().await;
        left
    };
    let expiry = topology.private_expiry().unwrap_or_default().as_secs();
    let remedy = format!(
        "to read it, run this pipeline again, or a source with `queue: {queue}`, within {expiry} s"
    );
    match timeout(REMOVE_TIMEOUT, remove).await {
        Ok(Ok(None)) => record.into_iter().for_each(PrivateRecord::forget),
        Ok(Err(error)) if error.is_missing_queue() => {
            record.into_iter().for_each(PrivateRecord::forget)
        }
        Ok(Ok(Some(messages @ 1..))) => {
            tracing::warn!(
                queue,
                messages,
                "the private queue is not empty, so it is kept; {remedy}"
            )
        }
        _ if is_settled => {
            tracing::info!(queue, "the private queue, if it was made, is left to expire")
        }
        _ => tracing::warn!(
            queue,
            "the private queue may still have messages, so it is kept; {remedy}"
        ),
    }
}

/// Returns how many messages the queue has, if it is kept.
async fn delete_if_empty(
    admin: &mut Admin,
    topology: &Topology,
    is_settled: bool,
) -> Result<Option<u64>, BrokerError> {
    let queue = &topology.queue;
    if topology.is_disposable {
        return admin.delete_queue(queue, false).await.map(|()| None);
    }
    // A consumer that connected again during the stop has bound the queue again.
    admin.unbind(topology).await?;
    // Only a classic queue can check at the moment of deletion that it is still empty.
    if admin.find_queue(queue).await? == 0
        && is_settled
        && admin.delete_queue(queue, topology.is_classic()).await.is_ok()
    {
        return Ok(None);
    }
    admin.find_queue(queue).await.map(Some)
}

async fn first_reachable(connector: &Connector) -> Result<Admin, BrokerError> {
    let admin = Admin::at_any(&connector.endpoints).await?;
    admin.ok_or_else(|| BrokerError::refused("the broker has no AMQP 0-9-1"))
}
