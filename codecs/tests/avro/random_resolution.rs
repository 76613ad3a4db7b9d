//! Random pairs of schemas, resolved by this codec and by apache-avro.
//!
//! That crate resolves values and not types, and knows no aliases. So the pairs have no aliases,
//! and a union never has two branches that could take the same value.

use apache_avro::{
    Schema, reader::datum::GenericDatumReader, types::Value as Avro,
    writer::datum::GenericDatumWriter,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{decoder, resolution::resolving, support::fields};

/// A writer's type, a reader's type that can take it, a value of the first and a default of the
/// second.
struct Pair {
    writer: Value,
    reader: Value,
    value: Avro,
    default: Value,
}

fn pair(rng: &mut Rng, depth: u8) -> Pair {
    let Pair { mut writer, mut reader, mut value, mut default } = plain_pair(rng, depth);
    if rng.u8(..4) == 0 {
        let is_null = rng.u8(..4) == 0;
        value =
            if is_null { Avro::Union(0, Avro::Null.into()) } else { Avro::Union(1, value.into()) };
        writer = json!(["null", writer]);
        reader = if is_null || rng.bool() { json!([reader, "null"]) } else { reader };
    } else if rng.u8(..4) == 0 {
        (reader, default) = (json!(["null", reader]), Value::Null);
    }
    Pair { writer, reader, value, default }
}

fn plain_pair(rng: &mut Rng, depth: u8) -> Pair {
    let name = format!("N{}", rng.u64(..));
    let number = rng.i64(..) >> rng.u8(..64);
    let text: String = (0..rng.u8(..6)).map(|_| rng.char(..)).collect();
    let (numbers, texts) = (["int", "long", "float", "double"], ["string", "bytes"]);
    let (writer, reader, value, default) = match rng.u8(..if depth < 3 { 12 } else { 8 }) {
        width @ 0..4 => {
            let width = usize::from(width);
            let values = [
                Avro::Int(number as i32),
                Avro::Long(number),
                Avro::Float(number as f32 / 7.0),
                Avro::Double(number as f64 / 7.0),
            ];
            (
                json!(numbers[width]),
                json!(numbers[rng.usize(width..4)]),
                values[width].clone(),
                json!(rng.i16(..)),
            )
        }
        4 => (json!("string"), json!(texts[rng.usize(..2)]), Avro::String(text), json!("abc")),
        5 => (json!("bytes"), json!(texts[rng.usize(..2)]), Avro::Bytes(text.into()), json!("")),
        6 => {
            let fixed = json!({"type": "fixed", "name": name, "size": 8});
            (
                fixed.clone(),
                fixed,
                Avro::Fixed(8, number.to_le_bytes().into()),
                json!("1234567\u{ff}"),
            )
        }
        7 => {
            let (written, mut wanted, index) =
                (["A", "B", "C"], ["A", "B", "C", "D"], rng.usize(..3));
            rng.shuffle(&mut wanted);
            (
                json!({"type": "enum", "name": name, "symbols": written}),
                json!({"type": "enum", "name": name, "symbols": wanted[..2], "default": wanted[1]}),
                Avro::Enum(index as u32, written[index].into()),
                json!(wanted[0]),
            )
        }
        8 => {
            let (item, array) =
                (pair(rng, depth + 1), |items| json!({"type": "array", "items": items}));
            (
                array(item.writer),
                array(item.reader),
                Avro::Array(vec![item.value; rng.usize(..3)]),
                json!([item.default]),
            )
        }
        9 => {
            let (item, map) =
                (pair(rng, depth + 1), |values| json!({"type": "map", "values": values}));
            (
                map(item.writer),
                map(item.reader),
                Avro::Map([(text, item.value)].into()),
                json!({"k": item.default}),
            )
        }
        _ => return record_pair(rng, depth),
    };
    Pair { writer, reader, value, default }
}

fn record_pair(rng: &mut Rng, depth: u8) -> Pair {
    let (mut written, mut wanted, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..rng.u8(1..6) {
        let (name, field, side) = (format!("f{index}"), pair(rng, depth + 1), rng.u8(..6));
        if side != 0 {
            written.push(json!({"name": name, "type": field.writer}));
            values.push((name.clone(), field.value));
        }
        if side != 1 {
            wanted.push(json!({"name": name, "type": field.reader, "default": field.default}));
        }
    }
    if rng.bool() {
        rng.shuffle(&mut wanted);
    }
    let name = format!("R{}", rng.u64(..));
    let record = |fields| json!({"type": "record", "name": name, "fields": fields});
    Pair {
        writer: record(written),
        reader: record(wanted),
        value: Avro::Record(values),
        default: json!({}),
    }
}

fn encode(schema: &Schema, value: Avro) -> Vec<u8> {
    GenericDatumWriter::builder(schema).build().unwrap().write_value_to_vec(value).unwrap()
}

#[test]
fn resolution_agrees_with_apache_avro() {
    for seed in 0..500 {
        let Pair { writer, reader, value, .. } = record_pair(&mut Rng::with_seed(seed), 0);
        let [written, wanted] = [&writer, &reader].map(|json| Schema::parse(json.clone()).unwrap());
        let datum = encode(&written, value);
        let theirs = GenericDatumReader::builder(&written).reader_schema(&wanted).build().unwrap();
        let theirs = encode(&wanted, theirs.read_value(&mut &datum[..]).unwrap());
        assert_eq!(
            fields(&resolving(&writer, &reader).unwrap(), datum).to_string(),
            fields(&decoder(&reader), theirs).to_string(),
            "seed {seed}"
        );
    }
}
