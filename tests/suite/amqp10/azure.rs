//! Azure Service Bus and Event Hubs, against the peer as their protocol guide describes them.

use serde_json::json;

use super::{peer::Peer, *};
use crate::support::{Host, Process, Stored, Withheld, merged, source, wait_for};

#[test]
fn every_lock_is_renewed_while_the_sink_is_stalled_and_the_source_is_full() {
    let (peer, sink, stored) =
        (Peer::playing("ServiceBus"), Withheld::default(), Stored::default());
    let settings = json!({"queue": "q", "prefetch_count": 20, "max_in_flight_bytes": "4 KiB"});
    let host = Host::run(source(peer.source(settings)), sink.clone());
    // The peer drops the link for requests after the first, as Azure drops an idle one.
    wait_for("two renewals of every lock", || {
        let (locked, renewed) = (peer.reports("locked"), peer.reports("renewed"));
        let is_renewed = |n| renewed.iter().filter(|one| *one == n).count() >= 2;
        !locked.is_empty() && locked.iter().all(is_renewed)
    });
    while stored.count() < 20 {
        sink.take(1).into_iter().for_each(|receipt| stored.confirm(receipt));
    }
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..20));
    assert_eq!(peer.reports("outcome"), ["accepted"; 20]);
    assert_eq!(peer.reports("settles_first"), [true]);
}

#[test]
fn after_a_lost_lock_nothing_is_taken_until_the_sink_has_answered() {
    let (peer, sink) = (Peer::playing("ServiceBus"), Withheld::default());
    let host = Host::run(source(peer.source(json!({"queue": "lost"}))), sink.clone());
    wait_for("a renewal", || !peer.reports("renewed").is_empty());
    host.wait_until(|now| !now.is_ready);
    assert_eq!(peer.reports("attach").len(), 1);
    sink.take(1).into_iter().for_each(|receipt| receipt.confirm());
    wait_for("a new link", || peer.reports("attach").len() > 1);
}

#[test]
fn an_outcome_that_came_too_late_is_reported() {
    let peer = Peer::playing("ServiceBus");
    let mut process = Process::run(peer.source(json!({"queue": "late"})));
    process.wait_for_numbers(0..20);
    process.stop();
    assert_has(&process.log(), &["settled too late", "message-lock-lost"]);
}

#[test]
fn a_rejected_message_is_dead_lettered() {
    let peer = Peer::playing("ServiceBus");
    let mut process =
        Process::run(peer.source(json!({"queue": "bad", "on_undecodable": "reject"})));
    wait_for("every outcome", || peer.reports("outcome") == ["com.microsoft:dead-letter"; 20]);
    process.stop();
    assert!(!process.log().contains("too late"));
}

#[test]
fn a_partition_is_read_from_its_start_and_then_from_the_stored_position() {
    let (peer, data_dir) = (Peer::playing("EventHubs"), tempfile::tempdir().unwrap());
    let source = peer.source(json!({"node": "hub/ConsumerGroups/$Default/Partitions/0"}));
    let mut next = 100;
    for _ in 0..2 {
        let pipeline = merged(pipeline(source.clone()), json!({"data_dir": data_dir.path()}));
        let mut process = Launch::run(pipeline).start();
        process.wait_for_lines(10);
        process.stop();
        let events = process.events();
        assert!(
            events.iter().zip(next..).all(|(event, n)| event["n"] == n && event["offset"] == n)
        );
        assert!(!process.log().contains("WARN"));
        next += events.len();
    }
    assert_eq!(peer.reports("start")[0], "amqp.annotation.x-opt-offset > '-1'");
}

#[test]
fn a_crash_before_the_first_confirmation_skips_none_of_a_partition() {
    let (peer, data_dir) = (Peer::playing("EventHubs"), tempfile::tempdir().unwrap());
    let source = peer.source(json!({"node": "large/consumergroups/g/partitions/0"}));
    let pipeline = merged(pipeline(source), json!({"data_dir": data_dir.path()}));
    let mut stalled = Launch::run(pipeline.clone()).stalled().start();
    stalled.wait_for_log("reading starts at its first message");
    stalled.kill();
    assert_eq!(Launch::run(pipeline).start().wait_for_events(1)[0]["n"], 100);
}
