//! What is particular to consuming on a host's own lapin channel.

use amqp_source::{
    BrokerErrorKind, Error, Source,
    event::{Event, Metadata},
};
use fastrand::Rng;
use lapin::{
    BasicProperties, Channel,
    options::QueueDeclareOptions,
    types::{AMQPValue, DecimalValue, FieldTable},
};
use tempfile::TempDir;

use super::*;
use crate::support::{Client, Message, Withheld, block_on, broker_url, unique_name, wait_for};

fn new_channel(client: &Client) -> Channel {
    client.attempt(async |channel| Ok(channel)).unwrap()
}

fn on(channel: &Channel, queue: &Queue, settings: Value) -> Source {
    source(queue.source(settings)).with_channel(channel.clone())
}

fn close(channel: &Channel) {
    block_on(channel.close(200, "".into())).unwrap();
}

#[test]
fn the_hosts_own_deliveries_and_prefetch_are_left_alone() {
    let (queue, hosts, stored) =
        (filled_queue(Protocol::AMQP_091), Queue::classic(), Stored::default());
    let channel = new_channel(&queue.client);
    hosts.publish_numbered(0..1);
    block_on(channel.basic_qos(7, Default::default())).unwrap();
    block_on(channel.basic_get(hosts.name.as_str().into(), Default::default())).unwrap().unwrap();

    let host = Host::run(on(&channel, &queue, small_window()), stored.sink());
    stored.wait_for(COUNT as usize);
    host.stop();
    assert_eq!((channel.status().qos().prefetch_count, hosts.ready()), (Some(7), 0));
    close(&channel);
    hosts.assert_left(1);
    queue.assert_left(0);
}

#[test]
fn two_sources_on_one_channel_settle_only_their_own_messages() {
    let (slow, quick) = (Queue::quorum(), filled_queue(Protocol::AMQP_091));
    let (channel, withheld, stored) =
        (new_channel(&slow.client), Withheld::default(), Stored::default());
    slow.publish_numbered(0..5);
    let first = Host::run(on(&channel, &slow, json!({})), withheld.clone());
    let unanswered = withheld.take(5);
    let second = Host::run(on(&channel, &quick, small_window()), stored.sink());
    stored.wait_for(COUNT as usize);
    second.stop();
    quick.assert_left(0);

    // A run that is dropped gives its messages back, though the channel stays open.
    drop((first, unanswered));
    assert_eq!(left_in(&slow, 5), all(0..5));
    assert!(channel.status().connected());
}

#[test]
fn a_closed_channel_ends_the_run_and_loses_nothing() {
    let (queue, withheld) = (Queue::classic(), Withheld::default());
    let channel = new_channel(&queue.client);
    queue.publish_numbered(0..5);
    let host = Host::run(on(&channel, &queue, json!({})), withheld.clone());
    let late = withheld.take(5);
    // The broker closes a channel on which an unknown tag is acknowledged.
    block_on(channel.basic_ack(999, Default::default())).unwrap();
    host.wait_until(|now| !now.is_ready);
    late.into_iter().for_each(Receipt::confirm);

    let Error::Broker { error, .. } = host.failure() else { panic!("another error") };
    assert_eq!(error.kind(), BrokerErrorKind::Unavailable);
    assert!(error.to_string().contains("unknown delivery tag 999"), "{error}");
    assert_eq!(left_in(&queue, 5), all(0..5));
}

#[test]
fn a_channel_that_the_host_closes_ends_the_run() {
    let queue = Queue::classic();
    let channel = new_channel(&queue.client);
    let host = Host::run(on(&channel, &queue, json!({})), Stored::default().sink());
    host.wait_until_ready();
    close(&channel);
    assert!(host.failure().to_string().contains("the host's channel is closed"));
}

#[test]
fn a_deleted_queue_is_waited_for_and_the_channel_stays_open() {
    let (queue, stored) = (Queue::classic(), Stored::default());
    let host = Host::run(on(&new_channel(&queue.client), &queue, json!({})), stored.sink());
    host.wait_until_ready();
    queue.delete();
    host.wait_until(|now| !now.is_ready);
    queue.declare();
    queue.publish_numbered(0..5);
    stored.wait_for(5);
    host.stop();
    queue.assert_left(0);
}

#[test]
fn an_exclusive_auto_delete_queue_of_the_hosts_connection_is_read() {
    let (client, name, stored) = (Client::connect(), unique_name(), Stored::default());
    let options = QueueDeclareOptions { exclusive: true, auto_delete: true, ..Default::default() };
    client.declare_queue(&name, options, &json!({}));
    client.publish("", [Message::new("x").key(&name)]);
    let source = source(json!({"connection_string": broker_url(), "queue": name}));
    let host = Host::run(source.with_channel(client.channel.clone()), stored.sink());
    stored.wait_for(1);
    host.stop();
    wait_for("the queue to go", || client.status(&name).is_none());
}

#[test]
fn a_stream_is_resumed_where_the_last_run_stopped() {
    let (queue, folder, stored) = (Queue::stream(), TempDir::new().unwrap(), Stored::default());
    let channel = new_channel(&queue.client);
    for end in [10, 20] {
        queue.publish_numbered(end - 10..end);
        let source = on(&channel, &queue, json!({"stream": {"offset": "first"}}))
            .with_position_store(amqp_source::position::FileStore::new(folder.path()));
        let host = Host::run(source, stored.sink());
        stored.wait_for(end as usize);
        host.stop();
    }
    let offsets = Vec::from_iter(stored.events().iter().map(|event| event.metadata().offset));
    assert_eq!((stored.numbers(), offsets), (all(0..20), all(0..20)));
}

