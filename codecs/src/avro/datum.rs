//! Follows a plan through the bytes of one datum.
//!
//! This is on the path of every event, so it is not left to apache-avro. That crate's reader copies
//! every string and field name into a tree of its own, which would then be resolved and converted.
//! Its limits are also process-wide, and know nothing of the size of the message. The tests compare
//! the two readers on random input.

use super::{
    FORMAT,
    cursor::Cursor,
    logical::Logical,
    plan::{AvroType, DatumPlan, Promotion, Record, Reshaping},
    schema_support::{ENTRY_BYTES, widen},
    skip,
};
use crate::{
    decoder::{DecodeError, Events, MAX_DEPTH},
    event::{Object, Text, Value},
};

/// The next datum, and whether its value leaves out or alters any of its bytes.
#[inline]
pub(super) fn read(
    plan: &DatumPlan,
    input: &mut Cursor,
    events: &mut Events,
) -> Result<(Value, bool), DecodeError> {
    let mut reading = Reading { plan, input, events, lossy: false };
    let value = reading.composite(&plan.root, 0)?;
    Ok((value, reading.lossy))
}

struct Reading<'r, 'i, 'e> {
    plan: &'r DatumPlan,
    input: &'r mut Cursor<'i>,
    events: &'r mut Events<'e>,
    lossy: bool,
}

impl Reading<'_, '_, '_> {
    /// The commonest types are read in the caller's loop, with no call.
    #[inline(always)]
    fn value(&mut self, kind: &AvroType, depth: usize) -> Result<Value, DecodeError> {
        Ok(match kind {
            AvroType::Null => Value::Null,
            AvroType::Boolean => match self.input.array()? {
                [byte @ (0 | 1)] => Value::Bool(byte == 1),
                _ => return Err(self.input.error("a boolean is neither 0 nor 1")),
            },
            AvroType::Int | AvroType::Long => Value::Int(self.input.long()?),
            AvroType::Double => Value::Float(f64::from_le_bytes(self.input.array()?)),
            AvroType::String => Value::Text(self.text()?),
            _ => return self.composite(kind, depth),
        })
    }

    fn composite(&mut self, kind: &AvroType, depth: usize) -> Result<Value, DecodeError> {
        match kind {
            AvroType::Float => Ok(widen(f32::from_le_bytes(self.input.array()?))),
            AvroType::Bytes => self.input.bytes().map(Value::Bytes),
            AvroType::Fixed(len) => self.input.fixed(*len).map(Value::Bytes),
            AvroType::Enum(symbols) => Ok(self.input.symbol(symbols)?.clone().into()),
            AvroType::Symbols(outcomes) => match self.input.symbol(outcomes)? {
                Ok(symbol) => Ok(symbol.clone().into()),
                Err(cause) => Err(mismatch(cause)),
            },
            AvroType::Promoted(promotion) => self.promoted(*promotion),
            AvroType::Mismatch(cause) => Err(mismatch(cause)),
            AvroType::Union(branches) => {
                let branch = self.input.branch(branches)?;
                self.value(branch, depth)
            }
            AvroType::Logical(logical, plain) => self.logical(*logical, plain, depth),
            AvroType::Named(index) => self.composite(&self.plan.named[*index].definition, depth),
            AvroType::Record(_) | AvroType::Reshaped(_) | AvroType::Array(_) | AvroType::Map(_)
                if depth == MAX_DEPTH =>
            {
                Err(DecodeError::TooDeep)
            }
            AvroType::Record(record) => self.record(record, depth + 1),
            AvroType::Reshaped(reshaping) => self.reshaped(reshaping, depth + 1),
            AvroType::Array(items) => self.array(items, depth + 1),
            AvroType::Map(values) => self.map(values, depth + 1),
            AvroType::Null
            | AvroType::Boolean
            | AvroType::Int
            | AvroType::Long
            | AvroType::Double
            | AvroType::String => self.scalar(kind),
        }
    }

    #[inline(never)]
    fn scalar(&mut self, kind: &AvroType) -> Result<Value, DecodeError> {
        self.value(kind, 0)
    }

    fn record(&mut self, record: &Record, depth: usize) -> Result<Value, DecodeError> {
        self.charge(record.fields.len() * ENTRY_BYTES)?;
        self.events.repeat(record.name_bytes)?;
        let mut entries = Vec::with_capacity(record.fields.len());
        for (name, kind) in &record.fields {
            let value = self.value(kind, depth)?;
            entries.push((name.clone(), value));
        }
        Ok(Object::from_unique(entries).into())
    }

    #[inline(never)]
    fn reshaped(&mut self, reshaping: &Reshaping, depth: usize) -> Result<Value, DecodeError> {
        self.charge(reshaping.footprint)?;
        self.events.repeat(reshaping.shared_bytes)?;
        let mut entries = reshaping.template.clone();
        for (position, kind) in &reshaping.written {
            match position {
                Some(position) => entries[*position].1 = self.value(kind, depth)?,
                None => _ = skip::value(self.plan, kind, depth, self.input, self.events)?,
            }
        }
        Ok(Object::from_unique(entries).into())
    }

    #[inline(never)]
    fn promoted(&mut self, promotion: Promotion) -> Result<Value, DecodeError> {
        Ok(match promotion {
            Promotion::IntegerToFloat => widen(self.input.long()? as f32),
            Promotion::IntegerToDouble => Value::Float(self.input.long()? as f64),
            Promotion::FloatToDouble => {
                Value::Float(f32::from_le_bytes(self.input.array()?).into())
            }
        })
    }

    fn array(&mut self, kind: &AvroType, depth: usize) -> Result<Value, DecodeError> {
        self.blocks(|this| this.value(kind, depth)).map(Value::Array)
    }

    fn map(&mut self, kind: &AvroType, depth: usize) -> Result<Value, DecodeError> {
        let entries = self.blocks(|this| Ok((this.text()?, this.value(kind, depth)?)))?;
        let written = entries.len();
        let object = Object::from_entries(entries);
        self.lossy |= object.len() < written;
        Ok(object.into())
    }

    fn blocks<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        let mut items = Vec::new();
        while let count @ 1.. = self.input.block_count()? {
            // A type takes bytes always or never, so the first item shows if the count can be true.
            let available = self.input.remaining();
            let first = item(self)?;
            if count > available && self.input.remaining() < available {
                return Err(self.input.cut_short());
            }
            self.charge(count.saturating_mul(size_of::<T>()))?;
            if items.is_empty() {
                items.reserve_exact(count);
            }
            items.push(first);
            for _ in 1..count {
                items.push(item(self)?);
            }
        }
        Ok(items)
    }

    fn logical(
        &mut self,
        logical: Logical,
        plain: &AvroType,
        depth: usize,
    ) -> Result<Value, DecodeError> {
        let plain = self.value(plain, depth)?;
        let value = logical.apply(&plain).unwrap_or(plain);
        self.charge(value.footprint())?;
        Ok(value)
    }

    #[inline(always)]
    fn text(&mut self) -> Result<Text, DecodeError> {
        let (text, raw) = Text::repair(self.input.bytes()?);
        self.lossy |= raw.is_some();
        Ok(text)
    }

    /// Accounts for memory that may have no bytes behind it. A frame that fails gives back what it
    /// reserved, so the work is also counted where it adds up over all the frames of the message.
    #[inline]
    fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.events.reserve(bytes)?;
        self.events.repeat(bytes)
    }
}

#[cold]
fn mismatch(cause: &str) -> DecodeError {
    DecodeError::content(FORMAT, format!("the datum does not fit the reader's schema: {cause}"))
}
