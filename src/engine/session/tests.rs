//! A session over an in-memory link, on paused time.

use std::{collections::BTreeSet, future::pending, io, sync::Mutex};

use amqp_source_codecs::event::Metadata;
use async_trait::async_trait;
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    task::JoinHandle,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    Source,
    broker::link::{Envelope, Link, Resizing, Settlement, Subscribed},
    config::SourceConfig,
    engine::{
        dispatcher::MAX_SILENCE, lane::FLUSH_DELAY, ledger::SETTLE_DELAY, quarantine::Undelivered,
        run_link,
    },
    message::Body,
    sink::{self, Batch, Failure, Receipt, Sink, SinkError},
};

/// A queue of equal messages at a broker that keeps to the prefetch window.
#[derive(Default)]
struct Queue {
    ready: u64,
    body: Vec<u8>,
    prefetch: usize,
    delivered: u64,
    unsettled: BTreeSet<u64>,
    is_cancelled: bool,
    is_cut: bool,
}

struct MemoryLink(Arc<Mutex<Queue>>);

#[async_trait]
impl Link for MemoryLink {
    async fn receive(
        &mut self,
        mut arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Subscribed, BrokerError> {
        loop {
            if let Some(subscribed) = self.deliver(arrivals.as_deref_mut())? {
                return Ok(subscribed);
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn settle(&mut self, settlement: Settlement) {
        let unsettled = &mut self.0.lock().unwrap().unsettled;
        match settlement {
            Settlement::Accept(tag) | Settlement::Reject(tag) => assert!(unsettled.remove(&tag)),
            Settlement::AcceptThrough(tag) => unsettled.retain(|later| *later > tag),
        }
    }

    fn set_prefetch(&mut self, prefetch: u16) {
        self.0.lock().unwrap().prefetch = prefetch.into();
    }

    fn unsubscribe(&mut self) {
        self.0.lock().unwrap().is_cancelled = true;
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        Ok(())
    }
}

impl MemoryLink {
    fn deliver(
        &self,
        arrivals: Option<&mut Vec<Delivery>>,
    ) -> Result<Option<Subscribed>, BrokerError> {
        let mut queue = self.0.lock().unwrap();
        if queue.is_cut {
            return Err(BrokerError::unavailable("cut"));
        }
        if std::mem::take(&mut queue.is_cancelled) {
            queue.prefetch = 0;
            return Ok(Some(Subscribed::No));
        }
        let Some(arrivals) =
            arrivals.filter(|_| queue.ready > 0 && queue.unsettled.len() < queue.prefetch)
        else {
            return Ok(None);
        };
        let tag = queue.delivered + 1;
        (queue.ready, queue.delivered) = (queue.ready - 1, tag);
        queue.unsettled.insert(tag);
        let metadata = Arc::new(Metadata { offset: tag, ..Metadata::default() });
        arrivals.push(Delivery {
            tag,
            body: Body::Bytes(queue.body.clone().into()),
            metadata,
            envelope: Envelope::Amqp091(Default::default()),
            size: queue.body.len(),
        });
        Ok(Some(Subscribed::Yes))
    }
}

struct NoQuarantine;

#[async_trait]
impl Quarantine for NoQuarantine {
    async fn keep(&self, _: &[Undelivered], _: QueueKind) -> io::Result<()> {
        panic!("nothing is to be quarantined")
    }
}

struct Rig {
    queue: Arc<Mutex<Queue>>,
    stop: CancellationToken,
    session: JoinHandle<Result<Vec<Ending>, Error>>,
}

impl Rig {
    fn start(settings: &str, messages: u64, body_bytes: usize, sink: impl Sink) -> Self {
        Self::stopping_within(Duration::from_secs(30), settings, messages, body_bytes, sink)
    }

    fn stopping_within(
        timeout: Duration,
        settings: &str,
        messages: u64,
        body_bytes: usize,
        sink: impl Sink,
    ) -> Self {
        let config =
            SourceConfig::from_yaml(&format!("connection_string: amqp://unused\n{settings}"));
        let pipeline = Source::new("source", config.unwrap()).unwrap().into_pipeline(sink);
        let queue = Queue { ready: messages, body: vec![b'x'; body_bytes], ..Queue::default() };
        let (queue, stop) = (Arc::new(Mutex::new(queue)), CancellationToken::new());
        let shared = queue.clone();
        let work = move |wiring| {
            let opened =
                Opened { resizing: Resizing::Freely, ..Opened::local(MemoryLink(shared.clone())) };
            run_link(wiring, opened, Arc::new(NoQuarantine), None)
        };
        let running =
            pipeline.with_stop_timeout(timeout).run_each(work, stop.clone().cancelled_owned());
        Self { queue, stop, session: tokio::spawn(running) }
    }

    /// How many messages were delivered, and how many of those are unsettled.
    fn counts(&self) -> (u64, usize) {
        let queue = self.queue.lock().unwrap();
        (queue.delivered, queue.unsettled.len())
    }
}

/// Confirms only when it is flushed.
#[derive(Default)]
struct Buffering(Vec<Receipt>);

#[async_trait]
impl Sink for Buffering {
    async fn send(&mut self, _: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.0.push(receipt);
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        self.0.drain(..).for_each(Receipt::confirm);
        Ok(())
    }
}

fn stalled() -> impl Sink {
    sink::from_fn(|_| pending())
}

/// Fails every batch, and tells when.
fn failing(attempts: UnboundedSender<Instant>, failure: fn() -> Failure) -> impl Sink {
    sink::from_fn(move |_| {
        attempts.send(Instant::now()).unwrap();
        async move { Err(failure()) }
    })
}

fn unavailable() -> Failure {
    Failure::Unavailable("down".into(), None)
}

fn doubtful() -> Failure {
    Failure::Retry("down".into())
}

#[tokio::test(start_paused = true)]
async fn a_small_window_never_waits_on_a_timer() {
    for prefetch in [1, 2, 10] {
        let rig = Rig::start(&format!("prefetch_count: {prefetch}"), 100, 1, Buffering::default());
        sleep(Duration::from_millis(1)).await;
        assert_eq!(rig.counts().0, 100, "with a window of {prefetch}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_buffering_sink_is_flushed_on_a_timer() {
    let rig = Rig::start("", 3, 1, Buffering::default());
    sleep(FLUSH_DELAY / 2).await;
    assert_eq!(rig.counts(), (3, 3));
    sleep(FLUSH_DELAY / 2 + 2 * SETTLE_DELAY).await;
    assert_eq!(rig.counts(), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn an_unavailable_sink_is_tried_with_a_capped_backoff_and_nothing_is_settled() {
    let (sender, mut attempts) = mpsc::unbounded_channel();
    let rig = Rig::start("prefetch_count: 50", 500, 1, failing(sender, unavailable));
    let mut times = Vec::new();
    while times.len() < 45 {
        times.push(attempts.recv().await.unwrap());
    }
    let waits: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect();
    assert!(
        waits[0] < 0.11 && waits[10..].iter().all(|wait| (5.0..10.01).contains(wait)),
        "{waits:?}"
    );
    assert_eq!(rig.counts(), (50, 50));
}

#[tokio::test(start_paused = true)]
async fn a_window_of_doubtful_messages_grows_to_reach_later_ones() {
    let (sender, _attempts) = mpsc::unbounded_channel();
    let rig = Rig::start("prefetch_count: 50", 500, 1, failing(sender, doubtful));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(rig.counts(), (50, 50));
    sleep(Duration::from_secs(60)).await;
    assert_eq!(rig.counts(), (500, 500));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_sink_stops_the_reading_at_the_limit_in_bytes() {
    let rig =
        Rig::start("max_in_flight_bytes: 1 MB\nprefetch_count: 1000", 1000, 100_000, stalled());
    sleep(Duration::from_secs(10)).await;
    assert!((5..=10).contains(&rig.counts().0), "{:?}", rig.counts());
}

#[tokio::test(start_paused = true)]
async fn a_message_over_the_limit_in_bytes_still_comes_through() {
    let rig = Rig::start("max_in_flight_bytes: 1 KiB", 20, 100_000, Buffering::default());
    sleep(Duration::from_secs(1)).await;
    assert_eq!(rig.counts(), (20, 0));
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_link_the_session_waits_for_the_sink_and_settles_nothing() {
    let (sink, mut batches) = sink::stream();
    let rig = Rig::start("", 1, 1, sink);
    let (_, receipt) = batches.recv().await.unwrap();
    rig.queue.lock().unwrap().is_cut = true;
    sleep(Duration::from_secs(60 * 60)).await;
    assert!(!rig.session.is_finished());
    receipt.confirm();
    assert!(matches!(rig.session.await.unwrap().unwrap()[..], [Ending::Lost { .. }]));
    assert_eq!(rig.queue.lock().unwrap().unsettled.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lost_link_is_made_again_for_a_doubtful_sink_and_not_for_an_unavailable_one() {
    for (failure, is_made_again) in [(doubtful as fn() -> _, true), (unavailable, false)] {
        let (sender, mut attempts) = mpsc::unbounded_channel();
        let rig = Rig::start("", 1, 1, failing(sender, failure));
        attempts.recv().await.unwrap();
        sleep(Duration::from_secs(1)).await;
        rig.queue.lock().unwrap().is_cut = true;
        sleep(RESUBSCRIBE_AFTER / 2).await;
        assert!(!rig.session.is_finished());
        sleep(RESUBSCRIBE_AFTER * 10).await;
        assert_eq!(rig.session.is_finished(), is_made_again);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_leaves_a_failing_batch_to_the_broker_after_the_grace() {
    let (sender, mut attempts) = mpsc::unbounded_channel();
    let rig = Rig::start("", 5, 1, failing(sender, doubtful));
    let stopped_at = attempts.recv().await.unwrap();
    rig.stop.cancel();
    assert!(matches!(
        rig.session.await.unwrap().unwrap()[..],
        [Ending::Stopped { unsettled: 5, .. }]
    ));
    assert_eq!(stopped_at.elapsed().as_secs(), STOP_GRACE.as_secs());
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_never_answers_fails_the_stop() {
    let rig = Rig::start("", 5, 1, stalled());
    sleep(Duration::from_secs(1)).await;
    let stopped_at = Instant::now();
    rig.stop.cancel();
    assert!(matches!(rig.session.await.unwrap(), Err(Error::Sink { .. })));
    assert!(stopped_at.elapsed() >= MAX_SILENCE);
}

#[tokio::test(start_paused = true)]
async fn a_stop_finishes_a_begun_message_and_keeps_to_the_hosts_deadline() {
    for (timeout, stored, unsettled) in [(30, 4, 2), (8, 3, 3)] {
        let (sender, confirmed) = mpsc::unbounded_channel();
        let slow = sink::from_fn(move |_| {
            let sender = sender.clone();
            async move {
                sleep(Duration::from_secs(4)).await;
                Ok(sender.send(())?)
            }
        });
        let (timeout, settings) =
            (Duration::from_secs(timeout), "framing: {method: newline_delimited}");
        let rig = Rig::stopping_within(timeout, settings, 3, 0, sink::capped(1, slow));
        rig.queue.lock().unwrap().body = b"a\nb\nc\nd".into();
        sleep(Duration::from_secs(1)).await;
        rig.stop.cancel();
        let ending = rig.session.await.unwrap().unwrap();
        assert!(
            matches!(ending[..], [Ending::Stopped { unsettled: left, .. }] if left == unsettled)
        );
        // The call that is running at the deadline still ends, during the sink's last flush.
        assert_eq!(confirmed.len(), stored);
    }
}
