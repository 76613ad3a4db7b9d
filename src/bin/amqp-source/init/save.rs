//! `--save`: keeps one message of each kind in a file.

use std::{
    collections::HashSet,
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use amqp_source::event::Metadata;
use anyhow::Context;

use super::{condition::Condition, guess::Reading, rules::Plan};

/// A message in a file, and what a test of it needs to know.
pub struct Saved<'a> {
    pub path: PathBuf,
    pub metadata: &'a Metadata,
    /// That of the rule which reads it.
    pub condition: Option<&'a Condition>,
    /// How many events it makes, unless some of it is damaged.
    pub events: Option<usize>,
}

/// Makes the folder before any delivery is spent.
pub fn prepare(folder: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}

/// Returns those that can be tested, which leaves out one that its rule does not read, or a lone chunk.
pub fn samples<'a>(plan: &'a Plan, folder: &Path) -> anyhow::Result<Vec<Saved<'a>>> {
    let conditions = plan.rules.iter().map(|(condition, _)| Some(condition)).chain([None]);
    let mut saved = Vec::new();
    for (condition, share) in conditions.zip(plan.shares()) {
        let mut seen = HashSet::new();
        for guess in share.guesses.iter().copied() {
            let own = guess.readings.iter().find(|reading| reading.format == share.format);
            let Reading { format, events, is_exact, .. } = own.unwrap_or(&guess.readings[0]);
            let Some(body) =
                guess.message.body().filter(|_| seen.insert((format.codec, format.missing)))
            else {
                continue;
            };
            let path = write_new(folder, format.codec, &body)
                .with_context(|| format!("cannot save a sample in {}", folder.display()))?;
            if own.is_some() && *events > 0 {
                let events = is_exact.then_some(*events);
                saved.push(Saved { path, metadata: guess.message.metadata(), condition, events });
            }
        }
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
