//! A schema's JSON to apache-avro's `Schema`, and that to a plan and fingerprints.

mod compile;
mod definitions;
mod fingerprint;
mod prepare;
mod stand_ins;

use apache_avro::Schema;
pub(super) use definitions::Definitions;
pub(super) use fingerprint::Fingerprints;
use prepare::Preparer;
use serde_json::Value as Json;
use stand_ins::StandIns;
pub(super) use stand_ins::is_identifier;

use super::plan::DatumPlan;

/// The longest schema that a container file may have.
pub const MAX_SCHEMA_BYTES: usize = 1 << 20;

/// What a schema is for, and so how far it is trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// The writer's schema, from the configuration. Its defaults and aliases are ignored.
    Writer,
    /// The reader's schema, from the configuration.
    Reader,
    /// A writer's schema that came from a producer. Its cost is limited, and nothing of it
    /// outlives its plan.
    Producer,
}

/// A schema that apache-avro has accepted.
pub(super) struct ParsedSchema {
    schema: Schema,
    stand_ins: StandIns,
    role: Role,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SchemaError {
    #[error("{0}; an Avro schema is JSON, such as {{\"type\": \"record\", ...}}")]
    Json(#[from] serde_json::Error),
    #[error("the schema is over {MAX_SCHEMA_BYTES} bytes")]
    TooLong,
    #[error("at ${path}: {cause}")]
    Rule { path: String, cause: String },
}

impl ParsedSchema {
    /// Parses `json`, which may refer to the types in `shared`.
    pub(super) fn new(json: &Json, shared: &Definitions, role: Role) -> Result<Self, SchemaError> {
        let (prepared, stand_ins) = Preparer::new(json, shared, role).prepare()?;
        match Schema::parse(prepared) {
            Ok(schema) => Ok(Self { schema, stand_ins, role }),
            Err(error) => {
                let located = Preparer::new(json, shared, role).locate_fault();
                Err(located.unwrap_or_else(|| SchemaError::refused(&error)))
            }
        }
    }

    pub(super) fn plan(&self) -> DatumPlan {
        compile::plan(self)
    }

    pub(super) fn fingerprints(&self) -> Result<Fingerprints, SchemaError> {
        fingerprint::of(self)
    }
}

/// The plan for the JSON text of a producer's schema, which may use the types in `references`.
pub(super) fn producers_plan(
    text: &[u8],
    references: &Definitions,
) -> Result<DatumPlan, SchemaError> {
    if text.len() > MAX_SCHEMA_BYTES {
        return Err(SchemaError::TooLong);
    }
    Ok(ParsedSchema::new(&json(text)?, references, Role::Producer)?.plan())
}

pub(super) fn json(text: &[u8]) -> Result<Json, SchemaError> {
    Ok(serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?)
}

impl SchemaError {
    fn rule(cause: impl Into<String>) -> Self {
        Self::Rule { path: String::new(), cause: cause.into() }
    }

    /// apache-avro's errors quote the schema, at any length.
    fn refused(error: &apache_avro::Error) -> Self {
        Self::rule(format!("{:.300}", error.to_string()))
    }

    fn under(mut self, step: &str) -> Self {
        if let Self::Rule { path, .. } = &mut self {
            path.insert_str(0, step);
        }
        self
    }
}
