use serde_json::{Value, json};

use super::{Exchange, command, fails, logged, terminal::Terminal};
use crate::support::{Client, Message, Process, Queue, unique_name, wait_for};

/// One field of each event, once the process has ended well.
fn column(process: &mut Process, field: &str) -> Vec<Value> {
    assert!(process.wait().success());
    process.events().iter().map(|event| event[field].clone()).collect()
}

#[track_caller]
fn assert_queue_is_gone(log: &str) {
    assert!(Client::connect().status(&logged(log, "queue")).is_none(), "the queue is left");
}

#[test]
fn the_topic_tutorial() {
    let logs = Exchange::new("topic");
    let mut all = logs.look("tail", "#", &["--count", "6"]);
    let mut one_user = logs.look("tail", "user2.info", &["--count", "2"]);
    let mut errors = logs.look("tail", "*.error", &["--count", "3"]);
    let keys = ["user1.info", "user1.error", "user2.info", "user2.error"];
    keys.into_iter().for_each(|key| logs.publish(key, &[], key));
    logs.publish("user2.info", &[], "end");
    logs.publish("end.error", &[], "end");

    assert_eq!(column(&mut all, "routing")[..4], keys);
    assert_eq!(column(&mut one_user, "message"), ["user2.info", "end"]);
    assert_eq!(column(&mut errors, "message"), ["user1.error", "user2.error", "end"]);
}

#[test]
fn the_count_is_exact_and_nothing_is_taken_from_a_queue() {
    let queue = Queue::classic();
    let address = format!("fanout://{}", queue.name);
    let options = ["--codec", "JSON", "--framing", "newline_delimited", "-n", "3"];
    let mut tail = command(["tail", &address]).args(options).start();
    tail.wait_for_log("consuming");
    queue.publish((0..1500).map(|_| "{\"n\":1}\n{\"n\":2}"));
    assert_eq!(column(&mut tail, "n"), [1, 2, 1]);
    assert_eq!(queue.ready(), 1500);
    assert_queue_is_gone(&tail.log());
}

