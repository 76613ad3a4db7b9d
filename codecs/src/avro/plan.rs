//! Compiles a schema, in one pass and in time that follows its size: a container's schema is
//! untrusted. What reading does not need, such as defaults and aliases, is not looked at.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use super::logical::Logical;
use crate::event::Text;

/// Each use of a type's name repeats its namespace, so the length of that needs a bound.
const MAX_TYPE_NAME_BYTES: usize = 1024;

/// How to read the datums of one schema.
#[derive(Debug)]
pub(super) struct Plan {
    pub root: Node,
    /// Records, enums and fixed types with their full names, in the order of their definitions.
    pub named: Vec<(String, Node)>,
}

#[derive(Debug)]
pub(super) enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<Text>),
    Record(Record),
    Array(Box<Node>),
    Map(Box<Node>),
    Union(Vec<Node>),
    Logical(Logical, Box<Node>),
    /// A position in [`Plan::named`].
    Named(usize),
}

#[derive(Debug)]
pub(super) struct Record {
    pub fields: Vec<(Text, Node)>,
    /// The length of all the fields' names, which each value of the record writes out.
    pub name_bytes: usize,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SchemaError {
    #[error("{0}; an Avro schema is JSON, such as {{\"type\": \"record\", ...}}")]
    Json(#[from] serde_json::Error),
    #[error("at ${path}: {cause}")]
    Rule { path: String, cause: String },
}

impl Plan {
    /// Compiles JSON text. `share` makes the field names and symbols that events will hold.
    pub(super) fn parse(text: &[u8], share: fn(&str) -> Text) -> Result<Self, SchemaError> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Self::compile(&serde_json::from_slice(text)?, share)
    }

    pub(super) fn compile(schema: &Json, share: fn(&str) -> Text) -> Result<Self, SchemaError> {
        let mut compiler = Compiler { named: Vec::new(), positions: HashMap::new(), share };
        let root = compiler.node(schema, "")?;
        Ok(Self { root, named: compiler.named })
    }
}

struct Compiler {
    named: Vec<(String, Node)>,
    positions: HashMap<String, usize>,
    share: fn(&str) -> Text,
}

impl Compiler {
    fn node(&mut self, schema: &Json, namespace: &str) -> Result<Node, SchemaError> {
        match schema {
            // YAML reads a bare `null` as no value.
            Json::Null => Ok(Node::Null),
            Json::String(name) => self.reference(name, namespace),
            Json::Array(branches) => self.union(branches, namespace),
            Json::Object(_) => match schema["type"].as_str() {
                Some(kind @ ("record" | "error" | "enum" | "fixed")) => {
                    self.definition(kind, schema, namespace)
                }
                Some("array") => Ok(Node::Array(self.child(schema, "items", namespace)?.into())),
                Some("map") => Ok(Node::Map(self.child(schema, "values", namespace)?.into())),
                _ => Ok(annotate(self.child(schema, "type", namespace)?, schema)),
            },
            _ => Err(broken("expected a type's name, an object, or a list for a union")),
        }
    }

    fn child(&mut self, parent: &Json, key: &str, namespace: &str) -> Result<Node, SchemaError> {
        let schema = attribute(parent, key, "a type", Some)?;
        self.node(schema, namespace).map_err(|error| error.under(&format!(".{key}")))
    }

    fn reference(&self, name: &str, namespace: &str) -> Result<Node, SchemaError> {
        Ok(match name {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int,
            "long" => Node::Long,
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes,
            "string" => Node::String,
            _ => {
                let position = self.positions.get(&full_name(name, namespace)?);
                Node::Named(*position.or(self.positions.get(name)).ok_or_else(|| {
                    broken(format!(
                        "unknown type `{name}`; use null, boolean, int, long, float, double, \
                         bytes, string, or a name that is defined earlier in the schema"
                    ))
                })?)
            }
        })
    }

