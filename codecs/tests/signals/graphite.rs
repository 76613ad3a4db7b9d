use amqp_source_codecs::decoding::GraphiteDecoder;
use serde_json::json;

use crate::{assert_events, check_mutations, support};

const LINES: &str = "\u{feff}web1.load 0.5 1741083072\r\n\r\ndisk.used;host=a;unit=a=b 12 -1\nup nan\n7 1741083072.5";

#[test]
fn each_line_is_a_gauge_whose_name_may_be_the_routing_key() {
    let expected = json!([
        {"name": "web1.load", "type": "gauge", "value": 0.5, "timestamp": "2025-03-04T10:11:12Z"},
        {"name": "disk.used", "value": 12, "attributes": {"host": "a", "unit": "a=b"}, "timestamp": "2025-06-15T15:06:40Z"},
        {"name": "up", "value": "NaN"},
        {"name": "app.info", "value": 7, "timestamp": "2025-03-04T10:11:12.500Z"},
    ]);
    assert_events(&GraphiteDecoder::default(), LINES, expected);
}

#[test]
fn a_bad_line_is_kept_with_the_place_of_its_fault() {
    for (line, cause) in [
        ("a x 1", "byte 2: expected a number"),
        ("a 1 soon", "byte 4: expected a time"),
        ("a 1 2 3", "byte 6: expected a name, a value"),
        ("a", "byte 1: expected a name, a value"),
        ("a;b 1", "expected tags"),
        ("a;b=1;b=2 1", "expected tags"),
    ] {
        let error = support::error(&GraphiteDecoder::default(), line);
        assert!(error.contains(cause), "{error}");
    }
    assert_events(
        &GraphiteDecoder::default(),
        "a 1\nb\nc 2",
        json!([{"name": "a"}, {"message": "b"}, {"name": "c"}]),
    );
    check_mutations(&GraphiteDecoder::default(), &[LINES.into()]);
}
