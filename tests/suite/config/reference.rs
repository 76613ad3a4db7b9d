//! The key reference in `docs/configuration.md`, which is made from the JSON Schema.

use std::{collections::HashSet, env, fs, mem};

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

/// Keys that only keep Vector's files loading, and sections that their own keys explain.
const UNLISTED: [&str; 3] = ["Vector's key", "Deprecated", "Options of"];

#[derive(Default)]
struct Reference {
    text: String,
    /// Each key that has a row, with its meaning.
    listed: HashSet<(String, String)>,
    /// The keys of the current table that an earlier row explains.
    repeated: Vec<String>,
}

fn reference() -> String {
    let (pipeline, mut reference) = (json_schema(), Reference::default());
    let components = ["sources", "transforms", "sinks"];
    let [source, transform, sink] =
        components.map(|key| &pipeline["properties"][key]["additionalProperties"]);
    reference.table("Pipeline keys", &pipeline, &["sources", "transforms", "sinks", "tests"]);
    let sections = ["tls", "framing", "decoding"];
    reference.table("Source keys", source, &sections);
    for key in sections {
        reference.table(&format!("`{key}` keys"), &source["properties"][key], &[]);
    }
    for (kind, component) in [("transform", transform), ("sink", sink)] {
        reference.table(&format!("Keys of every {kind}"), component, &[]);
        for rule in component["allOf"].as_array().unwrap() {
            let name = rule["then"]["title"].as_str().unwrap();
            reference.table(&format!("`{name}` {kind} keys"), &rule["then"], &["tls"]);
        }
    }
    reference.table("Keys of a test", &pipeline["properties"]["tests"]["items"], &[]);
    reference.text
}

impl Reference {
    /// The keys in `elsewhere` have tables of their own.
    fn table(&mut self, title: &str, section: &Value, elsewhere: &[&str]) {
        let rows = self.rows("", section, elsewhere);
        if !rows.is_empty() {
            self.text += &format!("\n## {title}\n\n| Key | Meaning |\n| --- | --- |\n{rows}");
        }
        if !self.repeated.is_empty() {
            self.text +=
                &format!("\nAs above: `{}`.\n", mem::take(&mut self.repeated).join("`, `"));
        }
    }

    fn rows(&mut self, prefix: &str, section: &Value, elsewhere: &[&str]) -> String {
        let is_required = |key: &str| {
            section["required"].as_array().is_some_and(|keys| keys.contains(&key.into()))
        };
        let mut keys = Vec::from_iter(section["properties"].as_object().into_iter().flatten());
        keys.sort_by_key(|(key, _)| !is_required(key));
        let mut rows = String::new();
        for (key, schema) in keys.into_iter().filter(|(_, schema)| schema.is_object()) {
            let meaning = meaning(schema, is_required(key));
            if !UNLISTED.iter().any(|start| meaning.starts_with(start)) {
                // Many codecs have the same `lossy`.
                let name = if key == "lossy" { key.clone() } else { format!("{prefix}{key}") };
                if !self.listed.insert((name, meaning.clone())) {
                    self.repeated.push(format!("{prefix}{key}"));
                    continue;
                }
                rows += &format!("| `{prefix}{key}` | {meaning} |\n");
            }
            // The sections inside these two are the same as a source's own.
            let is_repeat = prefix == "formats[]." || prefix == "schema_registry.";
            if !elsewhere.contains(&key.as_str())
                && !is_repeat
                && !meaning.starts_with("Deprecated")
            {
                let schema = without_null(schema);
                rows += &self.rows(&format!("{prefix}{key}."), schema, &[]);
                rows += &self.rows(&format!("{prefix}{key}[]."), &schema["items"], &[]);
                rows += &self.rows(
                    &format!("{prefix}{key}.NAME."),
                    &schema["additionalProperties"],
                    &[],
                );
            }
        }
        rows
    }
}

/// The description, with the choices and the default that it does not state itself.
fn meaning(schema: &Value, is_required: bool) -> String {
    let mut text = schema["description"].as_str().unwrap_or_default().replace('|', "\\|");
    let choices = without_null(schema)["anyOf"].as_array().into_iter().flatten();
    let names = Vec::from_iter(choices.filter_map(|choice| choice["const"].as_str()));
    if names.iter().any(|name| !text.contains(&format!("`{name}`"))) {
        let at = text.find(" Default: ").unwrap_or(text.len());
        text.insert_str(at, &format!(" One of `{}`.", names.join("`, `")));
    }
    match &schema["default"] {
        _ if is_required => text + " Required.",
        _ if text.contains(" Default: ") => text,
        Value::String(default) if !default.is_empty() => format!("{text} Default: `{default}`."),
        default @ (Value::Number(_) | Value::Bool(_)) => format!("{text} Default: `{default}`."),
        _ => text,
    }
}

/// An optional key's schema may be a choice between the value's and null.
fn without_null(schema: &Value) -> &Value {
    if schema["anyOf"][1]["type"][0] == "null" { &schema["anyOf"][0] } else { schema }
}
