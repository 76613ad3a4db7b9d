//! What arrives.

use super::*;
use crate::support::{Protocol, for_each_protocol};

for_each_transport!(
    every_signal_arrives_as_it_was_sent,
    a_backlog_arrives_in_requests_of_at_most_4_mib
);
for_each_protocol!(other_logs_get_their_loggers_fields_and_the_brokers_name);

fn every_signal_arrives_as_it_was_sent(transport: Transport) {
    let (queue, receiver) = (Queue::classic(), Receiver::over(transport, |_, _| accept()));
    let own = || vec![attribute("db.system", "postgresql")];
    let sent = [
        logs(own()).encode_to_vec(),
        metrics(own()).encode_to_vec(),
        traces(own()).encode_to_vec(),
    ];
    queue.publish(&sent);
    let options = json!({"compression": "gzip", "max_in_flight": 1});
    let mut process = launch(&queue, "otlp", &receiver, options).start();
    let requests = receiver.wait_for_requests(3);
    process.stop();
    queue.assert_left(0);

    let targets = match transport {
        Transport::Http => ["/v1/logs", "/v1/metrics", "/v1/traces"].map(String::from),
        Transport::Grpc => ["logs.v1.Logs", "metrics.v1.Metrics", "trace.v1.Trace"]
            .map(|name| format!("/opentelemetry.proto.collector.{name}Service/Export")),
    };
    let encoding = if transport == Transport::Grpc { "grpc-encoding" } else { "content-encoding" };
    for ((request, target), body) in requests.iter().zip(targets).zip(sent) {
        assert_eq!((&request.target, &request.body[..]), (&target, &body[..]));
        assert_eq!(request.headers[encoding], "gzip");
    }
}

#[test]
fn what_came_from_otlp_gets_attributes_when_they_are_asked_for() {
    let (queue, receiver) = (Queue::classic(), Receiver::start(|_, _| accept()));
    queue.publish([metrics(Vec::new()).encode_to_vec()]);
    let options = json!({"amqp_attributes": true, "resource": {"region": "eu"}});
    let _process = launch(&queue, "otlp", &receiver, options).start();
    let mut expected = metrics(vec![
        attribute("messaging.system", "rabbitmq"),
        attribute("messaging.destination.name", &format!("{}:app.info", queue.name)),
        attribute("rabbitmq.destination.routing_key", "app.info"),
    ]);
    let resource = expected.resource_metrics[0].resource.as_mut().unwrap();
    resource.attributes.push(attribute("region", "eu"));
    assert_eq!(receiver.wait_for_requests(1)[0].decode::<ExportMetricsServiceRequest>(), expected);
}

fn other_logs_get_their_loggers_fields_and_the_brokers_name(protocol: Protocol) {
    let (queue, receiver) = (Queue::classic(), Receiver::start(|_, _| accept()));
    queue.publish([r#"{"level":50,"time":1741083072000,"hostname":"web2","msg":"paid"}"#]);
    let _process = launch_alone(protocol.source(&queue, json!({})), &receiver, json!({})).start();
    let request: ExportLogsServiceRequest = receiver.wait_for_requests(1)[0].decode();
    let group = &request.resource_logs[0];
    assert_eq!(group.resource.as_ref().unwrap().attributes, [attribute("host.name", "web2")]);
    let record = &group.scope_logs[0].log_records[0];
    assert_eq!((&record.body, record.severity_number), (&text("paid"), 17));
    assert_eq!(record.time_unix_nano, 1_741_083_072_000_000_000);
    assert!(record.attributes.contains(&attribute("messaging.system", "rabbitmq")));
}

fn a_backlog_arrives_in_requests_of_at_most_4_mib(transport: Transport) {
    let receiver = Receiver::over(transport, |_, _| accept());
    let lines: Vec<_> =
        (0..6).map(|n| n.to_string().repeat(if n < 3 { 3 << 19 } else { 1 })).collect();
    let _running =
        send_lines(&Vec::from_iter(lines.iter().map(String::as_str)), &receiver, json!({}));
    assert!(receiver.wait_for_logs(6) == lines);
    assert!(receiver.requests().iter().all(|request| request.body.len() <= 4 << 20));
}

#[test]
fn a_batchs_signals_and_inexpressible_events_each_have_their_own_fate() {
    let queue = Queue::classic();
    let receiver = Receiver::start(|n, _| if n == 1 { answer(503, &[], "") } else { accept() });
    let events = json!([
        {"log": {"message": "a"}},
        {"metric": {"name": "users", "kind": "absolute", "set": {"values": ["ada"]}}},
        {"metric": {"name": "load", "kind": "absolute", "gauge": {"value": 1.5}}},
    ]);
    queue.publish([events.to_string()]);
    let mut process = launch(&queue, "native_json", &receiver, json!({"max_in_flight": 1})).start();
    receiver.wait_for_requests(3);
    let [event] = &refused(&process, 1)[..] else { panic!("several events were refused") };
    process.stop();

    assert_eq!(event["refuse_error"], "sink `out`: OTLP has no metric of the type `set`");
    let targets: Vec<_> = receiver.requests().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/v1/logs", "/v1/metrics", "/v1/metrics"]);
    queue.assert_left(0);
}
