//! `init`.

mod sampling;

use std::{fs, io::Write, path::Path, process::Output};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{command, fails, terminal::Terminal};
use crate::support::{Launch, Message, Queue, binary, broker_url, unique_name};

const SYSLOG: &str = "<28>Mar  4 10:11:12 gw-1 dhcpd[8]: no leases";
const JSON: &str = r#"{"message":"paid"}"#;

/// A user's folder, which also has their state.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// `init`, for a test that acts while it runs.
    fn sample(&self, queue: &Queue, time: &str) -> Launch {
        let init = command(["init", "--queue", &queue.name, "--for", time]);
        init.env("XDG_STATE_HOME", self.0.path())
    }

    fn output(&self, arguments: &[&str]) -> Output {
        let mut command = binary();
        command.env("AMQP_URL", broker_url()).env("XDG_STATE_HOME", self.0.path());
        command.args(arguments).current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn succeeds(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.output(arguments);
        let stdout = String::from_utf8(stdout).unwrap();
        assert!(status.success(), "{stdout}{}", String::from_utf8_lossy(&stderr));
        stdout
    }

    /// Runs `init`, and then the tests that it wrote. Returns its file.
    #[track_caller]
    fn init(&self, queue: &Queue) -> String {
        let file = self.succeeds(&["init", "--queue", &queue.name, "--save", "samples"]);
        fs::write(self.0.path().join("pipeline.yaml"), &file).unwrap();
        self.succeeds(&["test", "-c", "pipeline.yaml"]);
        file
    }

    fn run(&self) -> Vec<Value> {
        let lines = self.succeeds(&["run", "-c", "pipeline.yaml", "--exit-when-idle", "300ms"]);
        lines.lines().map(|line| line.parse().unwrap()).collect()
    }
}

/// The lines of the source's section that say how to read, with no comments or indentation.
fn settings(file: &str) -> Vec<&str> {
    let lines = file.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    lines.skip(5).take_while(|line| !line.is_empty()).collect()
}

fn file_for(messages: impl IntoIterator<Item = Message>) -> String {
    let queue = Queue::classic();
    queue.publish(messages);
    Desk::new().init(&queue)
}

