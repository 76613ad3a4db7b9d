//! Holds a sink still at the moment that it confirms, so that its destination can be looked at.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use amqp_source_codecs::event::Event;
use async_trait::async_trait;
use tokio::{
    sync::{Mutex, Notify, mpsc::UnboundedSender},
    task::spawn_blocking,
};
use tokio_util::sync::CancellationToken;

use crate::{
    engine::propagate,
    sink::{Batch, Observer, Receipt, Sink, SinkError, Verdict},
};

/// A look at the destination may be slow, so only a run's first confirmations get one.
const CONFIRMATIONS_SEEN: usize = 32;

/// The look may need a lock or a thread that the waiting sink holds.
const MAX_HOLD: Duration = Duration::from_secs(1);

/// The offsets of confirmed messages. The sink goes on when this is dropped.
pub(super) struct Confirmation {
    pub offsets: Vec<u64>,
    _hold: mpsc::Sender<()>,
}

/// The host's sink, which has been started already.
pub(super) struct Witnessed<S> {
    sink: Arc<Mutex<S>>,
    witness: Arc<Witness>,
    max_batch_events: usize,
    close_signal: Option<CancellationToken>,
}

#[derive(Debug)]
struct Witness {
    confirmations: UnboundedSender<Confirmation>,
    seen: AtomicUsize,
    /// Whether a look could not be finished while the sink was held.
    is_late: AtomicBool,
}

impl<S: Sink> Witnessed<S> {
    pub(super) fn new(sink: S, confirmations: UnboundedSender<Confirmation>) -> Self {
        let witness = Witness { confirmations, seen: 0.into(), is_late: false.into() };
        let (max_batch_events, close_signal) = (sink.max_batch_events(), sink.close_signal());
        Self {
            sink: Arc::new(sink.into()),
            witness: witness.into(),
            max_batch_events,
            close_signal,
        }
    }
}

impl Witness {
    /// Returns whether the look, and every earlier one, was finished within `patience`.
    fn hold(&self, offsets: Vec<u64>, patience: Duration) -> bool {
        let (_hold, released) = mpsc::channel();
        drop(self.confirmations.send(Confirmation { offsets, _hold }));
        released.recv_timeout(patience) != Err(mpsc::RecvTimeoutError::Timeout)
    }

    /// Lets a late look finish before the sink is called again.
    fn catch_up(&self) {
        if self.is_late.load(Relaxed) && self.seen.load(Relaxed) <= CONFIRMATIONS_SEEN {
            self.hold(Vec::new(), MAX_HOLD);
        }
    }
}

impl Observer for Witness {
    fn answered(&self, events: &[Event], verdict: &Verdict) {
        if matches!(verdict, Verdict::Stored)
            && self.seen.fetch_add(1, Relaxed) < CONFIRMATIONS_SEEN
        {
            let offsets = events.iter().map(|event| event.metadata().offset).collect();
            let patience = if self.is_late.load(Relaxed) { Duration::ZERO } else { MAX_HOLD };
            self.is_late.fetch_or(!self.hold(offsets, patience), Relaxed);
        }
    }
}

#[async_trait]
impl<S: Sink> Sink for Witnessed<S> {
    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        let (sink, witness) = (self.sink.clone(), self.witness.clone());
        let receipt = receipt.observed_by(witness.clone());
        on_other_threads(async move {
            sink.lock().await.send(batch, receipt).await.inspect(|()| witness.catch_up())
        })
        .await
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        let (sink, witness) = (self.sink.clone(), self.witness.clone());
        on_other_threads(
            async move { sink.lock().await.flush().await.inspect(|()| witness.catch_up()) },
        )
        .await
    }

    fn max_batch_events(&self) -> usize {
        self.max_batch_events
    }

    fn close_signal(&self) -> Option<CancellationToken> {
        self.close_signal.clone()
    }
}

/// Makes each poll on a thread that may block. Between polls a paused clock can advance.
async fn on_other_threads<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> T {
    struct Woken(Notify);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.notify_one();
        }
    }
    let (mut future, woken) = (Box::pin(future), Arc::new(Woken(Notify::new())));
    loop {
        let waker = Waker::from(woken.clone());
        let poll = move || (future.as_mut().poll(&mut Context::from_waker(&waker)), future);
        match spawn_blocking(poll).await.unwrap_or_else(propagate) {
            (Poll::Ready(output), _) => return output,
            (Poll::Pending, pending) => future = pending,
        }
        woken.0.notified().await;
    }
}
