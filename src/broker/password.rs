//! A password or an OAuth 2 token in a file, which another program may replace at any time.

use std::{
    fs::File,
    io::{self, Read},
    mem,
    path::{Path, PathBuf},
};

use super::{Broker, Endpoint};
use crate::config::{ConfigError, Secret, SourceConfig};

/// A token with many scopes has a few kilobytes.
const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PasswordFile(PathBuf);

/// Notices that the file no longer has the password that a connection was given.
pub(crate) struct PasswordWatch {
    file: PasswordFile,
    in_use: Secret,
    last_read: Secret,
}

impl PasswordFile {
    /// Checks that the source's file, if it has one, can be read. Its path starts at `folder`.
    pub(super) fn new(config: &SourceConfig, folder: &Path) -> Result<Option<Self>, ConfigError> {
        let Some(path) = &config.password_file else { return Ok(None) };
        let fault = |cause| ConfigError::new("password_file", cause);
        let mut passwords = config.connection_string.0.iter().flat_map(|url| &url.password);
        if passwords.any(|password| !password.reveal().is_empty()) {
            return Err(fault("`connection_string` has a password too; remove one".into()));
        }
        let file = Self(folder.join(path));
        file.read().map_err(fault)?;
        Ok(Some(file))
    }

    /// The error never quotes the file's content.
    pub(super) fn read(&self) -> Result<Secret, String> {
        let read = || {
            let text = io::read_to_string(File::open(&self.0)?.take(MAX_FILE_BYTES + 1))?;
            match text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']) {
                _ if text.len() as u64 > MAX_FILE_BYTES => {
                    Err(io::Error::other("it is over 64 KiB"))
                }
                "" => Err(io::Error::other("it is empty")),
                password => Ok(password.into()),
            }
        };
        read().map_err(|error| format!("cannot read a password from {}: {error}", self.0.display()))
    }
}

impl PasswordWatch {
    /// Returns `None` if there is no file, or if the broker could not take a new token.
    pub(crate) fn new(endpoint: &Endpoint, broker: Broker, in_use: Secret) -> Option<Self> {
        let file = endpoint.password_file.clone().filter(|_| broker.dialect.takes_new_tokens)?;
        Some(Self { file, last_read: in_use.clone(), in_use })
    }

    /// Reads the file, and returns a changed password once. Two calls in a row must read the same
    /// text, since the broker would close the connection if it got a half-written token.
    pub(crate) fn poll(&mut self) -> Option<&Secret> {
        let password = self.file.read().ok()?;
        let before = mem::replace(&mut self.last_read, password.clone());
        if password != before || password == self.in_use {
            return None;
        }
        tracing::info!("`password_file` has changed, and the connection is given the new token");
        self.in_use = password;
        Some(&self.in_use)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::NamedTempFile;

    use super::*;

    #[test]
    fn line_ends_and_a_byte_order_mark_are_no_part_of_the_password() {
        let temporary = NamedTempFile::new().unwrap();
        let read = |content: &str| {
            fs::write(&temporary, content).unwrap();
            PasswordFile(temporary.path().into()).read()
        };
        for content in [" a b ", " a b \n", "\u{feff} a b \r\n\r\n"] {
            assert_eq!(read(content).unwrap().reveal(), " a b ");
        }
        assert!(read("\n").unwrap_err().ends_with("it is empty"));
        assert!(read(&"x".repeat(70_000)).unwrap_err().ends_with("it is over 64 KiB"));
    }

    #[test]
    fn a_half_written_token_is_never_used_and_a_whole_one_once() {
        let temporary = NamedTempFile::new().unwrap();
        let file = PasswordFile(temporary.path().into());
        let mut watch = PasswordWatch { file, in_use: "old".into(), last_read: "old".into() };
        let polls = ["old", "", "ne", "new", "new", "new"].map(|content| {
            fs::write(&temporary, content).unwrap();
            watch.poll().cloned()
        });
        assert_eq!(polls, [None, None, None, None, Some("new".into()), None]);
    }
}