fn gzip(body: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(body.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_unlabelled_format_is_recognised_and_read() {
    let otlp =
        r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"paid"}}]}]}]}"#;
    let zipkin = r#"[{"traceId":"00000000000000aa","id":"00000000000000bb","name":"paid"}]"#;
    let gelf = r#"{"version":"1.1","host":"h","short_message":"paid"}"#;
    let snappy = snap::raw::Encoder::new().compress_vec(JSON.as_bytes()).unwrap();
    let cases: [(Vec<u8>, &str, usize); _] = [
        (JSON.into(), "json", 1),
        (format!("\u{feff}{JSON}\r\n\r\n{JSON}\r\n").into(), "json", 2),
        ("{\n  \"log\": \"pretty\"\n}".into(), "json", 1),
        (gzip(JSON), "json in gzip", 1),
        (zstd::encode_all(SYSLOG.as_bytes(), 1).unwrap(), "syslog in zstd", 1),
        (snappy, "json in snappy", 1),
        (format!("\0\0\0\x12{JSON}\0\0\0\x12{JSON}").into(), "json", 2),
        (format!("{SYSLOG}\n{SYSLOG}\n").into(), "syslog", 2),
        (format!("44 {SYSLOG}44 {SYSLOG}").into(), "syslog", 2),
        (format!("{SYSLOG}\n  at main.rs:1").into(), "syslog", 1),
        ("cpu,host=a idle=9.5,user=1 1741083072000000000".into(), "influxdb", 2),
        ("servers.a.load 0.5 1741083072\n".into(), "graphite", 1),
        ("# TYPE up gauge\nup{job=\"a\"} 1\n".into(), "prometheus", 1),
        ("PUTVAL a/load/load interval=10 1741083072:0.5".into(), "collectd", 1),
        (gelf.into(), "gelf", 1),
        (otlp.into(), "otlp", 1),
        (b"\x0a\x0c\x12\x0a\x12\x08\x2a\x06\x0a\x04paid".into(), "otlp", 1),
        (zipkin.into(), "zipkin", 1),
        (r#"{"log":{"message":"paid"}}"#.into(), "native_json", 1),
        (b"\x81\xa4open\xc3".into(), "msgpack", 1),
        (b"\xa1\x64open\xf5".into(), "cbor", 1),
        ("backup finished".into(), "plain text", 1),
        ("2025-03-04 10:11:12 backup finished\nretries 5".into(), "plain text", 1),
        ("[INFO] 42".into(), "plain text", 1),
        ("login user=1".into(), "plain text", 1),
        ("user_login 42".into(), "plain text", 1),
        ("Mar 04 10:11:12 starting the backup now".into(), "plain text", 1),
        ("2025-03-04T10:11:12Z INFO main: started".into(), "plain text", 1),
        ("Mar  4 10:11:12 gw-1 dhcpd[8]: no leases".into(), "syslog", 1),
    ];
    let (queue, desk) = (Queue::quorum(), Desk::new());
    queue.publish(
        cases.iter().enumerate().map(|(n, (body, ..))| Message::new(body).key(&n.to_string())),
    );
    let file = desk.init(&queue);
    let events = desk.run();
    for (n, (_, kind, count)) in cases.iter().enumerate() {
        let own =
            Vec::from_iter(events.iter().filter(|event| event["routing"] == json!(n.to_string())));
        assert_eq!(own.len(), *count, "{n}: {file}");
        assert!(
            own.iter().all(|it| it["decode_error"].is_null() && it["raw_base64"].is_null()),
            "{own:?}"
        );
        let rule = file.find(&format!("topic_match: \"{n}\"")).or(file.find("\n\nsinks:")).unwrap();
        let comment = file[..rule].rsplit_once("): ").unwrap().1;
        assert_eq!(comment.split(['.', ',']).next().unwrap(), *kind, "{n}: {file}");
    }
}

