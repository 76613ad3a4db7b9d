//! A small compressed body whose parsed form would take gigabytes.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::support::Message;

#[test]
fn no_route_encoding_or_sink_builds_its_tree() {
    let mut body = GzEncoder::new(Vec::new(), Compression::fast());
    let text = format!(r#"{{"a":[{}0],"message":"dense"}}"#, "[0],".repeat(4_000_000));
    body.write_all(text.as_bytes()).unwrap();
    let dense = Message::new(body.finish().unwrap()).content_encoding("gzip");
    let (queue, receiver) = (Queue::classic(), Receiver::start(|_, _| accept()));
    queue.publish([dense, Message::new(r#"{"message":"plain"}"#)]);

    let routes = json!({"dense": {"field": "message", "regex": "dense"}});
    let mut process = Launch::run(json!({
        "sources": {"in": queue.source(json!({"decoding": {"codec": "json"}, "routes": routes}))},
        "sinks": {
            "otlp": {"type": "otlp", "inputs": ["in"], "endpoint": receiver.url()},
            "text": {"type": "stdout", "inputs": ["in.dense"], "encoding": {"codec": "text"}},
        },
    }))
    .start();
    assert!(sorted(receiver.wait_for_logs(2)) == ["plain", &text]);
    process.wait_for_lines(1);
    let peak = process.peak_mib();
    process.stop();
    assert_eq!(process.lines(), ["dense"]);
    assert!(peak < 256, "{peak} MiB");
    queue.assert_left(0);
}
