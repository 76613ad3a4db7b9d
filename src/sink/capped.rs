use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Batch, Receipt, Sink, SinkError};

/// Gives `sink` batches of at most `max_events`. This suits one that has no
/// [`max_batch_events`](Sink::max_batch_events) of its own, such as a [closure](super::from_fn).
pub fn capped(max_events: usize, sink: impl Sink) -> impl Sink {
    Capped { max_events, sink }
}

struct Capped<S> {
    max_events: usize,
    sink: S,
}

#[async_trait]
impl<S: Sink> Sink for Capped<S> {
    async fn start(&mut self) -> Result<(), SinkError> {
        self.sink.start().await
    }

    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.sink.send(batch, receipt).await
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        self.sink.flush().await
    }

    async fn check(&mut self) -> Result<Option<String>, SinkError> {
        self.sink.check().await
    }

    fn max_batch_events(&self) -> usize {
        self.max_events.min(self.sink.max_batch_events())
    }

    fn close_signal(&self) -> Option<CancellationToken> {
        self.sink.close_signal()
    }
}
