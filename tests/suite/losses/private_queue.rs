//! A private queue's messages outlive a stop.

use std::time::Duration;

use super::*;
use crate::support::{Process, broker_url};

fn bound_to(exchange: &Queue) -> Value {
    json!({
        "connection_string": broker_url(),
        "bindings": [{"exchange": exchange.name}],
        "decoding": {"codec": "json"},
        "prefetch_count": 20,
    })
}

fn private_name(process: &Process) -> String {
    process.wait_for_log("consuming");
    process.log().split_once("queue=").unwrap().1.split_whitespace().next().unwrap().into()
}

#[test]
fn a_stop_works_off_the_backlog_and_then_deletes_the_queue() {
    let (exchange, stored) = (Queue::classic(), Stored::default());
    let (source, store) = (source(bound_to(&exchange)), stored.clone());
    let name = source.queue().to_owned();
    let slow = sink::from_fn(move |batch| {
        store.add(&batch);
        async {
            tokio::time::sleep(Duration::from_millis(30)).await;
            Ok(())
        }
    });
    let host = Host::run(source, slow);
    host.wait_until_ready();
    exchange.publish_numbered(0..400);
    host.stop();
    assert_eq!(stored.numbers(), Vec::from_iter(0..400));
    assert!(exchange.client.status(&name).is_none());
}

#[test]
fn a_queue_that_cannot_be_worked_off_is_unbound_kept_and_named() {
    let exchange = Queue::classic();
    let mut process = Launch::run(pipeline(bound_to(&exchange))).stalled().start();
    let name = private_name(&process);
    process.close_output();
    exchange.publish_numbered(0..200);
    let log = process.failure();
    let left = exchange.client.status(&name).unwrap().message_count();
    assert!(
        left > 0
            && log.contains(&format!("messages={left}"))
            && log.contains(&format!("`queue: {name}`"))
    );
    exchange.publish_numbered(0..1);
    assert_eq!(exchange.client.take_all(&name).len() as u32, left);
    exchange.client.delete_queue(&name);
}

#[test]
fn a_queue_that_went_is_reported_when_it_is_made_again() {
    let exchange = Queue::classic();
    let mut process = Process::run(bound_to(&exchange));
    exchange.client.delete_queue(&private_name(&process));
    process.wait_for_log("the private queue expired or was deleted");
    crate::support::wait_for("the new queue", || process.log().matches("consuming").count() == 2);
    exchange.publish_numbered(0..1);
    process.wait_for_numbers(0..1);
    process.stop();
}

#[test]
fn the_next_run_takes_over_the_queue_of_a_killed_one_and_not_of_a_live_one() {
    let (exchange, data_dir) = (Queue::classic(), tempfile::tempdir().unwrap());
    let launch =
        || Launch::run(merged(pipeline(bound_to(&exchange)), json!({"data_dir": data_dir.path()})));
    let mut killed = launch().start();
    let name = private_name(&killed);
    exchange.publish_numbered(0..1);
    killed.wait_for_lines(1);
    let mut beside = launch().start();
    assert_ne!(private_name(&beside), name);
    beside.stop();
    killed.kill();
    exchange.publish_numbered(1..100);

    let mut next = launch().start();
    next.wait_for_numbers(1..100);
    next.stop();
    assert!(exchange.client.status(&name).is_none());
    assert_eq!(data_dir.path().join("private-queues").read_dir().unwrap().count(), 0);
}
