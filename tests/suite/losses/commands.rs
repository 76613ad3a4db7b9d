//! `amqp-source quarantine`, and the warnings about what is not kept.

use super::*;
use crate::{commands::terminal::Terminal, support::Process};

fn command(action: &str, pipeline: Value, more: &[&str]) -> Process {
    let launch = Launch::new(["quarantine", action, "-c", "pipeline.yaml"]).args(more);
    launch.file("pipeline.yaml", merged(json!({"data_dir": "data"}), pipeline).to_string()).start()
}

#[test]
fn show_lists_the_causes_and_replay_delivers_what_now_decodes() {
    let queue = Queue::classic();
    queue.publish([Message::new("not json \u{1b}[2J").key("db.error")]);
    let strict = pipeline(queue.source(json!({"on_undecodable": "quarantine"})));
    let mut run = Launch::run(strict.clone()).start();
    run.wait_for_log("quarantined: undecodable input");
    run.stop();
    assert!(run.log().contains("quarantined=1") && run.lines().is_empty());

    for (more, body) in [(&[][..], Value::Null), (&["--bodies"], "not json \u{1b}[2J".into())] {
        let mut show = command("show", strict.clone(), more);
        assert!(show.wait().success());
        let [line] = &*show.events() else { panic!("{:?}", show.lines()) };
        assert_eq!((&line["routing"], &line["body"]), (&"db.error".into(), &body));
        assert_eq!(line["place"], format!("{}.quarantine", queue.name));
        assert!(
            line["cause"].as_str().unwrap().contains("JSON") && !show.lines()[0].contains('\u{1b}')
        );
    }
    assert!(
        command("replay", strict, &[])
            .failure()
            .contains("1 of the messages could not be delivered")
    );

    let mut replay =
        command("replay", pipeline(queue.source(json!({"decoding": {"codec": "bytes"}}))), &[]);
    assert!(replay.wait().success());
    let [event] = &*replay.events() else { panic!("{:?}", replay.lines()) };
    assert_eq!(
        (&event["routing"], &event["exchange"]),
        (&"db.error".into(), &queue.name.as_str().into())
    );
    assert!(queue.take_quarantined().is_empty());
}

/// A pipeline whose quarantine has two messages with one cause, and one with another.
fn filled(queue: &Queue) -> Value {
    queue.publish([
        Message::new("{").key("db.a"),
        Message::new("{").key("db.b"),
        Message::new("[1,?").key("web"),
    ]);
    let strict = pipeline(queue.source(json!({"on_undecodable": "quarantine"})));
    assert!(
        Launch::run(strict.clone()).args(["--exit-when-idle", "300ms"]).start().wait().success()
    );
    strict
}

fn shown(pipeline: &Value, more: &[&str], field: &str) -> Value {
    let mut show = command("show", pipeline.clone(), more);
    assert!(show.wait().success());
    show.events().iter().map(|line| line[field].clone()).collect()
}

#[test]
fn options_choose_the_messages_and_a_summary_counts_them() {
    let queue = Queue::quorum();
    let pipeline = filled(&queue);
    for (options, keys) in [
        (&["--routing-key", "db.*", "--since", "1h"][..], json!(["db.a", "db.b"])),
        (&["--cause", "AT BYTE 3"], json!(["web"])),
        (&["--until", "1h"], json!([])),
        (&["--since", "2099-01-01"], json!([])),
        (&["--sink", "out"], json!([])),
    ] {
        assert_eq!(shown(&pipeline, options, "routing"), keys, "{options:?}");
    }
    assert_eq!(shown(&pipeline, &["--summary"], "messages"), json!([2, 1]));
    assert!(command("show", pipeline, &["--since", "5"]).failure().contains("expected a time"));
}

#[test]
fn purge_asks_first() {
    let queue = Queue::classic();
    let pipeline = filled(&queue);
    assert!(command("purge", pipeline.clone(), &[]).failure().contains("add `--yes`"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, pipeline.to_string()).unwrap();
    let arguments =
        ["quarantine", "purge", "--routing-key", "db.*", "-c", file.path().to_str().unwrap()];
    for (answer, left) in [("\n", json!(["db.a", "db.b", "web"])), ("y\n", json!(["web"]))] {
        let mut terminal = Terminal::start(&arguments, 24, 200);
        terminal.wait_for("Delete 2 messages for good?");
        terminal.press(answer);
        terminal.wait();
        assert_eq!(shown(&pipeline, &[], "routing"), left);
    }
}

#[test]
fn a_replay_waits_for_a_sink_whose_acknowledgements_are_off() {
    let queue = Queue::classic();
    filled(&queue);
    let lax =
        merged(pipeline(queue.source(json!({}))), json!({"acknowledgements": {"enabled": false}}));
    let launch =
        Launch::new(["quarantine", "replay", "-c", "p.yaml"]).file("p.yaml", lax.to_string());
    launch.stdout(std::fs::File::create("/dev/full").unwrap()).start().failure();
    assert_eq!(queue.take_quarantined().len(), 3);
}

#[test]
fn an_empty_quarantine_is_not_created_by_a_look() {
    let queue = Queue::classic();
    for action in ["show", "replay"] {
        let mut process = command(action, pipeline(queue.source(json!({}))), &[]);
        assert!(process.wait().success() && process.lines().is_empty());
        assert!(!process.folder.path().join("data").exists());
    }
    assert!(queue.client.status(&format!("{}.quarantine", queue.name)).is_none());
}

#[test]
fn the_first_rejection_warns_that_it_may_discard_the_message() {
    let queue = Queue::classic();
    queue.publish(["{a", "{b", r#"{"n":0,"a":1}"#]);
    let mut process = Process::run(queue.source(json!({"on_undecodable": "reject"})));
    process.wait_for_lines(1);
    process.stop();
    assert_eq!(process.log().matches("no dead-letter exchange discards it").count(), 1);
}
