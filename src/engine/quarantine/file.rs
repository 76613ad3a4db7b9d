//! The quarantine's file, which has one line of JSON for each message. It is a stored format.
//!
//! Any number of processes may append to it under a lock. A replay reads it without that lock, and
//! finally rewrites it without the lines that were delivered.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Read, Take, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use amqp_source_codecs::event::Timestamp;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Blame, FORMAT_VERSION, Record};
use crate::{
    BoxError,
    broker::link::{EnvelopeFormat, Original},
    data_dir::{DataDir, file_stem},
    sink::LineFile,
};

const FOLDER: &str = "quarantine";

pub(super) struct QuarantineFile {
    data_dir: DataDir,
    stem: String,
}

/// Reads the lines that the file had when it was opened.
pub(super) struct FileReader {
    file: Arc<QuarantineFile>,
    lines: BufReader<Take<File>>,
    line_number: u64,
    /// This lock keeps a second replay from rewriting the file, which would change the line
    /// numbers.
    _replay_lock: Option<File>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u64,
    time: Timestamp,
    cause: String,
    sink: Option<String>,
    offset: u64,
    timestamp: Timestamp,
    format: EnvelopeFormat,
    exchange_base64: String,
    routing_key_base64: String,
    envelope_base64: String,
    body_base64: String,
}

impl QuarantineFile {
    pub(super) fn new(data_dir: &DataDir, source: &str, virtual_host: &str, queue: &str) -> Self {
        Self { data_dir: data_dir.clone(), stem: file_stem(source, virtual_host, queue) }
    }

    pub(super) fn name(&self) -> String {
        self.path().map_or_else(|_| self.stem.clone(), |path| path.display().to_string())
    }

    /// Returns once the records are on the disk.
    pub(super) fn append(&self, records: &[Record]) -> io::Result<()> {
        let append = || {
            self.data_dir.create_private_folder(FOLDER)?;
            let path = self.path()?;
            let _lock = lock_for_writing(&path)?;
            let mut file = LineFile::open(&path)?;
            for record in records {
                let mut line = serde_json::to_vec(&Line::of(record))?;
                line.push(b'\n');
                file.append(&line)?;
            }
            file.sync()
        };
        append().map_err(|error| self.cannot("write", &error))
    }

    fn path(&self) -> io::Result<PathBuf> {
        Ok(self.data_dir.folder(FOLDER)?.join(format!("{}.jsonl", self.stem)))
    }

    fn cannot(&self, action: &str, error: &io::Error) -> io::Error {
        io::Error::other(format!(
            "cannot {action} the file {}: {error}; check `data_dir`",
            self.name()
        ))
    }
}

impl FileReader {
    /// Returns `None` if there is no file.
    pub(super) fn open(file: Arc<QuarantineFile>, is_replay: bool) -> io::Result<Option<Self>> {
        let Some(path) = file.path().ok().filter(|path| !matches!(path.try_exists(), Ok(false)))
        else {
            return Ok(None);
        };
        let open = || {
            let replay_lock =
                is_replay.then(|| File::create(path.with_extension("replay"))).transpose()?;
            if replay_lock.as_ref().is_some_and(|lock| lock.try_lock().is_err()) {
                return Err(io::Error::other("another replay is reading it"));
            }
            let opened = File::open(&path)?;
            // No write is in progress while the lock is held, so the length does not fall inside a
            // line.
            let _lock = is_replay.then(|| lock_for_writing(&path)).transpose()?;
            let length = opened.metadata()?.len();
            Ok((BufReader::new(opened.take(length)), replay_lock))
        };
        let (lines, _replay_lock) = open().map_err(|error| file.cannot("read", &error))?;
        Ok(Some(Self { file, lines, line_number: 0, _replay_lock }))
    }

    /// The number and the record of the next line that is not blank.
    pub(super) fn next(&mut self) -> io::Result<Option<(u64, Result<Record, String>)>> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            if self
                .lines
                .read_until(b'\n', &mut line)
                .map_err(|error| self.file.cannot("read", &error))?
                == 0
            {
                return Ok(None);
            }
            self.line_number += 1;
        }
        let record = parse(&line).map_err(|error| format!("line {}: {error}", self.line_number));
        Ok(Some((self.line_number, record)))
    }

    /// Replaces the file with one that lacks these lines. After a crash they are replayed again.
    pub(super) fn remove(self, line_numbers: &BTreeSet<u64>) -> io::Result<()> {
        let rewrite = || {
            let path = self.file.path()?;
            let (_lock, temporary) = (lock_for_writing(&path)?, path.with_extension("tmp"));
            let (mut kept, mut is_empty) = (BufWriter::new(File::create(&temporary)?), true);
            for (number, line) in (1..).zip(BufReader::new(File::open(&path)?).split(b'\n')) {
                let line = line?;
                if !line_numbers.contains(&number) && !line.trim_ascii().is_empty() {
                    kept.write_all(&line).and_then(|()| kept.write_all(b"\n"))?;
                    is_empty = false;
                }
            }
            kept.into_inner()?.sync_all()?;
            fs::rename(&temporary, &path)?;
            if is_empty {
                fs::remove_file(&path)?;
            }
            // Later lines are appended to the new file, so the rename must survive a power cut too.
            path.parent()
                .filter(|_| cfg!(unix))
                .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
        };
        if line_numbers.is_empty() {
            Ok(())
        } else {
            rewrite().map_err(|error| self.file.cannot("write", &error))
        }
    }
}

impl Line {
    fn of(Record { original, blame, quarantined_at }: &Record) -> Self {
        Self {
            version: FORMAT_VERSION,
            time: *quarantined_at,
            cause: blame.cause.clone(),
            sink: blame.sink.clone(),
            offset: original.offset,
            timestamp: original.timestamp,
            format: original.format,
            exchange_base64: BASE64_STANDARD.encode(&original.exchange),
            routing_key_base64: BASE64_STANDARD.encode(&original.routing_key),
            envelope_base64: BASE64_STANDARD.encode(&original.envelope),
            body_base64: BASE64_STANDARD.encode(&original.body),
        }
    }
}

fn parse(line: &[u8]) -> Result<Record, BoxError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    // An editor may have added a byte-order mark.
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let Versioned { version } = serde_json::from_slice(line)?;
    if version != FORMAT_VERSION {
        return Err(
            format!("its version is {version}, and this release reads {FORMAT_VERSION}").into()
        );
    }
    let line: Line = serde_json::from_slice(line)?;
    let decode = |text: &str| BASE64_STANDARD.decode(text).map(Bytes::from);
    let original = Original {
        format: line.format,
        envelope: decode(&line.envelope_base64)?,
        body: decode(&line.body_base64)?,
        exchange: decode(&line.exchange_base64)?,
        routing_key: decode(&line.routing_key_base64)?,
        offset: line.offset,
        timestamp: line.timestamp,
    };
    Ok(Record {
        original,
        blame: Blame { cause: line.cause, sink: line.sink },
        quarantined_at: line.time,
    })
}

/// The lock is a separate file, since a replay replaces the quarantine's file.
fn lock_for_writing(path: &Path) -> io::Result<File> {
    let lock = File::create(path.with_extension("lock"))?;
    lock.lock().map(|()| lock)
}
