//! Schema resolution: a plan that reads a writer's bytes and gives values of the reader's shape.
//!
//! apache-avro resolves each value after it has read it. Here the specification's rules are applied
//! once for a pair of schemas, so that a datum pays nothing for them.

use std::collections::{HashMap, HashSet};

use super::{
    plan::{AvroType, DatumPlan, NamedType, Promotion, Record, Reshaping},
    reader_schema::ReaderSchema,
    schema_support::ENTRY_BYTES,
};
use crate::event::{Text, Value};

/// Many of a producer's types may match one large type of the reader, so the work needs a bound.
/// It is counted in bytes, and so bounds the memory of the plan too.
const MAX_COST: usize = 64 << 20;

/// Types can refer to each other in a chain of any length, and each link takes stack.
const MAX_NESTING: usize = 200;

/// Fails if no datum of `writer` could be read. A union branch or an enum symbol that the reader
/// lacks fails only the datums that have it.
pub(super) fn resolve(writer: &DatumPlan, reader: &ReaderSchema) -> Result<DatumPlan, String> {
    // The writer's own types keep their positions, for the fields that the reader drops.
    let named = writer.named.clone();
    let mut resolver =
        Resolver { writer, reader, named, pairs: HashMap::new(), nesting: 0, cost: 0 };
    let root = resolver.resolve(&writer.root, &reader.plan.root);
    // A union may have taken the error for one branch's mismatch.
    resolver.spend(0)?;
    Ok(DatumPlan {
        root: root?,
        named: resolver.named,
        footprint: writer.footprint + resolver.cost,
    })
}

struct Resolver<'p> {
    writer: &'p DatumPlan,
    reader: &'p ReaderSchema,
    named: Vec<NamedType>,
    /// The position in `named` for each pair of a writer's and a reader's named type.
    pairs: HashMap<(usize, usize), usize>,
    nesting: usize,
    cost: usize,
}

/// How well a reader's type matches a writer's, from best to worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Same,
    Alias,
    OtherNamespace,
    Promotion,
}

