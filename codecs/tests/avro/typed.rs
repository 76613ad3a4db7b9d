use amqp_source_codecs::avro::AvroSerdeDecoder;
use apache_avro::{Schema, rabin::Rabin};
use serde::Deserialize;
use serde_json::json;

use crate::{
    assert_has, long, record,
    support::{self, error, fields},
};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename = "R")]
struct Order {
    note: String,
    id: i64,
}

/// The id 1, the note `a`, and no ticks or tags.
const DATUM: &[u8] = b"\x02\x02a\0\0";

fn schema() -> Schema {
    let (ticks, tags) =
        (json!({"type": "array", "items": "null"}), json!({"type": "map", "values": "int"}));
    Schema::parse(record(json!([
        ["id", "long"],
        ["note", "string"],
        ["ticks", ticks],
        ["tags", tags]
    ])))
    .unwrap()
}

fn decoder() -> AvroSerdeDecoder<Order> {
    AvroSerdeDecoder::new(schema()).unwrap()
}

#[test]
fn the_host_gets_its_type_and_other_sinks_every_field() {
    let fingerprint = schema().fingerprint::<Rabin>().bytes;
    let cases = [
        (decoder(), DATUM.to_vec()),
        (decoder(), [b"\xc3\x01", &fingerprint[..], DATUM].concat()),
        (decoder().strip_schema_id_prefix(), [b"\0\0\0\0\x07", DATUM].concat()),
    ];
    for (decoder, frame) in cases {
        let [event] = support::events(&decoder, &frame).try_into().unwrap();
        assert_eq!(event.downcast_ref(), Some(&Order { note: "a".into(), id: 1 }));
        assert_eq!(fields(&decoder, frame), json!({"id": 1, "note": "a", "ticks": [], "tags": {}}));
    }
}

#[test]
fn a_repeated_map_key_comes_with_the_frame() {
    let log = fields(&decoder(), b"\x02\0\0\x04\x02k\x02\x02k\x04\0");
    assert_eq!([&log["tags"], &log["raw_base64"]], [&json!({"k": 2}), &json!("AgAABAJrAgJrBAA=")]);
}

#[test]
fn items_count_against_the_memory_of_the_message() {
    let footprint = |ticks| {
        let frame = [b"\x02\0", &long(ticks)[..], b"\0\0"].concat();
        support::events(&decoder(), frame)[0].footprint()
    };
    assert!(footprint(10_000) > footprint(1) + 10_000 * size_of::<String>());
}

#[test]
fn what_apache_avro_would_trust_is_refused_first() {
    let cases = [
        ([b"\x02", &long(400 << 20)[..]].concat(), "runs past the end"),
        ([b"\x02\0", &long(i64::MAX)[..], b"\0\0"].concat(), "would grow past"),
        ([b"\x02\0", &long(1_000_000)[..], b"\0\0"].concat(), "would grow past"),
        ([DATUM, b"\0"].concat(), "left over"),
        (b"\x02\x02\xff\0\0".to_vec(), "invalid Avro"),
    ];
    for (frame, cause) in cases {
        assert_has(error(&decoder(), frame), cause);
    }
}
