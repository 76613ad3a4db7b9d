//! Where positions are kept.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use amqp_source::{
    BoxError, async_trait,
    position::{Checkpoint, FileStore, Position, PositionStore, StreamKey},
};

use super::*;
use crate::support::{Host, Stored, Withheld, block_on, number, source};

for_each_stream_protocol!(
    a_damaged_file_is_an_error_that_names_it,
    two_processes_cannot_share_a_position,
    a_hosts_store_never_passes_an_unconfirmed_message,
    a_host_can_run_a_source_again,
);

fn filled_stream() -> Queue {
    let stream = Queue::stream();
    stream.publish_numbered(0..10);
    stream
}

pub(super) fn position_file(data_dir: &Path) -> PathBuf {
    let mut files =
        fs::read_dir(data_dir.join("streams")).unwrap().map(|file| file.unwrap().path());
    files.find(|file| file.extension().unwrap() == "json").unwrap()
}

fn a_damaged_file_is_an_error_that_names_it(protocol: Protocol) {
    let (stream, data_dir) = (filled_stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    assert_reads(follow(source.clone(), data_dir.path()), 0..10);
    let file = position_file(data_dir.path());
    let sound = fs::read_to_string(&file).unwrap();
    for damaged in ["", &sound[..20], &sound.replace(":1,", ":2,"), &sound.replace(":10", ":-1")] {
        fs::write(&file, damaged).unwrap();
        let mut process = launch(source.clone(), data_dir.path()).start();
        assert!(process.failure().contains(&format!("{} is damaged", file.display())));
        assert_eq!((process.line_count(), &*fs::read_to_string(&file).unwrap()), (0, damaged));
    }
}

fn two_processes_cannot_share_a_position(protocol: Protocol) {
    let (stream, data_dir) = (filled_stream(), tempdir().unwrap());
    let source = protocol.source(&stream, from("first"));
    let first = follow(source.clone(), data_dir.path());
    let mut second = launch(source, data_dir.path()).start();
    assert!(second.failure().contains("in use by another process"));
    assert_eq!(second.line_count(), 0);
    assert_reads(first, 0..10);
}

#[derive(Clone)]
struct InMemory(Arc<Mutex<Position>>);

#[async_trait]
impl PositionStore for InMemory {
    async fn load_checkpoint(&self, _: &StreamKey) -> Result<Option<Checkpoint>, BoxError> {
        Ok(Some((*self.0.lock().unwrap()).into()))
    }

    async fn save_checkpoint(&self, _: &StreamKey, checkpoint: Checkpoint) -> Result<(), BoxError> {
        *self.0.lock().unwrap() = checkpoint.position;
        Ok(())
    }
}

fn a_hosts_store_never_passes_an_unconfirmed_message(protocol: Protocol) {
    let (stream, withheld) = (filled_stream(), Withheld::default());
    let position = Arc::new(Mutex::new(Position::NextOffset(2)));
    let source = source(protocol.source(&stream, from("first")));
    let host = Host::run(source.with_position_store(InMemory(position.clone())), withheld.clone());
    let parts = withheld.take(8).into_iter().flat_map(|all| all.split(|_, event| number(event)));
    let (kept, others): (Vec<_>, Vec<_>) = parts.partition(|(n, _)| *n == 6);
    assert_eq!(Vec::from_iter(others.iter().map(|(n, _)| *n)), [2, 3, 4, 5, 7, 8, 9]);
    others.into_iter().for_each(|(_, part)| part.confirm());
    let wait_for_offset = |offset| {
        wait_for("the position", || *position.lock().unwrap() == Position::NextOffset(offset));
    };
    wait_for_offset(6);
    kept.into_iter().for_each(|(_, part)| part.confirm());
    wait_for_offset(10);
    host.stop();
}

fn a_host_can_run_a_source_again(protocol: Protocol) {
    let (stream, data_dir, stored) = (Queue::stream(), tempdir().unwrap(), Stored::default());
    let source = source(protocol.source(&stream, from("first")));
    let source = source.with_position_store(FileStore::new(data_dir.path()));
    for end in [5, 10] {
        stream.publish_numbered(end - 5..end);
        let host = Host::run(source.clone(), stored.sink());
        host.wait_until(|now| now.messages >= 5);
        host.stop();
    }
    assert_eq!(stored.numbers(), Vec::from_iter(0..10));
}

/// Users have files like this one, so neither its name nor its content may change.
#[test]
fn a_version_1_file_is_read_and_written_as_it_was_released() {
    const NAME: &str = "in-position_format_1-260897527ff2bfc0.json";
    const CONTENT: &str = include_str!("in-position_format_1-260897527ff2bfc0.json");
    let data_dir = tempdir().unwrap();
    let (store, folder) = (FileStore::new(data_dir.path()), data_dir.path().join("streams"));
    let key = StreamKey {
        source: "in".into(),
        virtual_host: "/".into(),
        stream: "position-format-1".into(),
    };
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(NAME), CONTENT).unwrap();
    assert_eq!(
        block_on(store.load_checkpoint(&key)).unwrap(),
        Some(Position::NextOffset(7).into())
    );
    block_on(store.save_checkpoint(&key, Position::NextOffset(8).into())).unwrap();
    assert_eq!(fs::read_to_string(folder.join(NAME)).unwrap(), CONTENT.replace('7', "8"));
}
