//! With default settings, every message reaches the receiver or the quarantine.

use std::{sync::OnceLock, time::Instant};

use super::*;

for_each_transport!(
    a_refused_event_is_quarantined_and_the_rest_go_on,
    an_event_that_always_fails_is_quarantined_and_the_rest_go_on,
    an_outage_blames_no_event_whatever_its_status,
    a_partial_success_leaves_a_copy_and_is_not_sent_again,
    a_signal_that_the_receiver_lacks_holds_up_no_other,
    a_bad_node_behind_a_balancer_is_left_for_another,
    a_receiver_that_fails_every_other_request_gets_every_event,
);

/// Waits for at least `count` messages in the quarantine, and takes their bodies.
fn quarantined(queue: &Queue, count: u32) -> Vec<Vec<u8>> {
    let name = format!("{}.quarantine", queue.name);
    let held = || queue.client.status(&name).map_or(0, |status| status.message_count());
    wait_for("the quarantine", || held() >= count);
    queue.take_quarantined().into_iter().map(|delivery| delivery.data).collect()
}

fn one_bad_event(
    transport: Transport,
    refusal: impl Fn() -> Option<Answer> + Send + Sync + 'static,
) {
    const POISON: &str = r#"{"message": "poison"}"#;
    let receiver = Receiver::over(transport, move |_, request| {
        if request.logs().contains(&"poison".into()) { refusal() } else { accept() }
    });
    let queue = Queue::quorum();
    queue.publish([POISON]);
    let sent = publish_logs(&queue, 1500, 200);
    let mut process = launch_alone(queue.source(json!({})), &receiver, json!({})).start();
    assert_eq!(sorted(receiver.wait_for_logs(sent.len())), sent);
    assert_eq!(quarantined(&queue, 1), [POISON.as_bytes()]);
    process.stop();
    queue.assert_left(0);
}

fn a_refused_event_is_quarantined_and_the_rest_go_on(transport: Transport) {
    one_bad_event(transport, move || transport.fail(400, Code::InvalidArgument, "bad"));
}

fn an_event_that_always_fails_is_quarantined_and_the_rest_go_on(transport: Transport) {
    one_bad_event(transport, move || match transport {
        Transport::Http => answer(500, &[("content-type", "text/plain")], "invalid temporality"),
        Transport::Grpc => grpc_error(Code::Internal, "invalid temporality", b""),
    });
}

fn an_outage_blames_no_event_whatever_its_status(transport: Transport) {
    for (status, code) in
        [(500, Code::Internal), (404, Code::Unimplemented), (400, Code::InvalidArgument)]
    {
        let began = OnceLock::new();
        let receiver = Receiver::over(transport, move |_, _| {
            let is_down = began.get_or_init(Instant::now).elapsed() < Duration::from_secs(3);
            if is_down { transport.fail(status, code, "down") } else { accept() }
        });
        let queue = Queue::classic();
        let sent = publish_logs(&queue, 500, 0);
        let mut process = launch_alone(queue.source(json!({})), &receiver, json!({})).start();
        assert_eq!(sorted(receiver.wait_for_logs(sent.len())), sent);
        process.stop();
        assert!(quarantined(&queue, 0).is_empty());
    }
}

