use amqp_source_codecs::decoding::ZipkinDecoder;
use serde_json::json;

use crate::{assert_events, check_mutations, support};

const SPANS: &str = r#"[{"traceId":"ABABABABABABABAB","id":"cdcdcdcdcdcdcdcd","parentId":"1","name":"get","kind":"SERVER",
"timestamp":1741083072000000,"duration":1500,"shared":true,"localEndpoint":{"serviceName":"shop","ipv4":"10.0.0.1","ipv6":"::1"},
"remoteEndpoint":{"serviceName":"db","port":5432},"annotations":[{"timestamp":1741083072000001,"value":"ws"}],"tags":{"error":"late"}},
{"traceId":"xyz","id":"1"}]"#;

#[test]
fn a_span_keeps_every_field_and_a_bad_one_costs_only_itself() {
    let expected = json!([
        {"signal": "trace", "name": "get", "trace_id": "0000000000000000abababababababab", "span_id": "cdcdcdcdcdcdcdcd",
         "parent_span_id": "0000000000000001", "kind": "server", "end_timestamp": "2025-03-04T10:11:12.001500Z",
         "status": {"code": "error", "message": "late"}, "resources": {"service.name": "shop"},
         "attributes": {"error": "late", "network.local.address": "10.0.0.1", "peer.service": "db", "network.peer.port": 5432},
         "events": [{"name": "ws", "attributes": {}, "timestamp": "2025-03-04T10:11:12.000001Z"}],
         "shared": true, "localEndpoint": {"ipv6": "::1"}},
        {"message": r#"{"traceId":"xyz","id":"1"}"#,
         "decode_error": format!("invalid Zipkin span at byte {}: expected a `traceId` of up to 32 hex digits", SPANS.rfind('{').unwrap())},
    ]);
    assert_events(&ZipkinDecoder::default(), SPANS, expected);
    check_mutations(&ZipkinDecoder::default(), &[SPANS.into()]);
}

#[test]
fn version_1_is_named_and_a_repeated_tag_keeps_the_frame() {
    let decoder = ZipkinDecoder::default();
    assert!(support::error(&decoder, r#"{"binaryAnnotations":[]}"#).contains("version 1"));
    assert!(
        support::events(&decoder, r#"{"traceId":"1","id":"1","tags":{"a":"1","a":"2"}}"#)[0]
            .raw()
            .is_some()
    );
}
