//! `formats` and `decoding.schema_registry`.

use super::{assert_refused, load, pipeline, with_source};

#[test]
fn a_fault_in_a_rule_names_the_rule() {
    let second = |rule: &str| with_source(&format!("formats:\n- {{topic_match: a}}\n- {rule}"));
    let faults = [
        ("{decoding: {codec: json}}", "", "give `topic_match`, `content_type` or `header`"),
        ("{content_type: 'text/*'}", ".content_type", "one media type"),
        ("{topic_match: b, decoding: {codec: jsno}}", ".decoding.codec", "did you mean `json`"),
    ];
    for (rule, key, remedy) in faults {
        assert_refused(&second(rule), 7, &format!("sources.in.formats.1{key}"), remedy);
    }
    let chunks = "consumers: 2\nformats: [{topic_match: a, framing: {method: chunked_gelf}}]";
    assert_refused(&with_source(chunks), 5, "sources.in.consumers", "set `consumers: 1`");
}

#[test]
fn the_signals_of_every_rule_need_a_sink() {
    let text = pipeline("formats: [{topic_match: a, decoding: {codec: influxdb}}]", "type: stdout");
    let error = load(text.replace("[in]", "[in.logs]")).err().unwrap();
    assert!(error.to_string().contains("metrics"), "{error}");
}

#[test]
#[cfg(all(feature = "avro", feature = "protobuf", feature = "schema-registry"))]
fn a_fault_beside_a_registry_names_its_key() {
    let faults = [
        ("syslog", "url: 'http://localhost'", "schema_registry", "does not apply to the codec"),
        ("json", "url: 'me:canary@localhost'", "schema_registry.url", "an `http` or `https` URL"),
        ("json", "url: 'http://localhost', id_bytes: 5", "schema_registry.id_bytes", "4 or 8"),
        ("json", "url: 'http://me:canary@localhost', tls: {}", "schema_registry.tls", "https://"),
        ("avro, avro: {schema: int}", "url: 'http://localhost'", "avro.schema", "`reader_schema`"),
        (
            "protobuf, protobuf: {message_type: M}",
            "url: 'http://localhost'",
            "protobuf.message_type",
            "remove this",
        ),
    ];
    for (codec, registry, key, remedy) in faults {
        let text =
            with_source(&format!("decoding: {{codec: {codec}, schema_registry: {{{registry}}}}}"));
        assert_refused(&text, 5, &format!("sources.in.decoding.{key}"), remedy);
    }
}
