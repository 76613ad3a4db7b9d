//! Records what a sink is offered, and what it answers.

use std::sync::Arc;

use amqp_source_codecs::event::Event;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Fate;
use crate::sink::{Batch, FailureKind, Observer, Receipt, Sink, SinkError, Verdict};

/// What happened in a [`TestRun`](super::TestRun). Events are in the order of the sink's answers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// What became of each message, in the order that they were given.
    pub messages: Vec<Fate>,
    /// The size of each batch that the sink was offered.
    pub batches: Vec<usize>,
    /// The events that the sink confirmed.
    pub confirmed: Vec<Event>,
    /// The events that it failed for now, once for each time.
    pub retried: Vec<Event>,
    /// The events that it refused for good, each with the reason as its [`Event::refusal`].
    /// A batch that was refused and then halved is not here, but the events at fault are.
    pub refused: Vec<Event>,
}

/// A report that is still being made.
#[derive(Debug, Default)]
pub(super) struct Recording(Mutex<Report>);

/// The host's sink, with its batches and answers recorded.
pub(super) struct Observed<S> {
    pub sink: S,
    pub recording: Arc<Recording>,
}

impl Recording {
    pub(super) fn report(&self) -> Report {
        self.0.lock().clone()
    }
}

impl Observer for Recording {
    fn answered(&self, events: &[Event], verdict: &Verdict) {
        let mut report = self.0.lock();
        match verdict {
            Verdict::Stored => report.confirmed.extend_from_slice(events),
            Verdict::Failed(FailureKind::Unavailable(_) | FailureKind::Doubtful, _) => {
                report.retried.extend_from_slice(events);
            }
            Verdict::Untried => {}
            Verdict::Failed(FailureKind::Refused, _) if events.len() > 1 => {}
            Verdict::Failed(_, reason) => {
                for mut event in events.iter().cloned() {
                    event.set_refusal(reason.as_str().into());
                    report.refused.push(event);
                }
            }
        }
    }
}

#[async_trait]
impl<S: Sink> Sink for Observed<S> {
    async fn start(&mut self) -> Result<(), SinkError> {
        self.sink.start().await
    }

    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.recording.0.lock().batches.push(batch.len());
        self.sink.send(batch, receipt.observed_by(self.recording.clone())).await
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        self.sink.flush().await
    }

    fn max_batch_events(&self) -> usize {
        self.sink.max_batch_events()
    }

    fn close_signal(&self) -> Option<CancellationToken> {
        self.sink.close_signal()
    }
}
