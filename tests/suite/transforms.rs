//! `remap` and `filter` in a pipeline, and a host's own transform.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use amqp_source::{
    Pipeline,
    decoding::{DecodeError, Events},
    event::{Event, Log},
    sink::{self, Failure},
    transform::{Remap, RemapOptions, Transform},
};
use serde_json::{Value, json};

use crate::losses::picky;
use crate::support::{
    Host, Launch, Message, Process, Protocol, Queue, Stored, Withheld, broker_url,
    for_each_protocol, merged, number, source, wait_for,
};

for_each_protocol!(transforms_filter_and_see_the_metadata);

fn json_source(queue: &Queue, settings: Value) -> Value {
    queue.source(merged(json!({"decoding": {"codec": "json"}}), settings))
}

fn remap(inputs: &[&str], source: &str) -> Value {
    json!({"type": "remap", "inputs": inputs, "source": source})
}

fn compiled(source: &str) -> Remap {
    let options = RemapOptions { source: Some(source.into()), ..RemapOptions::default() };
    Remap::new(&options, "".as_ref()).unwrap()
}

/// Runs the source `in` through `transforms`, of which standard output takes `last`.
fn run(source: Value, transforms: Value) -> Process {
    let sinks = json!({"out": {"type": "stdout", "inputs": ["last"]}});
    Launch::run(json!({"sources": {"in": source}, "transforms": transforms, "sinks": sinks}))
        .start()
}

fn column(events: &[Value], name: &str) -> Value {
    events.iter().map(|event| event[name].clone()).collect()
}

fn wait_for_quarantined(queue: &Queue, count: usize) -> Vec<Vec<u8>> {
    let mut bodies = Vec::new();
    wait_for("the quarantine", || {
        bodies.extend(queue.take_quarantined().into_iter().map(|copy| copy.data));
        bodies.len() >= count
    });
    bodies.sort();
    bodies
}

