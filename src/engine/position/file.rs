//! A stream's position file, which is a stored format.
//!
//! It is `DATA_DIR/streams/SOURCE-STREAM-HASH.json`. In the name, `SOURCE` and `STREAM` are cut to
//! 40 characters with `_` for all but ASCII letters and digits. `HASH` is the first 16 hex digits
//! of the SHA-256 of the source, virtual host and stream, joined by NUL.
//!
//! ```json
//! {"version":1,"source":"rabbit","virtual_host":"/","stream":"audit","next_offset":5001,"last_seen":{"offset":5000,"digest":"0-9-1:5d41402abc4b2a76"}}
//! ```
//!
//! | Key | Meaning |
//! | --- | --- |
//! | `next_offset` | The first message that is not confirmed. |
//! | `in_group` | `true` if a member of a group wrote it. |
//! | `waiting_since` | A time to resume at, in place of `next_offset`. It is written for an event hub until its first message arrives. Release 0.1 also wrote it for streams. |
//! | `last_seen` | The latest message that arrived, by which the source recognises the stream. It may be missing. |

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::{Checkpoint, Claim, Position, PositionStore, StreamKey};
use crate::{
    BoxError,
    data_dir::{DataDir, file_stem},
};

const FORMAT_VERSION: u64 = 1;

/// Keeps each position in a small JSON file under `streams/` in a folder. A file is replaced
/// atomically, and a lock beside it keeps a second process out.
#[derive(Debug, Default)]
pub struct FileStore {
    pub(super) data_dir: DataDir,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    #[serde(flatten)]
    key: StreamKey,
    #[serde(flatten)]
    checkpoint: Checkpoint,
}

impl FileStore {
    /// A store in `data_dir`, which is created when the first stream needs it.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self { data_dir: DataDir::new(data_dir.into()) }
    }

    fn path(&self, key: &StreamKey) -> Result<PathBuf, BoxError> {
        let stem = file_stem(&key.source, &key.virtual_host, &key.stream);
        Ok(self.data_dir.folder("streams")?.join(format!("{stem}.json")))
    }
}

#[async_trait]
impl PositionStore for FileStore {
    async fn load_checkpoint(&self, key: &StreamKey) -> Result<Option<Checkpoint>, BoxError> {
        let (path, key) = (self.path(key)?, key.clone());
        spawn_blocking(move || match fs::read(&path) {
            Ok(bytes) => parse(&bytes, &key).map(Some).map_err(|cause| {
                let remedy = "mend it, or delete it to start at `stream.offset`";
                format!("the position file {} is damaged: {cause}; {remedy}", path.display()).into()
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failure("read", &path, &error)),
        })
        .await?
    }

    async fn claim(&self, key: &StreamKey) -> Result<Claim, BoxError> {
        let path = self.path(key)?;
        let lock = spawn_blocking(move || match lock(&path.with_extension("lock")) {
            Ok(lock) => Ok(lock),
            Err(TryLockError::Error(error)) => Err(failure("lock", &path, &error)),
            Err(TryLockError::WouldBlock) => {
                let remedy = "stop it, or use another source name or `data_dir`";
                Err(format!(
                    "the position file {} is in use by another process; {remedy}",
                    path.display()
                )
                .into())
            }
        });
        Ok(Box::new(lock.await??))
    }

    async fn save_checkpoint(
        &self,
        key: &StreamKey,
        checkpoint: Checkpoint,
    ) -> Result<(), BoxError> {
        let path = self.path(key)?;
        let record = serde_json::to_string(&Record {
            version: FORMAT_VERSION,
            key: key.clone(),
            checkpoint,
        })? + "\n";
        spawn_blocking(move || {
            replace(&path, &record).map_err(|error| failure("write", &path, &error))
        })
        .await?
    }
}

fn parse(bytes: &[u8], key: &StreamKey) -> Result<Checkpoint, BoxError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    // An editor may have added a byte-order mark.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let Versioned { version } = serde_json::from_slice(bytes)?;
    if version != FORMAT_VERSION {
        return Err(
            format!("its version is {version}, and this release reads {FORMAT_VERSION}").into()
        );
    }
    match serde_json::from_slice(bytes)? {
        Record { key: other, .. } if other != *key => {
            Err("it is for another source or stream".into())
        }
        Record {
            checkpoint: Checkpoint { position: Position::NextOffset(offset), .. }, ..
        } if i64::try_from(offset).is_err() => Err("the offset is out of range".into()),
        Record { checkpoint, .. } => Ok(checkpoint),
    }
}

fn lock(path: &Path) -> Result<File, TryLockError> {
    let created =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
    let file = created.map_err(TryLockError::Error)?;
    file.try_lock().map(|()| file)
}

/// The folder is not synced: if a power cut undoes the rename, the older position loses nothing.
fn replace(path: &Path, content: &str) -> io::Result<()> {
    let temporary = path.with_extension("tmp");
    let mut file = File::create(&temporary)?;
    file.write_all(content.as_bytes())?;
    file.sync_all()?;
    fs::rename(temporary, path)
}

fn failure(action: &str, path: &Path, error: &io::Error) -> BoxError {
    format!("cannot {action} the position file {}: {error}; check `data_dir`", path.display())
        .into()
}
