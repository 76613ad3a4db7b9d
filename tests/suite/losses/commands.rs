//! `amqp-source quarantine show` and `replay`, and the warnings about what is not kept.

use super::*;
use crate::support::Process;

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
