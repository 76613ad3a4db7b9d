//! Puts a running source's copies in its quarantine, and counts what that holds.

use std::{io, sync::Arc, time::Duration};

use amqp_source_codecs::event::Timestamp;
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::{
    select,
    sync::{Mutex, Notify},
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use super::{
    file::QuarantineFile,
    headers,
    queue_writer::{QuarantineQueue, QueueWriter},
    record::{Reader, Record},
};
use crate::{
    BoxError, Error,
    broker::{
        BrokerError, BrokerErrorKind, QueueCounter,
        link::{Original, QueueKind},
    },
    config::MAX_NAME_BYTES,
    engine::{
        SourceParts, Wiring,
        quarantine::{Blame, Quarantine, Undelivered},
        run_source,
    },
};

/// After the broker has failed to take copies, they go straight to the file for this long.
const RETRY_QUEUE_AFTER: Duration = Duration::from_secs(30);

/// The time between two counts. New copies are counted after the shortest.
const MIN_COUNT_INTERVAL: Duration = Duration::from_secs(1);
const COUNT_INTERVAL: Duration = Duration::from_secs(15);

/// Asking for a missing queue leaves an error in the broker's log, so that is seldom repeated.
const COUNT_INTERVAL_WITH_NO_QUEUE: Duration = Duration::from_secs(60 * 60);

/// Where one source's quarantine is.
#[derive(Clone)]
pub(super) struct Location {
    pub reader: Reader,
    pub queue: QuarantineQueue,
    pub file: QuarantineFile,
}

/// Nothing is made at the broker or on the disk until a message needs it.
struct Store {
    location: Location,
    writer: Mutex<Writer>,
    has_grown: Notify,
}

struct Writer {
    queue: QueueWriter,
    failed_at: Option<Instant>,
}

/// Runs a source with its own quarantine.
pub(crate) async fn run_with_store(wiring: Arc<Wiring>) -> Result<(), Error> {
    let store = Arc::new(Store::of(&wiring.source));
    let mut counters = Vec::new();
    let result = select! {
        result = run_source(wiring.clone(), store.clone()) => result,
        never = store.keep_count(&wiring, &mut counters) => never,
    };
    join_all(counters.into_iter().map(QueueCounter::release)).await;
    store.writer.lock().await.queue.close().await;
    result
}

/// Puts copies in the quarantine of a source that is not running.
pub(crate) async fn keep_copies(source: &SourceParts, messages: &[Undelivered]) -> io::Result<()> {
    let store = Store::of(source);
    let kept = store.keep(messages, QueueKind::Unknown).await;
    store.writer.lock().await.queue.close().await;
    kept
}

impl Location {
    pub(super) fn of(source: &SourceParts) -> Self {
        let subscription = &source.connector.subscription;
        let name = match &subscription.topology {
            topology if topology.is_private => format!("amqp-source.{}.quarantine", source.name),
            topology => format!("{}.quarantine", topology.queue),
        };
        let virtual_host = &source.connector.endpoints[0].url.virtual_host;
        Self {
            reader: Reader::of(source),
            file: QuarantineFile::new(&subscription.data_dir, &source.name, virtual_host, &name),
            queue: QuarantineQueue { endpoints: subscription.amqp_endpoints.clone(), name },
        }
    }
}

impl Store {
    fn of(source: &SourceParts) -> Self {
        let location = Location::of(source);
        let writer = Writer { queue: QueueWriter::new(location.queue.clone()), failed_at: None };
        Self { location, writer: writer.into(), has_grown: Notify::new() }
    }

    /// Returns once every record is safe, and says of each whether it is in the queue. The others
    /// are in the file.
    async fn store(&self, records: &[Record], is_replicated: bool) -> io::Result<Vec<bool>> {
        let mut writer = self.writer.lock().await;
        let mut is_queued = vec![false; records.len()];
        if writer.failed_at.is_none_or(|at| at.elapsed() >= RETRY_QUEUE_AFTER) {
            let copy = |index: usize, frame_max| {
                let record = &records[index];
                Some((headers::write(record, frame_max)?, record.original.body.clone()))
            };
            let result = writer.queue.publish(copy, is_replicated, &mut is_queued).await;
            writer.failed_at = result.is_err().then(Instant::now);
            if let Err(error) = result {
                let queue = &self.location.queue.name;
                tracing::warn!(
                    queue,
                    "the quarantine's queue cannot be used, so its file is: {error}"
                );
            }
        }
        let rest = records.iter().zip(&is_queued).filter(|(_, is_queued)| !**is_queued);
        let rest = Vec::from_iter(rest.map(|(record, _)| record.clone()));
        if !rest.is_empty() {
            let file = self.location.file.clone();
            // If the disk fails too, the broker may be the first to come back.
            let appended = spawn_blocking(move || file.append(&rest)).await?;
            appended.inspect_err(|_| writer.failed_at = None)?;
        }
        Ok(is_queued)
    }

    /// Asks the first node that answers. Returns `None` if this user finds no such queue.
    async fn count_queue(
        &self,
        counters: &[Arc<QueueCounter>],
    ) -> Result<Option<u64>, BrokerError> {
        let (name, mut result) = (&self.location.queue.name, Ok(None));
        for counter in counters.iter().filter(|_| name.len() <= MAX_NAME_BYTES) {
            match counter.count(name).await {
                Err(error) if error.kind() == BrokerErrorKind::Unavailable => result = Err(error),
                found => return Ok(found.ok().flatten()),
            }
        }
        result
    }

    /// Keeps the source's gauge up to date, once somebody watches it. This never returns.
    async fn keep_count<T>(&self, wiring: &Wiring, counters: &mut Vec<Arc<QueueCounter>>) -> T {
        wiring.monitor.lag_is_wanted().await;
        for endpoint in &self.location.queue.endpoints {
            counters.push(wiring.monitor.queue_counters.at(endpoint).await);
        }
        let mut no_queue_until = Instant::now();
        loop {
            let count = async {
                let mut in_queue = None;
                if no_queue_until <= Instant::now() {
                    in_queue = self.count_queue(counters).await?;
                    if in_queue.is_none() {
                        no_queue_until = Instant::now() + COUNT_INTERVAL_WITH_NO_QUEUE;
                    }
                }
                let file = self.location.file.clone();
                let in_file = spawn_blocking(move || file.count()).await??;
                Ok::<_, BoxError>(in_queue.unwrap_or(0) + in_file)
            };
            let count = count.await.inspect_err(|error| {
                tracing::debug!("the size of the quarantine is unknown: {error}");
            });
            wiring.stats.set_quarantine_messages(count.ok());
            sleep(MIN_COUNT_INTERVAL).await;
            if timeout(COUNT_INTERVAL, self.has_grown.notified()).await.is_ok() {
                no_queue_until = Instant::now();
            }
        }
    }
}

#[async_trait]
impl Quarantine for Store {
    async fn keep(&self, messages: &[Undelivered], kind: QueueKind) -> io::Result<()> {
        let (Location { reader, queue, file }, quarantined_at) = (&self.location, Timestamp::now());
        let records = Vec::from_iter(messages.iter().map(|message| Record {
            original: Original::of(&message.delivery),
            blame: Blame::clone(&message.blame),
            quarantined_at,
            reader: Some(reader.clone()),
            owed: message.owed.clone(),
        }));
        let is_queued = self.store(&records, kind != QueueKind::Classic).await?;
        for (Record { original, blame, .. }, is_queued) in records.iter().zip(is_queued) {
            let place = if is_queued { queue.name.clone() } else { file.name() };
            let (offset, sink) = (original.offset, blame.sink.as_deref());
            tracing::warn!(offset, sink, place, "quarantined: {}", blame.cause);
        }
        self.has_grown.notify_one();
        Ok(())
    }
}
