//! A host's own exporter behind the adapter that fills requests.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use amqp_source::{
    async_trait,
    sink::{Concurrent, ExportRequest, Exporter, Failure, Sink},
};
use serde_json::json;

use crate::support::{Host, Queue, number, source, wait_for};

/// Answers each request after a while, with what the closure makes of it.
struct Distant<F>(F);

#[async_trait]
impl<F: Fn(&mut ExportRequest) -> Result<(), Failure> + Send + Sync + 'static> Exporter
    for Distant<F>
{
    async fn export(&self, request: &mut ExportRequest) -> Result<(), Failure> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.0(request)
    }
}

fn one_at_a_time(
    export: impl Fn(&mut ExportRequest) -> Result<(), Failure> + Send + Sync + 'static,
) -> impl Sink {
    Concurrent::new(Distant(export), 1.try_into().unwrap())
}

/// Runs 200 messages, each a batch of its own, and returns the size of each request and whether it
/// was stored.
fn drain(export: fn(&mut ExportRequest) -> Result<(), Failure>) -> Vec<(usize, bool)> {
    let (queue, requests) = (Queue::classic(), Arc::new(Mutex::new(Vec::new())));
    queue.publish_numbered(0..200);
    let seen = requests.clone();
    let sink = one_at_a_time(move |request| {
        let outcome = export(request);
        seen.lock().unwrap().push((Vec::from_iter(request.events().map(number)), outcome.is_ok()));
        outcome
    });
    let host = Host::run(source(queue.source(json!({"consumers": 16, "prefetch_count": 1}))), sink);
    let stored = || {
        let requests = requests.lock().unwrap().clone().into_iter();
        Vec::from_iter(requests.filter(|(_, is_stored)| *is_stored).flat_map(|it| it.0))
    };
    wait_for("every event", || stored().len() >= 200);
    host.stop();
    let mut stored = stored();
    stored.sort_unstable();
    assert_eq!(stored, Vec::from_iter(0..200));
    queue.assert_left(0);
    requests
        .lock()
        .unwrap()
        .drain(..)
        .map(|(numbers, is_stored)| (numbers.len(), is_stored))
        .collect()
}

#[test]
fn the_batches_of_several_consumers_share_requests() {
    assert!(drain(|_| Ok(())).iter().any(|(events, _)| *events > 4));
}

#[test]
fn what_an_exporter_cuts_off_goes_in_a_later_request() {
    let requests = drain(|request| {
        request.truncate(3);
        Ok(())
    });
    assert_eq!(requests.iter().map(|(events, _)| *events).max(), Some(3));
}

#[test]
fn requests_shrink_once_one_was_too_large() {
    let requests = drain(|request| {
        if request.events().count() <= 4 {
            return Ok(());
        }
        request.note_too_much();
        Err(Failure::Refuse("too large".into()))
    });
    let refusals = requests.iter().filter(|(_, is_stored)| !is_stored).count();
    assert!((1..15).contains(&refusals), "{requests:?}");
}

#[test]
fn a_panic_in_an_exporter_fails_the_run_and_loses_nothing() {
    let queue = Queue::classic();
    queue.publish_numbered(0..5);
    let error =
        Host::run(source(queue.source(json!({}))), one_at_a_time(|_| panic!("a bug"))).failure();
    assert_eq!(error.to_string(), "sink `out` failed: it panicked: a bug");
    queue.assert_left(5);
}
