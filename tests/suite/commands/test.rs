//! `test`, and `decode --sink`.

use serde_json::{Value, json};

use super::fails;
use crate::support::{Launch, Queue, merged};

/// Its broker and its store are named by variables that are not set.
fn pipeline(tests: Value) -> Value {
    let formats = json!([
        {"topic_match": "sys.#", "decoding": {"codec": "syslog"}},
        {"content_type": "text/x-influx", "header": {"v": "2"}, "decoding": {"codec": "influxdb"}},
    ]);
    json!({
        "sources": {"in": {
            "connection_string": "${UNSET_URL}", "tls": {"ca_file": "missing.pem"},
            "formats": formats, "decoding": {"codec": "json"}, "routes": {"audit": {"topic_match": "audit.#"}},
        }},
        "transforms": {
            "wanted": {"type": "filter", "inputs": ["in"], "condition": "%log.severity != \"debug\""},
            "clean": {"type": "remap", "inputs": ["wanted"], "source": "del(.password)\nif exists(.n) { .n = to_int!(.n) }"},
        },
        "sinks": {
            "store": {"type": "elasticsearch", "inputs": ["clean"], "endpoints": ["${UNSET_STORE}"]},
            "audit": {"type": "file", "inputs": ["in.audit"], "path": "audit.jsonl"},
        },
        "tests": tests,
    })
}

fn test(inputs: Value, checks: Value) -> Launch {
    let test = merged(json!({"name": "it works", "inputs": inputs}), checks);
    Launch::with_pipeline("test", pipeline(json!([test])))
}

fn expecting(output: &str, condition: &str) -> Value {
    json!({"outputs": [{"extract_from": output, "conditions": [{"type": "vrl", "source": condition}]}]})
}

/// The exit status, and the report.
fn outcome(launch: Launch) -> (i32, String) {
    let mut process = launch.start();
    (process.wait().code().unwrap(), process.lines().join("\n") + &process.log())
}

#[track_caller]
fn passes(launch: Launch) {
    assert_eq!(outcome(launch), (0, "passed  it works".into()));
}

