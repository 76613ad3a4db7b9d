use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};

use super::{fails, logged, terminal::Terminal};
use crate::support::{Launch, Process, Proxy, Queue, merged, pipeline, url_as, wait_for};

fn with_status(source: Value, listen: &str) -> Launch {
    Launch::run(merged(pipeline(source), json!({"status": {"listen": listen}})))
}

/// The process, and the address of its status port.
fn serve(source: Value) -> (Process, String) {
    let process = with_status(source, "127.0.0.1:0").start();
    process.wait_for_log("/readyz address=");
    let address = logged(&process.log(), "address");
    (process, address)
}

/// The status code and the body.
fn request(address: &str, request: &str) -> (u16, String) {
    let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(format!("{request} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes()).unwrap();
    socket.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

#[test]
fn the_metrics_count_what_happened_and_are_all_in_the_manual() {
    let queue = Queue::classic();
    queue.publish(["{}", "[{},{}]", "{"]);
    let (_process, address) = serve(queue.source(json!({})));
    let metrics = || request(&address, "GET /metrics").1;
    for sample in [
        r#"amqp_source_messages_total{source="in"} 3"#,
        r#"amqp_source_bytes_total{source="in"} 10"#,
        r#"amqp_source_events_total{source="in",signal="logs"} 4"#,
        r#"amqp_source_undecodable_total{source="in"} 1"#,
        r#"amqp_source_in_flight_messages{source="in"} 0"#,
        r#"amqp_source_consumers{source="in"} 1"#,
        r#"amqp_source_ready{source="in"} 1"#,
        r#"amqp_source_lag_messages{source="in"} 0"#,
        r#"amqp_source_sink_events_total{sink="out"} 4"#,
        r#"amqp_source_sink_paused{sink="out"} 0"#,
        "# TYPE amqp_source_confirm_seconds histogram",
    ] {
        wait_for(sample, || metrics().lines().any(|line| line == sample));
    }
    let manual = include_str!("../../../docs/operating.md");
    for line in metrics().lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let (name, _) = line.strip_prefix("amqp_source_").unwrap().split_once(' ').unwrap();
        assert!(manual.contains(&format!("`{name}`")), "the manual lacks {line}");
    }
    let words = include_str!("../../../deploy/alerts.yaml").split([' ', '(', '[']);
    for name in words.filter(|word| word.starts_with("amqp_source_")) {
        assert!(metrics().contains(&format!("# TYPE {name} ")), "an alert needs {name}");
    }
}

#[test]
fn a_dead_sink_shows_on_the_status_port() {
    let queue = Queue::classic();
    let sinks = json!({"out": {"type": "file", "inputs": ["in"], "path": "logs/out"}});
    let settings = json!({"status": {"listen": "127.0.0.1:0"}, "sinks": sinks});
    let process = Launch::run(merged(pipeline(queue.source(json!({}))), settings)).start();
    process.wait_for_log("consuming");
    let (address, folder) = (logged(&process.log(), "address"), process.folder.path().join("logs"));
    fs::remove_dir_all(&folder).unwrap();
    fs::write(&folder, "in the way").unwrap();
    queue.publish_numbered(0..5000);
    for sample in [
        r#"amqp_source_lag_messages{source="in"} 5000"#,
        r#"amqp_source_sink_paused{sink="out"} 1"#,
    ] {
        wait_for(sample, || request(&address, "GET /metrics").1.lines().any(|line| line == sample));
    }
    let status: Value = serde_json::from_str(&request(&address, "GET /status").1).unwrap();
    let (source, sink) = (&status["sources"][0], &status["sinks"][0]);
    assert_eq!((&source["state"], &sink["is_paused"]), (&json!("paused"), &json!(true)));
    assert!(source["lag_messages"].is_u64() && source["last_message_age_seconds"].is_f64());
    assert!(sink["last_error"]["message"].as_str().unwrap().contains("logs/out"));
}

#[test]
fn two_codecs_on_one_queue_get_a_warning() {
    for (second, is_warned) in [
        (json!({}), true),
        (json!({"decoding": {"codec": "bytes"}}), false),
        (json!({"queue": "other"}), false),
        (json!({"connection_string": "amqp://localhost/other"}), false),
        (json!({"stream": {"offset": "first"}}), false),
    ] {
        let first = json!({"type": "amqp", "connection_string": "amqp://localhost", "queue": "q"});
        let second = merged(merged(first.clone(), json!({"decoding": {"codec": "json"}})), second);
        let sinks = json!({"out": {"type": "stdout", "inputs": ["*"]}});
        let pipeline = json!({"sources": {"a": first, "b": second}, "sinks": sinks});
        let mut process = Launch::with_pipeline("validate", pipeline).start();
        assert!(process.wait().success());
        assert_eq!(process.log().contains("`formats`"), is_warned, "{second}");
    }
}

#[test]
fn ready_means_consuming() {
    let (queue, proxy) = (Queue::classic(), Proxy::start());
    proxy.refuse();
    let (_process, address) = serve(queue.source(json!({"connection_string": proxy.url()})));
    let code = |line| request(&address, line).0;
    let lines = ["GET /healthz", "GET /readyz", "HEAD /healthz?x", "GET /", "POST /metrics"];
    assert_eq!(lines.map(code), [200, 503, 200, 404, 405]);
    let reason = "source `in` is connecting; its last error: amqp://";
    wait_for("the reason", || request(&address, "GET /readyz").1.starts_with(reason));
    proxy.forward();
    wait_for("readiness", || code("GET /readyz") == 200);
    proxy.refuse();
    proxy.cut();
    wait_for("the loss to show", || code("GET /readyz") == 503);
}

#[test]
fn silent_clients_hold_up_neither_a_probe_nor_the_exit() {
    let queue = Queue::classic();
    let (mut process, address) = serve(queue.source(json!({})));
    let _silent: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    assert_eq!(request(&address, "GET /healthz"), (200, "ok\n".into()));
    process.stop();
}

#[test]
fn a_port_in_use_is_an_error_before_anything_is_consumed() {
    let (queue, taken) = (Queue::classic(), TcpListener::bind("127.0.0.1:0").unwrap());
    queue.publish(["{}"]);
    let address = taken.local_addr().unwrap().to_string();
    fails(with_status(queue.source(json!({})), &address), 1, &format!("listen on {address}"));
    assert!(!queue.client.take_all(&queue.name)[0].redelivered);
}

#[test]
fn each_kind_of_failure_has_its_exit_status() {
    let queue = Queue::classic();
    queue.publish(["{}"]);
    let run = |settings| Launch::run(pipeline(queue.source(settings)));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    fails(run(json!({})).stdout(writer), 1, "cannot write the output");
    fails(run(json!({"qeue": "x"})), 2, "did you mean `queue`");
    fails(Launch::new(["run"]), 2, "--config");
    fails(run(json!({"connection_string": url_as("guest", "wrong")})), 3, "ACCESS_REFUSED");
}

#[test]
fn sighup_has_a_file_sink_follow_a_rotation() {
    let queue = Queue::classic();
    let sinks = json!({"out": {"type": "file", "inputs": ["in"], "path": "events"}});
    let pipeline = json!({"sources": {"in": queue.source(json!({}))}, "sinks": sinks});
    let mut process = Launch::run(pipeline).start();
    let [path, rotated] = ["events", "events.1"].map(|name| process.folder.path().join(name));
    let lines = |path| fs::read_to_string(path).ok().map(|text| text.lines().count());
    queue.publish_numbered(0..2);
    wait_for("the first events", || lines(&path) == Some(2));
    fs::rename(&path, &rotated).unwrap();
    process.signal("HUP");
    wait_for("a new file", || lines(&path) == Some(0));
    queue.publish_numbered(2..3);
    wait_for("the next event", || lines(&path) == Some(1));
    assert_eq!(lines(&rotated), Some(2));
    process.stop();
}

#[test]
fn a_second_signal_has_its_exit_status() {
    let queue = Queue::classic();
    queue.publish_padded(0..1, 1 << 20);
    let mut process = Launch::run(pipeline(queue.source(json!({})))).stalled().start();
    queue.wait_for_ready(0);
    process.signal("TERM");
    process.wait_for_log("a second signal");
    process.signal("INT");
    assert_eq!(process.wait().code(), Some(130));
}

#[test]
fn a_terminal_has_a_status_line_below_the_events_until_the_summary() {
    let (queue, folder) = (Queue::classic(), tempfile::tempdir().unwrap());
    let file = folder.path().join("pipeline.yaml");
    fs::write(&file, pipeline(queue.source(json!({}))).to_string()).unwrap();
    queue.publish_numbered(0..20);
    let arguments = ["run", "-c", file.to_str().unwrap(), "--exit-when-idle", "1h"];
    let mut terminal = Terminal::start(&arguments, 8, 200);
    terminal.wait_for("████████████████ 100% 20 messages 20 events");

    queue.publish_numbered(20..40);
    terminal.wait_for("40 messages 40 events 0/s");
    let rows = terminal.rows();
    for (row, n) in rows.iter().zip(34..40) {
        assert_eq!(serde_json::from_str::<Value>(row).unwrap()["n"], n);
    }
    terminal.resize(12, 200);
    wait_for("the status to move", || terminal.rows()[11].contains("40 messages"));
    assert_eq!(terminal.text().matches("40 messages").count(), 1);

    terminal.press("\x03");
    assert!(terminal.wait().success());
    terminal.wait_for("stopped messages=40 events=40");
    assert!(!terminal.text().contains('█'));
    terminal.show(&"\r\n".repeat(20));
    assert_eq!(terminal.screen().cursor_position(), (11, 0), "the last row is still reserved");
}
