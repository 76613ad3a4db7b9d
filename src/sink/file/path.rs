//! The `path` of a `file` sink, which may name a new file as time passes.

use std::path::{Path, PathBuf};

use jiff::{Timestamp, fmt::strtime, tz::TimeZone};

use crate::config::{ConfigError, vector::refuse_template};

#[derive(Debug)]
pub(super) enum FilePath {
    Fixed(PathBuf),
    /// The folder is stored separately, so that a `%` in its name is not read as a time pattern.
    Timed {
        folder: PathBuf,
        pattern: String,
    },
}

impl FilePath {
    /// A relative `path` starts at `folder`.
    pub(super) fn new(path: &Path, folder: &Path) -> Result<Self, ConfigError> {
        let (text, fault) = (path.to_string_lossy(), |cause: &str| ConfigError::new("path", cause));
        refuse_template("path", &text)?;
        if text.trim().is_empty() || text.ends_with(std::path::is_separator) {
            return Err(fault("expected the name of a file, such as `out/events.jsonl`"));
        }
        if !text.split('%').skip(1).any(starts_with_time_format) {
            return Ok(Self::Fixed(folder.join(path)));
        }
        let timed = Self::Timed { folder: folder.into(), pattern: text.into() };
        match timed.at(Timestamp::now()) {
            Ok(_) => Ok(timed),
            Err(error) => Err(fault(&format!(
                "this is no time pattern: {error}; use `%Y-%m-%d` and the like, and `%%` for a plain `%`"
            ))),
        }
    }

    /// The file to write to at `time`. Patterns are in UTC, whose hours never repeat.
    pub(super) fn at(&self, time: Timestamp) -> Result<PathBuf, jiff::Error> {
        Ok(match self {
            Self::Fixed(path) => path.clone(),
            Self::Timed { folder, pattern } => {
                folder.join(strtime::format(pattern, &time.to_zoned_datetime(TimeZone::UTC))?)
            }
        })
    }
}

fn starts_with_time_format(after_percent: &str) -> bool {
    let letter = after_percent.trim_start_matches(['-', '_', '0', ':']);
    letter.starts_with(|c: char| c.is_ascii_alphabetic() || c == '+')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_configured_path_is_a_pattern() {
        let time = "2026-03-09T23:30:00-02:00".parse().unwrap();
        for (path, want) in [
            ("%Y/%m-%d.%H.log", "/50%d/2026/03-10.01.log"),
            ("/logs/%F 100%%.log", "/logs/2026-03-10 100%.log"),
            ("100%/a%20b.log", "/50%d/100%/a%20b.log"),
        ] {
            let path = FilePath::new(Path::new(path), Path::new("/50%d")).unwrap();
            assert_eq!(path.at(time).unwrap(), Path::new(want));
        }
    }
}