#[test]
#[cfg(feature = "vrl")]
fn a_filter_picks_the_events_that_count() {
    let logs = Exchange::new("fanout");
    let mut tail = logs.look("tail", "", &["--filter", "int!(.n) > 1", "-n", "2"]);
    logs.publish("", &[], r#"[{"n":1},{"n":2},{"n":"text"},{"n":0},{"n":3},{"n":4}]"#);
    assert_eq!(column(&mut tail, "n"), [2, 3]);
    assert!(tail.log().contains("--filter failed"));
    assert!(logs.client.status("amqp-source.tail.quarantine").is_none());
    fails(command(["tail", "topic://e/#", "--filter", ".n"]), 2, "true or false");
}

#[test]
fn only_the_chosen_fields_are_printed() {
    let logs = Exchange::new("fanout");
    let mut tail = logs.look("tail", "", &["--fields", "user.id, headers.region,n", "-n", "3"]);
    logs.publish("", &["-H", "region=eu"], r#"{"n":1,"user":{"id":7,"name":"ann"}}"#);
    logs.publish("", &[], "{\"n\":2,\"other\":true}\n{");
    assert!(tail.wait().success());
    assert_eq!(tail.lines()[..2], [r#"{"user.id":7,"headers.region":"eu","n":1}"#, r#"{"n":2}"#]);
    assert!(tail.events()[2]["decode_error"].is_string());
}

#[test]
fn a_whole_section_gives_options() {
    let orders = Exchange::new("direct");
    let framing = "{method: character_delimited, character_delimited: {delimiter: ';'}}";
    let mut tail = orders.look("tail", "eu", &["--framing", framing, "-n", "2"]);
    orders.publish("eu", &[], "a;b");
    assert_eq!(column(&mut tail, "message"), ["a", "b"]);
}

#[test]
fn headers_filter_by_value_and_type() {
    let flights = Exchange::new("headers");
    let filter = ["-H", "airline=IBE", "-H", "gate:=12"];
    let _everything = flights.look("tail", "", &[]);
    let mut all = flights.look("tail", "", &[&filter[..], &["-n", "1", "--properties"]].concat());
    let mut any = flights.look("tail", "", &[&filter[..], &["-n", "2", "--match", "any"]].concat());
    flights.publish("", &["-H", "gate=12"], "text");
    flights.publish("", &["-H", "gate:=12"], "number");
    flights.publish("", &filter, "both");
    assert_eq!(column(&mut all, "headers"), [json!({"airline": "IBE", "gate": 12})]);
    assert_eq!(column(&mut any, "message"), ["number", "both"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let logs = Exchange::new("fanout");
    let mut tail = command(["tail", &logs.address("")]).stalled().start();
    tail.wait_for_log("consuming");
    tail.close_output();
    logs.publish("", &[], "x");
    assert!(tail.wait().success());
    assert_eq!(tail.log().lines().count(), 1);
    assert_queue_is_gone(&tail.log());
}

#[test]
fn a_signal_removes_the_queue_even_if_the_reader_has_paused() {
    for signal in ["INT", "TERM", "HUP"] {
        let logs = Exchange::new("fanout");
        let mut tail = command(["tail", &logs.address("")]).stalled().start();
        tail.wait_for_log("consuming");
        logs.client.publish(&logs.name, (0..1500).map(|n| Message::numbered(n, 200)));
        tail.signal(signal);
        assert!(tail.wait().success(), "{signal}");
        assert_queue_is_gone(&tail.log());
    }
}

#[test]
fn the_queue_is_bounded_and_expires() {
    let logs = Exchange::new("fanout");
    let mut tail = logs.look("tail", "", &[]);
    let arguments = json!({
        "x-queue-type": "classic",
        "x-max-length": 100_000,
        "x-max-length-bytes": 64 << 20,
        "x-expires": 60_000,
    });
    // The broker refuses a declaration that differs from what exists.
    let durable = lapin::options::QueueDeclareOptions::durable();
    logs.client.declare_queue(&logged(&tail.log(), "queue"), durable, &arguments);
    tail.stop();
}

#[test]
fn looking_takes_no_queue_and_makes_no_exchange() {
    for name in ["tail", "top"] {
        fails(command([name, "direct://e/k/q"]), 2, "amqp-source run");
        fails(command([name, "jobs"]), 2, "amqp-source run");
        fails(command([name, "topic://e/#", "-H", "a=1"]), 2, "only a headers exchange");
        fails(command([name, "topic://e/#", "--codec", "jsno"]), 2, "json");
        let missing = unique_name();
        fails(command([name, &format!("topic://{missing}/#")]), 3, "no exchange");
        assert!(!Client::connect().has_exchange(&missing));
    }
}

#[test]
fn a_terminal_gets_readable_lines_that_cannot_act_on_it() {
    let logs = Exchange::new("topic");
    let body = r#"{"message":"hi\u001b[2J\u009b\nthere","user":"ann","n":[1]}"#;
    for (option, line) in [
        ("-v", r"10:15:30.000 a.\u001b[5m hi\u001b[2J\u009b\u000athere user=ann n=[1]"),
        ("--json", r#"{"message":"hi\u001b[2J\u009b\nthere","user":"ann","#),
    ] {
        let arguments = ["tail", &logs.address("#"), "--codec", "json", "-n", "1", option];
        let mut terminal = Terminal::start(&arguments, 24, 200);
        terminal.wait_for("consuming");
        logs.publish("a.\x1b[5m", &["--timestamp", "2026-09-21T10:15:30Z"], body);
        assert!(terminal.wait().success());
        wait_for("the event", || terminal.text().contains(line));
        assert_queue_is_gone(&terminal.text());
    }
}
