//! Random schemas and values, written by apache-avro.

use apache_avro::{Codec, GenericSingleObjectWriter, Schema, Writer, types::Value as Avro};
use base64::{Engine, engine::general_purpose::STANDARD};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    containers::{CODECS, block, header, schemaless},
    decoder, record,
    support::{self, fields},
};

/// A schema, a value of it, and what that must become.
fn sample(rng: &mut Rng, depth: u8) -> (Value, Avro, Value) {
    let name = format!("space{}.N{}", rng.u8(..2), rng.u64(..));
    let number = rng.i64(..) >> rng.u8(..64);
    let text: String = (0..rng.u8(..6)).map(|_| rng.char(..)).collect();
    let bytes: Vec<u8> = (0..rng.u8(..6)).map(|_| rng.u8(..)).collect();
    let base64 = json!(STANDARD.encode(&bytes));
    match rng.u8(..if depth < 4 { 16 } else { 10 }) {
        0 => (json!("null"), Avro::Null, Value::Null),
        1 => (json!("boolean"), Avro::Boolean(number < 0), json!(number < 0)),
        2 => (json!("int"), Avro::Int(number as i32), json!(number as i32)),
        3 => (json!({"type": "long"}), Avro::Long(number), json!(number)),
        4 => {
            let float = number as f32 / 7.0;
            (
                json!("float"),
                Avro::Float(float),
                serde_json::to_string(&float).unwrap().parse().unwrap(),
            )
        }
        5 => (json!("double"), Avro::Double(number as f64 / 7.0), json!(number as f64 / 7.0)),
        6 => (json!("string"), Avro::String(text.clone()), json!(text)),
        7 => (json!("bytes"), Avro::Bytes(bytes), base64),
        8 => {
            let schema = json!({"type": "fixed", "name": name, "size": bytes.len()});
            (schema, Avro::Fixed(bytes.len(), bytes), base64)
        }
        9 => {
            let schema = json!({"type": "enum", "name": name, "symbols": ["A", "B"], "doc": text});
            (schema, Avro::Enum(1, "B".into()), json!("B"))
        }
        10 => {
            let ((items, value, json), len) = (sample(rng, depth + 1), rng.usize(..4));
            let schema = json!({"type": "array", "items": items});
            (schema, Avro::Array(vec![value; len]), json!(vec![json; len]))
        }
        11 => {
            let (values, value, json) = sample(rng, depth + 1);
            let map = Avro::Map([(text.clone(), value)].into());
            (json!({"type": "map", "values": values}), map, json!({text: json}))
        }
        12 => {
            let (branch, value, json) = sample_record(rng, depth);
            (json!(["null", branch]), Avro::Union(1, value.into()), json)
        }
        _ => sample_record(rng, depth),
    }
}

fn sample_record(rng: &mut Rng, depth: u8) -> (Value, Avro, Value) {
    let (mut types, mut values, mut expected) = (Vec::new(), Vec::new(), json!({}));
    for index in 0..rng.u8(1..6) {
        let (name, (schema, value, json)) = (format!("f{index}"), sample(rng, depth + 1));
        // A later field may refer to a type by its name.
        if let Some(reference) = schema.get("name").cloned().filter(|_| rng.bool()) {
            let first = format!("first{index}");
            expected[&first] = json.clone();
            types.push(json!([first, schema]));
            values.push((first, value.clone()));
            types.push(json!([name, reference]));
        } else {
            types.push(json!([name, schema]));
        }
        expected[&name] = json;
        values.push((name, value));
    }
    let mut schema = record(types.into());
    schema["name"] = format!("space.R{}", rng.u64(..)).into();
    (schema, Avro::Record(values), expected)
}

fn single_object(schema: &Schema, value: &Avro) -> Vec<u8> {
    let mut body = Vec::new();
    let mut writer = GenericSingleObjectWriter::new_with_capacity(schema, 64).unwrap();
    writer.write_value_ref(value, &mut body).unwrap();
    body
}

#[test]
fn what_apache_avro_writes_is_read_back() {
    for seed in 0..200 {
        let (schema, value, expected) = sample_record(&mut Rng::with_seed(seed), 0);
        let (decoder, parsed) = (decoder(&schema), Schema::parse(schema).unwrap());
        let body = single_object(&parsed, &value);
        assert_eq!(fields(&decoder, &body), expected, "seed {seed}");
        assert_eq!(fields(&decoder, &body[10..]), expected, "seed {seed}");

        let codec = Codec::Deflate(Default::default());
        let mut writer = Writer::with_codec(&parsed, Vec::new(), codec).unwrap();
        writer.append_value(value).unwrap();
        assert_eq!(fields(&schemaless(), writer.into_inner().unwrap()), expected, "seed {seed}");
    }
}

#[test]
fn damaged_input_is_decoded_or_kept() {
    let rng = &mut Rng::with_seed(1);
    for codec in CODECS.into_iter().cycle().take(40) {
        let (schema, value, _) = sample_record(rng, 1);
        let datum = single_object(&Schema::parse(schema.clone()).unwrap(), &value).split_off(10);
        let container = [header(&schema, codec), block(1, &datum, codec)].concat();
        let decoder = decoder(&schema);
        for original in [&datum, &container].repeat(50) {
            let mut body = original.clone();
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..=body.len());
                body.splice(at..body.len().min(at + rng.usize(..3)), [rng.u8(..)]);
            }
            if support::events(&decoder, &body).iter().any(|event| event.decode_error().is_some()) {
                assert!(!support::error(&decoder, &body).is_empty());
            }
        }
    }
}

/// Replaces one part of `schema` with something that may not belong there.
fn damage(schema: &mut Value, rng: &mut Rng) {
    let keys = [
        "type",
        "name",
        "namespace",
        "size",
        "symbols",
        "logicalType",
        "scale",
        "precision",
        "fields",
        "default",
        "aliases",
    ];
    let junk = json!([
        null,
        true,
        -1,
        1.5,
        u64::MAX,
        "",
        ".",
        "a-b",
        "_0_0",
        "decimal",
        "fixed",
        "enum",
        "record",
        "bytes",
        [],
        [[]],
        [1],
        {}
    ]);
    let junk = junk[rng.usize(..18)].clone();
    match schema {
        Value::Array(parts) if !parts.is_empty() => {
            let index = rng.usize(..parts.len());
            damage(&mut parts[index], rng);
        }
        Value::Object(parts) if parts.is_empty() || rng.u8(..3) == 0 => {
            parts.insert(keys[rng.usize(..keys.len())].into(), junk);
        }
        Value::Object(parts) => {
            let index = rng.usize(..parts.len());
            damage(parts.values_mut().nth(index).unwrap(), rng);
        }
        other => *other = junk,
    }
}

#[test]
fn a_damaged_schema_is_compiled_or_refused_with_a_position() {
    let mut refused = 0;
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let (mut schema, ..) = sample_record(rng, 2);
        (0..rng.u8(1..4)).for_each(|_| damage(&mut schema, rng));
        let built = crate::build(json!({"schema": schema.to_string()}), "".as_ref());
        let events = support::events(&schemaless(), header(&schema, "null"));
        assert_eq!(built.is_ok(), events.is_empty(), "seed {seed}");
        if let Err(error) = built {
            crate::assert_has(error.to_string(), "at $");
            refused += 1;
        }
        let options = json!({"schema": schema.to_string(), "reader_schema": schema.to_string()});
        assert!(crate::build(options, "".as_ref()).is_err() || events.is_empty(), "seed {seed}");
    }
    assert!((100..900).contains(&refused), "{refused}");
}
