//! Follows a plan through the bytes of one datum.

use super::{
    cursor::Cursor,
    logical::Logical,
    plan::{Node, Plan, Record},
    schema_support::{ENTRY_BYTES, widen},
};
use crate::{
    decoder::{DecodeError, Events, MAX_DEPTH},
    event::{Object, Text, Value},
};

/// The next datum, and whether its value leaves out or alters any of its bytes.
#[inline]
pub(super) fn read(
    plan: &Plan,
    input: &mut Cursor,
    events: &mut Events,
) -> Result<(Value, bool), DecodeError> {
    let mut reading = Reading { plan, input, events, lossy: false };
    let value = reading.composite(&plan.root, 0)?;
    Ok((value, reading.lossy))
}

struct Reading<'r, 'i, 'e> {
    plan: &'r Plan,
    input: &'r mut Cursor<'i>,
    events: &'r mut Events<'e>,
    lossy: bool,
}

impl Reading<'_, '_, '_> {
    /// The commonest types are read in the caller's loop, with no call.
    #[inline(always)]
    fn value(&mut self, node: &Node, depth: usize) -> Result<Value, DecodeError> {
        Ok(match node {
            Node::Null => Value::Null,
            Node::Boolean => match self.input.array()? {
                [byte @ (0 | 1)] => Value::Bool(byte == 1),
                _ => return Err(self.input.error("a boolean is neither 0 nor 1")),
            },
            Node::Int | Node::Long => Value::Int(self.input.long()?),
            Node::Double => Value::Float(f64::from_le_bytes(self.input.array()?)),
            Node::String => Value::Text(self.text()?),
            _ => return self.composite(node, depth),
        })
    }

    fn composite(&mut self, node: &Node, depth: usize) -> Result<Value, DecodeError> {
        match node {
            Node::Float => Ok(widen(f32::from_le_bytes(self.input.array()?))),
            Node::Bytes => self.input.bytes().map(Value::Bytes),
            Node::Fixed(len) => self.input.fixed(*len).map(Value::Bytes),
            Node::Enum(symbols) => Ok(self.choose(symbols, "no such enum symbol")?.clone().into()),
            Node::Union(branches) => {
                let branch = self.choose(branches, "no such union branch")?;
                self.value(branch, depth)
            }
            Node::Logical(logical, plain) => self.logical(*logical, plain, depth),
            Node::Named(index) => self.composite(&self.plan.named[*index].1, depth),
            Node::Record(_) | Node::Array(_) | Node::Map(_) if depth == MAX_DEPTH => {
                Err(DecodeError::TooDeep)
            }
            Node::Record(record) => self.record(record, depth + 1),
            Node::Array(items) => self.array(items, depth + 1),
            Node::Map(values) => self.map(values, depth + 1),
            Node::Null | Node::Boolean | Node::Int | Node::Long | Node::Double | Node::String => {
                self.scalar(node)
            }
        }
    }

    #[inline(never)]
    fn scalar(&mut self, node: &Node) -> Result<Value, DecodeError> {
        self.value(node, 0)
    }

    fn record(&mut self, record: &Record, depth: usize) -> Result<Value, DecodeError> {
        self.charge(record.fields.len() * ENTRY_BYTES)?;
        self.events.repeat(record.name_bytes)?;
        let mut entries = Vec::with_capacity(record.fields.len());
        for (name, node) in &record.fields {
            let value = self.value(node, depth)?;
            entries.push((name.clone(), value));
        }
        Ok(Object::from_unique(entries).into())
    }

    fn array(&mut self, node: &Node, depth: usize) -> Result<Value, DecodeError> {
        self.blocks(|this| this.value(node, depth)).map(Value::Array)
    }

    fn map(&mut self, node: &Node, depth: usize) -> Result<Value, DecodeError> {
        let entries = self.blocks(|this| Ok((this.text()?, this.value(node, depth)?)))?;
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
        plain: &Node,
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

    fn choose<'c, T>(
        &mut self,
        choices: &'c [T],
        cause: &'static str,
    ) -> Result<&'c T, DecodeError> {
        choices.get(self.input.size()?).ok_or_else(|| self.input.error(cause))
    }

    /// Accounts for memory that may have no bytes behind it. A frame that fails gives back what it
    /// reserved, so the work is also counted where it adds up over all the frames of the message.
    #[inline]
    fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.events.reserve(bytes)?;
        self.events.repeat(bytes)
    }
}
