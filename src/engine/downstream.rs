use std::sync::Arc;

use super::{
    routing::{Output, Router},
    stats::SinkStats,
};
use crate::{process::Processor, sink::worker::SinkHandle};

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
    pub(crate) fn sink_names(&self) -> impl Iterator<Item = &str> {
        self.sinks.iter().map(|(sink, _)| &*sink.name)
    }

    /// The names of the sinks that take what the transform at `step` makes.
    pub(crate) fn sinks_of(&self, step: usize) -> impl Iterator<Item = &str> {
        let takes = move |index| self.router.takes(index, Output::Transform(step));
        self.sink_names().enumerate().filter_map(move |(index, name)| takes(index).then_some(name))
    }
}
