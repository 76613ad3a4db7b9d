use amqp_source::{Pipeline, Registry};
use serde_json::json;

use super::{assert_refused, load, with_sink, with_source};
use crate::support::Launch;

#[track_caller]
fn assert_source_refused(line: &str, key: &str, remedy: &str) {
    assert_refused(&with_source(line), 5, &format!("sources.in.{key}"), remedy);
}

#[track_caller]
fn assert_sink_refused(kind: &str, lines: &str, key: &str, remedy: &str) {
    let text = with_sink(&format!("{lines}\ntype: {kind}"));
    assert_refused(&text, 9, &format!("sinks.out.{key}"), remedy);
}

#[test]
fn an_unknown_key_at_any_level_gets_the_nearest_name() {
    assert_refused(&(with_source("") + "data_dri: x"), 10, "data_dri", "`data_dir`?");
    assert_refused(&(with_source("") + "status: {listn: x}"), 10, "status.listn", "`listen`?");
    for (line, key, nearest) in [
        ("qeue: logs", "qeue", "queue"),
        ("Queue: logs", "Queue", "queue"),
        ("tls: {cafile: x}", "tls.cafile", "ca_file"),
        ("decoding: {codc: json}", "decoding.codc", "codec"),
        ("decoding: {codec: json, json: {losy: true}}", "decoding.json.losy", "lossy"),
        ("framing: {metod: bytes}", "framing.metod", "method"),
        ("declare: {queue: {durabel: true}}", "declare.queue.durabel", "durable"),
        ("bindings: [{exchange: a, routing-key: b}]", "bindings.0.routing-key", "routing_key"),
        ("routes: {a: {regexp: b}}", "routes.a.regexp", "regex"),
    ] {
        assert_source_refused(line, key, &format!("did you mean `{nearest}`?"));
    }
    assert_sink_refused("stdout", "encodng: {}", "encodng", "`encoding`?");
    assert_sink_refused("stdout", "encoding: {codek: json}", "encoding.codek", "`codec`?");
    assert_sink_refused(
        "stdout",
        "acknowledgments: true",
        "acknowledgments",
        "`acknowledgements`?",
    );
    assert_sink_refused("file", "pth: out", "pth", "`path`?");
}

#[test]
fn an_unknown_name_gets_the_nearest_one() {
    assert_source_refused("decoding: {codec: jsno}", "decoding.codec", "`json`?");
    assert_source_refused("framing: {method: newline}", "framing.method", "`newline_delimited`?");
    assert_source_refused("on_refused: rejected", "on_refused", "`reject`?");
    assert_refused(&with_sink("type: stdot"), 9, "sinks.out.type", "`stdout`?");
}

#[test]
fn a_value_of_the_wrong_type_is_told_what_is_expected() {
    for (line, key, remedy) in [
        ("prefetch_count: canary", "prefetch_count", "a whole number"),
        ("prefetch_count: 70000", "prefetch_count", "to 65535"),
        ("prefetch_count: 0", "prefetch_count", "1 to 65535"),
        ("queue: [canary]", "queue", "expected text, not a list"),
        ("tls: canary", "tls", "a map"),
        ("tls: {verify_hostname: canary}", "tls.verify_hostname", "`true` or `false`"),
        ("bindings: {exchange: a}", "bindings", "a list"),
        ("max_in_flight_bytes: lots", "max_in_flight_bytes", "MiB"),
        ("consumer:", "consumer", "the value is missing"),
        ("queue:", "queue", "the value is missing"),
        ("address: #.error", "address", "`#` needs quotes"),
        ("decoding: json", "decoding", "`{codec: json}`"),
        ("stream: first", "stream", "`{offset: "),
        ("exchange: logs", "exchange", "`address` or `bindings`"),
    ] {
        assert_source_refused(line, key, remedy);
    }
}

#[test]
fn a_listening_address_is_shown_its_form() {
    let text = with_source("") + "status: {listen: 'localhost:9598'}";
    assert_refused(&text, 10, "status.listen", "`127.0.0.1:9598`");
}

#[test]
fn a_missing_key_is_named_at_its_section() {
    assert_refused("", 1, "sources", "required");
    assert_refused(&with_sink(""), 7, "sinks.out.type", "required");
    assert_refused(&with_sink("type: file"), 7, "sinks.out.path", "required");
    let text = with_source("").replace("connection_string", "consumer");
    assert_refused(&text, 2, "sources.in.connection_string", "required");
}

#[test]
fn broken_yaml_is_located_and_never_quoted() {
    assert_refused(&with_source("queue: a\nqueue: b"), 6, "sources.in.queue", "given twice");
    assert_refused(
        &with_source("").replace("    conn", "\tconn"),
        4,
        "sources.in",
        "indent with spaces",
    );
    assert_refused(&with_source("queue: 'canary\n"), 5, "sources.in", "invalid YAML");
    assert_refused(&with_source("queue: *canary"), 5, "sources.in", "`*` needs quotes");
    assert_refused(&(with_source("") + "---\nsinks: {}"), 11, "", "second YAML document");
    assert_source_refused("<<: canary", "<<", "a map");
    assert_source_refused("<<: [canary]", "<<", "a map");
}

