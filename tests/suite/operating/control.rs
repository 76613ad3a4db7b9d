//! A host starts and stops sources, and ends a run from its stream of batches.

use amqp_source::{Control, ControlError, Pipeline, SourceState};

use super::*;
use crate::support::{Host, block_on, runtime, source, url_as, wait_for};

/// Runs the source `first`, with a sink that takes every source.
fn start(queue: &Queue, stored: &Stored) -> (Host, Control, Monitor) {
    let first = named("first", queue.source(json!({})));
    let pipeline = Pipeline::new().with_source(first).with_sink("out", ["*"], stored.sink());
    let (control, monitor) = (pipeline.control(), pipeline.monitor());
    (Host::start(pipeline), control, monitor)
}

#[test]
fn one_source_stops_and_starts_while_the_others_go_on() {
    let (first, second, stored) = (Queue::classic(), Queue::classic(), Stored::default());
    let (host, control, monitor) = start(&first, &stored);
    block_on(control.start_source(named("second", second.source(json!({}))))).unwrap();
    first.publish_numbered(0..100);
    stored.wait_for(100);

    block_on(control.stop_source("first")).unwrap();
    first.assert_left(0);
    first.publish_numbered(200..300);
    second.publish_numbered(100..200);
    stored.wait_for(200);
    assert_eq!((first.consumers(), first.ready()), (0, 100));
    assert!(host.snapshot().is_ready);
    assert_eq!(monitor.status().sources[0].state, SourceState::Stopped);

    // The run outlasts its last source.
    block_on(control.stop_source("second")).unwrap();
    block_on(control.start_source(named("first", first.source(json!({}))))).unwrap();
    stored.wait_for(300);
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..300));
    assert_eq!(monitor.status().sources[0].totals.messages, 200);
    assert!(matches!(block_on(control.stop_source("first")), Err(ControlError::NotRunning)));
}

#[test]
fn a_source_that_the_host_started_fails_alone() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    let (host, control, monitor) = start(&queue, &stored);
    let wrong = queue.source(json!({"connection_string": url_as("guest", "wrong")}));
    block_on(control.start_source(named("tenant", wrong))).unwrap();
    let failed = wait_for_source(&monitor, "tenant", |source| source.state == SourceState::Failed);
    assert!(failed.last_error.unwrap().message.contains("ACCESS_REFUSED"));
    queue.publish_numbered(0..1);
    stored.wait_for(1);
    assert!(!host.snapshot().is_ready);
    block_on(control.stop_source("tenant")).unwrap();
    assert!(host.snapshot().is_ready);
    host.stop();
}

#[test]
fn a_request_that_makes_no_sense_changes_nothing() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    let pipeline = Pipeline::new().with_source(source(queue.source(json!({}))));
    let (control, host) =
        (pipeline.control(), Host::start(pipeline.with_sink("out", ["in"], stored.sink())));
    let start = |name| block_on(control.start_source(named(name, queue.source(json!({})))));
    assert!(matches!(start("in"), Err(ControlError::AlreadyRunning(_))));
    assert!(start("other").unwrap_err().to_string().contains("no sink takes"));
    assert!(matches!(block_on(control.stop_source("other")), Err(ControlError::UnknownSource(_))));
    queue.publish_numbered(0..1);
    stored.wait_for(1);
    host.stop();
}

#[test]
fn closing_the_stream_of_batches_stops_the_run_and_keeps_what_was_confirmed() {
    let (queue, (sink, mut batches)) = (Queue::classic(), sink::stream());
    queue.publish_numbered(0..100);
    let source = source(queue.source(json!({"prefetch_count": 10})));
    let run = runtime().spawn(source.run(sink, std::future::pending::<()>()));
    let (batch, receipt) = block_on(batches.recv()).unwrap();
    batches.close();
    assert!(block_on(batches.recv()).is_none());
    receipt.confirm();
    wait_for("the end of the run", || run.is_finished());
    block_on(run).unwrap().unwrap();
    queue.assert_left(100 - batch.len() as u32);
}

#[test]
fn dropping_the_stream_of_batches_stops_an_idle_run() {
    let (queue, (sink, batches)) = (Queue::classic(), sink::stream());
    let run =
        runtime().spawn(source(queue.source(json!({}))).run(sink, std::future::pending::<()>()));
    queue.wait_for_consumers(1);
    drop(batches);
    wait_for("the end of the run", || run.is_finished());
    block_on(run).unwrap().unwrap();
}
