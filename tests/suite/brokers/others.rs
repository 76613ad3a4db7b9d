//! Qpid Broker-J and LavinMQ over AMQP 0-9-1, against a stand-in with their habits.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use amq_protocol::{
    protocol::{AMQPClass, basic, exchange, queue},
    types::AMQPValue,
};
use serde_json::{Value, json};

use super::stand_in::{StandIn, close_channel, close_connection, found_queue};
use crate::support::{Launch, Process, merged, pipeline, wait_for};

fn broker_j_properties() -> Value {
    json!({"qpid.instance_name": "broker"})
}

fn broker_j() -> StandIn {
    StandIn::start(broker_j_properties(), |request| {
        if let AMQPClass::Exchange(exchange::AMQPMethod::Declare(declare)) = request {
            return Some(match declare.kind.as_str() {
                "" | "fanout" => {
                    AMQPClass::Exchange(exchange::AMQPMethod::DeclareOk(Default::default()))
                }
                _ => close_connection(530, "Attempt to redeclare exchange"),
            });
        }
        let mut names = declaration(request)?.arguments.inner().keys();
        names
            .any(|name| !name.as_str().starts_with("qpid."))
            .then(|| close_connection(542, "Unsupported queue declare argument(s)"))
    })
}

fn declaration(request: &AMQPClass) -> Option<&queue::Declare> {
    let AMQPClass::Queue(queue::AMQPMethod::Declare(declare)) = request else { return None };
    Some(declare)
}

fn consumers(broker: &StandIn) -> Vec<basic::Consume> {
    let consume = |request| match request {
        AMQPClass::Basic(basic::AMQPMethod::Consume(consume)) => Some(consume),
        _ => None,
    };
    broker.requests().into_iter().filter_map(consume).collect()
}

#[test]
fn a_private_queue_has_no_arguments_that_the_broker_would_refuse() {
    let broker = broker_j();
    let mut process = Process::run(broker.source(json!({"bindings": [{"exchange": "e"}]})));
    wait_for("a consumer", || !consumers(&broker).is_empty());
    process.stop();
    assert!(!process.log().contains("WARN"));
}

#[test]
fn tail_has_a_bounded_queue_that_goes_with_it() {
    let broker = broker_j();
    let url = broker.source(json!({}))["connection_string"].clone();
    let mut process = Launch::new(["tail", "--url", url.as_str().unwrap(), "fanout://e"]).start();
    wait_for("a consumer", || !consumers(&broker).is_empty());
    process.stop();
    let requests = broker.requests();
    let queue = requests.iter().filter_map(declaration).find(|queue| !queue.passive).unwrap();
    assert!(queue.auto_delete && queue.arguments.contains_key("qpid.max_size"));
}

#[test]
fn a_declaration_that_is_denied_with_a_code_of_the_brokers_own_ends_the_run() {
    let broker = broker_j();
    let settings = json!({"queue": "q", "declare": {"queue": {"arguments": {"x-max-length": 1}}}});
    let log = Process::run(broker.source(settings)).failure();
    assert!(log.contains("Unsupported queue declare argument(s) (542)"), "{log}");
}

#[test]
fn a_deleted_queue_is_noticed_though_the_broker_sends_no_cancel() {
    for is_made_again in [false, true] {
        let is_deleted = Arc::new(AtomicBool::new(false));
        let was_deleted = is_deleted.clone();
        let broker = StandIn::start(broker_j_properties(), move |request| {
            let look = declaration(request).filter(|_| was_deleted.swap(false, SeqCst))?;
            Some(if is_made_again { found_queue(look, 0) } else { close_channel(404, "not found") })
        });
        let mut process = Process::run(broker.source(json!({"queue": "q"})));
        wait_for("a consumer", || consumers(&broker).len() == 1);
        is_deleted.store(true, SeqCst);
        wait_for("a new consumer", || consumers(&broker).len() == 2);
        process.stop();
    }
}

#[test]
fn a_rejection_is_a_nack_where_a_plain_one_would_bring_the_message_back() {
    let broker = broker_j();
    let settings =
        json!({"queue": "bad", "decoding": {"codec": "json"}, "on_undecodable": "reject"});
    let mut process = Process::run(broker.source(settings));
    let is_nack = |request: &AMQPClass| matches!(request, AMQPClass::Basic(basic::AMQPMethod::Nack(nack)) if !nack.requeue);
    wait_for("a nack", || broker.requests().iter().any(is_nack));
    process.stop();
}

fn start_of(consume: &basic::Consume) -> Option<&AMQPValue> {
    consume.arguments.inner().get("x-stream-offset")
}

fn lavinmq() -> StandIn {
    let properties =
        json!({"product": "LavinMQ", "capabilities": {"consumer_cancel_notify": true}});
    StandIn::start(properties, |request| {
        let AMQPClass::Basic(basic::AMQPMethod::Consume(consume)) = request else { return None };
        let is_bad = consume.queue.as_str() == "log" && start_of(consume)?.as_bool().is_some();
        is_bad.then(|| close_channel(406, "x-stream-offset must be an integer"))
    })
}

#[test]
fn a_lavinmq_stream_is_read_from_our_own_position_and_never_from_the_brokers() {
    let (broker, data_dir) = (lavinmq(), tempfile::tempdir().unwrap());
    let source = broker.source(json!({"queue": "log", "decoding": {"codec": "json"}}));
    let run = || {
        Launch::run(merged(pipeline(source.clone()), json!({"data_dir": data_dir.path()}))).start()
    };
    let mut first = run();
    first.wait_for_numbers(1..6);
    first.stop();
    let mut second = run();
    second.wait_for_log("starts at offset 6");
    second.stop();
    assert_eq!(second.line_count(), 0);
    assert!(consumers(&broker).iter().all(|consume| start_of(consume).is_some()));
}

#[test]
fn a_lavinmq_queue_is_not_taken_for_a_stream() {
    let broker = lavinmq();
    let mut process = Process::run(broker.source(json!({"queue": "bad", "consumers": 2})));
    process.wait_for_lines(2);
    process.stop();
    assert!(!process.log().contains("stream"));
    let needs_stream = broker.source(json!({"queue": "bad", "stream": {}}));
    assert!(Process::run(needs_stream).failure().contains("is no stream"));
}
