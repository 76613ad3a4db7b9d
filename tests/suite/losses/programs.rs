//! Input on which a VRL program would be too slow, or would take too much memory.

use serde_json::json;

use crate::support::{Process, Queue, broker_url, wait_for};

/// Runs `costly` and then `plain`. The first must go to the quarantine, and cost no connection.
fn check(program: &str, costly: &str, plain: &str, cause: &str) {
    let queue = Queue::quorum();
    queue.publish([costly, plain]);
    let mut process = Process::run(queue.source(json!({
        "connection_string": format!("{}?heartbeat=1", broker_url()),
        "decoding": {"codec": "vrl", "vrl": {"source": program}},
    })));
    process.wait_for_log(cause);
    process.wait_for_lines(1);
    let mut quarantined = Vec::new();
    wait_for("the copy", || {
        quarantined.extend(queue.take_quarantined().into_iter().map(|copy| copy.data));
        !quarantined.is_empty()
    });
    process.stop();
    assert!(quarantined == [costly.as_bytes()]);
    let events = process.events();
    assert_eq!((events.len(), &events[0]["a"], &events[0]["offset"]), (1, &json!("b"), &json!(2)));
    queue.assert_left(0);
}

#[test]
fn a_megabyte_of_words_is_quarantined() {
    check(". = parse_key_value!(.message)", &"word ".repeat(200_000), "a=b", "too long");
}

#[test]
fn yaml_aliases_that_expand_are_quarantined() {
    let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(50_000), "*a,".repeat(15_000));
    check(". = parse_yaml!(.message)", &aliases, "a: b", "256 MiB");
}

#[test]
fn a_program_that_runs_to_its_deadline_keeps_the_connection() {
    let program = r#"n = range!(0, to_int!(.message))
        for_each(n) -> |_i, _a| { for_each(n) -> |_j, _b| { .a = "b" } }"#;
    check(program, "100000", "1", "ran past its limit");
}