#[test]
fn the_rules_are_few_and_use_whatever_tells_the_kinds_apart() {
    let keyed = |key: &str, body: &str| Message::new(body).key(key);
    let by_key = ["app.a", "app.b", "web.a"].map(|key| keyed(key, JSON)).into_iter();
    let by_key = by_key.chain(["eu.sys.1", "us.sys.2"].map(|key| keyed(key, SYSLOG)));
    let syslog = "decoding: {codec: syslog}";
    let json = "decoding: {codec: json}";
    assert_eq!(
        settings(&file_for(by_key)),
        ["formats:", r##"- topic_match: "#.sys.#""##, syslog, json]
    );

    let typed =
        Message::new(SYSLOG).with(|it| it.with_content_type("Text/Plain; charset=utf-8".into()));
    let file = file_for([JSON.into(), JSON.into(), typed]);
    assert_eq!(settings(&file), ["formats:", r#"- content_type: "text/plain""#, syslog, json]);

    let headed = |(n, body)| {
        let device = if body == JSON { "app" } else { "router" };
        Message::new(body).headers(json!({"apikey": device, "build-version": n, "device": device}))
    };
    let file = file_for([JSON, JSON, SYSLOG].into_iter().enumerate().map(headed));
    assert_eq!(settings(&file), ["formats:", r#"- header: {"device": "router"}"#, syslog, json]);

    let file = file_for([keyed("a", JSON), keyed("b", &format!("{JSON}\n{JSON}"))]);
    assert_eq!(settings(&file), [json]);

    let file = file_for([keyed("a", JSON), keyed("a", JSON), keyed("sys.gw.info", SYSLOG)]);
    assert_eq!(settings(&file), ["formats:", r##"- topic_match: "sys.#""##, syslog, json]);
    let with_ids =
        (0..90).map(|n| keyed(&format!("order.{n}"), if n % 3 == 0 { SYSLOG } else { JSON }));
    assert_eq!(settings(&file_for(with_ids)), [json]);
}

#[test]
fn one_bad_message_does_not_change_the_format_of_the_others() {
    let lines = "framing: {method: newline_delimited}";
    let cut = format!("{JSON}\n{JSON}\n{{cut");
    assert_eq!(settings(&file_for([cut.into()])), [lines, "decoding: {codec: json}"]);
    let (batch, trace) = (format!("{SYSLOG}\n{SYSLOG}"), format!("{SYSLOG}\n  at main.rs:1"));
    let file = file_for([&batch, &batch, &trace].map(Message::new));
    assert_eq!(settings(&file), [lines, "decoding: {codec: syslog}"]);
    let file = file_for([JSON.into(), Message::new(JSON).key("b").content_encoding("gzip")]);
    assert!(file.contains("do not fit their labels"), "{file}");
}

#[test]
fn comments_give_shares_and_producers_and_say_what_is_left_to_do() {
    let monolog = r#"{"message":"m","level":400,"level_name":"ERROR"}"#;
    let bodies: [(_, &[u8]); _] = [
        ("a", monolog.as_bytes()),
        ("a", monolog.as_bytes()),
        ("a", SYSLOG.as_bytes()),
        ("registry", b"\0\0\0\0\x07\x02\x06abc"),
        ("protobuf", b"\x08\x96\x01\x22\x02hi"),
        ("other", b"\xff\xfe\xfd\x07"),
    ];
    let file = file_for(bodies.map(|(key, body)| Message::new(body).key(key)));
    for text in [
        "50% of the sample (3): json, likely from Monolog.",
        "apart from the others: syslog (1).",
        "schema_registry: {url:",
        "proto_files:",
        "bytes that were not understood",
    ] {
        assert!(file.contains(text), "{text}: {file}");
    }
}

#[test]
fn a_producers_text_stays_text() {
    let hostile = [
        "${HOME}",
        "$${x}",
        "a\nsinks: {}",
        "\"}] #",
        "\u{1b}[2J\u{202e}\u{85}\u{2028}",
        "~/x",
        "é😀",
    ];
    let (queue, desk) = (Queue::classic(), Desk::new());
    queue.publish(["#", "*", "a", "b", "c", "d", "e", "f"].map(|key| Message::new(JSON).key(key)));
    queue.publish(
        hostile.map(|text| Message::new(SYSLOG).key(text).with(|it| it.with_app_id(text.into()))),
    );
    let file = desk.init(&queue);
    assert!(file.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é')), "{file}");
    assert!(file.contains("${AMQP_URL}") && !file.contains("guest"), "{file}");
    let events = desk.run();
    assert_eq!(events.iter().filter(|event| event["appname"] == "dhcpd").count(), hostile.len());
    assert_eq!(events.iter().filter(|event| event["message"] == "paid").count(), 8);
}

#[test]
fn a_saved_sample_replaces_no_file() {
    let (queue, desk) = (Queue::classic(), Desk::new());
    queue.publish([JSON]);
    desk.init(&queue);
    assert!(desk.init(&queue).contains("samples/json-2.body"));
    let saved =
        |name| fs::read_to_string(desk.0.path().join(Path::new("samples").join(name))).unwrap();
    assert_eq!(["json-1.body", "json-2.body"].map(saved), [JSON; 2]);
}

#[test]
fn with_nothing_to_sample_it_says_what_to_do() {
    let empty = Queue::classic();
    fails(command(["init", "--queue", &empty.name, "--for", "100ms"]), 1, "sample its exchange");
    fails(command(["init", "--queue", &unique_name()]), 3, "no queue");
    fails(command(["init", "logs"]), 2, "--queue");
    let arguments = ["init", "--url", &broker_url(), "--queue", &empty.name];
    Terminal::start(&arguments, 24, 200).wait_for("0 messages");
}
