//! The fingerprint by which a single object names its schema.

use apache_avro::rabin::Rabin;
use digest::Digest;
use serde_json::Value as Json;

use super::{
    ParsedSchema, SchemaError,
    stand_ins::{StandIns, WRAPPED_BRANCH},
};

/// CRC-64-AVRO of the Parsing Canonical Form, as it stands on the wire: first as the specification
/// has it, then as producers that use apache-avro have it.
pub(in crate::avro) type Fingerprints = [[u8; 8]; 2];

/// The attributes of the Parsing Canonical Form in their order, and then those that apache-avro keeps.
const ATTRIBUTES: [&str; 9] =
    ["name", "type", "fields", "symbols", "items", "values", "size", "precision", "scale"];

pub(super) fn of(parsed: &ParsedSchema) -> Result<Fingerprints, SchemaError> {
    let mut rust: Json = serde_json::from_str(&parsed.schema.canonical_form())?;
    visit(&mut rust, &|form| undo_stand_in(form, &parsed.stand_ins));
    let mut specified = rust.clone();
    visit(&mut specified, &remove_logical_type);
    Ok([specified, rust].map(|form| Rabin::digest(canonical_text(&form)).into()))
}

/// serde_json keeps or sorts an object's keys, as the host's features have it, so they are ordered here.
fn canonical_text(form: &Json) -> String {
    match form {
        Json::Array(parts) => {
            format!("[{}]", Vec::from_iter(parts.iter().map(canonical_text)).join(","))
        }
        Json::Object(attributes) => {
            let member =
                |key: &&str| Some(format!("\"{key}\":{}", canonical_text(attributes.get(*key)?)));
            format!("{{{}}}", Vec::from_iter(ATTRIBUTES.iter().filter_map(member)).join(","))
        }
        scalar => scalar.to_string(),
    }
}

/// Changes each part of `form`, the inner ones first.
fn visit(form: &mut Json, change: &impl Fn(&mut Json)) {
    match form {
        Json::Array(parts) => parts.iter_mut().for_each(|part| visit(part, change)),
        Json::Object(parts) => parts.values_mut().for_each(|part| visit(part, change)),
        _ => {}
    }
    change(form);
}

fn undo_stand_in(form: &mut Json, stand_ins: &StandIns) {
    if let Json::String(name) = form {
        *name = stand_ins.original(name).to_owned();
    } else if form["name"] == "" && form["fields"][0]["name"] == WRAPPED_BRANCH {
        *form = form["fields"][0]["type"].take();
    }
}

/// apache-avro keeps a logical type as an object, with a decimal's precision and scale.
fn remove_logical_type(form: &mut Json) {
    if let Json::Object(attributes) = form {
        attributes.retain(|key, _| key != "precision" && key != "scale");
        if attributes.len() == 1 {
            *form = form["type"].take();
        }
    }
}