#[test]
fn a_password_in_the_wrong_place_is_not_shown() {
    const URL: &str = "amqp://user:canary@localhost";
    assert_source_refused("tls: {key_pass:canary}", "tls.key_pass:", "`key_pass`?");
    assert_source_refused(&format!("on_refused: {URL}"), "on_refused", "use one of");
    assert_source_refused(&format!("decoding: {{codec: '{URL}'}}"), "decoding.codec", "unknown");
    assert_source_refused(&format!("address: {URL}"), "address", "exchange type");
    assert_refused(&with_sink(&format!("type: {URL}")), 9, "sinks.out.type", "not supported");
    let text = with_source("").replace("canary", "1/canary");
    assert_refused(&text, 4, "sources.in.connection_string", "percent-encode");
}

#[test]
fn an_unset_variable_is_named() {
    assert_source_refused(
        "queue: ${NEVER_SET_BY_ANYONE}",
        "queue",
        "NEVER_SET_BY_ANYONE is not set",
    );
    assert_source_refused("queue: ${canary", "queue", "write a variable as");
}

#[test]
fn a_variable_cannot_add_keys() {
    let validate = |line| {
        let launch = Launch::new(["validate", "-c", "p.yaml"]).file("p.yaml", with_source(line));
        launch.env("VALUE", "1\n    unknown_key: 2").start()
    };
    assert!(validate("consumer: ${VALUE}").wait().success());
    let log = validate("prefetch_count: ${VALUE}").failure();
    assert!(log.contains("p.yaml:5: sources.in.prefetch_count: expected a whole number"), "{log}");
}

#[test]
fn inputs_must_exist_and_cover_every_event() {
    let inputs = |source, inputs| with_source(source).replace("[in]", inputs);
    assert_refused(&inputs("", "[in, inn]"), 8, "sinks.out.inputs.1", "did you mean `in`?");
    assert_refused(&inputs("", "[in.log]"), 8, "sinks.out.inputs.0", "`in.logs`?");
    assert_refused(&inputs("", "[]"), 8, "sinks.out.inputs", "name a source");
    assert_refused(&inputs("", "in"), 8, "sinks.out.inputs", "a list");
    let influx = "decoding: {codec: influxdb}";
    assert_refused(
        &inputs(influx, "[in.metrics]"),
        2,
        "sources.in",
        "no sink takes `in.undecodable`",
    );
    let route = "routes: {eu: {topic_match: eu.*}}";
    assert_refused(&inputs(route, "[in.eu]"), 2, "sources.in", "`in.unmatched`");
}

#[test]
fn a_bad_schema_is_refused_at_its_key() {
    if cfg!(feature = "avro") {
        let avro = |options| format!("decoding: {{codec: avro, avro: {{{options}}}}}");
        assert_source_refused(
            &avro("schema: '{\"type\": \"lung\"}'"),
            "decoding.avro.schema",
            "lung",
        );
        assert_source_refused(
            &avro("schema_file: no.avsc"),
            "decoding.avro.schema_file",
            "no.avsc",
        );
    }
    if cfg!(feature = "protobuf") {
        let line = "decoding: {codec: protobuf, protobuf: {desc_file: no.desc, message_type: A}}";
        assert_source_refused(line, "decoding.protobuf.desc_file", "no.desc");
    }
}

#[test]
fn a_file_sinks_path_names_a_file_and_no_field() {
    for (path, cause) in [("/logs/{{ app }}.log", "Vector's templates"), ("%J.log", "`%%`")] {
        assert_sink_refused("file", &format!("path: {}", json!(path)), "path", cause);
    }
    assert_sink_refused("file", "path: logs/", "path", "the name of a file");
    assert!(load(with_sink("type: file\npath: 100%/a%20b.log")).is_ok());
}

#[cfg(feature = "otlp")]
#[test]
fn an_otlp_sinks_settings_are_checked_and_never_shown() {
    for (url, remedy) in [
        ("user:canary@localhost:4318", "`http://localhost:4318`"),
        ("http://user:1/canary@localhost", "percent-encode"),
        ("http://user:canary@localhost/v1/logs", "remove `/v1/`"),
    ] {
        assert_sink_refused("otlp", &format!("endpoint: {url}"), "endpoint", remedy);
    }
    for (line, key, remedy) in [
        ("headers: {A: \"canary\\nB: c\"}", "headers.A", "line break"),
        ("headers: {A canary: b}", "headers.A ", "not a header's name"),
        ("headers: {Content-Length: 1}", "headers.Content-Length", "remove it"),
        ("headers: {Authorization: canary}", "headers.Authorization", "remove one"),
        ("compression: zstd", "compression", "`gzip`"),
        ("tls: {}", "tls", "write `https://`"),
    ] {
        let lines = format!("{line}\nendpoint: http://user:canary@localhost");
        assert_sink_refused("otlp", &lines, key, remedy);
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let error = |text: String| load(text).err().unwrap().to_string();
    assert!(error("#".repeat((16 << 20) + 1)).contains("over 16777216 bytes"));
    assert!(error("é".repeat(9 << 20)).contains("over 16777216 bytes"));
    assert!(error("- ".repeat(100_000)).contains("nested more than 64 deep"));
    assert!(error("[".repeat(100_000)).contains("pipeline.yaml:1: "));
    let levels = (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1));
    let bomb = format!("k0: &k0 {}\n{}", "x".repeat(10_000), String::from_iter(levels));
    assert!(error(bomb).contains("the aliases expand to over"));
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let error = Pipeline::load("no/such.yaml", &Registry::default()).err().unwrap();
    assert!(error.to_string().starts_with("no/such.yaml: cannot read the file"), "{error}");
    let error = load(b"sources:\n  caf\xe9: {}").err().unwrap();
    assert!(error.to_string().contains("pipeline.yaml:2: the text is not UTF-8"), "{error}");
}
