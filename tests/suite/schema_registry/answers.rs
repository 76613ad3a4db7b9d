use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::json;

use super::{Server, an_order, assert_says, decode, framed, order, orders, settings};
use crate::support::{Launch, Process, Queue, merged, pipeline};

#[test]
fn consumers_share_one_request_for_each_id() {
    let (queue, server) = (Queue::classic(), Server::start(orders));
    queue.publish((0..200).map(|n| order(1 + n % 2)));
    let many = json!({"consumers": 4, "prefetch_count": 5});
    let mut process = Process::run(queue.source(merged(settings("avro", &server.url), many)));
    assert!(process.wait_for_events(200).iter().all(|event| event["cents"] == 50));
    process.stop();
    assert_eq!(server.paths().len(), 2);
}

#[test]
fn references_are_followed_once_even_if_deleted_or_circular() {
    let refer = |name: &str| json!({"name": name, "subject": format!("{name}/v"), "version": 3});
    let server = Server::start(move |path| {
        let (schema, references) = match path.strip_prefix("/registry").unwrap() {
            "/schemas/ids/1" => {
                (json!({"type": "array", "items": "A"}), json!([refer("A"), refer("B")]))
            }
            "/schemas/ids/2" => (json!("C"), json!([refer("C")])),
            "/subjects/A%2Fv/versions/3" => {
                let fields = json!([{"name": "b", "type": "B"}]);
                (json!({"type": "record", "name": "A", "fields": fields}), json!([refer("B")]))
            }
            "/subjects/B%2Fv/versions/3?deleted=true" => {
                (json!({"type": "enum", "name": "B", "symbols": ["X"]}), json!([refer("A")]))
            }
            _ => return (404, json!({"error_code": 40401})),
        };
        (200, json!({"schema": schema.to_string(), "references": references}))
    });
    let url = format!("{}/registry/", server.url);
    let got = decode(settings("avro", &url), [framed(1, b"\x02\0\0"), framed(2, b"")]);
    assert_eq!(got[0], json!({"b": "X"}));
    assert_says(&got[1], "version 3 of `C/v`");
    assert_eq!(server.paths().len(), 7);
}

#[test]
fn a_nested_reference_is_in_the_context_of_the_schema_that_names_it() {
    let server = Server::start(|path| {
        let record = |name, field, kind| json!({"type": "record", "name": name, "fields": [{"name": field, "type": kind}]});
        let refer = |name, subject| json!([{"name": name, "subject": subject, "version": 1}]);
        let (schema, subject, references) = match path {
            "/schemas/ids/1" => (record("Order", "price", "Price"), None, refer("Price", "price")),
            "/subjects/price/versions/1" => {
                (record("Price", "sum", "Sum"), Some(":.eu:price"), refer("Sum", "sum"))
            }
            "/subjects/:.eu:sum/versions/1" => (record("Sum", "cents", "int"), None, json!([])),
            _ => (record("Sum", "dollars", "int"), None, json!([])),
        };
        (200, json!({"schema": schema.to_string(), "subject": subject, "references": references}))
    });
    assert_eq!(
        decode(settings("avro", &server.url), [framed(1, b"\x54")]),
        [json!({"price": {"sum": {"cents": 42}}})]
    );
}

#[test]
fn apicurio_is_asked_for_the_kind_of_id_that_its_serializers_write() {
    let server = Server::start(|path| {
        let field = |name, kind| json!({"type": "record", "name": name, "fields": [{"name": name, "type": kind}]});
        let reference = json!({"name": "n", "groupId": "g", "artifactId": "a", "version": "1.0"});
        match path.strip_prefix("/apis/registry/").unwrap() {
            "v2/ids/globalIds/7" | "v3/ids/globalIds/7" => (200, field("global", "n")),
            "v3/ids/contentIds/7" => (200, field("content", "n")),
            "v2/groups/g/artifacts/a/versions/1.0"
            | "v3/groups/g/artifacts/a/versions/1.0/content" => (200, field("n", "int")),
            path if path.ends_with("/7/references") => (200, json!([reference])),
            path if path.ends_with("1.0/references") => (200, json!([])),
            _ => (404, json!({"name": "ContentNotFoundException"})),
        }
    });
    let at = |version| settings("avro", &format!("{}/apis/registry/{version}", server.url));
    let long = b"\0\0\0\0\0\0\0\0\x07\x02".to_vec();
    assert_eq!(decode(at("v2"), [long.clone()]), [json!({"global": {"n": 1}})]);
    let got = decode(at("v3/"), [framed(7, b"\x02"), framed(8, b"\x02")]);
    assert_eq!(got[0], json!({"content": {"n": 1}}));
    assert_says(&got[1], "does not know it");
    let mut global = at("v3");
    global["decoding"]["schema_registry"]["id"] = "global".into();
    assert_eq!(decode(global, [long]), [json!({"global": {"n": 1}})]);
}

