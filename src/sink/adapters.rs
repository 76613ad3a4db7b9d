use std::{
    pin::Pin,
    task::{Context, Poll},
};

use async_trait::async_trait;
use futures_core::Stream;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Batch, Failure, Receipt, Sink, SinkError, worker::Closed};

/// A sink that calls `store` for each batch in turn. `Ok` means that the batch is stored.
///
/// ```
/// let sink = amqp_source::sink::from_fn(|batch| async move {
///     println!("{} events", batch.len());
///     Ok(())
/// });
/// ```
pub fn from_fn<F, Fut>(store: F) -> impl Sink
where
    F: FnMut(Batch) -> Fut + Send + 'static,
    Fut: Future<Output = Result<(), Failure>> + Send,
{
    FromFn(store)
}

struct FromFn<F>(F);

#[async_trait]
impl<F, Fut> Sink for FromFn<F>
where
    F: FnMut(Batch) -> Fut + Send + 'static,
    Fut: Future<Output = Result<(), Failure>> + Send,
{
    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        match self.0(batch).await {
            Ok(()) => receipt.confirm(),
            Err(Failure::Unavailable(reason, wait)) => receipt.unavailable(reason, wait),
            Err(Failure::Retry(reason)) => receipt.retry(reason),
            Err(Failure::Refuse(reason)) => receipt.refuse(reason),
            Err(Failure::StoredExcept(refused)) => receipt.confirm_except(refused),
            Err(Failure::Fatal(error)) => return Err(error),
        }
        Ok(())
    }
}

/// A sink, and the stream that its batches come out of, each with its receipt.
///
/// The stream ends with the run, and [closing](Batches::close) or dropping it stops the run
/// cleanly. It carries no call to [`flush`](Sink::flush), so a host that keeps receipts must answer
/// them on a timer of its own.
pub fn stream() -> (impl Sink, Batches) {
    let ((sender, receiver), closed) = (mpsc::channel(1), CancellationToken::new());
    (ToStream { sender, closed: closed.clone() }, Batches { receiver: Some(receiver), closed })
}

/// The receiving end of [`stream`].
#[derive(Debug)]
pub struct Batches {
    receiver: Option<mpsc::Receiver<(Batch, Receipt)>>,
    closed: CancellationToken,
}

impl Batches {
    /// The next batch, or `None` once the run is over. It is safe to cancel.
    pub async fn recv(&mut self) -> Option<(Batch, Receipt)> {
        self.receiver.as_mut()?.recv().await
    }

    /// Takes no more batches, and stops the whole run. The run waits for the receipts that the host
    /// still has, and the broker keeps what was not confirmed.
    ///
    /// A host that stops reading calls this, since a run waits for every batch that it has offered.
    pub fn close(&mut self) {
        // The token is cancelled first, so that the dropped batches do not count as failures.
        self.closed.cancel();
        self.receiver = None;
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.close();
    }
}

impl Stream for Batches {
    type Item = (Batch, Receipt);

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.receiver.as_mut().map_or(Poll::Ready(None), |receiver| receiver.poll_recv(cx))
    }
}

struct ToStream {
    sender: mpsc::Sender<(Batch, Receipt)>,
    closed: CancellationToken,
}

#[async_trait]
impl Sink for ToStream {
    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.sender.send((batch, receipt)).await.map_err(|_| Closed.into())
    }

    fn close_signal(&self) -> Option<CancellationToken> {
        Some(self.closed.clone())
    }
}
