//! An adapter for a sink whose receiver is far away: it fills requests, and has several in flight.

mod attempt;
mod queue;
mod request;
mod size;

use std::{num::NonZero, panic, sync::Arc};

use amqp_source_codecs::event::{Event, Signal};
use async_trait::async_trait;
use attempt::CheckedExporter;
use queue::RequestQueue;
pub use request::ExportRequest;
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use super::{Batch, Failure, Receipt, Sink, SinkError};

/// Sends one request and says what became of it. [`Concurrent`] makes a sink of it.
#[async_trait]
pub trait Exporter: Send + Sync + 'static {
    /// Sends the events of `request`, once. It is called for several requests at the same time.
    /// A panic fails the run.
    async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure>;

    /// Sends a request with no events, if the destination has such a thing. It is called after a
    /// [`Refuse`](Failure::Refuse) or a [`Retry`](Failure::Retry). If it fails too, that answer
    /// does not count against the events.
    async fn export_empty(&self, _signal: Signal) -> Result<(), Failure> {
        Ok(())
    }

    /// The signal under which `event` is sent. The events of a request all have the same one.
    fn signal(&self, event: &Event) -> Signal {
        event.signal()
    }

    /// The most events that a request may have, from 1.
    fn max_events(&self) -> usize {
        usize::MAX
    }

    /// As [`Sink::check`].
    async fn check(&self) -> Result<Option<String>, SinkError> {
        Ok(None)
    }
}

/// A sink that sends through an [`Exporter`], with several requests in flight.
///
/// A batch is sent at once if there is room in flight. Otherwise it waits, and the batches that
/// wait together, from any consumer and source, are joined into requests of about 2 MiB.
///
/// Only one request of metrics is in flight at a time, and none overtakes one that failed, so the
/// points of a series arrive in order. Logs and spans may arrive in any order, and so may a batch
/// that the source has set aside.
///
/// ```
/// use amqp_source::{
///     async_trait,
///     sink::{Concurrent, ExportRequest, Exporter, Failure},
/// };
///
/// struct Printer;
///
/// #[async_trait]
/// impl Exporter for Printer {
///     async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
///         println!("{} {}", request.events().count(), request.signal());
///         Ok(())
///     }
/// }
///
/// let sink = Concurrent::new(Printer, 8.try_into().expect("it is not zero"));
/// ```
#[derive(Debug)]
pub struct Concurrent<E> {
    checked: Arc<CheckedExporter<E>>,
    max_in_flight: NonZero<usize>,
    /// The task that sends requests. It starts with the first batch, since there may be no runtime
    /// before that.
    driver: Option<Driver>,
}

#[derive(Debug)]
struct Driver {
    receipts: mpsc::Sender<(Signal, Receipt)>,
    /// Dropping it ends the task and its requests.
    task: JoinSet<Result<(), SinkError>>,
}

impl<E: Exporter> Concurrent<E> {
    /// A sink that has at most `max_in_flight` calls of `exporter` running, and as many again for
    /// batches that are set aside.
    pub fn new(exporter: E, max_in_flight: NonZero<usize>) -> Self {
        Self { checked: CheckedExporter::new(exporter).into(), max_in_flight, driver: None }
    }

    async fn submit(&mut self, signal: Signal, receipt: Receipt) -> Result<(), SinkError> {
        let driver = self.driver.get_or_insert_with(|| {
            let ((receipts, incoming), mut task) = (mpsc::channel(1), JoinSet::new());
            task.spawn(drive(
                self.checked.clone(),
                RequestQueue::new(self.max_in_flight),
                incoming,
            ));
            Driver { receipts, task }
        });
        if driver.receipts.send((signal, receipt)).await.is_ok() {
            return Ok(());
        }
        match driver.task.join_next().await {
            Some(Err(error)) if error.is_panic() => panic::resume_unwind(error.into_panic()),
            Some(Ok(Err(error))) => Err(error),
            _ => Err("its requests were cancelled".into()),
        }
    }
}

#[async_trait]
impl<E: Exporter> Sink for Concurrent<E> {
    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        let first = self.checked.exporter.signal(&batch[0]);
        if batch.iter().all(|event| self.checked.exporter.signal(event) == first) {
            return self.submit(first, receipt).await;
        }
        for (signal, receipt) in
            receipt.split(|_, event| self.checked.exporter.signal(event) as usize)
        {
            self.submit(Signal::ALL[signal], receipt).await?;
        }
        Ok(())
    }

    async fn check(&mut self) -> Result<Option<String>, SinkError> {
        self.checked.exporter.check().await
    }

    fn max_batch_events(&self) -> usize {
        self.checked.exporter.max_events()
    }
}

async fn drive<E: Exporter>(
    exporter: Arc<CheckedExporter<E>>,
    mut queue: RequestQueue,
    mut incoming: mpsc::Receiver<(Signal, Receipt)>,
) -> Result<(), SinkError> {
    let mut in_flight = JoinSet::new();
    loop {
        while let Some(mut request) = queue.start_next() {
            let exporter = exporter.clone();
            request.truncate(exporter.exporter.max_events());
            in_flight.spawn(async move { (exporter.export(&mut request).await, request) });
        }
        tokio::select! {
            // Answers are handled first, so that nothing more is sent after a failure.
            biased;
            Some(finished) = in_flight.join_next() => match finished {
                Ok((result, request)) => queue.finish(request, result, Instant::now())?,
                Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
                Err(_) => return Ok(()),
            },
            Some((signal, receipt)) = incoming.recv(), if queue.has_room() => queue.push(signal, receipt),
            else => return Ok(()),
        }
    }
}
