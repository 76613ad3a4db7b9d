//! What the consumers of one source share.

use std::{
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Downstream,
    budget::Budget,
    ledger::Fate,
    routing::Route,
    stats::{Monitor, Stats},
};
use crate::{
    broker::{Connector, link::DeliveryLimit, private_queue::PrivateRecord},
    checkpoint::PositionStore,
    config::{OnRefused, OnUndecodable, SourceConfig},
    process::Processor,
};

/// A source, joined to its sinks for one run.
pub(crate) struct Wiring {
    pub source: SourceParts,
    /// A reload replaces this while the source goes on.
    pub downstream: watch::Sender<Arc<Downstream>>,
    pub stats: Arc<Stats>,
    pub monitor: Monitor,
    /// Whether the source's settings are known to work. If so, a refusal by the broker is retried
    /// like an outage.
    pub has_run_before: bool,
    /// Stops this source.
    pub stop: CancellationToken,
    /// Stops this source's consumers. It is cancelled after `stop`, once any private queue is
    /// drained.
    pub stop_consuming: CancellationToken,
    /// How long the consumers may take to stop.
    pub stop_timeout: Duration,
    pub private_record: Option<PrivateRecord>,
    hands_over_queue: AtomicBool,
    borrows_queue: AtomicBool,
    large_message_turn: Arc<Semaphore>,
    first_rejection: Once,
}

/// What a source's configuration compiles into.
#[derive(Clone)]
pub(crate) struct SourceParts {
    pub name: String,
    pub connector: Connector,
    pub processor: Processor,
    pub routes: Vec<Route>,
    pub policy: Policy,
    /// The host's own store, in place of a file.
    pub positions: Option<Arc<dyn PositionStore>>,
}

/// The settings that the engine itself acts on. [`SourceConfig`] describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Policy {
    pub consumers: u16,
    pub prefetch_count: Option<u16>,
    pub max_in_flight_bytes: usize,
    pub on_undecodable: OnUndecodable,
    pub on_refused: OnRefused,
    /// The queue's own limit, if the configuration shows it.
    pub delivery_limit: Option<u64>,
}

impl Wiring {
    /// The source continues the counts of an earlier one with the same name in `monitor`.
    pub(crate) fn new(
        mut source: SourceParts,
        downstream: Downstream,
        monitor: &Monitor,
        stop: CancellationToken,
        stop_timeout: Duration,
    ) -> Self {
        let is_drained = source.connector.subscription.topology.is_drained_at_stop();
        Self {
            downstream: watch::Sender::new(downstream.into()),
            stats: monitor.watch_source(Stats::new(&source.name, source.policy.consumers)),
            monitor: monitor.clone(),
            has_run_before: false,
            hands_over_queue: AtomicBool::new(false),
            borrows_queue: AtomicBool::new(false),
            stop_consuming: if is_drained { CancellationToken::new() } else { stop.child_token() },
            private_record: is_drained
                .then(|| PrivateRecord::adopt(&source.name, &mut source.connector)),
            large_message_turn: Arc::new(Semaphore::new(1)),
            first_rejection: Once::new(),
            source,
            stop,
            stop_timeout,
        }
    }

    /// Stops the source. A private queue that is handed over stays bound, and is not drained or
    /// deleted.
    pub(crate) fn stop_for_reload(&self, hands_over_queue: bool) {
        self.hands_over_queue.store(hands_over_queue, Relaxed);
        if hands_over_queue {
            self.stop_consuming.cancel();
        }
        self.stop.cancel();
    }

    /// While this is set, a failure leaves the private queue in place, so that the old source can
    /// have it back if the reload fails.
    pub(crate) fn set_borrows_queue(&self, borrows_queue: bool) {
        self.borrows_queue.store(borrows_queue, Relaxed);
    }

    pub(super) fn hands_over_queue(&self) -> bool {
        self.hands_over_queue.load(Relaxed)
    }

    /// Stops the source after a failure, without draining its private queue.
    pub(super) fn abort(&self) {
        self.hands_over_queue.fetch_or(self.borrows_queue.load(Relaxed), Relaxed);
        self.stop_consuming.cancel();
        self.stop.cancel();
    }

    /// The memory that a message may take without [waiting its turn](Self::turn_for_large_message).
    pub(super) fn message_share(&self, jobs: usize) -> Option<usize> {
        (self.stats.consumers() > 1 || jobs > 1).then(|| self.budget().for_message(jobs))
    }

    /// Waits for permission to exceed a consumer's share of the memory. A message is always decoded
    /// whole, however large, so only one of the source's consumers may do that at a time.
    pub(super) fn turn_for_large_message(
        &self,
    ) -> impl Future<Output = OwnedSemaphorePermit> + use<> {
        let turn = self.large_message_turn.clone();
        async { turn.acquire_owned().await.expect("the semaphore is never closed") }
    }

    /// The fate for the setting `reject`. The broker does not say whether it dead-letters or
    /// discards the message.
    pub(super) fn rejection(&self) -> Fate {
        self.first_rejection.call_once(|| {
            tracing::warn!(
                "a message is rejected, and a queue with no dead-letter exchange discards it; `quarantine` would keep a copy"
            );
        });
        Fate::Reject
    }

    /// Each consumer's part of `max_in_flight_bytes`.
    pub(super) fn budget(&self) -> Budget {
        Budget::new(self.source.policy.max_in_flight_bytes / self.stats.consumers())
    }
}

impl Policy {
    pub(crate) fn new(config: &SourceConfig) -> Self {
        let declared =
            || config.declare.queue.as_ref()?.arguments.get("x-delivery-limit")?.as_u64();
        Self {
            delivery_limit: config.delivery_limit.map(u64::from).or_else(declared),
            consumers: config.consumers,
            prefetch_count: config.prefetch_count,
            max_in_flight_bytes: config.max_in_flight_bytes.0.try_into().unwrap_or(usize::MAX),
            on_undecodable: config.on_undecodable,
            on_refused: config.on_refused,
        }
    }

    pub(crate) fn emits_undecodable(&self, has_program: bool) -> bool {
        self.on_undecodable == OnUndecodable::Emit
            || self.on_undecodable == OnUndecodable::Auto && !has_program
    }

    /// A message that has been delivered this often goes to the quarantine undecoded. The remaining
    /// deliveries are a margin for runs that end before they have made the copy.
    pub(super) fn max_deliveries(self, found: DeliveryLimit) -> u64 {
        self.delivery_limit(found).saturating_mul(3).div_ceil(5).max(1)
    }

    /// The lowest limit that is known of, or else the broker's default.
    pub(crate) fn delivery_limit(self, DeliveryLimit { declared, default }: DeliveryLimit) -> u64 {
        self.delivery_limit.into_iter().chain(declared).min().unwrap_or(default)
    }
}
