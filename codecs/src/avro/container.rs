//! Object container files: a header with the schema, then blocks of datums.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    FORMAT, compression::Compression, cursor::Cursor, datum, plan::DatumPlan,
    plan_cache::PlanCache, schema_support::Logs,
};
use crate::decoder::{DecodeError, Events};

/// The most that the blocks of one container file may decompress to, in all.
pub const MAX_INFLATED_BYTES: usize = 64 << 20;

pub(super) const MAGIC: &[u8] = b"Obj\x01";

/// A container whose header has been read.
pub(super) struct Container<'a> {
    frame: &'a Bytes,
    input: Cursor<'a>,
    plan: Arc<DatumPlan>,
    compression: Option<Compression>,
    sync_marker: [u8; 16],
    inflated: usize,
}

impl<'a> Container<'a> {
    /// Reads the header of a frame that starts with [`MAGIC`].
    pub(super) fn open(frame: &'a Bytes, plans: &PlanCache) -> Result<Self, DecodeError> {
        let mut input = Cursor::new(frame, MAGIC.len());
        let (mut schema, mut compression) = (None, None);
        while let count @ 1.. = input.block_count()? {
            for _ in 0..count {
                let (key, value) = (input.bytes()?, input.bytes()?);
                match &*key {
                    b"avro.schema" => schema = Some(value),
                    b"avro.codec" => compression = Compression::named(&value)?,
                    _ => {}
                }
            }
        }
        let sync_marker = input.array()?;
        let schema = schema.ok_or_else(|| invalid("the container has no schema".into()))?;
        let plan = plans
            .get(&schema)
            .map_err(|cause| invalid(format!("the container's schema: {cause}")))?;
        Ok(Self { frame, input, plan, compression, sync_marker, inflated: 0 })
    }

    pub(super) fn decode(mut self, events: &mut Events) -> Result<(), DecodeError> {
        let mut logs = Logs::of(self.frame);
        while self.input.remaining() > 0 {
            let start = self.input.offset();
            let (count, stored) = (self.input.size()?, self.input.bytes()?);
            if self.input.array()? != self.sync_marker {
                let cause = "the block does not end in the container's sync marker";
                return Err(DecodeError::syntax(FORMAT, start, cause));
            }
            let block = self.inflate(stored, start, events)?;
            self.decode_block(&block, count, &mut logs, events).map_err(|error| match error {
                DecodeError::Syntax { offset, cause, .. } => {
                    let cause = format!("{cause}, at byte {offset} of this block's data");
                    DecodeError::syntax(FORMAT, start, cause)
                }
                other => other,
            })?;
        }
        Ok(())
    }

    fn decode_block(
        &self,
        block: &Bytes,
        count: usize,
        logs: &mut Logs,
        events: &mut Events,
    ) -> Result<(), DecodeError> {
        let mut input = Cursor::new(block, 0);
        for _ in 0..count {
            let (value, lossy) = datum::read(&self.plan, &mut input, events)?;
            logs.push(value, lossy, events)?;
        }
        input.end()
    }

    fn inflate(
        &mut self,
        stored: Bytes,
        start: usize,
        events: &mut Events,
    ) -> Result<Bytes, DecodeError> {
        let Some(compression) = self.compression else {
            return Ok(stored);
        };
        let mut block = Vec::new();
        let outcome = compression.inflate(&stored, MAX_INFLATED_BYTES - self.inflated, &mut block);
        self.inflated += block.len();
        // This adds up over the frames of a message, those that fail included.
        events.repeat(block.len())?;
        outcome.map_err(|error| {
            DecodeError::syntax(FORMAT, start, format!("the block does not inflate: {error}"))
        })?;
        events.allow_inflated(block.len());
        Ok(block.into_boxed_slice().into())
    }
}

fn invalid(cause: String) -> DecodeError {
    DecodeError::content(FORMAT, cause)
}
