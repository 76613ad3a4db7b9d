//! Puts the messages that a pass leaves back in the quarantine, so that it can acknowledge them.

use std::mem;

use bytes::Bytes;
use lapin::{BasicProperties, message::Delivery};
use tokio::task::spawn_blocking;

use super::{
    file::QuarantineFile,
    headers,
    queue_reader::{MAX_BATCH, MAX_BATCH_BYTES},
    queue_writer::QueueWriter,
    record::Record,
    store::Location,
};
use crate::{
    broker::{BrokerError, BrokerErrorKind},
    engine::{propagate, quarantine::Owed},
};

pub(super) struct Republisher {
    writer: QueueWriter,
    /// Takes what the queue does not, unless returning that to the queue does no harm.
    file: Option<QuarantineFile>,
    /// Marks the copies of this pass.
    pass: i64,
    /// The copies that wait to be published, with the tags of the messages that they replace.
    waiting: Vec<(u64, Copy)>,
    filed: usize,
    /// Why the broker takes no more copies, as in an alarm. The pass must then end.
    pub outage: Option<BrokerError>,
}

/// A message as it is to be published again.
pub(super) struct Copy {
    /// `None` if they do not fit in a frame.
    properties: Option<BasicProperties>,
    body: Bytes,
    /// `None` if this release cannot read it.
    record: Option<Record>,
    /// Whether it differs from the message in the queue.
    pub is_changed: bool,
}

impl Copy {
    /// Another program's message becomes a copy like ours, which keeps its routing key and its time.
    pub(super) fn new(
        properties: BasicProperties,
        body: Bytes,
        record: Option<&Record>,
        frame_max: usize,
    ) -> Self {
        let foreign = record.filter(|_| !headers::is_copy(&properties));
        let properties = foreign.map_or(Some(properties), |it| headers::write(it, frame_max));
        Self { properties, body, record: record.cloned(), is_changed: foreign.is_some() }
    }

    pub(super) fn with_owed(self, owed: Owed, frame_max: usize) -> Self {
        let properties = self.properties.and_then(|it| headers::with_owed(&it, &owed, frame_max));
        let record = self.record.map(|record| Record { owed: Some(owed), ..record });
        Self { properties, record, is_changed: true, ..self }
    }
}

impl Republisher {
    pub(super) fn new(Location { queue, file, .. }: &Location, may_have_limit: bool) -> Self {
        Self {
            writer: QueueWriter::new(queue.clone()),
            file: may_have_limit.then(|| file.clone()),
            pass: fastrand::i64(..),
            waiting: Vec::new(),
            filed: 0,
            outage: None,
        }
    }

    /// Fails if no copy could be published, before any message is taken.
    pub(super) async fn check(&mut self) -> Result<(), BrokerError> {
        let action = "checking that the messages that stay can be published again";
        self.writer.check().await.map_err(|error| error.during(action))
    }

    /// Whether this pass has published the message.
    pub(super) fn made(&self, delivery: &Delivery) -> bool {
        headers::pass(&delivery.properties) == Some(self.pass)
    }

    pub(super) fn push(&mut self, tag: u64, copy: Copy) {
        self.waiting.push((tag, copy));
    }

    /// Returns the tags of the messages that now have a safe copy. A full queue gains room as it is
    /// read, so a batch of refused copies waits for the next call, unless this `is_last`.
    pub(super) async fn flush(&mut self, is_last: bool) -> Result<Vec<u64>, BrokerError> {
        let waiting = mem::take(&mut self.waiting);
        let (mut safe, refused) = self.publish(waiting, Some(self.pass)).await;
        let bytes: usize = refused.iter().map(|(_, copy)| copy.body.len()).sum();
        if !is_last && refused.len() <= 2 * MAX_BATCH && bytes <= 2 * MAX_BATCH_BYTES {
            self.waiting = refused;
        } else if let Some(file) = self.file.clone() {
            let records = refused.into_iter().filter_map(|(tag, copy)| Some((tag, copy.record?)));
            let (tags, records): (Vec<_>, Vec<_>) = records.unzip();
            let appended = spawn_blocking(move || file.append_for_readers(&records)).await;
            appended.unwrap_or_else(propagate).map_err(BrokerError::refused)?;
            self.filed += tags.len();
            safe.extend(tags);
        }
        Ok(safe)
    }

    /// Returns the tags of the copies that the broker took, and the copies that it did not.
    pub(super) async fn publish(
        &mut self,
        copies: Vec<(u64, Copy)>,
        pass: Option<i64>,
    ) -> (Vec<u64>, Vec<(u64, Copy)>) {
        if copies.is_empty() || self.outage.is_some() {
            return (Vec::new(), copies);
        }
        let mut is_queued = vec![false; copies.len()];
        let copy = |index: usize, _| {
            let Copy { properties, body, .. } = &copies[index].1;
            Some((pass.into_iter().fold(properties.clone()?, headers::with_pass), body.clone()))
        };
        let refusal = self.writer.publish(copy, true, &mut is_queued).await.err();
        self.outage = refusal.filter(|error| error.kind() == BrokerErrorKind::Unavailable);
        let (queued, refused): (Vec<_>, _) = copies.into_iter().zip(is_queued).partition(|it| it.1);
        let tags = queued.into_iter().map(|((tag, _), _)| tag).collect();
        (tags, refused.into_iter().map(|(copy, _)| copy).collect())
    }

    pub(super) async fn close(&mut self) {
        self.writer.close().await;
        if let Some(file) = self.file.as_ref().filter(|_| self.filed > 0) {
            let (messages, file) = (self.filed, file.name());
            tracing::warn!(
                messages,
                file,
                "the queue did not take messages back, so they are in this file or beside it"
            );
        }
    }
}