#[test]
fn a_filter_keeps_the_exact_bytes_of_a_frame_of_which_it_drops_nothing() {
    let queue = Queue::classic();
    queue.publish([b"[{\"m\":\"\xe9\"},{\"level\":\"debug\"}]\n[{\"m\":\"\xe9\"},{}]"]);
    let source = json_source(&queue, json!({"framing": {"method": "newline_delimited"}}));
    let filter =
        json!({"type": "filter", "inputs": ["in"], "condition": r#"%log.severity != "debug""#});
    let events = run(source, json!({"last": filter})).wait_for_events(3);
    let has_copy = events.iter().map(|event| event["raw_base64"].is_string());
    assert_eq!(Vec::from_iter(has_copy), [false, true, true]);
}

fn transforms_filter_and_see_the_metadata(protocol: Protocol) {
    let queue = Queue::classic();
    queue.publish(["/pay", "/healthz", "/cart", "/old", "/end"].iter().zip(0..).map(
        |(path, n)| {
            let body = json!({"n": n, "path": path}).to_string();
            Message::new(body).key("app.info").headers(json!({"tenant": "acme"}))
        },
    ));
    let program = ".tenant = %amqp.headers.tenant\n.from = .routing\nif .n == 3 { abort }";
    let mut process = run(
        protocol.source(&queue, json!({"decoding": {"codec": "json"}})),
        json!({
            "quiet": {"type": "filter", "inputs": ["in"], "condition": r#".path != "/healthz""#},
            "last": remap(&["quiet"], program),
        }),
    );
    process.wait_for_lines(3);
    process.stop();
    let events = process.events();
    assert_eq!(column(&events, "n"), json!([0, 2, 4]));
    assert!(events.iter().all(|event| event["tenant"] == "acme" && event["from"] == "app.info"));
    assert!(process.log().contains("dropped=2") || process.log().contains(r#""dropped":2"#));
    queue.assert_left(0);
    assert!(queue.take_quarantined().is_empty());
}

#[test]
fn what_a_program_removes_reaches_no_sink_and_no_log() {
    let failing: [&[u8]; 4] = [
        br#"{"password":"hunter2","user":"#,
        br#"{"user":"a","password":"hunter2","pin":"hunter2"}"#,
        br#"{"user":"a","password":"hunter2","ruby":"{hunter2 => NaN}"}"#,
        br#"{"user":7,"password":"hunter2"}"#,
    ];
    let queue = Queue::classic();
    queue.publish(
        [&b"{\"user\":\"Ren\xe9\",\"password\":\"hunter2\"}"[..]]
            .into_iter()
            .chain(failing)
            .map(Message::new),
    );
    let program = ".user = upcase!(.user)\ndel(.password)\n.pin = to_int!(.pin)\nif exists(.ruby) { .ruby = parse_ruby_hash!(.ruby) }";
    let mut process = run(json_source(&queue, json!({})), json!({"last": remap(&["in"], program)}));
    assert_eq!(wait_for_quarantined(&queue, 4), failing);
    process.stop();
    assert_eq!(column(&process.events(), "user"), json!(["REN\u{fffd}"]));
    let output = process.lines().concat() + &process.log();
    assert!(
        !output.contains("hunter2")
            && !output.contains("raw_base64")
            && !output.contains("panicked at")
    );
    assert!(output.contains("line 3, column 8: to_int"), "{output}");
    queue.assert_left(0);
}

#[test]
fn a_transform_takes_routes_and_other_transforms_and_the_exact_frame() {
    let queue = Queue::classic();
    queue.publish([
        Message::new(b"{\"n\": 1}\n{\"n\":\"\xe9\"}").key("a"),
        Message::new("{}").key("b"),
    ]);
    let settings =
        json!({"framing": {"method": "newline_delimited"}, "routes": {"a": {"topic_match": "a"}}});
    let mut process = run(
        json_source(&queue, settings),
        json!({
            "last": remap(&["first", "in.unmatched"], ".frame = encode_base64!(%amqp.frame)"),
            "first": remap(&["in.a"], ".first = true"),
        }),
    );
    let events = process.wait_for_events(3);
    process.stop();
    assert_eq!(column(&events, "first"), json!([true, true, null]));
    assert_eq!(column(&events, "frame"), json!(["eyJuIjogMX0=", "eyJuIjoi6SJ9", "e30="]));
}

#[test]
fn with_emit_a_program_gets_undecodable_input_and_frames_that_expire() {
    let queue = Queue::classic();
    queue.publish([Message::new("nope"), Message::new(b"\x1e\x0f12345678\x00\x02half")]);
    let settings = json!({
        "on_undecodable": "emit",
        "framing": {"method": "chunked_gelf", "chunked_gelf": {"timeout_secs": 0.1}},
    });
    let program = ". = {\"failed\": exists(.decode_error), \"bytes\": length!(%amqp.frame)}";
    let mut process = run(json_source(&queue, settings), json!({"last": remap(&["in"], program)}));
    let events = process.wait_for_events(2);
    process.stop();
    assert_eq!(events, [json!({"failed": true, "bytes": 4}), json!({"failed": true, "bytes": 16})]);
    queue.assert_left(0);
}

#[test]
fn a_slow_transform_keeps_the_connection() {
    let queue = Queue::quorum();
    queue.publish([r#"{"n":100000}"#, r#"{"n":1}"#]);
    let program =
        "n = range!(0, .n); for_each(n) -> |_i, _a| { for_each(n) -> |_j, b| { .b = b } }";
    let settings = json!({"connection_string": format!("{}?heartbeat=1", broker_url())});
    let mut process = run(json_source(&queue, settings), json!({"last": remap(&["in"], program)}));
    assert_eq!(wait_for_quarantined(&queue, 1), [br#"{"n":100000}"#]);
    process.wait_for_lines(1);
    process.stop();
    assert_eq!(column(&process.events(), "offset"), json!([2]));
    queue.assert_left(0);
}

#[test]
fn a_refused_event_is_what_the_program_made_of_it() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    queue.publish([Message::new(b"{\"user\":\"\xe9\",\"password\":\"hunter2\"}")]);
    let host = Host::start(
        Pipeline::new()
            .with_source(source(json_source(&queue, json!({}))))
            .with_transform("clean", ["in"], compiled("del(.password)"))
            .with_sink(
                "picky",
                ["clean"],
                sink::from_fn(|_| async { Err(Failure::Refuse("no".into())) }),
            )
            .with_sink("refused", ["in.refused"], stored.sink()),
    );
    stored.wait_for(1);
    host.stop();
    let fields = stored.events()[0].to_object();
    let has = |name| fields.get(name).is_some();
    assert_eq!(
        ["user", "refuse_error", "password", "raw_base64"].map(has),
        [true, true, false, false]
    );
}

#[test]
fn a_message_waits_for_the_sinks_of_its_source_and_of_its_transforms() {
    let (queue, direct, withheld) = (Queue::classic(), Stored::default(), Withheld::default());
    queue.publish_numbered(0..1);
    let host = Host::start(
        Pipeline::new()
            .with_source(source(json_source(&queue, json!({}))))
            .with_transform("twice", ["in"], compiled(". = [., .]"))
            .with_sink("direct", ["in"], direct.sink())
            .with_sink("slow", ["twice"], withheld.clone()),
    );
    direct.wait_for(1);
    let receipts = withheld.take(1);
    assert_eq!(host.snapshot().in_flight, 1);
    receipts.into_iter().for_each(sink::Receipt::confirm);
    host.wait_until(|numbers| numbers.in_flight == 0);
    host.stop();
    queue.assert_left(0);
}

/// By an event's number: 0 is dropped, 1 panics, 2 grows without end, and any other is that many MiB.
struct Unruly;

impl Transform for Unruly {
    fn apply(&self, event: &Event, output: &mut Events) -> Result<(), DecodeError> {
        let mebibyte = Log::from_message("x".repeat(1 << 20));
        let mut add = |count| (0..count).try_for_each(|_| output.push(mebibyte.clone()));
        match number(event) {
            0 => Ok(()),
            1 => panic!("on purpose"),
            2 => add(u64::MAX),
            count => add(count),
        }
    }
}

#[test]
fn a_hosts_transform_is_held_to_the_limits_on_memory() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    queue.publish_numbered(0..5);
    // Each consumer's share is 1 MiB, so the larger outputs must wait for their turn.
    let settings = json!({"consumers": 2, "max_in_flight_bytes": "1 MiB"});
    let host = Host::start(
        Pipeline::new()
            .with_source(source(json_source(&queue, settings)))
            .with_transform("unruly", ["in"], Unruly)
            .with_sink("out", ["unruly"], stored.sink()),
    );
    host.wait_until(|numbers| {
        numbers.messages == 5 && numbers.quarantined == 2 && numbers.in_flight == 0
    });
    let numbers = host.snapshot();
    host.stop();
    assert_eq!((stored.count(), numbers.dropped, numbers.transform_failures), (3 + 4, 1, 2));
    queue.assert_left(0);
}

/// Now and then it is slow, or makes more than a job's share of the memory.
#[derive(Clone, Default)]
struct Uneven {
    running: Arc<AtomicUsize>,
    most_at_once: Arc<AtomicUsize>,
}

impl Transform for Uneven {
    fn apply(&self, event: &Event, output: &mut Events) -> Result<(), DecodeError> {
        self.most_at_once.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        thread::sleep(Duration::from_millis(if number(event) % 500 == 7 { 150 } else { 0 }));
        self.running.fetch_sub(1, SeqCst);
        let mut event = event.clone();
        if number(&event) % 700 == 9 {
            event.as_log_mut().unwrap().insert("padding", "x".repeat(2 << 20));
        }
        output.push_event(event)
    }
}

#[test]
fn transforms_run_side_by_side_and_keep_the_order() {
    let (queue, stored, uneven) = (Queue::classic(), Stored::default(), Uneven::default());
    queue.publish_numbered(0..3000);
    let settings = json!({"prefetch_count": 1000, "max_in_flight_bytes": "2 MiB"});
    let host = Host::start(
        Pipeline::new()
            .with_source(source(json_source(&queue, settings)))
            .with_transform("uneven", ["in"], uneven.clone())
            .with_sink("out", ["uneven"], stored.sink()),
    );
    host.wait_until(|numbers| numbers.messages == 3000 && numbers.in_flight == 0);
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..3000));
    let cores = thread::available_parallelism().unwrap().get();
    assert!((cores.min(2)..=cores).contains(&uneven.most_at_once.load(SeqCst)));
}

#[test]
fn a_large_bad_message_does_not_keep_the_turn_from_the_large_ones_behind_it() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    let body = |n, bytes| json!({"n": n, "padding": "x".repeat(bytes)}).to_string();
    queue.publish((0..9).map(|n| body(n, [10, 2_500_000, 1_200_000][n.min(2)])));
    let sink = picky(&stored, Failure::Retry, |event| number(event) == 1);
    let host = Host::start(
        Pipeline::new()
            .with_source(source(json_source(&queue, json!({"max_in_flight_bytes": "4 MiB"}))))
            .with_transform("uneven", ["in"], Uneven::default())
            .with_sink("out", ["uneven"], sink),
    );
    wait_for("the good messages", || stored.count() == 8);
    host.stop();
}

#[test]
fn a_program_can_write_to_the_log() {
    let queue = Queue::classic();
    queue.publish_numbered(0..1);
    let transforms =
        json!({"last": remap(&["in"], r#"log("hello from a program", level: "warn")"#)});
    run(json_source(&queue, json!({})), transforms).wait_for_log("hello from a program");
}
