use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::sleep,
    time::Duration,
};

use amqp_source::Pipeline;
use serde_json::json;

use super::{Server, order, orders, settings};
use crate::support::{
    Host, Launch, Process, Proxy, Queue, Stored, merged, pipeline, source, tls_file, wait_for,
};

/// A registry that answers 503 until the flag is set.
fn late_registry() -> (Server, Arc<AtomicBool>) {
    let is_up = Arc::new(AtomicBool::new(false));
    let flag = is_up.clone();
    (
        Server::start(move |path| if flag.load(Relaxed) { orders(path) } else { (503, json!({})) }),
        is_up,
    )
}

#[test]
fn messages_wait_in_order_on_one_connection_until_the_registry_is_back() {
    let (queue, proxy, (server, is_up)) = (Queue::classic(), Proxy::start(), late_registry());
    queue.publish([1, 2, 9, 1, 2].map(order));
    let url = json!({"connection_string": proxy.url() + "?heartbeat=1"});
    let mut process = Process::run(queue.source(merged(settings("avro", &server.url), url)));
    process.wait_for_log("503");
    let connections = proxy.attempts();
    // The broker closes a connection that misses two heartbeats.
    sleep(Duration::from_secs(4));
    assert_eq!(process.line_count(), 0);

    is_up.store(true, Relaxed);
    let events = process.wait_for_events(5);
    let got: Vec<_> = events.iter().map(|it| json!([it["quantity"], it["cents"]])).collect();
    assert_eq!(json!(got), json!([[2, 50], [2, 50], [null, null], [2, 50], [2, 50]]));
    assert_eq!(proxy.attempts(), connections);
    let mut paths = server.paths();
    paths.dedup();
    assert_eq!(paths, ["/schemas/ids/1", "/schemas/ids/2", "/schemas/ids/9"]);
    process.stop();
    queue.assert_left(0);
}

#[test]
fn a_wrong_login_or_url_drains_nothing_and_shows_no_secret() {
    let answers = [
        (401, json!({"error_code": 40101, "message": "bad password canary"}), "check the login"),
        (403, json!({"error_code": 40301}), "check the login"),
        (404, json!({"error_code": 404}), "the base of the registry's API"),
        (200, json!("<html>"), "not with a schema"),
        (302, json!({}), "redirects are not followed"),
    ];
    let queue = Queue::classic();
    queue.publish([order(1), order(9)]);
    for (status, body, remedy) in answers {
        let server = Server::start(move |_| (status, body.clone()));
        let url = server.url.replace("//", "//user:canary@") + "/canary?token=canary";
        let mut process = Process::run(queue.source(settings("avro", &url)));
        process.wait_for_log(remedy);
        wait_for("another try", || server.paths().len() > 2);
        process.stop();
        assert_eq!(process.line_count(), 0);
        assert!(!process.log().contains("canary"), "{}", process.log());
        queue.assert_left(2);
    }
}

#[test]
fn a_registry_is_asked_over_tls_only_if_its_certificate_is_right() {
    let server = Server::with_tls(orders);
    let decode = |server_name: &str| {
        let mut source =
            merged(settings("avro", &server.url), json!({"connection_string": "amqp://localhost"}));
        source["decoding"]["schema_registry"]["tls"] =
            json!({"ca_file": tls_file("ca.pem"), "server_name": server_name});
        let launch = Launch::with_pipeline("decode", pipeline(source)).env("NO_PROXY", "*");
        launch.file("a", order(2)).args(["a"]).start()
    };
    let mut process = decode("other.test");
    process.wait_for_log("invalid peer certificate");
    process.kill();
    assert!(server.paths().is_empty());
    assert_eq!(decode("broker.test").wait_for_events(1)[0]["cents"], 50);
}

#[test]
fn decode_waits_for_the_registry() {
    let (server, is_up) = late_registry();
    let source =
        merged(settings("avro", &server.url), json!({"connection_string": "amqp://localhost"}));
    let launch = Launch::with_pipeline("decode", pipeline(source));
    let mut process = launch.file("a", order(2)).args(["a"]).start();
    process.wait_for_log("messages wait for the schema registry");
    is_up.store(true, Relaxed);
    assert!(process.wait().success());
    assert_eq!(process.events()[0]["cents"], 50);
}

#[test]
fn an_id_that_fails_while_others_are_served_goes_to_the_quarantine() {
    let server =
        Server::start(|path| if path.ends_with("/7") { (500, json!({})) } else { orders(path) });
    let (queue, stored) = (Queue::quorum(), Stored::default());
    queue.publish([7, 1, 7, 2].map(order));
    let host = Host::run(source(queue.source(settings("avro", &server.url))), stored.sink());
    host.wait_until(|now| now.quarantined == 2);
    stored.wait_for(2);
    host.stop();
    assert!(stored.events().iter().all(|event| event.decode_error().is_none()));
    assert_eq!(
        Vec::from_iter(queue.take_quarantined().into_iter().map(|it| it.data)),
        [7, 7].map(order)
    );
}

#[test]
fn the_status_shows_the_wait_and_its_cause() {
    let (queue, stored, (server, is_up)) = (Queue::classic(), Stored::default(), late_registry());
    queue.publish([order(1)]);
    let waiting = Pipeline::new().with_source(source(queue.source(settings("avro", &server.url))));
    let waiting = waiting.with_sink("out", ["in"], stored.sink());
    let (monitor, host) = (waiting.monitor(), Host::start(waiting));
    let status = || json!(monitor.status().sources.first());
    wait_for("the pause", || status()["state"] == "paused");
    assert!(status()["last_error"].to_string().contains("503"), "{}", status());
    is_up.store(true, Relaxed);
    wait_for("the end of the pause", || status()["state"] == "consuming");
    host.stop();
}

#[test]
fn validate_tries_the_registry() {
    let (queue, (server, is_up)) = (Queue::classic(), late_registry());
    let validate = || {
        let pipeline = pipeline(queue.source(settings("avro", &server.url)));
        Launch::with_pipeline("validate", pipeline).args(["--connect"]).start()
    };
    assert!(validate().failure().contains("503"));
    is_up.store(true, Relaxed);
    assert!(validate().wait().success());
}

#[test]
fn a_registry_that_serves_no_schema_condemns_no_message() {
    let unknown = json!({"error_code": 40403});
    let server =
        Server::start(move |path| (if path.ends_with("/1") { 500 } else { 404 }, unknown.clone()));
    let queue = Queue::classic();
    queue.publish([order(1)]);
    let host =
        Host::run(source(queue.source(settings("avro", &server.url))), Stored::default().sink());
    sleep(Duration::from_secs(28));
    host.stop();
    queue.assert_left(1);
}
