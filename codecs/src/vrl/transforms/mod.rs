//! The `remap` and `filter` transforms.

mod filter;
mod rebuild;
mod remap;

pub use filter::{Condition, Filter, FilterOptions};
pub use remap::{Remap, RemapOptions};

use super::{
    budget::Limit,
    convert::ToVrl,
    failure::Failure,
    program::{Outcome, Program},
};
use crate::{
    decoder::{DecodeError, Events},
    event::{Event, Object, free_name},
};

/// What a program gets as `.`: the fields that the `json` encoding writes, but for `raw_base64`.
struct Input {
    fields: Object,
    /// The fields from this position on are the message's metadata.
    own_len: usize,
}

impl Input {
    fn of(event: &Event) -> Result<Self, DecodeError> {
        let mut fields = match event.as_log() {
            Some(log) if log.is_oversized() => return Err(too_large(Limit::Memory)),
            Some(log) => log.to_exact_fields(),
            None => event.data().fields(),
        };
        if let Some(error) = event.decode_error() {
            fields.insert(free_name("decode_error", &fields), error.to_string());
        }
        let own_len = fields.len();
        event.add_metadata_to(&mut fields);
        Ok(Self { fields, own_len })
    }

    fn run(
        &self,
        program: &Program,
        event: &Event,
        output: &mut Events,
    ) -> Result<Outcome, DecodeError> {
        let mut convert = ToVrl::default();
        let value = convert.object(&self.fields).map_err(too_large)?;
        let frame = program.metadata.reads_frame().then(|| event.frame()).flatten();
        let input_bytes = event.footprint()
            + event.metadata().footprint()
            + frame.as_ref().map_or(0, |frame| frame.len());
        let metadata =
            program.metadata.before(event.metadata(), frame, event.vector_metadata(), &mut convert);
        program.run((value.into(), metadata.map_err(too_large)?), input_bytes, &mut output.deadline)
    }
}

fn too_large(limit: Limit) -> DecodeError {
    DecodeError::other(Failure::Input(limit))
}
