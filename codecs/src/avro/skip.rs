//! Steps over a value without building it, under the same limits as reading it.

use super::{
    cursor::Cursor,
    plan::{AvroType, DatumPlan},
    schema_support::ENTRY_BYTES,
};
use crate::decoder::{DecodeError, Events, MAX_DEPTH};

/// Steps over one value of a writer's type. Returns about how much memory its fields and items
/// would take, apart from their text.
pub(super) fn value(
    plan: &DatumPlan,
    kind: &AvroType,
    depth: usize,
    input: &mut Cursor,
    events: &mut Events,
) -> Result<usize, DecodeError> {
    let mut skipping = Skipping { plan, input, events, footprint: 0 };
    skipping.value(kind, depth)?;
    Ok(skipping.footprint)
}

struct Skipping<'s, 'i, 'e> {
    plan: &'s DatumPlan,
    input: &'s mut Cursor<'i>,
    events: &'s mut Events<'e>,
    footprint: usize,
}

impl Skipping<'_, '_, '_> {
    fn value(&mut self, kind: &AvroType, depth: usize) -> Result<(), DecodeError> {
        match self.plan.definition(kind) {
            AvroType::Null => Ok(()),
            AvroType::Boolean => self.input.skip(1),
            AvroType::Int | AvroType::Long => self.input.long().map(drop),
            AvroType::Float => self.input.skip(4),
            AvroType::Double => self.input.skip(8),
            AvroType::Bytes | AvroType::String => self.sized(),
            AvroType::Fixed(size) => self.input.skip(*size),
            AvroType::Enum(symbols) => self.input.symbol(symbols).map(drop),
            AvroType::Union(branches) => {
                let branch = self.input.branch(branches)?;
                self.value(branch, depth)
            }
            AvroType::Logical(_, plain) => self.value(plain, depth),
            _ if depth == MAX_DEPTH => Err(DecodeError::TooDeep),
            AvroType::Record(record) => {
                self.count(record.fields.len())?;
                record.fields.iter().try_for_each(|(_, kind)| self.value(kind, depth + 1))
            }
            AvroType::Array(items) => self.blocks(|this| this.value(items, depth + 1)),
            AvroType::Map(values) => self.blocks(|this| {
                this.sized()?;
                this.value(values, depth + 1)
            }),
            _ => unreachable!("a writer's plan has no resolved types, and no name for a name"),
        }
    }

    fn sized(&mut self) -> Result<(), DecodeError> {
        let len = self.input.size()?;
        self.input.skip(len)
    }

    fn blocks(
        &mut self,
        item: impl Fn(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        while let count @ 1.. = self.input.block_count()? {
            // A type takes bytes always or never, so the first item shows if the count can be true.
            let available = self.input.remaining();
            item(self)?;
            if count > available && self.input.remaining() < available {
                return Err(self.input.cut_short());
            }
            self.count(count)?;
            (1..count).try_for_each(|_| item(self))?;
        }
        Ok(())
    }

    /// Values of no width take time but no input, so they count against the message's limit.
    fn count(&mut self, values: usize) -> Result<(), DecodeError> {
        let bytes = values.saturating_mul(ENTRY_BYTES);
        self.footprint = self.footprint.saturating_add(bytes);
        self.events.repeat(bytes)
    }
}
