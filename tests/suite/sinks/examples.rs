//! Each program in `examples/`, but for its `main`, against the broker.

use std::fs::{self, File};

use amqp_source::Pipeline;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Host, lines, wait_for_events};
use crate::support::{Queue, broker_url, wait_for};

#[expect(dead_code)]
#[path = "../../../examples/batching_sink.rs"]
mod batching_sink;
#[expect(dead_code)]
#[path = "../../../examples/custom_codec.rs"]
mod custom_codec;
#[expect(dead_code)]
#[path = "../../../examples/embedded.rs"]
mod embedded;
#[expect(dead_code)]
#[path = "../../../examples/own_channel.rs"]
mod own_channel;
#[cfg(all(feature = "avro", feature = "protobuf"))]
#[expect(dead_code)]
#[path = "../../../examples/typed_events.rs"]
mod typed_events;

#[test]
fn the_batching_sink_stores_every_message_once() {
    let (queue, folder) = (Queue::classic(), TempDir::new().unwrap());
    queue.publish((0..1500).map(|n| n.to_string()));
    let (name, path) = (queue.name.clone(), folder.path().to_owned());
    let host = Host::start(async |stop| batching_sink::run(&broker_url(), name, path, stop).await);
    let stored = || {
        let objects = fs::read_dir(&folder).unwrap();
        objects.flat_map(|object| lines(&object.unwrap().path())).collect::<Vec<_>>()
    };
    wait_for("every message", || stored().len() >= 1500);
    host.stop();

    let number = |line: &String| -> u32 {
        serde_json::from_str::<Value>(line).unwrap()["message"].as_str().unwrap().parse().unwrap()
    };
    let mut numbers: Vec<_> = stored().iter().map(number).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..1500));
    queue.assert_left(0);
}

#[test]
fn the_custom_framer_and_codec_are_found_by_name() {
    let (queue, folder) = (Queue::classic(), TempDir::new().unwrap());
    queue.publish(["user=ada,role=admin;oops;user=bob"]);
    let file = folder.path().join("out");
    let yaml = custom_codec::PIPELINE
        .replace("${QUEUE}", &queue.name)
        .replace("stdout", &format!("file, path: {}", json!(file)));
    let pipeline = Pipeline::from_yaml(&yaml, &custom_codec::registry()).unwrap();
    let host = Host::start(async |stop| Ok(pipeline.run(stop).await?));
    let events = wait_for_events(&file, 3);
    host.stop();

    assert_eq!(
        [&events[0]["user"], &events[0]["role"], &events[2]["user"]],
        ["ada", "admin", "bob"]
    );
    assert_eq!([&events[1]["message"], &events[1]["decode_error"]], ["oops", "a pair has no `=`"]);
    queue.assert_left(0);
}

#[test]
fn the_embedded_source_is_read_from_the_hosts_config() {
    let (queue, folder) = (Queue::classic(), TempDir::new().unwrap());
    queue.publish([r#"{"level":"info"}"#, r#"{"level":"error","message":"no disk"}"#]);
    let file = folder.path().join("alerts");
    let settings = embedded::settings(&broker_url(), &queue.name).unwrap();
    let host = Host::start(|stop| embedded::run(settings, File::create(&file).unwrap(), stop));
    wait_for("an alert", || !lines(&file).is_empty());
    host.stop();

    assert_eq!(lines(&file), [r#"app.info: "no disk""#]);
    queue.assert_left(0);
}

#[cfg(all(feature = "avro", feature = "protobuf"))]
#[test]
fn the_host_gets_its_own_type_from_protobuf_and_from_avro() {
    for (codec, order) in
        [("order_protobuf", &b"\x08\x07\x12\x03tea"[..]), ("order_avro", b"\x0e\x06tea")]
    {
        let (queue, folder) = (Queue::classic(), TempDir::new().unwrap());
        queue.publish([order, b"\xff"]);
        let path = folder.path().join("out");
        let (name, out) = (queue.name.clone(), File::create(&path).unwrap());
        let host = Host::start(async move |stop| {
            typed_events::run(&broker_url(), &name, codec, out, stop).await
        });
        wait_for("both messages", || lines(&path).len() == 2);
        host.stop();

        assert_eq!(lines(&path)[0], r#"order 7: "tea""#);
        assert!(lines(&path)[1].contains(r#""raw_base64":"/w==""#));
        queue.assert_left(0);
    }
}

#[test]
fn the_hosts_own_channel_is_consumed_on() {
    let (queue, folder) = (Queue::classic(), TempDir::new().unwrap());
    queue.publish(["x"]);
    let (name, file) = (queue.name.clone(), folder.path().join("keys"));
    let output = File::create(&file).unwrap();
    let host =
        Host::start(async move |stop| own_channel::run(&broker_url(), &name, output, stop).await);
    wait_for("a key", || !lines(&file).is_empty());
    host.stop();

    assert_eq!(lines(&file), ["app.info"]);
    queue.assert_left(0);
}
