//! Reads all that a quarantine holds: its file, and then its queue.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use amqp_source_codecs::event::{RawText, Timestamp};
use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::{Record, Store, file::FileReader, queue::QueueReader};
use crate::{BoxError, Error, engine::SourceParts};

/// A message in the quarantine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuarantinedMessage {
    /// The name of the queue, or the path of the file, that has it.
    pub place: String,
    /// When it was put there.
    pub quarantined_at: Timestamp,
    /// Why it could not be delivered.
    pub cause: String,
    /// The sink that refused it, if one did.
    pub sink: Option<String>,
    /// The exchange that it was published to.
    pub exchange: RawText,
    /// The key that it was published with.
    pub routing_key: RawText,
    /// Its offset if it came from a stream, and otherwise its delivery tag.
    pub offset: u64,
    /// Its body, as the producer sent it.
    pub body: Bytes,
}

/// Lists a source's quarantine, and changes nothing. See [`Source::quarantine`](crate::Source::quarantine).
///
/// The messages that it has read from the queue are hidden from other readers until it is dropped.
pub struct QuarantineReader {
    source: String,
    quarantine: Store,
    is_replay: bool,
    stage: Stage,
    file: Arc<Mutex<Option<FileReader>>>,
    queue: Option<QueueReader>,
    removed_lines: BTreeSet<u64>,
    /// The records that this release cannot read. They stay where they are.
    pub(super) unreadable: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    File,
    Queue,
}

/// Where a record is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Line(u64),
    Tag(u64),
}

impl QuarantineReader {
    pub(crate) fn new(source: &SourceParts, is_replay: bool) -> Self {
        Self {
            source: source.name.clone(),
            quarantine: Store::new(source),
            is_replay,
            stage: Stage::Start,
            file: Arc::default(),
            queue: None,
            removed_lines: BTreeSet::new(),
            unreadable: 0,
        }
    }

    /// The next message, or `None` after the last. One that is damaged is logged and passed over.
    pub async fn next_message(&mut self) -> Result<Option<QuarantinedMessage>, Error> {
        let Some((place, Record { original, blame, quarantined_at })) = self.next_record().await?
        else {
            return self.close().await.map(|()| None);
        };
        Ok(Some(QuarantinedMessage {
            place: self.quarantine.place(matches!(place, Place::Tag(_))),
            quarantined_at,
            cause: blame.cause,
            sink: blame.sink,
            exchange: RawText(original.exchange),
            routing_key: RawText(original.routing_key),
            offset: original.offset,
            body: original.body,
        }))
    }

    pub(super) async fn next_record(&mut self) -> Result<Option<(Place, Record)>, Error> {
        loop {
            match self.read().await.map_err(|error| self.failure(error))? {
                None => return Ok(None),
                Some((place, Ok(record))) => return Ok(Some((place, record))),
                Some((place, Err(cause))) => self.pass_over(place, &cause),
            }
        }
    }

    pub(super) fn pass_over(&mut self, place: Place, cause: &str) {
        let place = self.quarantine.place(matches!(place, Place::Tag(_)));
        tracing::warn!(
            place,
            "a quarantined message cannot be read, and stays where it is: {cause}"
        );
        self.unreadable += 1;
    }

    pub(super) async fn remove(&mut self, place: Place) -> Result<(), Error> {
        match (place, &mut self.queue) {
            (Place::Line(number), _) => drop(self.removed_lines.insert(number)),
            (Place::Tag(tag), Some(queue)) => {
                queue.remove(tag).await.map_err(|error| self.failure(error))?
            }
            (Place::Tag(_), None) => {}
        }
        Ok(())
    }

    /// Makes the removals permanent.
    pub(super) async fn close(&mut self) -> Result<(), Error> {
        let lines = std::mem::take(&mut self.removed_lines);
        let rewritten = self
            .with_file(move |file| file.take().map_or(Ok(()), |file| file.remove(&lines)))
            .await;
        if let Some(queue) = self.queue.take() {
            queue.close().await.map_err(|error| self.failure(error))?;
        }
        rewritten.map_err(|error| self.failure(error))
    }

    async fn read(&mut self) -> Result<Option<(Place, Result<Record, String>)>, BoxError> {
        if self.stage == Stage::Start {
            let (file, is_replay) = (self.quarantine.file.clone(), self.is_replay);
            self.with_file(move |reader| {
                FileReader::open(file, is_replay).map(|opened| *reader = opened)
            })
            .await?;
            self.stage = Stage::File;
        }
        if self.stage == Stage::File {
            let line =
                self.with_file(|file| file.as_mut().map_or(Ok(None), FileReader::next)).await?;
            if let Some((number, record)) = line {
                return Ok(Some((Place::Line(number), record)));
            }
            self.queue =
                QueueReader::open(&self.quarantine.endpoints, &self.quarantine.queue).await?;
            self.stage = Stage::Queue;
        }
        let Some(queue) = &mut self.queue else { return Ok(None) };
        Ok(queue.next().await?.map(|(tag, record)| (Place::Tag(tag), record)))
    }

    async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Option<FileReader>) -> std::io::Result<T> + Send + 'static,
    ) -> std::io::Result<T> {
        let file = self.file.clone();
        spawn_blocking(move || work(&mut file.lock().unwrap_or_else(PoisonError::into_inner)))
            .await?
    }

    fn failure(&self, error: impl Into<BoxError>) -> Error {
        Error::Quarantine { name: self.source.clone(), error: error.into() }
    }
}
