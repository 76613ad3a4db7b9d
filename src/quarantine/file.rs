//! The quarantine's file, which has one line of JSON for each message. It is a stored format.
//!
//! Any number of processes may append to it under a lock. A command reads it without that lock, and
//! finally rewrites it with its verdicts.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Read, Take, Write},
    path::{Path, PathBuf},
};

use amqp_source_codecs::event::Timestamp;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    contents::Verdict,
    record::{FORMAT_VERSION, Reader, Record, check_version},
};
use crate::{
    BoxError,
    broker::link::{EnvelopeFormat, Original},
    data_dir::{DataDir, file_stem},
    engine::quarantine::{Blame, Owed},
    sink::LineFile,
};

const FOLDER: &str = "quarantine";

#[derive(Clone)]
pub(super) struct QuarantineFile {
    data_dir: DataDir,
    source: String,
    virtual_host: String,
    queue: String,
}

/// Reads the lines that the file had when it was opened.
pub(super) struct FileReader {
    file: QuarantineFile,
    lines: BufReader<Take<File>>,
    line_number: u64,
    /// Whether the file is another source's.
    is_foreign: bool,
    /// This lock keeps a second command from rewriting the file, which would change the line
    /// numbers. Without it, nothing is changed.
    rewrite_lock: Option<File>,
    /// The lines that do not stay as they are, by their numbers.
    changes: BTreeMap<u64, Verdict>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u64,
    time: Timestamp,
    cause: String,
    sink: Option<String>,
    reader: Option<Reader>,
    owed: Option<Owed>,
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
        let (source, virtual_host, queue) = (source.into(), virtual_host.into(), queue.into());
        Self { data_dir: data_dir.clone(), source, virtual_host, queue }
    }

    pub(super) fn name(&self) -> String {
        self.path().map_or_else(|_| self.stem(), |path| path.display().to_string())
    }

    pub(super) fn count(&self) -> io::Result<u64> {
        let Some(path) = self.existing_path() else { return Ok(0) };
        let mut lines = BufReader::new(File::open(path)?).split(b'\n');
        lines.try_fold(0, |count, line| Ok(count + u64::from(!line?.trim_ascii().is_empty())))
    }

    /// Opens this file, and those that other sources have for the same queue.
    pub(super) fn open_all(
        &self,
        may_change: bool,
        may_change_others: bool,
    ) -> io::Result<Vec<FileReader>> {
        let own = FileReader::open(self.clone(), false, may_change);
        let others =
            self.others().map(|file| FileReader::open(file, true, may_change && may_change_others));
        others.chain([own]).filter_map(Result::transpose).collect()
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

    /// Appends each record to the file of its own source, which is where its commands may remove it.
    pub(super) fn append_for_readers(&self, records: &[Record]) -> io::Result<()> {
        let mut by_source = BTreeMap::<_, Vec<_>>::new();
        for record in records {
            let source = record.reader.as_ref().map_or(&self.source, |reader| &reader.source);
            by_source.entry(source).or_default().push(record.clone());
        }
        let file = |source: &String| Self { source: source.clone(), ..self.clone() };
        by_source.into_iter().try_for_each(|(source, records)| file(source).append(&records))
    }

    /// A file's name gives back its source's only if that is plain, so its lines are asked too.
    fn others(&self) -> impl Iterator<Item = Self> {
        let entries = self.data_dir.folder(FOLDER).and_then(fs::read_dir).into_iter().flatten();
        entries.filter_map(|entry| {
            let path = entry.ok()?.path();
            if path.extension()? != "jsonl" || path == self.path().ok()? {
                return None;
            }
            let plain = path.file_name()?.to_str()?.split('-').next()?;
            let lines = BufReader::new(File::open(&path).ok()?).split(b'\n').map_while(Result::ok);
            let recorded = lines.filter_map(|line| Some(parse(&line).ok()?.reader?.source)).take(1);
            let sources = [plain.into(), plain.replace('_', "-")].into_iter().chain(recorded);
            (sources.map(|source| Self { source, ..self.clone() }))
                .find(|other| other.path().is_ok_and(|it| it == path))
        })
    }

    fn stem(&self) -> String {
        file_stem(&self.source, &self.virtual_host, &self.queue)
    }

    fn path(&self) -> io::Result<PathBuf> {
        Ok(self.data_dir.folder(FOLDER)?.join(format!("{}.jsonl", self.stem())))
    }

    fn existing_path(&self) -> Option<PathBuf> {
        self.path().ok().filter(|path| !matches!(path.try_exists(), Ok(false)))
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
    fn open(file: QuarantineFile, is_foreign: bool, may_change: bool) -> io::Result<Option<Self>> {
        let Some(path) = file.existing_path() else { return Ok(None) };
        let open = || {
            let rewrite_lock =
                may_change.then(|| File::create(path.with_extension("replay"))).transpose()?;
            if rewrite_lock.as_ref().is_some_and(|lock| lock.try_lock().is_err()) {
                return Err(io::Error::other("another replay or purge is reading it"));
            }
            let opened = File::open(&path)?;
            // No write is in progress while the lock is held, so the length does not fall inside a
            // line.
            let _lock = may_change.then(|| lock_for_writing(&path)).transpose()?;
            let length = opened.metadata()?.len();
            Ok((BufReader::new(opened.take(length)), rewrite_lock))
        };
        let (lines, rewrite_lock) = open().map_err(|error| file.cannot("read", &error))?;
        Ok(Some(Self {
            file,
            lines,
            line_number: 0,
            is_foreign,
            rewrite_lock,
            changes: BTreeMap::new(),
        }))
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
        let mut record =
            parse(&line).map_err(|error| format!("line {}: {error}", self.line_number));
        // A line of version 1 names no reader, but its file's name does.
        if let Ok(Record { reader: reader @ None, .. }) = &mut record
            && self.is_foreign
        {
            *reader = Some(Reader::named(&self.file.source));
        }
        Ok(Some((self.line_number, record)))
    }

    pub(super) fn name(&self) -> String {
        self.file.name()
    }

    pub(super) fn decide(&mut self, line_number: u64, verdict: Verdict) {
        if self.rewrite_lock.is_some() && !matches!(verdict, Verdict::Keep) {
            self.changes.insert(line_number, verdict);
        }
    }

    /// Replaces the file with one that has the changes. After a crash it is still as it was.
    pub(super) fn close(self) -> io::Result<()> {
        let rewrite = || {
            let path = self.file.path()?;
            let (_lock, temporary) = (lock_for_writing(&path)?, path.with_extension("tmp"));
            let (mut kept, mut is_empty) = (BufWriter::new(File::create(&temporary)?), true);
            for (number, line) in (1..).zip(BufReader::new(File::open(&path)?).split(b'\n')) {
                let line = match (self.changes.get(&number), line?) {
                    (Some(Verdict::Remove), _) => continue,
                    (Some(Verdict::Update(owed)), line) => {
                        let record = parse(&line).map_err(io::Error::other)?;
                        serde_json::to_vec(&Line::of(&Record {
                            owed: Some(owed.clone()),
                            ..record
                        }))?
                    }
                    (_, line) => line,
                };
                if !line.trim_ascii().is_empty() {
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
        if self.changes.is_empty() {
            Ok(())
        } else {
            rewrite().map_err(|error| self.file.cannot("write", &error))
        }
    }
}

impl Line {
    fn of(Record { original, blame, quarantined_at, reader, owed }: &Record) -> Self {
        Self {
            version: FORMAT_VERSION,
            time: *quarantined_at,
            cause: blame.cause.clone(),
            sink: blame.sink.clone(),
            reader: reader.clone(),
            owed: owed.clone(),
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
    check_version(version)?;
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
        reader: line.reader,
        owed: line.owed,
    })
}

/// The lock is a separate file, since a rewrite replaces the quarantine's file.
fn lock_for_writing(path: &Path) -> io::Result<File> {
    let lock = File::create(path.with_extension("lock"))?;
    lock.lock().map(|()| lock)
}
