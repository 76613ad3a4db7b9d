//! The delivery contract, with several requests in flight whose answers come in any order.

use std::collections::HashMap;

use super::*;

for_each_transport!(
    every_event_is_stored_once_through_failures,
    no_message_is_acknowledged_before_its_answer,
    a_stop_waits_for_the_requests_in_flight,
    the_points_of_a_series_arrive_in_order_through_failures,
    only_the_bad_events_of_joined_requests_are_refused,
);

/// Some tens of milliseconds, and often less for a later request than for an earlier one.
fn uneven(request: usize) -> Duration {
    Duration::from_millis(20 + request as u64 * 37 % 90)
}

/// Several consumers with small windows make many small batches.
fn many_batches(queue: &Queue) -> Value {
    queue.source(json!({"consumers": 6, "prefetch_count": 20}))
}

fn every_event_is_stored_once_through_failures(transport: Transport) {
    let receiver = Receiver::over(transport, move |n, _| {
        let fails = n % 7 == 3;
        after(
            uneven(n),
            if fails { transport.fail(503, Code::Unavailable, "busy") } else { accept() },
        )
    });
    let queue = Queue::classic();
    let sent = publish_logs(&queue, 1000, 0);
    let mut process =
        launch_alone(many_batches(&queue), &receiver, json!({"max_in_flight": 3})).start();
    receiver.wait_for_logs(sent.len());
    process.stop();
    assert_eq!(sorted(receiver.logs()), sent);
    assert!((2..=3).contains(&receiver.most_in_flight()));
    queue.assert_left(0);
}

fn no_message_is_acknowledged_before_its_answer(transport: Transport) {
    let never = Duration::from_secs(3600);
    let receiver = Receiver::over(transport, move |n, _| {
        after(if n == 0 { never } else { uneven(n) }, accept())
    });
    let queue = Queue::classic();
    publish_logs(&queue, 300, 0);
    let mut process = launch_alone(many_batches(&queue), &receiver, json!({})).start();
    let unanswered = receiver.wait_for_requests(8)[0].logs();
    process.kill();
    queue.wait_for_consumers(0);
    let mut left = Vec::new();
    wait_for("the unanswered messages to come back", || {
        left.extend(
            queue
                .take_bodies()
                .iter()
                .map(|body| serde_json::from_slice::<Value>(body).unwrap()["message"].clone()),
        );
        unanswered.iter().all(|text| left.contains(&text.as_str().into()))
    });
}

fn a_stop_waits_for_the_requests_in_flight(transport: Transport) {
    let receiver = Receiver::over(transport, |n, _| after(uneven(n) * 5, accept()));
    let queue = Queue::classic();
    publish_logs(&queue, 2000, 0);
    let mut process = launch_alone(many_batches(&queue), &receiver, json!({})).start();
    receiver.wait_for_requests(4);
    process.stop();
    queue.assert_left(2000 - receiver.logs().len() as u32);
}

fn the_points_of_a_series_arrive_in_order_through_failures(transport: Transport) {
    const POINTS: u64 = 600;
    let receiver = Receiver::over(transport, move |n, _| {
        let fails = [1, 4, 5, 6, 7, 12].contains(&n);
        after(
            uneven(n),
            if fails { transport.fail(503, Code::Unavailable, "busy") } else { accept() },
        )
    });
    let queue = Queue::classic();
    queue.publish((1..=POINTS).map(|n| format!("m{} v=1 {n}", n % 3)));
    let source = queue.source(json!({"decoding": {"codec": "influxdb"}, "prefetch_count": 50}));
    let _process = launch_alone(source, &receiver, json!({})).start();

    let points = || {
        let taken = receiver.requests().into_iter().filter(|request| request.is_taken);
        let groups =
            taken.flat_map(|it| it.decode::<ExportMetricsServiceRequest>().resource_metrics);
        let mut series = HashMap::<_, Vec<_>>::new();
        for metric in groups.flat_map(|group| group.scope_metrics).flat_map(|scope| scope.metrics) {
            let Some(metric::Data::Gauge(gauge)) = metric.data else { panic!("no gauge") };
            series
                .entry(metric.name)
                .or_default()
                .extend(gauge.data_points.iter().map(|it| it.time_unix_nano));
        }
        series
    };
    wait_for("every point", || points().values().map(Vec::len).sum::<usize>() >= POINTS as usize);
    for times in points().into_values() {
        assert!(times.is_sorted_by(|a, b| a < b), "{times:?}");
    }
}

fn only_the_bad_events_of_joined_requests_are_refused(transport: Transport) {
    const BAD: [&str; 3] = ["00007", "00150", "00151"];
    let receiver = Receiver::over(transport, move |_, request| {
        let is_bad = request.logs().iter().any(|text| BAD.contains(&&**text));
        after(
            Duration::from_millis(10),
            if is_bad { transport.fail(400, Code::InvalidArgument, "bad") } else { accept() },
        )
    });
    let queue = Queue::classic();
    let mut sent = publish_logs(&queue, 200, 0);
    let sinks = json!({
        "out": sink(&receiver, json!({"max_in_flight": 2})),
        "refused": {"type": "file", "inputs": ["in.refused"], "path": "refused"},
    });
    // With a window of one, each batch is one event, which a refusal would blame at once.
    let source = queue.source(json!({"consumers": 12, "prefetch_count": 1}));
    let mut process = Launch::run(json!({"sources": {"in": source}, "sinks": sinks})).start();
    sent.retain(|text| !BAD.contains(&&**text));
    assert_eq!(sorted(receiver.wait_for_logs(sent.len())), sent);
    let texts =
        refused(&process, 3).into_iter().map(|event| event["message"].as_str().unwrap().into());
    assert_eq!(sorted(texts.collect()), BAD);
    process.stop();
    assert!(receiver.requests().iter().any(|request| request.logs().len() > 1), "none was joined");
    queue.assert_left(0);
}
