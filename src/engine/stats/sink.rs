//! The numbers of one sink, over all the sources that feed it.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use metrics::Label;
use parking_lot::Mutex;

use super::{
    LastError, SinkStatus, Stats,
    meters::{Counter, gauge},
};

#[derive(Debug)]
pub(crate) struct SinkStats {
    pub name: String,
    pub events: Counter,
    pub retries: Counter,
    pub refused: Counter,
    /// How many consumers have paused for this sink.
    pauses: Mutex<usize>,
    paused: metrics::Gauge,
    last_error: Mutex<Option<LastError>>,
}

impl SinkStats {
    /// Registers the metrics with the recorder that is installed now.
    pub(crate) fn new(name: &str) -> Self {
        let label = Label::new("sink", name.to_owned());
        let counter = |name, help| Counter::new(name, help, vec![label.clone()]);
        Self {
            name: name.into(),
            events: counter("amqp_source_sink_events_total", "Events that the sink confirmed"),
            retries: counter("amqp_source_sink_retries_total", "Batches that it failed for now"),
            refused: counter("amqp_source_sink_refused_total", "Events that it refused for good"),
            pauses: Mutex::default(),
            paused: gauge("amqp_source_sink_paused", "1 while the sink is failing, else 0", &label),
            last_error: Mutex::default(),
        }
    }

    pub(crate) fn note_error(&self, error: impl fmt::Display) {
        *self.last_error.lock() = Some(LastError::now(error));
    }

    pub(super) fn status(&self) -> SinkStatus {
        SinkStatus {
            name: self.name.clone(),
            is_paused: *self.pauses.lock() > 0,
            last_error: self.last_error.lock().clone(),
            events: self.events.get(),
            retries: self.retries.get(),
            refused: self.refused.get(),
        }
    }

    fn count_pause(&self, change: isize) {
        let mut pauses = self.pauses.lock();
        *pauses = pauses.saturating_add_signed(change);
        self.paused.set(u8::from(*pauses > 0));
    }
}

/// While this lives, a source shows as paused, and so does the sink that it waits for, if any.
#[derive(Debug)]
pub(crate) struct Pause {
    source: Arc<Stats>,
    sink: Option<Arc<SinkStats>>,
}

impl Pause {
    pub(crate) fn new(source: &Arc<Stats>, sink: Option<&Arc<SinkStats>>) -> Self {
        source.pauses.fetch_add(1, Relaxed);
        sink.inspect(|sink| sink.count_pause(1));
        Self { source: source.clone(), sink: sink.cloned() }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.source.pauses.fetch_sub(1, Relaxed);
        self.sink.iter().for_each(|sink| sink.count_pause(-1));
    }
}
