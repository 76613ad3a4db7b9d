//! The sinks for stores, against a stand-in. `tests/stores.py` tests them against the real ones.

mod elasticsearch;
mod http;
mod prometheus;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::support::{Launch, Queue, block_on, merged, runtime};

struct StandIn {
    url: String,
    requests: Arc<Mutex<Vec<Request<Bytes>>>>,
    task: JoinHandle<()>,
}

impl StandIn {
    /// `answer` gives the status and the body for a request's body.
    fn start(answer: impl FnMut(&[u8]) -> (u16, String) + Send + 'static) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let shared = (requests.clone(), Arc::new(Mutex::new(answer)));
        let service = service_fn(move |request: Request<Incoming>| {
            let ((head, body), (seen, answer)) = (request.into_parts(), shared.clone());
            async move {
                let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
                let (status, body) = answer.lock().unwrap()(request.body());
                seen.lock().unwrap().push(request);
                Ok::<_, Infallible>(
                    Response::builder().status(status).body(Full::new(Bytes::from(body))).unwrap(),
                )
            }
        });
        let task = runtime().spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        });
        Self { url, requests, task }
    }

    fn accepting() -> Self {
        Self::start(|_| (200, r#"{"errors":false}"#.into()))
    }

    fn take_requests(&self) -> Vec<Request<Bytes>> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn pipeline(source: Value, sink: Value) -> Value {
    json!({"sources": {"in": source}, "sinks": {"out": merged(sink, json!({"inputs": ["in"]}))}})
}

/// Runs until the queue has been idle, and returns the log.
fn drain(queue: &Queue, settings: Value, sink: Value) -> String {
    let launch = Launch::run(pipeline(queue.source(settings), sink));
    let mut process = launch.args(["--exit-when-idle", "500ms"]).start();
    assert!(process.wait().success(), "{}", process.log());
    process.log()
}

/// What `validate --connect` prints, or its error.
fn validate(sink: Value) -> Result<String, String> {
    let queue = Queue::classic();
    let mut process = Launch::with_pipeline("validate", pipeline(queue.source(json!({})), sink))
        .args(["--connect"])
        .start();
    if process.wait().success() { Ok(process.lines().join("\n")) } else { Err(process.log()) }
}

#[test]
fn each_sink_is_tried_by_validate_with_vectors_keys_and_shows_no_secret() {
    let (good, bad) = (StandIn::accepting(), StandIn::start(|_| (401, "hunter22 is wrong".into())));
    let sinks = |url: &str| {
        [
            json!({"type": "elasticsearch", "endpoints": [url], "api_version": "v8", "distribution": {"retry_max_duration_secs": 1}}),
            json!({"type": "prometheus_remote_write", "endpoint": url, "buckets": [1], "compression": "snappy"}),
            json!({"type": "http", "uri": url, "framing": {"method": "character_delimited", "character_delimited": {"delimiter": ","}}}),
        ]
        .map(|sink| {
            let auth = json!({"strategy": "basic", "user": "kim", "password": "hunter22"});
            let request = json!({"retry_attempts": 3, "concurrency": "adaptive"});
            merged(sink, json!({"auth": auth, "batch": {"timeout_secs": 0.1}, "request": request}))
        })
    };
    for (works, fails) in sinks(&good.url).into_iter().zip(sinks(&bad.url)) {
        assert!(validate(works).unwrap().contains("sink `out`"));
        assert_eq!(good.take_requests()[0].headers()["authorization"], "Basic a2ltOmh1bnRlcjIy");
        let error = validate(fails).unwrap_err();
        assert!(error.contains("401") && !error.contains("hunter22"), "{error}");
    }
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    let url = "http://localhost:9";
    for (sink, key) in [
        (json!({"type": "elasticsearch"}), "endpoints: this key is missing"),
        (
            json!({"type": "elasticsearch", "endpoints": [url], "bulk": {"index": "Logs"}}),
            "bulk.index: expected a name",
        ),
        (
            json!({"type": "elasticsearch", "endpoints": [url], "bulk": {"index": "{{ app }}"}}),
            "bulk.index: Vector's templates",
        ),
        (json!({"type": "http", "uri": "http://localhost:9/{{ app }}"}), "uri: Vector's templates"),
        (
            json!({"type": "http", "uri": url, "request": {"headers": {"a": "{{ app }}"}}}),
            "request.headers: Vector's templates",
        ),
        (
            json!({"type": "http", "uri": url, "request": {"concurrency": 0}}),
            "request.concurrency: expected 1",
        ),
        (
            json!({"type": "prometheus_remote_write", "endpoint": url, "auth": {"strategy": "bearer"}}),
            "auth: give",
        ),
    ] {
        let error = validate(sink).unwrap_err();
        assert!(error.contains(key), "{error}");
    }
}
