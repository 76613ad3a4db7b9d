//! What a `Monitor` tells.

use amqp_source::{Pipeline, SourceState};

use super::*;
use crate::support::{Host, Protocol, Proxy, for_each_link, number, source};

for_each_link!(a_dead_sink_shows_as_a_pause_and_a_lag);

fn watch(source: Source, sink: impl Sink) -> (Host, Monitor) {
    let pipeline = Pipeline::new().with_source(source).with_sink("out", ["in"], sink);
    let monitor = pipeline.monitor();
    (Host::start(pipeline), monitor)
}

fn follow_an_outage(protocol: Protocol, queue: &Queue, settings: Value) {
    let (stored, data_dir) = (Stored::default(), tempfile::tempdir().unwrap());
    queue.publish_numbered(0..500);
    let (sink, is_up) = down_until_set(&stored);
    let (host, monitor) =
        watch(protocol.build(queue, settings).with_data_dir(data_dir.path()), sink);
    wait_for_source(&monitor, "in", |source| {
        source.state == SourceState::Paused && source.lag_messages == Some(500)
    });
    let sink = monitor.status().sinks.remove(0);
    assert!(sink.is_paused && sink.retries > 0 && sink.events == 0);
    assert_eq!(sink.last_error.unwrap().message, "the disk is full");

    queue.publish_numbered(500..600);
    wait_for_source(&monitor, "in", |source| source.lag_messages == Some(600));
    is_up.store(true, Relaxed);
    let source = wait_for_source(&monitor, "in", |source| source.lag_messages == Some(0));
    assert_eq!(source.state, SourceState::Consuming);
    host.stop();
    let status = monitor.status();
    assert_eq!((status.sinks[0].is_paused, status.sinks[0].events), (false, 600));
    assert_eq!(
        (status.sources[0].state, status.sources[0].lag_messages),
        (SourceState::Stopped, None)
    );
}

fn a_dead_sink_shows_as_a_pause_and_a_lag(protocol: Protocol) {
    follow_an_outage(protocol, &Queue::classic(), json!({"prefetch_count": 50}));
}

mod of_a_stream {
    use super::*;

    crate::support::for_each_stream_protocol!(the_lag_is_the_distance_to_the_end);

    fn the_lag_is_the_distance_to_the_end(protocol: Protocol) {
        follow_an_outage(protocol, &Queue::stream(), json!({"stream": {"offset": "first"}}));
    }

    #[test]
    #[cfg(feature = "amqp10")]
    fn every_member_of_a_group_shows_the_groups_lag() {
        let (stream, stored) = (Queue::stream_of_group(), Stored::default());
        stream.publish_numbered(0..40);
        let (sink, is_up) = down_until_set(&stored);
        let member = || Protocol::STREAM.build(&stream, json!({}));
        let (active, monitor) = watch(member(), sink);
        wait_for_source(&monitor, "in", |source| source.state == SourceState::Paused);
        let (standby, monitor) = watch(member(), stored.sink());
        wait_for_source(&monitor, "in", |source| source.lag_messages == Some(40));
        is_up.store(true, Relaxed);
        wait_for_source(&monitor, "in", |source| source.lag_messages == Some(0));
        standby.stop();
        active.stop();
    }
}

#[test]
fn a_broker_that_is_out_of_reach_gives_an_error_and_no_lag() {
    let (queue, proxy) = (Queue::classic(), Proxy::start());
    let settings = queue.source(json!({"connection_string": proxy.url()}));
    let (_host, monitor) = watch(source(settings), Stored::default().sink());
    let idle = wait_for_source(&monitor, "in", |source| source.lag_messages == Some(0));
    assert_eq!((idle.last_error, idle.last_message_age_seconds), (None, None));

    queue.publish_numbered(0..1);
    wait_for_source(&monitor, "in", |source| source.last_message_age_seconds > Some(0.5));
    proxy.refuse();
    proxy.cut();
    wait_for_source(&monitor, "in", |source| {
        source.state == SourceState::Connecting
            && source.lag_messages.is_none()
            && source.last_error.is_some()
    });
    assert!(!monitor.status().is_ready);
}

#[test]
fn each_sink_has_its_own_counts() {
    let queue = Queue::classic();
    queue.publish_numbered(0..10);
    let picky = sink::from_fn(async |batch: sink::Batch| {
        match batch.iter().any(|event| number(event) == 3) {
            true => Err(Failure::Refuse("not three".into())),
            false => Ok(()),
        }
    });
    let pipeline = Pipeline::new().with_source(source(queue.source(json!({}))));
    let pipeline =
        pipeline.with_sink("all", ["in"], sink::Blackhole).with_sink("picky", ["in"], picky);
    let (monitor, host) = (pipeline.monitor(), Host::start(pipeline));
    host.wait_until(|now| now.quarantined == 1 && now.messages == 10 && now.in_flight == 0);
    host.stop();
    let sinks = monitor.status().sinks.into_iter();
    let counts = sinks.map(|sink| (sink.events, sink.refused, sink.last_error.is_some()));
    assert_eq!(Vec::from_iter(counts), [(10, 0, false), (9, 1, true)]);
    assert_eq!(queue.take_quarantined().len(), 1);
}
