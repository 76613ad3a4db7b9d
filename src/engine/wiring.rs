//! What the consumers of one source share.

use std::{fmt, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::{
    position::PositionStore,
    routing::{Route, Router},
    stats::Stats,
};
use crate::{
    broker::Connector,
    config::{OnRefused, OnUndecodable, SourceConfig},
    process::Processor,
    sink::worker::SinkHandle,
};

/// A source, joined to its sinks for one run.
pub(crate) struct Wiring {
    pub source: SourceParts,
    pub router: Router,
    /// The sinks that take any of the source's outputs, in the router's order.
    pub sinks: Vec<SinkHandle>,
    pub stats: Arc<Stats>,
    /// Stops the whole pipeline.
    pub stop: CancellationToken,
}

/// What a source's configuration compiles into.
#[derive(Clone)]
pub(crate) struct SourceParts {
    pub name: String,
    pub connector: Connector,
    pub processor: Processor,
    pub routes: Vec<Route>,
    pub policy: Policy,
    pub positions: Arc<dyn PositionStore>,
}

/// The settings that the engine itself acts on. [`SourceConfig`] describes each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub consumers: u16,
    pub prefetch_count: Option<u16>,
    pub max_in_flight_bytes: usize,
    pub on_undecodable: OnUndecodable,
    pub on_refused: OnRefused,
}

impl Wiring {
    /// Each consumer's part of `max_in_flight_bytes`.
    pub(super) fn max_bytes(&self) -> usize {
        let policy = &self.source.policy;
        policy.max_in_flight_bytes / usize::from(policy.consumers)
    }
}

impl fmt::Debug for Wiring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wiring").field("source", &self.source.name).finish_non_exhaustive()
    }
}

impl Policy {
    pub(crate) fn new(config: &SourceConfig) -> Self {
        Self {
            consumers: config.consumers,
            prefetch_count: config.prefetch_count,
            max_in_flight_bytes: config.max_in_flight_bytes.0.try_into().unwrap_or(usize::MAX),
            on_undecodable: config.on_undecodable,
            on_refused: config.on_refused,
        }
    }
}