#[test]
fn both_links_give_the_same_events_for_random_messages() {
    const MESSAGES: usize = 400;
    let (own, hosts, mut rng) = (Queue::classic(), Queue::classic(), Rng::with_seed(11));
    own.client.bind(&hosts.name, &own.name, "");
    own.publish((0..MESSAGES).map(|_| random_message(&mut rng)));
    let read = |link: Protocol, queue| {
        let stored = Stored::default();
        let host = Host::run(link.build(queue, json!({})), stored.sink());
        stored.wait_for(MESSAGES);
        host.stop();
        Vec::from_iter(stored.events().iter().map(describe))
    };
    let (expected, events) = (read(Protocol::AMQP_091, &own), read(Protocol::HOST_CHANNEL, &hosts));
    assert_eq!((expected.len(), events.len()), (MESSAGES, MESSAGES));
    for (event, expected) in events.iter().zip(&expected) {
        assert_eq!(event, expected);
    }
}

/// All of an event but its time of receipt.
fn describe(event: &Event) -> String {
    let mut metadata = Metadata::clone(event.metadata());
    if metadata.properties.get("timestamp").is_none() {
        metadata.timestamp = Default::default();
    }
    format!("{metadata:?} {:?} {:?}", event.data(), event.decode_error())
}

fn random_message(rng: &mut Rng) -> Message {
    type Setter = fn(BasicProperties, &mut Rng) -> BasicProperties;
    let setters: [Setter; _] = [
        |all, rng| all.with_headers(random_table(rng, 3)),
        |all, rng| all.with_content_type(random_text(rng).into()),
        |all, rng| all.with_content_encoding(random_text(rng).into()),
        |all, rng| all.with_delivery_mode(rng.u8(1..=2)),
        |all, rng| all.with_priority(rng.u8(..)),
        |all, rng| all.with_correlation_id(random_text(rng).into()),
        |all, rng| all.with_reply_to(random_text(rng).into()),
        |all, rng| all.with_expiration(rng.u32(600_000..).to_string().into()),
        |all, rng| all.with_message_id(random_text(rng).into()),
        |all, rng| all.with_timestamp(rng.u64(..2_000_000_000_000)),
        |all, rng| all.with_type(random_text(rng).into()),
        |all, rng| all.with_app_id(random_text(rng).into()),
    ];
    let properties = setters
        .iter()
        .fold(BasicProperties::default(), |all, set| if rng.bool() { set(all, rng) } else { all });
    let body = match rng.u8(..50) {
        // This takes several frames.
        0 => json!({"text": "x".repeat(rng.usize(130_000..300_000))}).to_string().into(),
        1..20 => random_bytes(rng),
        _ => json!({"n": rng.i64(..), "text": random_text(rng)}).to_string().into(),
    };
    Message { key: random_text(rng), body, properties }
}

fn random_table(rng: &mut Rng, depth: u8) -> FieldTable {
    let mut table = FieldTable::default();
    for _ in 0..rng.u8(..8) {
        table.insert(random_text(rng).into(), random_value(rng, depth));
    }
    table
}

fn random_value(rng: &mut Rng, depth: u8) -> AMQPValue {
    match rng.u8(..if depth == 0 { 16 } else { 18 }) {
        0 => AMQPValue::Void,
        1 => AMQPValue::Boolean(rng.bool()),
        2 => AMQPValue::ShortShortInt(rng.i8(..)),
        3 => AMQPValue::ShortShortUInt(rng.u8(..)),
        4 => AMQPValue::ShortInt(rng.i16(..)),
        5 => AMQPValue::ShortUInt(rng.u16(..)),
        6 => AMQPValue::LongInt(rng.i32(..)),
        7 => AMQPValue::LongUInt(rng.u32(..)),
        8 => AMQPValue::LongLongInt(rng.i64(..)),
        9 => AMQPValue::Float(rng.f32() * 1e6),
        10 => AMQPValue::Double(rng.f64() - 0.5),
        11 => AMQPValue::DecimalValue(DecimalValue { scale: rng.u8(..12), value: rng.u32(..) }),
        12 => AMQPValue::Timestamp(rng.u64(..) >> rng.u8(..64)),
        13 => AMQPValue::LongString(random_text(rng).into()),
        14 => AMQPValue::LongString(random_bytes(rng).into()),
        15 => AMQPValue::ByteArray(random_bytes(rng).into()),
        16 => AMQPValue::FieldTable(random_table(rng, depth - 1)),
        _ => {
            let items = (0..rng.u8(..4)).map(|_| random_value(rng, depth - 1));
            AMQPValue::FieldArray(Vec::from_iter(items).into())
        }
    }
}

fn random_text(rng: &mut Rng) -> String {
    (0..rng.u8(..12))
        .map(|_| if rng.u8(..4) == 0 { rng.char(..) } else { rng.lowercase() })
        .collect()
}

fn random_bytes(rng: &mut Rng) -> Vec<u8> {
    (0..rng.u8(..20)).map(|_| rng.u8(..)).collect()
}
