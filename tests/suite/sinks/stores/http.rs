use std::io::read_to_string;

use super::*;

fn bodies(settings: Value) -> Vec<(String, String)> {
    let (queue, store) = (Queue::classic(), StandIn::accepting());
    queue.publish([r#"[{"message":"a"},{"message":"b"},{"message":"c"}]"#]);
    let bare = json!({"routing_key_field": "", "exchange_key": "", "offset_key": ""});
    drain(
        &queue,
        bare,
        merged(
            json!({"type": "http", "uri": store.url, "request": {"concurrency": "none"}}),
            settings,
        ),
    );
    let metadata = regex::Regex::new(r#","source_type":"amqp","timestamp":"[^"]+""#).unwrap();
    let read = |request: Request<Bytes>| {
        let body = match request.headers().get("content-encoding") {
            Some(_) => read_to_string(flate2::read::GzDecoder::new(&request.body()[..])),
            None => read_to_string(&request.body()[..]),
        };
        let head =
            format!("{} {}", request.method(), request.headers()["content-type"].to_str().unwrap());
        (head, metadata.replace_all(&body.unwrap(), "").replace(r#""message":"#, ""))
    };
    store.take_requests().into_iter().map(read).collect()
}

#[test]
fn events_are_an_array_or_lines_or_alone() {
    let own_type = json!({"concurrency": 1, "headers": {"Content-Type": "x/y"}});
    for (settings, head, expected) in [
        (json!({}), "POST application/json", &[r#"[{"a"},{"b"},{"c"}]"#][..]),
        (
            json!({"batch": {"max_events": 2}, "payload_prefix": "<", "payload_suffix": ">"}),
            "POST application/json",
            &[r#"<[{"a"},{"b"}]>"#, r#"<[{"c"}]>"#],
        ),
        (
            json!({"framing": {"method": "newline_delimited"}, "compression": "gzip"}),
            "POST application/x-ndjson",
            &["{\"a\"}\n{\"b\"}\n{\"c\"}\n"],
        ),
        (
            json!({"encoding": {"codec": "text"}, "method": "put", "batch": {"max_bytes": 4}}),
            "PUT text/plain",
            &["a\nb\n", "c\n"],
        ),
        (
            json!({"framing": {"method": "bytes"}, "request": own_type}),
            "POST x/y",
            &[r#"{"a"}"#, r#"{"b"}"#, r#"{"c"}"#],
        ),
    ] {
        assert_eq!(
            bodies(settings),
            Vec::from_iter(expected.iter().map(|body| (head.into(), (*body).into())))
        );
    }
}

#[test]
fn a_refused_event_costs_only_its_message() {
    let is_bad = |body: &[u8]| String::from_utf8_lossy(body).contains(r#""n":7,"#);
    let (queue, store) = (
        Queue::quorum(),
        StandIn::start(move |body| (if is_bad(body) { 422 } else { 204 }, String::new())),
    );
    queue.publish_numbered(0..50);
    drain(&queue, json!({}), json!({"type": "http", "uri": store.url}));
    let stored = store.take_requests().into_iter().filter(|request| !is_bad(request.body()));
    let count: usize =
        stored.map(|it| serde_json::from_slice::<Vec<Value>>(it.body()).unwrap().len()).sum();
    assert_eq!((count, queue.take_quarantined().len()), (49, 1));
}
