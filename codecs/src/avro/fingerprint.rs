//! The fingerprint by which a single object names its schema.

use serde_json::{Value as Json, json};

use super::{
    logical::Logical,
    plan::{Node, Plan},
};

/// The polynomial of CRC-64-AVRO, and its value for no input.
const EMPTY: u64 = 0xc15d_213a_a4d7_a795;

/// How a producer writes a logical type in the canonical form.
#[derive(Clone, Copy)]
pub(super) enum Dialect {
    /// As its plain type.
    Specification,
    /// Rust's `apache-avro` keeps it an object, with a decimal's precision and scale.
    Rust,
}

/// CRC-64-AVRO of the schema's Parsing Canonical Form, as it stands on the wire.
pub(super) fn of(plan: &Plan, dialect: Dialect) -> [u8; 8] {
    let form = canonical(&plan.root, plan, dialect, &mut 0).to_string();
    let shift = |crc: u64, _| (crc >> 1) ^ if crc & 1 == 1 { EMPTY } else { 0 };
    form.bytes().fold(EMPTY, |crc, byte| (0..8).fold(crc ^ u64::from(byte), shift)).to_le_bytes()
}

/// `defined` counts the named types that have been written out in full.
fn canonical(node: &Node, plan: &Plan, dialect: Dialect, defined: &mut usize) -> Json {
    let mut form = |node| canonical(node, plan, dialect, defined);
    match node {
        Node::Null => "null".into(),
        Node::Boolean => "boolean".into(),
        Node::Int => "int".into(),
        Node::Long => "long".into(),
        Node::Float => "float".into(),
        Node::Double => "double".into(),
        Node::Bytes => "bytes".into(),
        Node::String => "string".into(),
        Node::Logical(logical, plain) => match dialect {
            Dialect::Specification => form(plain),
            Dialect::Rust => as_object(form(plain), *logical),
        },
        Node::Union(branches) => branches.iter().map(form).collect(),
        Node::Array(items) => json!({"type": "array", "items": form(items)}),
        Node::Map(values) => json!({"type": "map", "values": form(values)}),
        // `name` comes first, and is filled in below.
        Node::Fixed(size) => json!({"name": null, "type": "fixed", "size": size}),
        Node::Enum(symbols) => {
            let symbols: Json = symbols.iter().map(|symbol| symbol.as_str()).collect();
            json!({"name": null, "type": "enum", "symbols": symbols})
        }
        Node::Record(record) => {
            let fields = record.fields.iter();
            let fields = fields.map(|(name, node)| json!({"name": **name, "type": form(node)}));
            json!({"name": null, "type": "record", "fields": fields.collect::<Json>()})
        }
        Node::Named(position) => {
            let (name, definition) = &plan.named[*position];
            if position < defined {
                return name.as_str().into();
            }
            *defined += 1;
            let mut form = canonical(definition, plan, dialect, defined);
            form["name"] = name.as_str().into();
            form
        }
    }
}

fn as_object(plain: Json, logical: Logical) -> Json {
    let mut form = if plain.is_object() { plain } else { json!({"type": plain}) };
    if let Logical::Decimal { precision, scale } = logical {
        form["precision"] = precision.into();
        form["scale"] = scale.into();
    }
    form
}
