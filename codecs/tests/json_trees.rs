//! The parsed form of a JSON log: when it is built, and the memory that it may take.

#![allow(clippy::unwrap_used, missing_docs)]

mod support;

use std::sync::Arc;

use amqp_source_codecs::{
    Layout, MetadataField,
    decoding::{Events, JsonDecoder, MAX_LOG_VALUES},
    encoding::{Encoder, Encoding},
    event::{Event, FieldPath, Metadata, Value},
};
use fastrand::Rng;

fn zeros(count: usize) -> String {
    format!("[{}0]", "0,".repeat(count - 1))
}

fn is_oversized(event: &Event) -> bool {
    event.as_log().unwrap().is_oversized()
}

/// Its names repeat, have escapes and dots, and clash with those of the metadata.
fn random_object(rng: &mut Rng, depth: usize) -> String {
    let names = ["a", "b", "a.b", r"\u0061", "amqp", "key", "offset", "amqp.key"];
    let member = |rng: &mut Rng| {
        let value = match rng.usize(..if depth < 3 { 6 } else { 4 }) {
            scalar @ ..4 => ["null", "-1.5", r#""x\n""#, "[1, {}]"][scalar].into(),
            _ => random_object(rng, depth + 1),
        };
        format!(r#""{}" : {value}"#, rng.choice(names).unwrap())
    };
    format!("{{{}}}", (0..rng.usize(..5)).map(|_| member(rng)).collect::<Vec<_>>().join(","))
}

#[test]
fn a_field_read_from_the_text_is_the_one_in_the_tree() {
    let places = [(MetadataField::RoutingKey, "amqp.key"), (MetadataField::Offset, "offset")];
    let layout = Arc::new(Layout::new(places.map(|(f, path)| (f, path.parse().unwrap()))).unwrap());
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let body = random_object(&mut rng, 0);
        let metadata = Metadata { layout: layout.clone(), ..support::metadata() };
        let event = &support::events_with(&JsonDecoder::default(), &body, metadata)[0];
        let (own, all) = (event.data().fields(), event.to_object());
        for path in ["a", "a.b", "a.a.b", "b.a", "amqp", "amqp.key", "offset", "offset.a"] {
            let path: FieldPath = path.parse().unwrap();
            let own = own.get_path(&path).filter(|own| own.as_object().is_none());
            assert_eq!(event.field(&path).as_ref(), own.or(all.get_path(&path)), "{path}: {body}");
        }
    }
}

#[test]
fn an_oversized_log_is_written_exactly_and_gives_single_fields() {
    let members = format!(r#""a":{},"h":{{"n":[7],"s":5}},"message":"m""#, zeros(MAX_LOG_VALUES));
    let body = format!("{{{members}}}");
    let event = &support::events(&JsonDecoder::default(), &body)[0];
    assert!(is_oversized(event) && event.decode_error().is_none());
    assert!(support::line(event).starts_with(&format!(r#"{{{members},"routing":"app.info""#)));

    let field = |path: &str| event.field(&path.parse().unwrap());
    assert_eq!((field("h.s"), field("h.n")), (Some(5.into()), Some("[7]".into())));
    assert_eq!((field("routing"), field("none")), (Some("app.info".into()), None));
    let mut text = Vec::new();
    Encoder::new(Encoding::Text).encode(event, &mut text);
    assert_eq!(text, b"m\n");
    assert!(event.as_log().unwrap().get("message").and_then(Value::as_str) == Some(&body));
}

#[test]
fn the_trees_of_one_message_share_a_limit() {
    let log = format!(r#"{{"a":{}}}"#, zeros(1_900_000));
    let events = support::events(&JsonDecoder::default(), format!("[{log},{log},{log},{{}}]"));
    assert_eq!(Vec::from_iter(events.iter().map(is_oversized)), [false, false, true, false]);
}

#[test]
fn the_tree_of_a_dense_log_counts_before_it_is_built() {
    for element in ["0", "[0]", "{}", r#"{"a":0}"#, "[[[[]]]]"] {
        let body = format!(r#"{{"a":[{}]}}"#, [element; 5000].join(","));
        let (mut decoded, length) = (Vec::new(), body.len());
        let mut events = Events::new(&mut decoded, Arc::default(), length);
        events.decode(&JsonDecoder::default(), body.into()).unwrap();
        let counted = events.footprint();
        let tree = decoded[0].data().fields().footprint();
        assert!(tree <= counted + 4 * length, "{element}: {tree} bytes, {counted} counted");
    }
}
