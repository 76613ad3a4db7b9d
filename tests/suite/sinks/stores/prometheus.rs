use amqp_source::event::Timestamp;
use prost::Message;

use super::*;

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    milliseconds: i64,
}

/// Each series of the one message `body` as a line, and the log.
fn written(codec: &str, body: &str) -> (Vec<String>, String) {
    let (queue, store) = (Queue::classic(), StandIn::accepting());
    queue.publish([body]);
    let sink =
        json!({"type": "prometheus_remote_write", "endpoint": store.url, "tenant_id": "acme"});
    let log = drain(&queue, json!({"decoding": {"codec": codec}}), sink);
    let requests = store.take_requests();
    assert!(requests.iter().all(|request| request.headers()["x-scope-orgid"] == "acme"));
    let bodies =
        requests.iter().map(|it| snap::raw::Decoder::new().decompress_vec(it.body()).unwrap());
    let line = |Series { labels, samples }| {
        assert!(labels.is_sorted_by(|a, b| a.name < b.name));
        let samples = samples.iter().map(|it| format!("{}@{}", it.value, it.milliseconds % 10_000));
        Vec::from_iter(labels.iter().map(|it| format!("{}={}", it.name, it.value)).chain(samples))
            .join(" ")
            .replace("__name__=", "")
    };
    (bodies.flat_map(|body| WriteRequest::decode(&*body).unwrap().series).map(line).collect(), log)
}

#[test]
fn a_series_has_each_time_once_and_in_order() {
    let lines = "m,a.b=1,a_b=2,Z=z v=2 1700000002\nm,Z=z,a_b=2,a.b=1 v=1 1700000001\n9 up=true 1700000001\n9 up=true 1700000001\n9 up=false 1700000001";
    let (series, log) = written("influxdb", lines);
    assert_eq!(series, ["Z=z m_v a_b=1;2 1@1000 2@2000", "_9_up 1@1000"]);
    assert!(log.contains("another value in the same millisecond"), "{log}");
}

#[test]
fn a_histogram_and_a_summary_leave_as_they_were_scraped() {
    let text = "# TYPE h histogram\nh_bucket{le=\"0.5\",z=\"1\"} 3 T\nh_bucket{le=\"+Inf\",z=\"1\"} 4 T\nh_sum{z=\"1\"} 1.5 T\n\
                # TYPE s summary\ns{quantile=\"0.9\"} 2 T\ns_sum 3 T\ns_count 1 T";
    let (series, _) = written(
        "prometheus",
        &text.replace(" T\n", " 1700000000000\n").replace("1 T", "1 1700000000000"),
    );
    let expected = [
        "h_bucket le=0.5 z=1 3@0",
        "h_bucket le=+Inf z=1 4@0",
        "h_count z=1 4@0",
        "h_sum z=1 1.5@0",
        "s quantile=0.9 2@0",
        "s_count 1@0",
        "s_sum 3@0",
    ];
    assert_eq!(series, expected);
}

#[cfg(feature = "otlp")]
#[test]
fn opentelemetrys_names_follow_the_conventions_and_a_delta_is_refused() {
    let pair = |key, text| json!({"key": key, "value": {"stringValue": text}});
    let sum = |temporality| {
        let point = json!({"asInt": "7", "timeUnixNano": "1700000000000000000", "attributes": [pair("job", "mine")]});
        json!({"name": "net.io", "unit": "By", "sum": {"aggregationTemporality": temporality, "isMonotonic": true, "dataPoints": [point]}})
    };
    let resource = json!({"attributes": [pair("service.name", "shop"), pair("service.instance.id", "i"), pair("host.name", "h")]});
    let body = json!({"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": [sum(2), sum(1)]}]}]});
    let (series, log) = written("otlp", &body.to_string());
    assert_eq!(
        series,
        ["net_io_bytes_total exported_job=mine host_name=h instance=i job=shop 7@0"]
    );
    assert!(log.contains("cannot hold a delta sum"), "{log}");
}

#[test]
fn what_prometheus_cannot_hold_is_refused_with_the_reason() {
    for (codec, body, reason) in [
        (
            "influxdb",
            r#"system uptime_format="2 days""#,
            "`system_uptime_format` holds text and not a number; to leave such fields out, set `decoding.influxdb.string_fields: drop`",
        ),
        ("influxdb", "m v=1 4000000000", "ahead of this machine's clock"),
        ("json", "{}", "takes only metrics"),
    ] {
        let (series, log) = written(codec, body);
        assert!(series.is_empty() && log.contains(reason), "{log}");
    }
}

#[test]
fn points_with_no_time_are_spaced_across_requests() {
    let (queue, store) = (Queue::classic(), StandIn::accepting());
    queue.publish([String::from_iter((0..900).map(|n| format!("m v={n}\n")))]);
    let batch = json!({"max_events": 400});
    let sink = json!({"type": "prometheus_remote_write", "endpoint": store.url, "batch": batch});
    drain(&queue, json!({"decoding": {"codec": "influxdb"}}), sink);
    let samples = Vec::from_iter(store.take_requests().iter().flat_map(|request| {
        let body = snap::raw::Decoder::new().decompress_vec(request.body()).unwrap();
        WriteRequest::decode(&*body).unwrap().series.into_iter().flat_map(|it| it.samples)
    }));
    let spaced = samples.iter().map(|it| (it.value, it.milliseconds - samples[0].milliseconds));
    assert!(spaced.eq((0..900).map(|n| (n as f64, n))));
    assert!(samples[899].milliseconds <= Timestamp::now().as_millisecond());
}

#[test]
fn names_in_other_scripts_stay_apart() {
    let (series, _) = written("influxdb", "m 温=21,湿=60 1700000000");
    assert_eq!(series, ["m__6e29_ 21@0", "m__6e7f_ 60@0"]);
}
