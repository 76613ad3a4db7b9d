//! Rewrites a schema's JSON into one that is safe to give to apache-avro, and that it accepts.
//!
//! That crate refuses schemas that other libraries write with: names with hyphens, defaults of the
//! wrong type, two arrays in a union. Its switches for names are process-wide, so they are the
//! host's to set. It also copies a type for each alias, can take exponential time to check a
//! default, runs a regular expression over each use of a name, and panics on some custom attributes.
//!
//! So it is given one self-contained schema, with stand-ins for names and with only the attributes
//! that reading needs. What is malformed is passed on for it to refuse.

use std::{
    collections::{HashMap, HashSet},
    ptr,
};

use apache_avro::Schema;
use serde_json::{Value as Json, json};

use super::{
    Role, SchemaError,
    definitions::{Definition, Definitions, defined_name, full_name, namespace_of},
    stand_ins::{StandIns, WRAPPED_BRANCH},
};

/// The attribute that carries a field's default past apache-avro. The reader's schema checks it.
pub(super) const DEFAULT: &str = "unchecked_default";

/// serde_json's limit for one text, which here also covers the types from other files.
const MAX_NESTING: usize = 127;

/// apache-avro copies each record with all that is inside it, so a part costs its depth.
const MAX_PRODUCER_COST: usize = 1_000_000;

/// A wrapped branch is a record, which takes far more memory than the name that it may wrap.
const WRAPPER_COST: usize = 50;

const PRIMITIVES: [&str; 8] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

pub(super) struct Preparer<'j> {
    root: &'j Json,
    own: Definitions<'j>,
    shared: &'j Definitions<'j>,
    role: Role,
    stand_ins: StandIns,
    /// The stand-in for each type whose definition has been written.
    written: HashMap<String, String>,
    /// Whether the type at hand is from `shared`, whose schemas may repeat definitions.
    in_shared: bool,
    cost: usize,
    /// Whether each part is given to apache-avro alone, to find the one that it refuses.
    locating: bool,
}

type Prepared = Result<Json, SchemaError>;

impl<'j> Preparer<'j> {
    pub(super) fn new(root: &'j Json, shared: &'j Definitions<'j>, role: Role) -> Self {
        Self {
            root,
            own: Definitions::of(root),
            shared,
            role,
            stand_ins: StandIns::default(),
            written: HashMap::new(),
            in_shared: false,
            cost: 0,
            locating: false,
        }
    }

    pub(super) fn prepare(mut self) -> Result<(Json, StandIns), SchemaError> {
        Ok((self.schema(self.root, "", 0)?, self.stand_ins))
    }

    /// apache-avro's error with its position, which that crate does not give.
    pub(super) fn locate_fault(self) -> Option<SchemaError> {
        Self { locating: true, ..self }.prepare().err()
    }

    /// `depth` counts the JSON objects and lists around `schema`.
    fn schema(&mut self, schema: &Json, namespace: &str, depth: usize) -> Prepared {
        self.spend(depth)?;
        let prepared = match schema {
            // YAML reads a bare `null` as no value.
            Json::Null => "null".into(),
            Json::String(name) => self.reference(name, namespace, depth)?,
            Json::Bool(_) | Json::Number(_) => schema.clone(),
            _ if depth >= MAX_NESTING => {
                return Err(SchemaError::rule(format!("nested more than {MAX_NESTING} deep")));
            }
            Json::Array(branches) => self.union(branches, namespace, depth + 1)?,
            Json::Object(_) => self.object(schema, namespace, depth)?,
        };
        if !self.locating {
            return Ok(prepared);
        }
        let is_union = prepared.is_array();
        if !prepared.is_string() {
            Schema::parse(prepared).map_err(|error| SchemaError::refused(&error))?;
        }
        Ok(if is_union { json!(["null", "int"]) } else { "null".into() })
    }

