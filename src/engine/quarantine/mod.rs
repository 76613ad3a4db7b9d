//! Where a message goes when it cannot be delivered: a queue beside the source's, or else a file.

mod contents;
mod copier;
mod file;
mod headers;
mod queue;
mod replay;

use std::{io, sync::Arc, time::Duration};

use amqp_source_codecs::event::Timestamp;
use async_trait::async_trait;
pub use contents::{QuarantineReader, QuarantinedMessage};
pub(super) use copier::Copier;
pub(crate) use copier::Quarantine;
use file::QuarantineFile;
use queue::QueueWriter;
pub use replay::Replayed;
pub(crate) use replay::replay_source;
use tokio::{sync::Mutex, task::spawn_blocking, time::Instant};

use super::SourceParts;
use crate::broker::{
    BrokerError, Endpoint,
    link::{Delivery, Original, QueueKind},
};

/// The version of a copy's headers, and of a line in the file.
const FORMAT_VERSION: u64 = 1;

/// A longer cause is cut, so that a copy's headers fit in a frame.
const MAX_CAUSE_BYTES: usize = 1000;

/// After the broker has failed to take copies, they go straight to the file for this long.
const RETRY_QUEUE_AFTER: Duration = Duration::from_secs(30);

/// Why a message cannot be delivered.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blame {
    pub cause: String,
    /// The sink that refused it, if one did.
    sink: Option<String>,
}

/// What the quarantine keeps of one message.
#[derive(Clone, Debug, PartialEq)]
struct Record {
    original: Original,
    blame: Blame,
    quarantined_at: Timestamp,
}

/// One source's quarantine. Nothing is made at the broker or on the disk until a message needs it.
pub(crate) struct Store {
    endpoints: Vec<Endpoint>,
    queue: String,
    file: Arc<QuarantineFile>,
    writer: Mutex<Writer>,
}

/// Publishes copies on a separate connection. During an alarm the broker stops reading from
/// publishers, which on the consumer's connection would hold up acknowledgements.
#[derive(Default)]
struct Writer {
    connected: Option<QueueWriter>,
    failed_at: Option<Instant>,
}

impl Blame {
    pub(super) fn new(cause: &str, sink: Option<&str>) -> Self {
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].into();
        Self { cause, sink: sink.map(Into::into) }
    }
}

impl Store {
    pub(crate) fn new(source: &SourceParts) -> Self {
        let (endpoints, subscription) =
            (&source.connector.endpoints, &source.connector.subscription);
        let queue = match &subscription.topology {
            topology if topology.is_private => format!("amqp-source.{}.quarantine", source.name),
            topology => format!("{}.quarantine", topology.queue),
        };
        let virtual_host = &endpoints[0].url.virtual_host;
        let file = QuarantineFile::new(&subscription.data_dir, &source.name, virtual_host, &queue);
        Self {
            endpoints: subscription.amqp_endpoints.clone(),
            queue,
            file: file.into(),
            writer: Mutex::default(),
        }
    }

    /// Returns once every record is safe. The result says of each record whether it went to the
    /// queue (true) or the file (false).
    async fn store(&self, records: &[Record], is_replicated: bool) -> io::Result<Vec<bool>> {
        let mut writer = self.writer.lock().await;
        let mut is_queued = vec![false; records.len()];
        if writer.failed_at.is_none_or(|at| at.elapsed() >= RETRY_QUEUE_AFTER) {
            let had_connection = writer.connected.is_some();
            let mut result =
                self.publish(&mut writer, records, is_replicated, &mut is_queued).await;
            if result.is_err() && had_connection {
                // The connection may have ended, or the queue been deleted, since the last copy.
                result = self.publish(&mut writer, records, is_replicated, &mut is_queued).await;
            }
            writer.failed_at = result.is_err().then(Instant::now);
            if let Err(error) = result {
                tracing::warn!(
                    queue = self.queue,
                    "the quarantine's queue cannot be used, so its file is: {error}"
                );
            }
        }
        let rest = records.iter().zip(&is_queued).filter(|(_, is_queued)| !**is_queued);
        let (rest, file) =
            (Vec::from_iter(rest.map(|(record, _)| record.clone())), self.file.clone());
        if !rest.is_empty() {
            // If the disk fails too, the broker may be the first to come back.
            let appended = spawn_blocking(move || file.append(&rest)).await?;
            appended.inspect_err(|_| writer.failed_at = None)?;
        }
        Ok(is_queued)
    }

    /// The writer is taken out of its slot during the call, so an error or a cancellation closes
    /// it.
    async fn publish(
        &self,
        writer: &mut Writer,
        records: &[Record],
        is_replicated: bool,
        is_queued: &mut [bool],
    ) -> Result<(), BrokerError> {
        let connected = match writer.connected.take() {
            Some(connected) => connected,
            None => QueueWriter::open(&self.endpoints, &self.queue, is_replicated).await?,
        };
        connected.publish(records, is_queued).await?;
        writer.connected = Some(connected);
        Ok(())
    }

    pub(super) async fn close(&self) {
        let connected = self.writer.lock().await.connected.take();
        if let Some(connected) = connected {
            connected.close().await;
        }
    }

    fn place(&self, is_queued: bool) -> String {
        if is_queued { self.queue.clone() } else { self.file.name() }
    }
}

#[async_trait]
impl Quarantine for Store {
    async fn keep(&self, messages: &[(Delivery, Arc<Blame>)], kind: QueueKind) -> io::Result<()> {
        let quarantined_at = Timestamp::now();
        let records = Vec::from_iter(messages.iter().map(|(delivery, blame)| Record {
            original: Original::of(delivery),
            blame: Blame::clone(blame),
            quarantined_at,
        }));
        let is_queued = self.store(&records, kind != QueueKind::Classic).await?;
        for (Record { original, blame, .. }, is_queued) in records.iter().zip(is_queued) {
            let (offset, sink, place) =
                (original.offset, blame.sink.as_deref(), self.place(is_queued));
            tracing::warn!(offset, sink, place, "quarantined: {}", blame.cause);
        }
        Ok(())
    }
}
