//! What the consumers of one source share.

use std::{
    fmt,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    ledger::Fate,
    memory::MemoryQueue,
    position::PositionStore,
    quarantine::Quarantine,
    routing::{Route, Router},
    stats::{Monitor, SinkStats, Stats},
};
use crate::{
    broker::{Connector, topology::private_record::PrivateRecord},
    config::{OnRefused, OnUndecodable, SourceConfig},
    process::Processor,
    sink::worker::SinkHandle,
};

/// However many consumers there are, each may decode a message of this size without waiting.
const MIN_MESSAGE_SHARE: usize = 1 << 20;

/// A source, joined to its sinks for one run.
pub(crate) struct Wiring {
    pub source: SourceParts,
    pub router: Router,
    /// The sinks that take any of the source's outputs, in the router's order.
    pub sinks: Vec<SinkHandle>,
    pub stats: Arc<Stats>,
    /// In the order of `sinks`.
    pub sink_stats: Vec<Arc<SinkStats>>,
    pub monitor: Monitor,
    /// Whether the source's settings are known to work. If so, a refusal by the broker is retried
    /// like an outage.
    pub has_run_before: bool,
    /// Stops this source.
    pub stop: CancellationToken,
    /// Stops this source's consumers. It is cancelled after `stop`, once any private queue is
    /// drained.
    pub stop_consuming: CancellationToken,
    pub quarantine: Quarantine,
    pub private_record: Option<PrivateRecord>,
    /// Whether the messages come from the quarantine, and not from the source's queue.
    pub is_replay: bool,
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
    /// The test kit's messages, in place of a broker.
    pub memory_queue: Option<Arc<MemoryQueue>>,
}

/// The settings that the engine itself acts on. [`SourceConfig`] describes each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub consumers: u16,
    pub prefetch_count: Option<u16>,
    pub max_in_flight_bytes: usize,
    pub on_undecodable: OnUndecodable,
    pub on_refused: OnRefused,
    /// Whether the source has a program, which may remove secrets that must not reach a sink or the
    /// log.
    pub has_program: bool,
    /// The queue's own limit, if the configuration shows it.
    pub delivery_limit: Option<u64>,
}

impl Wiring {
    pub(crate) fn new(
        mut source: SourceParts,
        router: Router,
        sinks: Vec<SinkHandle>,
        stop: CancellationToken,
        is_replay: bool,
    ) -> Self {
        if is_replay {
            source.policy = source.policy.for_replay();
        }
        let is_worked_off = !is_replay && source.connector.subscription.topology.is_worked_off();
        let private_record =
            is_worked_off.then(|| PrivateRecord::adopt(&source.name, &mut source.connector));
        Self {
            stats: Arc::new(Stats::new(&source.name, source.policy.consumers)),
            sink_stats: sinks.iter().map(|sink| Arc::new(SinkStats::new(&sink.name))).collect(),
            monitor: Monitor::default(),
            has_run_before: false,
            hands_over_queue: AtomicBool::new(false),
            borrows_queue: AtomicBool::new(false),
            stop_consuming: if is_worked_off {
                CancellationToken::new()
            } else {
                stop.child_token()
            },
            quarantine: Quarantine::new(&source),
            private_record,
            large_message_turn: Arc::new(Semaphore::new(1)),
            first_rejection: Once::new(),
            source,
            router,
            sinks,
            stop,
            is_replay,
        }
    }

    /// Shows the source and its sinks in `monitor`. They continue the counts of earlier ones with
    /// the same names.
    pub(crate) fn report_to(&mut self, monitor: &Monitor) {
        self.stats = monitor.watch_source(self.stats.clone());
        for stats in &mut self.sink_stats {
            *stats = monitor.watch_sink(stats.clone());
        }
        self.monitor = monitor.clone();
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
    pub(super) fn message_share(&self) -> Option<usize> {
        (self.stats.consumers() > 1).then(|| MIN_MESSAGE_SHARE.max(self.max_bytes() / 2))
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
    pub(super) fn max_bytes(&self) -> usize {
        self.source.policy.max_in_flight_bytes / self.stats.consumers()
    }
}

impl fmt::Debug for Wiring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wiring").field("source", &self.source.name).finish_non_exhaustive()
    }
}

impl Policy {
    pub(crate) fn new(config: &SourceConfig, has_program: bool) -> Self {
        let declared =
            || config.declare.queue.as_ref()?.arguments.get("x-delivery-limit")?.as_u64();
        Self {
            delivery_limit: config.delivery_limit.map(u64::from).or_else(declared),
            consumers: config.consumers,
            prefetch_count: config.prefetch_count,
            max_in_flight_bytes: config.max_in_flight_bytes.0.try_into().unwrap_or(usize::MAX),
            on_undecodable: config.on_undecodable,
            on_refused: config.on_refused,
            has_program,
        }
    }

    pub(crate) fn emits_undecodable(&self) -> bool {
        self.on_undecodable == OnUndecodable::Emit
            || self.on_undecodable == OnUndecodable::Auto && !self.has_program
    }

    /// A message that has been delivered this often goes to the quarantine undecoded. The remaining
    /// deliveries are a margin for runs that end before they have made the copy.
    pub(super) fn max_deliveries(self, brokers_limit: u64) -> u64 {
        self.delivery_limit.unwrap_or(brokers_limit).saturating_mul(3).div_ceil(5).max(1)
    }

    /// In a replay, whatever fails again stays in the quarantine.
    fn for_replay(self) -> Self {
        let on_undecodable = match self.on_undecodable {
            OnUndecodable::Reject => OnUndecodable::Quarantine,
            other => other,
        };
        Self { consumers: 1, on_refused: OnRefused::Quarantine, on_undecodable, ..self }
    }
}