    fn object(&mut self, schema: &Json, namespace: &str, depth: usize) -> Prepared {
        let (mut prepared, key) = match schema["type"].as_str() {
            Some("record" | "error" | "enum" | "fixed") => {
                return self.inline_definition(schema, namespace, depth);
            }
            Some("array") => (json!({"type": "array"}), "items"),
            Some("map") => (json!({"type": "map"}), "values"),
            _ => (json!({}), "type"),
        };
        self.child(schema, key, &mut prepared, namespace, depth + 1)?;
        if key == "type"
            && let Some(inner) = prepared.get_mut(key)
        {
            let is_primitive = inner.as_str().is_some_and(|name| PRIMITIVES.contains(&name));
            if !is_primitive || !schema["logicalType"].is_string() {
                return Ok(inner.take());
            }
            copy_logical_type(schema, &mut prepared);
        }
        Ok(prepared)
    }

    fn child(
        &mut self,
        parent: &Json,
        key: &str,
        prepared: &mut Json,
        namespace: &str,
        depth: usize,
    ) -> Result<(), SchemaError> {
        if let Some(child) = parent.get(key) {
            prepared[key] = self
                .schema(child, namespace, depth)
                .map_err(|error| error.under(&format!(".{key}")))?;
        }
        Ok(())
    }

    fn union(&mut self, branches: &[Json], namespace: &str, depth: usize) -> Prepared {
        let (mut prepared, mut kinds) = (Vec::new(), HashSet::new());
        for (index, branch) in branches.iter().enumerate() {
            let mut branch = self
                .schema(branch, namespace, depth)
                .map_err(|error| error.under(&format!("[{index}]")))?;
            let kind = branch.get("name").or(branch.get("type")).unwrap_or(&branch).as_str();
            if kind.is_some_and(|kind| !kinds.insert(kind.to_owned())) {
                if self.locating {
                    continue;
                }
                self.spend(WRAPPER_COST + depth)?;
                let name = self.stand_ins.unique("");
                let mut wrapper =
                    json!({"type": "record", "name": name, "fields": [{"name": WRAPPED_BRANCH}]});
                wrapper["fields"][0]["type"] = branch;
                branch = wrapper;
            }
            prepared.push(branch);
        }
        Ok(prepared.into())
    }

    /// A type is defined where it is first used, wherever its definition stands.
    fn reference(&mut self, name: &str, namespace: &str, depth: usize) -> Prepared {
        if PRIMITIVES.contains(&name) {
            return Ok(name.into());
        }
        for name in [&full_name(name, namespace)?, name] {
            if let Some(stand_in) = self.written.get(name) {
                return Ok(stand_in.as_str().into());
            }
            if let Some(Definition { json, source }) =
                self.own.get(name).or(self.shared.get(name)).cloned()
            {
                let outer = std::mem::replace(&mut self.in_shared, self.own.get(name).is_none());
                let prepared = self.definition(json, name, depth);
                self.in_shared = outer;
                return prepared.map_err(|error| {
                    SchemaError::rule(format!("in `{name}` of {source}, {error}"))
                });
            }
        }
        Err(SchemaError::rule(format!(
            "unknown type `{name:.100}`; use null, boolean, int, long, float, double, bytes, string, \
             or a name that the schema or `schema_files` defines"
        )))
    }

    fn inline_definition(&mut self, schema: &Json, namespace: &str, depth: usize) -> Prepared {
        let Some(name) = defined_name(schema, namespace)? else {
            return Ok(json!({"type": "record"}));
        };
        let own = self.own.get(&name).map(|own| own.json);
        if !self.in_shared && own.is_some_and(|first| !ptr::eq(first, schema)) {
            return Err(SchemaError::rule(format!(
                "`{name}` is defined twice; here, give only its name"
            )));
        }
        match self.written.get(&name) {
            Some(stand_in) => Ok(stand_in.as_str().into()),
            // The schema's own version of a type comes before that of another file.
            None if self.in_shared && own.is_some() => self.reference(&name, "", depth),
            None => self.definition(schema, &name, depth),
        }
    }

