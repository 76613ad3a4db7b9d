//! Credentials from a host's function.

use std::{
    future::{pending, ready},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use amqp_source::Credentials;
use serde_json::json;
use url::Url;

use crate::support::{Host, Protocol, Proxy, Queue, Stored, for_each_protocol, runtime, wait_for};

for_each_protocol!(
    credentials_are_asked_for_at_each_connection,
    wrong_credentials_are_tried_again_and_are_not_shown,
);

fn credentials_are_asked_for_at_each_connection(protocol: Protocol) {
    let (queue, proxy, stored) = (Queue::classic(), Proxy::start(), Stored::default());
    let mut url = Url::parse(&proxy.url()).unwrap();
    url.set_username("").and(url.set_password(None)).unwrap();
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let source = protocol.build(&queue, json!({"connection_string": url.as_str()}));
    let source = source.with_credentials(move || {
        let call = counter.fetch_add(1, Relaxed);
        async move {
            tokio::task::yield_now().await;
            match call {
                0 => Err("the vault is sealed".into()),
                _ => Ok(Credentials::new("guest", "guest")),
            }
        }
    });
    let host = Host::run(source, stored.sink());
    host.wait_until_ready();
    let calls_before = calls.load(Relaxed);
    proxy.cut();
    host.wait_until(|now| now.reconnects > 0 && now.is_ready);
    queue.publish_numbered(0..3);
    stored.wait_for(3);
    host.stop();
    assert!(calls_before >= 2 && calls.load(Relaxed) > calls_before);
}

fn wrong_credentials_are_tried_again_and_are_not_shown(protocol: Protocol) {
    let (queue, password) = (Queue::classic(), Arc::new(Mutex::new("canary")));
    let current = password.clone();
    let source = (protocol.build(&queue, json!({})))
        .with_credentials(move || ready(Ok(Credentials::new("guest", *current.lock().unwrap()))));
    let monitor = source.monitor();
    let run = runtime().spawn(source.run(Stored::default().sink(), pending::<()>()));
    let last_error = || monitor.status().sources.pop()?.last_error;
    wait_for("the refusal", || last_error().is_some());
    assert!(!format!("{:?}", last_error()).contains("canary"));
    *password.lock().unwrap() = "guest";
    wait_for("the login", || monitor.snapshot().is_ready);
    run.abort();
}
