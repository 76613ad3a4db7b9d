//! `--save`: keeps one message of each kind in a file.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use amqp_source::event::Metadata;
use anyhow::Context;

use super::{
    condition::Condition,
    rules::{Plan, Share},
};

/// A message in a file, and what a test of it needs to know.
pub struct Saved<'a> {
    pub path: PathBuf,
    pub metadata: &'a Metadata,
    /// That of the rule which reads it.
    pub condition: Option<&'a Condition>,
    /// How many events it makes. A chunk makes none by itself.
    pub events: usize,
}

/// Makes the folder before any delivery is spent.
pub fn prepare(folder: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}

pub fn samples<'a>(plan: &'a Plan, folder: &Path) -> anyhow::Result<Vec<Saved<'a>>> {
    let conditions = plan.rules.iter().map(|(condition, _)| Some(condition)).chain([None]);
    let mut saved = Vec::new();
    for (condition, Share { format, guesses }) in conditions.zip(plan.shares()) {
        let read = guesses.iter().filter_map(|guess| {
            let events = guess.readings.iter().find(|reading| reading.format == *format)?.events;
            Some((guess.message.body()?, guess.message.metadata(), events))
        });
        let Some((body, metadata, events)) = read.min_by_key(|(.., events)| *events == 0) else {
            continue;
        };
        let path = write_new(folder, format.codec, &body)
            .with_context(|| format!("cannot save a sample in {}", folder.display()))?;
        saved.push(Saved { path, metadata, condition, events });
    }
    Ok(saved)
}

/// It replaces no file, and only its owner may read it, since it is what a producer really sent.
fn write_new(folder: &Path, codec: &str, body: &[u8]) -> io::Result<PathBuf> {
    let mut number = 0;
    loop {
        number += 1;
        let path = folder.join(format!("{codec}-{number}.body"));
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return file?.write_all(body).map(|()| path),
        }
    }
}