#[test]
fn a_message_goes_through_the_formats_routes_and_transforms() {
    let message = |more| json!([merged(json!({"insert_at": "in"}), more)]);
    let login =
        message(json!({"value": r#"{"user":"kim","password":"x"}"#, "routing_key": "audit.login"}));
    passes(test(
        login.clone(),
        expecting("clean", r#"!exists(.password) && .routing == "audit.login""#),
    ));
    passes(test(login.clone(), expecting("in.audit", r#"assert_eq!(.password, "x")"#)));
    passes(test(login.clone(), expecting("store", "!exists(.password)")));
    assert_eq!(outcome(test(login.clone(), expecting("audit", "!exists(.password)"))).0, 1);
    passes(test(
        message(json!({"value": "{}", "exchange": "e"})),
        expecting("in", r#".exchange == "e""#),
    ));
    passes(test(login, json!({"no_outputs_from": ["in.unmatched", "in.metrics"]})));
    passes(test(
        message(json!({"value": r#"{"level":"debug"}"#})),
        json!({"no_outputs_from": ["clean"]}),
    ));

    let file = message(json!({"type": "raw", "file": "a.log", "routing_key": "sys.a"}));
    let syslog = test(file, expecting("clean", r#".appname == "dhcpd""#));
    passes(syslog.file("a.log", "<28>Mar  4 10:11:12 gw-1 dhcpd[8]: no leases"));
    let points = message(
        json!({"value": "cpu a=1,b=2", "content_type": "text/x-influx", "headers": {"v": 2}}),
    );
    let two = json!({"extract_from": ["clean"], "expected_event_count": 2, "conditions": [".name == \"cpu_b\""]});
    passes(test(points, json!({"outputs": [two]})));
}

#[test]
fn vectors_inputs_enter_at_a_transform() {
    let metric =
        json!({"name": "hits", "kind": "incremental", "tags": {"a": "b"}, "counter": {"value": 1}});
    for (input, condition) in [
        (
            json!({"value": "plain"}),
            r#".message == "plain" && is_timestamp(.timestamp) && !exists(.routing)"#,
        ),
        (
            json!({"type": "log", "log_fields": {"a.b": 1, "a.c": [true], "n": "7", "password": "x"}}),
            r#".a == {"b": 1, "c": [true]} && .n == 7 && !exists(.password)"#,
        ),
        (json!({"type": "vrl", "source": ". = {\"n\": \"8\"}\n%own = 1"}), ".n == 8 && %own == 1"),
        (json!({"type": "metric", "metric": metric}), r#".name == "hits" && .tags.a == "b""#),
    ] {
        passes(test(
            json!([merged(json!({"insert_at": "wanted"}), input)]),
            expecting("clean", condition),
        ));
    }
    let debug = json!({"insert_at": "clean", "type": "log", "log_fields": {"level": "debug"}});
    let checks = json!({"input": debug, "outputs": [{"extract_from": "clean"}], "no_outputs_from": ["wanted", "in"]});
    passes(test(json!([]), checks));
}

#[test]
fn a_failure_shows_the_condition_and_the_event() {
    let input = |value: &str| json!([{"insert_at": "in", "value": value}]);
    let cases: [(_, _, &[_]); _] = [
        (
            r#"{"user":"kim\u009b"}"#,
            expecting("clean", r#".user == "lee""#),
            &[r#"  .user == "lee""#, r#"event: {"user":"kim\u009b","#],
        ),
        (
            "{}",
            expecting("clean", "true\nassert_eq!(.n, 1)"),
            &["line 2, column 1: assert_eq: the assertion is false"],
        ),
        (
            "{}",
            json!({"no_outputs_from": ["clean"]}),
            &["from `clean`: the number of events is 1, not 0"],
        ),
        (
            r#"{"n":"x"}"#,
            expecting("clean", "true"),
            &["no event came out", "note: transform `clean`: "],
        ),
        ("{", expecting("clean", "true"), &["no event came out", "note: undecodable input: "]),
    ];
    for (value, checks, texts) in cases {
        let (status, report) = outcome(test(input(value), checks));
        let texts = texts.iter().chain(&["FAILED  it works", "1 of 1 tests failed"]);
        assert!(status == 1 && texts.into_iter().all(|text| report.contains(text)), "{report}");
    }
}

#[test]
fn a_test_that_could_check_nothing_is_refused() {
    let (good, any) = (json!({"insert_at": "in", "value": "{}"}), || expecting("clean", "true"));
    let with = |more| json!([merged(good.clone(), more)]);
    for (inputs, checks, saying) in [
        (json!([]), any(), "tests.0.inputs: there are none"),
        (json!([good]), json!({}), "tests.0.outputs: there are none"),
        (json!([good]), json!({"no_outputs_from": ["claen"]}), "did you mean `clean`?"),
        (json!([good]), json!({"no_outputs_from": ["in.refused"]}), "unknown output or sink"),
        (
            json!([{"insert_at": "clean", "type": "vrl", "source": "abort"}]),
            any(),
            "it makes no event",
        ),
        (json!([good]), expecting("clean", "1 +"), "tests.0.outputs.0.conditions.0: line 1"),
        (with(json!({"insert_at": "store"})), any(), "unknown source or transform `store`"),
        (with(json!({"type": "log"})), any(), "a source takes a message"),
        (
            with(json!({"insert_at": "clean", "routing_key": "a"})),
            any(),
            "routing_key: this key is for an input at a source",
        ),
        (json!([{"insert_at": "in", "file": "gone"}]), any(), "cannot read"),
        (
            json!([{"insert_at": "clean", "type": "metric", "metric": {}}]),
            any(),
            "tests.0.inputs.0.metric: ",
        ),
    ] {
        fails(test(inputs, checks), 2, saying);
    }
    fails(Launch::with_pipeline("test", pipeline(json!([]))), 2, "tests: there are none");
}

#[test]
fn a_run_needs_nothing_that_only_the_tests_do() {
    let tests =
        json!({"tests": [{"name": "${UNSET}", "inputs": [{"insert_at": "in", "file": "gone"}]}]});
    let file =
        merged(crate::support::pipeline(json!({"connection_string": "amqp://localhost"})), tests);
    assert_eq!(outcome(Launch::with_pipeline("validate", file)).0, 0);
}

#[test]
fn decode_prints_what_a_sink_would_get() {
    let decode = |flags: &str| {
        let launch = Launch::with_pipeline("decode", pipeline(json!([])));
        let launch =
            launch.file("a", r#"[{"password":"hush"},{"level":"debug"}]"#).file("b", "{hush");
        outcome(launch.args(flags.split(' ')))
    };
    let (status, output) = decode("--sink store a");
    assert!(
        status == 0 && output.starts_with(r#"{"routing":"","#) && output.lines().count() == 1,
        "{output}"
    );
    assert_eq!(decode("--sink audit a"), (0, String::new()));
    assert!(decode("--sink audit --routing-key audit.a a").1.contains("hush"));
    assert!(decode("a").1.contains("have passed no transform"));
    let (status, output) = decode("--sink store --strict b");
    assert!(
        status == 1 && output.contains("undecodable input") && !output.contains("hush"),
        "{output}"
    );
    assert!(decode("--sink stor a").1.contains("did you mean `store`?"));
}

#[test]
fn decode_and_run_give_a_sink_the_same_events() {
    let (queue, body) =
        (Queue::classic(), r#"[{"password":"x","n":"1"},{"level":"debug"},{"n":"x"},{"n":2}]"#);
    queue.publish([body]);
    let mut file = pipeline(json!([]));
    file["sources"]["in"] = queue.source(json!({}));
    file["sinks"] = json!({"out": {"type": "stdout", "inputs": ["clean"]}});
    let run = Launch::run(file.clone()).args(["--exit-when-idle", "300ms"]);
    let decode = Launch::with_pipeline("decode", file).file("a", body).args(["--sink", "out", "a"]);
    for mut process in [run.start(), decode.start()] {
        assert!(process.wait().success());
        assert_eq!(process.numbers(), [1, 2]);
    }
}
