//! Finds where the named types of a set of schemas are defined.
//!
//! apache-avro's own `parse_list` finds a type that is defined inside another file's type only if
//! it happens to parse that file first, and it recurses without a limit from file to file.

use std::{collections::HashMap, rc::Rc};

use serde_json::Value as Json;

use super::SchemaError;

/// Each use of a type's name repeats its namespace, so the length of that needs a bound.
const MAX_TYPE_NAME_BYTES: usize = 1024;

/// Named types by their full names.
#[derive(Default)]
pub(in crate::avro) struct Definitions<'j>(HashMap<String, Definition<'j>>);

#[derive(Clone)]
pub(super) struct Definition<'j> {
    pub json: &'j Json,
    /// What an error calls the schema that has the definition.
    pub source: Rc<str>,
}

impl<'j> Definitions<'j> {
    /// Adds the types that `schema` defines. Schemas may repeat a definition, but not change it.
    pub(in crate::avro) fn add(&mut self, schema: &'j Json, source: &str) -> Result<(), String> {
        let mut conflict = None;
        let source = Rc::<str>::from(source);
        find(schema, "", &mut |name, json| {
            let first =
                self.0.entry(name.into()).or_insert(Definition { json, source: source.clone() });
            if !std::ptr::eq(first.json, json) && first.json != json {
                conflict.get_or_insert_with(|| {
                    format!("`{name}` has another definition in {}", first.source)
                });
            }
        });
        conflict.map_or(Ok(()), Err)
    }

    /// The first definition of each type in `schema`.
    pub(super) fn of(schema: &'j Json) -> Self {
        let (mut found, source) = (HashMap::new(), Rc::<str>::from("this schema"));
        find(schema, "", &mut |name, json| {
            found.entry(name.into()).or_insert(Definition { json, source: source.clone() });
        });
        Self(found)
    }

    pub(in crate::avro) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn get(&self, full_name: &str) -> Option<&Definition<'j>> {
        self.0.get(full_name)
    }
}

/// Passes over what is malformed, which is reported when the schema is parsed.
fn find<'j>(schema: &'j Json, namespace: &str, found: &mut impl FnMut(&str, &'j Json)) {
    match (schema, schema["type"].as_str()) {
        (Json::Array(branches), _) => {
            branches.iter().for_each(|branch| find(branch, namespace, found))
        }
        (_, Some("array")) => find(&schema["items"], namespace, found),
        (_, Some("map")) => find(&schema["values"], namespace, found),
        (_, Some("record" | "error" | "enum" | "fixed")) => {
            let Ok(Some(name)) = defined_name(schema, namespace) else { return };
            found(&name, schema);
            for field in schema["fields"].as_array().into_iter().flatten() {
                find(&field["type"], namespace_of(&name), found);
            }
        }
        (Json::Object(_), None) => find(&schema["type"], namespace, found),
        _ => {}
    }
}

/// The full name that `definition` gives its type, if it gives one.
pub(super) fn defined_name(
    definition: &Json,
    enclosing: &str,
) -> Result<Option<String>, SchemaError> {
    let namespace = definition["namespace"].as_str().unwrap_or(enclosing);
    definition["name"].as_str().map(|name| full_name(name, namespace)).transpose()
}

pub(super) fn full_name(name: &str, namespace: &str) -> Result<String, SchemaError> {
    let full = if namespace.is_empty() || name.contains('.') {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    };
    if full.len() > MAX_TYPE_NAME_BYTES {
        let cause = format!("a type's name is over {MAX_TYPE_NAME_BYTES} bytes; shorten it");
        return Err(SchemaError::rule(cause));
    }
    Ok(full)
}

pub(super) fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}
