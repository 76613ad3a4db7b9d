//! The JSON Schema of a pipeline file, made from the config types.

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform,
};
use serde_json::{Value, json};

use super::{
    PipelineConfig, SinkHeader, TransformHeader,
    sink::{BlackholeOptions, FileOptions, StdoutOptions},
    vector,
};

/// Matches text that has a `${VARIABLE}`, whose value an editor cannot know.
const VARIABLE: &str = r"\$\{.+\}";

/// A JSON Schema (draft 7) of a pipeline file with the built-in framers, codecs and sinks.
///
/// It takes what the loader takes, such as a `${VARIABLE}` where a number belongs.
pub fn json_schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut generator = settings.with_transform(RecursiveTransform(loosen)).into_generator();
    let types = [
        of_type::<StdoutOptions>(&["stdout", "console"], &mut generator),
        of_type::<FileOptions>(&["file"], &mut generator),
        #[cfg(feature = "elasticsearch")]
        of_type::<super::sink::elasticsearch::ElasticsearchOptions>(
            &["elasticsearch"],
            &mut generator,
        ),
        #[cfg(feature = "prometheus")]
        of_type::<super::sink::prometheus::PrometheusRemoteWriteOptions>(
            &["prometheus_remote_write"],
            &mut generator,
        ),
        #[cfg(feature = "http")]
        of_type::<super::sink::http::HttpOptions>(&["http"], &mut generator),
        #[cfg(feature = "otlp")]
        of_type::<super::sink::otlp::OtlpOptions>(&["otlp"], &mut generator),
        of_type::<BlackholeOptions>(&["blackhole"], &mut generator),
    ];
    let sink = component::<SinkHeader>(SinkHeader::KEYS, &types, &mut generator);
    let types = [
        #[cfg(feature = "vrl")]
        of_type::<crate::decoding::vrl::RemapOptions>(&["remap"], &mut generator),
        #[cfg(feature = "vrl")]
        of_type::<crate::decoding::vrl::FilterOptions>(&["filter"], &mut generator),
    ];
    let transform = component::<TransformHeader>(TransformHeader::KEYS, &types, &mut generator);

    let mut schema = generator.root_schema_for::<PipelineConfig>().to_value();
    schema["title"] = "amqp-source pipeline".into();
    schema["properties"]["sinks"]["additionalProperties"] = sink;
    schema["properties"]["transforms"]["additionalProperties"] = transform;
    for (key, reason) in vector::IGNORED_KEYS {
        let description = format!("Vector's key, ignored: {reason}.");
        schema["properties"][key] = json!({"description": description, "deprecated": true});
    }
    schema
}

fn part<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    let mut schema = generator.root_schema_for::<T>();
    schema.remove("$schema");
    schema.remove("title");
    schema.to_value()
}

/// The names of a type of sink or transform, and the schema of its options.
type ComponentType = (&'static [&'static str], Value);

fn of_type<T: JsonSchema>(
    names: &'static [&'static str],
    generator: &mut SchemaGenerator,
) -> ComponentType {
    (names, part::<T>(generator))
}

/// A sink or a transform: it has the `keys` of the header `H`, the options of its type, and no others.
fn component<H: JsonSchema>(
    keys: &[&str],
    types: &[ComponentType],
    generator: &mut SchemaGenerator,
) -> Value {
    let rule = |(names, options): &ComponentType| {
        let mut options = options.clone();
        options["title"] = names[0].into();
        for key in keys {
            options["properties"][key] = true.into();
        }
        let kind =
            json!({"properties": {"type": {"pattern": in_any_case(names)}}, "required": ["type"]});
        json!({"if": kind, "then": options})
    };
    if types.is_empty() {
        return false.into();
    }
    let mut header = part::<H>(generator);
    let names: Vec<_> = types.iter().flat_map(|(names, _)| *names).copied().collect();
    header["properties"]["type"]["anyOf"] =
        json!([{"enum": names}, {"pattern": format!("{}|{VARIABLE}", in_any_case(&names))}]);
    header["allOf"] = types.iter().map(rule).collect();
    header
}

/// The loader reads a value as whatever its key needs, so the schema must take those spellings too.
fn loosen(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if schema.get("const").is_none() && schema.get("pattern").is_none() {
        loosen_choice(schema).unwrap_or_else(|| loosen_type(schema));
    }
}

/// Lets a choice of names be in any letter case. `None` if the schema is no such choice.
fn loosen_choice(schema: &mut Schema) -> Option<()> {
    let mut choices: Vec<Value> = match (schema.get("enum"), schema.get("oneOf")) {
        (Some(names), _) => names.as_array()?.iter().map(|name| json!({"const": name})).collect(),
        (_, choices) => choices?.as_array()?.clone(),
    };
    let names: Vec<_> = choices.iter().filter_map(|choice| choice["const"].as_str()).collect();
    names.first()?;
    let pattern = format!("{}|{VARIABLE}", in_any_case(&names));
    choices.push(json!({"type": "string", "pattern": pattern}));
    for key in ["enum", "oneOf", "type"] {
        schema.remove(key);
    }
    schema.insert("anyOf".into(), choices.into());
    Some(())
}

/// Adds the other types that a value may be written as. The value's own type stays the first.
fn loosen_type(schema: &mut Schema) {
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(only) => vec![only.clone()],
        None => return,
    };
    let has = |name: &str| types.contains(&name.into());
    let (others, spelling): (&[&str], _) = if has("string") {
        (&["number", "boolean"], None)
    } else if has("boolean") {
        (&["string"], Some(in_any_case(&["true", "false", "yes", "no", "on", "off"])))
    } else if has("integer") || has("number") {
        (&["string"], Some(r"^\s*[-+]?[0-9][0-9_.eE+-]*\s*$".into()))
    } else {
        (&[], None)
    };
    // A section with nothing under it is an empty one.
    let empty = (has("object") || has("array")).then_some("null");
    let others: Vec<_> = others.iter().copied().chain(empty).filter(|name| !has(name)).collect();
    types.extend(others.into_iter().map(Value::from));
    schema.insert("type".into(), types.into());
    if let Some(spelling) = spelling {
        schema.insert("pattern".into(), format!("{spelling}|{VARIABLE}").into());
    }
}

/// A pattern for exactly one of `names`. JSON Schema has no flag for letter case.
fn in_any_case(names: &[&str]) -> String {
    let letter = |c: char| match c {
        'a'..='z' => format!("[{c}{}]", c.to_ascii_uppercase()),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.into(),
        _ => format!("[{c}]"),
    };
    let names: Vec<String> = names.iter().map(|name| name.chars().map(letter).collect()).collect();
    format!(r"^\s*({})\s*$", names.join("|"))
}