impl Resolver<'_> {
    fn resolve(&mut self, written: &AvroType, wanted: &AvroType) -> Result<AvroType, String> {
        self.spend(ENTRY_BYTES)?;
        if self.nesting == MAX_NESTING {
            return Err(format!("the types are nested more than {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let resolved = match (written, wanted) {
            (AvroType::Union(branches), _) => self.each_branch(branches, wanted),
            (_, AvroType::Union(branches)) => self.best_branch(written, branches),
            _ => self.single(written, wanted),
        };
        self.nesting -= 1;
        resolved
    }

    fn each_branch(
        &mut self,
        branches: &[AvroType],
        wanted: &AvroType,
    ) -> Result<AvroType, String> {
        let mut resolved = Vec::with_capacity(branches.len());
        for branch in branches {
            let branch = self.resolve(branch, wanted);
            self.spend(branch.as_ref().err().map_or(0, String::len))?;
            resolved.push(branch.unwrap_or_else(|cause| AvroType::Mismatch(cause.into())));
        }
        let is_mismatch = |branch: &AvroType| matches!(branch, AvroType::Mismatch(_));
        match resolved.last() {
            Some(AvroType::Mismatch(cause)) if resolved.iter().all(is_mismatch) => {
                Err(cause.to_string())
            }
            _ => Ok(AvroType::Union(resolved)),
        }
    }

    fn best_branch(
        &mut self,
        written: &AvroType,
        branches: &[AvroType],
    ) -> Result<AvroType, String> {
        self.spend(branches.len())?;
        let matches =
            branches.iter().filter_map(|branch| Some((self.compare(written, branch)?, branch)));
        match matches.min_by(|(one, _), (other, _)| one.cmp(other)) {
            Some((_, branch)) => self.single(written, branch),
            None => Err(format!(
                "the reader's union has no branch for {}",
                self.writer.describe(written)
            )),
        }
    }

    fn compare(&self, written: &AvroType, wanted: &AvroType) -> Option<Match> {
        use AvroType::*;
        match (written.split_logical().1, wanted.split_logical().1) {
            (Named(written), Named(wanted)) => {
                compare_names(&self.writer.named[*written], &self.reader.plan.named[*wanted])
            }
            (Fixed(written), Fixed(wanted)) => (written == wanted).then_some(Match::Same),
            (Int, Long | Float | Double)
            | (Long, Float | Double)
            | (Float, Double)
            | (String, Bytes)
            | (Bytes, String) => Some(Match::Promotion),
            (written, wanted) => is_same_kind(written, wanted).then_some(Match::Same),
        }
    }

    /// Resolves two types that are not unions.
    fn single(&mut self, written: &AvroType, wanted: &AvroType) -> Result<AvroType, String> {
        use AvroType::*;
        if self.compare(written, wanted).is_none() {
            return Err(self.mismatch(written, wanted));
        }
        let ((written_logical, written), (wanted_logical, wanted)) =
            (written.split_logical(), wanted.split_logical());
        let plain = match (written, wanted) {
            (Named(written), Named(wanted)) => self.pair(*written, *wanted)?,
            (Array(written), Array(wanted)) => Array(self.resolve(written, wanted)?.into()),
            (Map(written), Map(wanted)) => Map(self.resolve(written, wanted)?.into()),
            (Int | Long, Float) => Promoted(Promotion::IntegerToFloat),
            (Int | Long, Double) => Promoted(Promotion::IntegerToDouble),
            (Float, Double) => Promoted(Promotion::FloatToDouble),
            (_, same_encoding) => same_encoding.clone(),
        };
        match (written_logical, wanted_logical) {
            (_, None) => Ok(plain),
            (None, Some(wanted)) => Ok(Logical(wanted, plain.into())),
            // The number is in the writer's unit.
            (Some(written), Some(wanted)) if wanted.accepts(written) => {
                Ok(Logical(written, plain.into()))
            }
            _ => Err("the logical types or the decimal scales differ".into()),
        }
    }

    fn mismatch(&self, written: &AvroType, wanted: &AvroType) -> String {
        let remedy = match (written, wanted) {
            (AvroType::Named(_), AvroType::Named(_)) => {
                "; a type that was renamed needs its old name in `aliases`"
            }
            _ => "",
        };
        let (written, wanted) = (self.writer.describe(written), self.reader.plan.describe(wanted));
        format!("{written} cannot be read as {wanted}{remedy}")
    }

    /// Resolves two named types, once.
    fn pair(&mut self, written: usize, wanted: usize) -> Result<AvroType, String> {
        let next = self.named.len();
        let position = *self.pairs.entry((written, wanted)).or_insert(next);
        if position == next {
            self.spend(size_of::<NamedType>())?;
            // The place is taken first, since a record may refer to itself.
            self.named.push(NamedType::default());
            let definition = self.definition(written, wanted);
            self.cost += definition.as_ref().err().map_or(0, String::len);
            self.named[position].definition =
                definition.unwrap_or_else(|cause| AvroType::Mismatch(cause.into()));
        }
        match &self.named[position].definition {
            AvroType::Mismatch(cause) => Err(cause.to_string()),
            _ => Ok(AvroType::Named(position)),
        }
    }

    fn definition(&mut self, written: usize, position: usize) -> Result<AvroType, String> {
        let wanted = &self.reader.plan.named[position];
        match (&self.writer.named[written].definition, &wanted.definition) {
            (AvroType::Record(written), AvroType::Record(record)) => {
                self.record(written, record, position)
            }
            (AvroType::Enum(written), AvroType::Enum(symbols)) => {
                self.symbols(written, symbols, wanted)
            }
            (written, fixed) => self.single(written, fixed),
        }
    }

    fn symbols(
        &mut self,
        written: &[Text],
        symbols: &[Text],
        wanted: &NamedType,
    ) -> Result<AvroType, String> {
        self.spend((written.len() + symbols.len()) * ENTRY_BYTES)?;
        let known: HashSet<_> = symbols.iter().collect();
        let mut outcomes = Vec::with_capacity(written.len());
        for symbol in written {
            let found = known.get(symbol).copied().or(wanted.evolution.default_symbol.as_ref());
            let outcome = found.cloned().ok_or_else(|| {
                Text::from(format!(
                    "`{}` has no symbol `{:.100}` and no default",
                    wanted.name, &**symbol
                ))
            });
            self.spend(symbol.len() + outcome.as_ref().err().map_or(0, |cause| cause.len()))?;
            outcomes.push(outcome);
        }
        match outcomes.first() {
            Some(Err(cause)) if outcomes.iter().all(Result::is_err) => Err(cause.to_string()),
            _ => Ok(AvroType::Symbols(outcomes)),
        }
    }

    fn record(
        &mut self,
        written: &Record,
        wanted: &Record,
        position: usize,
    ) -> Result<AvroType, String> {
        self.spend(
            (written.fields.len() + wanted.fields.len()) * ENTRY_BYTES + written.name_bytes,
        )?;
        let (named, defaults) =
            (&self.reader.plan.named[position], &self.reader.defaults[position]);
        let sources = sources(written, wanted, named);
        let mut resolved = vec![(None, AvroType::Null); written.fields.len()];
        let mut template = Vec::with_capacity(wanted.fields.len());
        for (index, (name, kind)) in wanted.fields.iter().enumerate() {
            let value = match sources[index] {
                Some(source) => {
                    let kind = self.resolve(&written.fields[source].1, kind);
                    resolved[source] = (Some(index), kind.map_err(|cause| format!("field `{name}`: {cause}"))?);
                    Value::Null
                }
                None => defaults[index].clone().ok_or_else(|| {
                    format!("the writer has no field `{name}` in `{}`, and the reader gives it no default", named.name)
                })?,
            };
            template.push((name.clone(), value));
        }
        for ((position, kind), (_, original)) in resolved.iter_mut().zip(&written.fields) {
            if position.is_none() {
                self.spend(size(original))?;
                *kind = original.clone();
            }
        }
        Ok(reshape(template, resolved, wanted.name_bytes))
    }

    fn spend(&mut self, cost: usize) -> Result<(), String> {
        self.cost += cost;
        if self.cost > MAX_COST {
            return Err(format!("the resolved schema would take over {MAX_COST} bytes"));
        }
        Ok(())
    }
}

fn compare_names(written: &NamedType, wanted: &NamedType) -> Option<Match> {
    let is_like = |name: &Text| unqualified(name) == unqualified(&written.name);
    let aliases = &wanted.evolution.aliases;
    if written.name == wanted.name {
        Some(Match::Same)
    } else if aliases.contains(&written.name) {
        Some(Match::Alias)
    } else {
        (is_like(&wanted.name) || aliases.iter().any(is_like)).then_some(Match::OtherNamespace)
    }
}

fn unqualified(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

/// The memory of a copy of `kind`, which is a field's type and so holds no definition.
fn size(kind: &AvroType) -> usize {
    let inner = match kind {
        AvroType::Array(inner) | AvroType::Map(inner) | AvroType::Logical(_, inner) => size(inner),
        AvroType::Union(branches) => branches.iter().map(size).sum(),
        _ => 0,
    };
    size_of::<AvroType>() + inner
}

fn is_same_kind(one: &AvroType, other: &AvroType) -> bool {
    std::mem::discriminant(one) == std::mem::discriminant(other)
}

/// For each of the reader's fields, the position of the writer's. Names come before aliases.
fn sources(written: &Record, wanted: &Record, named: &NamedType) -> Vec<Option<usize>> {
    let mut unused: HashMap<_, _> =
        written.fields.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
    let by_name: Vec<_> =
        wanted.fields.iter().map(|(name, _)| unused.remove(name.as_str())).collect();
    let fields = by_name.into_iter().zip(&named.evolution.fields);
    fields
        .map(|(source, field)| {
            source.or_else(|| field.aliases.iter().find_map(|alias| unused.remove(alias.as_str())))
        })
        .collect()
}

/// A plain record where the fields keep their order, since that is quicker to read.
fn reshape(
    template: Vec<(Text, Value)>,
    written: Vec<(Option<usize>, AvroType)>,
    name_bytes: usize,
) -> AvroType {
    let positions = written.iter().map(|(position, _)| *position);
    if positions.clone().eq((0..template.len()).map(Some)) {
        let fields = template.into_iter().zip(written).map(|((name, _), (_, kind))| (name, kind));
        return AvroType::Record(Record::new(fields.collect()));
    }
    let footprint = template.iter().map(|(_, value)| ENTRY_BYTES + value.footprint()).sum();
    let shared_bytes = name_bytes + positions.filter(Option::is_none).count() * ENTRY_BYTES;
    AvroType::Reshaped(Box::new(Reshaping { template, written, footprint, shared_bytes }))
}
