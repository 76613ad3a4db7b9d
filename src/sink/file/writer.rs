//! The blocking side of the sink: it writes batches, and answers their receipts after a sync.

use std::{
    fs::{self, OpenOptions},
    io,
    path::PathBuf,
};

use amqp_source_codecs::encoding::{Encoder, Encoding};
use jiff::Timestamp;

use super::{lines::LineFile, path::FilePath};
use crate::sink::{Batch, Receipt};

/// Lines are written once this much is encoded, so the buffer stays small and in the cache.
const WRITE_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub(super) struct Writer {
    configured_path: FilePath,
    /// The path that the configured one last expanded to.
    path: PathBuf,
    encoder: Encoder,
    buffer: Vec<u8>,
    /// `None` after a failure to open or sync, until the next batch tries again.
    file: Option<LineFile>,
    /// The receipts for what was written to `file` since its last sync.
    unsynced: Vec<Receipt>,
}

impl Writer {
    pub(super) fn new(configured_path: FilePath, encoding: Encoding) -> Self {
        Self {
            configured_path,
            path: PathBuf::new(),
            encoder: Encoder::new(encoding),
            buffer: Vec::new(),
            file: None,
            unsynced: Vec::new(),
        }
    }

    pub(super) fn open(&mut self) -> Result<(), String> {
        self.follow_clock();
        self.file = Some(LineFile::open(&self.path).map_err(|error| self.cannot("open", &error))?);
        Ok(())
    }

    /// Opens the file if there is one, and creates and changes nothing.
    pub(super) fn check(&mut self) -> Result<String, String> {
        self.follow_clock();
        let path = self.path.display();
        // Opening a named pipe would wait for its reader.
        match fs::metadata(&self.path) {
            Ok(found) if !found.is_file() && !found.is_dir() => Ok(format!("found {path}")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(format!("a run creates {path}"))
            }
            _ => match OpenOptions::new().append(true).open(&self.path) {
                Ok(_) => Ok(format!("can append to {path}")),
                Err(error) => Err(self.cannot("open", &error)),
            },
        }
    }

    pub(super) fn reopen(&mut self) {
        self.sync();
        self.file = None;
        match self.open() {
            Ok(()) => tracing::info!("reopened {}", self.path.display()),
            Err(error) => tracing::warn!("{error}"),
        }
    }

    pub(super) fn write(&mut self, batch: &Batch, receipt: Receipt) {
        self.follow_clock();
        match self.append(batch) {
            Ok(()) => self.unsynced.push(receipt),
            Err(error) => {
                receipt.unavailable(self.cannot("write to", &error), None);
                // Someone may have deleted the file to free a full disk, and the space is freed
                // only once it is closed.
                self.sync();
                self.file.take_if(|file| file.is_deleted());
            }
        }
        self.buffer.clear();
        self.buffer.shrink_to(2 * WRITE_BYTES);
    }

    pub(super) fn sync(&mut self) {
        let Some(file) = self.file.as_ref().filter(|_| !self.unsynced.is_empty()) else { return };
        match file.sync() {
            Ok(()) => self.unsynced.drain(..).for_each(Receipt::confirm),
            // After a failed sync, a second one can succeed although the data was dropped. So the
            // events are written again.
            Err(error) => {
                self.file = None;
                let reason = self.cannot("sync", &error);
                self.unsynced.drain(..).for_each(|receipt| receipt.unavailable(&reason, None));
            }
        }
    }

    /// Syncs and closes the file if the path now names another.
    fn follow_clock(&mut self) {
        // The pattern was checked when the sink was built.
        if let Ok(path) = self.configured_path.at(Timestamp::now())
            && path != self.path
        {
            self.sync();
            (self.path, self.file) = (path, None);
        }
    }

    fn append(&mut self, batch: &Batch) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(LineFile::open(&self.path)?),
        };
        for (index, event) in batch.iter().enumerate() {
            self.encoder.encode(event, &mut self.buffer);
            if self.buffer.len() >= WRITE_BYTES || index + 1 == batch.len() {
                file.append(&self.buffer)?;
                self.buffer.clear();
            }
        }
        Ok(())
    }

    fn cannot(&self, action: &str, error: &io::Error) -> String {
        format!("cannot {action} {}: {error}", self.path.display())
    }
}