    fn definition(&mut self, schema: &Json, name: &str, depth: usize) -> Prepared {
        if depth >= MAX_NESTING {
            return Err(SchemaError::rule(format!("nested more than {MAX_NESTING} deep")));
        }
        let stand_in = self.stand_ins.unique(name);
        let mut prepared = json!({"name": stand_in, "type": schema["type"]});
        self.written.insert(name.into(), stand_in);
        match schema["type"].as_str() {
            Some("enum") => self.symbols(schema, &mut prepared, depth)?,
            Some("fixed") => {
                copy_integer(schema, "size", &mut prepared);
                copy_logical_type(schema, &mut prepared);
            }
            _ => self.fields(schema, &mut prepared, namespace_of(name), depth + 3)?,
        }
        if self.role == Role::Reader
            && let Some(aliases) = schema.get("aliases")
        {
            prepared["aliases"] = rename_each(aliases, |alias| {
                Ok(self.stand_ins.unique(&full_name(alias, namespace_of(name))?))
            })?;
        }
        Ok(prepared)
    }

    fn symbols(
        &mut self,
        schema: &Json,
        prepared: &mut Json,
        depth: usize,
    ) -> Result<(), SchemaError> {
        let mut seen = HashSet::new();
        prepared["symbols"] = rename_each(&schema["symbols"], |symbol| {
            self.spend(depth)?;
            Ok(if seen.insert(symbol) {
                self.stand_ins.member(symbol)
            } else {
                self.stand_ins.unique(symbol)
            })
        })?;
        if self.role == Role::Reader
            && let Some(default) = schema["default"].as_str()
        {
            prepared["default"] = self.stand_ins.member(default).into();
        }
        Ok(())
    }

    fn fields(
        &mut self,
        schema: &Json,
        record: &mut Json,
        namespace: &str,
        depth: usize,
    ) -> Result<(), SchemaError> {
        record["type"] = "record".into();
        let Some(fields) = schema["fields"].as_array() else { return Ok(()) };
        let mut all = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            let mut prepared = json!({});
            if let Some(name) = field["name"].as_str() {
                prepared["name"] = self.stand_ins.member(name).into();
            }
            self.child(field, "type", &mut prepared, namespace, depth)
                .map_err(|error| error.under(&format!(".fields[{index}]")))?;
            for (key, new_key) in [("aliases", "aliases"), ("default", DEFAULT)] {
                if self.role == Role::Reader
                    && let Some(value) = field.get(key)
                {
                    prepared[new_key] = value.clone();
                }
            }
            all.push(prepared);
        }
        record["fields"] = all.into();
        Ok(())
    }

    fn spend(&mut self, cost: usize) -> Result<(), SchemaError> {
        self.cost += cost;
        if self.role == Role::Producer && self.cost > MAX_PRODUCER_COST {
            return Err(SchemaError::rule("the schema has too many deeply nested parts"));
        }
        Ok(())
    }
}

/// Renames the strings in a list of names. Anything else becomes `null`, which apache-avro refuses.
fn rename_each<'n>(
    names: &'n Json,
    mut rename: impl FnMut(&'n str) -> Result<String, SchemaError>,
) -> Prepared {
    let Some(names) = names.as_array() else { return Ok(Json::Null) };
    names.iter().map(|name| name.as_str().map(&mut rename).transpose()).collect()
}

fn copy_logical_type(schema: &Json, prepared: &mut Json) {
    let Some(name) = schema["logicalType"].as_str() else { return };
    // A decimal whose scale is no integer is invalid, and Avro ignores an invalid logical type.
    if name != "decimal" || schema.get("scale").is_none_or(Json::is_i64) {
        prepared["logicalType"] = name.into();
    }
    if name == "decimal" {
        copy_integer(schema, "precision", prepared);
        copy_integer(schema, "scale", prepared);
    }
}

/// apache-avro's canonical form panics if one of these attributes is not an `i64`.
fn copy_integer(schema: &Json, key: &str, prepared: &mut Json) {
    if let Some(number) = schema[key].as_i64() {
        prepared[key] = number.into();
    }
}