    fn union(&mut self, branches: &[Json], namespace: &str) -> Result<Node, SchemaError> {
        let nodes = each(branches, "", |branch| match self.node(branch, namespace)? {
            Node::Union(_) => Err(broken("a union inside a union; join them into one list")),
            node => Ok(node),
        });
        nodes.map(Node::Union)
    }

    fn definition(&mut self, kind: &str, schema: &Json, outer: &str) -> Result<Node, SchemaError> {
        let name = attribute(schema, "name", "a string", Json::as_str)?;
        let name = full_name(name, schema["namespace"].as_str().unwrap_or(outer))?;
        let position = self.named.len();
        if self.positions.insert(name.clone(), position).is_some() {
            return Err(broken(format!("`{name}` is defined twice; here, give only its name")));
        }
        // The place is taken first, since a record may refer to itself.
        self.named.push((name.clone(), Node::Null));
        self.named[position].1 = match kind {
            "enum" => self.symbols(schema)?,
            "fixed" => {
                let size = |size: &Json| size.as_u64()?.try_into().ok();
                annotate(Node::Fixed(attribute(schema, "size", "a number of bytes", size)?), schema)
            }
            _ => self.record(schema, name.rsplit_once('.').map_or("", |(space, _)| space))?,
        };
        Ok(Node::Named(position))
    }

    fn symbols(&self, schema: &Json) -> Result<Node, SchemaError> {
        let symbols = attribute(schema, "symbols", "a list", Json::as_array)?;
        let symbols = each(symbols, ".symbols", |symbol| {
            symbol.as_str().map(self.share).ok_or_else(|| broken("a symbol must be a string"))
        });
        symbols.map(Node::Enum)
    }

    fn record(&mut self, schema: &Json, namespace: &str) -> Result<Node, SchemaError> {
        let mut names = HashSet::new();
        let fields = attribute(schema, "fields", "a list", Json::as_array)?;
        let fields = each(fields, ".fields", |field| {
            let name = attribute(field, "name", "a string", Json::as_str)?;
            if !names.insert(name) {
                return Err(broken(format!("a second field named `{name}`; rename one")));
            }
            Ok(((self.share)(name), self.child(field, "type", namespace)?))
        })?;
        let name_bytes = names.into_iter().map(str::len).sum();
        Ok(Node::Record(Record { fields, name_bytes }))
    }
}

impl SchemaError {
    fn under(mut self, step: &str) -> Self {
        if let Self::Rule { path, .. } = &mut self {
            path.insert_str(0, step);
        }
        self
    }
}

fn broken(cause: impl Into<String>) -> SchemaError {
    SchemaError::Rule { path: String::new(), cause: cause.into() }
}

fn attribute<'j, T>(
    schema: &'j Json,
    key: &str,
    expected: &str,
    read: impl FnOnce(&'j Json) -> Option<T>,
) -> Result<T, SchemaError> {
    schema.get(key).and_then(read).ok_or_else(|| broken(format!("set `{key}` to {expected}")))
}

/// Compiles the items of the list at `step`.
fn each<'j, T>(
    items: &'j [Json],
    step: &str,
    mut compile: impl FnMut(&'j Json) -> Result<T, SchemaError>,
) -> Result<Vec<T>, SchemaError> {
    let mut compiled = Vec::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        compiled.push(compile(item).map_err(|error| error.under(&format!("{step}[{index}]")))?);
    }
    Ok(compiled)
}

fn annotate(plain: Node, schema: &Json) -> Node {
    match Logical::of(schema, &plain) {
        Some(logical) => Node::Logical(logical, plain.into()),
        None => plain,
    }
}

fn full_name(name: &str, namespace: &str) -> Result<String, SchemaError> {
    let full = if namespace.is_empty() || name.contains('.') {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    };
    if full.len() > MAX_TYPE_NAME_BYTES {
        return Err(broken(format!(
            "a type's name is over {MAX_TYPE_NAME_BYTES} bytes; shorten it"
        )));
    }
    Ok(full)
}
