//! Which failures of a sink put messages in the quarantine, and which are an outage.

use std::time::{Duration, Instant};

use super::*;
use crate::support::{Withheld, for_each_link};

for_each_link!(a_refused_event_is_quarantined_and_the_rest_go_on);
for_each_protocol!(an_event_that_only_fails_is_quarantined_once_others_are_accepted);

/// Runs 300 messages on a quorum queue, and checks that just the bad ones end in the quarantine.
fn sift(protocol: Protocol, settings: Value, failure: fn(String) -> Failure, bad: &'static [u64]) {
    let (queue, stored) = (Queue::quorum(), Stored::default());
    queue.publish_numbered(0..300);
    let sink = picky(&stored, failure, |event| bad.contains(&number(event)));
    let host = Host::run(protocol.build(&queue, settings), sink);
    stored.wait_for(300 - bad.len());
    host.wait_until(|now| now.quarantined == bad.len() as u64);
    assert_eq!(host.snapshot().redeliveries, 0);
    host.stop();
    assert_eq!(stored.sorted_numbers(), Vec::from_iter((0..300).filter(|n| !bad.contains(n))));
    assert_eq!(Vec::from_iter(quarantined_numbers(&queue)), bad);
    queue.assert_left(0);
}

fn a_refused_event_is_quarantined_and_the_rest_go_on(protocol: Protocol) {
    sift(protocol, json!({}), Failure::Refuse, &[0, 7, 8, 299]);
}

fn an_event_that_only_fails_is_quarantined_once_others_are_accepted(protocol: Protocol) {
    sift(protocol, json!({}), Failure::Retry, &[0, 150]);
}

#[test]
fn a_window_that_holds_only_bad_messages_widens_to_get_past_them() {
    sift(Protocol::AMQP_091, json!({"prefetch_count": 1}), Failure::Retry, &[0, 1]);
}

#[test]
fn an_outage_quarantines_nothing_and_keeps_the_order() {
    let (queue, stored) = (Queue::quorum(), Stored::default());
    queue.publish_numbered(0..500);
    let ends_at = Instant::now() + Duration::from_secs(7);
    let sink = picky(&stored, Failure::Retry, move |_| Instant::now() < ends_at);
    let host = Host::run(source(queue.source(json!({}))), sink);
    stored.wait_for(500);
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..500));
    assert!(queue.take_quarantined().is_empty());
    queue.assert_left(0);
}

#[test]
fn an_unavailable_sink_blames_no_event_even_if_it_takes_others() {
    let (queue, stored) = (Queue::quorum(), Stored::default());
    queue.publish_numbered(0..100);
    let ends_at = Instant::now() + Duration::from_secs(7);
    let is_down = move |event: &Event| number(event) < 50 && Instant::now() < ends_at;
    let sink = picky(&stored, |reason| Failure::Unavailable(reason, None), is_down);
    let host = Host::run(source(queue.source(json!({}))), sink);
    stored.wait_for(100);
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..100));
}

#[test]
fn a_sink_that_refuses_everything_does_not_stall() {
    let queue = Queue::classic();
    queue.publish_numbered(0..2000);
    let host = Host::run(source(queue.source(json!({}))), refusing_all());
    host.wait_until(|now| now.quarantined == 2000);
    host.stop();
    assert_eq!(quarantined_numbers(&queue).len(), 2000);
}

#[test]
fn events_that_the_sink_names_are_not_offered_again() {
    let (queue, withheld) = (Queue::classic(), Withheld::default());
    queue.publish([r#"[{"n":0},{"n":1}]"#]);
    let host = Host::run(source(queue.source(json!({}))), withheld.clone());
    withheld.take(2).remove(0).confirm_except([(0, "too old"), (1, "too new")]);
    host.wait_until(|now| now.quarantined == 1 && now.refused == 2);
    host.stop();
    assert_eq!((withheld.count(), queue.take_quarantined().len()), (0, 1));
}

#[test]
fn a_receipt_that_follows_a_failure_is_stale_and_comes_again_in_order() {
    let (queue, withheld) = (Queue::classic(), Withheld::default());
    let host = Host::run(source(queue.source(json!({}))), withheld.clone());
    let [first, second] = [0, 1].map(|n| {
        queue.publish_numbered(n..n + 1);
        withheld.take(1).remove(0)
    });
    assert!(!second.is_stale());
    first.retry("not now");
    assert!(second.is_stale());
    second.unavailable("it is stale", None);
    for (n, attempt) in [(0, 2), (1, 2)] {
        let again = withheld.take(1).remove(0);
        assert_eq!(
            (number(&again.events()[0]), again.attempt(), again.is_stale()),
            (n, attempt, false)
        );
        again.confirm();
    }
    host.stop();
}

#[test]
fn undecodable_input_can_be_quarantined_beside_its_messages_good_events() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    queue.publish(["{\"n\":0}\n{oops", "{\"n\":1}"]);
    let settings =
        json!({"on_undecodable": "quarantine", "framing": {"method": "newline_delimited"}});
    let source = source(queue.source(settings));
    let host = Host::run(source.clone(), stored.sink());
    host.wait_until(|now| now.quarantined == 1 && now.events == 2);
    host.stop();
    let [kept] = &*listed(&source) else { panic!("one message is quarantined") };
    assert_eq!((stored.numbers(), &*kept.body), (vec![0, 1], &b"{\"n\":0}\n{oops"[..]));
    assert!(kept.cause.starts_with("undecodable input: ") && kept.sink.is_none(), "{kept:?}");
}

#[test]
fn a_failing_message_that_fills_the_memory_does_not_hold_up_the_rest() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    queue.publish_padded(0..1, 600_000);
    queue.publish_numbered(1..21);
    let sink = picky(&stored, Failure::Retry, |event| number(event) == 0);
    let host = Host::run(source(queue.source(json!({"max_in_flight_bytes": "512 KiB"}))), sink);
    stored.wait_for(20);
    host.wait_until(|now| now.quarantined == 1);
    host.stop();
}
