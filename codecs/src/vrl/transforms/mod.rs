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
    event::{Claims, Event, Object, Text, free_name},
};

/// What a program gets as `.`: the fields that the `json` encoding writes, but for `raw_base64`.
struct Input<'a> {
    program: &'a Program,
    event: &'a Event,
    fields: Object,
    /// The fields from this position on are the message's metadata.
    own_len: usize,
    /// For a log that is JSON text, the only names that the program uses. No other is in `fields`.
    names: Option<&'a [Text]>,
}

impl<'a> Input<'a> {
    fn new(program: &'a Program, event: &'a Event) -> Result<Self, DecodeError> {
        let names = program.names.as_deref().filter(|_| event.as_json().is_some());
        let mut fields = match event.as_log() {
            Some(log) if log.is_oversized() => return Err(too_large(Limit::Memory)),
            Some(log) => log.exact_fields(names),
            None => event.data().fields(),
        };
        if let Some(error) = event.decode_error() {
            fields.insert(free_name("decode_error", &fields), error.to_string());
        }
        let own_len = fields.len();
        let is_metadata =
            |name: &Text| event.metadata().layout.claim(name.as_bytes()) != Claims::default();
        if names.is_none_or(|names| names.iter().any(is_metadata)) {
            event.add_metadata_to(&mut fields);
            if let Some(names) = names {
                let named =
                    fields.into_entries().into_iter().filter(|(name, _)| names.contains(name));
                fields = Object::from_unique(named.collect());
            }
        }
        Ok(Self { program, event, fields, own_len, names })
    }

    fn run(&self, output: &mut Events) -> Result<Outcome, DecodeError> {
        let Self { program, event, .. } = self;
        let mut convert = ToVrl::default();
        let value = convert.object(&self.fields).map_err(too_large)?;
        let frame =
            program.metadata.reads_frame().then(|| event.frame_for_program().cloned()).flatten();
        let input_bytes = event.footprint()
            + event.metadata().footprint()
            + frame.as_ref().map_or(0, |frame| frame.len());
        let metadata =
            program.metadata.before(event.metadata(), frame, event.vector_metadata(), &mut convert);
        program.run(
            (value.into(), metadata.map_err(too_large)?),
            input_bytes,
            &mut output.time_budget,
        )
    }
}

fn too_large(limit: Limit) -> DecodeError {
    DecodeError::other(Failure::Input(limit))
}