fn a_partial_success_leaves_a_copy_and_is_not_sent_again(transport: Transport) {
    let receiver = Receiver::over(transport, |_, request| {
        if request.logs().contains(&"old".into()) { reject_some(1, "too old") } else { accept() }
    });
    let queue = Queue::classic();
    queue.publish([r#"["new", "old"]"#]);
    let mut process = launch_alone(queue.source(json!({})), &receiver, json!({})).start();
    assert_eq!(quarantined(&queue, 1), [br#"["new", "old"]"#]);
    process.stop();
    assert_eq!(receiver.logs(), ["new", "old"]);
    queue.assert_left(0);
}

fn a_signal_that_the_receiver_lacks_holds_up_no_other(transport: Transport) {
    let receiver =
        Receiver::over(transport, move |_, request| match request.target.contains("metrics") {
            true => accept(),
            false => transport.fail(404, Code::Unimplemented, "no such path"),
        });
    let (queue, log, point) =
        (Queue::classic(), logs(Vec::new()).encode_to_vec(), metrics(Vec::new()));
    // The logs fill the window, so no point is at hand to show that the receiver works.
    queue.publish(vec![log.clone(); 30].into_iter().chain([point.encode_to_vec()]));
    let source = queue.source(json!({"decoding": {"codec": "otlp"}, "prefetch_count": 10}));
    let mut process = launch_alone(source, &receiver, json!({})).start();
    wait_for("the point", || receiver.requests().iter().any(|it| it.body == point.encode_to_vec()));
    assert_eq!(quarantined(&queue, 30), vec![log; 30]);
    process.stop();
    queue.assert_left(0);
}

fn a_bad_node_behind_a_balancer_is_left_for_another(transport: Transport) {
    for (status, code) in [(401, Code::Unauthenticated), (429, Code::Unavailable)] {
        drain(Receiver::over(transport, move |_, request| match request.connection {
            0 => transport.fail(status, code, "not here"),
            _ => accept(),
        }));
    }
}

fn a_receiver_that_fails_every_other_request_gets_every_event(transport: Transport) {
    drain(Receiver::over(transport, move |n, _| match n % 2 {
        0 => transport.fail(404, Code::Unimplemented, "no such path"),
        _ => accept(),
    }));
}

fn drain(receiver: Receiver) {
    let queue = Queue::classic();
    let sent = publish_logs(&queue, 500, 0);
    let mut process = launch_alone(queue.source(json!({})), &receiver, json!({})).start();
    assert_eq!(sorted(receiver.wait_for_logs(sent.len())), sent);
    process.stop();
    assert!(quarantined(&queue, 0).is_empty());
}

#[test]
fn a_receiver_that_objects_to_empty_requests_still_has_its_bad_event_found() {
    for status in [400, 500] {
        let receiver = Receiver::start(move |_, request| match request.logs() {
            logs if logs.is_empty() => answer(status, &[], "Bad Request"),
            logs if logs.contains(&"00007".into()) => answer(400, &[], "Bad Request"),
            _ => accept(),
        });
        let queue = Queue::classic();
        publish_logs(&queue, 100, 0);
        let _process = launch_alone(queue.source(json!({})), &receiver, json!({})).start();
        assert_eq!((quarantined(&queue, 1).len(), receiver.wait_for_logs(99).len()), (1, 99));
    }
}

#[test]
fn a_stop_repeats_nothing_though_the_receiver_is_slow() {
    let receiver = Receiver::start(|_, _| after(Duration::from_secs(6), accept()));
    let queue = Queue::classic();
    let sent = publish_logs(&queue, 3000, 5000);
    let options = json!({"max_in_flight": 1});
    let mut process = launch_alone(queue.source(json!({})), &receiver, options).start();
    receiver.wait_for_requests(1);
    process.stop();
    queue.assert_left((sent.len() - receiver.logs().len()) as u32);
}

#[test]
fn a_pause_that_the_receiver_asks_for_costs_no_delivery() {
    let receiver = Receiver::start(|n, _| match n {
        1 | 2 => answer(429, &[("retry-after", "4")], ""),
        _ => accept(),
    });
    let queue = Queue::quorum();
    let sent = publish_logs(&queue, 300, 30_000);
    let source = queue.source(
        json!({"connection_string": format!("{}?heartbeat=1", crate::support::broker_url())}),
    );
    let mut process = launch_alone(source, &receiver, json!({})).start();
    wait_for("an empty queue", || queue.ready() == 0 && receiver.logs().len() >= sent.len());
    process.stop();
    assert_eq!(sorted(receiver.logs()), sent);
    queue.assert_left(0);
}
