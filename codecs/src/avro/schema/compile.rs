//! Makes a plan from apache-avro's `Schema`.

use std::collections::HashMap;

use apache_avro::schema::{
    DecimalSchema, EnumSchema, FixedSchema, InnerDecimalSchema, Name, RecordField, Schema,
    UuidSchema,
};

use super::{ParsedSchema, Role, prepare::DEFAULT, stand_ins::WRAPPED_BRANCH};
use crate::{
    avro::{
        logical::{Logical, Unit},
        plan::{AvroType, DatumPlan, Evolution, FieldEvolution, NamedType, Record},
    },
    decoder::schema_support::intern,
    event::Text,
};

pub(super) fn plan(parsed: &ParsedSchema) -> DatumPlan {
    let mut compiler =
        Compiler { parsed, named: Vec::new(), positions: HashMap::new(), footprint: 0 };
    let root = compiler.kind(&parsed.schema);
    DatumPlan { root, named: compiler.named, footprint: compiler.footprint }
}

struct Compiler<'s> {
    parsed: &'s ParsedSchema,
    named: Vec<NamedType>,
    positions: HashMap<&'s Name, usize>,
    footprint: usize,
}

impl<'s> Compiler<'s> {
    fn kind(&mut self, schema: &'s Schema) -> AvroType {
        self.footprint += size_of::<AvroType>();
        if let Schema::Record(record) = schema
            && let [field] = &record.fields[..]
            && field.name == WRAPPED_BRANCH
        {
            return self.kind(&field.schema);
        }
        let Some(name) = schema.name() else {
            return self.definition(schema);
        };
        // A type is always defined before it is referred to.
        let next = self.named.len();
        let position = *self.positions.entry(name).or_insert(next);
        if position == next {
            // The place is taken first, since a record may refer to itself.
            self.named.push(NamedType::default());
            self.footprint += size_of::<NamedType>();
            self.named[position] = NamedType {
                name: self.text(name.name()),
                definition: self.definition(schema),
                evolution: self.evolution(schema),
            };
        }
        AvroType::Named(position)
    }

    fn definition(&mut self, schema: &'s Schema) -> AvroType {
        let plain = match schema {
            Schema::Null => AvroType::Null,
            Schema::Boolean => AvroType::Boolean,
            Schema::Int | Schema::Date | Schema::TimeMillis => AvroType::Int,
            Schema::Long
            | Schema::TimeMicros
            | Schema::TimestampMillis
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => AvroType::Long,
            Schema::Float => AvroType::Float,
            Schema::Double => AvroType::Double,
            Schema::Bytes
            | Schema::BigDecimal
            | Schema::Uuid(UuidSchema::Bytes)
            | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Bytes, .. }) => {
                AvroType::Bytes
            }
            Schema::String | Schema::Uuid(UuidSchema::String) => AvroType::String,
            Schema::Fixed(FixedSchema { size, .. })
            | Schema::Duration(FixedSchema { size, .. })
            | Schema::Uuid(UuidSchema::Fixed(FixedSchema { size, .. }))
            | Schema::Decimal(DecimalSchema {
                inner: InnerDecimalSchema::Fixed(FixedSchema { size, .. }),
                ..
            }) => AvroType::Fixed(*size),
            Schema::Array(array) => AvroType::Array(self.kind(&array.items).into()),
            Schema::Map(map) => AvroType::Map(self.kind(&map.types).into()),
            Schema::Union(union) => {
                AvroType::Union(union.variants().iter().map(|branch| self.kind(branch)).collect())
            }
            Schema::Enum(EnumSchema { symbols, .. }) => {
                AvroType::Enum(symbols.iter().map(|symbol| self.text(symbol)).collect())
            }
            Schema::Record(record) => {
                let field =
                    |field: &'s RecordField| (self.text(&field.name), self.kind(&field.schema));
                AvroType::Record(Record::new(record.fields.iter().map(field).collect()))
            }
            Schema::Ref { .. } => {
                unreachable!("apache-avro refuses a name that is not yet defined")
            }
        };
        match logical_type(schema) {
            Some(logical) => AvroType::Logical(logical, plain.into()),
            None => plain,
        }
    }

    fn evolution(&mut self, schema: &Schema) -> Evolution {
        let mut evolution = Evolution::default();
        if self.parsed.role != Role::Reader {
            return evolution;
        }
        evolution.aliases =
            schema.aliases().into_iter().flatten().map(|alias| self.text(alias.name())).collect();
        match schema {
            Schema::Enum(EnumSchema { default: Some(symbol), .. }) => {
                evolution.default_symbol = Some(self.text(symbol))
            }
            Schema::Record(record) => {
                evolution.fields.extend(record.fields.iter().map(|field| FieldEvolution {
                    aliases: field.aliases.clone(),
                    default: field.custom_attributes.get(DEFAULT).cloned(),
                }))
            }
            _ => {}
        }
        evolution
    }

    /// The schema's own spelling of `name`.
    fn text(&mut self, name: &str) -> Text {
        let name = self.parsed.stand_ins.original(name);
        self.footprint += size_of::<Text>() + name.len();
        match self.parsed.role {
            Role::Writer | Role::Reader => intern(name),
            Role::Producer => name.into(),
        }
    }
}

fn logical_type(schema: &Schema) -> Option<Logical> {
    Some(match schema {
        Schema::Decimal(decimal) => Logical::Decimal { scale: decimal.scale.try_into().ok()? },
        Schema::BigDecimal => Logical::BigDecimal,
        Schema::Uuid(_) => Logical::Uuid,
        Schema::Date => Logical::Date,
        Schema::TimeMillis => Logical::Time(Unit::Millis),
        Schema::TimeMicros => Logical::Time(Unit::Micros),
        Schema::TimestampMillis => Logical::Timestamp(Unit::Millis),
        Schema::TimestampMicros => Logical::Timestamp(Unit::Micros),
        Schema::TimestampNanos => Logical::Timestamp(Unit::Nanos),
        Schema::LocalTimestampMillis => Logical::LocalTimestamp(Unit::Millis),
        Schema::LocalTimestampMicros => Logical::LocalTimestamp(Unit::Micros),
        Schema::LocalTimestampNanos => Logical::LocalTimestamp(Unit::Nanos),
        Schema::Duration(_) => Logical::Duration,
        _ => return None,
    })
}
