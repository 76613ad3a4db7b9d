//! What is particular to the stream protocol.

use std::io::Write;

use amqp_source::config::SourceConfig;
use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::support::{
    Host, Stored, broker_url, number, source,
    stream_client::{entry, sized},
    stream_tls_port, stream_url, tls_file,
};

const STREAM: Protocol = Protocol::STREAM;

fn numbered(numbers: Range<u64>) -> Vec<Vec<u8>> {
    numbers.map(|n| entry(&Message::numbered(n, 0).body)).collect()
}

fn batch(compression: u8, numbers: Range<u64>, compress: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let (count, plain) = (numbers.clone().count() as u16, numbered(numbers).concat());
    let sizes = [&count.to_be_bytes()[..], &(plain.len() as u32).to_be_bytes()].concat();
    [vec![0x80 | compression << 4], sizes, sized(&compress(&plain))].concat()
}

fn written<W: Write>(mut writer: W, bytes: &[u8]) -> W {
    writer.write_all(bytes).unwrap();
    writer
}

#[test]
fn events_are_those_of_amqp() {
    let stream = Queue::stream();
    let described =
        Message::numbered(0, 0).headers(json!({"tenant": "a", "try": 2})).with(|properties| {
            properties.with_message_id("m".into()).with_content_type("application/json".into())
        });
    stream.publish([described, Message::numbered(1, 0).key("")]);
    stream.stream_client().publish(&numbered(2..3)).unwrap();
    let read = |protocol: Protocol, settings: &Value| {
        let process =
            Process::run(protocol.source(&stream, merged(from("first"), settings.clone())));
        let timeless = |event| merged(event, json!({"timestamp": null}));
        Vec::from_iter(process.wait_for_events(3).into_iter().map(timeless))
    };
    assert_eq!(read(STREAM, &json!({})), read(Protocol::AMQP_091, &json!({})));
    let everything = json!({"headers_key": "headers", "properties_key": "properties"});
    let [ours, amqp] = [STREAM, Protocol::AMQP_10].map(|protocol| read(protocol, &everything));
    assert_eq!(ours[..2], amqp[..2]);
}

#[test]
fn sub_entry_batches_are_read_in_every_compression() {
    let stream = Queue::stream();
    let entries = [
        batch(0, 0..10, <[u8]>::to_vec),
        batch(1, 10..20, |plain| {
            written(GzEncoder::new(Vec::new(), Compression::fast()), plain).finish().unwrap()
        }),
        batch(2, 20..30, |plain| {
            written(snap::write::FrameEncoder::new(Vec::new()), plain).into_inner().unwrap()
        }),
        batch(3, 30..40, |plain| {
            written(lz4_flex::frame::FrameEncoder::new(Vec::new()), plain).finish().unwrap()
        }),
        batch(4, 40..50, |plain| zstd::encode_all(plain, 0).unwrap()),
    ];
    stream.stream_client().publish(&[&entries[..], &numbered(50..52)].concat()).unwrap();
    assert_reads(Process::run(STREAM.source(&stream, from("first"))), 0..52);
    assert_reads(Process::run(STREAM.source(&stream, from(15))), 15..52);
}

#[test]
fn a_range_reaches_the_end_of_a_chunk_that_is_larger_than_any_prefetch() {
    let (stream, data_dir) = (Queue::stream(), tempdir().unwrap());
    let zstd = |plain: &[u8]| zstd::encode_all(plain, 0).unwrap();
    let entries = [0..40_000, 40_000..80_000].map(|numbers| batch(4, numbers, zstd));
    stream.stream_client().publish(&entries).unwrap();
    let launch = launch(STREAM.source(&stream, json!({})), data_dir.path());
    let mut process = launch.args(["--from", "79998"]).start();
    assert!(process.wait().success());
    assert_eq!(process.numbers(), [79_998, 79_999]);
}

#[test]
fn a_broken_batch_is_undecodable_and_a_bare_body_is_read() {
    let stream = Queue::stream();
    let entries = [batch(1, 0..3, |_| b"no gzip".into()), sized(&Message::numbered(3, 0).body)];
    stream.stream_client().publish(&entries).unwrap();
    let events = Process::run(STREAM.source(&stream, from("first"))).wait_for_events(2);
    assert!(events[0]["decode_error"].to_string().contains("sub-entry batch"));
    assert_eq!((&events[1]["n"], &events[1]["offset"]), (&json!(3), &json!(3)));
}

