//! The JSON path allocates for each message, and never for each event. This is a binary of its
//! own, since counting replaces the allocator.
#![allow(clippy::unwrap_used, missing_docs)]

use amqp_source::{Bytes, Source, config::SourceConfig, encoding::Encoder};

const SOURCE: &str = "
connection_string: amqp://broker.test
framing: {method: newline_delimited}
decoding: {codec: json}
";

#[test]
fn decoding_and_encoding_json_allocates_nothing_for_each_event() {
    const EVENTS: usize = 10_000;
    let line = r#"{"level":"info","message":"caf\u00e9 \"open\"","tags":[1,2.5,{"a":null}]}"#;
    let body = Bytes::from(format!("{line}\n").repeat(EVENTS));
    let mut decoder =
        Source::new("in", SourceConfig::from_yaml(SOURCE).unwrap()).unwrap().decoder();
    let (mut encoder, mut output) = (Encoder::default(), Vec::new());
    // The first message also sets up what later ones share.
    decoder
        .decode(line.into(), None)
        .iter()
        .for_each(|event| encoder.encode(event, &mut Vec::new()));

    let allocations = allocation_counter::measure(|| {
        for event in decoder.decode(body, None) {
            encoder.encode(&event, &mut output);
        }
    });

    assert_eq!(output.iter().filter(|byte| **byte == b'\n').count(), EVENTS);
    assert!(output.starts_with(line.strip_suffix('}').unwrap().as_bytes()));
    // The message's metadata, and a few vectors that double.
    assert!(allocations.count_total < 100, "{allocations:?}");
}
