use std::{fs, path::Path};

use amqp_source::{Pipeline, Registry};
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Host, lines, wait_for_events};
use crate::support::{Launch, Queue, merged, wait_for};

fn to_file(queue: &Queue, options: Value) -> Value {
    let sink = merged(json!({"type": "file", "inputs": ["in"]}), options);
    json!({"sources": {"in": queue.source(json!({}))}, "sinks": {"out": sink}})
}

#[track_caller]
fn wait_for_numbers(file: &Path, count: usize) -> Vec<u64> {
    wait_for_events(file, count).iter().map(|event| event["n"].as_u64().unwrap()).collect()
}

#[test]
fn events_are_appended_in_order_in_folders_that_are_created() {
    let queue = Queue::classic();
    queue.publish_padded(0..2500, 200);
    let mut process = Launch::run(to_file(&queue, json!({"path": "a/b/out.jsonl"}))).start();
    let file = process.folder.path().join("a/b/out.jsonl");
    wait_for_numbers(&file, 2500);
    process.stop();
    assert_eq!(wait_for_numbers(&file, 0), Vec::from_iter(0..2500));
    queue.assert_left(0);
}

#[test]
fn a_time_pattern_names_the_file_by_the_time_of_writing() {
    let queue = Queue::classic();
    let mut process = Launch::run(to_file(&queue, json!({"path": "out/%s"}))).start();
    let folder = process.folder.path().join("out");
    let written = || {
        let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
        let mut files: Vec<_> = files.filter(|file| !lines(file).is_empty()).collect();
        files.sort();
        files
    };
    queue.wait_for_consumers(1);
    for n in 0..2 {
        let began = Timestamp::now().as_second();
        queue.publish_numbered(n..n + 1);
        wait_for("a new file", || written().len() > n as usize);
        let file = written().pop().unwrap();
        let second: i64 = file.file_name().unwrap().to_str().unwrap().parse().unwrap();
        assert!((began..=Timestamp::now().as_second()).contains(&second));
        assert_eq!(wait_for_numbers(&file, 1), [n]);
        wait_for("the next second", || Timestamp::now().as_second() > second);
    }
    process.stop();
    queue.assert_left(0);
}

#[test]
fn a_half_line_from_a_crash_is_kept_and_ended() {
    let queue = Queue::classic();
    queue.publish([r#"{"message":"new"}"#]);
    let pipeline = to_file(&queue, json!({"path": "out", "encoding": {"codec": "text"}}));
    let mut process = Launch::run(pipeline).file("out", "whole\nhal").start();
    let file = process.folder.path().join("out");
    wait_for("the new line", || lines(&file).len() >= 3);
    process.stop();
    assert_eq!(fs::read_to_string(file).unwrap(), "whole\nhal\nnew\n");
}

#[test]
fn two_sinks_share_a_file_without_mixing_their_lines() {
    let queue = Queue::classic();
    queue.publish_padded(0..1000, 1000);
    let mut pipeline = to_file(&queue, json!({"path": "out"}));
    pipeline["sinks"]["again"] = pipeline["sinks"]["out"].clone();
    let process = Launch::run(pipeline).start();
    let mut numbers = wait_for_numbers(&process.folder.path().join("out"), 2000);
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter((0..2000).map(|n| n / 2)));
}

#[test]
fn a_path_that_is_no_file_leaves_the_queue_untouched() {
    let queue = Queue::classic();
    queue.publish_numbered(0..3);
    for path in ["pipeline.yaml/out", ".", "/dev/null"] {
        let log = Launch::run(to_file(&queue, json!({"path": path}))).start().failure();
        assert!(log.contains(&format!("cannot open {path}: ")), "{log}");
    }
    queue.assert_left(3);
}

#[test]
fn an_idle_sink_reopens_when_its_host_says_so() {
    let (queue, folder, registry) =
        (Queue::classic(), TempDir::new().unwrap(), Registry::default());
    let (file, rotated) = (folder.path().join("out"), folder.path().join("out.1"));
    let yaml = to_file(&queue, json!({"path": file})).to_string();
    assert!(!registry.reopener().has_sinks());
    let pipeline = Pipeline::from_yaml(&yaml, &registry).unwrap();
    assert!(registry.reopener().has_sinks());
    let host = Host::start(async |stop| Ok(pipeline.run(stop).await?));
    queue.publish_numbered(0..2);
    wait_for_numbers(&file, 2);

    fs::rename(&file, &rotated).unwrap();
    registry.reopener().reopen();
    wait_for("a new file", || file.exists());
    queue.publish_numbered(2..4);
    wait_for_numbers(&file, 2);
    host.stop();
    assert_eq!([wait_for_numbers(&rotated, 0), wait_for_numbers(&file, 0)], [[0, 1], [2, 3]]);
    queue.assert_left(0);
}

#[test]
fn what_goes_to_a_deleted_file_is_written_again() {
    let queue = Queue::classic();
    let mut process = Launch::run(to_file(&queue, json!({"path": "out"}))).start();
    let file = process.folder.path().join("out");
    queue.wait_for_consumers(1);
    fs::remove_file(&file).unwrap();
    queue.publish_numbered(0..1);
    assert_eq!(wait_for_numbers(&file, 1), [0]);
    process.stop();
    queue.assert_left(0);
}

#[test]
fn nothing_is_confirmed_while_the_file_cannot_be_written() {
    let queue = Queue::classic();
    let mut process = Launch::run(to_file(&queue, json!({"path": "logs/out"}))).start();
    let folder = process.folder.path().join("logs");
    queue.wait_for_consumers(1);
    fs::remove_dir_all(&folder).unwrap();
    fs::write(&folder, "in the way").unwrap();
    queue.publish_numbered(0..3);
    process.wait_for_log("cannot write to logs/out");
    process.kill();
    queue.assert_left(3);
}