#[test]
fn a_stalled_sink_keeps_memory_bounded() {
    let stream = Queue::stream();
    let (mut client, entries) = (stream.stream_client(), vec![entry(&[b'x'; 100_000]); 8]);
    (0..150).for_each(|_| client.publish(&entries).unwrap());
    let settings = json!({"decoding": {"codec": "bytes"}, "max_in_flight_bytes": "8 MiB"});
    let source = STREAM.source(&stream, merged(from("first"), settings));
    let mut process = Launch::run(pipeline(source)).stalled().start();
    process.wait_for_log("consuming");
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(process.peak_mib() < 100, "{} MiB for a stream of 120 MB", process.peak_mib());
    process.read_output();
    process.wait_for_lines(1200);
}

#[test]
fn tls_checks_the_brokers_certificate() {
    let stream = Queue::stream();
    stream.publish_numbered(0..3);
    let url = format!("rabbitmq-stream+tls://localhost:{}", stream_tls_port());
    let run = |tls| {
        Process::run(
            stream.source(merged(from("first"), json!({"connection_string": url, "tls": tls}))),
        )
    };
    assert_reads(run(json!({"ca_file": tls_file("ca.pem")})), 0..3);
    let wrong_name = json!({"ca_file": tls_file("ca.pem"), "server_name": "other.test"});
    assert!(run(wrong_name).failure().contains("TLS failed"));
}

#[test]
fn a_wrong_login_or_port_is_an_error_that_says_so() {
    let stream = Queue::stream();
    for (url, cause) in [
        (stream_url().replace(":guest@", ":wrong@"), "the login is refused"),
        (stream_url().replace("/%2f", "/nowhere"), "the virtual host is missing"),
        (broker_url().replace("amqp:", "rabbitmq-stream:"), "the port speaks AMQP"),
    ] {
        let mut process = Process::run(STREAM.source(&stream, json!({"connection_string": url})));
        assert!(process.failure().contains(cause), "{cause}");
    }
}

#[test]
fn a_refused_message_goes_to_the_quarantine_queue_or_without_amqp_to_the_file() {
    for amqp_url in [Some(broker_url()), None] {
        let (stream, stored, data_dir) = (Queue::stream(), Stored::default(), tempdir().unwrap());
        stream.publish_numbered(0..3);
        stream.stream_client().publish(&numbered(3..6)).unwrap();
        let settings = json!({"stream": {"offset": "first", "amqp_connection_string": amqp_url}});
        let source = source(STREAM.source(&stream, settings)).with_data_dir(data_dir.path());
        let sink = amqp_source::sink::from_fn(|batch| {
            let is_refused = batch.iter().any(|event| number(event) % 3 == 1);
            async move {
                if is_refused {
                    Err(amqp_source::sink::Failure::Refuse("no".into()))
                } else {
                    Ok(())
                }
            }
        });
        let host = Host::run(source.clone(), sink);
        host.wait_until(|now| now.quarantined == 2 && now.in_flight == 0);
        host.stop();
        let queue = stream.client.status(&format!("{}.quarantine", stream.name));
        assert_eq!(queue.is_some(), amqp_url.is_some());

        let replay = amqp_source::Pipeline::new().with_source(source).with_sink(
            "out",
            ["in"],
            stored.sink(),
        );
        crate::support::block_on(replay.replay_quarantine(std::future::pending::<()>())).unwrap();
        assert_eq!(stored.sorted_numbers(), [1, 4]);
    }
}

#[test]
fn settings_that_the_protocol_cannot_honour_are_refused() {
    let (amqp, stream) = ("amqp://broker.test", "rabbitmq-stream://broker.test:7000");
    for (url, settings, key) in [
        (amqp, json!({"protocol": "stream"}), "connection_string"),
        (amqp, json!({"stream": {"group": "g"}}), "stream.group"),
        (amqp, json!({"stream": {"super_stream": true}}), "stream.super_stream"),
        (stream, json!({"protocol": "1.0"}), "connection_string"),
        (stream, json!({"stream": {"group": ""}}), "stream.group"),
        (stream, json!({"consumers": 2}), "consumers"),
        (stream, json!({"declare": {"queue": {}}}), "stream.amqp_connection_string"),
        (stream, json!({"tls": {}}), "tls"),
    ] {
        let settings = merged(json!({"connection_string": url, "queue": "q"}), settings);
        let config = SourceConfig::from_yaml(&settings.to_string()).unwrap();
        let error = amqp_source::Source::new("in", config).unwrap_err().to_string();
        assert!(error.contains(key), "{error}");
    }
}
