use std::collections::HashSet;

use super::*;
use crate::support::Protocol;

/// Each action with its document.
fn documents(body: &[u8]) -> Vec<(Value, Value)> {
    let lines = str::from_utf8(body).unwrap().lines().filter(|line| !line.is_empty());
    let lines = Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
    lines.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

fn sent(store: &StandIn) -> Vec<(Value, Value)> {
    store.take_requests().iter().flat_map(|request| documents(request.body())).collect()
}

/// `answer` gives the status and the type of error for a document.
fn answering(mut answer: impl FnMut(&Value) -> (u16, &'static str) + Send + 'static) -> StandIn {
    StandIn::start(move |body| {
        let item = |(status, kind)| json!({"index": {"_index": "i", "status": status, "error": {"type": kind}}});
        let items =
            Vec::from_iter(documents(body).iter().map(|(_, document)| item(answer(document))));
        (200, json!({"errors": !items.is_empty(), "items": items}).to_string())
    })
}

fn sink(store: &StandIn, settings: Value) -> Value {
    merged(json!({"type": "elasticsearch", "endpoints": [store.url]}), settings)
}

#[test]
fn a_document_has_a_time_which_also_picks_its_index() {
    let (queue, store) = (Queue::classic(), StandIn::accepting());
    queue.publish([r#"[{"ts":1741083072,"_id":7,"a":{"@timestamp":1}}, {"@timestamp":"2024-12-31T23:30:00-01:00"}]"#]);
    let settings = json!({"bulk": {"index": "logs-%Y.%m"}, "id_key": "_id", "pipeline": "geo", "auth": {"strategy": "api_key", "token": "k"}});
    drain(&queue, json!({}), sink(&store, settings));
    let [request] = store.take_requests().try_into().unwrap();
    assert!(
        request.uri().path() == "/_bulk"
            && request.uri().query().unwrap().ends_with("pipeline=geo")
    );
    assert_eq!(request.headers()["authorization"], "ApiKey k");
    let found = documents(request.body())
        .into_iter()
        .map(|(action, it)| json!([action, it["@timestamp"], it["_id"]]));
    let expected = json!([
        [{"index": {"_index": "logs-2025.03", "_id": "7"}}, "2025-03-04T10:11:12Z", null],
        [{"index": {"_index": "logs-2025.01"}}, "2024-12-31T23:30:00-01:00", null],
    ]);
    assert_eq!(Value::from_iter(found), expected);
}

#[test]
fn times_and_values_are_written_so_that_the_store_maps_them_rightly() {
    let (queue, store) = (Queue::classic(), StandIn::accepting());
    queue.publish([r#"{"@timestamp":1741083072}"#]);
    drain(&queue, json!({}), sink(&store, json!({})));
    let (_, log) = &sent(&store)[0];
    assert_eq!(
        json!([log["@timestamp"], log["_@timestamp"]]),
        json!(["2025-03-04T10:11:12Z", 1741083072])
    );
    queue.publish(["mem total=8i"]);
    drain(&queue, json!({"decoding": {"codec": "influxdb"}}), sink(&store, json!({})));
    assert!(sent(&store)[0].1["value"].is_f64());
}

#[test]
fn only_the_items_that_got_429_are_sent_again() {
    let (mut was_busy, stored) = (HashSet::new(), Arc::new(Mutex::new(Vec::new())));
    let (queue, seen) = (Queue::quorum(), stored.clone());
    let store = answering(move |document| match document["n"].as_u64().unwrap() {
        7 => (400, "illegal_argument_exception"),
        8 => (409, "version_conflict_engine_exception"),
        n if n % 3 == 0 && was_busy.insert(n) => (429, "rejected_execution_exception"),
        n => {
            seen.lock().unwrap().push(n);
            (201, "")
        }
    });
    queue.publish([Value::from_iter((0..20).map(|n| json!({"n": n}))).to_string()]);
    queue.publish_numbered(20..100);
    drain(&queue, json!({}), sink(&store, json!({})));
    stored.lock().unwrap().sort_unstable();
    assert_eq!(*stored.lock().unwrap(), Vec::from_iter((0..7).chain(9..100)));
    assert_eq!(queue.take_quarantined().len(), 1);
}

#[test]
fn a_closed_index_drains_nothing() {
    let (queue, store) = (Queue::classic(), answering(|_| (400, "index_closed_exception")));
    queue.publish_numbered(0..10);
    let mut process =
        Launch::run(pipeline(queue.source(json!({})), sink(&store, json!({})))).start();
    crate::support::wait_for("several tries", || store.requests.lock().unwrap().len() > 20);
    process.kill();
    queue.assert_left(10);
}

#[test]
fn a_node_that_is_down_gives_way_to_the_next() {
    let (queue, store, gone) =
        (Queue::classic(), StandIn::accepting(), StandIn::accepting().url.clone());
    queue.publish_numbered(0..3);
    drain(
        &queue,
        json!({}),
        sink(&store, json!({"endpoints": [gone, store.url], "mode": "data_stream"})),
    );
    let actions = Vec::from_iter(sent(&store).into_iter().map(|(action, _)| action));
    assert_eq!(actions, vec![json!({"create": {"_index": "logs-generic-default"}}); 3]);
}

#[cfg(feature = "amqp10")]
#[test]
fn an_event_of_a_stream_has_one_id_over_every_protocol_and_shares_it_with_none() {
    let (stream, store) = (Queue::stream(), StandIn::accepting());
    let ids = |protocol: Protocol| {
        drain(&stream, protocol.source(&stream, json!({})), sink(&store, json!({})));
        HashSet::<String>::from_iter(
            sent(&store).iter().map(|(action, _)| action["index"]["_id"].to_string()),
        )
    };
    stream.publish(["[{},{}]", "[{},{}]"]);
    let first = ids(Protocol::AMQP_091);
    assert_eq!(first.len(), 4);
    assert_eq!(ids(Protocol::AMQP_10), first);
    stream.delete();
    stream.declare();
    stream.publish([r#"{"other":1}"#]);
    let later = ids(Protocol::AMQP_091);
    assert!(later.len() == 1 && later.is_disjoint(&first));
}
