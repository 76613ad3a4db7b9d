//! `validate`, `decode`, `schema`, `completions` and the help.

use std::fs;

use serde_json::{Value, json};

use super::{fails, input, terminal::Terminal};
use crate::support::{Launch, Queue, broker_url, pipeline, unique_name};

fn output(launch: Launch) -> Vec<String> {
    let mut process = launch.start();
    assert!(process.wait().success());
    process.lines()
}

fn lines_of_json() -> Value {
    pipeline(json!({
        "connection_string": broker_url(),
        "framing": {"method": "newline_delimited"},
        "decoding": {"codec": "json"},
    }))
}

fn validate(sources: Value) -> Launch {
    let sinks = json!({"out": {"type": "blackhole", "inputs": ["*"]}});
    Launch::with_pipeline("validate", json!({"sources": sources, "sinks": sinks}))
}

#[test]
fn validate_says_what_it_found_and_changes_nothing() {
    let (queue, other) = (Queue::classic(), unique_name());
    queue.publish(["{}"]);
    let sources = json!({
        "a": queue.source(json!({})),
        "b": queue.source(json!({"queue": other, "declare": {"queue": {}}})),
        "c": {"connection_string": broker_url(), "bindings": [{"exchange": queue.name}]},
        "d": {"connection_string": broker_url(), "node": "/exchanges/amq.fanout"},
    });
    let lines = output(validate(sources).args(["--connect"]));
    assert_eq!(lines[0], "pipeline.yaml is valid");
    assert!(lines[1].ends_with(&format!("found the queue `{}`", queue.name)), "{lines:?}");
    assert!(lines[2].ends_with(&format!("a run declares the queue `{other}`")), "{lines:?}");
    assert!([3, 4].iter().all(|n| lines[*n].ends_with("a run makes a private queue")), "{lines:?}");
    assert!(queue.client.status(&other).is_none());
    assert!(!queue.client.take_all(&queue.name)[0].redelivered);
}

#[test]
fn validate_connects_only_if_asked_and_reports_every_source() {
    let source = || json!({"connection_string": broker_url(), "queue": unique_name()});
    let sources = json!({"a": source(), "b": source()});
    assert_eq!(output(validate(sources.clone())), ["pipeline.yaml is valid"]);
    let log = fails(validate(sources).args(["--connect"]), 3, "no queue");
    assert!(log.contains("source `a`") && log.contains("source `b`"), "{log}");
}

#[test]
fn decode_prints_each_event_once() {
    let launch = Launch::with_pipeline("decode", lines_of_json()).file("a", "{\"n\":1}\n{\"n\":2}");
    let mut process = launch.args(["a", "-"]).stdin(input("{\"n\":3}")).start();
    assert!(process.wait().success());
    assert_eq!(process.numbers(), [1, 2, 3]);
    let decode = || Launch::with_pipeline("decode", lines_of_json());
    fails(decode().args(["missing"]), 1, "cannot read missing");
    fails(decode().args(["--source", "other", "-"]), 2, "--source: in");
}

#[test]
fn decode_sets_what_picks_a_format_and_can_be_strict() {
    let rule = json!({"topic_match": "a.*", "header": {"v": 2}, "decoding": {"codec": "auto"}});
    let source = json!({"connection_string": broker_url(), "headers_key": "h", "formats": [rule]});
    let decode = |body: &str, flags: &str| {
        let launch = Launch::with_pipeline("decode", pipeline(source.clone())).file("a", body);
        launch.args(flags.split(' ')).args(["a"])
    };
    let flags = "--routing-key a.b --content-type application/json -H v:=2 --header w=x";
    let event: Value =
        output(decode(r#"{"n":1}"#, &format!("{flags} --strict")))[0].parse().unwrap();
    assert_eq!(
        json!([event["n"], event["routing"], event["h"]]),
        json!([1, "a.b", {"v": 2, "w": "x"}])
    );
    assert!(output(decode("{", "--routing-key a.b"))[0].starts_with(r#"{"message":"{","routing""#));

    assert!(output(decode("{", flags))[0].contains("decode_error"));
    let mut process = decode("{", &format!("{flags} --strict")).start();
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.lines()[0].contains("decode_error") && process.log().contains("1 of 1 events"));
}

#[test]
fn decode_ends_quietly_when_its_pipe_closes() {
    let launch = Launch::with_pipeline("decode", lines_of_json()).file("a", "{}\n".repeat(5000));
    let mut process = launch.args(["a"]).stalled().start();
    process.close_output();
    assert!(process.wait().success());
    assert_eq!(process.log(), "");
}

#[test]
fn decode_cannot_act_on_a_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let [config, body] = ["config", "body"].map(|name| folder.path().join(name));
    fs::write(&config, lines_of_json().to_string()).unwrap();
    fs::write(&body, "{\"a\":\"\u{9b}2J\u{202e}\"}").unwrap();
    let arguments = ["decode", "-c", config.to_str().unwrap(), body.to_str().unwrap()];
    Terminal::start(&arguments, 24, 200).wait_for(r#"{"a":"\u009b2J\u202e","#);
}

#[test]
fn schema_prints_the_librarys() {
    let printed: Value = serde_json::from_str(&output(Launch::new(["schema"])).concat()).unwrap();
    assert_eq!(printed, amqp_source::config::json_schema());
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(output(Launch::new(["completions", shell])).concat().contains("exit-when-idle"));
    }
}

#[test]
fn every_command_has_an_example_and_a_line_in_the_manual() {
    let (manual, help) =
        (include_str!("../../../docs/operating.md"), output(Launch::new(["--help"])));
    let commands = help.iter().skip_while(|line| *line != "Commands:").skip(1);
    let names = commands.map_while(|line| line.split_whitespace().next());
    let names = Vec::from_iter(names.filter(|name| *name != "help"));
    assert!(names.contains(&"run"), "{help:?}");
    for name in names {
        let help = output(Launch::new([name, "--help"])).join("\n");
        assert!(
            help.split_once("Example").unwrap().1.contains(&format!("amqp-source {name}")),
            "{name}"
        );
        assert!(manual.contains(&format!("`{name}`")), "the manual lacks {name}");
    }
}