#[test]
fn a_login_that_sees_no_schemas_drains_nothing() {
    let has_rights = Arc::new(AtomicBool::new(false));
    let seen_by_server = has_rights.clone();
    let server = Server::start(move |path| match path {
        _ if seen_by_server.load(Ordering::Relaxed) => orders(path),
        "/subjects" => (200, json!([])),
        _ => orders(""),
    });
    let queue = Queue::classic();
    queue.publish([order(2)]);
    let process = Process::run(queue.source(settings("avro", &server.url)));
    process.wait_for_log("check its rights");
    has_rights.store(true, Ordering::Relaxed);
    assert_eq!(process.wait_for_events(1)[0]["cents"], 50);
}

#[test]
fn an_endless_chain_of_references_is_undecodable() {
    let server = Server::start(|path| {
        let next = path.rsplit('/').next().unwrap().parse::<u32>().unwrap() + 1;
        let reference = json!({"name": next.to_string(), "subject": "s", "version": next});
        (200, json!({"schema": "\"int\"", "references": [reference]}))
    });
    assert_says(&decode(settings("avro", &server.url), [order(1)])[0], "over 256 references");
}

#[test]
fn a_record_with_no_type_is_avro_and_not_json() {
    let record = json!({"type": "record", "name": "R", "fields": [{"name": "a", "type": "int"}]});
    let server = Server::start(move |_| (200, json!({"schema": record.to_string()})));
    let got = decode(settings("json", &server.url), [framed(1, b"2")]);
    assert_says(&got[0], "the schema's type is AVRO");
}

#[test]
fn each_codec_reads_only_its_own_type_of_schema() {
    let server = Server::start(|path| {
        let (kind, schema) = match path {
            "/schemas/ids/1" => ("JSON", "{}"),
            "/schemas/ids/2" => ("PROTOBUF", "syntax = 'proto3'; message M { int32 n = 1; }"),
            _ => ("AVRO", "{"),
        };
        (200, json!({"schemaType": kind, "schema": schema}))
    });
    let bodies = || [framed(1, br#"{"n":7}"#), framed(2, b"\0\x08\x07")];
    let got = decode(settings("json", &server.url), bodies());
    assert_eq!(got[0], json!({"n": 7}));
    assert_says(&got[1], "the schema's type is PROTOBUF");
    #[cfg(feature = "protobuf")]
    assert_eq!(decode(settings("protobuf", &server.url), bodies())[1], json!({"n": 7}));

    let asked = server.paths().len();
    assert_says(&decode(settings("avro", &server.url), [order(3), order(3)])[1], "unusable");
    assert_eq!(server.paths().len(), asked + 1);
}

#[test]
fn a_flood_of_unknown_ids_is_no_flood_of_requests() {
    let server = Server::start(orders);
    let ids = [9; 500].into_iter().chain(1_000_000..1_002_000).chain([2]);
    let got = decode(settings("avro", &server.url), ids.map(order));
    assert_says(&got[499], "schema ID 9: the registry does not know it");
    assert!(got[..2500].iter().all(|cause| cause.is_string()));
    assert_eq!(got[2500], an_order());
    assert!(server.paths().len() < 100, "{} requests", server.paths().len());
}

#[test]
fn one_message_cannot_ask_for_schemas_without_end() {
    let server = Server::start(|_| orders("/schemas/ids/1"));
    let body = (100..300).flat_map(|id| [vec![7], order(id)].concat()).collect();
    let framing = json!({"framing": {"method": "varint_length_delimited"}});
    let got = decode(merged(settings("avro", &server.url), framing), [body]);
    assert_eq!(got[..100], vec![an_order(); 100]);
    assert_says(&got[199], "at most 100 new schemas");
}

#[test]
fn a_refusal_with_no_error_code_counts_once_the_server_proves_to_be_a_registry() {
    let server = Server::start(|path| match path {
        "/subjects" => (200, json!(["orders"])),
        "/schemas/types" => (200, json!(["JSON", "PROTOBUF", "AVRO"])),
        _ => (404, json!({"error_code": 404})),
    });
    assert_says(&decode(settings("avro", &server.url), [order(1)])[0], "does not know it");
}

#[test]
fn the_login_and_the_headers_are_sent() {
    let server = Server::start(orders);
    let mut settings = settings("avro", &server.url.replace("//", "//me:p%40ss@"));
    settings["decoding"]["schema_registry"]["headers"] = json!({"X-Tenant": "acme"});
    assert_eq!(decode(settings, [order(1)]), [an_order()]);
    assert_eq!(server.first_headers()["authorization"], "Basic bWU6cEBzcw==");
    assert_eq!(server.first_headers()["x-tenant"], "acme");
}

#[test]
fn a_second_id_is_warned_of_once_if_no_registry_is_asked() {
    let schema = &orders("/schemas/ids/1").1["schema"];
    let decoding =
        json!({"codec": "avro", "avro": {"schema": schema, "strip_schema_id_prefix": true}});
    let source = json!({"connection_string": "amqp://localhost", "decoding": decoding});
    for (files, warnings) in [(["1", "1", "1"], 0), (["1", "2", "2"], 1)] {
        let launch = Launch::with_pipeline("decode", pipeline(source.clone()));
        let mut process = launch.file("1", order(1)).file("2", order(2)).args(files).start();
        assert!(process.wait().success());
        assert_eq!(process.log().matches("the schema IDs 1 and 2").count(), warnings);
    }
}
