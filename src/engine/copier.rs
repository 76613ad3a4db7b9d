//! Copies one session's deliveries to the quarantine, a batch at a time, while the session goes on.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::sleep;

use super::{
    Wiring,
    ledger::Ledger,
    quarantine::{Quarantine, Undelivered},
};
use crate::{backoff::Backoff, broker::link::QueueKind};

const MAX_BACKOFF: Duration = Duration::from_secs(10);

pub(super) struct Copier {
    wiring: Arc<Wiring>,
    /// `None` once the link is lost.
    quarantine: Option<Arc<dyn Quarantine>>,
    kind: QueueKind,
    /// The copy in progress. It returns the deliveries' tags once their copies are safe, or no tags
    /// if it gave up.
    copying: Option<BoxFuture<'static, Vec<u64>>>,
}

impl Copier {
    pub(super) fn new(
        wiring: Arc<Wiring>,
        quarantine: Arc<dyn Quarantine>,
        kind: QueueKind,
    ) -> Self {
        Self { wiring, quarantine: Some(quarantine), kind, copying: None }
    }

    /// Starts copying the deliveries that the ledger has marked for the quarantine, unless a copy
    /// is in progress.
    pub(super) fn poll(&mut self, ledger: &mut Ledger) {
        if self.copying.is_none()
            && let Some(messages) = ledger.take_to_quarantine()
            && let Some(quarantine) = self.quarantine.clone()
        {
            self.copying = Some(copy(self.wiring.clone(), quarantine, messages, self.kind).boxed());
        }
    }

    /// The tags of the deliveries whose copies are now safe. It is safe to cancel.
    pub(super) async fn copied(&mut self) -> Vec<u64> {
        let Some(copying) = &mut self.copying else { return pending().await };
        let tags = copying.await;
        self.copying = None;
        tags
    }

    pub(super) fn is_busy(&self) -> bool {
        self.copying.is_some()
    }

    /// Stops copying for good. The broker will deliver the messages again, so the copies would be
    /// duplicates.
    pub(super) fn abandon(&mut self) {
        (self.quarantine, self.copying) = (None, None);
    }
}

/// A failure is treated as an outage, and is retried until the source stops.
async fn copy(
    wiring: Arc<Wiring>,
    quarantine: Arc<dyn Quarantine>,
    messages: Vec<Undelivered>,
    kind: QueueKind,
) -> Vec<u64> {
    let mut backoff = Backoff::new(MAX_BACKOFF);
    while let Err(error) = quarantine.keep(&messages, kind).await {
        let wait = backoff.next();
        tracing::warn!("the quarantine takes nothing, so trying again in {wait:.1?}: {error}");
        if wiring.stop_consuming.run_until_cancelled(sleep(wait)).await.is_none() {
            return Vec::new();
        }
    }
    wiring.stats.quarantined.add(messages.len());
    messages.iter().map(|message| message.delivery.tag).collect()
}
