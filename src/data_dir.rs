//! The folder where a source keeps what it stores.

use std::{io, path::PathBuf};

use etcetera::{BaseStrategy, base_strategy::Xdg};
use sha2::{Digest, Sha256};

/// How much of each name goes into a file's name, for people to read. The hash tells files apart.
const NAME_CHARS: usize = 40;

/// The configured `data_dir`. By default it is the user's state folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DataDir(Option<PathBuf>);

impl DataDir {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self(Some(path))
    }

    /// The path of one of its folders, which may not exist yet.
    pub(crate) fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let state_folder = || Some(Xdg::new().ok()?.state_dir()?.join("amqp-source"));
        match self.0.clone().or_else(state_folder) {
            Some(path) => Ok(path.join(name)),
            None => Err(io::Error::other("the user has no state folder; set `data_dir`")),
        }
    }

    /// Creates one of its folders for messages, which other users must not read.
    pub(crate) fn create_private_folder(&self, name: &str) -> io::Result<PathBuf> {
        let (path, mut builder) = (self.folder(name)?, std::fs::DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&path).map(|()| path)
    }
}

/// The name, less its extension, of the file that a source keeps for a queue.
///
/// This is a part of the stored formats: after a change, users' files would not be found.
pub(crate) fn file_stem(source: &str, virtual_host: &str, queue: &str) -> String {
    let readable = |name: &str| -> String {
        name.chars()
            .take(NAME_CHARS)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect()
    };
    let hash = const_hex::encode(&Sha256::digest([source, virtual_host, queue].join("\0"))[..8]);
    format!("{}-{}-{hash}", readable(source), readable(queue))
}
