use std::{
    num::NonZero,
    sync::{Arc, LazyLock},
    thread,
};

use super::{
    routing::{Output, Router},
    stats::SinkStats,
};
use crate::{process::Processor, sink::worker::SinkHandle};

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// What a source's messages go through.
pub(crate) struct Downstream {
    pub processor: Processor,
    pub router: Router,
    /// The sinks that take any of the source's outputs, in the router's order.
    pub sinks: Vec<(SinkHandle, Arc<SinkStats>)>,
    /// Whether there is a program, which may remove secrets that must not reach a sink or the log.
    pub has_program: bool,
}

impl Downstream {
    /// Whether its messages are decoded off the connection's task.
    pub(crate) fn may_block(&self) -> bool {
        self.processor.may_block() || self.router.has_transforms()
    }

    /// How many batches a consumer decodes at once. A framer that joins messages must see them all.
    pub(crate) fn jobs(&self) -> usize {
        if self.may_block() && self.processor.hold_budget() == 0 { *CORES } else { 1 }
    }

    pub(crate) fn sink_names(&self) -> impl Iterator<Item = &str> {
        self.sinks.iter().map(|(sink, _)| &*sink.name)
    }

    /// The names of the sinks that take what the transform at `step` makes.
    pub(crate) fn sinks_of(&self, step: usize) -> impl Iterator<Item = &str> {
        let takes = move |index| self.router.takes(index, Output::Transform(step));
        self.sink_names().enumerate().filter_map(move |(index, name)| takes(index).then_some(name))
    }
}
