//! Copies one session's deliveries to the quarantine, a batch at a time, while the session goes on.

use std::{future::pending, sync::Arc, time::Duration};

use amqp_source_codecs::event::Timestamp;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, sleep};

use super::{Blame, Record};
use crate::{
    backoff::Backoff,
    broker::link::{Original, QueueKind},
    engine::{
        Wiring,
        ledger::{Fate, Ledger},
        memory,
    },
};

const MAX_BACKOFF: Duration = Duration::from_secs(10);

pub(in crate::engine) struct Copier {
    wiring: Arc<Wiring>,
    is_replicated: bool,
    /// The copy in progress. It returns the deliveries' tags once their copies are safe, or no tags
    /// if it gave up.
    copying: Option<BoxFuture<'static, Vec<u64>>>,
}

impl Copier {
    pub(in crate::engine) fn new(wiring: Arc<Wiring>, kind: QueueKind) -> Self {
        Self { wiring, is_replicated: kind != QueueKind::Classic, copying: None }
    }

    /// Starts copying the deliveries that the ledger has marked for the quarantine, unless a copy
    /// is in progress.
    pub(in crate::engine) fn poll(&mut self, ledger: &mut Ledger, now: Instant) {
        if self.copying.is_some() || !ledger.has_to_quarantine() {
            return;
        }
        let (deliveries, quarantined_at) = (ledger.take_to_quarantine(), Timestamp::now());
        let tags = Vec::from_iter(deliveries.iter().map(|(delivery, _)| delivery.tag));
        if self.wiring.is_replay {
            // They are in the quarantine already, and a rejection leaves them there.
            return tags.into_iter().for_each(|tag| ledger.quarantined(tag, Fate::Reject, now));
        }
        if let Some(queue) = &self.wiring.source.memory_queue {
            for (delivery, blame) in deliveries {
                queue.settle(delivery.tag, memory::Fate::Quarantined(blame.cause.clone()));
                ledger.quarantined(delivery.tag, Fate::Accept, now);
            }
            return;
        }
        let records = deliveries.iter().map(|(delivery, blame)| Record {
            original: Original::of(delivery),
            blame: Blame::clone(blame),
            quarantined_at,
        });
        let stored = store(self.wiring.clone(), records.collect(), self.is_replicated);
        self.copying =
            Some(stored.map(|is_stored| if is_stored { tags } else { Vec::new() }).boxed());
    }

    /// The tags of the deliveries whose copies are now safe. It is safe to cancel.
    pub(in crate::engine) async fn copied(&mut self) -> Vec<u64> {
        let Some(copying) = &mut self.copying else { return pending().await };
        let tags = copying.await;
        self.copying = None;
        tags
    }

    pub(in crate::engine) fn is_busy(&self) -> bool {
        self.copying.is_some()
    }

    /// Stops copying. The broker will deliver the messages again, so the copies would be
    /// duplicates.
    pub(in crate::engine) fn abandon(&mut self, ledger: &mut Ledger) {
        self.copying = None;
        ledger.take_to_quarantine();
    }
}

/// Stores the records. A failure is treated as an outage, and is retried until the source stops.
async fn store(wiring: Arc<Wiring>, records: Vec<Record>, is_replicated: bool) -> bool {
    let (quarantine, mut backoff) = (&wiring.quarantine, Backoff::new(MAX_BACKOFF));
    let is_queued = loop {
        match quarantine.store(&records, is_replicated).await {
            Ok(is_queued) => break is_queued,
            Err(error) => {
                let wait = backoff.next();
                tracing::warn!(
                    "the quarantine takes nothing, so trying again in {wait:.1?}: {error}"
                );
                if wiring.stop_consuming.run_until_cancelled(sleep(wait)).await.is_none() {
                    return false;
                }
            }
        }
    };
    wiring.stats.quarantined.add(records.len());
    for (Record { original, blame, .. }, is_queued) in records.iter().zip(is_queued) {
        let (offset, sink, place) =
            (original.offset, blame.sink.as_deref(), quarantine.place(is_queued));
        tracing::warn!(offset, sink, place, "quarantined: {}", blame.cause);
    }
    true
}
