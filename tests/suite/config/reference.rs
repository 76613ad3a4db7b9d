//! The key reference in `docs/configuration.md`, which is made from the JSON Schema.

use std::{env, fs};

use amqp_source::config::json_schema;
use serde_json::Value;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
const MARKER: &str = "<!-- The rest is generated from the config types. -->\n";

#[test]
fn the_key_reference_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let current = format!("{}{MARKER}{}", page.split_once(MARKER).unwrap().0, reference());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == current,
        "docs/configuration.md is stale; run `UPDATE_DOCS=1 cargo test --test suite key_reference`"
    );
}

fn reference() -> String {
    let pipeline = json_schema();
    let [source, transform, sink] = ["sources", "transforms", "sinks"]
        .map(|key| &pipeline["properties"][key]["additionalProperties"]);
    let mut text = table("Pipeline keys", &pipeline, &["sources", "transforms", "sinks"]);
    let sections = ["tls", "framing", "decoding"];
    text += &table("Source keys", source, &sections);
    for key in sections {
        text += &table(&format!("`{key}` keys"), &source["properties"][key], &[]);
    }
    for (kind, component) in [("transform", transform), ("sink", sink)] {
        text += &table(&format!("Keys of every {kind}"), component, &[]);
        for rule in component["allOf"].as_array().unwrap() {
            let name = rule["then"]["title"].as_str().unwrap();
            text += &table(&format!("`{name}` {kind} keys"), &rule["then"], &["tls"]);
        }
    }
    text
}

/// The keys in `elsewhere` have tables of their own.
fn table(title: &str, section: &Value, elsewhere: &[&str]) -> String {
    let mut text = format!("\n## {title}\n\n| Key | Value | Default | Meaning |\n");
    text += "| --- | --- | --- | --- |\n";
    add_rows("", section, elsewhere, &mut text);
    text
}

fn add_rows(prefix: &str, section: &Value, elsewhere: &[&str], text: &mut String) {
    let is_required =
        |key: &str| section["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    let mut keys = Vec::from_iter(section["properties"].as_object().into_iter().flatten());
    keys.sort_by_key(|(key, _)| !is_required(key));
    for (key, schema) in keys.into_iter().filter(|(_, schema)| schema.is_object()) {
        let description = schema["description"].as_str().unwrap_or_default().replace('|', "\\|");
        let (meaning, stated) = description.split_once(" Default: ").unwrap_or((&description, ""));
        let default = match &schema["default"] {
            _ if is_required(key) => "required".into(),
            _ if !stated.is_empty() => stated.trim_end_matches('.').into(),
            Value::String(text) if !text.is_empty() => format!("`{text}`"),
            value @ (Value::String(_) | Value::Number(_) | Value::Bool(_)) => format!("`{value}`"),
            _ => String::new(),
        };
        *text += &format!("| `{prefix}{key}` | {} | {default} | {meaning} |\n", kind(schema));
        // The sections inside these two are the same as a source's own.
        let is_repeat = prefix == "formats[]." || prefix == "schema_registry.";
        if !elsewhere.contains(&key.as_str()) && !is_repeat {
            let schema = without_null(schema);
            add_rows(&format!("{prefix}{key}."), schema, &[], text);
            add_rows(&format!("{prefix}{key}[]."), &schema["items"], &[], text);
            add_rows(&format!("{prefix}{key}.NAME."), &schema["additionalProperties"], &[], text);
        }
    }
}

/// An optional key's schema may be a choice between the value's and null.
fn without_null(schema: &Value) -> &Value {
    if schema["anyOf"][1]["type"][0] == "null" { &schema["anyOf"][0] } else { schema }
}

fn kind(schema: &Value) -> String {
    let schema = without_null(schema);
    let choices = schema["anyOf"].as_array().into_iter().flatten();
    let names: Vec<_> = choices.filter_map(|choice| choice["const"].as_str()).collect();
    match schema["type"][0].as_str() {
        _ if !names.is_empty() => format!("`{}`", names.join("`, `")),
        Some("string") => "text".into(),
        Some("array") => "list".into(),
        Some("object") => "map".into(),
        other => other.unwrap_or("any").into(),
    }
}
