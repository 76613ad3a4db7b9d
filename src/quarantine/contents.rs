//! Makes one pass through a quarantine, its files and then its queue, and gives the chosen records.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{
    QuarantineSelection, file::FileReader, queue_reader::QueueReader, record::Record,
    store::Location,
};
use crate::{
    BoxError, Error,
    engine::{SourceParts, quarantine::Owed},
};

/// Reading a file takes a trip to another thread, which fetches up to this many lines or bytes.
const LINES_AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 1 << 20;

pub(super) struct Contents {
    location: Location,
    pub selection: QuarantineSelection,
    purpose: Purpose,
    stage: Stage,
    files: Arc<Mutex<Vec<FileReader>>>,
    lines: VecDeque<(Place, Result<Record, String>)>,
    queue: Option<QueueReader>,
    pub pass: QuarantinePass,
    /// The records that would have been chosen, but are other readers'.
    pub others: u64,
    /// The records that this release cannot read. They stay where they are.
    pub unreadable: u64,
}

/// Watches or stops a [`QuarantineReader`](super::QuarantineReader) while it is reading.
#[derive(Clone, Debug, Default)]
pub struct QuarantinePass {
    progress: Arc<(AtomicU64, AtomicU64)>,
    pub(super) stop: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Look,
    Purge,
    Replay,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    Files,
    Queue,
}

/// Where a record is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Line { file: usize, number: u64 },
    Tag(u64),
}

/// What becomes of a record.
pub(super) enum Verdict {
    Keep,
    /// It stays, and less is owed than before.
    Update(Owed),
    Remove,
}

impl QuarantinePass {
    /// How many messages it has looked at, chosen or not, and how many it knows of.
    pub fn progress(&self) -> (u64, u64) {
        (self.progress.0.load(Relaxed), self.progress.1.load(Relaxed))
    }

    /// Has the reader take no more messages. It goes through the rest, which keeps their order.
    pub fn stop(&self) {
        self.stop.cancel();
    }
}

impl Contents {
    pub(super) fn new(
        source: &SourceParts,
        selection: QuarantineSelection,
        purpose: Purpose,
    ) -> Self {
        Self {
            location: Location::of(source),
            selection,
            purpose,
            stage: Stage::Start,
            files: Arc::default(),
            lines: VecDeque::new(),
            queue: None,
            pass: QuarantinePass::default(),
            others: 0,
            unreadable: 0,
        }
    }

    /// The next record that is chosen. It stays, unless it gets another [verdict](Self::decide).
    pub(super) async fn next(&mut self) -> Result<Option<(Place, Record)>, Error> {
        while let Some((place, record)) = self.read().await.map_err(|error| self.failure(error))? {
            let (seen, found) = &*self.pass.progress;
            found.store(seen.fetch_add(1, Relaxed) + 1 + self.remaining(), Relaxed);
            match record {
                Ok(record) if !self.selection.matches(&record) => {}
                Ok(record) if self.selection.any_reader || self.is_own(&record) => {
                    return Ok(Some((place, record)));
                }
                Ok(_) => self.others += 1,
                Err(cause) => self.note_unreadable(place, &cause),
            }
            self.decide(place, Verdict::Keep);
        }
        Ok(None)
    }

    /// How many messages of the queue the pass has yet to look at.
    pub(super) fn remaining(&self) -> u64 {
        self.queue.as_ref().map_or(0, QueueReader::remaining)
    }

    pub(super) fn note_unreadable(&mut self, place: Place, cause: &str) {
        let place = self.name_of(place);
        tracing::warn!(
            place,
            "a quarantined message cannot be read, and stays where it is: {cause}"
        );
        self.unreadable += 1;
    }

    pub(super) fn decide(&mut self, place: Place, verdict: Verdict) {
        match place {
            Place::Line { file, number } => self.files.lock()[file].decide(number, verdict),
            Place::Tag(tag) => self.queue.as_mut().map_or((), |queue| queue.decide(tag, verdict)),
        }
    }

    /// The name of the queue, or the path of the file.
    pub(super) fn name_of(&self, place: Place) -> String {
        match place {
            Place::Line { file, .. } => self.files.lock()[file].name(),
            Place::Tag(_) => self.location.queue.name.clone(),
        }
    }

    /// Makes the verdicts permanent.
    pub(super) async fn close(&mut self) -> Result<(), Error> {
        let rewritten =
            self.with_files(|files| files.drain(..).try_for_each(FileReader::close)).await;
        if let Some(queue) = self.queue.take() {
            queue.close().await.map_err(|error| self.failure(error))?;
        }
        rewritten.map_err(|error| self.failure(error))
    }

    fn is_own(&self, record: &Record) -> bool {
        record.reader.as_ref().is_none_or(|reader| *reader == self.location.reader)
    }

    async fn read(&mut self) -> Result<Option<(Place, Result<Record, String>)>, BoxError> {
        if self.stage == Stage::Start {
            let (own, takes_any) = (self.location.file.clone(), self.selection.any_reader);
            let may_change = self.purpose != Purpose::Look;
            self.with_files(move |files| {
                own.open_all(may_change, takes_any).map(|all| *files = all)
            })
            .await?;
            self.stage = Stage::Files;
        }
        if self.stage == Stage::Files {
            if self.lines.is_empty() {
                self.lines = self.with_files(|files| read_lines(files)).await?;
            }
            if let Some(line) = self.lines.pop_front() {
                return Ok(Some(line));
            }
            let open = QueueReader::open(&self.location, self.purpose);
            let opened = self.pass.stop.run_until_cancelled(open).await;
            self.queue = opened.ok_or("stopped before its queue was read")??;
            self.stage = Stage::Queue;
        }
        let Some(queue) = &mut self.queue else { return Ok(None) };
        Ok(queue.next().await?.map(|(tag, record)| (Place::Tag(tag), record)))
    }

    async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Vec<FileReader>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let files = self.files.clone();
        spawn_blocking(move || work(&mut files.lock())).await?
    }

    fn failure(&self, error: impl Into<BoxError>) -> Error {
        Error::Quarantine { name: self.location.reader.source.clone(), error: error.into() }
    }
}

fn read_lines(files: &mut [FileReader]) -> io::Result<VecDeque<(Place, Result<Record, String>)>> {
    let (mut lines, mut bytes) = (VecDeque::new(), 0);
    for (file, reader) in files.iter_mut().enumerate() {
        while lines.len() < LINES_AT_ONCE
            && bytes < BYTES_AT_ONCE
            && let Some((number, record)) = reader.next()?
        {
            bytes += record.as_ref().map_or(0, |record| record.original.body.len());
            lines.push_back((Place::Line { file, number }, record));
        }
    }
    Ok(lines)
}
