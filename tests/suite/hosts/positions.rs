//! The stream position that a batch completes, and the example that commits it.

use std::{
    env,
    fs::File,
    future::pending,
    ops::Range,
    path::Path,
    process::{Child, Command, Stdio},
};

use amqp_source::{
    position::{FileStore, Position},
    sink::{self, Receipt},
};
use serde_json::json;
use stream_transactions::{Row, Tables};
use tempfile::tempdir;

use crate::support::{Host, Protocol, Queue, Withheld, block_on, broker_url, wait_for};

#[expect(dead_code)]
#[path = "../../../examples/stream_transactions.rs"]
mod stream_transactions;

fn next_offset(receipt: &Receipt) -> Option<u64> {
    match receipt.events().checkpoint()?.position {
        Position::NextOffset(offset) => Some(offset),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_test_run_with_a_store_gives_checkpoints_and_resumes() {
    let (folder, (sender, reached)) = (tempdir().unwrap(), std::sync::mpsc::channel());
    for (bodies, confirmed) in [(&["1", "2"][..], 2), (&["1", "2", "3"], 1)] {
        let sender = sender.clone();
        let sink = sink::from_fn(move |batch| {
            sender.send(batch.checkpoint().map(|checkpoint| checkpoint.position)).unwrap();
            async { Ok(()) }
        });
        let source = super::source(json!({})).with_position_store(FileStore::new(folder.path()));
        let run = amqp_source::testing::TestRun::new(source).with_messages(bodies);
        assert_eq!(run.run(sink).await.unwrap().confirmed.len(), confirmed);
    }
    let expected = [3, 4].map(|offset| Some(Position::NextOffset(offset)));
    assert_eq!(Vec::from_iter(reached.try_iter()), expected);
}

#[test]
fn a_position_passes_only_whole_messages_and_no_failed_batch() {
    let (stream, folder, withheld) = (Queue::stream(), tempdir().unwrap(), Withheld::default());
    stream.publish(["[{},{}]", "[{},{},{}]", "[{},{}]"]);
    let source = Protocol::AMQP_091.build(&stream, json!({"stream": {"offset": "first"}}));
    let source = source.with_position_store(FileStore::new(folder.path()));
    let host = Host::run(source, sink::capped(2, withheld.clone()));

    let mut receipts = withheld.take(7);
    assert_eq!(Vec::from_iter(receipts.iter().map(next_offset)), [1, 1, 2, 3].map(Some));
    assert_eq!(receipts[0].events().stream().unwrap().stream, stream.name);
    assert!(!receipts[0].events().is_new_stream());

    receipts.remove(0).retry("down");
    assert!(receipts.iter().all(|receipt| next_offset(receipt).is_none()));
    receipts.into_iter().for_each(Receipt::confirm);
    let [again] = withheld.take(2).try_into().unwrap();
    assert_eq!(next_offset(&again), Some(3));
    again.confirm();
    host.stop();
}

/// This test's own binary, running the example. Dropping it is `kill -9`.
struct Example(Child);

const STREAM: &str = "EXAMPLE_STREAM";
const JOURNAL: &str = "EXAMPLE_JOURNAL";

impl Example {
    fn start(stream: &Queue, journal: &Path) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "hosts::positions::the_example_stores_each_event_once"]);
        command.env(STREAM, &stream.name).env(JOURNAL, journal).stdout(Stdio::null());
        Self(command.spawn().unwrap())
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn the_example_stores_each_event_once() {
    if let (Ok(stream), Ok(journal)) = (env::var(STREAM), env::var(JOURNAL)) {
        let (url, journal) = (broker_url(), Path::new(&journal));
        return block_on(stream_transactions::run(&url, stream, journal, pending::<()>())).unwrap();
    }
    let (stream, journal) = (Queue::stream(), tempfile::NamedTempFile::new().unwrap());
    let tables = || Tables::read(&File::open(&journal).unwrap()).unwrap_or_default();
    let numbers =
        |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| row.event["n"].as_u64().unwrap()));
    // Each message takes three transactions, so most kills come in the middle of one.
    let publish = |messages: Range<u64>| {
        let lines = |first: u64| (first..first + 250).map(|n| format!("{{\"n\":{n}}}\n"));
        stream.publish(messages.map(|message| lines(message * 250).collect::<String>()));
    };
    let length = || journal.as_file().metadata().unwrap().len();
    for round in 0..6 {
        publish(round * 4..round * 4 + 4);
        let (before, _example) = (length(), Example::start(&stream, journal.path()));
        wait_for("a transaction", || length() > before + 1000);
    }
    publish(24..25);
    let example = Example::start(&stream, journal.path());
    wait_for("the last event", || numbers(&tables().rows).last() == Some(&6249));
    drop(example);
    assert_eq!(numbers(&tables().rows), Vec::from_iter(0..6250));

    // The new stream is longer than the old position, so only its content shows that it is new.
    stream.delete();
    stream.declare();
    stream.publish_numbered(7000..7300);
    let _example = Example::start(&stream, journal.path());
    wait_for("the new stream", || numbers(&tables().rows).last() == Some(&7299));
    assert_eq!(numbers(&tables().earlier_rows), Vec::from_iter(0..6250));
    assert_eq!(numbers(&tables().rows), Vec::from_iter(7000..7300));
}
