//! How to read the datums of one schema, with every name already looked up.

use serde_json::Value as Json;

use super::logical::Logical;
use crate::event::{Text, Value};

#[derive(Debug)]
pub(super) struct DatumPlan {
    pub root: AvroType,
    /// Records, enums and fixed types.
    pub named: Vec<NamedType>,
    /// About how many bytes of memory the plan takes.
    pub footprint: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct NamedType {
    /// The name, with its namespace.
    pub name: Text,
    pub definition: AvroType,
    /// This is empty, except in a reader's schema.
    pub evolution: Evolution,
}

/// What a reader's type says about data that was written with another version of it.
#[derive(Clone, Debug, Default)]
pub(super) struct Evolution {
    pub aliases: Vec<Text>,
    pub default_symbol: Option<Text>,
    /// One for each field of a record.
    pub fields: Vec<FieldEvolution>,
}

#[derive(Clone, Debug)]
pub(super) struct FieldEvolution {
    pub aliases: Vec<String>,
    pub default: Option<Json>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum AvroType {
    #[default]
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
    Array(Box<AvroType>),
    Map(Box<AvroType>),
    Union(Vec<AvroType>),
    Logical(Logical, Box<AvroType>),
    /// A position in [`DatumPlan::named`].
    Named(usize),

    // Only resolution against a reader's schema makes the rest.
    Promoted(Promotion),
    /// For each of the writer's symbols, the reader's symbol, or why there is none.
    Symbols(Vec<Result<Text, Text>>),
    Reshaped(Box<Reshaping>),
    /// A branch of the writer's union that the reader cannot take, with the cause.
    Mismatch(Text),
}

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub fields: Vec<(Text, AvroType)>,
    /// The length of all the fields' names, which each value of the record writes out.
    pub name_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Promotion {
    IntegerToFloat,
    IntegerToDouble,
    FloatToDouble,
}

/// A record whose reader adds, drops or reorders fields.
#[derive(Clone, Debug)]
pub(super) struct Reshaping {
    /// The reader's fields. Those that the writer lacks hold their defaults.
    pub template: Vec<(Text, Value)>,
    /// The writer's fields, each with its position in `template` unless it is dropped.
    pub written: Vec<(Option<usize>, AvroType)>,
    /// The memory of one copy of `template`.
    pub footprint: usize,
    /// What each value costs beyond memory: the names that it writes out, and the fields it drops.
    pub shared_bytes: usize,
}

impl DatumPlan {
    /// The definition that `kind` names, or else `kind` itself.
    pub(super) fn definition<'p>(&'p self, kind: &'p AvroType) -> &'p AvroType {
        match kind {
            AvroType::Named(position) => &self.named[*position].definition,
            other => other,
        }
    }

    /// What an error message calls `kind`.
    pub(super) fn describe(&self, kind: &AvroType) -> String {
        match kind {
            AvroType::Named(position) => format!("`{:.100}`", &*self.named[*position].name),
            AvroType::Logical(_, plain) => self.describe(plain),
            AvroType::Fixed(size) => format!("{size} fixed bytes"),
            AvroType::Null => "`null`".into(),
            AvroType::Boolean => "`boolean`".into(),
            AvroType::Int => "`int`".into(),
            AvroType::Long => "`long`".into(),
            AvroType::Float => "`float`".into(),
            AvroType::Double => "`double`".into(),
            AvroType::Bytes => "`bytes`".into(),
            AvroType::String => "`string`".into(),
            AvroType::Enum(_) | AvroType::Symbols(_) => "an enum".into(),
            AvroType::Record(_) | AvroType::Reshaped(_) => "a record".into(),
            AvroType::Array(_) => "an array".into(),
            AvroType::Map(_) => "a map".into(),
            AvroType::Union(_) | AvroType::Mismatch(_) => "a union".into(),
            AvroType::Promoted(_) => "a number".into(),
        }
    }
}

impl AvroType {
    /// The type's logical type, if it has one, and its plain type.
    pub(super) fn split_logical(&self) -> (Option<Logical>, &Self) {
        match self {
            Self::Logical(logical, plain) => (Some(*logical), plain),
            plain => (None, plain),
        }
    }
}

impl Record {
    pub(super) fn new(fields: Vec<(Text, AvroType)>) -> Self {
        Self { name_bytes: fields.iter().map(|(name, _)| name.len()).sum(), fields }
    }
}
