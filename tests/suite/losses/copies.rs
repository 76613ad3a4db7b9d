//! What a copy in the quarantine holds, where it goes, and that a replay gives the same events.

use std::{fs, future::pending};

use amqp_source::{Pipeline, Replayed};
use lapin::types::AMQPValue;

use super::*;
use crate::support::{RawMessage, url_as};

for_each_protocol!(a_replay_gives_the_same_events_from_the_queue_and_the_file);

fn quarantine_all(source: &Source, count: u64) -> Vec<Event> {
    let seen = Stored::default();
    let record = seen.clone();
    let host = Host::run(
        source.clone(),
        sink::from_fn(move |batch| {
            if batch.len() == 1 {
                record.add(&batch);
            }
            async { Err(Failure::Refuse("too ugly".into())) }
        }),
    );
    host.wait_until(|now| now.quarantined == count);
    host.stop();
    seen.events()
}

fn replay(source: &Source, sink: impl Sink) -> (u64, u64) {
    let pipeline = Pipeline::new().with_source(source.clone()).with_sink("out", ["in"], sink);
    let Replayed { delivered, kept, .. } =
        block_on(pipeline.replay_quarantine(pending::<()>())).unwrap();
    (delivered, kept)
}

/// All that an event says, but for which broker delivered it and whether it had done so before.
fn described(events: &[Event]) -> Vec<String> {
    let describe = |event: &Event| {
        let metadata = amqp_source::event::Metadata {
            redelivered: false,
            broker_product: Default::default(),
            ..(**event.metadata()).clone()
        };
        format!("{:?} {:?} {metadata:?}", event.data(), event.raw())
    };
    events.iter().map(describe).collect()
}

fn a_replay_gives_the_same_events_from_the_queue_and_the_file(protocol: Protocol) {
    for user in ["guest", "reader"] {
        let (queue, data_dir, stored) =
            (Queue::classic(), tempfile::tempdir().unwrap(), Stored::default());
        queue.publish([Message::new(b"one \xff")
            .key("db.error")
            .headers(json!({"tenant": 4}))
            .with(|properties| {
                properties.with_expiration("600000".into()).with_user_id("guest".into())
            })]);
        // RabbitMQ cannot convert such names for an AMQP 1.0 consumer.
        let (key, name) = if protocol == Protocol::AMQP_091 {
            (&b"k\xe9y"[..], &b"n\xe4me"[..])
        } else {
            (&b"key"[..], &b"name"[..])
        };
        RawMessage { key, correlation_id: key, headers: &[(name, b"v")], body: b"two" }
            .publish(&queue);
        let settings =
            json!({"connection_string": url_as(user, user), "decoding": {"codec": "bytes"}});
        let source = protocol.build(&queue, settings).with_data_dir(data_dir.path());

        let refused = quarantine_all(&source, 2);
        queue.assert_left(0);
        let places =
            Vec::from_iter(listed(&source).into_iter().map(|kept| kept.place.ends_with(".jsonl")));
        assert_eq!(places, [user == "reader"; 2], "a user who may only read has the file");
        assert_eq!(replay(&source, refusing_all()), (0, 2));
        assert_eq!(replay(&source, stored.sink()), (2, 0));
        assert_eq!(described(&stored.events()), described(&refused));
        assert!(listed(&source).is_empty());
    }
}

#[test]
fn a_copy_has_the_properties_but_for_those_that_would_lose_or_misroute_it() {
    let (queue, bystander) = (Queue::quorum(), Queue::classic());
    let message = Message::new(b"POISON \xff")
        .key("db.error")
        .headers(json!({"tenant": 4, "CC": [bystander.name]}));
    queue.publish([message.with(|properties| {
        properties.with_correlation_id("c-7".into()).with_expiration("60000".into())
    })]);
    quarantine_all(&source(queue.source(json!({}))), 1);

    let [copy] = &*queue.take_quarantined() else { panic!("one message is quarantined") };
    let (properties, headers) =
        (&copy.properties, copy.properties.headers().as_ref().unwrap().inner());
    assert_eq!(
        (&*copy.data, properties.correlation_id()),
        (&b"POISON \xff"[..], &Some("c-7".into()))
    );
    assert_eq!((properties.expiration(), properties.delivery_mode()), (&None, &Some(2)));
    assert_eq!((&headers["tenant"], bystander.ready()), (&AMQPValue::LongLongInt(4), 0));
    let text = |name: &str| {
        headers[&*format!("x-quarantine-{name}")].as_long_string().unwrap().to_string()
    };
    assert_eq!(
        ["cause", "sink", "exchange", "routing-key"].map(text),
        ["too ugly", "out", &queue.name, "db.error"]
    );
}

#[test]
fn a_replicated_quarantine_outlasts_any_number_of_listings() {
    let queue = Queue::quorum();
    queue.publish_numbered(0..1);
    let source = source(queue.source(json!({})));
    quarantine_all(&source, 1);
    (0..25).for_each(|_| assert_eq!(listed(&source).len(), 1));
    let arguments = crate::support::table(&json!({"x-queue-type": "classic"}));
    let (name, durable) =
        (format!("{}.quarantine", queue.name), lapin::options::QueueDeclareOptions::durable());
    let as_classic = queue
        .client
        .attempt(async |channel| channel.queue_declare(name.into(), durable, arguments).await);
    assert!(as_classic.is_err(), "the quarantine of a quorum queue is one too");
}

