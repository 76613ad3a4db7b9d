//! A reader's schema, with the defaults of its fields made into values.

use bytes::Bytes;
use serde_json::Value as Json;

use super::{
    plan::{AvroType, DatumPlan, NamedType},
    schema_support::{intern, widen},
};
use crate::{
    decoder::MAX_DEPTH,
    event::{Object, Value},
};

#[derive(Debug)]
pub(super) struct ReaderSchema {
    pub plan: DatumPlan,
    /// For each named type, the default of each of its fields.
    pub defaults: Vec<Vec<Option<Value>>>,
}

impl ReaderSchema {
    /// Fails if a default is not of its field's type.
    pub(super) fn new(plan: DatumPlan) -> Result<Self, String> {
        let defaults = plan.named.iter().map(|named| field_defaults(&plan, named));
        Ok(Self { defaults: defaults.collect::<Result<_, _>>()?, plan })
    }
}

fn field_defaults(plan: &DatumPlan, named: &NamedType) -> Result<Vec<Option<Value>>, String> {
    let AvroType::Record(record) = &named.definition else {
        return Ok(Vec::new());
    };
    let fields = record.fields.iter().zip(&named.evolution.fields);
    let defaults = fields.map(|((name, kind), evolution)| {
        let convert = |default| {
            value(plan, kind, default, 0).ok_or_else(|| {
                let (record, kind) = (&named.name, plan.describe(kind));
                format!("the default of `{record}.{name}`, {default}, does not fit {kind}")
            })
        };
        evolution.default.as_ref().map(convert).transpose()
    });
    defaults.collect()
}

/// What a datum of `kind` becomes if it says the same as `default`.
fn value(plan: &DatumPlan, kind: &AvroType, default: &Json, depth: usize) -> Option<Value> {
    // A record's default may leave out a field whose own default is that record again.
    if depth > MAX_DEPTH {
        return None;
    }
    let inner = |kind, default| value(plan, kind, default, depth + 1);
    Some(match (plan.definition(kind), kind) {
        (AvroType::Null, _) => default.as_null().map(|()| Value::Null)?,
        (AvroType::Boolean, _) => Value::Bool(default.as_bool()?),
        (AvroType::Int, _) => Value::Int(i32::try_from(default.as_i64()?).ok()?.into()),
        (AvroType::Long, _) => Value::Int(default.as_i64()?),
        (AvroType::Float, _) => widen(float(default)? as f32),
        (AvroType::Double, _) => Value::Float(float(default)?),
        (AvroType::String, _) => intern(default.as_str()?).into(),
        (AvroType::Bytes, _) => Value::Bytes(bytes(default)?),
        (AvroType::Fixed(size), _) => {
            Value::Bytes(bytes(default).filter(|bytes| bytes.len() == *size)?)
        }
        (AvroType::Enum(symbols), _) => {
            symbols.iter().find(|symbol| default == symbol.as_str())?.clone().into()
        }
        (AvroType::Array(items), _) => Value::Array(
            default.as_array()?.iter().map(|item| inner(items, item)).collect::<Option<_>>()?,
        ),
        (AvroType::Map(values), _) => {
            let entries = default.as_object()?.iter();
            let entries = entries.map(|(key, item)| Some((intern(key), inner(values, item)?)));
            Object::from_unique(entries.collect::<Option<_>>()?).into()
        }
        (AvroType::Record(record), AvroType::Named(position)) => {
            let given = default.as_object()?;
            let fields = record.fields.iter().zip(&plan.named[*position].evolution.fields);
            let entries = fields.map(|((name, kind), evolution)| {
                let default = given.get(name.as_str()).or(evolution.default.as_ref())?;
                Some((name.clone(), inner(kind, default)?))
            });
            Object::from_unique(entries.collect::<Option<_>>()?).into()
        }
        (AvroType::Union(branches), _) => {
            branches.iter().find_map(|branch| inner(branch, default))?
        }
        (AvroType::Logical(logical, plain), _) => {
            let plain = inner(plain, default)?;
            logical.apply(&plain).unwrap_or(plain)
        }
        _ => return None,
    })
}

/// JSON has no number for NaN and the infinities, so schemas give them as text.
fn float(default: &Json) -> Option<f64> {
    let special = || default.as_str()?.parse().ok().filter(|number: &f64| !number.is_finite());
    default.as_f64().or_else(special)
}

/// Avro writes each byte of a default as the character with that number.
fn bytes(default: &Json) -> Option<Bytes> {
    default.as_str()?.chars().map(|character| u8::try_from(character).ok()).collect()
}
