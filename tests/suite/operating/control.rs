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
    assert_eq!(Vec::from_iter(monitor.status().sources.iter().map(|it| &*it.name)), ["second"]);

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
fn tenants_join_an_empty_pipeline_and_share_one_connection_for_their_lag() {
    let (queues, proxy) = ([(); 5].map(|()| Queue::classic()), crate::support::Proxy::start());
    let (sender, sources) = std::sync::mpsc::channel();
    let sink = amqp_source::sink::from_fn(move |batch| {
        sender.send(batch.source().to_owned()).unwrap();
        async { Ok(()) }
    });
    let pipeline = Pipeline::new().with_sink("out", ["*"], sink);
    let (control, monitor, host) = (pipeline.control(), pipeline.monitor(), Host::start(pipeline));
    for queue in &queues {
        let tenant = named(&queue.name, queue.source(json!({"connection_string": proxy.url()})));
        let login = async || Ok(amqp_source::Credentials::new("guest", "guest"));
        block_on(control.start_source(tenant.with_credentials(login))).unwrap();
        queue.publish_numbered(0..1);
        assert_eq!(sources.recv_timeout(crate::support::PATIENCE).unwrap(), queue.name);
    }
    let before = proxy.attempts();
    wait_for("every count", || {
        let is_counted = |it: &SourceStatus| it.lag_messages.and(it.quarantine_messages).is_some();
        monitor.status().sources.iter().all(is_counted)
    });
    assert_eq!(proxy.attempts(), before + 1);
    host.stop();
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