#[test]
fn a_replay_removes_only_what_was_delivered_and_ends_when_a_sink_only_fails() {
    for user in ["guest", "reader"] {
        let (queue, data_dir, stored) =
            (Queue::classic(), tempfile::tempdir().unwrap(), Stored::default());
        queue.publish_numbered(0..10);
        let settings = json!({"connection_string": url_as(user, user)});
        let source = source(queue.source(settings)).with_data_dir(data_dir.path());
        quarantine_all(&source, 10);
        assert_eq!(
            replay(&source, picky(&stored, Failure::Refuse, |event| number(event) % 4 == 1)),
            (7, 3)
        );
        if user == "guest" {
            assert_eq!(replay(&source, picky(&stored, Failure::Retry, |_| true)), (0, 3));
        }
        assert_eq!(numbers_of(listed(&source).into_iter().map(|kept| kept.body)), [1, 5, 9].into());
    }
}

#[test]
fn with_no_queue_and_no_disk_the_message_waits_until_there_is_one() {
    let (queue, folder) = (Queue::classic(), tempfile::tempdir().unwrap());
    queue.publish_numbered(0..1);
    let data_dir = folder.path().join("data");
    fs::write(&data_dir, "a file is in the way").unwrap();
    let settings = json!({"connection_string": url_as("reader", "reader")});
    let source = source(queue.source(settings)).with_data_dir(&data_dir);
    let host = Host::run(source.clone(), refusing_all());
    host.wait_until(|now| now.refused == 1);
    host.stop();
    queue.assert_left(1);

    let host = Host::run(source.clone(), refusing_all());
    host.wait_until(|now| now.refused == 1);
    fs::remove_file(&data_dir).unwrap();
    host.wait_until(|now| now.quarantined == 1);
    host.stop();
    queue.assert_left(0);
}

#[test]
fn the_chunks_of_a_refused_frame_are_quarantined_and_joined_again() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    let chunk =
        |index: u8, text: &str| [b"\x1e\x0fmessage1", &[index, 2][..], text.as_bytes()].concat();
    queue.publish([chunk(0, r#"{"n""#), chunk(1, ":5}")]);
    let source = source(queue.source(json!({"framing": {"method": "chunked_gelf"}})));
    quarantine_all(&source, 2);
    assert_eq!((replay(&source, stored.sink()), stored.numbers()), ((2, 0), vec![5]));
}

#[test]
fn a_file_of_version_1_opens_and_a_damaged_line_stays() {
    const LINE: &str = r#"{"version":1,"time":"2026-12-31T12:00:01Z","cause":"too ugly","sink":"out","offset":7,"timestamp":"2026-12-31T12:00:00Z","format":"amqp-0-9-1","exchange_base64":"bG9ncw==","routing_key_base64":"ZGIuZXJyb3I=","envelope_base64":"BAADYy03","body_base64":"eyJuIjoxfQ=="}"#;
    let (data_dir, stored) = (tempfile::tempdir().unwrap(), Stored::default());
    let path = data_dir.path().join("quarantine/in-format_1_quarantine-bc1f3bc795da528d.jsonl");
    fs::create_dir(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("\u{feff}{LINE}\r\n\r\n{{\"version\":3}}\n{{\"vers")).unwrap();
    let settings = json!({"connection_string": url_as("guest", "guest"), "queue": "format-1", "decoding": {"codec": "json"}});
    let renamed = Source::new("new", crate::support::source_config(&settings)).unwrap();
    let mut reader = renamed.with_data_dir(data_dir.path()).quarantine();
    assert!(block_on(reader.next_message()).unwrap().is_none() && reader.others() == 1);
    assert_eq!(replay(&source(settings).with_data_dir(data_dir.path()), stored.sink()), (1, 2));

    let metadata = stored.events()[0].metadata().clone();
    assert_eq!((stored.numbers(), metadata.offset), (vec![1], 7));
    assert_eq!(
        format!("{} {} {}", metadata.exchange, metadata.routing_key, metadata.timestamp),
        "logs db.error 2026-12-31T12:00:00Z"
    );
    assert_eq!(metadata.properties.get("correlation_id"), Some(&"c-7".into()));
    assert_eq!(fs::read_to_string(path).unwrap(), "{\"version\":3}\n{\"vers\n");
}

#[test]
fn headers_of_version_1_open() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    let mut headers = crate::support::table(&json!({
        "x-quarantine-version": 1,
        "x-quarantine-cause": "too ugly",
        "x-quarantine-time": "2026-12-31T12:00:01Z",
        "x-quarantine-exchange": "logs",
        "x-quarantine-routing-key": "db.error",
        "x-quarantine-offset": 7,
        "x-quarantine-timestamp": "2026-12-31T12:00:00Z",
        "x-quarantine-format": "amqp-0-9-1",
    }));
    headers.insert(
        "x-quarantine-envelope".into(),
        AMQPValue::ByteArray(b"\x04\x00\x03c-7".to_vec().into()),
    );
    let name = format!("{}.quarantine", queue.name);
    queue.client.declare_queue(&name, lapin::options::QueueDeclareOptions::durable(), &json!({}));
    let copy =
        Message::numbered(1, 0).key(&name).with(|properties| properties.with_headers(headers));
    queue.client.publish("", [copy]);
    assert_eq!(replay(&source(queue.source(json!({}))), stored.sink()), (1, 0));

    let metadata = stored.events()[0].metadata().clone();
    assert_eq!(
        format!(
            "{} {} {} {}",
            metadata.exchange, metadata.routing_key, metadata.offset, metadata.timestamp
        ),
        "logs db.error 7 2026-12-31T12:00:00Z"
    );
    assert_eq!(
        (metadata.properties.get("correlation_id"), metadata.headers.len()),
        (Some(&"c-7".into()), 0)
    );
}
