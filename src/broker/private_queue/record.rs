//! Records a private queue under `data_dir`, so that after a crash the next run can take it over.
//!
//! Each queue has a file with the queue's name, which holds a digest of its broker and bindings. A
//! run keeps that file locked, so an unlocked file means that nobody is reading the queue.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::OnceLock,
};

use crate::{
    broker::Connector,
    config::Binding,
    data_dir::{DataDir, file_stem},
};

const FOLDER: &str = "private-queues";

pub(crate) struct PrivateRecord {
    data_dir: DataDir,
    digest: String,
    queue: String,
    lock: OnceLock<File>,
}

impl PrivateRecord {
    /// Has `connector` read a queue that an earlier run of this source left, if there is one.
    pub(crate) fn adopt(source: &str, connector: &mut Connector) -> Self {
        let subscription = &mut connector.subscription;
        let describe = |binding: &Binding| {
            serde_json::json!([binding.exchange, binding.routing_key, binding.arguments()])
        };
        let bindings =
            serde_json::Value::from_iter(subscription.topology.bindings.iter().map(describe));
        let mut record = Self {
            data_dir: subscription.data_dir.clone(),
            digest: file_stem(
                source,
                &connector.endpoints[0].url.to_string(),
                &bindings.to_string(),
            ),
            queue: subscription.topology.queue.clone(),
            lock: OnceLock::new(),
        };
        if !subscription.topology.is_adopted
            && let Some((queue, lock)) = record.find_orphan()
        {
            tracing::info!(source, queue, "taking over the private queue that an earlier run left");
            subscription.topology.adopt_private_queue(&queue);
            (record.queue, record.lock) = (queue, lock.into());
        }
        record
    }

    /// Writes the record, once the queue exists.
    pub(crate) fn save(&self) {
        let save = || {
            let path = self.data_dir.create_private_folder(FOLDER)?.join(&self.queue);
            let mut file = File::create(path)?;
            // The lock is shared, since at a reload two sources have the queue for a moment.
            file.lock_shared()?;
            file.write_all(self.digest.as_bytes()).map(|()| file)
        };
        if self.lock.get().is_none() {
            match save() {
                Ok(file) => drop(self.lock.set(file)),
                Err(error) => tracing::warn!(
                    "after a crash the next run will not find this private queue, since `data_dir` cannot be written: {error}"
                ),
            }
        }
    }

    /// Removes the record, once the queue has been deleted.
    pub(crate) fn forget(&self) {
        let _ = self.path().and_then(fs::remove_file);
    }

    fn path(&self) -> io::Result<PathBuf> {
        Ok(self.data_dir.folder(FOLDER)?.join(&self.queue))
    }

    fn find_orphan(&self) -> Option<(String, File)> {
        let mut entries = fs::read_dir(self.data_dir.folder(FOLDER).ok()?).ok()?.flatten();
        entries.find_map(|entry| {
            let file = File::open(entry.path()).ok()?;
            let is_ours = io::read_to_string(&file).ok()? == self.digest;
            let is_taken = is_ours && file.try_lock().is_ok() && file.lock_shared().is_ok();
            is_taken.then_some((entry.file_name().into_string().ok()?, file))
        })
    }
}
